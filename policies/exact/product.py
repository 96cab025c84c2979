"""Bellman steps for independent arms, whose lattice is a product of one small lattice an arm.

Along an arm's axis of a block, Q = discount * mean + P @ V with a sparse P. The last pull is a maximum of means, so
the layer before it is computed straight from each arm's forecasts and the last layer is never stored.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bsbandit_env.models.finite import FiniteModel, forecast
from bsbandit_env.models.posterior import Stats
from bsbandit_env.policies.exact.lattice import (
    Index,
    Lattice,
    Part,
    Scratch,
    axes,
    block_start,
    child_ranks,
    layer_size,
    level_size,
    load_belief,
    next_block,
    starts_of,
    unrank,
)
from bsbandit_env.support import costs
from bsbandit_env.support.arrays import Floats, Ints
from bsbandit_env.support.compiled import Threads, inline, kernel, natural, summing_kernel

_TILE = 32  # beliefs whose forecasts are held at once
_STRIP = 1024  # values summed at once: few enough to stay in the fastest cache


class Levels(NamedTuple):
    """Each arm's beliefs, level by level. The deepest level, by far the largest, has its means alone."""

    #: Where the beliefs after u pulls of arm k start, in `means` and in the columns of the last two.
    mean_starts: Ints
    starts: Ints
    means: Floats
    #: By outcome and belief: its chance, and the rank in the next level that it leads to.
    chances: Floats
    children: NDArray[np.uint32]


class _Forecasts(NamedTuple):
    """Working room for the last two pulls."""

    #: The best mean among the arms before the pulled one, and among those after it.
    rivals: Floats
    #: For a tile of the pulled arm's beliefs.
    chances: Floats
    after: Floats


class _Pull(NamedTuple):
    """A pull of one arm, from the beliefs of one of its levels."""

    #: Where the level starts in the columns of `Levels`.
    start: int
    outcomes: int
    discount: float
    #: Whether the values already hold the best Q of earlier arms.
    has_rival: bool


