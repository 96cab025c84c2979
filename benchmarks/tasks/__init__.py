"""The benchmark suite: fixed tasks, and one score. `bsbandit_env.benchmarks.suite` runs it."""

from bsbandit_env.benchmarks.tasks.baselines import GRUBaseline, PPOBaseline
from bsbandit_env.benchmarks.tasks.catalogue import TASKS, Task

__all__ = ["TASKS", "GRUBaseline", "PPOBaseline", "Task"]
