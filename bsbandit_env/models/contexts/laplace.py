"""Newton's and Laplace's methods, on the sums that `regression` keeps and for the likelihood that it states."""

import math

from bsbandit_env.models.contexts.arrivals import NEXT
from bsbandit_env.models.contexts.regression import (
    AT_RISK,
    CENTRE,
    COST,
    COVARIANCE,
    CUMULATIVE,
    CURVATURE,
    ENDED,
    EVENT_RATIOS,
    EVIDENCE,
    FOLLOWS,
    LOG_LEVEL,
    OWN,
    PRECISION,
    REFERENCE,
    SATURATION,
    SCORE,
    SHAPE,
    SURVIVAL,
    THETA,
    TOTAL,
    LinearStats,
    count_products,
    count_ratio,
    forget_sums,
    set_ratio,
)
from bsbandit_env.models.grid.kernels import ALPHA, BETA, GAIN
from bsbandit_env.support.arrays import Floats
from bsbandit_env.support.compiled import inline, natural, summing

_STEP_ERROR = 0.3  # the squared step in log r that is allowed, in standard deviations of the log of an arm's hazard
_CONVERGED = 1e-10
_MOST_STEPS = 60


@summing
def _fit_hazards(stats: LinearStats, row: int, arm: int) -> None:
    """At the reference, 1 - h_j is about Beta(b, alpha_j + d), for d events whose ratios sum to D. With P the sum of
    beta_j and the ratios of those who outlived the point,

        b = P (2 P + alpha_j + D) / (2 P + alpha_j + d)

    which is exact where every ratio is 1, and right to second order in the hazard otherwise.
    """
    prior = stats.pooled.tables.points
    points = stats.points[row, arm]
    size = stats.pooled.tables.sizes[arm]
    span = stats.pooled.tables.spans[arm]
    passed = 0.0
    for j in range(span - 1, -1, -1):
        passed += points[ENDED, j + 1]
        events = stats.pooled.counts[row, arm, 2 * j + 1] if j < size else 0
        b = prior[arm, j, BETA] + max(passed, 0.0)
        base = 2 * b + prior[arm, j, ALPHA]
        b *= (base + points[EVENT_RATIOS, j]) / (base + events)
        points[TOTAL, j] = prior[arm, j, ALPHA] + events + b
        points[SURVIVAL, j] = b / points[TOTAL, j]


@summing
def _fit_levels(stats: LinearStats, row: int, arm: int) -> None:
    """E[S_j] and E[S_j^2] are the products of b / (a + b) and of b (b + 1) / ((a + b) (a + b + 1))."""
    points = stats.points[row, arm]
    first = 1.0
    second = 1.0
    for j in range(stats.pooled.tables.spans[arm]):
        survival = points[SURVIVAL, j]
        first = max(first * survival, 1e-200)
        second = max(second * (survival * points[TOTAL, j] + 1) / (points[TOTAL, j] + 1), 1e-200)
        one = -math.log(first)
        two = one - math.log(second)
        points[LOG_LEVEL, j] = one
        points[SATURATION, j] = min(max(2 * one / two - 1, 0.0), 1.0) if two > 0 else 0.0


@inline
def dot(first: Floats, second: Floats) -> float:
    """The inner product, over the length of `first`."""
    total = 0.0
    for i in range(first.size):
        total += first[i] * second[i]
    return total


@inline
def _sum_at_risk(stats: LinearStats, row: int, arm: int) -> None:
    """Fill the rows of `work` from AT_RISK on: by point, the sums of r and of r x over those who outlived it."""
    span = stats.pooled.tables.spans[arm]
    for i in range(1 + stats.vectors.shape[3]):
        total = 0.0
        for back in range(span):
            j = natural(span - 1 - back)
            total += stats.sums[row, arm, i, j + 1]
            stats.work[row, AT_RISK + i, j] = total


