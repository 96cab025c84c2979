"""What the two posteriors for patients who differ share: the arms on their grids, and the layout of observations."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, Self, cast

import numpy as np

from bsbandit_env.distributions.curves import Curve
from bsbandit_env.distributions.history import Outcomes
from bsbandit_env.models.contexts.arrivals import ARRIVING, FIRST, NEXT, Arrivals
from bsbandit_env.models.finite import FiniteModel
from bsbandit_env.models.grid import kernels as grid
from bsbandit_env.models.grid.model import GridModel
from bsbandit_env.models.grid.tabulation import Grid
from bsbandit_env.models.independent import IndependentArms
from bsbandit_env.models.posterior import (
    MEAN,
    NEWS,
    SD,
    Candidates,
    PosteriorModel,
    Setting,
    Stats,
    Who,
    arriving,
    refresh_arriving,
    welcome,
)
from bsbandit_env.models.prior import Arms
from bsbandit_env.support.arrays import Floats, Ints
from bsbandit_env.support.compiled import kernel
from bsbandit_env.support.limits import MAX_CONTEXT_GRID, TooLargeError

#: About how many intervals stand for a continuous arm.
INTERVALS = 32

UNIT = (0.0, 1.0)

_LEAST_PRECISION = 1e-12
_MOST_PRECISION = 1e9
_LEAST_PARAMETER = 1e-30


def _arm_grid(arm: Any, setting: Setting, number: int, ratios_known: bool) -> tuple[Grid, bool]:
    """One arm's whole grid, and whether it stands for continuous time."""
    limit = setting.studies[0].limit
    model = IndependentArms([arm]).models(setting).posterior
    if limit < math.inf and (not arm.discrete or limit <= MAX_CONTEXT_GRID):
        model = model.covering(limit)
    if model.reach < limit == math.inf:
        raise ValueError(
            f"arm {number} has lifetimes without end, and contexts need a last time that is paid; "
            "set follow_up, with the payoff 'observed' or 'restricted'"
        )
    on_grid = model.enumerated or model.finite(INTERVALS)
    assert isinstance(on_grid, GridModel)
    if model.reach < limit or on_grid.spans[0] > MAX_CONTEXT_GRID:
        raise TooLargeError(
            f"arm {number} has more than the {MAX_CONTEXT_GRID:,} grid points that contexts allow; "
            "set a shorter follow_up, use a coarser unit of time, or use a continuous base"
        )
    # A hazard is as good as known, or as good as 0 or 1, long before its parameters overflow or underflow.
    points = on_grid.grids[0].points.copy()
    precision = np.clip(points[:, grid.ALPHA] + points[:, grid.BETA], _LEAST_PRECISION, _MOST_PRECISION)
    points[:, grid.ALPHA] = np.maximum(precision * points[:, grid.HAZARD], _LEAST_PARAMETER)
    points[:, grid.BETA] = np.maximum(precision * points[:, grid.SURVIVAL], _LEAST_PARAMETER)
    # What happens at the last time that is paid changes no payoff, but it does tell of the ratios.
    seen = np.count_nonzero(points[:-1, grid.TIME] <= setting.studies[0].last_seen)
    size = on_grid.sizes[0] if ratios_known else seen
    return Grid(points, int(size), False), on_grid.discretised


def baseline_of(arms: Arms, setting: Setting, ratios_known: bool) -> GridModel:
    """The arms at a hazard ratio of 1, on grids that reach every time that is seen or paid.

    Raises:
        ValueError: If the arms are not independent, or no time is the last to be paid.
        TooLargeError: If a grid is too long.
    """
    if arms.mixture is not None or arms.components:
        raise ValueError(
            "contexts need arms with independent priors, and these are a joint prior or a mixture; "
            "put what is uncertain into several tables of hazard_ratios instead"
        )
    built: dict[Any, tuple[Grid, bool]] = {}
    pairs = list(zip(arms, setting.studies, strict=True))
    for k, pair in enumerate(pairs):
        if pair not in built:
            built[pair] = _arm_grid(pair[0], setting.of_arm(k), k, ratios_known)
    grids = [built[pair][0] for pair in pairs]
    return GridModel(grids, arms, setting, grown=True, discretised=any(coarse for _, coarse in built.values()))


@kernel
def _sum_moments(stats: Any, shares: Floats, groups: Ints, moments: Floats, out: Floats) -> None:
    """Welcome each context in turn, and last the one that was there. Sum share * (mean, variance, news) by group."""
    for row in range(len(moments)):
        present = arriving(stats, row)
        for turn in range(shares.size + 1):
            welcome(stats, row, Who(stats.arrivals.contexts[row, NEXT], turn if turn < shares.size else present))
            refresh_arriving(stats, row, moments)
            if turn == shares.size:
                break
            for arm in range(stats.n_arms):
                out[row, groups[turn], arm, MEAN] += shares[turn] * moments[row, arm, MEAN]
                out[row, groups[turn], arm, SD] += shares[turn] * moments[row, arm, SD] ** 2
                out[row, groups[turn], arm, NEWS] += shares[turn] * moments[row, arm, NEWS]


