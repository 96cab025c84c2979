"""The exact posterior under a finite prior on the hazard ratios.

Given one table of ratios, the hazards of all the arms' points stay independent, and `hazard.integrate` gives each
one's evidence and moments. The posterior is the mixture over the tables, weighted by the product of the evidences.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bsbandit_env.models import finite, posterior
from bsbandit_env.models.contexts.arrivals import FIRST, Arrivals, fill, keeps_arrivals
from bsbandit_env.models.contexts.hazard import Hazard, draw_survival, integrate
from bsbandit_env.models.contexts.nodes import Nodes, integrate_on
from bsbandit_env.models.grid.kernels import ALPHA, BETA, GAIN, SEEN, GridStats
from bsbandit_env.models.posterior import MEAN, NEWS, SD, Who
from bsbandit_env.support.arrays import Bools, Floats, Ints
from bsbandit_env.support.compiled import implements, inline, kernel, natural, subroutine
from bsbandit_env.support.streams import Key, derive, uniform_at

# The rows of `work`. By context: a point's events, and the patients who outlived it. By table: its posterior weight.
# By code: an outcome's chance, and that times the mean after it. By point: the mean payoff from there on.
EVENTS, PASSED, WEIGHTS, CHANCES, AFTER, _TAILS, WORK = range(7)


class Tables(NamedTuple):
    """What all the episodes of a model share."""

    #: By table, arm and context.
    ratios: Floats
    log_weights: Floats
    #: `integrate`'s results by arm, point, state and table. A state has the events and the passes in each context as
    #: its digits in base `few`.
    known: Floats
    few: int
    nodes: Nodes


class FiniteStats(NamedTuple):
    n_arms: int
    #: The outcomes of all contexts together.
    pooled: GridStats
    arrivals: Arrivals
    tables: Tables
    #: By row, context, arm and code.
    counts: NDArray[np.int32]
    #: `integrate`'s results by row, arm, point and table.
    integrals: Floats
    #: By row, arm and point, whether those are out of date.
    stale: Bools
    work: Floats
    #: By row, room for the nodes of one integral.
    room: Floats


keeps_arrivals(FiniteStats)


@implements(posterior.clear, FiniteStats)
def _clear(stats: FiniteStats, row: int) -> None:
    posterior.clear(stats.pooled, row)
    fill(stats.counts[row], 0)
    fill(stats.stale[row], True)


@inline
def _mark_stale(stats: FiniteStats, row: int, arm: int, before: int, after: int) -> None:
    """For a patient whose code has changed."""
    for j in range(min(before, after) >> 1, (max(before, after) + 1) >> 1):
        stats.stale[row, arm, j] = True


@implements(posterior.amend_patient, FiniteStats)
def _amend_patient(
    stats: FiniteStats, row: int, who: Who, arm: int, mark: float, shown: tuple[float, bool, bool]
) -> tuple[float, float]:
    """The mark is the outcome's code."""
    context = stats.arrivals.contexts[row, FIRST + who.number]
    code, until = posterior.amend(stats.pooled, row, arm, mark, shown[0], shown[1])
    if mark >= 0:
        stats.counts[row, context, arm, int(mark)] -= 1
    stats.counts[row, context, arm, int(code)] += 1
    _mark_stale(stats, row, arm, max(int(mark), 0), int(code))
    return code, until


@implements(posterior.record_patient, FiniteStats)
def _record_patient(stats: FiniteStats, row: int, who: Who, arm: int, time: float, censored: bool) -> None:
    code = finite.code_of(stats.pooled, arm, time, censored)
    posterior.record(stats.pooled, row, arm, time, censored, 1)
    stats.counts[row, stats.arrivals.contexts[row, FIRST + who.number], arm, code] += 1
    _mark_stale(stats, row, arm, 0, code)


@implements(posterior.encode, FiniteStats)
def _encode(stats: FiniteStats, row: int, out: Floats, at: int, horizon: int) -> None:
    for context in range(stats.counts.shape[1]):
        for arm in range(stats.n_arms):
            for code in range(2 * stats.pooled.tables.sizes[arm] + 1):
                out[row, natural(at)] = stats.counts[row, context, arm, code] * stats.pooled.tables.per_pull
                at += 1


@inline
def _step_back(stats: FiniteStats, row: int, arm: int, j: int) -> None:
    """Move EVENTS and PASSED to point j, from the point after it or, at the last point, from nothing."""
    work = stats.work
    taught = j < stats.pooled.tables.sizes[arm]
    last = j + 1 >= stats.pooled.tables.sizes[arm]
    for z in range(stats.counts.shape[1]):
        later = 0.0 if last else work[row, PASSED, z] + work[row, EVENTS, z]
        work[row, PASSED, z] = later + stats.counts[row, z, arm, 2 * j + 2] if taught else 0.0
        work[row, EVENTS, z] = stats.counts[row, z, arm, 2 * j + 1] if taught else 0.0


