"""The posterior of independent arms on grids of times."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, cast

import numpy as np

from bsbandit_env.arms.discrete import SHORT_GRID, DiscreteArm
from bsbandit_env.distributions.history import Outcomes
from bsbandit_env.models.finite import FiniteModel, Progress, codes_of
from bsbandit_env.models.grid import kernels as grid
from bsbandit_env.models.grid.dirichlet_draws import DirichletTables, dirichlet_tables, draw_dirichlet_means
from bsbandit_env.models.grid.short_draws import FEWEST_ROWS, are_short, draw_short_means
from bsbandit_env.models.grid.tabulation import Grid, arm_grid
from bsbandit_env.models.posterior import (
    LONG_HORIZON,
    MEAN,
    NEWS,
    SD,
    Candidates,
    Setting,
    Stats,
    Support,
    admit_by_arm,
)
from bsbandit_env.support.arrays import Floats, Ints
from bsbandit_env.support.limits import MAX_GRID, MAX_POINTS, TooLargeError
from bsbandit_env.support.streams import Key


class GridModel(FiniteModel):
    """Independent arms with a Beta hazard at each point of a grid. The statistic counts their merged outcomes."""

    def __init__(
        self,
        grids: Sequence[Grid],
        arms: Sequence[Any],
        setting: Setting,
        *,
        grown: bool = False,
        discretised: bool = False,
    ) -> None:
        self.grids = grids
        self.arms = arms
        self.setting = setting
        self.discretised = discretised
        self.sizes = np.array([one.size for one in grids])
        self.spans = np.array([len(one.points) - 1 for one in grids])
        self.points = np.zeros((self.n_arms, self.spans.max() + 1, grid.COLUMNS))
        for k, one in enumerate(grids):
            self.points[k, : len(one.points)] = one.points
        self.prior = np.empty((self.n_arms, 3))
        self.prior[:, [MEAN, SD, NEWS]] = self.points[:, 0, grid.TAIL_MEAN :]
        self.prior[:, SD] **= 0.5
        self.reach = min((one.points[one.size - 1, grid.EDGE] for one in grids if one.cut), default=math.inf)
        times = self.points[:, :, grid.TIME]
        self.longest = float(times[np.isfinite(times)].max(initial=0))
        self.row_bytes = 24 * self.n_arms * int(self.spans.max() + 4)
        self.can_grow = grown or any(one.cut for one in grids)
        self._index_outcomes()

    @classmethod
    def of(cls, arms: Sequence[DiscreteArm], setting: Setting, reach: float = 0.0) -> "GridModel":
        """The model of these arms, with tables that hold for observations up to `reach` at least."""
        pairs = list(zip(arms, setting.studies, strict=True))
        grids = {}
        for arm, study in dict.fromkeys(pairs):
            grids[arm, study] = arm_grid(arm, study, reach)
            points = len(grids[arm, study].points)
            if points * len(arms) > MAX_POINTS:
                raise TooLargeError(
                    f"{len(arms):,} arms times the {points:,} grid points of {arm} is past the limit of "
                    f"{MAX_POINTS:,}; set a shorter follow_up, or use a coarser unit of time"
                )
        return cls([grids[pair] for pair in pairs], arms, setting, grown=reach > 0)

    def _possible_codes(self) -> Any:
        """By arm and code, whether a patient can show that outcome, as a final one or while pending."""
        possible = np.zeros((self.n_arms, 2 * self.sizes.max() + 1), dtype=bool)
        for k, size in enumerate(self.sizes):
            seen = np.append(1.0, self.points[k, :size, grid.SEEN])
            drops_out = seen > np.append(seen[1:], 0.0)
            pending = np.append(self.points[k, :size, grid.TIME] > self.setting.youngest, False)
            possible[k, 0 : 2 * size + 1 : 2] = drops_out | pending
            possible[k, 1 : 2 * size : 2] = seen[1:] > 0
        return possible

    def _index_outcomes(self) -> None:
        possible = self._possible_codes()
        arms, codes = np.nonzero(possible)
        self.widths = possible.sum(axis=1)
        self.slots = np.where(possible, np.cumsum(possible, axis=1) - 1, -1)
        self.codes = np.zeros((self.n_arms, self.widths.max()), dtype=np.int64)
        self.codes[arms, self.slots[arms, codes]] = codes
        self.outcomes = self._outcomes_of(arms, codes)
        # A cut grid can grow to cover a far observation, and the layout of an observation must not.
        self.entries: Ints = np.full(possible.shape, -1)
        if not self.can_grow and arms.size <= max(SHORT_GRID * self.n_arms, 3 * self.horizon):
            self.counted = self.outcomes
            self.entries[arms, codes] = np.arange(arms.size)

    def _outcomes_of(self, arms: Ints, codes: Ints) -> Outcomes:
        times = np.where(codes > 0, self.points[arms, (codes - 1) // 2, grid.TIME], 0.0)
        return Outcomes(arms, times, codes % 2 == 0)

    def stats(self, rows: int) -> grid.GridStats:
        tables = grid.GridTables(self.points, self.sizes, self.spans, self.slots, self.entries, 1 / self.horizon)
        counts = np.zeros((rows, *self.slots.shape), dtype=np.int32)
        shown = np.zeros((rows, self.entries.max() + 1), dtype=np.float32)
        touched = np.tile(np.where(self.sizes <= grid.SHORT, self.sizes, 0), (rows, 1))
        return grid.GridStats(self.n_arms, tables, counts, shown, touched)

    def seen(self, stats: Stats) -> tuple[Outcomes, Ints]:
        # A censoring may fall where the problem's own law gives none, so every code that was seen is listed.
        counts = cast(grid.GridStats, stats).counts
        listed = counts.any(axis=0)
        if self.counted is not None:
            listed |= self.slots >= 0
        arms, codes = np.nonzero(listed)
        return self._outcomes_of(arms, codes), counts[:, arms, codes].astype(np.int64)

    @cached_property
    def _dirichlet(self) -> DirichletTables | None:
        return dirichlet_tables(self.points, self.sizes) if self.horizon >= LONG_HORIZON else None

    @cached_property
    def _short(self) -> bool:
        return are_short(self.points, self.sizes)

    def draw_quickly(self, stats: Stats, key: Key, out: Floats) -> bool:
        if len(out) >= FEWEST_ROWS and self._short:
            draw_short_means(cast(grid.GridStats, stats), key, out)
            return True
        if self._dirichlet:
            room = np.empty(self.points.shape[1], np.int64)
            draw_dirichlet_means(cast(grid.GridStats, stats), self._dirichlet, key, room, out)
            return True
        return False

    def admit(self, outcomes: Outcomes, rounding: float) -> Floats:
        return admit_by_arm(self.arms, outcomes, rounding)

    def support(self, arm: int) -> Support:
        return Support(self.candidates(arm, censored=False).times)

    def progress(self, arm: int, before: float, after: float) -> Progress:
        study = self.setting.studies[arm]
        size = self.sizes[arm]
        times = self.points[arm, : size + 1, grid.TIME]

        def followed_past(age: float) -> float:
            """P(C > age). A lifetime that passed every teaching point has ended by the next, or follow-up has."""
            if age >= min(times[-1], study.last_seen):
                return 0.0
            return float(study.censoring.survival(age)) if study.censoring and age >= 0 else 1.0

        so_far = followed_past(before)
        still = followed_past(after)
        # P(C >= time) at each point. A censoring with the code 2j falls from point j - 1 to before point j.
        seen = np.concatenate([[1.0], self.points[arm, :size, grid.SEEN], [0.0]])
        by_code = np.empty(2 * size + 1)
        by_code[0::2] = np.maximum(np.minimum(seen[:-1], so_far) - np.maximum(seen[1:], still), 0.0)
        by_code[1::2] = seen[1:-1] * ((times[:-1] > before) & (times[:-1] <= after))
        outcome = self.slots[arm, 2 * np.searchsorted(times[:-1], after, "right")]
        return Progress(by_code[self.codes[arm, : self.widths[arm]]] / so_far, still / so_far, int(outcome))

    def holds(self, outcomes: Outcomes) -> bool:
        if self.discretised or outcomes.times.max() > self.reach:
            return False
        possible = self.slots[outcomes.arms, codes_of(self, outcomes)] >= 0
        return bool(possible.all()) and not self.past_last_seen(outcomes).any()

    def candidates(self, arm: int, censored: bool) -> Candidates:
        study = self.setting.studies[arm]
        times = self.points[arm, : self.spans[arm] + 1, grid.TIME]
        cut = self.grids[arm].cut and self.arms[arm].size > self.spans[arm] + 1
        if censored:
            # No lifetime outlives the last point of a support, but one can be censored before the first.
            before_first = [0.0] if self.slots[arm, 0] >= 0 and times[0] > 0 else []
            if not cut and times[-1] < study.limit:
                times = times[:-1]
            times = np.append(before_first, times)
        times = times[(times <= study.last_seen) & np.isfinite(times)]
        end = min(study.last_seen, MAX_GRID / 8) if cut else times.max(initial=0)
        return Candidates(times, 1.0, end)

    def covering(self, time: float) -> "GridModel":
        if time <= self.reach or self.discretised:
            return self
        return GridModel.of(self.arms, self.setting, time)

    def finite(self, points: int) -> "GridModel":
        if self.reach == math.inf or points >= self.sizes.max():
            return self
        grids = [one._replace(size=points, cut=True) if one.size > points else one for one in self.grids]
        return GridModel(grids, self.arms, self.setting)

    def points_for(self, tolerance: float) -> int:
        if self.reach == math.inf:
            return int(self.sizes.max())
        within = self._cut_errors * self.horizon <= tolerance * np.abs(self.prior[:, MEAN]).max()
        return max(1, int(np.argmax(within))) if within.any() else int(self.sizes.max())

    def cut_error(self, discounts: Floats) -> float:
        return float(self._cut_errors[-1] * (discounts.size - 1) * discounts.sum())

    @cached_property
    def _cut_errors(self) -> Floats:
        """For each number of points kept, what one pull's chance of passing the cut can cost for a unit of discount.

        Until a pull passes it nothing is lost; from then on, at most the sum of every arm's mean payoff.
        """
        kept = np.arange(self.sizes.max() + 1)
        at_cut = np.arange(self.n_arms)[:, None], np.minimum(kept, self.sizes[:, None])
        level = np.cumprod(np.insert(self.points[:, :-1, grid.SURVIVAL], 0, 1.0, axis=1), axis=1)[at_cut]
        seen = np.insert(self.points[:, :-1, grid.SEEN], 0, 1.0, axis=1)[at_cut]
        paid = np.abs(np.cumsum(self.points[:, :, grid.GAIN], axis=1))[at_cut]
        tail = level * np.abs(self.points[:, :, grid.TAIL_MEAN])[at_cut]
        is_cut = (kept < self.sizes[:, None]) | np.array([[one.cut] for one in self.grids])
        at_stake = level * (paid + tail).sum(axis=0) + tail
        return np.asarray((is_cut * seen * at_stake).sum(axis=0))
