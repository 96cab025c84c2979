"""The posterior of continuous arms in a long trial, at a cost for each patient that grows slowly with their number.

Beside the sorted history, the stats hold the effects of blocks of time (`arms.continuous.blocks`), from which the
moments come, and the same observations counted on a coarse grid, on which the planner looks ahead and draws are made.

Such a draw is approximate. Its mean and variance are exact, and `LongModel.draws_remark` gives its error.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np

from bsbandit_env.arms.base import Arm
from bsbandit_env.arms.continuous import mesh
from bsbandit_env.arms.continuous.blocks import MEMORY_COLUMNS, Blocks, blocked_moments, blocks_of, forget, no_blocks
from bsbandit_env.arms.continuous.moments import GAIN, TAIL_MEAN, posterior_moments
from bsbandit_env.distributions.history import Outcomes
from bsbandit_env.models import finite, posterior
from bsbandit_env.models.continuous.kernels import ContinuousStats, drawn_mean, rows_of, sample_of, write_moments
from bsbandit_env.models.continuous.model import ContinuousModel
from bsbandit_env.models.grid.kernels import BEFORE, GridStats
from bsbandit_env.models.grid.model import GridModel
from bsbandit_env.models.posterior import COARSE_POINTS, MEAN, NEWS, SD, Setting, Stats
from bsbandit_env.support import costs
from bsbandit_env.support.arrays import Floats, Ints
from bsbandit_env.support.compiled import implements, inline, subroutine
from bsbandit_env.support.streams import Key, derive

_BLOCKS_FROM = 200  # patients, or intervals of a mesh, from which blocks save time
_MOST_BLOCKS = 2048  # of all the arms together
# A draw is made on the grid if the posterior is worth this many patients, and the grid has its deviation to this share.
_INFORMED = 20.0
_AGREEMENT = 0.05
_MANY = 2  # changes to an arm's observations, after which its blocks start afresh


class _AllBlocks(NamedTuple):
    """Every arm's `Blocks`: the intervals end to end, the rest by arm, and how many blocks each arm has."""

    intervals: Floats
    firsts: Ints
    limits: Floats
    rest: Ints
    counts: Ints


class LongStats(NamedTuple):
    n_arms: int
    history: ContinuousStats
    coarse: GridStats
    blocks: _AllBlocks
    #: The most that a pull can pay.
    limit: float
    #: By arm, the mean payoff if no lifetime ends on its mesh.
    ceilings: Floats
    #: By row, arm and block.
    memory: Floats
    #: By row and arm, the moments as they were last worked out, and the changes to the observations since.
    moments: Floats
    changes: Ints
    #: Working room for the moments on the grid.
    coarse_moments: Floats


@implements(posterior.clear, LongStats)
def _clear(stats: LongStats, row: int) -> None:
    posterior.clear(stats.history, row)
    posterior.clear(stats.coarse, row)
    stats.changes[row, :] = _MANY


@implements(posterior.record, LongStats)
def _record(stats: LongStats, row: int, arm: int, time: float, censored: bool, count: int) -> None:
    posterior.record(stats.history, row, arm, time, censored, count)
    posterior.record(stats.coarse, row, arm, time, censored, count)
    stats.changes[row, arm] += 1


@implements(posterior.amend, LongStats)
def _amend(stats: LongStats, row: int, arm: int, mark: float, time: float, censored: bool) -> tuple[float, float]:
    """The mark is the time."""
    code = -1 if mark < 0 else finite.code_of(stats.coarse, arm, mark, True)
    # Most patients are still pending, and have passed no further point of the grid.
    if mark < 0 or not (censored and mark <= time <= stats.coarse.tables.points[arm, code >> 1, BEFORE]):
        posterior.amend(stats.coarse, row, arm, float(code), time, censored)
    stats.changes[row, arm] = _MANY
    return posterior.amend(stats.history, row, arm, mark, time, censored)


@subroutine
def _bring_up_to_date(stats: LongStats, row: int, arm: int) -> None:
    """Rewrite the arm's `moments`. Blocks pay only while observations come one at a time."""
    if not stats.changes[row, arm]:
        return
    meshes = stats.history.meshes
    intervals = meshes.intervals[rows_of(meshes, arm)]
    seen = sample_of(stats.history, row, arm)
    every = stats.blocks
    count = every.counts[arm]
    if count and stats.changes[row, arm] < _MANY:
        blocks = Blocks(every.intervals, every.firsts[arm, : count + 1], every.limits[arm], every.rest[arm])
        found = blocked_moments(intervals, blocks, seen, stats.memory[row, arm])
    else:
        forget(stats.memory[row, arm])
        found = posterior_moments(intervals, seen)
    write_moments(found, meshes.sign, stats.moments[row, arm])
    stats.changes[row, arm] = 0


@implements(posterior.refresh, LongStats)
def _refresh(stats: LongStats, row: int, arm: int, moments: Floats) -> None:
    _bring_up_to_date(stats, row, arm)
    for moment in range(3):
        moments[row, arm, moment] = stats.moments[row, arm, moment]


@implements(posterior.encode, LongStats)
def _encode(stats: LongStats, row: int, out: Floats, at: int, horizon: int) -> None:
    posterior.encode(stats.history, row, out, at, horizon)


