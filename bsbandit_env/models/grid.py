"""The model of independent arms on grids of times."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bsbandit_env.arms.discrete import SHORT_GRID, DiscreteArm
from bsbandit_env.arms.process import Hazards
from bsbandit_env.arrays import Floats, Ints
from bsbandit_env.curves import Curve
from bsbandit_env.history import Outcomes
from bsbandit_env.limits import MAX_CELLS, MAX_GRID, TooLargeError
from bsbandit_env.models import grid_kernels as grid
from bsbandit_env.protocols import MEAN, NEWS, SD, Candidates, FiniteModel, admit_by_arm
from bsbandit_env.streams import Key
from bsbandit_env.study import Study


class Grid(NamedTuple):
    """One arm's table: a row for each cell that can be paid for, and one for what lies beyond."""

    cells: Floats
    #: How many cells a pull can teach about.
    size: int
    #: Whether it could teach about later ones too, had they not been cut off.
    cut: bool


def tabulate(table: Hazards, beyond: float, study: Study, wide: tuple[Floats, Floats, Floats] | None = None) -> Floats:
    """The cells of these hazards, for a lifetime that ends at `beyond` if it outlives them all.

    `wide` is for cells that stand for stretches of time: their right edges, the gain for living into each, and the
    chance that an event in each is seen.
    """
    cells = np.zeros((1, table.times.size + 1, grid.COLUMNS))
    rows = cells[0]
    rows[:, grid.TIME] = rows[:, grid.EDGE] = np.append(table.times, beyond)
    rows[:, grid.BEFORE] = np.nextafter(rows[:, grid.TIME], -1)
    edges, gains, seen = wide or (
        table.times,
        study.gains(np.append(0.0, rows[:, grid.TIME])),
        study.reaches(table.times),
    )
    rows[:-1, grid.ALPHA : grid.KEEP + 1] = np.column_stack(table[1:])
    rows[:-1, grid.EDGE], rows[:, grid.GAIN], rows[:-1, grid.SEEN] = edges, study.sign * gains, seen
    rows[-1, grid.TAIL_MEAN] = rows[-1, grid.GAIN]
    grid.fill_tails(cells, 0, table.times.size)
    return np.asarray(rows)


def teachable(cells: Floats, study: Study) -> int:
    """How many cells can be seen and have something left to pay after them."""
    times = cells[:-1, grid.TIME]
    return int(np.count_nonzero((times <= study.watch) & (times < study.limit)))


def arm_hazards(arm: DiscreteArm, study: Study, reach: float) -> tuple[Hazards, float, int]:
    """The arm's hazards, the time at which a lifetime past them ends, and how many come before the cut."""
    arm.require_finite_payoff(study)
    table, complete = arm.span(study)
    if not complete:
        raise TooLargeError(
            f"{arm} needs more than {MAX_GRID:,} grid points before its tail can be cut; set a follow_up with the "
            "payoff 'observed' or 'restricted', or use a continuous base"
        )
    arm.require_mean(table, study.limit)
    span = max(table.times.size - 1, int(arm.process.count_to(min(reach, study.limit))))
    if table.times.size and table.times[-1] <= study.limit and table.keep[-1] > 0:
        # A posterior can give weight to the last cells before a cut, so their tails are summed from further out.
        table = arm.span(study, max(table.times[-1], reach), most=min(MAX_GRID, 64 * table.times.size))[0]
    if arm.endless(table):
        return table, math.inf, table.times.size
    return table.take(slice(-1)), float(table.times[-1]), min(span, table.times.size - 1)


def _arm_grid(arm: DiscreteArm, study: Study, reach: float) -> Grid:
    table, beyond, span = arm_hazards(arm, study, reach)
    cells = tabulate(table, beyond, study)
    size = teachable(cells, study)
    return Grid(cells[: span + 1], min(size, span), size > span)