@inline
def _weigh_points(stats: LinearStats, row: int, arm: int) -> float:
    """Fill the first rows of `work`, and return the sum of the costs. With R_j = rate_j + the sum of r at risk:

    CUMULATIVE_j = the sum of shape_i / R_i over i <= j      CURVATURE_j = shape_j / R_j^2
    COST_j = P(an event at j) * the payoff that it forgoes / R_j
    """
    prior = stats.pooled.tables.points
    points = stats.points[row, arm]
    work = stats.work[row]
    span = stats.pooled.tables.spans[arm]
    forgone = abs(prior[arm, span, GAIN])
    for back in range(span):
        j = natural(span - 1 - back)
        work[COST, j] = forgone
        forgone = abs(prior[arm, j, GAIN]) + forgone * points[SURVIVAL, j]
    cumulative = 0.0
    level = 1.0
    costs = 0.0
    for j in range(span):
        per_rate = 1 / (stats.design.rates[arm, j] + work[AT_RISK, j]) if work[AT_RISK, j] > 1e-9 else 0.0
        hazard = (prior[arm, j, ALPHA] + points[SHAPE, j]) * per_rate
        cumulative += hazard
        cost = level * (1 - points[SURVIVAL, j]) * work[COST, j]
        costs += cost
        level *= points[SURVIVAL, j]
        work[CUMULATIVE, j] = cumulative
        work[CURVATURE, j] = hazard * per_rate
        work[COST, j] = cost * per_rate
    return costs


@summing
def _differentiate(stats: LinearStats, row: int, arm: int) -> None:
    """Put the log likelihood's gradient in EVIDENCE and minus its Hessian in PRECISION, and find the CENTRE.

    With m_j the r-weighted mean of x at risk, counting the prior's rate at x = 0, point j takes shape_j m_j from the
    gradient and adds shape_j times their covariance. CENTRE weighs the m_j by what their hazards cost the payoff.
    """
    _sum_at_risk(stats, row, arm)
    costs = _weigh_points(stats, row, arm)
    work = stats.work[row]
    sums = stats.sums[row, arm]
    vectors = stats.vectors[row, arm]
    precision = stats.matrices[row, arm, PRECISION]
    width = vectors.shape[1]
    span = stats.pooled.tables.spans[arm]
    at = 1 + width
    for i in range(width):
        centre = 0.0
        expected = 0.0
        for j in range(span):
            centre += work[COST, j] * work[AT_RISK + 1 + i, j]
            expected += work[CUMULATIVE, j] * sums[1 + i, j + 1]
        vectors[CENTRE, i] = centre / max(costs, 1e-300)
        vectors[EVIDENCE, i] = vectors[SCORE, i] - expected
        for k in range(i + 1):
            entry = 0.0
            for j in range(span):
                of_means = work[CURVATURE, j] * work[AT_RISK + 1 + i, j] * work[AT_RISK + 1 + k, j]
                entry += work[CUMULATIVE, j] * sums[natural(at), j + 1] - of_means
            precision[i, k] = entry
            precision[k, i] = entry
            at += 1


@summing
def _invert(matrix: Floats) -> None:
    """Invert a positive definite matrix in place, by Gauss and Jordan's elimination."""
    width = len(matrix)
    for pivot in range(width):
        scale = 1 / matrix[pivot, pivot]
        matrix[pivot, pivot] = 1.0
        for k in range(width):
            matrix[pivot, k] *= scale
        for i in range(width):
            if i != pivot:
                factor = matrix[i, pivot]
                matrix[i, pivot] = 0.0
                for k in range(width):
                    matrix[i, k] -= factor * matrix[pivot, k]


@summing
def _summarise(stats: LinearStats, row: int, arm: int) -> None:
    """Integrate an arm's own coefficients out. With the likelihood exp(e . theta - theta' H theta / 2), variance v:

    COVARIANCE = (H + I / v)^-1      FOLLOWS = COVARIANCE / v
    OWN = COVARIANCE e              PRECISION = (I - FOLLOWS) / v
    """
    _fit_hazards(stats, row, arm)
    _fit_levels(stats, row, arm)
    _differentiate(stats, row, arm)
    vectors = stats.vectors[row, arm]
    matrices = stats.matrices[row, arm]
    width = vectors.shape[1]
    for i in range(width):
        vectors[EVIDENCE, i] += dot(matrices[PRECISION, i], vectors[REFERENCE])
    if not stats.design.interactions:
        return
    prior_precision = 1 / stats.design.variance
    for i in range(width):
        for k in range(width):
            matrices[COVARIANCE, i, k] = matrices[PRECISION, i, k]
        matrices[COVARIANCE, i, i] += prior_precision
    _invert(matrices[COVARIANCE])
    for i in range(width):
        vectors[OWN, i] = dot(matrices[COVARIANCE, i], vectors[EVIDENCE])
        for k in range(width):
            matrices[FOLLOWS, i, k] = matrices[COVARIANCE, i, k] * prior_precision
            matrices[PRECISION, i, k] = -matrices[FOLLOWS, i, k] * prior_precision
        matrices[PRECISION, i, i] += prior_precision
    for i in range(width):
        vectors[EVIDENCE, i] = vectors[OWN, i] * prior_precision


