"""The posterior, the predictive law and the truths of Bernoulli arms with a joint prior on finitely many points.

Posterior weights are worked out afresh from the counts, as logarithms. So they do not depend on the order of the pulls,
and a point that has fallen below the smallest float comes back when the evidence turns.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from bsbandit_env import protocols
from bsbandit_env.arrays import Floats, Ints
from bsbandit_env.compiled import implements, inline, kernel
from bsbandit_env.streams import Key, uniform_at

FAILURE, SUCCESS = range(2)

_UNDERFLOW = -700.0


class JointStats(NamedTuple):
    #: `points[p, arm]` is the chance of a success.
    points: Floats
    log_weights: Floats
    #: `logs[p, arm, outcome]` is the log of the outcome's chance; finite, though far below all others, where that is 0.
    logs: Floats
    sign: float
    codes: Ints
    counts: Any


class JointWorld(NamedTuple):
    points: Floats
    #: The running sums of the prior weights. The last is exactly 1.
    cumulative: Floats
    sign: float
    #: The true point of each row.
    chosen: Ints


@inline
def score(stats: JointStats, row: int, p: int) -> float:
    """The log of a point's prior weight times its likelihood."""
    total = stats.log_weights[p]
    for arm in range(stats.points.shape[1]):
        total += (
            stats.counts[row, arm, FAILURE] * stats.logs[p, arm, FAILURE]
            + stats.counts[row, arm, SUCCESS] * stats.logs[p, arm, SUCCESS]
        )
    return total  # type: ignore[no-any-return]


@inline
def _mode(stats: JointStats, row: int) -> tuple[int, float]:
    """The likeliest point and its score."""
    best, top = 0, -math.inf
    for p in range(stats.log_weights.size):
        own = score(stats, row, p)
        if own > top:
            best, top = p, own
    return best, top


@inline
def weight(below: float) -> float:
    """A point's posterior weight as a share of the likeliest one's, from the difference of their scores."""
    return 1.0 if below == 0 else math.exp(below) if below > _UNDERFLOW else 0.0


@implements(protocols.clear, JointStats)
def _clear(stats: JointStats, row: int) -> None:
    for arm in range(stats.points.shape[1]):
        stats.counts[row, arm, FAILURE] = stats.counts[row, arm, SUCCESS] = 0


@implements(protocols.record, JointStats)
def _record(stats: JointStats, row: int, arm: int, time: float, censored: bool, count: int) -> None:
    stats.counts[row, arm, SUCCESS if censored or time > 0 else FAILURE] += count


@implements(protocols.refresh, JointStats)
def _refresh(stats: JointStats, row: int, arm: int, moments: Floats) -> None:
    arms = stats.points.shape[1]
    best, top = _mode(stats, row)
    for k in range(arms):
        moments[row, k, protocols.MEAN] = moments[row, k, protocols.SD] = 0.0
    total = 0.0
    for p in range(stats.log_weights.size):
        share = weight(score(stats, row, p) - top)
        total += share
        for k in range(arms):
            # Sums about the likeliest point keep a small variance from cancelling.
            away = stats.points[p, k] - stats.points[best, k]
            moments[row, k, protocols.MEAN] += share * away
            moments[row, k, protocols.SD] += share * away * away
    for k in range(arms):
        shift = moments[row, k, protocols.MEAN] / total
        variance = max(moments[row, k, protocols.SD] / total - shift * shift, 0.0)
        mean = stats.points[best, k] + shift
        noise = mean * (1 - stats.points[best, k] - shift)
        moments[row, k, protocols.MEAN] = stats.sign * mean
        moments[row, k, protocols.SD] = math.sqrt(variance)
        moments[row, k, protocols.NEWS] = variance * (variance / noise) if noise > 0 else 0.0


@implements(protocols.encode, JointStats)
def _encode(stats: JointStats, row: int, out: Any, at: int, horizon: int) -> None:
    unit = 1 / horizon
    for arm in range(stats.points.shape[1]):
        out[row, at + 2 * arm] = stats.counts[row, arm, FAILURE] * unit
        out[row, at + 2 * arm + 1] = stats.counts[row, arm, SUCCESS] * unit


@implements(protocols.draw_means, JointStats)
def _draw_means(stats: JointStats, row: int, key: Key, out: Floats) -> None:
    drawn, top = _mode(stats, row)
    total = 0.0
    for p in range(stats.log_weights.size):
        # Each point takes over with its share of the weight so far, which needs no table of the weights.
        share = weight(score(stats, row, p) - top)
        total += share
        if uniform_at(key, p) * total < share:
            drawn = p
    for arm in range(stats.points.shape[1]):
        out[row, arm] = stats.sign * stats.points[drawn, arm]


@implements(protocols.forecast, JointStats)
def _forecast(stats: JointStats, row: int, arm: int, chances: Floats, after: Floats) -> float:
    top = _mode(stats, row)[1]
    fails, wins, mixed, twice = 0.0, 0.0, 0.0, 0.0
    for p in range(stats.log_weights.size):
        share, theta = weight(score(stats, row, p) - top), stats.points[p, arm]
        fails += share * (1 - theta)
        wins += share * theta
        mixed += share * theta * (1 - theta)
        twice += share * theta * theta
    mean = wins / (fails + wins)
    chances[FAILURE], chances[SUCCESS] = fails / (fails + wins), mean
    after[FAILURE] = stats.sign * (mixed / fails if fails else mean)
    after[SUCCESS] = stats.sign * (twice / wins if wins else mean)
    return stats.sign * mean


@inline
def _true_point(world: JointWorld, episode: Key) -> int:
    # The episode's first numbers are the keys of its arms.
    return np.searchsorted(world.cumulative, uniform_at(episode, world.points.shape[1]))  # type: ignore[return-value]


@kernel
def true_point(world: JointWorld, episode: Key) -> int:
    return _true_point(world, episode)


@implements(protocols.begin, JointWorld)
def _begin(world: JointWorld, row: int, episode: Key) -> None:
    world.chosen[row] = _true_point(world, episode)


@implements(protocols.lifetime, JointWorld)
def _lifetime(world: JointWorld, row: int, arm: int, key: Key, nth: int) -> float:
    return 1.0 if uniform_at(key, 3 * nth) <= world.points[world.chosen[row], arm] else 0.0


@implements(protocols.true_mean, JointWorld)
def _true_mean(world: JointWorld, row: int, arm: int, key: Key) -> float:
    return world.sign * world.points[world.chosen[row], arm]  # type: ignore[no-any-return]
