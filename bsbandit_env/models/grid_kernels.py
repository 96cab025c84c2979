"""The posterior, the predictive law and the truths of arms on grids.

An arm's grid has `size` cells that a pull can teach about. Outcome code 2j + 1 is an event in cell j, and code 2j is a
lifetime known to outlive the first j cells and no more: outcomes that teach the same about the payoff share a code.
"""

import math
from typing import Any, NamedTuple

from bsbandit_env import protocols
from bsbandit_env.arms.hazard import Tail, draw_keep, through, updated
from bsbandit_env.arrays import Floats, Ints
from bsbandit_env.compiled import implements, inline, kernel, natural
from bsbandit_env.streams import Key, derive, uniform_at

# The columns of `cells[arm, j]`. An event after EDGE has outlived the cell, and so has a censoring after BEFORE. GAIN
# is paid for living up to its TIME, and SEEN is the chance that censoring comes no earlier. The TAIL columns are the
# prior's moments for a lifetime that enters it.
TIME, EDGE, BEFORE, ALPHA, BETA, HAZARD, KEEP, GAIN, SEEN, TAIL_MEAN, TAIL_VARIANCE, TAIL_NEWS, COLUMNS = range(13)

_SPENT = 1e-14  # a drawn distribution is followed until this share of its mean payoff is left
SHORT = 8  # a grid this short is worked whole: a loop whose length the processor cannot predict would cost more


class GridStats(NamedTuple):
    cells: Floats
    sizes: Ints
    #: The cells that matter to the payoff, which go on past `sizes` where lifetimes are paid unseen.
    spans: Ints
    codes: Ints
    #: The inverse of `codes`, with -1 for an outcome that cannot happen.
    slots: Ints
    #: The entry of the statistic that shows each arm and code, or -1.
    entries: Ints
    per_pull: float
    counts: Any
    #: The statistic, kept as observations show it; it has no columns if it is the sorted history.
    shown: Any
    #: How many cells the observations have touched, or all of a short grid: the rest are as in the prior.
    touched: Ints


class GridWorld(NamedTuple):
    cells: Floats
    spans: Ints
    #: P(X > time) of each truth, drawn only as far as it has been needed.
    levels: Floats
    drawn: Ints


@inline
def _tail(cells: Floats, arm: int, j: int) -> Tail:
    return cells[arm, j, TAIL_MEAN], cells[arm, j, TAIL_VARIANCE], cells[arm, j, TAIL_NEWS]


@inline
def _posterior(cells: Floats, arm: int, j: int, events: int, passed: int) -> Tail:
    return updated(
        cells[arm, j, ALPHA], cells[arm, j, BETA], cells[arm, j, HAZARD], cells[arm, j, KEEP], events, passed
    )


@inline
def _through(cells: Floats, arm: int, j: int, events: int, passed: int, tail: Tail) -> Tail:
    hazard, keep, total = _posterior(cells, arm, j, events, passed)
    return through(cells[arm, j, GAIN], cells[arm, j, SEEN], hazard, keep, total, tail)


@kernel
def fill_tails(cells: Floats, arm: int, span: int) -> None:
    """Complete the TAIL columns, given those of row `span`."""
    tail = _tail(cells, arm, span)
    for j in range(span - 1, -1, -1):
        tail = _through(cells, arm, j, 0, 0, tail)
        cells[arm, j, TAIL_MEAN], cells[arm, j, TAIL_VARIANCE], cells[arm, j, TAIL_NEWS] = tail


@implements(protocols.clear, GridStats)
def _clear(stats: GridStats, row: int) -> None:
    for arm in range(stats.sizes.size):
        for code in range(2 * stats.touched[row, arm] + 1):
            stats.counts[row, arm, code] = 0
        stats.touched[row, arm] = stats.sizes[arm] if stats.sizes[arm] <= SHORT else 0
    for i in range(stats.shown.shape[1]):
        stats.shown[row, i] = 0


