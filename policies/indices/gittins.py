"""The Gittins index policy, from a table of the indices of Bernoulli arms."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import special
from scipy.interpolate import RegularGridInterpolator

from bsbandit_env.beliefs.batch import Beliefs
from bsbandit_env.policies.base import Policy, best
from bsbandit_env.policies.indices.bernoulli_arm import BernoulliArms, bonuses
from bsbandit_env.policies.indices.matched_beta import MatchedBeta
from bsbandit_env.problems.problem import ProblemLike
from bsbandit_env.support.arrays import Floats, probability

# The table's axes: the logarithm of a + b, and the log odds of success.
_LOG_SIZES = np.linspace(-5, 11, 65)
_LOG_ODDS = np.linspace(-7, 7, 57)
_MOST_LOG_BONUS = 100.0  # which keeps an extrapolated bonus finite
_MOST_PULLS = 256  # the table's arms learn from no more pulls than this


@lru_cache(maxsize=16)
def _log_bonuses(discount: float) -> Any:
    """The logarithm of the index less the mean, in standard deviations of the change that a pull makes to the mean."""
    sizes = np.exp(_LOG_SIZES).repeat(_LOG_ODDS.size)
    means = np.tile(special.expit(_LOG_ODDS), _LOG_SIZES.size)
    depth = min(_MOST_PULLS, math.ceil(5 / (1 - discount)))
    arms = BernoulliArms(means, sizes, np.full(sizes.size, 1 / (1 - discount)), discount, depth)
    steps = np.sqrt(means * (1 - means)) / (sizes + 1)
    logs = np.log(np.maximum(bonuses(arms) / steps, 1e-300)).reshape(_LOG_SIZES.size, _LOG_ODDS.size)
    return RegularGridInterpolator((_LOG_SIZES, _LOG_ODDS), logs, bounds_error=False, fill_value=None)


def _as_discount(discount: float) -> float:
    if probability("discount", discount) == 1:
        raise ValueError("discount is 1, where a Gittins index is just the best possible payoff; use one below 1")
    return float(discount)


class Gittins(Policy, thread_safe=True):
    """Pulls the arm with the highest Gittins index, which is optimal for geometric discounts that never end.

    Each arm gets the index of the Bernoulli arm, shifted and scaled, that has its posterior mean, spread and skew and
    learns as fast. That is an approximation for other arms; `gittins_index` brackets the true index. Dependent arms
    are each indexed as if they taught about themselves alone.

    Args:
        problem: A `Problem`, or anything that `Problem.load` takes.
        discount: The ratio of each discount to the one before. By default it is that whose endless series has the same
            sum as the problem's discounts.
        seed: Seeds the draws with which `predict` breaks ties.

    Raises:
        ValueError: If `discount` is negative, or is not below 1.

    Example:
        >>> policy = Gittins("bernoulli", discount=0.9)
        >>> policy.indices(policy.problem.beliefs()).round(3).tolist()
        [[0.703, 0.703]]
    """

    def __init__(self, problem: ProblemLike, discount: float | None = None, *, seed: int | None = None) -> None:
        super().__init__(problem, seed=seed)
        weights = self.problem.discounts
        if discount is None:
            discount = 1 - weights[0] / weights.sum() if weights[0] else 0.0
        self.discount = _as_discount(discount)
        self._shape = MatchedBeta(self.problem)
        self._table = _log_bonuses(self.discount)

    def indices(self, beliefs: Beliefs) -> Floats:
        """The indices, as payoffs for each pull, for each episode and arm."""
        step = np.sqrt(beliefs.news)
        a, b = self._shape(beliefs)
        # One pull resolves a share 1 / (n + 1) of the variance of a Bernoulli arm that has a + b = n.
        ratio = np.divide(beliefs.sd, step, out=np.ones(step.shape), where=step > 1e-100 * beliefs.sd)
        size = np.clip(ratio**2 - 1, *np.exp(_LOG_SIZES[[0, -1]]))
        skew = (b - a) / (a + b + 2) * np.sqrt((a + b + 1) / (a * b))
        # The log odds of the beta law with that size and this skewness.
        log_odds = -2 * np.arcsinh(skew * (size + 2) / (2 * np.sqrt(size + 1)))
        bonus = step * np.exp(np.minimum(self._table((np.log(size), log_odds)), _MOST_LOG_BONUS))
        # Past its edges the table is extrapolated, but even learning everything at once is worth less than this.
        return np.asarray(beliefs.mean + np.minimum(bonus, beliefs.sd * self.discount / (1 - self.discount)))

    def probabilities(self, beliefs: Beliefs) -> Floats:
        return best(self.indices(beliefs))
