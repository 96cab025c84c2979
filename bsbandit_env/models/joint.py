"""Bernoulli arms with a joint prior on finitely many points: a pull of one arm teaches about the others."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from bsbandit_env.arrays import Floats, Ints, nonnegative
from bsbandit_env.curves import Curve
from bsbandit_env.history import Outcomes
from bsbandit_env.limits import MAX_GRID, TooLargeError
from bsbandit_env.models.joint_kernels import JointStats, JointWorld, true_point
from bsbandit_env.protocols import MEAN, NEWS, SD, Arms, Candidates, FiniteModel, Model
from bsbandit_env.streams import Key
from bsbandit_env.study import Study

_SHOWN = 4  # points in a repr


def _coin(chance: float) -> Curve:
    return Curve.steps(np.array([0.0, 1.0]), np.array([chance, 0.0]))


def _as_points(points: ArrayLike) -> Floats:
    try:
        table = np.array(points, dtype=np.float64, order="C")
    except (TypeError, ValueError, OverflowError):
        table = np.empty(0)
    if table.ndim != 2 or not table.size:
        raise ValueError(
            f"points is {points!r:.80}; give rows of one length with each arm's probability of success, "
            "such as [[0.3, 0.7], [0.7, 0.3]]"
        )
    if table.size > MAX_GRID:
        raise TooLargeError(f"points has {table.size:,} probabilities, and the limit is {MAX_GRID:,}; use fewer points")
    for p, arm in np.argwhere(~((table >= 0) & (table <= 1)))[:1]:
        raise ValueError(
            f"points[{p}][{arm}] is {table[p, arm]}, outside the unit square; use a probability from 0 to 1"
        )
    return table + 0.0


def _as_weights(weights: ArrayLike, count: int) -> Floats:
    given = nonnegative("weights", weights) + 0.0
    if given.size != count:
        raise ValueError(f"there are {count} points but {given.size} weights; give one weight a point")
    if not given.any():
        raise ValueError("the weights are all zero; give at least one point a weight above 0")
    # Normalising twice would change the last digits, and a problem must equal the one read from its dict.
    if given.max() <= 1 and abs(given.sum() - 1) < 1e-14:
        return given
    given /= given.max()
    given /= given.sum()
    return given


def _as_counts(name: str, counts: ArrayLike | None, arms: int) -> Ints:
    given = np.zeros(arms) if counts is None else nonnegative(name, counts)
    if given.size != arms or (given % 1).any() or given.max() > 1e9:
        raise ValueError(f"{name} is {counts!r:.80}; give a whole number, up to a billion, for each of {arms} arms")
    return given.astype(np.int64)


def _tally(outcomes: Outcomes, arms: int) -> Ints:
    """The successes and the failures of each arm. To outlive a time below 1 is a success."""
    won = outcomes.censored | (outcomes.times > 0.5)
    return np.array([np.bincount(outcomes.arms[own], minlength=arms) for own in (won, ~won)])


def _admit(outcomes: Outcomes, rounding: float) -> Floats:
    times, censored = outcomes.times, outcomes.censored
    one = ~censored & (np.abs(times - 1) <= rounding)
    for i in np.flatnonzero(np.where(censored, times >= 1, ~one & (times != 0)))[:1]:
        raise ValueError(
            f"{'a censoring' if censored[i] else 'an event'} at {times[i]:.10g} is impossible for a Bernoulli arm; "
            "give the time 1 for a success and 0 for a failure, neither censored"
        )
    return np.where(one, 1.0, times)


class JointArms(Arms):
    """A joint prior and the outcomes seen since. Each item is an arm's predictive law. Immutable."""

    env_id = "DependentBernoulliBandit-v0"

    #: A row for each point, with each arm's probability of success.
    points: Floats
    #: The chance of each point, given what has been seen, and its logarithm, which does not underflow.
    weights: Floats
    log_weights: Floats

    def __init__(
        self,
        points: ArrayLike,
        weights: ArrayLike,
        successes: ArrayLike | None = None,
        failures: ArrayLike | None = None,
    ) -> None:
        self.points = _as_points(points)
        count, arms = self.points.shape
        self._prior = _as_weights(weights, count)
        self._seen = np.array([_as_counts("successes", successes, arms), _as_counts("failures", failures, arms)])
        likelihood = special.xlogy(self._seen[0], self.points) + special.xlog1py(self._seen[1], -self.points)
        scores = special.xlogy(1, self._prior) + likelihood.sum(axis=1)
        if scores.max() == -np.inf:
            raise ValueError(
                f"no point of the prior allows the successes {self._seen[0].tolist()!r:.80} together with the failures "
                f"{self._seen[1].tolist()!r:.80}; check the outcomes, or add a point without a probability of 0 or 1"
            )
        self.log_weights = special.log_softmax(scores)
        self.weights = special.softmax(scores) if self._seen.any() else self._prior
        self.points.flags.writeable = self.weights.flags.writeable = self.log_weights.flags.writeable = False
        super().__init__(map(_coin, np.minimum(self.weights @ self.points, 1)))

    def __repr__(self) -> str:
        if len(self.points) > _SHOWN:
            return f"a joint prior on {len(self.points):,} points"
        return f"points={self.points.tolist()!r:.200}, weights={self.weights.tolist()}"

    def model(self, study: Study, horizon: int) -> "JointModel":
        if study.censoring is not None or study.follow_up < np.inf:
            raise ValueError("dependent Bernoulli arms are never censored; leave out censoring and follow_up")
        return JointModel(self, study.sign, horizon)

    def after(self, outcomes: Outcomes) -> "JointArms":
        _admit(outcomes, 1e-12)
        return JointArms(self.points, self._prior, *(self._seen + _tally(outcomes, len(self))))

    def to_dict(self) -> dict[str, Any]:
        data = {"points": self.points.tolist(), "weights": self._prior.tolist()}
        return (
            data | dict(zip(("successes", "failures"), self._seen.tolist(), strict=True)) if self._seen.any() else data
        )