@inline
def _hazard(stats: FiniteStats, row: int, arm: int, j: int, table: int) -> Hazard:
    """That of the point whose EVENTS and PASSED are in `work`."""
    points = stats.pooled.tables.points
    ratios = stats.tables.ratios[table, arm]
    b = points[arm, j, BETA]
    for z in range(ratios.size):
        b += ratios[z] * stats.work[row, PASSED, z]
    return Hazard(points[arm, j, ALPHA], b, stats.work[row, EVENTS], ratios)


@subroutine
def _integrate(stats: FiniteStats, row: int, arm: int, j: int, table: int, out: Floats) -> None:
    """That hazard's integrals."""
    hazard = _hazard(stats, row, arm, j, table)
    nodes = stats.tables.nodes
    if not integrate_on(nodes, nodes.rows[table, arm], hazard, stats.room[row], out):
        integrate(hazard, out)


@inline
def _known_state(stats: FiniteStats, row: int) -> int:
    """The place in `known` of the EVENTS and PASSED in `work`, or -1."""
    state = 0
    for z in range(stats.counts.shape[1]):
        for kind in (EVENTS, PASSED):
            if stats.work[row, kind, z] >= stats.tables.few:
                return -1
            state = state * stats.tables.few + int(stats.work[row, kind, z])
    return state


@kernel
def fill_known(stats: FiniteStats) -> None:
    """Compute `tables.known`, with the first row's `work`."""
    known = stats.tables.known
    for state in range(known.shape[2]):
        digits = state
        for z in range(stats.counts.shape[1] - 1, -1, -1):
            for kind in (PASSED, EVENTS):
                stats.work[0, kind, z] = digits % stats.tables.few
                digits //= stats.tables.few
        for arm in range(stats.n_arms):
            for j in range(stats.pooled.tables.spans[arm]):
                for table in range(known.shape[3]):
                    _integrate(stats, 0, arm, j, table, known[arm, j, state, table])


@subroutine
def _update(stats: FiniteStats, row: int) -> None:
    """Integrate the stale points, and weigh each table by its prior weight times the product of their evidences."""
    integrals = stats.integrals
    work = stats.work
    n_tables = integrals.shape[3]
    for table in range(n_tables):
        work[row, WEIGHTS, table] = stats.tables.log_weights[table]
    for arm in range(stats.n_arms):
        for j in range(stats.pooled.tables.spans[arm] - 1, -1, -1):
            _step_back(stats, row, arm, j)
            if stats.stale[row, arm, j]:
                stats.stale[row, arm, j] = False
                state = _known_state(stats, row)
                for table in range(n_tables):
                    if state < 0:
                        _integrate(stats, row, arm, j, table, integrals[row, arm, j, table])
                    else:
                        for i in range(integrals.shape[4]):
                            integrals[row, arm, j, table, i] = stats.tables.known[arm, j, state, table, i]
            for table in range(n_tables):
                work[row, WEIGHTS, table] += integrals[row, arm, j, table, 0] - integrals[row, arm, j, 0, 0]
    top = -math.inf
    for table in range(n_tables):
        top = max(top, work[row, WEIGHTS, table])
    total = 0.0
    for table in range(n_tables):
        work[row, WEIGHTS, table] = math.exp(work[row, WEIGHTS, table] - top)
        total += work[row, WEIGHTS, table]
    for table in range(n_tables):
        work[row, WEIGHTS, table] /= total


@inline
def _moments_given(stats: FiniteStats, row: int, arm: int, context: int, table: int) -> tuple[float, float]:
    """The mean and variance of M_0, where M_j = gain_j + W_j M_(j+1) and W_j = V_j^r. _TAILS gets each E[M_j]."""
    points = stats.pooled.tables.points
    span = stats.pooled.tables.spans[arm]
    mean = points[arm, span, GAIN]
    variance = 0.0
    stats.work[row, _TAILS, span] = mean
    for j in range(span - 1, -1, -1):
        fails = stats.integrals[row, arm, j, table, 2 * context + 1]
        spread = max(stats.integrals[row, arm, j, table, 2 * context + 2] - fails * fails, 0.0)
        variance = ((1 - fails) ** 2 + spread) * variance + spread * mean * mean
        mean = points[arm, j, GAIN] + (1 - fails) * mean
        stats.work[row, _TAILS, j] = mean
    return mean, variance


