"""An approximate posterior for log hazard ratios that are linear in covariates: the coefficients' part.

On arm k, a patient with the covariates x has the ratio r = exp(x . theta_k), where theta_k = shared + own_k. Each
point's x_j = -log(1 - h_j) is given a gamma prior, and each event's chance 1 - exp(-r x_j) is replaced by the
(r x_j)^c exp(-w r x_j) that has the same two derivatives in log r. Integrating x_j out leaves

    log likelihood of theta_k = sum over events of c log r - sum over points of (alpha_j + sum of c) log(rate_j + R_j)

where R_j sums r over those who outlived the point, and w r over those who ended there. As the priors vanish this is
Cox's partial likelihood, stratified by arm. The posterior is the normal law at one Newton step from a reference value
of theta_k (Laplace's method). The sums are kept at the reference, which moves whenever the step grows long.
"""

import math
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from bsbandit_env.models import posterior
from bsbandit_env.models.contexts.arrivals import FIRST, Arrivals, fill, keeps_arrivals
from bsbandit_env.models.contexts.ratios import ratio_of
from bsbandit_env.models.grid.kernels import GridStats
from bsbandit_env.models.posterior import UNCOUNTED, Who
from bsbandit_env.support.arrays import Floats
from bsbandit_env.support.compiled import implements, inline, natural, summing

Records: TypeAlias = NDArray[np.void]

#: arm: -1 until the data show the patient. ratio: r at the reference.
PATIENT = np.dtype([("arm", np.int32), ("code", np.int32), ("ratio", float)])
#: stale: whether its sums have changed. patients, events: its own. refitted: its patients when its reference last
#: moved. The rest are of log r for the arriving patient: its mean, its standard deviation, that of the arm's own part
#: alone, and the covariance of the mean payoff with log r in standard deviations.
ARM = np.dtype(
    [("stale", bool)]
    + [(name, np.int64) for name in ("patients", "events", "refitted")]
    + [(name, float) for name in ("mean", "sd", "own_sd", "slope")],
    align=True,
)

# The rows of `points[row, arm]`, each by point j:
#   ENDED         the sum of r over the patients who outlived exactly j points
#   EVENT_RATIOS  the ratios of the events at j, as `count_ratio` counts them, and SHAPE their sum of c
#   SURVIVAL      b / (a + b), where 1 - h_j is about Beta(b, a), and TOTAL is a + b
#   LOG_LEVEL     -log E[S_j], and SATURATION the s for which -log E[S_j^r] = LOG_LEVEL r / (1 + s (r - 1)) at r = 2
ENDED, EVENT_RATIOS, SHAPE, SURVIVAL, TOTAL, LOG_LEVEL, SATURATION, POINT_ROWS = range(8)
# The rows of `vectors[row, arm]`:
#   REFERENCE     the theta at which the sums are kept, and THETA the posterior mean
#   SCORE         the sum of c x over events
#   CENTRE        the covariates of the patient whose mean payoff says least about theta
#   OWN           E[theta_k] if the shared part were 0, and EVIDENCE what the arm adds to that part's precision * mean
#   LOADING       the change in the arriving patient's log r for each of the shared part's standard normal variables
REFERENCE, THETA, SCORE, CENTRE, OWN, EVIDENCE, LOADING, VECTOR_ROWS = range(8)
# Those of `matrices[row, arm]`: given the shared part, theta_k has the covariance COVARIANCE and the mean
# OWN + FOLLOWS shared. The arm adds PRECISION to the shared part's.
COVARIANCE, FOLLOWS, PRECISION, MATRICES = range(4)
# Those of `work[row]` while `laplace` differentiates. From AT_RISK on there is one more than there are covariates.
CUMULATIVE, CURVATURE, COST, AT_RISK = range(4)


class Design(NamedTuple):
    """What all the episodes of a model share."""

    #: By context: 1, the covariates x, and the lower triangle of x x'.
    products: Floats
    #: The mean of x x' over the contexts.
    spread: Floats
    #: By arm and point, the rate of the gamma prior.
    rates: Floats
    #: By arm, the payoff for outliving every point, less that for outliving none.
    at_stake: Floats
    #: Of each coefficient.
    variance: float
    interactions: bool


class LinearStats(NamedTuple):
    n_arms: int
    #: The outcomes of all contexts together.
    pooled: GridStats
    arrivals: Arrivals
    design: Design
    #: By row and patient.
    patients: Records
    #: The statistic as observations show it.
    shown: NDArray[np.float32]
    #: By row and arm.
    arms: Records
    #: By row, arm, column of `products` and number of points outlived: the sum of r times that column.
    sums: Floats
    points: Floats
    vectors: Floats
    matrices: Floats
    #: By row, the Cholesky factor of the shared part's precision.
    factor: Floats
    #: By row, working room.
    work: Floats


keeps_arrivals(LinearStats)


@inline
def forget_sums(stats: LinearStats, row: int, arm: int) -> None:
    fill(stats.points[row, arm, : SHAPE + 1], 0.0)
    fill(stats.sums[row, arm], 0.0)
    fill(stats.vectors[row, arm, SCORE], 0.0)


