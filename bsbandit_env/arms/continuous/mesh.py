"""Tabulating an arm as a mesh: intervals so short that polynomials stand for its hazard rate, strength and weights.

`moments` names the columns.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.polynomial import legendre, polynomial
from scipy import special

from bsbandit_env.arms.continuous import moments
from bsbandit_env.arms.process import Hazards
from bsbandit_env.distributions.laws import Law
from bsbandit_env.distributions.study import Study
from bsbandit_env.support.arrays import Floats, Ints
from bsbandit_env.support.limits import MAX_POSTERIOR_GRID, TooLargeError


class AtNodes(NamedTuple):
    """An arm on some intervals, with a row for each.

    Attributes:
        rate: The hazard rate at the nodes, times the interval's width.
        strength: The strength at the nodes.
        missed: A measure of the hazard that the nodes do not show.
    """

    rate: Floats
    strength: Floats
    missed: Floats


#: An arm, as a function of the left and right edges of intervals.
Evaluator: TypeAlias = Callable[[Floats, Floats], AtNodes]

#: The hazard that an interval may hold. Moments are then within about step^5 / 100, relatively.
STEP = 0.1
FINE_STEP = 0.03

_GAUSS_NODES, _GAUSS_WEIGHTS = legendre.leggauss(moments.TERMS)
NODES = (_GAUSS_NODES + 1) / 2
WEIGHTS = _GAUSS_WEIGHTS / 2
_DEGREES = np.arange(moments.TERMS)
# Values at the nodes, times one of these, give their polynomial's coefficients; its last Legendre coefficient; and
# its integrals from 0 to each node.
TO_POWERS = np.linalg.inv(polynomial.polyvander(NODES, moments.TERMS - 1)).T
_TO_LAST_LEGENDRE = np.linalg.inv(legendre.legvander(_GAUSS_NODES, moments.TERMS - 1))[-1]
_TO_INTEGRALS = TO_POWERS @ (NODES[:, None] ** (_DEGREES + 1) / (_DEGREES + 1)).T
# A polynomial lies below the largest of its Bernstein coefficients.
_TO_BERNSTEIN = special.comb(_DEGREES, _DEGREES[:, None]) / special.comb(moments.TERMS - 1, _DEGREES[:, None])
_CHUNK = 100_000  # intervals evaluated at once
_MOST_SPLITS = 50_000  # where scipy's own functions are noisy, no interval is ever smooth


def nodes(left: Floats, right: Floats) -> Floats:
    """The times of the Gauss nodes, with a row for each interval."""
    return left[:, None] + (right - left)[:, None] * NODES


def landmarks(law: Law, end: float) -> Floats:
    """Times up to `end` that a mesh must have as edges if it is to notice the shape of this law."""
    if law.discrete:
        return law.breaks(end)
    tails = np.array([1e-12, 1e-4, 0.05])
    early = law.quantiles(tails)
    late = law.quantiles(np.append(tails, 0.5), upper=True)
    return np.concatenate([[law.low, law.high], early, late, law.stated_jumps])


def coefficients(values: Floats) -> Floats:
    """Those of the polynomial through each row of values at the nodes."""
    # Taking the first value out keeps a constant exact.
    found: Floats = (values - values[:, :1]) @ TO_POWERS
    found[:, 0] += values[:, 0]
    return found


def _roughness(values: Floats) -> Floats:
    return np.asarray(np.abs(values @ _TO_LAST_LEGENDRE))


def _fit(left: Floats, right: Floats, arm: Evaluator, study: Study, scale: float) -> tuple[Floats, Floats]:
    """Intervals with their polynomials, and how far from smooth each is."""
    times = nodes(left, right)
    width = right - left
    rate, strength, missed = arm(left, right)
    weight = study.weight(times)
    visible = study.reaches(times)

    intervals = np.zeros((left.size, moments.COLUMNS))
    intervals[:, moments.LEFT] = left
    intervals[:, moments.RIGHT] = right
    fitted = {moments.RATE: rate, moments.STRENGTH: strength, moments.GAIN: weight, moments.VISIBLE: visible}
    for column, values in fitted.items():
        intervals[:, column : column + moments.TERMS] = coefficients(values)
    intervals[:, moments.GAIN : moments.VISIBLE] *= width[:, None]

    hazard = rate @ WEIGHTS
    # The shape of survival across the interval, softened where it holds much hazard: the step's limit sees to those.
    alive = np.exp(-(rate @ _TO_INTEGRALS) / (0.5 + 5 * hazard[:, None]))
    roughness = [
        np.maximum(_roughness(rate), missed) / (1 + hazard),
        _roughness(strength) / (1 + strength.min(axis=1)) * np.minimum(10 * hazard, 1),
        _roughness(weight * alive) * width / np.maximum(scale + width * weight.max(axis=1), 1e-300),
        _roughness(visible) * np.minimum(hazard, 1),
    ]
    return intervals, np.max(roughness, axis=0)


def interval_hazards(intervals: Floats) -> Floats:
    """The integral of each interval's hazard rate."""
    return intervals[:, moments.RATE : moments.STRENGTH] @ (1 / (_DEGREES + 1))


