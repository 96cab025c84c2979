"""`compare`: its rate beside plain NumPy, the noise of its gaps, and its memory over ten million episodes."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from bsbandit_env.benchmarks.comparison.run import compare
from bsbandit_env.benchmarks.speed.yardsticks import Row, in_turns, numpy_thompson, runs_a_second
from bsbandit_env.policies.registry import lineup
from bsbandit_env.problems.problem import Problem

_EPISODES = 10_000_000


def _command(*options: str) -> tuple[float, float, str]:
    """The seconds, peak megabytes and output of `bsbandit compare trial`, in a process of its own."""
    # A process inherits its parent's peak, so the command is started from a small one.
    launcher = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-m", "bsbandit_env.benchmarks.cli", "compare", "trial", *options]
    start = time.perf_counter()
    output = subprocess.run(
        [sys.executable, "-c", launcher, *command], capture_output=True, text=True, check=True
    ).stdout
    printed, peak = output.rstrip().rsplit("\n", 1)
    return time.perf_counter() - start, int(peak) / (2**20 if sys.platform == "darwin" else 2**10), printed


def measure() -> Iterator[Row]:
    """The rows of `bsbandit speed scale`."""
    problem = Problem.named("bernoulli")
    episodes = 100_000
    thompson = lineup(problem, ["thompson"])
    seeds = count()
    decisions = episodes * problem.horizon
    ours, plain = in_turns(
        lambda: decisions * runs_a_second(lambda: compare(problem, thompson, episodes, seed=next(seeds))),
        lambda: decisions * runs_a_second(lambda: numpy_thompson(episodes, problem.horizon)),
        6,
    )
    detail = f"{1e9 / ours:.0f} ns a decision against {1e9 / plain:.0f}"
    yield Row("compare, Thompson on bernoulli", ours / plain, "x numpy_thompson", at_least=1.5, detail=detail)

    problem = Problem.named("trial")
    myopic = compare(problem, lineup(problem, ["myopic"])).table.iloc[0]
    yield Row(
        "variance of myopic's payoff on trial", (myopic.payoff_se / myopic.gap_se) ** 2, "x its gap's", at_least=100
    )

    with tempfile.TemporaryDirectory() as folder:
        seconds = min(_command("--out", str(Path(folder) / "report.html"))[0] for _ in range(3))
    yield Row("bsbandit compare trial, with the page", seconds, "s")

    _, few, _ = _command("--policy", "myopic", "--episodes", "100000", "--json")
    seconds, many, printed = _command("--policy", "myopic", "--episodes", str(_EPISODES), "--json")
    detail = f"{many:.0f} MB against {few:.0f}; myopic, in {seconds:.0f} s"
    yield Row("peak memory, 10 million episodes on trial", many / few, "x that of 100,000", at_most=1.1, detail=detail)
    myopic = json.loads(printed)["table"]["myopic"]
    miss = abs(myopic["payoff"] - myopic["exact"]) / myopic["payoff_se"]
    detail = f"{myopic['payoff']:.4f} against {myopic['exact']:.4f}"
    yield Row("myopic's payoff over those, from its exact value", miss, "standard errors", at_most=4, detail=detail)
