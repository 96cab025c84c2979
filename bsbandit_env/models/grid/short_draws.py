"""`draw_means` for many rows of short grids: the same draws, made a point at a time and not a row at a time."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bsbandit_env.arms.hazard import point_key
from bsbandit_env.models.grid.kernels import ALPHA, BETA, GAIN, SHORT, TAIL_MEAN, TAIL_VARIANCE, GridStats
from bsbandit_env.support.arrays import Floats, Ints
from bsbandit_env.support.compiled import kernel, natural, tight_loop
from bsbandit_env.support.streams import Key, derive, unlike_betas

#: Fewer rows than this do not pay for the working room.
FEWEST_ROWS = 128
_CHUNK = 256  # rows that are drawn together: few enough to stay in the fastest cache


class _Room(NamedTuple):
    """Working room, by row of a chunk."""

    keys: NDArray[np.uint64]
    states: NDArray[np.uint64]
    #: The observations that reach the next point.
    at_risk: Ints
    #: The parameters of the beta law of 1 - h at a point, and its draw.
    passed: Floats
    ended: Floats
    survivals: Floats
    #: The drawn P(X > time), and the mean payoff up to there.
    levels: Floats
    means: Floats


def are_short(points: Floats, sizes: Ints) -> bool:
    """Whether these grids are short, have no parameter below 1, and leave nothing to chance after their last point."""
    own = [points[arm, : size + 1] for arm, size in enumerate(sizes)]
    strong = all((one[:-1, [ALPHA, BETA]] >= 1).all() for one in own)
    return strong and all(len(one) <= SHORT + 1 and not one[-1, TAIL_VARIANCE] for one in own)


@tight_loop
def _start(counts: NDArray[np.int32], arm: int, key: Key, first: int, room: _Room) -> None:
    for i in range(len(counts)):
        room.keys[i] = derive(derive(key, first + i), arm)
    for i in range(len(counts)):
        room.levels[i] = 1.0
        room.means[i] = 0.0
        room.at_risk[i] = 0
    for code in range(1, counts.shape[2]):
        for i in range(len(counts)):
            room.at_risk[i] += counts[i, natural(arm), natural(code)]


@tight_loop
def _posteriors(counts: NDArray[np.int32], arm: int, j: int, point: Floats, room: _Room) -> None:
    """1 - h_j ~ Beta(beta_j + passed_j, alpha_j + events_j)."""
    for i in range(len(counts)):
        events = counts[i, natural(arm), natural(2 * j + 1)]
        passed = room.at_risk[i] - events
        room.passed[i] = point[BETA] + passed
        room.ended[i] = point[ALPHA] + events
        room.at_risk[i] = passed - counts[i, natural(arm), natural(2 * j + 2)]
    for i in range(len(counts)):
        room.states[i] = point_key(room.keys[i], j)


@kernel
def _draw(stats: GridStats, key: Key, room: _Room, out: Floats) -> None:
    points = stats.tables.points
    for first in range(0, len(out), room.keys.size):
        counts = stats.counts[first : first + room.keys.size]
        own = out[first : first + room.keys.size]
        survivals = room.survivals[: len(own)]
        for arm in range(stats.n_arms):
            _start(counts, arm, key, first, room)
            size = stats.tables.sizes[arm]
            for j in range(size):
                point = points[arm, j]
                _posteriors(counts, arm, j, point, room)
                unlike_betas(room.passed, room.ended, room.states, survivals)
                for i in range(len(own)):
                    room.means[i] += room.levels[i] * point[GAIN]
                    room.levels[i] *= survivals[i]
            for i in range(len(own)):
                own[i, arm] = room.means[i] + room.levels[i] * points[arm, size, TAIL_MEAN]


def draw_short_means(stats: GridStats, key: Key, out: Floats) -> None:
    """As `ledger.draw_all`, for grids that `are_short`."""
    size = min(len(out), _CHUNK)
    keys, states = np.empty((2, size), np.uint64)
    room = _Room(keys, states, np.empty(size, np.int64), *np.empty((5, size)))
    _draw(stats, key, room, out)
