import numpy as np

from bsbandit_env.beliefs import Beliefs
from bsbandit_env.history import Outcomes
from bsbandit_env.policies.wrapper import Wrapper


class IgnoringCensoring(Wrapper):
    """Any policy, told that each censored time was an event. Beside the policy itself, it shows what that costs.

    A time where the arm has no mass moves down to its support, or else up. A censoring that already settles the payoff
    stays as it is, because the sufficient statistic does not tell it from a full lifetime.
    """

    def shown(self, beliefs: Beliefs) -> Beliefs:
        model, study = beliefs.model, self.problem.study
        if study.censoring is None and study.follow_up == np.inf:
            return beliefs
        (arms, times, censored), counts = beliefs.seen()
        times, censored = times.copy(), censored.copy()
        for arm in np.unique(arms[censored]).tolist():
            own = censored & (arms == arm)
            points, step, end = model.candidates(arm, False)
            if not points.size:
                continue
            if not step:
                times[own], censored[own] = np.clip(times[own], points[0], end), False
                continue
            passed = np.searchsorted(points, times[own], "right")
            final = (points >= study.limit) | (points > model.candidates(arm, True).end)
            settled = np.append(final, study.watch >= study.limit)[passed]
            times[own], censored[own] = np.where(settled, times[own], points[np.maximum(passed - 1, 0)]), settled
        misled = Beliefs.having_seen(model, Outcomes(arms, times, censored), counts)
        misled.ledger.last[:, :2] = beliefs.ledger.last[:, :2]
        return misled
