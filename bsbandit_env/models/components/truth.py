"""True arms drawn from a mixture: each episode takes one component, and draws every arm from that prior."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bsbandit_env.distributions.curves import Curve
from bsbandit_env.distributions.laws import Law
from bsbandit_env.models import truth
from bsbandit_env.models.continuous.kernels import Meshes
from bsbandit_env.models.continuous.truth import ContinuousTruth, ContinuousWorld, Drawn
from bsbandit_env.models.grid.truth import GridTruth, GridWorld
from bsbandit_env.support.arrays import Floats, Ints
from bsbandit_env.support.compiled import GENERIC, implements, inline, kernel
from bsbandit_env.support.streams import Key, uniform_at


class _GridWorlds(NamedTuple):
    """The fields of a `GridWorld`, of which the first two have an axis for the component."""

    points: Floats
    spans: Ints
    levels: Floats
    drawn: Ints


class _MeshWorlds(NamedTuple):
    #: Its intervals are those of every component, end to end.
    shared: ContinuousWorld
    #: By component, `Meshes.starts` and `ContinuousWorld.longest`.
    starts: Ints
    longest: Floats


class MixtureWorld(NamedTuple):
    n_arms: int
    worlds: _GridWorlds | _MeshWorlds
    #: The running sums of the prior weights. The last is exactly 1.
    cumulative: Floats
    #: The true component of each row.
    chosen: Ints


def _world_of(worlds: _GridWorlds | _MeshWorlds, m: int) -> Any:
    """The world of component m."""
    raise NotImplementedError(GENERIC)


@implements(_world_of, _GridWorlds)
def _grid_world(worlds: _GridWorlds, m: int) -> Any:
    return GridWorld(worlds.spans.shape[1], worlds.points[m], worlds.spans[m], worlds.levels, worlds.drawn)


@implements(_world_of, _MeshWorlds)
def _mesh_world(worlds: _MeshWorlds, m: int) -> Any:
    shared = worlds.shared
    meshes = Meshes(shared.meshes.intervals, worlds.starts[m], shared.meshes.sign, shared.meshes.detail)
    longest = worlds.longest[m]
    return ContinuousWorld(shared.n_arms, meshes, shared.no_data, shared.horizon, shared.limit, longest, shared.drawn)


@inline
def _draw_component(cumulative: Floats, n_arms: int, episode: Key) -> int:
    # The episode's first numbers are the keys of its arms.
    return np.searchsorted(cumulative, uniform_at(episode, n_arms))  # type: ignore[return-value]


@kernel
def _true_component(cumulative: Floats, n_arms: int, episode: Key) -> int:
    """The first component whose running weight reaches a uniform number."""
    return _draw_component(cumulative, n_arms, episode)


@implements(truth.begin, MixtureWorld)
def _begin(world: MixtureWorld, row: int, episode: Key) -> None:
    world.chosen[row] = _draw_component(world.cumulative, world.n_arms, episode)
    truth.begin(_world_of(world.worlds, world.chosen[row]), row, episode)


@implements(truth.lifetime, MixtureWorld)
def _lifetime(world: MixtureWorld, row: int, arm: int, key: Key, nth: int) -> float:
    return truth.lifetime(_world_of(world.worlds, world.chosen[row]), row, arm, key, nth)


@implements(truth.true_mean, MixtureWorld)
def _true_mean(world: MixtureWorld, row: int, arm: int, key: Key) -> float:
    return truth.true_mean(_world_of(world.worlds, world.chosen[row]), row, arm, key)


def join_meshes(meshes: Sequence[Meshes]) -> tuple[Meshes, Ints]:
    """The first component's meshes with all the others' intervals after them, and each component's `starts`."""
    offsets = np.cumsum([0, *(len(one.intervals) for one in meshes[:-1])])
    starts = np.array([one.starts + offset for one, offset in zip(meshes, offsets, strict=True)])
    return meshes[0]._replace(intervals=np.concatenate([one.intervals for one in meshes])), starts


def _join_grids(worlds: Sequence[GridWorld]) -> _GridWorlds:
    widest = max(worlds, key=lambda world: world.points.shape[1])
    points = np.zeros((len(worlds), *widest.points.shape))
    for m, world in enumerate(worlds):
        points[m, :, : world.points.shape[1]] = world.points
    return _GridWorlds(points, np.array([world.spans for world in worlds]), widest.levels, widest.drawn)


class MixtureTruth(truth.TruthModel):
    """Draws one of the `parts`, all on grids or all on meshes, with the chances `weights`."""

    def __init__(self, parts: Sequence[GridTruth] | Sequence[ContinuousTruth], weights: Floats) -> None:
        self._parts = parts
        self._cumulative = np.cumsum(weights) / np.cumsum(weights)[-1]
        self.longest = max(part.longest for part in parts)
        worlds: list[Any] = [part.world(0) for part in parts]
        self._n_arms: int = worlds[0].n_arms
        self._worlds: _GridWorlds | _MeshWorlds
        if isinstance(parts[0], GridTruth):
            self._worlds = _join_grids(worlds)
        else:
            meshes, starts = join_meshes([world.meshes for world in worlds])
            longest = np.array([world.longest for world in worlds])
            self._worlds = _MeshWorlds(worlds[0]._replace(meshes=meshes), starts, longest)

    def world(self, rows: int) -> MixtureWorld:
        worlds = self._worlds
        if isinstance(worlds, _GridWorlds):
            levels = np.empty((rows, *worlds.levels.shape[1:]))
            worlds = worlds._replace(levels=levels, drawn=np.zeros((rows, self._n_arms), np.int64))
        else:
            drawn = Drawn.of(rows, *worlds.shared.drawn.times.shape[1:])
            worlds = worlds._replace(shared=worlds.shared._replace(drawn=drawn))
        return MixtureWorld(self._n_arms, worlds, self._cumulative, np.zeros(rows, np.int64))

    def distributions(self, episode: Key, keys: Sequence[Key]) -> tuple[Curve | Law, ...]:
        return self._parts[_true_component(self._cumulative, self._n_arms, episode)].distributions(episode, keys)
