"""Tables for acting that keep only some layers, where all of them would take gigabytes.

The Q-values at a belief come from backward induction over the few beliefs between it and the next layer that is kept.
Those form the same small graph around every belief, so many episodes are worked at once, in vector instructions.
"""

from functools import cache
from typing import NamedTuple, cast

import numpy as np

from bsbandit_env.beliefs.batch import Beliefs
from bsbandit_env.models.finite import CountingStats, FiniteModel
from bsbandit_env.policies.exact.lattice import (
    Index,
    Lattice,
    Scratch,
    block_start,
    layer_size,
    level_size,
    locate,
    rank,
    starts_of,
)
from bsbandit_env.policies.exact.product import Levels, ProductSteps
from bsbandit_env.policies.exact.sweep import Values, deepest
from bsbandit_env.support.arrays import Bools, Floats, Ints
from bsbandit_env.support.compiled import inline, natural, summing_kernel

_ENOUGH_BYTES = 3 * 2**27  # tables are thinned until they are this small, ...
_MOST_NODES = 1400  # ... or until the graph around a belief is this large
_TILE = 32  # episodes worked at once


def kept_layers(model: FiniteModel, horizon: int) -> Bools | None:
    """Which layers to keep; None if all should be, because they are small or thinning would not halve them."""
    outcomes = int(model.widths.sum())
    sizes = np.array([layer_size(outcomes, depth) for depth in range(deepest(model, horizon) + 1)], np.float64)
    if not model.independent or 8 * sizes.sum() <= _ENOUGH_BYTES:
        return None
    kept = np.ones(sizes.size, np.bool_)
    widest = 2
    while 8 * sizes[kept].sum() > _ENOUGH_BYTES and layer_size(outcomes + 1, widest) <= _MOST_NODES:
        kept[:] = False
        depth = sizes.size - 1
        while depth >= 0:
            kept[depth] = True
            # Small layers are cheap to keep, and the graph grows fast with the gap.
            depth -= max(1, round(widest * (sizes[depth] / sizes[-1]) ** 0.25))
        widest += 1
    return kept if sizes[kept].sum() + 2 * sizes[-1] < sizes.sum() / 2 else None


class _Graph(NamedTuple):
    """All that the next few pulls can show. A *node* counts outcomes of all the arms, and a *branch* those of one.

    Attributes:
        pulls: By node and arm. Nodes are in order of their total, and the first has none.
        branches: By node and arm.
        children: By node, arm and outcome, for the nodes before the last pull.
        steps: By branch: its arm, its pulls, and the earlier branch and the outcome that lead to it.
    """

    pulls: Ints
    branches: Ints
    children: Ints
    steps: Ints


def _graph(model: FiniteModel, distance: int) -> _Graph:
    lattice = Lattice(model, distance)
    counts = np.concatenate([lattice.counts(depth, np.arange(size)) for depth, size in enumerate(lattice.sizes)])
    number = {tuple(node): i for i, node in enumerate(counts.tolist())}
    inner = counts[: -lattice.sizes[-1]]
    one_more = np.eye(counts.shape[1], dtype=np.int64)
    pulls, branches = np.empty((2, len(counts), model.n_arms), np.int64)
    children = np.zeros((len(inner), model.n_arms, model.widths.max()), np.int64)
    steps: list[tuple[int, int, int, int]] = []
    for arm, (start, width) in enumerate(zip(starts_of(model.widths), model.widths, strict=True)):
        for outcome in range(width):
            children[:, arm, outcome] = [number[tuple(node)] for node in (inner + one_more[start + outcome]).tolist()]
        # In sorted order, each comes after those that lead to it.
        own, inverse = np.unique(counts[:, start : start + width], axis=0, return_inverse=True)
        known = {tuple(branch): len(steps) + i for i, branch in enumerate(own.tolist())}
        branches[:, arm] = len(steps) + inverse
        pulls[:, arm] = own.sum(axis=1)[inverse]
        for branch in own:
            outcome = int(branch.argmax())
            steps.append((arm, branch.sum(), known.get(tuple(branch - one_more[outcome, :width]), -1), outcome))
    return _Graph(pulls, branches, children, np.array(steps))