@kernel
def _tabulate(index: Index, stats: Stats, scratch: Scratch, levels: Levels, arm: int, part: int, parts: int) -> None:
    """Write one of so many parts of each of an arm's levels."""
    deepest = levels.mean_starts.shape[1] - 1
    for pulls in range(deepest + 1):
        size = level_size(index, arm, pulls)
        for i in range(size * part // parts, size * (part + 1) // parts):
            load_belief(index, stats, arm, pulls, i, scratch.counts)
            levels.means[levels.mean_starts[arm, pulls] + i] = forecast(stats, 0, arm, scratch.chances, scratch.after)
            if pulls < deepest:
                child_ranks(index, i, pulls, scratch.counts, index.widths[arm], scratch.children)
                for o in range(index.widths[arm]):
                    levels.chances[o, levels.starts[arm, pulls] + i] = scratch.chances[o]
                    levels.children[o, levels.starts[arm, pulls] + i] = scratch.children[o]


@inline
def _best_means(index: Index, levels: Levels, pulls: Ints, first: int, end: int, out: Floats) -> None:
    """The highest mean among arms `first` to `end - 1`, at each combination of their beliefs."""
    out[0] = -1e300
    filled = 1
    for arm in range(first, end):
        size = level_size(index, arm, pulls[arm])
        means = levels.means[levels.mean_starts[arm, pulls[arm]] :]
        for a in range(filled - 1, -1, -1):
            so_far = out[a]
            for i in range(size):
                out[a * size + i] = max(so_far, means[i])
        filled *= size


@inline
def best_after(chances: Floats, after: Floats, outcomes: int, rival: float) -> float:
    """E[max(the arm's mean after one more pull, rival)]."""
    total = 0.0
    for o in range(outcomes):
        total += chances[o] * max(after[o], rival)
    return total


@summing_kernel
def _last_two_pulls(
    index: Index, stats: Stats, scratch: Scratch, levels: Levels, room: _Forecasts, discounts: Floats, part: Part
) -> None:
    """V = the largest over arms of a_t * mean + a_(t+1) * E[max(its mean after the pull, the best other mean)]."""
    pulls = scratch.pulls
    now = discounts[part.depth]
    then = discounts[part.depth + 1]
    for block in range(part.first, part.end):
        unrank(index, block, part.depth, pulls, pulls.size)
        out = part.values[block_start(index, part.depth, block) :]
        for arm in range(pulls.size):
            before, size, behind = axes(index, pulls, arm)
            means = levels.means[levels.mean_starts[arm, pulls[arm]] :]
            _best_means(index, levels, pulls, 0, arm, room.rivals[0])
            _best_means(index, levels, pulls, arm + 1, pulls.size, room.rivals[1])
            for start in range(0, size, _TILE):
                tile = min(_TILE, size - start)
                for i in range(tile):
                    load_belief(index, stats, arm, pulls[arm], start + i, scratch.counts)
                    forecast(stats, 0, arm, room.chances[i], room.after[i])
                for a in range(before):
                    for i in range(tile):
                        row = out[(a * size + start + i) * behind :]
                        paid = now * means[start + i]
                        for b in range(behind):
                            rival = max(room.rivals[0, a], room.rivals[1, b])
                            q = paid + then * best_after(room.chances[i], room.after[i], index.widths[arm], rival)
                            row[b] = max(row[b], q) if arm else q


@inline
def _along_rows(levels: Levels, pull: _Pull, i: int, mean: float, later: Floats, out: Floats, strip: Floats) -> None:
    """Q for belief i of an arm that is not the last axis: a weighted sum of whole rows."""
    width = out.size
    at = pull.start + i
    for start in range(0, width, _STRIP):
        count = min(_STRIP, width - start)
        for b in range(count):
            strip[b] = pull.discount * mean
        for o in range(pull.outcomes):
            chance = levels.chances[o, at]
            row = later[levels.children[o, at] * width + start :]
            for b in range(count):
                strip[b] += chance * row[b]
        best = out[start:]
        for b in range(count):
            best[b] = max(best[b], strip[b]) if pull.has_rival else strip[b]


@inline
def _within_row(levels: Levels, pull: _Pull, means: Floats, later: Floats, out: Floats, strip: Floats) -> None:
    """Q for every belief of an arm that is the last axis: each gathers its children from one row."""
    for start in range(0, out.size, _STRIP):
        count = min(_STRIP, out.size - start)
        own = means[start:]
        for i in range(count):
            strip[i] = pull.discount * own[i]
        for o in range(pull.outcomes):
            chances = levels.chances[o, pull.start + start :]
            children = levels.children[o, pull.start + start :]
            for i in range(count):
                strip[i] += chances[i] * later[children[i]]
        best = out[start:]
        for i in range(count):
            best[i] = max(best[i], strip[i]) if pull.has_rival else strip[i]


@inline
def _binary_arm(index: Index, levels: Levels, pulls: Ints, arm: int, part: Part) -> tuple[Floats, Floats, Floats]:
    """The means and second outcomes' chances of an arm's beliefs, and the values from the block that it leads to."""
    means = levels.means[levels.mean_starts[arm, pulls[arm]] :]
    chances = levels.chances[1, levels.starts[arm, pulls[arm]] :]
    return means, chances, part.later[next_block(index, part.depth, pulls, arm) :]


@inline
def _between(later: Floats, first: int, second: int, chance: float) -> float:
    return later[first] + chance * (later[second] - later[first])  # type: ignore[no-any-return]


@summing_kernel
def _earlier_binary_pull(index: Index, levels: Levels, pulls: Ints, discount: float, part: Part) -> None:
    """`_earlier_pull` where every arm has two outcomes, whose beliefs are neighbours.

    The last two arms share one pass. Rows are short here, so they are indexed and not sliced.
    """
    last = pulls.size - 1
    for block in range(part.first, part.end):
        unrank(index, block, part.depth, pulls, pulls.size)
        out = part.values[block_start(index, part.depth, block) :]
        last_means, last_chances, last_later = _binary_arm(index, levels, pulls, last, part)
        for arm in range(last - 1, -1, -1):
            before, size, behind = axes(index, pulls, arm)
            means, chances, later = _binary_arm(index, levels, pulls, arm, part)
            for a in range(before):
                for i in range(size):
                    paid = discount * means[i]
                    chance = chances[i]
                    to = natural((a * size + i) * behind)
                    first = natural((a * (size + 1) + i) * behind)
                    second = natural(first + behind)
                    if arm < last - 1:
                        for b in range(behind):
                            out[to + b] = max(out[to + b], paid + _between(later, first + b, second + b, chance))
                        continue
                    own = natural((a * size + i) * (behind + 1))
                    for b in range(behind):
                        rival = discount * last_means[b] + _between(last_later, own + b, own + b + 1, last_chances[b])
                        out[to + b] = max(rival, paid + _between(later, first + b, second + b, chance))


@summing_kernel
def _earlier_pull(index: Index, levels: Levels, pulls: Ints, strip: Floats, discount: float, part: Part) -> None:
    """V = the largest over arms of a_t * mean + the sum over outcomes of chance * V(the belief after it)."""
    for block in range(part.first, part.end):
        unrank(index, block, part.depth, pulls, pulls.size)
        out = part.values[block_start(index, part.depth, block) :]
        for arm in range(pulls.size):
            before, size, behind = axes(index, pulls, arm)
            pull = _Pull(levels.starts[arm, pulls[arm]], index.widths[arm], discount, arm > 0)
            means = levels.means[levels.mean_starts[arm, pulls[arm]] :]
            later = part.later[next_block(index, part.depth, pulls, arm) :]
            later_size = level_size(index, arm, pulls[arm] + 1)
            for a in range(before):
                later_plane = later[a * later_size * behind :]
                plane = out[a * size * behind : (a + 1) * size * behind]
                if behind == 1:
                    _within_row(levels, pull, means, later_plane, plane, strip)
                    continue
                for i in range(size):
                    _along_rows(levels, pull, i, means[i], later_plane, plane[i * behind : (i + 1) * behind], strip)


class ProductSteps:
    """Computes the layers of values, deepest first."""

    #: How many of the final pulls need no stored layer.
    unstored = 1

    def __init__(self, lattice: Lattice, discounts: Floats, threads: Threads) -> None:
        self.lattice = lattice
        self.discounts = discounts
        widest = lattice.model.widths.max()
        sizes = lattice.level_sizes()
        shape = max(2, widest), sizes[:, :-1].sum()
        self.levels = Levels(
            mean_starts=starts_of(sizes),
            starts=starts_of(sizes[:, :-1]),
            means=np.empty(sizes.sum()),
            chances=np.empty(shape),
            children=np.empty(shape, np.uint32),
        )
        parts = threads.count if sizes.sum() * widest > 1e5 else 1
        threads.run(self._tabulate, [(part, parts) for part in range(parts)])

    @staticmethod
    def cost(model: FiniteModel, depth: int) -> tuple[float, float]:
        """The bytes of its tables, and the seconds that it takes."""
        widths = model.widths.tolist()
        means = sum(layer_size(width + 1, depth) for width in widths)
        shallow = sum(layer_size(width + 1, depth - 1) for width in widths) if depth else 0
        seconds = costs.independent_sweep_seconds(layer_size(sum(widths) + 1, depth), means, widths)
        return 16 * means + 12 * max(widths) * shallow, seconds

    def _tabulate(self, part: int, parts: int) -> None:
        lattice = self.lattice
        stats = lattice.model.stats(1)
        for arm in range(lattice.model.n_arms):
            _tabulate(lattice.index, stats, lattice.scratch(), self.levels, arm, part, parts)

    def fill(self, part: Part) -> None:
        """Write some blocks of a layer."""
        lattice = self.lattice
        scratch = lattice.scratch()
        if part.depth < lattice.depth and (lattice.model.widths == 2).all():
            _earlier_binary_pull(lattice.index, self.levels, scratch.pulls, self.discounts[part.depth], part)
            return
        if part.depth < lattice.depth:
            _earlier_pull(lattice.index, self.levels, scratch.pulls, np.empty(_STRIP), self.discounts[part.depth], part)
            return
        edges = np.append(lattice.offsets(part.depth), part.values.size)[part.first : part.end + 1]
        room = _Forecasts(np.empty((2, np.diff(edges).max())), *np.empty((2, _TILE, scratch.after.size)))
        _last_two_pulls(lattice.index, lattice.model.stats(1), scratch, self.levels, room, self.discounts, part)
