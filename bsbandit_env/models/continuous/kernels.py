"""The posterior of arms on meshes. The sufficient statistic is the history, sorted by arm and time."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bsbandit_env.arms.continuous.moments import Moments, Sample, count_sorted_to, posterior_moments
from bsbandit_env.arms.continuous.paths import Detail, follow
from bsbandit_env.models import posterior
from bsbandit_env.support.arrays import Bools, Floats, Ints
from bsbandit_env.support.compiled import implements, inline
from bsbandit_env.support.streams import Key, derive


class Meshes(NamedTuple):
    """Every arm's mesh, end to end, and how closely paths on them are followed."""

    intervals: Floats
    starts: Ints
    sign: float
    detail: Detail


class ContinuousStats(NamedTuple):
    n_arms: int
    meshes: Meshes
    times: Floats
    censored: Bools
    #: Arm k's observations lie from `bounds[row, k]` to `bounds[row, k + 1]`.
    bounds: Ints


@inline
def rows_of(meshes: Meshes, arm: int) -> slice:
    """Where an arm's mesh lies in the intervals."""
    return slice(meshes.starts[arm], meshes.starts[arm + 1])


@inline
def sample_of(stats: ContinuousStats, row: int, arm: int) -> Sample:
    """One arm's observations."""
    start = stats.bounds[row, arm]
    end = stats.bounds[row, arm + 1]
    return Sample(stats.times[row, start:end], stats.censored[row, start:end])


@inline
def drawn_mean(meshes: Meshes, arm: int, seen: Sample, key: Key, known: int) -> float:
    """The mean payoff of the path that `key` selects from the posterior after `seen`."""
    intervals = meshes.intervals[rows_of(meshes, arm)]
    return meshes.sign * follow(intervals, seen, key, known, meshes.detail, intervals[:0])[0]


@inline
def _comes_after(stats: ContinuousStats, row: int, at: int, time: float, censored: bool) -> bool:
    """Whether observation `at` sorts after this one: by time, and an event before a censoring that it ties with."""
    if stats.times[row, at] == time:
        return stats.censored[row, at] and not censored
    return stats.times[row, at] > time  # type: ignore[no-any-return]


@inline
def _move(stats: ContinuousStats, row: int, source: int, target: int) -> None:
    stats.times[row, target] = stats.times[row, source]
    stats.censored[row, target] = stats.censored[row, source]


@implements(posterior.clear, ContinuousStats)
def _clear(stats: ContinuousStats, row: int) -> None:
    stats.bounds[row, :] = 0


@inline
def _insert(values: NDArray[Any], value: float) -> None:
    """Put a value first, and move the others up. The last is lost."""
    for i in range(values.size - 1, 0, -1):
        values[i] = values[i - 1]
    values[0] = value


@implements(posterior.record, ContinuousStats)
def _record(stats: ContinuousStats, row: int, arm: int, time: float, censored: bool, count: int) -> None:
    bounds = stats.bounds[row]
    at = bounds[arm] + count_sorted_to(sample_of(stats, row, arm), time, censored)
    for copy in range(count):
        moved = slice(at + copy, bounds[stats.n_arms] + copy + 1)
        _insert(stats.times[row, moved], time)
        _insert(stats.censored[row, moved], censored)
    for later in range(arm + 1, bounds.size):
        bounds[later] += count


@implements(posterior.amend, ContinuousStats)
def _amend(stats: ContinuousStats, row: int, arm: int, mark: float, time: float, censored: bool) -> tuple[float, float]:
    """The mark is the time. A later time moves past only the few observations that lie between the two."""
    if mark < 0:
        posterior.record(stats, row, arm, time, censored, 1)
        return time, time
    start = stats.bounds[row, arm]
    end = stats.bounds[row, arm + 1]
    at = start + np.searchsorted(stats.times[row, start:end], mark, "right") - 1
    while at + 1 < end and not _comes_after(stats, row, at + 1, time, censored):
        _move(stats, row, at + 1, at)
        at += 1
    while at > start and _comes_after(stats, row, at - 1, time, censored):
        _move(stats, row, at - 1, at)
        at -= 1
    stats.times[row, at] = time
    stats.censored[row, at] = censored
    return time, time


@inline
def write_moments(found: Moments, sign: float, out: Floats) -> None:
    """Write an arm's moments as a table of them has them."""
    out[posterior.MEAN] = sign * found.mean
    out[posterior.SD] = math.sqrt(found.variance)
    out[posterior.NEWS] = found.news


@implements(posterior.refresh, ContinuousStats)
def _refresh(stats: ContinuousStats, row: int, arm: int, moments: Floats) -> None:
    found = posterior_moments(stats.meshes.intervals[rows_of(stats.meshes, arm)], sample_of(stats, row, arm))
    write_moments(found, stats.meshes.sign, moments[row, arm])


@implements(posterior.encode, ContinuousStats)
def _encode(stats: ContinuousStats, row: int, out: Floats, at: int, horizon: int) -> None:
    end = at + 3 * horizon
    for arm in range(stats.n_arms):
        for i in range(stats.bounds[row, arm], stats.bounds[row, arm + 1]):
            at = posterior.write_pull(out, row, at, arm, stats.n_arms, stats.times[row, i], stats.censored[row, i])
    out[row, at:end] = 0


@implements(posterior.draw_means, ContinuousStats)
def _draw_means(stats: ContinuousStats, row: int, key: Key, out: Floats) -> None:
    for arm in range(stats.n_arms):
        out[row, arm] = drawn_mean(stats.meshes, arm, sample_of(stats, row, arm), derive(key, arm), 0)
