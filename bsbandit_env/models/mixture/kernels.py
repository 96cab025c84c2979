"""The posterior and the predictive law of Bernoulli arms with a joint prior on finitely many points.

Point p has the posterior weight w_p, in proportion to prior_p times the product over arms k of
theta_pk^successes_k * (1 - theta_pk)^failures_k. Weights are worked out afresh from the counts, as logarithms. So they
do not depend on the order of the pulls, and a point below the smallest float comes back when the evidence turns.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bsbandit_env.models import finite, posterior
from bsbandit_env.support.arrays import Floats
from bsbandit_env.support.compiled import implements, inline, kernel
from bsbandit_env.support.streams import Key, uniform_at

FAILURE, SUCCESS = range(2)

_UNDERFLOW = -700.0


class JointStats(NamedTuple):
    n_arms: int
    #: `points[p, arm]` is the chance of a success.
    points: Floats
    log_weights: Floats
    #: `logs[p, arm, outcome]` is the log of the outcome's chance; finite, though far below all others, where that is 0.
    logs: Floats
    sign: float
    #: By row, arm and outcome.
    counts: NDArray[np.int32]


@inline
def log_weight(stats: JointStats, row: int, p: int) -> float:
    """log prior_p + the sum over arms k and outcomes o of count_ko * log P(o | p, k)."""
    total = stats.log_weights[p]
    for arm in range(stats.n_arms):
        total += (
            stats.counts[row, arm, FAILURE] * stats.logs[p, arm, FAILURE]
            + stats.counts[row, arm, SUCCESS] * stats.logs[p, arm, SUCCESS]
        )
    return total  # type: ignore[no-any-return]


@inline
def likeliest_point(stats: JointStats, row: int) -> tuple[int, float]:
    """The likeliest point and its `log_weight`."""
    likeliest = 0
    top = -math.inf
    for p in range(stats.log_weights.size):
        own = log_weight(stats, row, p)
        if own > top:
            likeliest = p
            top = own
    return likeliest, top


@inline
def relative_weight(below: float) -> float:
    """exp(below), for the difference of a point's `log_weight` from the likeliest one's."""
    if below == 0:
        return 1.0
    return math.exp(below) if below > _UNDERFLOW else 0.0


@implements(posterior.clear, JointStats)
def _clear(stats: JointStats, row: int) -> None:
    for arm in range(stats.n_arms):
        stats.counts[row, arm, FAILURE] = 0
        stats.counts[row, arm, SUCCESS] = 0


@implements(finite.code_of, JointStats)
def _code_of(stats: JointStats, arm: int, time: float, censored: bool) -> int:
    """To outlive the time 0 is a success."""
    return SUCCESS if censored or time > 0 else FAILURE


@implements(finite.set_count, JointStats)
def _set_count(stats: JointStats, row: int, arm: int, code: int, count: int) -> None:
    stats.counts[row, arm, code] = count


@implements(finite.factor, JointStats)
def _factor(stats: JointStats, row: int, arm: int, component: int) -> tuple[float, float]:
    """theta^successes * (1 - theta)^failures, and theta itself."""
    theta = stats.points[component, arm]
    return theta ** stats.counts[row, arm, SUCCESS] * (1 - theta) ** stats.counts[row, arm, FAILURE], stats.sign * theta


@implements(posterior.record, JointStats)
def _record(stats: JointStats, row: int, arm: int, time: float, censored: bool, count: int) -> None:
    stats.counts[row, arm, finite.code_of(stats, arm, time, censored)] += count


@implements(posterior.amend, JointStats)
def _amend(stats: JointStats, row: int, arm: int, mark: float, time: float, censored: bool) -> tuple[float, float]:
    """The first sight of a patient settles the outcome."""
    if mark < 0:
        posterior.record(stats, row, arm, time, censored, 1)
    return 0.0, math.inf


@inline
def _moments(stats: JointStats, row: int, moments: Floats) -> None:
    """Each arm's m = E[theta] and v = Var[theta]. One more pull moves m with the variance v^2 / (m * (1 - m))."""
    likeliest, top = likeliest_point(stats, row)
    for k in range(stats.n_arms):
        moments[row, k, posterior.MEAN] = 0.0
        moments[row, k, posterior.SD] = 0.0
    total = 0.0
    for p in range(stats.log_weights.size):
        weight = relative_weight(log_weight(stats, row, p) - top)
        total += weight
        for k in range(stats.n_arms):
            # Sums about the likeliest point keep a small variance from cancelling.
            away = stats.points[p, k] - stats.points[likeliest, k]
            moments[row, k, posterior.MEAN] += weight * away
            moments[row, k, posterior.SD] += weight * away * away
    for k in range(stats.n_arms):
        shift = moments[row, k, posterior.MEAN] / total
        variance = max(moments[row, k, posterior.SD] / total - shift * shift, 0.0)
        mean = stats.points[likeliest, k] + shift
        noise = mean * (1 - stats.points[likeliest, k] - shift)
        moments[row, k, posterior.MEAN] = stats.sign * mean
        moments[row, k, posterior.SD] = math.sqrt(variance)
        moments[row, k, posterior.NEWS] = variance * (variance / noise) if noise > 0 else 0.0


@implements(posterior.refresh, JointStats)
def _refresh(stats: JointStats, row: int, arm: int, moments: Floats) -> None:
    _moments(stats, row, moments)


@kernel
def first_moments(stats: JointStats, moments: Floats) -> None:
    """Write the moments of the first row."""
    _moments(stats, 0, moments)


@implements(posterior.encode, JointStats)
def _encode(stats: JointStats, row: int, out: Floats, at: int, horizon: int) -> None:
    per_pull = 1 / horizon
    for arm in range(stats.n_arms):
        out[row, at + 2 * arm] = stats.counts[row, arm, FAILURE] * per_pull
        out[row, at + 2 * arm + 1] = stats.counts[row, arm, SUCCESS] * per_pull


@implements(posterior.draw_means, JointStats)
def _draw_means(stats: JointStats, row: int, key: Key, out: Floats) -> None:
    """Point p takes over with the chance w_p / (w_0 + ... + w_p), which needs no table of the weights."""
    drawn, top = likeliest_point(stats, row)
    total = 0.0
    for p in range(stats.log_weights.size):
        weight = relative_weight(log_weight(stats, row, p) - top)
        total += weight
        if uniform_at(key, p) * total < weight:
            drawn = p
    for arm in range(stats.n_arms):
        out[row, arm] = stats.sign * stats.points[drawn, arm]


@implements(finite.forecast, JointStats)
def _forecast(stats: JointStats, row: int, arm: int, chances: Floats, after: Floats) -> float:
    """P(success) = E[theta]. The mean is then E[theta^2] / E[theta], or else E[theta (1 - theta)] / E[1 - theta]."""
    top = likeliest_point(stats, row)[1]
    failure = 0.0
    success = 0.0
    one_of_each = 0.0
    two_successes = 0.0
    for p in range(stats.log_weights.size):
        weight = relative_weight(log_weight(stats, row, p) - top)
        theta = stats.points[p, arm]
        failure += weight * (1 - theta)
        success += weight * theta
        one_of_each += weight * theta * (1 - theta)
        two_successes += weight * theta * theta
    mean = success / (failure + success)
    chances[FAILURE] = failure / (failure + success)
    chances[SUCCESS] = mean
    after[FAILURE] = stats.sign * (one_of_each / failure if failure else mean)
    after[SUCCESS] = stats.sign * (two_successes / success if success else mean)
    return stats.sign * mean