@implements(posterior.clear, LinearStats)
def _clear(stats: LinearStats, row: int) -> None:
    posterior.clear(stats.pooled, row)
    for number in range(stats.patients.shape[1]):
        stats.patients[row, number]["arm"] = -1
    fill(stats.shown[row], 0)
    fill(stats.vectors[row], 0.0)
    fill(stats.points[row], 0.0)
    for arm in range(stats.n_arms):
        forget_sums(stats, row, arm)
        own = stats.arms[row, arm]
        own["stale"] = True
        own["patients"] = 0
        own["events"] = 0
        own["refitted"] = 0


@inline
def _context_of(stats: LinearStats, row: int, number: int) -> int:
    return natural(stats.arrivals.contexts[row, FIRST + number])


@summing
def _add_products(sums: Floats, j: int, products: Floats, weight: float) -> None:
    for i in range(products.size):
        sums[i, j] += weight * products[i]


@inline
def set_ratio(stats: LinearStats, row: int, number: int) -> None:
    patient = stats.patients[row, number]
    context = _context_of(stats, row, number)
    log_ratio = 0.0
    for i in range(stats.vectors.shape[3]):
        log_ratio += stats.design.products[context, 1 + i] * stats.vectors[row, patient["arm"], REFERENCE, i]
    patient["ratio"] = ratio_of(log_ratio)


@inline
def _depth(stats: LinearStats, row: int, arm: int, j: int) -> float:
    """The latest estimate of x_j, which is tiny before the first."""
    survival = stats.points[row, arm, SURVIVAL, j]
    return max(-math.log(survival), 1e-6) if survival else 1e-6


@inline
def _slope(y: float) -> float:
    """f(y) = y / (exp(y) - 1), the derivative of log(1 - exp(-y)) in log y."""
    return y / math.expm1(y)


@inline
def count_ratio(stats: LinearStats, row: int, number: int, sign: float) -> None:
    """An event that was all but sure tells little, so its ratio counts as (1 - f(r x_j)) / (1 - f(x_j))."""
    patient = stats.patients[row, number]
    arm = natural(patient["arm"])
    j = natural(patient["code"] >> 1)
    stats.points[row, arm, ENDED, j] += sign * patient["ratio"]
    if patient["code"] & 1:
        x = _depth(stats, row, arm, j)
        stats.points[row, arm, EVENT_RATIOS, j] += (1 - _slope(patient["ratio"] * x)) / (1 - _slope(x))


@inline
def count_products(stats: LinearStats, row: int, number: int, sign: float) -> None:
    """With y = r x_j and f = f(y), an event has w = f (y + f - 1) / y and c = f + w y."""
    patient = stats.patients[row, number]
    arm = natural(patient["arm"])
    j = natural(patient["code"] >> 1)
    products = stats.design.products[_context_of(stats, row, number)]
    exposure = 0.0
    if patient["code"] & 1:
        y = min(max(patient["ratio"] * _depth(stats, row, arm, j), 1e-6), 50.0)
        f = _slope(y)
        exposure = f * (y + f - 1) / y
        count = f + exposure * y
        stats.points[row, arm, SHAPE, j] += count
        for i in range(stats.vectors.shape[3]):
            stats.vectors[row, arm, SCORE, i] += count * products[1 + i]
        _add_products(stats.sums[row, arm], j + 1, products, exposure * patient["ratio"])
    _add_products(stats.sums[row, arm], j, products, sign * (1 - exposure) * patient["ratio"])


@inline
def set_code(stats: LinearStats, row: int, number: int, arm: int, code: int) -> None:
    """Count a patient's outcome, in place of any earlier censoring."""
    patient = stats.patients[row, number]
    own = stats.arms[row, arm]
    if patient["arm"] >= 0:
        count_ratio(stats, row, number, -1.0)
        count_products(stats, row, number, -1.0)
    else:
        patient["arm"] = arm
        own["patients"] += 1
        set_ratio(stats, row, number)
    patient["code"] = code
    count_ratio(stats, row, number, 1.0)
    count_products(stats, row, number, 1.0)
    own["events"] += code & 1
    own["stale"] = True


@implements(posterior.amend_patient, LinearStats)
def _amend_patient(
    stats: LinearStats, row: int, who: Who, arm: int, mark: float, shown: tuple[float, bool, bool]
) -> tuple[float, float]:
    """The mark is the outcome's code."""
    code, until = posterior.amend(stats.pooled, row, arm, mark, shown[0], shown[1])
    set_code(stats, row, who.number, arm, int(code))
    return code, until


@implements(posterior.record_patient, LinearStats)
def _record_patient(stats: LinearStats, row: int, who: Who, arm: int, time: float, censored: bool) -> None:
    code, _ = posterior.amend(stats.pooled, row, arm, UNCOUNTED, time, censored)
    set_code(stats, row, who.number, arm, int(code))
    at = natural(3 * who.number)
    stats.shown[row, at] = (arm + 1) / stats.n_arms
    stats.shown[row, at + 1] = code / stats.pooled.counts.shape[2]
    stats.shown[row, at + 2] = stats.arrivals.shown[_context_of(stats, row, who.number), -1]


@implements(posterior.encode, LinearStats)
def _encode(stats: LinearStats, row: int, out: Floats, at: int, horizon: int) -> None:
    own = out[row, at:]
    for i in range(stats.shown.shape[1]):
        own[i] = stats.shown[row, i]
