"""A protocol applied to one real trial's data."""

from typing import NamedTuple

import numpy as np

from bsbandit_env.benchmarks.protocols.plan import Plan
from bsbandit_env.benchmarks.protocols.statistics import Snapshot
from bsbandit_env.distributions.history import Outcomes
from bsbandit_env.support.arrays import Floats, Ints
from bsbandit_env.support.times import ROUNDING


class Review(NamedTuple):
    """Where a trial's data stand among its protocol's looks.

    Attributes:
        progress: The events, patients or time so far, whichever `plan.kind` counts; NaN if that is not known.
        looks_due: How many of the looks have been reached.
        statistic: Each arm's, on the scale of the bounds; NaN for the control and with nothing to compare.
    """

    progress: float
    looks_due: int
    statistic: Floats


def snapshot_of(patients: Outcomes, n_arms: int, control: int, strata: Ints | None = None) -> Snapshot:
    """One trial's data as a batch of one.

    Args:
        patients: In order of entry, with those who are pending as censored at their present ages.
        n_arms: The number of arms.
        control: The arm that the others are compared with.
        strata: The number of each patient's stratum, if the test is to be stratified.
    """
    arms, times, censored = (np.asarray(column)[None] for column in patients)
    # The bits of -0 would not sort as those of 0.
    shown = Outcomes(arms.astype(np.int16), np.abs(times, dtype=np.float64), censored.astype(np.bool_))
    return Snapshot(shown, n_arms, control, None if strata is None else strata[None])


def review(
    plan: Plan,
    patients: Outcomes,
    now: float | None = None,
    finished: bool = False,
    strata: Ints | None = None,
) -> Review:
    """Say how many looks are due.

    Args:
        plan: The design's own problem, with its whole horizon and priors that have not seen these data, and protocol.
        patients: In order of entry, with those who are pending as censored at their present ages.
        now: The time since the first patient entered, if it is known.
        finished: Whether every planned patient has entered and none is pending.
        strata: The number of each patient's stratum, where the problem has contexts.

    Returns:
        The state of the looks, and each arm's statistic.

    Example:
        >>> from bsbandit_env import Problem
        >>> plan = Plan(Problem.named("bernoulli"), {"looks": {"events": [20, 40]}})
        >>> arms = np.arange(24) % 2
        >>> found = review(plan, Outcomes(arms, 1.0 * arms, np.zeros(24, bool)))
        >>> found.progress, found.looks_due
        (24.0, 1)
    """
    snapshot = snapshot_of(patients, plan.problem.n_arms, plan.control, strata)
    so_far = {"events": snapshot.events.sum(), "patients": patients.arms.size, "times": np.nan if now is None else now}
    progress = float(so_far[plan.kind])
    reached = plan.counts <= progress * (1 + ROUNDING)
    if plan.kind == "patients":
        reached[-1] = False
    looks_due = plan.n_looks if finished else int(reached.sum())
    verdict = plan.judge(snapshot, np.array([plan.n_looks - 1]))
    return Review(progress, looks_due, plan.as_stated(verdict.z[0]))