class GridModel(FiniteModel):
    def __init__(
        self,
        grids: Sequence[Grid],
        arms: Sequence[Any],
        study: Study,
        horizon: int,
        *,
        grown: bool = False,
        discretised: bool = False,
    ) -> None:
        self.grids, self.arms, self.study, self.horizon = grids, arms, study, horizon
        self.discretised = discretised
        self.n_arms = len(grids)
        self.sizes = np.array([one.size for one in grids])
        self.spans = np.array([len(one.cells) - 1 for one in grids])
        self.cells = np.zeros((self.n_arms, self.spans.max() + 1, grid.COLUMNS))
        for k, one in enumerate(grids):
            self.cells[k, : len(one.cells)] = one.cells
        self.prior = np.empty((self.n_arms, 3))
        self.prior[:, [MEAN, SD, NEWS]] = self.cells[:, 0, grid.TAIL_MEAN :]
        self.prior[:, SD] **= 0.5
        self.reach = min((one.cells[one.size - 1, grid.EDGE] for one in grids if one.cut), default=math.inf)
        times = self.cells[:, :, grid.TIME]
        self.longest = float(times[np.isfinite(times)].max(initial=0))
        self.row_bytes = 24 * self.n_arms * int(self.spans.max() + 4)
        self._index_outcomes(grown or any(one.cut for one in grids))

    @classmethod
    def of(cls, arms: Sequence[DiscreteArm], study: Study, horizon: int, reach: float = 0.0) -> "GridModel":
        grids = {}
        for arm in dict.fromkeys(arms):
            grids[arm] = _arm_grid(arm, study, reach)
            if (points := len(grids[arm].cells)) * len(arms) > MAX_CELLS:
                raise TooLargeError(
                    f"{len(arms):,} arms times the {points:,} grid points of {arm} is past the limit of {MAX_CELLS:,}; "
                    "set a shorter follow_up, or use a coarser unit of time"
                )
        return cls([grids[arm] for arm in arms], arms, study, horizon, grown=reach > 0)

    def _index_outcomes(self, can_grow: bool) -> None:
        possible = np.zeros((self.n_arms, 2 * self.sizes.max() + 1), dtype=bool)
        for k, size in enumerate(self.sizes):
            seen = np.append(1.0, self.cells[k, :size, grid.SEEN])
            possible[k, 0 : 2 * size + 1 : 2] = seen > np.append(seen[1:], 0.0)
            possible[k, 1 : 2 * size : 2] = seen[1:] > 0
        arms, codes = np.nonzero(possible)
        self.widths = possible.sum(axis=1)
        self.slots = np.where(possible, np.cumsum(possible, axis=1) - 1, -1)
        self.codes = np.zeros((self.n_arms, self.widths.max()), dtype=np.int64)
        self.codes[arms, self.slots[arms, codes]] = codes
        times = np.where(codes > 0, self.cells[arms, (codes - 1) // 2, grid.TIME], 0.0)
        self.outcomes = Outcomes(arms, times, codes % 2 == 0)
        # A cut grid can grow to cover a far observation, and the layout of an observation must not.
        short = not can_grow and arms.size <= max(SHORT_GRID * self.n_arms, 3 * self.horizon)
        self.counted = self.outcomes if short else None
        self._entries: Ints = np.full(possible.shape, -1)
        if short:
            self._entries[arms, codes] = np.arange(arms.size)

    def stats(self, rows: int) -> grid.GridStats:
        counts = np.zeros((rows, *self.slots.shape), dtype=np.int32)
        shown = np.zeros((rows, self._entries.max() + 1), dtype=np.float32)
        touched = np.tile(self.sizes * (self.sizes <= grid.SHORT), (rows, 1))
        tables = self.cells, self.sizes, self.spans, self.codes, self.slots, self._entries
        return grid.GridStats(*tables, 1 / self.horizon, counts, shown, touched)

    def world(self, rows: int) -> grid.GridWorld:
        levels = np.empty((rows, self.n_arms, self.spans.max()))
        return grid.GridWorld(self.cells, self.spans, levels, np.zeros((rows, self.n_arms), dtype=np.int64))

    def truths(self, episode: Key, keys: Sequence[Key]) -> tuple[Curve, ...]:
        return tuple(arm.draw(key) for arm, key in zip(self.arms, keys, strict=True))

    def admit(self, outcomes: Outcomes, rounding: float) -> Floats:
        return admit_by_arm(self.arms, outcomes, rounding)

    def holds(self, outcomes: Outcomes) -> bool:
        if self.discretised or outcomes.times.max() > self.reach:
            return False
        for arm, time, censored in zip(*outcomes, strict=True):
            times = self.cells[arm, : self.spans[arm] + 1, grid.TIME]
            passed = np.searchsorted(times, time, "right" if censored else "left")
            code = 2 * passed + (not censored) if passed < self.sizes[arm] else 2 * self.sizes[arm]
            unmerged = passed > self.spans[arm] or (passed > self.sizes[arm] and time > self.study.watch)
            if self.slots[arm, code] < 0 or (unmerged and times[self.sizes[arm]] < self.study.limit):
                return False
        return True

    def candidates(self, arm: int, censored: bool) -> Candidates:
        times = self.cells[arm, : self.spans[arm] + 1, grid.TIME]
        cut = self.grids[arm].cut and self.arms[arm].size > self.spans[arm] + 1
        if censored:
            # No lifetime outlives the last point of a support, but one can be censored before the first.
            closed = times[-1] < math.inf and not cut and times[-1] < self.study.limit
            times = np.append(
                [0.0] if self.slots[arm, 0] >= 0 and times[0] > 0 else [], times[: -1 if closed else None]
            )
        times = times[(times <= self.study.watch) & np.isfinite(times)]
        return Candidates(times, 1.0, min(self.study.watch, MAX_GRID / 8) if cut else times.max(initial=0))

    def covering(self, time: float) -> "GridModel":
        if time <= self.reach or self.discretised:
            return self
        return GridModel.of(self.arms, self.study, self.horizon, time)

    def finite(self, cells: int) -> "GridModel":
        if self.reach == math.inf or cells >= self.sizes.max():
            return self
        grids = [one._replace(size=cells, cut=True) if one.size > cells else one for one in self.grids]
        return GridModel(grids, self.arms, self.study, self.horizon)

    def cells_for(self, tolerance: float) -> int:
        if self.reach == math.inf:
            return int(self.sizes.max())
        within = self._cut_errors * self.horizon <= tolerance * np.abs(self.prior[:, MEAN]).max()
        return max(1, int(np.argmax(within))) if within.any() else int(self.sizes.max())

    def cut_error(self, discounts: Floats) -> float:
        return float(self._cut_errors[-1] * (discounts.size - 1) * discounts.sum())

    @cached_property
    def _cut_errors(self) -> Floats:
        """For each number of cells kept, what one pull's chance of passing the cut can cost for a unit of discount.

        Until a pull passes it nothing is lost; from then on, at most the sum of every arm's mean payoff.
        """
        levels = np.cumprod(np.insert(self.cells[:, :-1, grid.KEEP], 0, 1.0, axis=1), axis=1)
        seen = np.insert(self.cells[:, :-1, grid.SEEN], 0, 1.0, axis=1)
        paid = np.abs(np.cumsum(self.cells[:, :, grid.GAIN], axis=1))
        tails = levels * np.abs(self.cells[:, :, grid.TAIL_MEAN])
        kept = np.arange(self.sizes.max() + 1)
        at = np.arange(self.n_arms)[:, None], np.minimum(kept, self.sizes[:, None])
        cut = (kept < self.sizes[:, None]) | np.array([[one.cut] for one in self.grids])
        return np.asarray((cut * seen[at] * (levels[at] * (paid[at] + tails[at]).sum(axis=0) + tails[at])).sum(axis=0))
