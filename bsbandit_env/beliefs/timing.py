"""An `Accrual` in the form that kernels read: when each patient enters, and when data are read."""

import math
from typing import Any, NamedTuple

import numpy as np

from bsbandit_env.distributions.accrual import Accrual
from bsbandit_env.support.arrays import Floats
from bsbandit_env.support.compiled import inline, kernel

#: An age is a difference of calendar times, so it may be off by this share of the time now.
ROUNDING = 1e-12

# The columns of `Timing.periods`: when a period starts, the arrivals expected before it, and its rate.
_START, _EXPECTED, _RATE = range(3)


class Timing(NamedTuple):
    """A problem's calendar.

    Attributes:
        periods: A row for each stretch of time that has one rate above 0.
        poisson: Whether patients arrive at random.
        lag: The time that news takes to reach the data.
        cohort: The patients between two readings of the data.
        update_every: The time between two readings, or 0 if `cohort` decides.
        window: When a patient is allocated, every patient before this many latest ones has a final outcome.
    """

    periods: Floats
    poisson: bool
    lag: float
    cohort: int
    update_every: float
    window: int = 0


class Schedule(NamedTuple):
    """Under even arrivals: when each patient enters, and when the data behind that patient's allocation were read."""

    entries: Floats
    readings: Floats


@inline
def entry_time(timing: Timing, expected: float) -> float:
    """The last t at which the integral of the rate from 0 to t is `expected`. No one enters during a pause."""
    periods = timing.periods
    i = len(periods) - 1
    while periods[i, _EXPECTED] > expected * (1 + ROUNDING):
        i -= 1
    return periods[i, _START] + max(expected - periods[i, _EXPECTED], 0.0) / periods[i, _RATE]  # type: ignore[no-any-return]


@inline
def reading_time(timing: Timing, patient: int, now: float, before: float) -> float:
    """When the data were last read, for a patient who enters `now`. For the patient before, that was at `before`."""
    if timing.update_every:
        return float(np.floor(now * (1 + ROUNDING) / timing.update_every)) * timing.update_every
    return now if timing.cohort == 1 or patient % timing.cohort == 0 else before


@kernel
def _fill_schedule(timing: Timing, out: Schedule) -> None:
    read_at = 0.0
    for n in range(out.entries.size):
        out.entries[n] = entry_time(timing, float(n))
        read_at = reading_time(timing, n, out.entries[n], read_at)
        out.readings[n] = read_at


def schedule(timing: Timing, horizon: int) -> Schedule:
    """The calendar that even arrivals at this timing's rates give."""
    out = Schedule(np.empty(horizon), np.empty(horizon))
    _fill_schedule(timing, out)
    return out


@inline
def shows(timing: Timing, entry: Any, read_at: Any) -> Any:
    """Whether a reading shows anything of a patient. Outside kernels, both times may be arrays."""
    slack = ROUNDING * read_at
    return (entry < read_at - slack) & (read_at - entry - timing.lag + slack >= 0)


def ages_at(timing: Timing, entries: Floats, read_at: Floats | float) -> Floats:
    """The age, read_at - entry - lag, at which a reading shows each patient; NaN for one of whom it shows nothing."""
    return np.where(shows(timing, entries, read_at), np.maximum(read_at - entries - timing.lag, 0.0), np.nan)


def timing_of(accrual: Accrual) -> Timing:
    """The timing, with its window still to be set by `with_window`."""
    starts, rates = np.array(list(accrual.rates.items())).T
    expected = np.append(0.0, np.cumsum(np.diff(starts) * rates[:-1]))
    periods = np.column_stack([starts, expected, rates])[rates > 0]
    return Timing(periods, accrual.spacing == "poisson", accrual.lag, accrual.cohort, accrual.update_every or 0.0)


def youngest_age(timing: Timing, horizon: int) -> float:
    """The least age, with its allowance for rounding, at which any allocation sees an earlier patient."""
    if timing.poisson:
        return 0.0
    entries, readings = schedule(timing, horizon)
    slack = ROUNDING * readings
    newest = np.searchsorted(entries, readings - timing.lag + slack, "right") - 1
    ages = [ages_at(timing, entries[np.maximum(newest - back, 0)], readings) + slack for back in (0, 1)]
    return float(np.fmin.reduce(np.concatenate(ages), initial=math.inf))


def with_window(timing: Timing, horizon: int, longest: float) -> Timing:
    """The timing with its window, given that no observation is longer than `longest`."""
    if timing.poisson:
        # By Bernstein's inequality, more arrivals than this have a chance below 1e-18.
        mean = timing.periods[:, _RATE].max() * (longest + timing.lag + timing.update_every)
        window = mean + 14 + math.sqrt(196 + 84 * mean) + timing.cohort
    else:
        entries, readings = schedule(timing, horizon)
        final = np.searchsorted(entries, readings * (1 + ROUNDING / 2) - timing.lag - longest, "right")
        entered = np.searchsorted(entries, readings * (1 - 2 * ROUNDING))
        window = (np.arange(horizon) - np.minimum(final, entered)).max()
    return timing._replace(window=int(min(window, horizon - 1)))
