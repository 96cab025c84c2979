"""Problems as trials bring them: times in days, strong priors, earlier data, a real curve as the truth, a long horizon.

The data are synthetic. Times are processor time on one thread.
"""

import time
import tracemalloc
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from bsbandit_env import Accrual, priors, read_trial
from bsbandit_env.benchmarks import compare
from bsbandit_env.benchmarks.speed.yardsticks import Row
from bsbandit_env.problems.problem import Problem
from bsbandit_env.problems.trial_data import TrialData

_FOLLOW_UP = 1826
_USUAL = ("planner", "myopic", "thompson", "epsilon-greedy")


def weibull(patients: int, **more: Any) -> Problem:
    """Weibull bases in days, with precisions of 1,000 and 300 and five years of follow-up."""
    arms = [priors.dirichlet(stats.weibull_min(1.2, scale=scale), c) for scale, c in ((2000, 1000), (2200, 300))]
    return Problem(arms, np.ones(patients), follow_up=_FOLLOW_UP, payoff="restricted", **more)


def earlier_trial(patients: int, scales: tuple[float, ...], shortest_follow_up: float) -> TrialData:
    """So many patients an arm, with Weibull lifetimes in whole days."""
    rng = np.random.default_rng(1)
    arms = np.repeat(np.arange(len(scales)), patients)
    lifetimes = np.array(scales)[arms] * rng.weibull(1.2, arms.size)
    censorings = rng.uniform(shortest_follow_up, 3500, arms.size)
    rows = {"arm": arms, "days": np.ceil(np.minimum(lifetimes, censorings)), "died": lifetimes <= censorings}
    return read_trial(pd.DataFrame(rows), arm="arm", time="days", event={"died": 1})


def _milliseconds(problem: Problem, names: tuple[str, ...], episodes: int, **options: Any) -> float:
    """What an episode of all these policies takes, after a tiny comparison that does the compiling."""
    options |= {"gaps": False, "workers": 1, "progress": False}
    compare(problem, names, 2, **options)
    start = time.process_time()
    compare(problem, names, episodes, **options)
    return 1e3 * (time.process_time() - start) / episodes


def measure() -> Iterator[Row]:
    """The cost of an episode on each problem, and the memory of a long exact comparison."""
    each = "ms an episode of four policies"
    usual = _milliseconds(weibull(2000), _USUAL, 500)
    yield Row("Weibull priors, 2,000 patients", usual, each, None, 29)
    informed = earlier_trial(3000, (2000, 2200), 300).update(weibull(2000))
    yield Row("the same after 3,000 patients an arm", _milliseconds(informed, _USUAL, 250), each, None, 123)
    dropping = weibull(2000, censoring=stats.expon(scale=5000))
    yield Row("the same with drop-out instead", _milliseconds(dropping, _USUAL, 250), each)
    monthly = weibull(2000, accrual=Accrual(2, update_every=30))
    yield Row("the same with two patients a day, read monthly", _milliseconds(monthly, _USUAL, 64), each)
    longer = _milliseconds(weibull(20_000), _USUAL, 52)
    yield Row("the same with 20,000 patients", longer / usual, "x the time of 2,000", None, None, f"{longer:.0f} ms")

    real = earlier_trial(310, (2300, 2250, 3000), _FOLLOW_UP)
    problem = real.problem(930, _FOLLOW_UP, as_prior=False)
    # Each episode is a trial under the truth and one under the null, for Thompson and for equal randomisation.
    both = _milliseconds(problem, ("thompson",), 500, truth=real, protocol={"calibrate": False})
    yield Row("Thompson on three Kaplan-Meier curves, 930 patients", both, "ms an episode, uncalibrated")

    tracemalloc.start()
    compare(Problem.named("bernoulli", 300), progress=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    yield Row("compare bernoulli at horizon 300", peak / 1e9, "GB allocated", None, 0.7)