class _Tile(NamedTuple):
    """Working room, whose last axis is the episode.

    Attributes:
        pulls: By arm, those made so far.
        ranks: By branch, that of the arm's belief after it.
        means: By branch.
        chances: By branch and outcome.
        offsets: Where a block starts, then by arm the stride of its axis, and last a place in it.
        values: By node.
        q: By arm, at the latest node.
    """

    pulls: Ints
    ranks: Ints
    means: Floats
    chances: Floats
    offsets: Ints
    values: Floats
    q: Floats


class _Target(NamedTuple):
    """The next layer that is kept, and the discounts of the pulls on the way to it."""

    depth: int
    values: Floats
    discounts: Floats


@inline
def _follow_branches(index: Index, levels: Levels, graph: _Graph, tile: _Tile, distance: int) -> None:
    """Complete `ranks`, `means` and `chances`, given the ranks of the branches without pulls."""
    for branch in range(len(graph.steps)):
        arm, added, parent, outcome = graph.steps[branch]
        for i in range(_TILE):
            pulls = natural(tile.pulls[arm, i] + added)
            if added:
                at = natural(levels.starts[arm, natural(pulls - 1)] + tile.ranks[parent, i])
                tile.ranks[branch, i] = levels.children[outcome, at]
            if added < distance:
                own = tile.ranks[branch, i]
                tile.means[branch, i] = levels.means[natural(levels.mean_starts[arm, pulls] + own)]
                for o in range(index.widths[arm]):
                    tile.chances[branch, o, i] = levels.chances[o, natural(levels.starts[arm, pulls] + own)]


@inline
def _find_block(index: Index, added: Ints, depth: int, tile: _Tile, pulls: Ints) -> None:
    """Write the `offsets` of the block that so many more pulls of each arm lead to."""
    for i in range(_TILE):
        stride = 1
        for arm in range(pulls.size - 1, -1, -1):
            pulls[arm] = tile.pulls[arm, i] + added[arm]
            tile.offsets[1 + arm, i] = stride
            stride *= level_size(index, arm, pulls[arm])
        tile.offsets[0, i] = block_start(index, depth, rank(index, pulls, pulls.size))


@inline
def _read_last_nodes(index: Index, graph: _Graph, target: _Target, tile: _Tile, pulls: Ints) -> None:
    places = tile.offsets[len(tile.offsets) - 1]
    for node in range(len(graph.children), len(graph.pulls)):
        same_block = True
        for arm in range(pulls.size):
            same_block &= graph.pulls[node, arm] == graph.pulls[node - 1, arm]
        if not same_block:
            _find_block(index, graph.pulls[node], target.depth, tile, pulls)
        for i in range(_TILE):
            places[i] = tile.offsets[0, i]
        for arm in range(pulls.size):
            ranks = tile.ranks[graph.branches[node, arm]]
            strides = tile.offsets[1 + arm]
            for i in range(_TILE):
                places[i] += ranks[i] * strides[i]
        for i in range(_TILE):
            tile.values[node, i] = target.values[natural(places[i])]


@inline
def _induct(index: Index, graph: _Graph, discounts: Floats, tile: _Tile) -> None:
    """Q = a_t * mean + the sum over outcomes of chance * V(the node after it), and V = the largest Q."""
    for node in range(len(graph.children) - 1, -1, -1):
        discount = discounts[graph.pulls[node].sum()]
        values = tile.values[node]
        for arm in range(len(tile.q)):
            branch = graph.branches[node, arm]
            q = tile.q[arm]
            means = tile.means[branch]
            for i in range(q.size):
                q[i] = discount * means[i]
            for o in range(index.widths[arm]):
                chances = tile.chances[branch, o]
                later = tile.values[graph.children[node, arm, o]]
                for i in range(q.size):
                    q[i] += chances[i] * later[i]
            for i in range(q.size):
                values[i] = max(values[i], q[i]) if arm else q[i]


class _Located(NamedTuple):
    """By episode and arm, the pulls made and the rank of the arm's belief."""

    pulls: Ints
    ranks: Ints


