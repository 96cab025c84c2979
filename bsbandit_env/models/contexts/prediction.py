"""An approximate posterior for log hazard ratios that are linear in covariates: the arriving patient's part.

An arm's mean payoff is the sum over j of gain_(j+1) S_j^r. Here log r is normal, and S_j is independent of it with

    -log E[S_j^r] = LOG_LEVEL_j r / (1 + SATURATION_j (r - 1))

which `laplace` makes exact at r = 1 and r = 2. Taking r relative to the arm's CENTRE is what makes them independent.
"""

import math

import numpy as np

from bsbandit_env.models import posterior
from bsbandit_env.models.contexts.arrivals import fill
from bsbandit_env.models.contexts.laplace import dot, solve_lower, update
from bsbandit_env.models.contexts.ratios import decay, ratio_of
from bsbandit_env.models.contexts.regression import (
    CENTRE,
    COVARIANCE,
    FOLLOWS,
    LOADING,
    LOG_LEVEL,
    REFERENCE,
    SATURATION,
    THETA,
    LinearStats,
)
from bsbandit_env.models.grid.kernels import GAIN
from bsbandit_env.models.posterior import MEAN, NEWS, SD
from bsbandit_env.support.arrays import Floats
from bsbandit_env.support.compiled import implements, subroutine, summing
from bsbandit_env.support.streams import Key, beta, normal

