"""Two Bernoulli arms with a prior on two points: Feldman's and Kelley's results, as in Kim, Cha and Lee (2002)."""

import math
from collections.abc import Iterable
from functools import cache

import numpy as np
from scipy.optimize import brentq

from bsbandit_env.models.finite import FiniteModel
from bsbandit_env.models.mixture.arms import JointArms
from bsbandit_env.policies.exact.budget import MAX_GB, MAX_SECONDS, Budget, paying_discounts
from bsbandit_env.policies.exact.solution import solve
from bsbandit_env.policies.exact.sweep import sweep_cost
from bsbandit_env.problems.problem import Problem, ProblemLike
from bsbandit_env.support.arrays import Floats, probability, whole
from bsbandit_env.support.costs import LAYER_SECONDS
from bsbandit_env.support.progress import progress

_ROUNDING = 1e-14
_SOLVES = 8  # about how many a threshold takes


def is_two_point(problem: Problem) -> bool:
    """Whether a problem has two Bernoulli arms with a joint prior on two points, and immediate outcomes."""
    mixture = problem.arms.mixture
    return mixture is not None and mixture.points.shape == (2, 2) and problem.accrual is None


def _solve_seconds(model: FiniteModel, left: int) -> float:
    return sweep_cost(model, left, False)[1] + LAYER_SECONDS * left