@inline
def solve_lower(factor: Floats, values: Floats) -> None:
    """Replace `values` by L^-1 values. The diagonal of `factor` holds one over that of L."""
    for i in range(len(factor)):
        values[i] = (values[i] - dot(factor[i, :i], values)) * factor[i, i]


@summing
def _combine(stats: LinearStats, row: int) -> None:
    """The shared part has the precision I / v + sum of PRECISION, and precision * mean = sum of EVIDENCE."""
    factor = stats.factor[row]
    width = len(factor)
    shared = stats.work[row, 0, :width]
    for i in range(width):
        shared[i] = 0.0
        for arm in range(stats.n_arms):
            shared[i] += stats.vectors[row, arm, EVIDENCE, i]
        for k in range(i + 1):
            entry = 1 / stats.design.variance if k == i else 0.0
            for arm in range(stats.n_arms):
                entry += stats.matrices[row, arm, PRECISION, i, k]
            entry -= dot(factor[i, :k], factor[k])
            factor[i, k] = entry * factor[k, k] if k < i else 1 / math.sqrt(max(entry, 1 / stats.design.variance))
    solve_lower(factor, shared)
    for i in range(width - 1, -1, -1):
        for k in range(i + 1, width):
            shared[i] -= factor[k, i] * shared[k]
        shared[i] *= factor[i, i]
    for arm in range(stats.n_arms):
        for i in range(width):
            follows = dot(shared, stats.matrices[row, arm, FOLLOWS, i])
            stats.vectors[row, arm, THETA, i] = stats.vectors[row, arm, OWN, i] + follows


@inline
def _squared_step(stats: LinearStats, row: int, arm: int) -> float:
    """The mean square, over the contexts, of the change in log r from the reference to THETA."""
    vectors = stats.vectors[row, arm]
    step = stats.work[row, 0, : vectors.shape[1]]
    for i in range(step.size):
        step[i] = vectors[THETA, i] - vectors[REFERENCE, i]
    total = 0.0
    for i in range(step.size):
        total += step[i] * dot(step, stats.design.spread[i])
    return total


@summing
def _move_reference(stats: LinearStats, row: int, arm: int, share: float) -> None:
    """Move an arm's reference a share of the way to THETA, and sum over its patients again."""
    vectors = stats.vectors[row, arm]
    for i in range(vectors.shape[1]):
        vectors[REFERENCE, i] += share * (vectors[THETA, i] - vectors[REFERENCE, i])
    forget_sums(stats, row, arm)
    count = stats.arrivals.contexts[row, NEXT]
    for number in range(count):
        if stats.patients[row, number]["arm"] == arm:
            set_ratio(stats, row, number)
            count_ratio(stats, row, number, 1.0)
    _fit_hazards(stats, row, arm)
    for number in range(count):
        if stats.patients[row, number]["arm"] == arm:
            count_products(stats, row, number, 1.0)
    stats.arms[row, arm]["refitted"] = stats.arms[row, arm]["patients"]
    _summarise(stats, row, arm)


@summing
def update(stats: LinearStats, row: int) -> None:
    """Bring the posterior up to date. The first time that a row has data, it goes all the way to the mode."""
    changed = False
    first = True
    for arm in range(stats.n_arms):
        own = stats.arms[row, arm]
        first &= own["refitted"] == 0
        if own["stale"]:
            own["stale"] = False
            changed = True
            # An event's c and w were found from the hazards of its day, so they are renewed as the data double.
            if own["patients"] > 2 * own["refitted"]:
                _move_reference(stats, row, arm, 0.0)
            else:
                _summarise(stats, row, arm)
    for attempt in range(_MOST_STEPS):
        if not changed:
            return
        _combine(stats, row)
        changed = False
        for arm in range(stats.n_arms):
            square = _squared_step(stats, row, arm)
            allowed = _CONVERGED if first else _STEP_ERROR / math.sqrt(1.0 + stats.arms[row, arm]["events"])
            if square > allowed and attempt + 1 < _MOST_STEPS:
                # Newton's method can overshoot, so its steps are cut short, and more so if they go on.
                _move_reference(stats, row, arm, min(1.0, 4 / (4 + attempt) / math.sqrt(square)))
                changed = True
