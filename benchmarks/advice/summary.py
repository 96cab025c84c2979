"""What the data and a problem's posterior say of each arm."""

import math

import numpy as np
import pandas as pd

from bsbandit_env.benchmarks.report.wording import is_binary
from bsbandit_env.data.patients import Patients
from bsbandit_env.policies import best
from bsbandit_env.problems.problem import Problem
from bsbandit_env.support.arrays import Floats
from bsbandit_env.support.progress import progress

LEVEL = 0.95
_HAZARD_DRAWS = 20_000_000  # about a second's work
_BATCH = 500
_LEAST_BATCHES = 4
_MOST_BATCHES = 80


def draw_means(problem: Problem, rng: np.random.Generator, batches: int | None = None) -> Floats:
    """Posterior draws of each arm's mean payoff, with a row for each draw.

    Args:
        problem: Its arms are the posteriors.
        rng: The source of the draws.
        batches: How many sets of 500 to draw; by default as many as about a second gives, within bounds.
    """
    if batches is None:
        hazards = sum(getattr(arm, "size", _BATCH) for arm in problem.arms)
        batches = int(np.clip(_HAZARD_DRAWS // (_BATCH * hazards), _LEAST_BATCHES, _MOST_BATCHES))
    beliefs = problem.beliefs(_BATCH)
    draws = []
    with progress("Drawing from the posterior", batches) as advance:
        for _ in range(batches):
            draws.append(beliefs.sample_means(rng))
            advance(1)
    return np.vstack(draws)


def restriction(problem: Problem) -> float:
    """The time up to which a problem pays. For outcomes of 0 and 1, which need no follow-up, it is 1."""
    return 1.0 if is_binary(problem) else problem.study.limit


def kaplan_meier_means(data: Patients, follow_up: float) -> list[float]:
    """The area under each arm's Kaplan-Meier curve up to `follow_up`; NaN where the data do not reach that far."""
    return [
        data.kaplan_meier(k).mean(follow_up) if data.known_until(k) >= follow_up else math.nan
        for k in range(len(data.labels))
    ]


def summarise(data: Patients, problem: Problem, draws: Floats, allocation: Floats) -> pd.DataFrame:
    """The table of `Advice`.

    Args:
        data: The patients.
        problem: Its first arms are the data's, after they have seen the patients.
        draws: From `draw_means`.
        allocation: Each arm's chance of the next patient.
    """
    n_arms = len(data.labels)
    arms, _, censored = data.outcomes
    sign = problem.study.sign
    beliefs = problem.beliefs()
    draws = draws[:, :n_arms]
    lower, upper = np.quantile(sign * draws, [(1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=0)
    columns = {
        "n": np.bincount(arms, minlength=n_arms),
        "events": np.bincount(arms[~censored], minlength=n_arms),
        "censored": np.bincount(arms[censored], minlength=n_arms),
        "pending": np.bincount(arms[data.pending], minlength=n_arms),
        "restricted_mean": sign * beliefs.mean[0, :n_arms],
        "sd": beliefs.sd[0, :n_arms],
        "lower": lower,
        "upper": upper,
        "chance_best": best(draws).mean(axis=0),
        "kaplan_meier": kaplan_meier_means(data, restriction(problem)),
        "allocation": allocation,
    }
    return pd.DataFrame(columns, index=pd.Index(data.labels, name="arm"))
