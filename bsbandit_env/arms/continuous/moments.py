"""The posterior moments of a mean payoff in continuous time, integrated backwards over a mesh.

A mesh is an array with a row for each interval of time. Inside an interval the hazard is continuous, and its right
edge may have a Beta hazard of its own. The prior has the hazard rate a(t) and the strength b(t), which is its beta(t).
With Y(t) observations still at risk, the posterior has the rate a * b / (b + Y) and the strength b + Y (Walker and
Muliere, 1997, Theorem 4). With k = 1 / (strength + 1) and the payoff's weight w, `hazard.through` becomes

    -mean' = w - rate * mean
    -variance' = rate * (k * mean^2 - (2 - k) * variance)
    -news' = rate * (P(C >= t) * k^2 * mean^2 - (3 - 2k) * news)

A place in an interval is given as u, the share of it that lies to the left.
"""

import math
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np

from bsbandit_env.arms.hazard import through, updated
from bsbandit_env.support.arrays import Bools, Floats
from bsbandit_env.support.compiled import GENERIC, implements, inline, kernel, natural, subroutine

# The columns of a mesh. First the interval's edges.
LEFT, RIGHT = range(2)
# At its right edge: the Beta hazard, P(C >= t), and the edge's place among the edges that have a hazard.
ALPHA, BETA, HAZARD, SURVIVAL, SEEN, ATOM = range(2, 8)
# Upper bounds on the rate and the strength inside it.
TOP_RATE, TOP_STRENGTH = range(8, 10)
# The prior's moments at its left edge. A last row holds those of what lies beyond the mesh.
TAIL_MEAN, TAIL_VARIANCE, TAIL_NEWS = range(10, 13)
# The coefficients of four polynomials in u: a, b, w and P(C >= t). RATE and GAIN are per unit of u, not of time.
TERMS = 6
RATE, STRENGTH, GAIN, VISIBLE, COLUMNS = range(13, 13 + 5 * TERMS, TERMS)

# Three-stage Radau IIA (Hairer and Wanner, section IV.5): far in a tail the equations are stiff.
_STAGES = np.array([0.4 - math.sqrt(0.06), 0.4 + math.sqrt(0.06), 1.0])
_POWERS = np.vander(_STAGES, 3, increasing=True)
_SLOPES = _POWERS @ np.linalg.inv(_POWERS * _STAGES[:, None] / np.arange(1, 4))
_SLOPE_SUMS = _SLOPES.sum(axis=1)

#: A function's values at three places.
Triple: TypeAlias = tuple[float, float, float]


class Sample(NamedTuple):
    """One arm's observations, sorted by time, with events before the censorings that they tie with."""

    times: Floats
    censored: Bools


class Moments(NamedTuple):
    """Those of the mean payoff that is still to come at some time, as in `hazard.Tail`."""

    mean: float
    variance: float
    news: float


class Step(NamedTuple):
    """The three equations on one step, at its three stages, each as y' = source - decay * y.

    The mean has the source `gain` and the decay `rate`. The others' sources are their weights times the mean squared.
    """

    gain: Triple
    rate: Triple
    variance_weight: Triple
    variance_decay: Triple
    news_weight: Triple
    news_decay: Triple


#: What is carried back through time: `Moments`, or anything else that implements the next two functions.
State = TypeVar("State")


def step_back(state: State, step: Step) -> State:
    """The state at the start of a step, from that at its end."""
    raise NotImplementedError(GENERIC)


def past_hazard(state: State, seen: float, posterior: Triple) -> State:
    """The state before a Beta hazard, whose `posterior` is what `hazard.updated` gives, from that after it."""
    raise NotImplementedError(GENERIC)


@inline
def value_at(intervals: Floats, j: int, column: int, u: float) -> float:
    """The polynomial of interval j whose coefficients start at `column`, at u. It is never below 0."""
    total = intervals[j, column + TERMS - 1]
    for power in range(TERMS - 2, -1, -1):
        total = total * u + intervals[j, column + power]
    return max(total, 0.0)


@inline
def tail_at(intervals: Floats, j: int) -> Moments:
    """The prior's moments at the left edge of interval j."""
    return Moments(intervals[j, TAIL_MEAN], intervals[j, TAIL_VARIANCE], intervals[j, TAIL_NEWS])