# Gauss and Hermite's rules for a standard normal variable, without their middle nodes. The short one serves up to
# `_NARROW`, a standard deviation of log r.
_SHORT = 2
_NODES, _WEIGHTS = np.hstack([np.delete(np.polynomial.hermite_e.hermegauss(n), n // 2, axis=1) for n in (3, 9)])
_WEIGHTS = _WEIGHTS / math.sqrt(2 * math.pi)
_NARROW = 0.8


@summing
def _fill_levels(points: Floats, ratio: float, out: Floats) -> None:
    """E[S_j^r] at each point."""
    for j in range(out.size):
        saturation = points[SATURATION, j]
        out[j] = decay(points[LOG_LEVEL, j] * ratio / (1 - saturation + saturation * ratio))


@summing
def _mean_given(stats: LinearStats, row: int, arm: int, ratio: float) -> float:
    """The mean payoff at a known ratio. It leaves the levels in the first row of `work`."""
    grid = stats.pooled.tables.points
    levels = stats.work[row, 0, : stats.pooled.tables.spans[arm]]
    _fill_levels(stats.points[row, arm], ratio, levels)
    mean = grid[arm, 0, GAIN]
    for j in range(levels.size):
        mean += grid[arm, j + 1, GAIN] * levels[j]
    return mean  # type: ignore[no-any-return]


@summing
def _moments_given(stats: LinearStats, row: int, arm: int, ratio: float) -> tuple[float, float, float]:
    """At a known ratio: the mean and variance of the mean payoff, and the variance of one patient's payoff.

    With W = S^r and i <= j, E[W_i W_j] = E[W_i^2] E[W_j] / E[W_i]. For one patient's survival, W_i^2 is W_i.
    """
    grid = stats.pooled.tables.points
    span = stats.pooled.tables.spans[arm]
    mean = _mean_given(stats, row, arm, ratio)
    _fill_levels(stats.points[row, arm], 2 * ratio, stats.work[row, 1, :span])
    variance = 0.0
    noise = 0.0
    later = 0.0
    for j in range(span - 1, -1, -1):
        gain = grid[arm, j + 1, GAIN]
        level = stats.work[row, 0, j]
        pairs = gain * (gain * level + 2 * later)
        variance += (stats.work[row, 1, j] / level - level) * pairs
        noise += (1 - level) * pairs
        later += gain * level
    return mean, max(variance, 0.0), noise


@summing
def _locate(stats: LinearStats, row: int, arm: int) -> None:
    """The law of log r = x . REFERENCE + (x - CENTRE) . (theta - REFERENCE), for the arriving patient's x."""
    vectors = stats.vectors[row, arm]
    matrices = stats.matrices[row, arm]
    own = stats.arms[row, arm]
    covariates = stats.design.products[posterior.arriving(stats, row), 1:]
    apart = stats.work[row, 0, : vectors.shape[1]]
    mean = 0.0
    for i in range(apart.size):
        apart[i] = covariates[i] - vectors[CENTRE, i]
        mean += vectors[CENTRE, i] * vectors[REFERENCE, i] + apart[i] * vectors[THETA, i]
    variance = 0.0
    for i in range(apart.size):
        variance += apart[i] * dot(apart, matrices[COVARIANCE, i])
        vectors[LOADING, i] = dot(apart, matrices[FOLLOWS, i])
    solve_lower(stats.factor[row], vectors[LOADING])
    own["mean"] = mean
    own["own_sd"] = math.sqrt(max(variance, 0.0))
    own["sd"] = math.sqrt(max(variance, 0.0) + dot(vectors[LOADING], vectors[LOADING]))


@summing
def _predict(stats: LinearStats, row: int, arm: int, moments: Floats) -> None:
    """Average over log r. The variance given r is taken at its mean, and NEWS is that of the best linear update."""
    _locate(stats, row, arm)
    own = stats.arms[row, arm]
    middle, variance, noise = _moments_given(stats, row, arm, ratio_of(own["mean"]))
    shift = 0.0
    square = 0.0
    slope = 0.0
    first, end = (0, _SHORT) if own["sd"] < _NARROW else (_SHORT, _NODES.size)
    for i in range(first, end):
        change = _mean_given(stats, row, arm, ratio_of(own["mean"] + own["sd"] * _NODES[i])) - middle
        shift += _WEIGHTS[i] * change
        square += _WEIGHTS[i] * change * change
        slope += _WEIGHTS[i] * change * _NODES[i]
    own["slope"] = slope
    by_ratio = max(square - shift * shift, 0.0)
    variance += by_ratio
    moments[row, arm, MEAN] = middle + shift
    moments[row, arm, SD] = math.sqrt(variance)
    moments[row, arm, NEWS] = variance * variance / max(noise + by_ratio, variance, 1e-300)


@subroutine
def _update_row(stats: LinearStats, row: int, moments: Floats) -> None:
    """Bring a row's posterior up to date, and write its moments for the arriving patient."""
    update(stats, row)
    for arm in range(stats.n_arms):
        _predict(stats, row, arm, moments)


@implements(posterior.refresh_arriving, LinearStats)
def _refresh_arriving(stats: LinearStats, row: int, moments: Floats) -> None:
    _update_row(stats, row, moments)


@implements(posterior.draw_means, LinearStats)
def _draw_means(stats: LinearStats, row: int, key: Key, out: Floats) -> None:
    """Draw the arms' log r together, and then each mean payoff from the beta law with its moments at that ratio."""
    grid = stats.pooled.tables.points
    fill(out[row], 0.0)
    for i in range(stats.vectors.shape[3]):
        shared, key = normal(key)
        for arm in range(stats.n_arms):
            out[row, arm] += shared * stats.vectors[row, arm, LOADING, i]
    for arm in range(stats.n_arms):
        own, key = normal(key)
        log_ratio = stats.arms[row, arm]["mean"] + out[row, arm] + own * stats.arms[row, arm]["own_sd"]
        mean, variance, _ = _moments_given(stats, row, arm, ratio_of(log_ratio))
        sure = grid[arm, 0, GAIN]
        at_stake = stats.design.at_stake[arm]
        out[row, arm] = mean
        if variance > 1e-24 * at_stake * at_stake:
            share = min(max((mean - sure) / at_stake, 1e-12), 1 - 1e-12)
            total = max(share * (1 - share) * at_stake * at_stake / variance - 1, 1e-9)
            share, key = beta(share * total, (1 - share) * total, share, key)
            out[row, arm] = sure + share * at_stake