@inline
def add_code(stats: GridStats, row: int, arm: int, code: int, count: int) -> None:
    stats.counts[row, arm, code] += count
    if stats.touched[row, arm] < stats.sizes[arm]:
        stats.touched[row, arm] = max(stats.touched[row, arm], (code + 1) >> 1)


@implements(protocols.record, GridStats)
def _record(stats: GridStats, row: int, arm: int, time: float, censored: bool, count: int) -> None:
    column = EDGE + censored
    size = stats.sizes[arm]
    passed, rest = 0, size + 1
    if size <= SHORT:
        for j in range(size):
            passed += stats.cells[arm, j, column] < time
    while size > SHORT and rest > 1:
        half = rest >> 1
        passed += half * (stats.cells[arm, passed + half - 1, column] < time)
        rest -= half
    code = natural(2 * passed + ((not censored) & (passed < size)))
    add_code(stats, row, arm, code, count)
    if stats.entries[arm, code] >= 0:
        stats.shown[row, stats.entries[arm, code]] = stats.counts[row, arm, code] * stats.per_pull


@implements(protocols.refresh, GridStats)
def _refresh(stats: GridStats, row: int, arm: int, moments: Floats) -> None:
    j = natural(stats.touched[row, arm])
    tail = _tail(stats.cells, arm, j)
    passed = 0
    while j:
        j = natural(j - 1)
        passed += stats.counts[row, arm, 2 * j + 2]
        events = stats.counts[row, arm, 2 * j + 1]
        tail = _through(stats.cells, arm, j, events, passed, tail)
        passed += events
    moments[row, arm, protocols.MEAN] = tail[0]
    moments[row, arm, protocols.SD] = math.sqrt(tail[1])
    moments[row, arm, protocols.NEWS] = tail[2]


@implements(protocols.encode, GridStats)
def _encode(stats: GridStats, row: int, out: Any, at: int, horizon: int) -> None:
    if stats.shown.shape[1]:
        for i in range(stats.shown.shape[1]):
            out[row, at + i] = stats.shown[row, i]
        return
    for arm in range(stats.sizes.size):
        for code in range(2 * stats.touched[row, arm] + 1):
            for _ in range(stats.counts[row, arm, code]):
                time = stats.cells[arm, (code - 1) >> 1, TIME] if code else 0.0
                at = protocols.write_pull(out, row, at, arm, stats.sizes.size, time, code & 1 == 0)
    out[row, at:] = 0


@inline
def _passing_first(stats: GridStats, row: int, arm: int) -> int:
    """How many observations reach the first cell."""
    total = 0
    for code in range(1, 2 * stats.touched[row, arm] + 1):
        total += stats.counts[row, arm, code]
    return total


@implements(protocols.draw_means, GridStats)
def _draw_means(stats: GridStats, row: int, key: Key, out: Floats) -> None:
    cells = stats.cells
    for arm in range(stats.sizes.size):
        own, touched = derive(key, arm), stats.touched[row, arm]
        passed = _passing_first(stats, row, arm)
        mean, level, j = 0.0, 1.0, 0
        while j < touched or (j < stats.spans[arm] and _unspent(cells, arm, j, level, mean)):
            events = stats.counts[row, arm, 2 * j + 1] if j < touched else 0
            passed -= events
            mean += level * cells[arm, j, GAIN]
            keep = 1.0 if passed else cells[arm, j, KEEP]
            level *= draw_keep(cells[arm, j, ALPHA] + events, cells[arm, j, BETA] + passed, keep, own, j)
            passed -= stats.counts[row, arm, 2 * j + 2] if j < touched else 0
            j += 1
        out[row, arm] = mean + level * cells[arm, j, TAIL_MEAN]


@inline
def _unspent(cells: Floats, arm: int, j: int, level: float, mean: float) -> bool:
    """Whether chance still has a say in a mean payoff that has been summed up to cell j."""
    return bool(level * level * cells[arm, j, TAIL_VARIANCE] > (_SPENT * mean) ** 2)