class TwoPoint:
    """A problem whose prior lies on (a, b) and (c, d). A belief is xi, the weight of (c, d).

    `left` counts the pulls still to be paid for, which take the problem's last discounts above 0. By default it is all
    of them.

    Args:
        problem: A `Problem`, or anything that `Problem.load` takes.
        max_gb: Work that is estimated to need more memory is refused with `TooLargeError`.
        max_seconds: The same for time.
        progress: Whether long work shows a progress bar.

    Attributes:
        points: The rows (a, b) and (c, d).
        xi: The problem's own weight of (c, d).
        horizon: The most pulls that can be left.

    Raises:
        ValueError: The problem has another kind of prior, or accrual, under which xi is not the whole belief.

    Example:
        >>> TwoPoint("feldman").thresholds([1, 5]).round(6).tolist()
        [0.5, 0.5]
    """

    def __init__(
        self, problem: ProblemLike, *, max_gb: float = MAX_GB, max_seconds: float = MAX_SECONDS, progress: bool = True
    ) -> None:
        self.problem = Problem.load(problem)
        self._budget = Budget(None, max_gb, max_seconds)
        self._progress = progress
        mixture = self.problem.arms.mixture
        if mixture is None or not is_two_point(self.problem):
            raise ValueError(
                "this needs two arms with a joint prior on two points and no accrual, such as the scenario 'kelley'; "
                "check_myopic serves any problem"
            )
        self.points = mixture.points
        self._weights = mixture.weights
        self.xi = float(mixture.weights[1])
        self._discounts = paying_discounts(self.problem)
        self.horizon = self._discounts.size
        gaps = self.points[:, 0] - self.points[:, 1]
        self._gaps = np.where(np.abs(gaps) < _ROUNDING, 0.0, gaps)
        # By how much arm 0 is the better at each point.
        self._leads = self.problem.study.sign * self._gaps

    @property
    def conditions(self) -> dict[str, bool]:
        """Kelley's four, each of which makes myopic optimal at every xi.

        With three or more undiscounted pulls, nothing else does.
        """
        (a, b), (c, d) = self.points.tolist()
        return {
            "a <= b and c <= d": bool(self._gaps.max() <= 0),
            "a >= b and c >= d": bool(self._gaps.min() >= 0),
            "a + b = c + d = 1": max(abs(a + b - 1), abs(c + d - 1)) < _ROUNDING,
            "(c, d) = (b, a)": max(abs(c - b), abs(d - a)) < _ROUNDING,
        }

    @property
    def best_above(self) -> int | None:
        """The best arm where xi is above the threshold, or None if one arm is at least as good at both points."""
        return int(self._leads[1] < 0) if self._leads.min() < 0 < self._leads.max() else None

    def advantage(self, xi: float | None = None, left: int | None = None) -> float:
        """D_n(xi) for n = `left`: Q(arm 0) - Q(arm 1). By default, xi is the problem's own."""
        weights = self._weights if xi is None else np.array([1 - probability("xi", xi), xi])
        q = self._q(weights, self._discounts[-self._left(left) :])
        return float(q[0] - q[1])

    def thresholds(self, left: Iterable[int] | None = None) -> Floats:
        """Kelley's alpha_n, the xi at which D_n is 0.

        Args:
            left: The values of n; by default 1, 2, ... up to the horizon.

        Returns:
            The threshold for each.

        Raises:
            ValueError: One arm is at least as good at both points, so there are none.
        """
        if self.best_above is None or not self._discounts[0]:
            raise ValueError("there are no thresholds, because one arm is at least as good at both points")
        wanted = list(range(1, self.horizon + 1)) if left is None else [self._left(n) for n in left]
        model = self.problem.model.finite(1)
        steps = sorted(set(wanted))
        each = cache(lambda n: _SOLVES * _solve_seconds(model, n))

        def cost(_: FiniteModel, horizon: int) -> tuple[float, float]:
            own = [n for n in steps if n <= horizon]
            return sweep_cost(model, max(own, default=1), False)[0], sum(map(each, own))

        self._budget.require(self.problem, model, cost, "finding the thresholds", "Ask for fewer of them with `left`")
        _, seconds = cost(model, self.horizon)
        found = {}
        # Each search starts from the threshold before it, and the first from myopic's.
        latest = float(self._leads[0] / (self._leads[0] - self._leads[1]))
        move = 0.1
        with progress("Finding the thresholds", seconds, self._progress) as advance:
            for n in steps:
                found[n] = self._threshold(n, latest, move)
                move = max(abs(found[n] - latest), 1e-6)
                latest = found[n]
                advance(each(n))
        return np.array([found[n] for n in wanted])

    def mistakes(self, left: int | None = None) -> Floats:
        """Feldman's m^X and m^Y: the fewest expected pulls of the truly worse arm, if arm 0 or arm 1 is pulled first.

        Mistakes are not discounted. Where the arms are as far apart at one point as at the other, as in Feldman's
        problem, the undiscounted optimal policy makes the fewest.
        """
        n = self._left(left)
        gaps = np.abs(self._leads)
        if self.best_above is None:
            return np.array([self._weights @ (self._leads < 0), self._weights @ (self._leads > 0)])
        # Regret charges a mistake its point's gap, so under weights divided by the gaps it counts the mistakes.
        tilted = self._weights / gaps
        clairvoyant = n * (self.problem.study.sign * self.points).max(axis=1)
        return np.asarray(np.maximum(tilted @ clairvoyant - tilted.sum() * self._q(tilted, np.ones(n)), 0))

    def _left(self, left: int | None) -> int:
        return self.horizon if left is None else whole("left", left, 1, self.horizon)

    def _q(self, weights: Floats, discounts: Floats) -> Floats:
        problem = Problem(JointArms(self.points, weights), discounts, better=self.problem.better)
        return solve(problem, max_gb=self._budget.max_gb, max_seconds=self._budget.max_seconds, progress=False).q()

    def _threshold(self, left: int, guess: float, step: float) -> float:
        """The root of D_n, which is monotone. It is bracketed from a guess, by steps that grow."""
        discounts = self._discounts[-left:] / self._discounts[-left]
        sign = np.sign(self._leads[1])

        @cache
        def rising(xi: float) -> float:
            q = self._q(np.array([1 - xi, xi]), discounts)
            return float(sign * (q[0] - q[1])) if abs(q[0] - q[1]) > _ROUNDING * abs(q[0]) else 0.0

        other = guess
        while rising(other) * rising(guess) > 0:
            guess = other
            other = float(np.clip(guess - math.copysign(step, rising(guess)), 0, 1))
            step *= 4
            if other == guess:
                break
        return guess if other == guess else float(brentq(rising, guess, other, xtol=_ROUNDING))
