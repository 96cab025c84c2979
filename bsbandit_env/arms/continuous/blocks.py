"""Posterior moments in a long trial, without integrating the whole history again at each observation.

Time is cut into blocks. Integrating back across one takes the moments (m, v, n) at its end to

    mean = a + s m,    variance = v0 + v1 m + v2 m^2 + p v,    news = n0 + n1 m + n2 m^2 + q n

at its start. These ten numbers, the block's *effect*, depend on the observations inside the block, and on the number Y
of those that outlive it. A new observation falls in one block, whose effect is worked out again. For the earlier blocks
it only adds 1 to Y, and their effects are read from parabolas in z = 1 / (the strength at the block's start). That
moves a mean by about 1e-8 of itself.
"""

import math
from typing import NamedTuple, TypeAlias

import numpy as np

from bsbandit_env.arms.continuous import mesh, moments
from bsbandit_env.arms.continuous.moments import Moments, Sample, Step, Triple, integrate, product, radau_step
from bsbandit_env.arms.hazard import through
from bsbandit_env.distributions.study import Study
from bsbandit_env.support.arrays import Floats, Ints
from bsbandit_env.support.compiled import implements, inline, natural, subroutine

# An effect is interpolated while the strength grows by this share, if it is at least _STRONG and varies by at most
# the factor _EVEN across the block. Otherwise the block is integrated. The error goes with the cube of the first.
_GROWTH = 0.12
_STRONG = 40.0
_EVEN = 1.2
_MOST_HAZARD = 5.0  # blocks end where the prior's cumulative hazard is this

# The columns of `Blocks.limits`: the time at which a block starts, and the least and the most strength in it.
_START, _LEAST, _MOST = range(3)
# The columns of a block's memory: its observations, the least and the most Y that the parabolas hold for, their first
# two nodes, and then their three divided differences, each for the ten numbers of an effect.
_COUNT, _FROM, _TO, _Z0, _Z1, _DIFFERENCES = range(6)
_NUMBERS = 10
MEMORY_COLUMNS = _DIFFERENCES + 3 * _NUMBERS

#: The coefficients of 1, m and m^2, and that of the same moment at the block's end.
_Quadratic: TypeAlias = tuple[float, float, float, float]


class Blocks(NamedTuple):
    """One arm's blocks.

    Attributes:
        intervals: The first part of its mesh, split further so that blocks are whole intervals.
        firsts: The first interval of each block, and one past the last.
        limits: A row for each block, and one whose start is the end of the last.
        rest: The interval of the arm's own mesh that follows the blocks.
    """

    intervals: Floats
    firsts: Ints
    limits: Floats
    rest: int


class _Effect(NamedTuple):
    paid: float
    survival: float
    variance: _Quadratic
    news: _Quadratic


@inline
def _quadratic_step(start: _Quadratic, weight: Triple, decay: Triple, paid: Triple, survival: Triple) -> _Quadratic:
    """One step of y' = weight * (paid + survival * m)^2 - decay * y, for each coefficient of y."""
    cross = product(weight, product(paid, survival))
    return (
        radau_step(start[0], product(weight, product(paid, paid)), decay)[2],
        radau_step(start[1], (2 * cross[0], 2 * cross[1], 2 * cross[2]), decay)[2],
        radau_step(start[2], product(weight, product(survival, survival)), decay)[2],
        radau_step(start[3], (0.0, 0.0, 0.0), decay)[2],
    )


@implements(moments.step_back, _Effect)
def _step_back(effect: _Effect, step: Step) -> _Effect:
    paid = radau_step(effect.paid, step.gain, step.rate)
    survival = radau_step(effect.survival, (0.0, 0.0, 0.0), step.rate)
    variance = _quadratic_step(effect.variance, step.variance_weight, step.variance_decay, paid, survival)
    news = _quadratic_step(effect.news, step.news_weight, step.news_decay, paid, survival)
    return _Effect(paid[2], survival[2], variance, news)


@inline
def _quadratic_jump(start: _Quadratic, kept: float, weight: float, effect: _Effect) -> _Quadratic:
    """kept * y + weight * (paid + survival * m)^2."""
    return (
        kept * start[0] + weight * effect.paid * effect.paid,
        kept * start[1] + weight * 2 * effect.paid * effect.survival,
        kept * start[2] + weight * effect.survival * effect.survival,
        kept * start[3],
    )