class JointModel(FiniteModel):
    """Each arm has two outcomes, a failure and then a success, even where the prior rules one out."""

    independent = False
    longest = 1.0

    def __init__(self, arms: JointArms, sign: float, horizon: int) -> None:
        self.arms, self.sign, self.horizon, self.n_arms = arms, sign, horizon, len(arms)
        alive = arms.log_weights > -np.inf
        self.points, self.log_weights, weights = arms.points[alive], arms.log_weights[alive], arms.weights[alive]
        logs = np.stack([special.xlog1py(1, -self.points), special.xlogy(1, self.points)], axis=2)
        # One impossible outcome costs a point more than a whole episode could, so it weighs exactly 0 beside any other.
        # Where all are ruled out, as under a wrong prior, those that were contradicted least share the weight.
        self.logs = np.maximum(logs, self.log_weights.min() + horizon * logs[logs > -np.inf].min() - 1000)
        self._cumulative = np.cumsum(weights) / np.cumsum(weights)[-1]
        mean = np.minimum(weights @ self.points, 1)
        variance, noise = weights @ (self.points - mean) ** 2, mean * (weights @ (1 - self.points))
        self.prior = np.empty((self.n_arms, 3))
        self.prior[:, MEAN], self.prior[:, SD] = sign * mean, np.sqrt(variance)
        self.prior[:, NEWS] = variance * np.divide(variance, noise, out=np.zeros(self.n_arms), where=noise > 0)
        self.widths, self.codes = np.full(self.n_arms, 2), np.tile([0, 1], (self.n_arms, 1))
        pulled, times = np.repeat(np.arange(self.n_arms), 2), self.codes.ravel().astype(np.float64)
        self.counted = self.outcomes = Outcomes(pulled, times, np.zeros(times.size, dtype=np.bool_))
        self.row_bytes = 48 * (self.n_arms + 1)
        self.posterior_seconds = 1e-9 * len(self.points) * (5 + 3 * self.n_arms)

    def stats(self, rows: int) -> JointStats:
        counts = np.zeros((rows, self.n_arms, 2), dtype=np.int32)
        return JointStats(self.points, self.log_weights, self.logs, self.sign, self.codes, counts)

    def world(self, rows: int) -> JointWorld:
        return JointWorld(self.points, self._cumulative, self.sign, np.zeros(rows, dtype=np.int64))

    def truths(self, episode: Key, keys: Sequence[Key]) -> tuple[Curve, ...]:
        return tuple(map(_coin, self.points[true_point(self.world(0), episode)]))

    def admit(self, outcomes: Outcomes, rounding: float) -> Floats:
        times = _admit(outcomes, rounding)
        seen = _tally(outcomes, self.n_arms) > 0
        for outcome, arm in np.argwhere(seen & ~np.array([self.points.any(axis=0), (self.points < 1).any(axis=0)]))[:1]:
            raise ValueError(
                f"a {'failure' if outcome else 'success'} of arm {arm} is impossible, because every point of the prior "
                f"gives it the probability {outcome}; check the outcome, or widen the prior's support"
            )
        return times

    def holds(self, outcomes: Outcomes) -> bool:
        won, lost = _tally(outcomes, self.n_arms) > 0
        return not ((won & (self.points == 0)) | (lost & (self.points == 1))).any(axis=1).all()

    def require_together(self, outcomes: Outcomes) -> None:
        if not self.holds(outcomes):
            raise ValueError(
                "the truths lie outside the prior's support: they can show outcomes that no one point allows together; "
                "add a point without a probability of 0 or 1"
            )

    def matches(self, other: Model) -> bool:
        return (
            isinstance(other, JointModel)
            and other.sign == self.sign
            and np.array_equal(other.points, self.points)
            and np.array_equal(other.log_weights, self.log_weights)
        )

    def candidates(self, arm: int, censored: bool) -> Candidates:
        possible = np.array([(self.points[:, arm] < 1).any(), self.points[:, arm].any()]) & (not censored)
        times = np.array([0.0, 1.0])[possible]
        return Candidates(times, 1.0, times.max(initial=0))

    def finite(self, cells: int) -> "JointModel":
        return self

    def cells_for(self, tolerance: float) -> int:
        return 1