class ContextModel(PosteriorModel):
    """A posterior for patients who differ. It is its own `OwnStatistic`.

    Args:
        baseline: From `baseline_of`.
        shares: The chance of each context.
        features: By context, the numbers that show an arriving patient.
        recent: How many of the latest patients have their contexts shown as well.
    """

    independent = False
    bounds: Sequence[tuple[float, float]]
    #: Whether it is the true posterior of the arms on their grids.
    exact: bool

    def __init__(self, baseline: GridModel, shares: Floats, features: Floats, recent: int) -> None:
        self.baseline = baseline
        self.setting = baseline.setting
        self.longest = baseline.longest
        self.shares = shares
        self.n_contexts = shares.size
        self.recent = recent
        self.by_patient = self
        self._shown = np.column_stack([features, np.arange(1, shares.size + 1) / shares.size]).astype(np.float32)
        lowest = np.minimum(self._shown.min(axis=0), 0.0).tolist()
        highest = np.maximum(self._shown.max(axis=0), 1.0).tolist()
        self.context_bounds = [UNIT] * recent + list(zip(lowest, highest, strict=True))

    def with_prior(self) -> Self:
        """Itself, with `prior` set to the moments of a patient whose context is not known."""
        self.prior = self.overall(self.stats(1))[0]
        return self

    def by_group(self, stats: Any, groups: Ints) -> Floats:
        """By row, group of contexts and arm: the moments, averaged over the group. SD is the root mean square."""
        rows = len(stats.arrivals.contexts)
        out = np.zeros((rows, groups.max() + 1, self.n_arms, 3))
        shares = self.shares / np.bincount(groups, self.shares)[groups]
        _sum_moments(stats, shares, np.array(groups), np.empty((rows, self.n_arms, 3)), out)
        out[..., SD] **= 0.5
        return out

    def overall(self, stats: Stats) -> Floats:
        """By row and arm, the moments averaged over all the contexts."""
        return self.by_group(stats, np.zeros(self.n_contexts, np.int64))[:, 0].copy()

    def arrivals(self, rows: int) -> Arrivals:
        """Those of episodes whose first patients have context 0."""
        return Arrivals(np.zeros((rows, FIRST + self.horizon + 1), np.int32), self._shown, self.recent)

    def read_contexts(self, entries: Floats) -> Ints:
        """Contexts from their entries (context + 1) / contexts, and -1 from a 0."""
        contexts = np.rint(entries * self.n_contexts).astype(np.int64) - 1
        if contexts.min(initial=0) < -1 or contexts.max(initial=0) >= self.n_contexts:
            raise ValueError("an entry is no context")
        return contexts

    def restore(self, stats: Any, statistic: Floats, contexts: Floats, clock: Ints) -> Ints:
        """As `OwnStatistic` says."""
        latest = self.read_contexts(np.column_stack([contexts[:, -1], contexts[:, : self.recent]]))
        if (latest[:, 0] < 0).any() or not np.allclose(self._shown[latest[:, 0]], contexts[:, self.recent :]):
            raise ValueError("the entries show no patient")
        numbers = clock[:, None] - np.arange(1 + self.recent)
        rows, backs = np.nonzero((numbers >= 0) & (latest >= 0))
        stats.arrivals.contexts[rows, FIRST + numbers[rows, backs]] = latest[rows, backs]
        stats.arrivals.contexts[:, NEXT] = clock
        stats.arrivals.contexts[:, ARRIVING] = latest[:, 0]
        self._restore_outcomes(stats, statistic)
        return np.asarray(stats.pooled.counts.sum(axis=2), np.int64)

    @abstractmethod
    def _restore_outcomes(self, stats: Any, statistic: Floats) -> None:
        """Undo `encode`."""

    def pool(self, stats: Any, counts: Ints) -> None:
        """Set the outcomes of all contexts together, by row, arm and code."""
        stats.pooled.counts[:] = counts
        stats.pooled.touched[:] = self.baseline.sizes

    def survival(self, stats: Stats, row: int, arm: int) -> Curve:
        """The arriving patient's chance of outliving each time on an arm, as steps at the points of its grid."""
        span = self.baseline.spans[arm]
        times = self.baseline.points[arm, : span + 1, grid.TIME]
        levels = np.append(self._levels(stats, row, arm)[:span], 0.0)
        return Curve.steps(times[np.isfinite(times)], levels[np.isfinite(times)])

    @abstractmethod
    def _levels(self, stats: Any, row: int, arm: int) -> Floats:
        """That chance at each point."""

    def arriving_contexts(self, stats: Any) -> Ints:
        return cast(Ints, stats.arrivals.contexts[:, ARRIVING])

    def contexts_of(self, stats: Any) -> Ints:
        """By row and patient, the context. It is a view, and holds nothing of use past the arriving patient."""
        return cast(Ints, stats.arrivals.contexts[:, FIRST:])

    @abstractmethod
    def patients_by_stratum(self, stats: Any, strata: Ints) -> Ints:
        """How many patients the stats hold by row, stratum and arm, given each context's stratum."""

    @abstractmethod
    def log_ratios(self, stats: Stats) -> tuple[Floats, Floats]:
        """The posterior mean and standard deviation of the log hazard ratios, by row, arm and context."""

    def seen(self, stats: Any) -> tuple[Outcomes, Ints]:
        return self.baseline.seen(stats.pooled)

    def admit(self, outcomes: Outcomes, rounding: float) -> Floats:
        return self.baseline.admit(outcomes, rounding)

    def candidates(self, arm: int, censored: bool) -> Candidates:
        return self.baseline.candidates(arm, censored)

    def finite(self, points: int) -> FiniteModel:
        raise TooLargeError("this needs patients who are all alike, and these differ in their contexts")

    def points_for(self, tolerance: float) -> int:
        return int(self.baseline.sizes.max())


def context_model(model: PosteriorModel) -> ContextModel:
    """The posterior of a problem that has contexts, under its own type."""
    assert isinstance(model, ContextModel)
    return model