@inline
def share_of(intervals: Floats, j: int, time: float) -> float:
    """u = (time - left) / (right - left), in interval j."""
    left = intervals[j, LEFT]
    return (time - left) / (intervals[j, RIGHT] - left)  # type: ignore[no-any-return]


@inline
def radau_step(start: float, source: Triple, decay: Triple) -> Triple:
    """The solution of y' = source - decay * y with y(0) = start, at the three stages, of which the last is 1.

    It solves (S + diag(decay)) y = source + S 1 start, where S gives the slopes of the collocation polynomial.
    """
    s = _SLOPES
    right0 = source[0] + _SLOPE_SUMS[0] * start
    right1 = source[1] + _SLOPE_SUMS[1] * start
    right2 = source[2] + _SLOPE_SUMS[2] * start
    # Eliminating y0 leaves [[a, b], [c, d]] (y1, y2) = (right1, right2).
    inverse_pivot = 1 / (s[0, 0] + decay[0])
    factor1 = s[1, 0] * inverse_pivot
    factor2 = s[2, 0] * inverse_pivot
    a = s[1, 1] + decay[1] - factor1 * s[0, 1]
    b = s[1, 2] - factor1 * s[0, 2]
    c = s[2, 1] - factor2 * s[0, 1]
    d = s[2, 2] + decay[2] - factor2 * s[0, 2]
    right1 -= factor1 * right0
    right2 -= factor2 * right0
    inverse_determinant = 1 / (a * d - b * c)
    y1 = (right1 * d - b * right2) * inverse_determinant
    y2 = (a * right2 - c * right1) * inverse_determinant
    y0 = (right0 - s[0, 1] * y1 - s[0, 2] * y2) * inverse_pivot
    return y0, y1, y2


@inline
def _coefficients(intervals: Floats, j: int, u: float, width: float, at_risk: int) -> tuple[float, float, float, float]:
    """The posterior's rate, k, w and P(C >= t) at u. The rate and w are per step of this `width`."""
    rate = width * value_at(intervals, j, RATE, u)
    strength = value_at(intervals, j, STRENGTH, u)
    if at_risk:
        rate *= strength / (strength + at_risk)
    k = 1 / (strength + at_risk + 1)
    return rate, k, width * value_at(intervals, j, GAIN, u), value_at(intervals, j, VISIBLE, u)


@inline
def _step(intervals: Floats, j: int, low: float, high: float, at_risk: int) -> Step:
    """The equations at the top of this file, from u = `high` back to `low`."""
    width = high - low
    rate0, k0, w0, visible0 = _coefficients(intervals, j, high - _STAGES[0] * width, width, at_risk)
    rate1, k1, w1, visible1 = _coefficients(intervals, j, high - _STAGES[1] * width, width, at_risk)
    rate2, k2, w2, visible2 = _coefficients(intervals, j, low, width, at_risk)
    return Step(
        (w0, w1, w2),
        (rate0, rate1, rate2),
        (rate0 * k0, rate1 * k1, rate2 * k2),
        (rate0 * (2 - k0), rate1 * (2 - k1), rate2 * (2 - k2)),
        (rate0 * k0 * k0 * visible0, rate1 * k1 * k1 * visible1, rate2 * k2 * k2 * visible2),
        (rate0 * (3 - 2 * k0), rate1 * (3 - 2 * k1), rate2 * (3 - 2 * k2)),
    )


@inline
def product(first: Triple, second: Triple) -> Triple:
    """The product of two functions."""
    return first[0] * second[0], first[1] * second[1], first[2] * second[2]


@implements(step_back, Moments)
def _moments_step_back(after: Moments, step: Step) -> Moments:
    mean = radau_step(after.mean, step.gain, step.rate)
    variance = radau_step(after.variance, product(product(step.variance_weight, mean), mean), step.variance_decay)[2]
    news = radau_step(after.news, product(product(step.news_weight, mean), mean), step.news_decay)[2]
    return Moments(mean[2], max(variance, 0.0), max(news, 0.0))


@implements(past_hazard, Moments)
def _moments_past_hazard(after: Moments, seen: float, posterior: Triple) -> Moments:
    hazard, survival, total = posterior
    return Moments(*through(0.0, seen, hazard, survival, total, (after.mean, after.variance, after.news)))


