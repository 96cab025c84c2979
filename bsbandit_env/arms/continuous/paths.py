"""Sample paths of a beta-Stacy process on a mesh.

The jumps of a path come in rounds (see `jumps`). Round n holds the jumps at which lifetime n is the first that would
end, so that lifetime needs no later round, and lifetimes and their ties are exact.

A whole path takes many rounds as they are. The remainder is replaced by equal jumps and a drift with the same first
three moments, so the mean and covariance of F are exact. Nothing is stored: a key gives the same path each time.
"""

import math
from typing import NamedTuple

import numpy as np

from bsbandit_env.arms.continuous import moments
from bsbandit_env.arms.continuous.jumps import Remainder, next_jump, next_stand_in, rounds_of, stand_in, start_at
from bsbandit_env.arms.continuous.moments import Sample, Triple, share_of, value_at
from bsbandit_env.arms.hazard import draw_survival
from bsbandit_env.distributions.curves import Curve
from bsbandit_env.support.arrays import Floats
from bsbandit_env.support.compiled import inline, kernel, subroutine
from bsbandit_env.support.streams import Key, beta, derive

_NODE = math.sqrt(0.15)  # three Gauss nodes on (0, 1) lie at 1/2 and this far to either side
_ENDED = 1e-18  # a path is traced until P(X > t) is below this

# The random streams of a piece: the rounds that lifetimes use, the other true rounds, the stand-ins, and the hazard
# at the events that end it.
SHARED, _OTHER, _STAND_INS, _EVENTS = range(4)


class Detail(NamedTuple):
    """How closely a path is followed.

    Attributes:
        depth: Rounds are taken as they are until the share exp(-depth) of the hazard is left, or ...
        jumps: ... until they bring this many jumps for a unit of hazard. Where the strength is more than 4 times
            this, only two moments of the remainder match.
        tolerance: A mean payoff is summed until the standard deviation of what is left is this share of it.
    """

    depth: float
    jumps: float
    tolerance: float


#: For true arms.
FINE = Detail(math.log(1e4), 4000.0, 1e-7)
#: For the posterior draws of a policy.
QUICK = Detail(math.log(10), 100.0, 1e-5)


class _Draw(NamedTuple):
    """Which path is drawn. The first `lifetimes` rounds are those that `draw_lifetimes` uses with the same key."""

    key: Key
    lifetimes: int
    detail: Detail


class _Piece(NamedTuple):
    """The part of interval j from u = `low` to `high`, inside which no observation falls.

    Attributes:
        at_risk: The observations that outlive it.
        number: Names its random streams.
    """

    j: int
    low: float
    high: float
    at_risk: int
    number: int


@inline
def stream(key: Key, piece: int, purpose: int) -> Key:
    """One of a piece's random streams. Those under `key` itself are taken: see `models.truth`."""
    return derive(~key, 4 * piece + purpose)


@inline
def time_at(intervals: Floats, j: int, u: float) -> float:
    """left + u * (right - left), in interval j."""
    left = intervals[j, moments.LEFT]
    right = intervals[j, moments.RIGHT]
    return min(left + u * (right - left), right)  # type: ignore[no-any-return]


@inline
def _area(values: Triple, x: float) -> float:
    """The integral from 0 to x of the parabola with these values at the Gauss nodes."""
    slope = (values[2] - values[0]) / (2 * _NODE)
    bend = (values[2] + values[0] - 2 * values[1]) / (2 * _NODE**2)
    y = x - 0.5
    return values[1] * x + slope * (y * y - 0.25) / 2 + bend * (y * y * y + 0.125) / 3


@inline
def _write_drop(knots: Floats, count: int, time: float, before: float, after: float) -> int:
    """Add the two (time, level) rows of a drop to the `count` so far, if they fit. Returns the new count."""
    if count + 2 <= len(knots):
        knots[count, 0] = time
        knots[count, 1] = before
        knots[count + 1, 0] = time
        knots[count + 1, 1] = after
    return count + 2