@implements(moments.past_hazard, _Effect)
def _past_hazard(effect: _Effect, seen: float, posterior: Triple) -> _Effect:
    hazard, survival, total = posterior
    _, variance_weight, news_weight = through(0.0, seen, hazard, survival, total, (1.0, 0.0, 0.0))
    _, variance_kept, news_kept = through(0.0, seen, hazard, survival, total, (0.0, 1.0, 1.0))
    variance = _quadratic_jump(effect.variance, variance_kept, variance_weight, effect)
    news = _quadratic_jump(effect.news, news_kept, news_weight, effect)
    return _Effect(survival * effect.paid, survival * effect.survival, variance, news)


@inline
def _store(effect: _Effect, strength: float, out: Floats) -> None:
    """The sources of variance go with z, and those of news with z^2. They are stored without those factors."""
    out[0] = effect.paid
    out[1] = effect.survival
    for i in range(3):
        out[2 + i] = effect.variance[i] * strength
        out[6 + i] = effect.news[i] * strength * strength
    out[5] = effect.variance[3]
    out[9] = effect.news[3]


@subroutine
def _fit(intervals: Floats, inside: Sample, beyond: int, least: float, most: float, memory: Floats) -> None:
    """Work out a block's effect at Y = `beyond` and at two later values, and store the parabolas through them."""
    spacing = int(min(_GROWTH * (least + beyond), 1e9) / 2)
    strength = most + inside.times.size + beyond
    differences = memory[_DIFFERENCES:]
    none = _Effect(0.0, 1.0, (0.0, 0.0, 0.0, 1.0), (0.0, 0.0, 0.0, 1.0))
    for node in range(3):
        effect = integrate(none, intervals, inside, beyond + node * spacing)
        _store(effect, strength + node * spacing, differences[node * _NUMBERS :])
    z0 = 1 / strength
    z1 = 1 / (strength + spacing)
    z2 = 1 / (strength + 2 * spacing)
    for i in range(_NUMBERS):
        first = (differences[_NUMBERS + i] - differences[i]) / (z1 - z0)
        second = (differences[2 * _NUMBERS + i] - differences[_NUMBERS + i]) / (z2 - z1)
        differences[_NUMBERS + i] = first
        differences[2 * _NUMBERS + i] = (second - first) / (z2 - z0)
    memory[_COUNT] = inside.times.size
    memory[_FROM] = beyond
    memory[_TO] = beyond + 2 * spacing
    memory[_Z0] = z0
    memory[_Z1] = z1


@inline
def _number(memory: Floats, i: int, z: float) -> float:
    """Newton's form of the parabola for number i of an effect."""
    at = _DIFFERENCES + i
    bent = memory[at + _NUMBERS] + (z - memory[_Z1]) * memory[at + 2 * _NUMBERS]
    return memory[at] + (z - memory[_Z0]) * bent  # type: ignore[no-any-return]


@inline
def _apply(memory: Floats, z: float, after: Moments) -> Moments:
    """The equations at the top of this file."""
    m = after.mean
    variance = z * (_number(memory, 2, z) + m * (_number(memory, 3, z) + m * _number(memory, 4, z)))
    news = z * z * (_number(memory, 6, z) + m * (_number(memory, 7, z) + m * _number(memory, 8, z)))
    return Moments(
        _number(memory, 0, z) + _number(memory, 1, z) * m,
        max(variance + _number(memory, 5, z) * after.variance, 0.0),
        max(news + _number(memory, 9, z) * after.news, 0.0),
    )


@inline
def _outlives(seen: Sample, i: int, time: float) -> bool:
    return seen.times[i] > time or (seen.times[i] == time and seen.censored[i])  # type: ignore[no-any-return]


@inline
def forget(memory: Floats) -> None:
    """Mark every block's effect as unknown."""
    for block in range(len(memory)):
        memory[block, _COUNT] = 0.0
        memory[block, _TO] = -1.0


