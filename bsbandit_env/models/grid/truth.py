"""True arms drawn from priors on grids: a Beta hazard at each point, drawn only as far as it is needed."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bsbandit_env.arms.discrete import DiscreteArm
from bsbandit_env.arms.hazard import draw_survival, point_key
from bsbandit_env.distributions.curves import Curve
from bsbandit_env.models import truth
from bsbandit_env.models.grid.kernels import ALPHA, BETA, GAIN, SHORT, SURVIVAL, TAIL_MEAN, TIME, still_uncertain
from bsbandit_env.models.grid.model import GridModel
from bsbandit_env.support.arrays import Floats, Ints
from bsbandit_env.support.compiled import implements, inline, natural, subroutine
from bsbandit_env.support.streams import Key, betas, derive, uniform_at


class GridWorld(NamedTuple):
    n_arms: int
    points: Floats
    spans: Ints
    #: By row, arm and point: the true P(X > time).
    levels: Floats
    #: How many of them have been drawn.
    drawn: Ints


class DrawingRoom(NamedTuple):
    """Working room for `draw_levels`, with an entry for each row. `spare` has two such lists."""

    states: NDArray[np.uint64]
    spare: Floats


@inline
def _level(world: GridWorld, row: int, arm: int, key: Key, j: int) -> float:
    """S_j = S_(j-1) * (1 - h_j), with h_j ~ Beta(alpha_j, beta_j). Points are asked for in order."""
    if j == world.drawn[row, arm]:
        points = world.points
        survival = draw_survival(points[arm, j, ALPHA], points[arm, j, BETA], points[arm, j, SURVIVAL], key, j)
        world.levels[row, arm, j] = survival * (world.levels[row, arm, j - 1] if j else 1.0)
        world.drawn[row, arm] = j + 1
    return world.levels[row, arm, j]  # type: ignore[no-any-return]


@implements(truth.begin, GridWorld)
def _begin(world: GridWorld, row: int, episode: Key) -> None:
    for arm in range(world.n_arms):
        world.drawn[row, arm] = 0
        # A few points are quicker to draw now than to test for at every pull.
        if world.n_arms * world.spans[arm] <= 2 * SHORT:
            for j in range(world.spans[arm]):
                _level(world, row, arm, derive(episode, arm), j)


@subroutine
def draw_levels(points: Floats, keys: NDArray[np.uint64], room: DrawingRoom, levels: Floats, first: int) -> None:
    """`_level` at each of one arm's points, for the rows from `first` on with these keys, by point and row."""
    for j in range(len(points)):
        point = points[j]
        own = levels[j][first : first + keys.size]
        for i in range(keys.size):
            room.states[i] = point_key(keys[i], j)
            own[i] = 0.0
        if point[SURVIVAL]:
            betas(point[BETA], point[ALPHA], point[SURVIVAL], room.states, room.spare, own)
        if j:
            before = levels[j - 1][first:]
            for i in range(keys.size):
                own[i] *= before[i]


@implements(truth.forget_arm, GridWorld)
def _forget_arm(world: GridWorld, row: int, arm: int) -> None:
    world.drawn[row, arm] = 0


@implements(truth.lifetime, GridWorld)
def _lifetime(world: GridWorld, row: int, arm: int, key: Key, nth: int) -> float:
    """The time of the first point j with S_j < U, for a uniform U."""
    u = uniform_at(key, 3 * nth)
    # The drawn points are counted without a branch, which the processor could not predict.
    j = 0
    for i in range(world.drawn[row, arm]):
        j += world.levels[row, arm, i] >= u
    if world.drawn[row, arm] < world.spans[arm]:
        while j < world.spans[arm] and _level(world, row, arm, key, j) >= u:
            j += 1
    return world.points[arm, natural(j), TIME]  # type: ignore[no-any-return]


@implements(truth.true_mean, GridWorld)
def _true_mean(world: GridWorld, row: int, arm: int, key: Key) -> float:
    """The sum over j of gain_j * S_(j-1)."""
    mean = 0.0
    level = 1.0
    j = 0
    while j < world.spans[arm] and still_uncertain(world.points, arm, j, level, mean):
        mean += level * world.points[arm, j, GAIN]
        level = _level(world, row, arm, key, j)
        j += 1
    return mean + level * world.points[arm, j, TAIL_MEAN]  # type: ignore[no-any-return]


class GridTruth(truth.TruthModel):
    """Draws each arm's hazards from its prior."""

    def __init__(self, arms: Sequence[DiscreteArm], model: GridModel) -> None:
        self._arms = arms
        self._points = model.points
        self._spans = model.spans
        self.longest = model.longest
        if model.counted is not None and model.sizes.max() <= SHORT and model.n_arms * model.spans.max() <= SHORT**2:
            self.short_grids = model

    def world(self, rows: int) -> GridWorld:
        n_arms = len(self._arms)
        levels = np.empty((rows, n_arms, self._spans.max()))
        return GridWorld(n_arms, self._points, self._spans, levels, np.zeros((rows, n_arms), dtype=np.int64))

    def distributions(self, episode: Key, keys: Sequence[Key]) -> tuple[Curve, ...]:
        return tuple(arm.draw(key) for arm, key in zip(self._arms, keys, strict=True))