@implements(protocols.forecast, GridStats)
def _forecast(stats: GridStats, row: int, arm: int, chances: Floats, after: Floats) -> float:
    cells, size = stats.cells, stats.sizes[arm]
    # Backwards: the mean payoff still to come after each outcome. Then forwards: what comes before it.
    mean, passed = cells[arm, size, TAIL_MEAN], 0
    _put(after, stats.slots[arm, 2 * size], mean)
    for j in range(size - 1, -1, -1):
        passed += stats.counts[row, arm, 2 * j + 2]
        events = stats.counts[row, arm, 2 * j + 1]
        _, keep, total = _posterior(cells, arm, j, events, passed)
        _put(after, stats.slots[arm, 2 * j + 1], cells[arm, j, GAIN] + keep * total / (total + 1) * mean)
        mean = cells[arm, j, GAIN] + keep * mean
        _put(after, stats.slots[arm, 2 * j], mean)
        passed += events
    level, raised, paid, seen = 1.0, 1.0, 0.0, 1.0
    for j in range(size):
        events = stats.counts[row, arm, 2 * j + 1]
        passed -= events
        hazard, keep, total = _posterior(cells, arm, j, events, passed)
        _settle(chances, after, stats.slots[arm, 2 * j], level * (seen - cells[arm, j, SEEN]), paid, raised)
        seen = cells[arm, j, SEEN]
        _settle(chances, after, stats.slots[arm, 2 * j + 1], level * seen * hazard, paid, raised)
        paid += raised * cells[arm, j, GAIN]
        level *= keep
        raised *= keep + hazard / (total + 1)
        passed -= stats.counts[row, arm, 2 * j + 2]
    _settle(chances, after, stats.slots[arm, 2 * size], level * seen, paid, raised)
    return mean  # type: ignore[no-any-return]


@inline
def _put(after: Floats, slot: int, value: float) -> None:
    if slot >= 0:
        after[slot] = value


@inline
def _settle(chances: Floats, after: Floats, slot: int, chance: float, paid: float, level: float) -> None:
    if slot >= 0:
        chances[slot] = chance
        after[slot] = paid + level * after[slot]


@implements(protocols.begin, GridWorld)
def _begin(world: GridWorld, row: int, episode: Key) -> None:
    for arm in range(world.spans.size):
        world.drawn[row, arm] = 0
        for j in range(world.spans[arm] if world.spans.size * world.spans[arm] <= 2 * SHORT else 0):
            _level(world, row, arm, derive(episode, arm), j)


@inline
def _level(world: GridWorld, row: int, arm: int, key: Key, j: int) -> float:
    """The truth's chance of outliving cell j. Cells are asked for in order."""
    if j == world.drawn[row, arm]:
        keep = draw_keep(world.cells[arm, j, ALPHA], world.cells[arm, j, BETA], world.cells[arm, j, KEEP], key, j)
        world.levels[row, arm, j] = keep * (world.levels[row, arm, j - 1] if j else 1.0)
        world.drawn[row, arm] = j + 1
    return world.levels[row, arm, j]  # type: ignore[no-any-return]


@implements(protocols.lifetime, GridWorld)
def _lifetime(world: GridWorld, row: int, arm: int, key: Key, nth: int) -> float:
    u = uniform_at(key, 3 * nth)
    # The drawn cells are counted without a branch, which the processor could not predict.
    j = 0
    for i in range(world.drawn[row, arm]):
        j += world.levels[row, arm, i] >= u
    if world.drawn[row, arm] < world.spans[arm]:
        while j < world.spans[arm] and _level(world, row, arm, key, j) >= u:
            j += 1
    return world.cells[arm, natural(j), TIME]  # type: ignore[no-any-return]


@implements(protocols.true_mean, GridWorld)
def _true_mean(world: GridWorld, row: int, arm: int, key: Key) -> float:
    mean, level, j = 0.0, 1.0, 0
    while j < world.spans[arm] and _unspent(world.cells, arm, j, level, mean):
        mean += level * world.cells[arm, j, GAIN]
        level = _level(world, row, arm, key, j)
        j += 1
    return mean + level * world.cells[arm, j, TAIL_MEAN]  # type: ignore[no-any-return]
