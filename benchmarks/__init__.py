"""Measuring policies: exactly with `evaluate`, and by simulation with `compare`."""

from typing import TYPE_CHECKING

from bsbandit_env.lazy import lazy_names

if TYPE_CHECKING:
    from bsbandit_env.benchmarks.advice import Advice, advise
    from bsbandit_env.benchmarks.comparison import compare
    from bsbandit_env.benchmarks.evaluation import Evaluation, evaluate
    from bsbandit_env.benchmarks.result import Comparison
    from bsbandit_env.benchmarks.sweeps import Sweep, sweep

__all__ = ["Advice", "Comparison", "Evaluation", "Sweep", "advise", "compare", "evaluate", "sweep"]

__getattr__ = lazy_names(
    __name__,
    Advice="advice",
    advise="advice",
    Comparison="result",
    Evaluation="evaluation",
    compare="comparison",
    evaluate="evaluation",
    Sweep="sweeps",
    sweep="sweeps",
)
