"""The approximate posterior for log hazard ratios that are linear in covariates."""

from typing import Any, cast

import numpy as np

from bsbandit_env.models.contexts import (
    prediction,  # noqa: F401 (it implements the generic functions)
    regression,
)
from bsbandit_env.models.contexts.arrivals import FIRST
from bsbandit_env.models.contexts.model import UNIT, ContextModel
from bsbandit_env.models.contexts.ratios import ratios_of
from bsbandit_env.models.contexts.regression import LinearStats
from bsbandit_env.models.grid import kernels as grid
from bsbandit_env.models.grid.model import GridModel
from bsbandit_env.models.posterior import SD, Stats, refresh_arriving
from bsbandit_env.support.arrays import Floats, Ints
from bsbandit_env.support.compiled import kernel


@kernel
def _load(stats: LinearStats, arms: Ints, codes: Ints) -> None:
    for row in range(arms.shape[0]):
        for number in range(arms.shape[1]):
            if arms[row, number] >= 0:
                regression.set_code(stats, row, number, arms[row, number], codes[row, number])


@kernel
def _fill_means(stats: LinearStats, moments: Floats) -> None:
    for row in range(len(moments)):
        refresh_arriving(stats, row, moments)


class LinearRatiosModel(ContextModel):
    """Contexts that are rows of covariates. The statistic lists the patients in order of entry.

    Args:
        baseline: The arms at a ratio of 1.
        covariates: A row for each context. The rows are equally likely.
        sd: That of each coefficient's normal prior.
        interactions: Whether each arm has coefficients of its own, beside the shared ones.
        recent: As for `ContextModel`.
    """

    exact = False

    def __init__(self, baseline: GridModel, covariates: Floats, sd: float, interactions: bool, recent: int) -> None:
        count, self.width = covariates.shape
        super().__init__(baseline, np.full(count, 1 / count), covariates, recent)
        self.covariates = covariates
        self.bounds = [UNIT] * (3 * self.horizon)
        first, second = np.tril_indices(self.width)
        alpha = np.maximum(baseline.points[:, :, grid.ALPHA], 1e-300)
        self.design = regression.Design(
            products=np.column_stack([np.ones(count), covariates, covariates[:, first] * covariates[:, second]]).copy(),
            spread=covariates.T @ covariates / count,
            rates=alpha / np.log1p(alpha / np.maximum(baseline.points[:, :, grid.BETA], 1e-300)),
            at_stake=baseline.points[:, 1:, grid.GAIN].sum(axis=1),
            variance=sd**2,
            interactions=interactions,
        )
        length = self.design.products.shape[1]
        self._points = int(baseline.spans.max()) + 1
        self._room = max(self.width, self._points)
        each_arm = self._points * (length + regression.POINT_ROWS) + (regression.MATRICES + 1) * self.width**2
        self.row_bytes = baseline.row_bytes + 8 * self.n_arms * each_arm + 32 * self.horizon
        self.posterior_seconds = 1e-9 * (each_arm + self.width**3) + 2e-8 * self.n_arms * self._points

    def stats(self, rows: int) -> LinearStats:
        by_arm = (rows, self.n_arms)
        patients = np.zeros((rows, self.horizon), regression.PATIENT)
        patients["arm"] = -1
        arms = np.zeros(by_arm, regression.ARM)
        arms["stale"] = True
        matrices = np.zeros((*by_arm, regression.MATRICES, self.width, self.width))
        matrices[:, :, regression.FOLLOWS] = np.eye(self.width)
        return LinearStats(
            n_arms=self.n_arms,
            pooled=self.baseline.stats(rows),
            arrivals=self.arrivals(rows),
            design=self.design,
            patients=patients,
            shown=np.zeros((rows, len(self.bounds)), np.float32),
            arms=arms,
            sums=np.zeros((*by_arm, self.design.products.shape[1], self._points)),
            points=np.zeros((*by_arm, regression.POINT_ROWS, self._points)),
            vectors=np.zeros((*by_arm, regression.VECTOR_ROWS, self.width)),
            matrices=matrices,
            factor=np.zeros((rows, self.width, self.width)),
            work=np.zeros((rows, regression.AT_RISK + 1 + self.width, self._room)),
        )

    def _restore_outcomes(self, stats: Any, statistic: Floats) -> None:
        n_codes = stats.pooled.counts.shape[2]
        arms = np.rint(statistic[:, 0::3] * self.n_arms).astype(np.int64) - 1
        codes = np.rint(statistic[:, 1::3] * n_codes).astype(np.int64)
        contexts = self.read_contexts(statistic[:, 2::3])
        rows, numbers = np.nonzero(arms >= 0)
        if arms.max(initial=0) >= self.n_arms or codes.min(initial=0) < 0 or (contexts[rows, numbers] < 0).any():
            raise ValueError("an entry is no arm, outcome or context")
        if (codes > 2 * self.baseline.sizes[arms])[rows, numbers].any():
            raise ValueError("an entry is no outcome")
        stats.arrivals.contexts[rows, FIRST + numbers] = contexts[rows, numbers]
        stats.shown[:] = statistic
        counts = np.zeros(stats.pooled.counts.shape, np.int64)
        np.add.at(counts, (rows, arms[rows, numbers], codes[rows, numbers]), 1)
        self.pool(stats, counts)
        _load(stats, arms, codes)

    def by_component(self, stats: Stats) -> tuple[Floats, Floats]:
        """One component, whose variances leave out what the shared coefficients do to all the arms alike."""
        own = cast(LinearStats, stats)
        moments = np.empty((len(own.arms), self.n_arms, 3))
        _fill_means(own, moments)
        slopes = own.arms["slope"] / np.maximum(own.arms["sd"], 1e-300)
        loadings = slopes[:, :, None] * own.vectors[:, :, regression.LOADING]
        apart = ((loadings - loadings.mean(axis=1, keepdims=True)) ** 2).sum(axis=2) * self.n_arms / (self.n_arms - 1)
        moments[:, :, SD] = np.sqrt(np.maximum(moments[:, :, SD] ** 2 - (loadings**2).sum(axis=2), 0.0) + apart)
        return np.ones((len(moments), 1)), moments[None]

    def coefficients(self, stats: Stats) -> tuple[Floats, Floats]:
        """By row and arm, the posterior mean and covariance of the coefficients of `covariates`."""
        own = cast(LinearStats, stats)
        diagonal = np.arange(self.width)
        factor = np.tril(own.factor)
        factor[:, diagonal, diagonal] = 1 / factor[:, diagonal, diagonal]
        loadings = np.linalg.inv(factor)[:, None] @ own.matrices[:, :, regression.FOLLOWS]
        covariances = own.matrices[:, :, regression.COVARIANCE] + loadings.swapaxes(2, 3) @ loadings
        return own.vectors[:, :, regression.THETA].copy(), covariances

    def _levels(self, stats: Any, row: int, arm: int) -> Floats:
        nodes, weights = np.polynomial.hermite_e.hermegauss(15)
        log_ratios = stats.arms[row, arm]["mean"] + stats.arms[row, arm]["sd"] * nodes[:, None]
        ratios = ratios_of(log_ratios)
        depths, saturations = stats.points[row, arm, [regression.LOG_LEVEL, regression.SATURATION]]
        return np.asarray(weights @ np.exp(-depths * ratios / (1 - saturations + saturations * ratios)) / weights.sum())

    def patients_by_stratum(self, stats: Any, strata: Ints) -> Ints:
        arms = stats.patients["arm"]
        rows, numbers = np.nonzero(arms >= 0)
        patients = np.zeros((len(arms), strata.max() + 1, self.n_arms), np.int64)
        np.add.at(patients, (rows, strata[self.contexts_of(stats)[rows, numbers]], arms[rows, numbers]), 1)
        return patients

    def log_ratios(self, stats: Stats) -> tuple[Floats, Floats]:
        means, covariances = self.coefficients(stats)
        variances = ((self.covariates @ covariances) * self.covariates).sum(axis=3)
        return means @ self.covariates.T, np.sqrt(variances)
