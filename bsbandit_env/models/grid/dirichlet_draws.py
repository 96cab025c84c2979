"""Quicker posterior draws on long grids under Dirichlet priors, with the same law as a Beta draw at each point.

The hazard Beta(a_j, b_j) is A_j / (A_j + B_j) for gamma variables of those shapes, and is independent of their sum. So
that sum can serve again at the point before, provided that b_(j-1) >= a_j + b_j. The difference counts the censorings
between the two points, and

    B_(j-1) = A_j + B_j + Gamma(b_(j-1) - a_j - b_j)

Most points of a long grid have no observation and a tiny a_j. Gamma(a) is the sum of E * exp(-x / a) over the points x
of a Poisson process of rate 1, each with an exponential E (Bondesson, 1982). Few terms matter, so one process, laid
along the whole grid, skips most points.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bsbandit_env.arms.hazard import draw_survival
from bsbandit_env.models.grid.kernels import ALPHA, BETA, GAIN, SURVIVAL, TAIL_MEAN, GridStats, still_uncertain
from bsbandit_env.support.arrays import Floats, Ints
from bsbandit_env.support.compiled import inline, kernel, natural, subroutine
from bsbandit_env.support.streams import Key, derive, exponential, gamma

_LONG = 128  # points
_LOG_LEFT_OUT = -21.0  # terms are left out that hold under 1e-9 of the weight of the patients, for a unit of precision
_TINY = 0.125  # an a_j or a b_j
_ROUNDING = 1e-9
_FEW = 4  # a gamma variable of a whole shape up to this is a sum of exponential ones


class DirichletTables(NamedTuple):
    """By arm and, but for the last, by point.

    Attributes:
        payoffs: What a lifetime that ends at the point is paid.
        tiny_before: The sum of the prior's tiny a_j over the earlier points.
        alphas: Its a_j, or 0 if that is tiny.
        censorings: Its b_(j-1) - a_j - b_j, which is 0 unless it has learnt from censored data.
        always: 1 where either of the last two is above 0.
        weighty: How many points have a b_j that is not tiny.
    """

    payoffs: Floats
    tiny_before: Floats
    alphas: Floats
    censorings: Floats
    always: NDArray[np.int32]
    weighty: Ints


def dirichlet_tables(points: Floats, sizes: Ints) -> DirichletTables | None:
    """The tables of a grid model; None unless its grids are long and its priors allow these draws."""
    if sizes.max() < _LONG:
        return None
    beta = points[:, :, BETA]
    censorings = np.zeros(beta.shape)
    censorings[:, 1:] = beta[:, :-1] - points[:, 1:, ALPHA] - beta[:, 1:]
    censorings[:, 1:][np.abs(censorings[:, 1:]) <= _ROUNDING * beta[:, :-1] + 1e-100] = 0.0
    censorings[np.arange(beta.shape[1]) >= sizes[:, None]] = 0.0
    if (censorings < 0).any() or beta.max() > 1e100:
        return None
    tiny = np.where(points[:, :, ALPHA] < _TINY, points[:, :, ALPHA], 0.0)
    alphas = points[:, :, ALPHA] - tiny
    tiny_before = np.cumsum(np.insert(tiny, 0, 0.0, axis=1), axis=1)
    always = (alphas + censorings > 0).astype(np.int32)
    weighty = np.minimum(np.count_nonzero(beta >= _TINY, axis=1), sizes)
    return DirichletTables(np.cumsum(points[:, :, GAIN], axis=1), tiny_before, alphas, censorings, always, weighty)


@subroutine
def _any_gamma(shape: float, state: Key) -> tuple[float, Key]:
    """Gamma(a) = Gamma(a + 1) * exp(-E / a) serves where a is below 1."""
    if shape >= 1:
        return gamma(shape, state)
    value, state = gamma(shape + 1, state)
    wait, state = exponential(state)
    return value * math.exp(-wait / shape), state


@inline
def _gamma_sum(prior: float, count: int, state: Key) -> tuple[float, Key]:
    """Gamma(prior + count)."""
    if prior or count > _FEW:
        return _any_gamma(prior + count, state)
    total = 0.0
    for _ in range(count):
        value, state = exponential(state)
        total += value
    return total, state


@inline
def _prior_tail(stats: GridStats, arm: int, first: int, key: Key) -> float:
    """The mean payoff still to come past the observations and the weighty points, by a Beta draw at each later one."""
    points = stats.tables.points
    mean = 0.0
    level = 1.0
    j = first
    while j < stats.tables.spans[arm] and still_uncertain(points, arm, j, level, mean):
        mean += level * points[arm, j, GAIN]
        level *= draw_survival(points[arm, j, ALPHA], points[arm, j, BETA], points[arm, j, SURVIVAL], key, j)
        j += 1
    return mean + level * points[arm, j, TAIL_MEAN]  # type: ignore[no-any-return]


@inline
def _list_points(counts: NDArray[np.int32], always: NDArray[np.int32], end: int, out: Ints) -> int:
    """List the first point, and those before `end` that need a gamma variable of their own. Returns their number."""
    out[0] = 0
    listed = 1
    for j in range(1, end):
        out[natural(listed)] = j
        listed += (counts[2 * j] | counts[2 * j + 1] | always[j]) != 0
    return listed


@inline
def _draw_mean(stats: GridStats, tables: DirichletTables, row: int, arm: int, key: Key, room: Ints) -> float:
    """Going backwards, `weight` is A_j + B_j, and `paid` that times its lifetimes' mean payoff."""
    counts = stats.counts[row, arm]
    end = max(stats.touched[row, arm], tables.weighty[arm])
    while end > tables.weighty[arm] and counts[2 * end] + counts[2 * end - 1] == 0:
        end -= 1
    tail = _prior_tail(stats, arm, end, key)
    if not end:
        return tail
    payoffs = tables.payoffs[arm]
    tiny_before = tables.tiny_before[arm]
    weight, state = _any_gamma(stats.tables.points[arm, end - 1, BETA] + counts[2 * end], derive(key, 0))
    paid = weight * (payoffs[end - 1] + tail)

    # The Poisson process has a stretch of depth * a_j for each point. `place` is its next term's, in `tiny_before`.
    depth = max(-_LOG_LEFT_OUT - math.log(weight + counts[2 * end - 1] + 1e-300), 1.0)
    wait, state = exponential(state)
    place = tiny_before[end] - wait / depth
    at = end - 1
    for i in range(_list_points(counts, tables.always[arm], end, room) - 1, -1, -1):
        j = natural(room[i])
        while place > tiny_before[j]:
            while tiny_before[natural(at)] >= place:
                at -= 1
            value, state = exponential(state)
            value *= math.exp(-depth * (place - tiny_before[at]) / (tiny_before[at + 1] - tiny_before[at]))
            weight += value
            paid += value * payoffs[at]
            wait, state = exponential(state)
            place -= wait / depth
        value, state = _gamma_sum(tables.alphas[arm, j], counts[2 * j + 1], state)
        weight += value
        paid += value * payoffs[j]
        if counts[2 * j] or tables.censorings[arm, j]:
            value, state = _gamma_sum(tables.censorings[arm, j], counts[2 * j], state)
            paid += paid / weight * value
            weight += value
    return paid / weight  # type: ignore[no-any-return]


@kernel
def draw_dirichlet_means(stats: GridStats, tables: DirichletTables, key: Key, room: Ints, out: Floats) -> None:
    """One draw of every arm's mean payoff from each row's posterior. `room` has an entry for each point."""
    for row in range(out.shape[0]):
        for arm in range(stats.n_arms):
            out[row, arm] = _draw_mean(stats, tables, row, arm, derive(derive(key, row), arm), room)
