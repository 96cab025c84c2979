"""The grid on which the planner looks ahead. Continuous arms and long grids get a coarse one."""

from functools import lru_cache
from typing import Any, cast

from bsbandit_env.beliefs.batch import Beliefs
from bsbandit_env.models.continuous.model import ContinuousModel
from bsbandit_env.models.finite import CountingStats, FiniteModel, codes_of, set_count
from bsbandit_env.models.posterior import COARSE_POINTS, LONG_HORIZON, Stats
from bsbandit_env.problems.problem import Problem
from bsbandit_env.support.arrays import Ints
from bsbandit_env.support.compiled import kernel

_LONG = 300  # outcomes of an arm
_POINTS = 64  # of the grid that stands for a long one


@kernel
def _recount(fine: CountingStats, codes: Ints, coarse: Any) -> None:
    """Count the same observations on a coarse grid. `codes` has the coarse code of each arm and fine code."""
    rows, arms, width = fine.counts.shape
    for row in range(rows):
        for arm in range(arms):
            counts = fine.counts[row, arm]
            for code in range(width):
                if counts[code]:
                    own = codes[arm, code]
                    set_count(coarse, row, arm, own, coarse.counts[row, arm, own] + counts[code])


@lru_cache(maxsize=8)
def _coarse_codes(fine: FiniteModel, coarse: FiniteModel) -> Ints:
    """By arm and fine code. Stats that have seen everything list an outcome for each."""
    stats = fine.stats(1)
    counts = stats.counts
    counts[:] = 1
    outcomes = fine.seen(stats)[0]
    return codes_of(coarse, outcomes._replace(arms=outcomes.arms.copy())).reshape(counts.shape[1:])


class LookAheadGrid:
    """Puts a problem's beliefs on a grid.

    Attributes:
        grid: That grid, under the problem's priors.
    """

    def __init__(self, problem: Problem) -> None:
        model = problem.model
        own = model.enumerated
        self._coarsened = bool(own and own.independent and own.widths.max() > _LONG and own.horizon >= LONG_HORIZON)
        if self._coarsened:
            model = ContinuousModel(problem.arms, model.setting)
        self.grid = model.enumerated or model.finite(_POINTS if self._coarsened else COARSE_POINTS)

    def __call__(self, beliefs: Beliefs) -> tuple[FiniteModel, Stats]:
        """A grid, and the beliefs' stats on it."""
        own = beliefs.model.enumerated
        if own and self._coarsened:
            stats = self.grid.stats(len(beliefs))
            _recount(cast(CountingStats, beliefs.stats), _coarse_codes(own, self.grid), stats)
            return self.grid, stats
        if own:
            return own, beliefs.stats
        kept = beliefs.model.on_coarse_grid(beliefs.stats)
        return kept or (self.grid, Beliefs.having_seen(self.grid, *beliefs.seen()).stats)