def _first_edges(knots: Floats, study: Study) -> Floats:
    """The arm's knots, with those of the study that lie among them."""
    end = knots.max()
    if study.censoring:
        knots = np.append(knots, landmarks(study.censoring, min(end, study.last_seen)))
    knots = np.append(knots, [0.0, study.last_seen, study.limit])
    edges = np.unique(knots[knots <= end])
    if edges.size > MAX_POSTERIOR_GRID // 4:
        raise TooLargeError(
            f"the arm has {edges.size:,} distinct times, and the limit is {MAX_POSTERIOR_GRID // 4:,}; round them"
        )
    return edges


def _too_coarse(intervals: Floats, roughness: Floats, step: float) -> Ints:
    """The indices of the intervals that have to be split, and can be."""
    hazard = interval_hazards(intervals)
    # The deeper into a tail an interval lies, the less it matters, whatever is observed later.
    slack = 1 + (np.cumsum(hazard) - hazard) / 3
    coarse = (hazard > step * slack) | (roughness > step**5 / 3000 * slack**2)
    right = intervals[:, moments.RIGHT]
    return np.flatnonzero(coarse & (right - intervals[:, moments.LEFT] > 1e-10 * right + 1e-290))


def _middles(left: Floats, right: Floats, origin: float) -> Floats:
    """Where to split: halfway, but on a logarithmic scale where the edges are unequally far from `origin`."""
    lopsided = (left > origin) & (right - origin > 4 * (left - origin))
    geometric = origin + np.sqrt(abs(left - origin)) * np.sqrt(abs(right - origin))
    return np.where(lopsided, geometric, (left + right) / 2)


def refine(knots: Floats, arm: Evaluator, study: Study, scale: float, step: float, origin: float = 0.0) -> Floats:
    """Split intervals until polynomials fit the arm on each.

    Args:
        knots: Times that must be edges. The last ends the mesh.
        arm: Gives the hazard rate and the strength.
        study: Gives the weight and the chance of being seen.
        scale: A typical lifetime.
        step: The hazard that an interval may hold.
        origin: A time at which the hazard rate may be infinite.

    Returns:
        The intervals, the first being one of no width for the time 0. Their edges have no hazards yet.

    Raises:
        TooLargeError: If there are too many knots.
    """
    edges = _first_edges(knots, study)
    if study.dropout:
        scale = min(scale, study.dropout.median or scale)
    scale = min(scale, study.limit)

    def fit(left: Floats, right: Floats) -> tuple[Floats, Floats]:
        chunks = [slice(start, start + _CHUNK) for start in range(0, left.size, _CHUNK)]
        parts = [_fit(left[chunk], right[chunk], arm, study, scale) for chunk in chunks]
        return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])

    intervals, roughness = fit(np.append(0.0, edges[:-1]), edges)
    while len(intervals) < edges.size + _MOST_SPLITS:
        split = _too_coarse(intervals, roughness, step)
        if not split.size:
            break
        left = intervals[split, moments.LEFT]
        right = intervals[split, moments.RIGHT]
        middle = _middles(left, right, origin)
        halves, of_halves = fit(np.append(left, middle), np.append(middle, right))
        intervals[split] = halves[: split.size]
        roughness[split] = of_halves[: split.size]
        intervals = np.insert(intervals, split + 1, halves[split.size :], axis=0)
        roughness = np.insert(roughness, split + 1, of_halves[split.size :])

    for column, top in ((moments.RATE, moments.TOP_RATE), (moments.STRENGTH, moments.TOP_STRENGTH)):
        intervals[:, top] = (intervals[:, column : column + moments.TERMS] @ _TO_BERNSTEIN).max(axis=1)
    intervals[:, moments.TOP_STRENGTH] = np.maximum(intervals[:, moments.TOP_STRENGTH], 1e-200)
    intervals[:, moments.SURVIVAL] = 1.0
    intervals[:, moments.SEEN] = study.reaches(intervals[:, moments.RIGHT])
    return intervals