@inline
def _drift_and_gain(intervals: Floats, piece: _Piece, remainder: Remainder) -> tuple[Triple, Triple]:
    """At the piece's Gauss nodes: the drift d of the hazard, and w * exp(-integral of d). Both are per whole piece."""
    j = piece.j
    width = piece.high - piece.low
    u0 = piece.low + width * (0.5 - _NODE)
    u1 = piece.low + width * 0.5
    u2 = piece.low + width * (0.5 + _NODE)
    drift = (
        width * stand_in(intervals, j, u0, remainder)[2],
        width * stand_in(intervals, j, u1, remainder)[2],
        width * stand_in(intervals, j, u2, remainder)[2],
    )
    gain = (
        width * value_at(intervals, j, moments.GAIN, u0) * math.exp(-_area(drift, 0.5 - _NODE)),
        width * value_at(intervals, j, moments.GAIN, u1) * math.exp(-_area(drift, 0.5)),
        width * value_at(intervals, j, moments.GAIN, u2) * math.exp(-_area(drift, 0.5 + _NODE)),
    )
    return drift, gain


@subroutine
def _cross(
    intervals: Floats, piece: _Piece, draw: _Draw, level: float, knots: Floats, count: int
) -> tuple[float, float, int]:
    """Follow a path across a piece, where P(X > t) = level * exp(-integral of the drift) * product of (1 - h).

    Returns:
        The level at the piece's end, the integral of P(X > t) * w(t) across it, and the number of knots so far.
    """
    j, low, high, at_risk, number = piece
    top = intervals[j, moments.TOP_STRENGTH]
    first = float(at_risk)
    first_other = float(at_risk + draw.lifetimes)
    true_rounds = np.ceil((top + first + 1) * math.expm1(min(draw.detail.depth, draw.detail.jumps / top)))
    remainder = Remainder(max(first_other, first + true_rounds), draw.detail.jumps)
    shared_rounds = rounds_of(intervals, j, first, first_other)
    other_rounds = rounds_of(intervals, j, first_other, remainder.first)
    drift, gain = _drift_and_gain(intervals, piece, remainder)

    # The next jump of each of the three kinds. They are merged in order of time.
    shared = next_jump(intervals, j, shared_rounds, start_at(low, stream(draw.key, number, SHARED)), high)
    other = next_jump(intervals, j, other_rounds, start_at(low, stream(draw.key, number, _OTHER)), high)
    small = next_stand_in(intervals, j, remainder, start_at(low, stream(draw.key, number, _STAND_INS)), high)
    paid = 0.0
    gain_so_far = 0.0
    while level > 0:
        u = min(shared.u, other.u, small.u)
        if u >= high:
            break
        if u == shared.u:
            survival = shared.survival
            shared = next_jump(intervals, j, shared_rounds, shared, high)
        elif u == other.u:
            survival = other.survival
            other = next_jump(intervals, j, other_rounds, other, high)
        else:
            survival = small.survival
            small = next_stand_in(intervals, j, remainder, small, high)
        crossed = (u - low) / (high - low)
        gain_to_jump = _area(gain, crossed)
        paid += level * (gain_to_jump - gain_so_far)
        gain_so_far = gain_to_jump
        if len(knots):
            before = level * math.exp(-_area(drift, crossed))
            count = _write_drop(knots, count, time_at(intervals, j, u), before, before * survival)
        level *= survival
    paid += level * (_area(gain, 1.0) - gain_so_far)
    return level * math.exp(-_area(drift, 1.0)), paid, count


@inline
def _count_to(seen: Sample, start: int, time: float) -> tuple[int, int]:
    """How many observations are not later than `time`, and how many of those from `start` on are events."""
    events = 0
    while start < seen.times.size and seen.times[start] <= time:
        events += not seen.censored[start]
        start += 1
    return start, events