@inline
def _grid_serves(exact: Floats, coarse: Floats, ceiling: float) -> bool:
    informed = exact[SD] ** 2 >= _INFORMED * exact[NEWS]
    # Without events, draws crowd at the ceiling. Rescaling would move them all a little, and so decide between arms.
    spread = ceiling - abs(exact[MEAN]) >= exact[SD]
    return informed and spread and abs(coarse[SD] - exact[SD]) < _AGREEMENT * exact[SD]  # type: ignore[no-any-return]


@implements(posterior.draw_means, LongStats)
def _draw_means(stats: LongStats, row: int, key: Key, out: Floats) -> None:
    """mean + sd * (a draw on the grid - the grid's mean) / the grid's sd. Where the grid does not serve, a path's."""
    meshes = stats.history.meshes
    drawn_on_grid = False
    for arm in range(stats.n_arms):
        _bring_up_to_date(stats, row, arm)
        posterior.refresh(stats.coarse, row, arm, stats.coarse_moments)
        drawn_on_grid |= _grid_serves(stats.moments[row, arm], stats.coarse_moments[row, arm], stats.ceilings[arm])
    if drawn_on_grid:
        posterior.draw_means(stats.coarse, row, key, out)
    for arm in range(stats.n_arms):
        exact = stats.moments[row, arm]
        coarse = stats.coarse_moments[row, arm]
        if _grid_serves(exact, coarse, stats.ceilings[arm]):
            drawn = exact[MEAN] + exact[SD] * (out[row, arm] - coarse[MEAN]) / coarse[SD]
            out[row, arm] = meshes.sign * min(max(meshes.sign * drawn, 0.0), stats.limit)
        else:
            out[row, arm] = drawn_mean(meshes, arm, sample_of(stats.history, row, arm), derive(key, arm), 0)


def _ceiling(intervals: Floats) -> float:
    every = np.arange(len(intervals))
    gains = mesh.polynomial_at(intervals, GAIN, every, np.ones(every.size), integral=True)
    return float(gains.sum() + intervals[-1, TAIL_MEAN])


def _joined(by_arm: list[Blocks]) -> _AllBlocks:
    counts = np.array([one.firsts.size - 1 for one in by_arm])
    firsts = np.zeros((counts.size, counts.max() + 1), np.int64)
    limits = np.zeros((*firsts.shape, 3))
    offset = 0
    for arm, one in enumerate(by_arm):
        firsts[arm, : one.firsts.size] = offset + one.firsts
        limits[arm, : one.firsts.size] = one.limits
        offset += len(one.intervals)
    intervals = np.concatenate([one.intervals for one in by_arm])
    return _AllBlocks(intervals, firsts, limits, np.array([one.rest for one in by_arm]), counts)


class LongModel(ContinuousModel):
    """A `ContinuousModel`, and with the same arguments, for a horizon of at least `LONG_HORIZON`."""

    draws_remark = (
        f"Draws for a continuous arm are approximate once it is worth {_INFORMED:g} patients: their mean and standard "
        "deviation are exact, and their chances were within about 0.02."
    )

    def __init__(self, arms: Sequence[Arm[Any]], setting: Setting, reach: float = 0.0) -> None:
        super().__init__(arms, setting, reach)
        self._blocks = _joined([self._blocks_of(arm) for arm in range(self.n_arms)])
        self._ceilings = np.array(
            [_ceiling(self.meshes.intervals[rows_of(self.meshes, k)]) for k in range(self.n_arms)]
        )
        self._memory_shape = (self.n_arms, int(self._blocks.counts.max()), MEMORY_COLUMNS)
        self.row_bytes += 8 * math.prod(self._memory_shape) + 16 * COARSE_POINTS * self.n_arms
        if self._blocks.counts.any():
            self.posterior_seconds = costs.integrating_seconds(2 * self._blocks.counts.max())

    def _blocks_of(self, arm: int) -> Blocks:
        intervals = self.meshes.intervals[rows_of(self.meshes, arm)]
        # Under accrual, each reading changes observations in every block.
        one_at_a_time = self.setting.youngest == math.inf
        enough = max(self.horizon, self.arms[arm].observed_times.size) >= _BLOCKS_FROM
        if self.arms[arm].discrete or not (one_at_a_time and enough):
            return no_blocks(intervals)
        return blocks_of(intervals, self.setting.studies[arm], self.horizon // 2, _MOST_BLOCKS // self.n_arms)

    @cached_property
    def _grid(self) -> GridModel:
        return self.finite(COARSE_POINTS)

    def stats(self, rows: int) -> LongStats:  # type: ignore[override]
        moments, coarse_moments = np.empty((2, rows, self.n_arms, 3))
        return LongStats(
            n_arms=self.n_arms,
            history=super().stats(rows),
            coarse=self._grid.stats(rows),
            blocks=self._blocks,
            limit=float(max(study.limit for study in self.setting.studies)),
            ceilings=self._ceilings,
            memory=np.empty((rows, *self._memory_shape)),
            moments=moments,
            changes=np.full((rows, self.n_arms), _MANY),
            coarse_moments=coarse_moments,
        )

    def seen(self, stats: Stats) -> tuple[Outcomes, Ints]:
        return super().seen(cast(LongStats, stats).history)

    def on_coarse_grid(self, stats: Stats) -> tuple[GridModel, GridStats]:
        return self._grid, cast(LongStats, stats).coarse