@subroutine
def _across(state: State, intervals: Floats, j: int, low: float, high: float, at_risk: int) -> State:
    """The state at u = `low` in interval j, from that at u = `high`."""
    return step_back(state, _step(intervals, j, low, high, at_risk))


@inline
def _through_edge(state: State, intervals: Floats, j: int, events: int, passed: int) -> State:
    """The state before the right edge of interval j, whose hazard is Beta(alpha + events, beta + passed)."""
    if events == 0 and intervals[j, HAZARD] == 0:
        return state
    alpha = intervals[j, ALPHA]
    posterior = updated(alpha, intervals[j, BETA], intervals[j, HAZARD], intervals[j, SURVIVAL], events, passed)
    return past_hazard(state, intervals[j, SEEN], posterior)


@kernel
def fill_tails(intervals: Floats, variance_cut: float) -> None:
    """Complete the TAIL columns, given those of the last row. Hazards past the time `variance_cut` add no variance."""
    tail = tail_at(intervals, len(intervals) - 1)
    for j in range(len(intervals) - 2, -1, -1):
        tail = _across(_through_edge(tail, intervals, j, 0, 0), intervals, j, 0.0, 1.0, 0)
        if intervals[j, LEFT] >= variance_cut:
            tail = Moments(tail.mean, 0.0, 0.0)
        intervals[j, TAIL_MEAN], intervals[j, TAIL_VARIANCE], intervals[j, TAIL_NEWS] = tail


@inline
def count_sorted_to(seen: Sample, time: float, censored: bool) -> int:
    """How many observations sort no later than this one."""
    low = 0
    high = seen.times.size
    while low < high:
        middle = natural((low + high) >> 1)
        tied = seen.times[middle] == time
        later = (seen.times[middle] > time) | (tied & seen.censored[middle] & (not censored))
        low = low if later else middle + 1
        high = middle if later else high
    return low


@inline
def _count_before(seen: Sample, end: int, time: float) -> tuple[int, int]:
    """Of the first `end` observations, how many are earlier than `time`, and how many are events at it."""
    events = 0
    while end and seen.times[end - 1] >= time:
        end -= 1
        events += seen.times[end] == time and not seen.censored[end]
    return end, events


@inline
def _interval_of(intervals: Floats, time: float) -> int:
    """The first interval whose right edge is not before `time`, or else the last."""
    j = 0
    span = len(intervals) - 1
    while span > 1:
        half = span >> 1
        j += half * (intervals[j + half - 1, RIGHT] < time)
        span -= half
    return j


@subroutine
def integrate(state: State, intervals: Floats, seen: Sample, beyond: int) -> State:
    """The state at the start of some intervals, from that at their end.

    `seen` holds the observations that fall in them, and `beyond` more outlive them. At a time that Y observations
    outlive, d events add a Beta(d, b + Y) hazard.
    """
    size = seen.times.size + beyond
    earlier = seen.times.size  # observations that the integration has yet to reach
    for j in range(len(intervals) - 1, -1, -1):
        earlier, events = _count_before(seen, earlier, intervals[j, RIGHT])
        state = _through_edge(state, intervals, j, events, size - earlier - events)
        high = 1.0
        while earlier and seen.times[earlier - 1] > intervals[j, LEFT]:
            time = seen.times[earlier - 1]
            low = share_of(intervals, j, time)
            state = _across(state, intervals, j, low, high, size - earlier)
            earlier, events = _count_before(seen, earlier, time)
            if events:
                strength = value_at(intervals, j, STRENGTH, low)
                posterior = updated(0.0, strength, 0.0, 1.0, events, size - earlier - events)
                state = past_hazard(state, value_at(intervals, j, VISIBLE, low), posterior)
            high = low
        state = _across(state, intervals, j, 0.0, high, size - earlier)
    return state


@subroutine
def posterior_moments(intervals: Floats, seen: Sample) -> Moments:
    """The moments at the start of a mesh after these observations. Past the last of them they are the prior's."""
    size = seen.times.size
    if size == 0:
        return tail_at(intervals, 0)
    end = _interval_of(intervals, seen.times[size - 1]) + 1
    return integrate(tail_at(intervals, end), intervals[:end], seen, 0)