def finish(intervals: Floats, atoms: Hazards, beyond: float = 0.0, variance_cut: float = math.inf) -> Floats:
    """Complete a mesh.

    Args:
        intervals: As `refine` gave them.
        atoms: The hazards at some of their edges.
        beyond: The mean payoff still to come for a lifetime that outlives the last.
        variance_cut: Hazards past this time add no variance.

    Returns:
        The intervals with their moments, and a last row for what lies beyond.
    """
    at = np.searchsorted(intervals[:, moments.RIGHT], atoms.times)
    intervals[at, moments.ALPHA : moments.SURVIVAL + 1] = np.column_stack(atoms[1:])
    intervals[at, moments.ATOM] = np.arange(at.size)
    last = np.zeros(moments.COLUMNS)
    last[[moments.LEFT, moments.RIGHT]] = intervals[-1, moments.RIGHT]
    last[moments.TAIL_MEAN] = beyond
    mesh = np.vstack([intervals, last])
    moments.fill_tails(mesh, variance_cut)
    return mesh


def polynomial_at(mesh: Floats, column: int, j: Ints, u: Floats, integral: bool = False) -> Floats:
    """One of the polynomials of the intervals `j` at the places `u`, or its integral up to them."""
    total = np.zeros(np.broadcast_shapes(j.shape, u.shape))
    for power in _DEGREES[::-1]:
        total = total * u + mesh[j, column + power] / (power + 1 if integral else 1)
    return np.asarray(np.maximum(total * u if integral else total, 0.0))


def locate(mesh: Floats, t: Floats) -> tuple[Ints, Floats]:
    """The interval that holds each time from 0 to the mesh's end, and the time's place u in it."""
    j = np.searchsorted(mesh[:-1, moments.RIGHT], t)
    left = mesh[j, moments.LEFT]
    width = mesh[j, moments.RIGHT] - left
    return j, np.divide(t - left, width, out=np.ones(t.shape), where=width > 0)


def pieces(mesh: Floats, edges: Floats) -> tuple[Ints, Floats, Floats]:
    """The interval of the piece that ends at each of some edges, which include the mesh's, and its two ends there."""
    j, high = locate(mesh, edges)
    continues = np.append(False, j[1:] == j[:-1])
    return j, np.where(continues, np.append(0.0, high[:-1]), 0.0), high


def log_survival(mesh: Floats, t: Floats) -> Floats:
    """log P(X > t) = the sum of log(1 - hazard) over edges up to t, less the integral of the hazard rate."""
    with np.errstate(divide="ignore"):
        at_edges = np.log(mesh[:-1, moments.SURVIVAL])
    at_left = np.append(0.0, np.cumsum(at_edges - interval_hazards(mesh[:-1])))
    j, u = locate(mesh, t)
    inside = at_left[j] - polynomial_at(mesh, moments.RATE, j, u, integral=True)
    return np.asarray(np.where(t == mesh[j, moments.RIGHT], at_left[j + 1], inside))
