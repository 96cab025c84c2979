"""Treating censored times as events."""

import numpy as np

from bsbandit_env.beliefs.batch import Beliefs
from bsbandit_env.beliefs.log import CENSORED, EVENT, PENDING
from bsbandit_env.beliefs.retelling import retold
from bsbandit_env.distributions.history import Outcomes
from bsbandit_env.models.posterior import PosteriorModel
from bsbandit_env.policies.base import Policy, require_counts
from bsbandit_env.policies.wrappers.wrapper import Wrapper
from bsbandit_env.support.arrays import Bools, Floats


def _as_events(model: PosteriorModel, arm: int, times: Floats) -> tuple[Floats, Bools]:
    """An arm's censored times moved onto its support, and which of them stay censored."""
    points, step, end = model.candidates(arm, False)
    if not points.size:
        return times, np.ones(times.size, np.bool_)
    if not step:
        return np.clip(times, points[0], end), np.zeros(times.size, np.bool_)
    study = model.setting.studies[arm]
    passed = np.searchsorted(points, times, "right")
    pays_in_full = (points >= study.limit) | (points > model.candidates(arm, True).end)
    settled = np.append(pays_in_full, study.last_seen >= study.limit)[passed]
    return np.where(settled, times, points[np.maximum(passed - 1, 0)]), settled


class IgnoringCensoring(Wrapper, thread_safe=True):
    """Any policy, told that each censored time was an event. Beside the policy itself, it shows what that costs.

    A pending patient's age counts as an event too. A time where the arm has no mass moves down to its support, or else
    up. A censoring that already settles the payoff stays as it is, because the sufficient statistic does not tell it
    from a full lifetime.

    Args:
        policy: The policy to mislead.
        seed: By default it draws from the policy's generator.

    Raises:
        ValueError: If the problem has changes or contexts.
    """

    def __init__(self, policy: Policy, *, seed: int | None = None) -> None:
        super().__init__(policy, seed=seed)
        require_counts(self.problem, "IgnoringCensoring")

    def describe(self) -> str:
        return f"{self.policy.describe()} It is told that each censored time was an event."

    def shown(self, beliefs: Beliefs) -> Beliefs:
        (arms, times, censored), counts = beliefs.seen()
        times = times.copy()
        censored = censored.copy()
        for arm in np.unique(arms[censored]).tolist():
            own = censored & (arms == arm)
            times[own], censored[own] = _as_events(beliefs.model, arm, times[own])
        return retold(beliefs, Outcomes(arms, times, censored), counts, {CENSORED: EVENT, PENDING: EVENT})