@inline
def _event_survival(alpha: float, beta_: float, key: Key, piece: int) -> float:
    """1 - h ~ Beta(beta, alpha) at the events that end a piece."""
    return beta(beta_, alpha, 0.0, stream(key, piece, _EVENTS))[0] if beta_ else 0.0


@inline
def edge_survival(intervals: Floats, j: int, passed: int, key: Key) -> float:
    """1 - h ~ Beta(beta + passed, alpha) at the right edge of interval j, where no event was seen."""
    mean = 1.0 if passed else intervals[j, moments.SURVIVAL]
    alpha = intervals[j, moments.ALPHA]
    return draw_survival(alpha, intervals[j, moments.BETA] + passed, mean, key, int(intervals[j, moments.ATOM]))


@subroutine
def follow(
    intervals: Floats, seen: Sample, key: Key, lifetimes: int, detail: Detail, knots: Floats
) -> tuple[float, int]:
    """Follow one path of the posterior, and sum its mean payoff: the integral of P(X > t) * w(t).

    Args:
        intervals: The arm's mesh.
        seen: The observations made since the mesh was built.
        key: Selects the path.
        lifetimes: How many lifetimes `draw_lifetimes` draws from the same path.
        detail: How closely to follow it.
        knots: If it has rows, the path is followed to its end, and as many (time, level) pairs as fit are written.

    Returns:
        The mean payoff, and the number of knots.
    """
    draw = _Draw(key, lifetimes, detail)
    size = seen.times.size
    reached = 0  # observations that the path has passed
    level = 1.0
    mean = 0.0
    count = 0
    for j in range(len(intervals) - 1):
        if len(knots):
            finished = level < _ENDED
        else:
            variance_left = level * level * intervals[j, moments.TAIL_VARIANCE]
            finished = reached == size and variance_left <= (detail.tolerance * mean) ** 2
        if finished:
            return mean + level * intervals[j, moments.TAIL_MEAN], count

        right = intervals[j, moments.RIGHT]
        low = 0.0
        number = j
        while True:
            at_risk = size - reached
            ends_inside = reached < size and seen.times[reached] < right
            high = share_of(intervals, j, seen.times[reached]) if ends_inside else 1.0
            level, paid, count = _cross(intervals, _Piece(j, low, high, at_risk, number), draw, level, knots, count)
            mean += paid
            reached, events = _count_to(seen, reached, seen.times[reached] if ends_inside else right)
            if not ends_inside:
                break
            if events:
                passed = value_at(intervals, j, moments.STRENGTH, high) + at_risk - events
                level *= _event_survival(float(events), passed, key, number)
            low = high
            number = len(intervals) + reached

        survival = 1.0
        if events:
            passed = intervals[j, moments.BETA] + (at_risk - events)
            survival = _event_survival(intervals[j, moments.ALPHA] + events, passed, key, number)
        elif intervals[j, moments.HAZARD] > 0:
            survival = edge_survival(intervals, j, at_risk, key)
        count = _write_drop(knots, count, right, level, level * survival)
        level *= survival
    return mean + level * intervals[len(intervals) - 1, moments.TAIL_MEAN], count


@kernel
def _trace(intervals: Floats, seen: Sample, key: Key, lifetimes: int, detail: Detail, knots: Floats) -> int:
    return follow(intervals, seen, key, lifetimes, detail, knots)[1]


def path(intervals: Floats, key: Key, lifetimes: int = 0) -> Curve:
    """The whole distribution that `key` selects, from which `draw_lifetimes` draws that many `lifetimes`."""
    no_data = Sample(np.empty(0), np.empty(0, np.bool_))
    knots = np.empty((0, 2))
    count = 1024
    while count > len(knots):
        knots = np.empty((count, 2))
        count = _trace(intervals, no_data, np.uint64(key), lifetimes, FINE, knots)
    times = np.append(0.0, knots[:count, 0])
    levels = np.minimum.accumulate(np.append(1.0, knots[:count, 1]))
    if levels[-1] < 10 * _ENDED:
        levels[-1] = 0.0
    return Curve(times, levels)
