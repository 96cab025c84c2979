"""True arms drawn from priors on meshes. An arm's key gives the same path each time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bsbandit_env.arms.continuous.lifetimes import TREE_COLUMNS, Batch, draw_lifetimes
from bsbandit_env.arms.continuous.moments import Sample
from bsbandit_env.arms.continuous.paths import FINE, path
from bsbandit_env.arms.discrete import DiscreteArm
from bsbandit_env.distributions.curves import Curve
from bsbandit_env.models import truth
from bsbandit_env.models.continuous.kernels import Meshes, drawn_mean, rows_of
from bsbandit_env.models.continuous.model import ContinuousModel
from bsbandit_env.support.arrays import Floats
from bsbandit_env.support.compiled import implements
from bsbandit_env.support.streams import Key

#: The key of a path, the number of the first of its lifetimes that are held, and how many are.
_HELD = np.dtype([("key", np.uint64), ("first", np.int64), ("count", np.int64)])
_FIRST_BATCH = 4  # each later batch of a path is this many times as large, since an arm may never be pulled again


class Drawn(NamedTuple):
    """The latest batch of lifetimes of each row and arm, and by row the working room for drawing one."""

    held: NDArray[np.void]
    times: Floats
    trees: Floats

    @classmethod
    def of(cls, rows: int, n_arms: int, batch: int) -> "Drawn":
        """Room for batches up to this size."""
        trees = np.empty((rows, 2 * batch, TREE_COLUMNS))
        return cls(np.zeros((rows, n_arms), _HELD), np.empty((rows, n_arms, batch)), trees)


class ContinuousWorld(NamedTuple):
    n_arms: int
    meshes: Meshes
    no_data: Sample
    horizon: int
    #: No lifetime past this time is seen or paid.
    limit: float
    #: By arm, a time that no lifetime passes.
    longest: Floats
    drawn: Drawn


@implements(truth.lifetime, ContinuousWorld)
def _lifetime(world: ContinuousWorld, row: int, arm: int, key: Key, nth: int) -> float:
    held = world.drawn.held[row, arm]
    times = world.drawn.times[row, arm]
    count = held["count"] if held["key"] == key else 0
    if not held["first"] <= nth < held["first"] + count:
        count = min(_FIRST_BATCH * max(count, 1), times.size)
        batch = Batch(nth, times[:count], world.drawn.trees[row])
        draw_lifetimes(world.meshes.intervals[rows_of(world.meshes, arm)], key, world.horizon, world.limit, batch)
        held["key"] = key
        held["first"] = nth
        held["count"] = count
    return min(float(times[nth - held["first"]]), float(world.longest[arm]))


@implements(truth.true_mean, ContinuousWorld)
def _true_mean(world: ContinuousWorld, row: int, arm: int, key: Key) -> float:
    return drawn_mean(world.meshes, arm, world.no_data, key, world.horizon)


class ContinuousTruth(truth.TruthModel):
    """Draws each arm's path of jumps from its prior."""

    def __init__(self, model: ContinuousModel) -> None:
        self._arms = model.arms
        self._world = ContinuousWorld(
            n_arms=model.n_arms,
            meshes=model.meshes._replace(detail=FINE),
            no_data=Sample(np.empty(0), np.empty(0, np.bool_)),
            horizon=model.horizon,
            limit=max(study.limit for study in model.setting.studies),
            longest=model.longest_by_arm,
            drawn=Drawn.of(0, model.n_arms, model.batch),
        )
        self.longest = model.longest

    def world(self, rows: int) -> ContinuousWorld:
        return self._world._replace(drawn=Drawn.of(rows, *self._world.drawn.times.shape[1:]))

    def distributions(self, episode: Key, keys: Sequence[Key]) -> tuple[Curve, ...]:
        world = self._world
        return tuple(
            arm.draw(key)
            if isinstance(arm, DiscreteArm)
            else path(world.meshes.intervals[rows_of(world.meshes, k)], key, world.horizon)
            for k, (arm, key) in enumerate(zip(self._arms, keys, strict=True))
        )