@summing_kernel
def _locate_all(index: Index, stats: CountingStats, scratch: Scratch, out: _Located) -> None:
    for row in range(len(out.pulls)):
        locate(index, stats, row, scratch)
        for arm in range(scratch.pulls.size):
            out.pulls[row, arm] = scratch.pulls[arm]
            out.ranks[row, arm] = scratch.ranks[arm]


class _Room(NamedTuple):
    tile: _Tile
    pulls: Ints


@summing_kernel
def _look_ahead(
    index: Index, levels: Levels, graph: _Graph, target: _Target, beliefs: _Located, room: _Room, out: Floats
) -> None:
    tile = room.tile
    rows, arms = out.shape
    for start in range(0, rows, _TILE):
        for arm in range(arms):
            for i in range(_TILE):
                row = min(start + i, rows - 1)
                tile.pulls[arm, i] = beliefs.pulls[row, arm]
                tile.ranks[graph.branches[0, arm], i] = beliefs.ranks[row, arm]
        _follow_branches(index, levels, graph, tile, target.discounts.size)
        _read_last_nodes(index, graph, target, tile, room.pulls)
        _induct(index, graph, target.discounts, tile)
        for i in range(min(_TILE, rows - start)):
            for arm in range(arms):
                out[start + i, arm] = tile.q[arm, i]


class ThinnedValues(Values):
    """`Values` for acting, of independent arms, that store the layers which `kept_layers` chose."""

    def __init__(self, model: FiniteModel, discounts: Floats, kept: Bools) -> None:
        self._kept = kept
        self._graph = cache(lambda distance: _graph(model, distance))
        self._spare = np.empty((2, layer_size(int(model.widths.sum()), kept.size - 1)))
        super().__init__(model, discounts, True)

    def _layout(self, sizes: Ints) -> tuple[Ints, int]:
        # `Values.q` may read a layer that is not kept, in vain. The largest is long enough to stand for any.
        starts = starts_of(sizes * self._kept)
        return np.where(self._kept, starts, starts[-1]), int(starts[-1])

    def _layer(self, depth: int) -> Floats:
        return super()._layer(depth) if self._kept[depth] else self._spare[depth % 2, : self.lattice.sizes[depth]]

    def _sweep(self) -> ProductSteps:
        steps = cast(ProductSteps, super()._sweep())
        self._levels = steps.levels
        del self._spare
        return steps

    def q(self, beliefs: Beliefs) -> Floats:
        depths = [t for t in np.unique(beliefs.clock).tolist() if t + 1 < self._kept.size and not self._kept[t + 1]]
        if not depths:
            return super().q(beliefs)
        out = np.empty(beliefs.pulls.shape) if (beliefs.clock == depths[0]).all() else super().q(beliefs)
        located = _Located(*np.empty((2, *out.shape), np.int64))
        _locate_all(self.lattice.index, cast(CountingStats, beliefs.stats), self.lattice.scratch(), located)
        listed = located.pulls @ np.ones(self.model.n_arms, np.int64) == beliefs.clock
        out[~listed] = np.nan
        for depth in depths:
            rows = np.flatnonzero(listed & (beliefs.clock == depth))
            out[rows] = self._q_between(depth, _Located(*(table.take(rows, axis=0) for table in located)))
        return out

    def _q_between(self, depth: int, beliefs: _Located) -> Floats:
        end = depth + 1 + int(self._kept[depth + 1 :].argmax())
        graph = self._graph(end - depth)
        arms = self.model.n_arms
        branches = len(graph.steps)
        tile = _Tile(
            pulls=np.empty((arms, _TILE), np.int64),
            ranks=np.empty((branches, _TILE), np.int64),
            means=np.empty((branches, _TILE)),
            chances=np.empty((branches, graph.children.shape[2], _TILE)),
            offsets=np.empty((arms + 2, _TILE), np.int64),
            values=np.empty((len(graph.pulls), _TILE)),
            q=np.empty((arms, _TILE)),
        )
        target = _Target(end, self._layer(end), self._tables.discounts[depth:end])
        out = np.empty(beliefs.pulls.shape)
        room = _Room(tile, np.empty(arms, np.int64))
        _look_ahead(self.lattice.index, self._levels, graph, target, beliefs, room, out)
        return out