@subroutine
def blocked_moments(own_mesh: Floats, blocks: Blocks, seen: Sample, memory: Floats) -> Moments:
    """`moments.posterior_moments`, by blocks.

    Args:
        own_mesh: The arm's mesh.
        blocks: Its blocks.
        seen: Its observations. Since `forget`, some may have been added to them, but none changed.
        memory: A row for each block.
    """
    size = seen.times.size
    count = blocks.firsts.size - 1
    end = moments.count_sorted_to(seen, blocks.limits[count, _START], False)
    found = moments.posterior_moments(own_mesh[blocks.rest :], Sample(seen.times[end:], seen.censored[end:]))
    for block in range(count - 1, -1, -1):
        own = memory[natural(block)]
        limits = blocks.limits[natural(block)]
        beyond = size - end
        start = end - int(own[_COUNT])
        while start > 0 and (block == 0 or _outlives(seen, natural(start - 1), limits[_START])):
            start -= 1
        least = limits[_LEAST] + beyond
        strength = limits[_MOST] + (size - start)
        if end - start != own[_COUNT] or not own[_FROM] <= beyond <= own[_TO]:
            intervals = blocks.intervals[blocks.firsts[block] : blocks.firsts[block + 1]]
            inside = Sample(seen.times[start:end], seen.censored[start:end])
            if least < _STRONG or strength > min(_EVEN * least, 1e12):
                found = integrate(found, intervals, inside, beyond)
                own[_COUNT] = end - start
                own[_TO] = -1.0
                end = start
                continue
            _fit(intervals, inside, beyond, limits[_LEAST], limits[_MOST], own)
        found = _apply(own, 1 / strength, found)
        end = start
    return found


def _split(intervals: Floats, times: Floats) -> Floats:
    """A mesh's polynomials on intervals that have these times as edges too, without its moments or its last row."""
    edges = np.union1d(intervals[:-1, moments.RIGHT], times)
    j, low, high = mesh.pieces(intervals, edges)
    parts = intervals[j]
    parts[:, moments.LEFT] = np.append(0.0, edges[:-1])
    parts[:, moments.RIGHT] = edges
    nodes = mesh.nodes(low, high)
    for column in (moments.RATE, moments.STRENGTH, moments.GAIN, moments.VISIBLE):
        values = mesh.polynomial_at(intervals, column, j[:, None], nodes)
        per_share = (high - low)[:, None] if column in (moments.RATE, moments.GAIN) else 1.0
        parts[:, column : column + moments.TERMS] = mesh.coefficients(per_share * values)
    new = np.flatnonzero(edges != intervals[j, moments.RIGHT])
    parts[new, moments.ALPHA] = 0.0
    parts[new, moments.HAZARD] = 0.0
    parts[new, moments.SURVIVAL] = 1.0
    parts[new, moments.BETA] = mesh.polynomial_at(intervals, moments.STRENGTH, j[new], high[new])
    parts[new, moments.SEEN] = mesh.polynomial_at(intervals, moments.VISIBLE, j[new], high[new])
    return parts


def no_blocks(intervals: Floats) -> Blocks:
    """Those of an arm that is always integrated whole."""
    return Blocks(intervals[:0], np.zeros(1, np.int64), np.zeros((1, 3)), 0)


def blocks_of(intervals: Floats, study: Study, observations: int, most: int) -> Blocks:
    """Cut a continuous arm's mesh into blocks that its observations should fall in about equally often.

    Args:
        intervals: The mesh.
        study: The one that it was built for.
        observations: About how many the arm will get.
        most: The most blocks to make.
    """
    edges = intervals[:-1, moments.RIGHT]
    followed = np.exp(mesh.log_survival(intervals, edges)) * intervals[:-1, moments.SEEN]
    reached = int(np.count_nonzero((followed > math.exp(-_MOST_HAZARD)) & (edges <= study.last_seen)))
    rest = min(reached, edges.size - 1)
    count = min(round(math.sqrt(rest + observations)), most)
    if rest < 2 or count < 2:
        return no_blocks(intervals)
    # The root makes later blocks shorter, where fewer are at risk.
    spread = -np.sqrt(followed[:rest])
    cuts = np.interp(np.linspace(spread[0], spread[-1], count + 1)[1:-1], spread, edges[:rest])
    ends = np.union1d(cuts[cuts > 0], edges[rest - 1])
    parts = _split(intervals[: rest + 1], ends)
    firsts = np.append(0, np.searchsorted(parts[:, moments.RIGHT], ends) + 1)

    at_edges = mesh.polynomial_at(parts, moments.STRENGTH, np.arange(len(parts))[:, None], np.array([0.0, 1.0]))
    beta = parts[:, moments.BETA]
    strengths = np.column_stack([at_edges, beta, beta + parts[:, moments.ALPHA]])
    limits = np.zeros((firsts.size, 3))
    limits[1:, _START] = ends
    limits[:-1, _LEAST] = np.minimum.reduceat(strengths.min(axis=1), firsts[:-1])
    limits[:-1, _MOST] = np.maximum.reduceat(strengths.max(axis=1), firsts[:-1])
    return Blocks(parts, firsts, limits, rest)
