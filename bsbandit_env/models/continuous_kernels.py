"""The posterior and the truths of arms on meshes. The sufficient statistic is the history, sorted by arm and time."""

import math
from typing import Any, NamedTuple

from bsbandit_env import protocols
from bsbandit_env.arms.flow import Sample, posterior_moments
from bsbandit_env.arms.paths import Detail, follow, lifetime_on
from bsbandit_env.arrays import Bools, Floats, Ints
from bsbandit_env.compiled import implements, inline
from bsbandit_env.streams import Key, derive


class Meshes(NamedTuple):
    """Every arm's mesh, end to end, and how to draw paths on them."""

    cells: Floats
    starts: Ints
    sign: float
    detail: Detail


class ContinuousStats(NamedTuple):
    meshes: Meshes
    times: Floats
    censored: Bools
    #: Arm k's observations lie from `bounds[row, k]` to `bounds[row, k + 1]`.
    bounds: Ints


class ContinuousWorld(NamedTuple):
    """It holds no state: an arm's key gives the same path each time."""

    meshes: Meshes
    nothing: Sample
    horizon: int
    #: No lifetime past this time is seen or paid, and none of an arm's passes its `longest`.
    limit: float
    longest: Floats


@inline
def rows_of(meshes: Meshes, arm: int) -> slice:
    return slice(meshes.starts[arm], meshes.starts[arm + 1])


@inline
def _sample(stats: ContinuousStats, row: int, arm: int) -> Sample:
    start, end = stats.bounds[row, arm], stats.bounds[row, arm + 1]
    return Sample(stats.times[row, start:end], stats.censored[row, start:end])


@inline
def _drawn_mean(meshes: Meshes, arm: int, seen: Sample, key: Key, known: int) -> float:
    cells = meshes.cells[rows_of(meshes, arm)]
    return meshes.sign * follow(cells, seen, key, known, meshes.detail, cells[:0])[0]


@implements(protocols.clear, ContinuousStats)
def _clear(stats: ContinuousStats, row: int) -> None:
    stats.bounds[row, :] = 0


@implements(protocols.record, ContinuousStats)
def _record(stats: ContinuousStats, row: int, arm: int, time: float, censored: bool, count: int) -> None:
    times, flags, bounds = stats.times[row], stats.censored[row], stats.bounds[row]
    at = bounds[bounds.size - 1]
    while at > bounds[arm] and (
        at > bounds[arm + 1] or times[at - 1] > time or (times[at - 1] == time and flags[at - 1] and not censored)
    ):
        at -= 1
        times[at + count], flags[at + count] = times[at], flags[at]
    for i in range(at, at + count):
        times[i], flags[i] = time, censored
    for later in range(arm + 1, bounds.size):
        bounds[later] += count


@implements(protocols.refresh, ContinuousStats)
def _refresh(stats: ContinuousStats, row: int, arm: int, moments: Floats) -> None:
    mean, variance, news = posterior_moments(stats.meshes.cells[rows_of(stats.meshes, arm)], _sample(stats, row, arm))
    moments[row, arm, protocols.MEAN] = stats.meshes.sign * mean
    moments[row, arm, protocols.SD] = math.sqrt(variance)
    moments[row, arm, protocols.NEWS] = news


@implements(protocols.encode, ContinuousStats)
def _encode(stats: ContinuousStats, row: int, out: Any, at: int, horizon: int) -> None:
    arms = stats.bounds.shape[1] - 1
    for arm in range(arms):
        for i in range(stats.bounds[row, arm], stats.bounds[row, arm + 1]):
            at = protocols.write_pull(out, row, at, arm, arms, stats.times[row, i], stats.censored[row, i])
    out[row, at:] = 0


@implements(protocols.draw_means, ContinuousStats)
def _draw_means(stats: ContinuousStats, row: int, key: Key, out: Floats) -> None:
    for arm in range(out.shape[1]):
        out[row, arm] = _drawn_mean(stats.meshes, arm, _sample(stats, row, arm), derive(key, arm), 0)


@implements(protocols.begin, ContinuousWorld)
def _begin(world: ContinuousWorld, row: int, episode: Key) -> None:
    """Nothing is stored."""


@implements(protocols.lifetime, ContinuousWorld)
def _lifetime(world: ContinuousWorld, row: int, arm: int, key: Key, nth: int) -> float:
    cells = world.meshes.cells[rows_of(world.meshes, arm)]
    return min(lifetime_on(cells, key, world.horizon, nth, world.limit), float(world.longest[arm]))


@implements(protocols.true_mean, ContinuousWorld)
def _true_mean(world: ContinuousWorld, row: int, arm: int, key: Key) -> float:
    return _drawn_mean(world.meshes, arm, world.nothing, key, world.horizon)
