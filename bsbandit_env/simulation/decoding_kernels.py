"""The kernels of `decoding.py`: the inverses of those that write observations."""

from typing import NamedTuple

import numpy as np

from bsbandit_env.beliefs.calendar import Staggered, Waiting, reopen
from bsbandit_env.beliefs.ledger import Ledger, add_copies, forget, refresh_pulled
from bsbandit_env.beliefs.log import EVENT
from bsbandit_env.beliefs.timing import Schedule, Timing, shows
from bsbandit_env.distributions.history import Outcomes
from bsbandit_env.models.posterior import Stats
from bsbandit_env.simulation.observations import AWAITED_ENTRIES, DATE_ENTRIES, UNBOUNDED
from bsbandit_env.support.arrays import Floats, Ints
from bsbandit_env.support.compiled import inline, kernel, subroutine
from bsbandit_env.support.times import FLOAT32_ROUNDING

#: What comes of reading. An unusual observation has a time that only `PosteriorModel.admit` can judge.
READ, FOREIGN, UNUSUAL = range(3)


class Form(NamedTuple):
    """How a problem's observations end: the statistic, then `calendar` entries, then `contexts` entries."""

    horizon: int
    statistic: int
    calendar: int
    contexts: int
    #: The outcomes that the statistic counts; none if it is the sorted history.
    counted: Outcomes
    #: The arms' `Support`s: their marks end to end, where each arm's start, and by arm the two ends of its interval.
    marks: Floats
    starts: Ints
    intervals: Floats


class Dating(NamedTuple):
    """What turns the entries of a calendar into dates."""

    timing: Timing
    #: Under even arrivals. The number of a patient gives its dates exactly, and float32 does not.
    schedule: Schedule
    n_arms: int
    scale: float
    duration: float


@inline
def _arm_of(entry: float, n_arms: int) -> int:
    """From (arm + 1) / arms; -1 for an unused place."""
    return int(min(entry, 2.0) * n_arms + 0.5) - 1


@inline
def _start(form: Form, observation: Floats) -> int:
    """Where the statistic starts."""
    return observation.size - form.contexts - form.calendar - form.statistic


@inline
def _made(form: Form, observation: Floats) -> int:
    """The pulls made; -1 unless the first entry is a whole number of pulls left, over the horizon."""
    made = (1 - observation[0]) * form.horizon
    if not (0 <= observation[0] <= 1 and abs(made - np.rint(made)) < 0.02):
        return -1
    return int(np.rint(made))


@inline
def _in_range(entries: Floats) -> bool:
    valid = True
    for i in range(entries.size):
        valid &= (entries[i] >= 0) & (entries[i] <= UNBOUNDED)
    return valid


@subroutine
def _exact_time(marks: Floats, low: float, high: float, time: float) -> float:
    """The time of an arm's `Support` that float32 rounded to `time`; NaN if there is none."""
    if marks.size:
        place = int(np.searchsorted(marks, time))
        below = marks[max(place - 1, 0)]
        above = marks[min(place, marks.size - 1)]
        nearest = above if above - time <= time - below else below
        if abs(nearest - time) <= FLOAT32_ROUNDING * nearest:
            return float(nearest)
    return time if low < time < high else np.nan


@inline
def _read_counts(form: Form, ledger: Ledger, stats: Stats, row: int, statistic: Floats) -> int:
    counted = form.counted
    for i in range(statistic.size):
        count = int(min(statistic[i], 2.0) * form.horizon + 0.5)
        if count:
            add_copies(ledger, stats, row, (counted.arms[i], counted.times[i], counted.censored[i]), count)
    return READ


@inline
def _read_history(form: Form, ledger: Ledger, stats: Stats, row: int, statistic: Floats, admitted: bool) -> int:
    for at in range(0, statistic.size, 3):
        if statistic[at] == 0:
            continue
        arm = _arm_of(statistic[at], stats.n_arms)
        time = statistic[at + 1]
        censored = statistic[at + 2] > 0
        if not 0 <= arm < stats.n_arms:
            return FOREIGN
        if not (admitted or (censored and time == 0)):
            marks = form.marks[form.starts[arm] : form.starts[arm + 1]]
            time = _exact_time(marks, form.intervals[arm, 0], form.intervals[arm, 1], time)
        if np.isnan(time):
            return UNUSUAL
        add_copies(ledger, stats, row, (arm, time, censored), 1)
    return READ


@kernel
def read_statistics(form: Form, ledger: Ledger, stats: Stats, admitted: bool, flat: Floats, awaited: Ints) -> int:
    """Give each row the final outcomes in its observation, and no others. `flat` is the observations end to end."""
    width = flat.size // max(ledger.clock.size, 1)
    for row in range(ledger.clock.size):
        observation = flat[row * width : (row + 1) * width]
        start = _start(form, observation)
        statistic = observation[start : start + form.statistic]
        if not _in_range(observation[start:]):
            return FOREIGN
        forget(ledger, stats, row)
        if form.counted.arms.size:
            result = _read_counts(form, ledger, stats, row, statistic)
        else:
            result = _read_history(form, ledger, stats, row, statistic, admitted)
        if result != READ:
            return result
        if ledger.clock[row] + awaited[row] != _made(form, observation):
            return FOREIGN
        refresh_pulled(ledger, stats, row)
    return READ


@inline
def _date_patients(dating: Dating, entries: Floats, made: int, row: int, out: Waiting) -> None:
    timing = dating.timing
    if timing.poisson:
        out.now[row] = entries[0] * dating.duration
        out.read_at[row] = out.now[row] - entries[1] * dating.scale
    else:
        out.now[row] = dating.schedule.entries[made]
        out.read_at[row] = dating.schedule.readings[made]
    for back in range(timing.window):
        at = DATE_ENTRIES + AWAITED_ENTRIES * back
        if timing.poisson:
            waited = entries[at + 1] * dating.scale
            entry = out.now[row] - waited
            age = waited - entries[1] * dating.scale - timing.lag
            seen = entries[at + 2] > 0
        else:
            entry = dating.schedule.entries[max(made - 1 - back, 0)]
            age = out.read_at[row] - entry - timing.lag
            seen = shows(timing, entry, out.read_at[row])
        out.entries[row, back] = entry
        out.ages[row, back] = max(age, 0.0) if seen else np.nan


@kernel
def read_calendars(form: Form, dating: Dating, flat: Floats, out: Waiting, awaited: Ints) -> bool:
    """Write who is awaited, and how many. Returns False if some observation is not one of this problem's."""
    width = flat.size // max(awaited.size, 1)
    for row in range(awaited.size):
        observation = flat[row * width : (row + 1) * width]
        entries = observation[_start(form, observation) + form.statistic :][: form.calendar]
        made = _made(form, observation)
        awaited[row] = 0
        if made < 0 or not _in_range(entries):
            return False
        for back in range(dating.timing.window):
            arm = _arm_of(entries[DATE_ENTRIES + AWAITED_ENTRIES * back], dating.n_arms)
            if arm >= dating.n_arms or (arm >= 0 and back >= made):
                return False
            out.arms[row, back] = arm
            awaited[row] += arm >= 0
        _date_patients(dating, entries, made, row, out)
    return True


@kernel
def reopen_all(calendar: Staggered, ledger: Ledger) -> None:
    """Leave no patient awaited."""
    for row in range(ledger.clock.size):
        reopen(calendar, row)
    for at in range(ledger.log.patients.size):
        ledger.log.patients[at]["status"] = EVENT