@inline
def _add_outcomes(stats: FiniteStats, row: int, arm: int, context: int, table: int) -> None:
    """Add one table's part to CHANCES and AFTER. With G_j = P(C >= time_j) and products over the points before j:

        P(code 2j) = product of E[W] * (G_(j-1) - G_j)          P(event at j) = product of E[W] * E[1 - W_j] * G_j

    Outliving a point moves its mean survival to E[W^2] / E[W], and an event to E[W (1 - W)] / E[1 - W].
    """
    points = stats.pooled.tables.points
    work = stats.work
    size = stats.pooled.tables.sizes[arm]
    level = work[row, WEIGHTS, table]
    level_after = 1.0
    paid = 0.0
    seen = 1.0
    for j in range(size + 1):
        still_seen = points[arm, j, SEEN] if j < size else 0.0
        work[row, CHANCES, 2 * j] += level * (seen - still_seen)
        work[row, AFTER, 2 * j] += level * (seen - still_seen) * (paid + level_after * work[row, _TAILS, j])
        if j == size:
            break
        seen = still_seen
        paid += level_after * points[arm, j, GAIN]
        fails = stats.integrals[row, arm, j, table, 2 * context + 1]
        one_of_two = max(fails - stats.integrals[row, arm, j, table, 2 * context + 2], 0.0)
        work[row, CHANCES, 2 * j + 1] += level * seen * fails
        rest = level_after * one_of_two * work[row, _TAILS, j + 1]
        work[row, AFTER, 2 * j + 1] += level * seen * (fails * paid + rest)
        survival = max(1 - fails, 1e-300)
        level *= survival
        level_after *= max(1 - one_of_two / survival, 0.0)


@subroutine
def _forecast(stats: FiniteStats, row: int, arm: int, context: int) -> tuple[float, float]:
    """The mean and variance of an arm's mean payoff in a context. It fills in CHANCES and AFTER."""
    for code in range(2 * stats.pooled.tables.sizes[arm] + 1):
        stats.work[row, CHANCES, code] = 0.0
        stats.work[row, AFTER, code] = 0.0
    total = 0.0
    mean = 0.0
    variance = 0.0
    for table in range(stats.integrals.shape[3]):
        weight = stats.work[row, WEIGHTS, table]
        if weight > 0:
            own_mean, own_variance = _moments_given(stats, row, arm, context, table)
            _add_outcomes(stats, row, arm, context, table)
            total += weight
            apart = own_mean - mean
            mean += weight / total * apart
            variance += weight * (own_variance + apart * (own_mean - mean))
    return mean, max(variance, 0.0)


@subroutine
def _update_row(stats: FiniteStats, row: int, moments: Floats) -> None:
    """Bring a row's posterior up to date, and write its moments for the arriving patient."""
    _update(stats, row)
    for arm in range(stats.n_arms):
        mean, variance = _forecast(stats, row, arm, posterior.arriving(stats, row))
        news = 0.0
        for code in range(2 * stats.pooled.tables.sizes[arm] + 1):
            chance = stats.work[row, CHANCES, code]
            if chance > 1e-100:
                news += (stats.work[row, AFTER, code] - chance * mean) ** 2 / chance
        moments[row, arm, MEAN] = mean
        moments[row, arm, SD] = math.sqrt(variance)
        moments[row, arm, NEWS] = min(news, variance)


@implements(posterior.refresh_arriving, FiniteStats)
def _refresh_arriving(stats: FiniteStats, row: int, moments: Floats) -> None:
    _update_row(stats, row, moments)


@implements(posterior.draw_means, FiniteStats)
def _draw_means(stats: FiniteStats, row: int, key: Key, out: Floats) -> None:
    """Draw a table by its weight and each V_j given it, and sum M_j = gain_j + V_j^r M_(j+1)."""
    points = stats.pooled.tables.points
    table = 0
    left = uniform_at(key, stats.n_arms) - stats.work[row, WEIGHTS, 0]
    while left > 0 and table + 1 < stats.integrals.shape[3]:
        table += 1
        left -= stats.work[row, WEIGHTS, table]
    for arm in range(stats.n_arms):
        ratio = stats.tables.ratios[table, arm, posterior.arriving(stats, row)]
        span = stats.pooled.tables.spans[arm]
        mean = points[arm, span, GAIN]
        for j in range(span - 1, -1, -1):
            _step_back(stats, row, arm, j)
            hazard = _hazard(stats, row, arm, j, table)
            survival = draw_survival(hazard, stats.integrals[row, arm, j, table, 0], derive(derive(key, arm), j))
            mean = points[arm, j, GAIN] + survival**ratio * mean
        out[row, arm] = mean


@kernel
def fill_by_table(stats: FiniteStats, out: Floats) -> None:
    """By table, row and arm, the MEAN and SD for the arriving patient."""
    for row in range(out.shape[1]):
        for table in range(out.shape[0]):
            for arm in range(stats.n_arms):
                mean, variance = _moments_given(stats, row, arm, posterior.arriving(stats, row), table)
                out[table, row, arm, MEAN] = mean
                out[table, row, arm, SD] = math.sqrt(variance)


@kernel
def fill_forecasts(stats: FiniteStats, slots: Ints, means: Floats, chances: Floats) -> None:
    """By row and context, each arm's mean and each outcome's chance. `slots[arm, code]` is its place, or -1."""
    for row in range(means.shape[0]):
        _update(stats, row)
        for context in range(means.shape[1]):
            for arm in range(stats.n_arms):
                means[row, context, arm] = _forecast(stats, row, arm, context)[0]
                for code in range(slots.shape[1]):
                    if slots[arm, code] >= 0:
                        chances[row, context, slots[arm, code]] = stats.work[row, CHANCES, code]
