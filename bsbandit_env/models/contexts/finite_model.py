"""The posterior under a finite prior on the hazard ratios."""

from typing import Any, cast

import numpy as np

from bsbandit_env.distributions.history import Outcomes
from bsbandit_env.models.contexts import finite_kernels as kernels
from bsbandit_env.models.contexts.finite_kernels import FiniteStats
from bsbandit_env.models.contexts.model import UNIT, ContextModel
from bsbandit_env.models.contexts.nodes import MOST_NODES, tabulate_nodes
from bsbandit_env.models.finite import codes_of
from bsbandit_env.models.grid.kernels import ALPHA, BETA
from bsbandit_env.models.grid.model import GridModel
from bsbandit_env.models.posterior import Stats
from bsbandit_env.support.arrays import Floats, Ints

# Measured seconds, for a point and a table: to use its integrals, and on average to compute them.
_POINT_SECONDS = 1.5e-8
_INTEGRAL_SECONDS = 2e-7
_KNOWN = 20_000  # integrals that are worked out beforehand, for the points that few patients have reached


class FiniteRatiosModel(ContextModel):
    """Finitely many contexts and tables of ratios. The statistic counts each context's outcomes.

    Args:
        baseline: The arms at a ratio of 1.
        shares: The chance of each context.
        ratios: By table, arm and context.
        weights: The chance of each table.
        recent: As for `ContextModel`.
    """

    exact = True

    def __init__(self, baseline: GridModel, shares: Floats, ratios: Floats, weights: Floats, recent: int) -> None:
        super().__init__(baseline, shares, np.eye(shares.size), recent)
        self._span = max(int(baseline.spans.max()), 1)
        self._has_code = np.arange(baseline.slots.shape[1]) <= 2 * baseline.sizes[:, None]
        self.bounds = [UNIT] * (shares.size * int(self._has_code.sum()))
        self._room = max(shares.size, weights.size, 2 * self._span + 1)
        each_state = self.n_arms * self._span * weights.size
        few = int(np.clip((_KNOWN / each_state) ** (0.5 / shares.size), 1, self.horizon + 1))
        known = np.zeros((self.n_arms, self._span, few ** (2 * shares.size), weights.size, 1 + 2 * shares.size))
        nodes = tabulate_nodes(ratios, baseline.points[:, :, [ALPHA, BETA]].max(), self.horizon)
        self.tables = kernels.Tables(np.array(ratios), np.log(weights), known, few, nodes)
        self.row_bytes = baseline.row_bytes + 8 * (known[:, :, 0].size + len(self.bounds) + self.horizon)
        self.row_bytes += 8 * (kernels.WORK * self._room + MOST_NODES)
        integrating = 0.0 if 2 * few > self.horizon else _INTEGRAL_SECONDS
        self.posterior_seconds = _POINT_SECONDS * each_state + integrating * each_state / self.n_arms
        #: What `forecasts` takes for each row.
        self.forecast_seconds = (_POINT_SECONDS * shares.size + integrating) * each_state
        kernels.fill_known(self.stats(1))

    def stats(self, rows: int) -> FiniteStats:
        known = self.tables.known
        return FiniteStats(
            n_arms=self.n_arms,
            pooled=self.baseline.stats(rows),
            arrivals=self.arrivals(rows),
            tables=self.tables,
            counts=np.zeros((rows, self.n_contexts, *self._has_code.shape), np.int32),
            integrals=np.zeros((rows, *known[:, :, 0].shape)),
            stale=np.ones((rows, self.n_arms, self._span), np.bool_),
            work=np.zeros((rows, kernels.WORK, self._room)),
            room=np.empty((rows, MOST_NODES)),
        )

    def load(self, stats: Stats, counts: Ints) -> None:
        """Give new stats their final outcomes, counted by row, context, arm and code."""
        cast(FiniteStats, stats).counts[:] = counts
        self.pool(stats, counts.sum(axis=1))

    def load_outcomes(self, stats: Stats, outcomes: Outcomes, counts: Ints) -> None:
        """As `load`, for counts by row, context and one of some admitted `outcomes`."""
        by_code = np.zeros(cast(FiniteStats, stats).counts.shape, np.int64)
        for o, (arm, code) in enumerate(zip(outcomes.arms, codes_of(self.baseline, outcomes), strict=True)):
            by_code[:, :, arm, code] += counts[:, :, o]
        self.load(stats, by_code)

    def _restore_outcomes(self, stats: Any, statistic: Floats) -> None:
        shown = statistic.reshape(len(statistic), self.n_contexts, -1) * self.horizon
        if not ((np.abs(shown - np.rint(shown)) < 0.02) & (shown >= 0) & (shown < self.horizon + 1)).all():
            raise ValueError("an entry is no count")
        counts = np.zeros(stats.counts.shape, np.int64)
        counts[:, :, self._has_code] = np.rint(shown)
        self.load(stats, counts)

    def weights(self, stats: Stats) -> Floats:
        """The posterior chance of each table, by row."""
        return cast(FiniteStats, stats).work[:, kernels.WEIGHTS, : self.tables.log_weights.size].copy()

    def by_component(self, stats: Stats) -> tuple[Floats, Floats]:
        weights = self.weights(stats)
        moments = np.zeros((weights.shape[1], len(weights), self.n_arms, 3))
        kernels.fill_by_table(cast(FiniteStats, stats), moments)
        return weights, moments

    def _levels(self, stats: Any, row: int, arm: int) -> Floats:
        fails = stats.integrals[row, arm, :, :, 1 + 2 * self.arriving_contexts(stats)[row]]
        return np.asarray(np.cumprod(1 - fails, axis=0) @ self.weights(stats)[row])

    def patients_by_stratum(self, stats: Any, strata: Ints) -> Ints:
        members = strata == np.arange(strata.max() + 1)[:, None]
        return np.asarray(members @ stats.counts.sum(axis=3), np.int64)

    def log_ratios(self, stats: Stats) -> tuple[Floats, Floats]:
        weights = self.weights(stats)
        logs = np.log(self.tables.ratios)
        means = np.tensordot(weights, logs, 1)
        return means, np.sqrt(np.einsum("rm,rmkz->rkz", weights, (logs - means[:, None]) ** 2))

    def forecasts(self, counts: Ints) -> tuple[Floats, Floats]:
        """After outcomes counted as for `load`, by row and context: each arm's mean, and each outcome's chance."""
        baseline = self.baseline
        stats = self.stats(len(counts))
        stats.counts[:] = counts
        starts = np.cumsum(baseline.widths) - baseline.widths
        slots = np.where(baseline.slots >= 0, baseline.slots + starts[:, None], -1)
        means = np.empty((len(counts), self.n_contexts, self.n_arms))
        chances = np.empty((len(counts), self.n_contexts, baseline.widths.sum()))
        kernels.fill_forecasts(stats, slots, means, chances)
        return means, chances
