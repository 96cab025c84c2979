"""What is known of a trial in calendar time: the date, who is still awaited, and how the posterior holds them.

A pending patient is in the posterior as censored at the present age. The final outcomes are also counted apart, since
they and the list of patients who are awaited are what observations show and what the solver's states are.
"""

from typing import NamedTuple, TypeAlias

import numpy as np

from bsbandit_env.beliefs.ledger import Ledger, enrol
from bsbandit_env.beliefs.log import EVENT, PENDING, UNSEEN, Log, Records, place
from bsbandit_env.beliefs.timing import ROUNDING, Timing
from bsbandit_env.models.posterior import (
    UNCOUNTED,
    PosteriorModel,
    Stats,
    Who,
    amend_patient,
    clear,
    record_patient,
    refresh,
    refresh_arriving,
    welcome,
)
from bsbandit_env.support.arrays import Bools, Floats, Ints
from bsbandit_env.support.compiled import GENERIC, implements, inline, kernel, natural

DATES = np.dtype(
    [
        ("now", float),  # when the next patient enters
        ("latest_open", bool),  # whether the latest patient is awaited
        ("expected", float),  # the arrivals that the rate gives by now
        ("read_at", float),  # when the data were last read
        ("unlogged", np.int64),  # the clock at that reading, until the log has its pending patients' ages; then 0
        ("first_open", np.int64),  # no earlier patient is awaited
        ("first_unseen", np.int64),  # the data show every earlier patient, and no other
        ("pending_weight", float),  # the sum of the pending patients' discounts
    ],
    align=True,
)
# mark, until: what `amend` returned for the patient. changed: the clock at the last reading that showed anything new.
FOLLOWED = np.dtype([("entry", float), ("mark", float), ("until", float), ("changed", np.int64)])


class Immediate(NamedTuple):
    """No calendar: each outcome is seen before the next patient."""

    window: int = 0


class Staggered(NamedTuple):
    """The calendars of a batch of episodes."""

    window: int
    timing: Timing
    #: By row.
    dates: Records
    #: By place in the log.
    followed: Records
    #: The final outcomes alone.
    final: Stats
    #: By row and arm, whether the stats have changed since the moments were computed.
    stale: Bools


Calendar: TypeAlias = Immediate | Staggered


class Waiting(NamedTuple):
    """The patients whose outcomes are not final. Column j is for the patient j places before the latest.

    Attributes:
        arms: By episode and column, the patient's arm; -1 if the outcome is final or there is no such patient.
        entries: When the patient entered.
        ages: The age at which the posterior counts the patient as censored; NaN if the data show nothing yet.
        now: By episode, when the next patient enters.
        read_at: By episode, when the data were last read.
    """

    arms: Ints
    entries: Floats
    ages: Floats
    now: Floats
    read_at: Floats


def new_waiting(rows: int, window: int) -> Waiting:
    """Room for so many episodes' latest patients, of whom none is awaited yet."""
    entries, ages = np.full((2, rows, window), np.nan)
    return Waiting(np.full((rows, window), -1), entries, ages, np.zeros(rows), np.zeros(rows))


def new_calendar(model: PosteriorModel, timing: Timing | None, log: Log, rows: int) -> Calendar:
    if timing is None:
        return Immediate()
    followed = np.zeros(log.patients.size, FOLLOWED)
    stale = np.zeros((rows, model.n_arms), np.bool_)
    return Staggered(timing.window, timing, np.zeros(rows, DATES), followed, model.stats(rows), stale)


def reopen(calendar: Calendar, row: int) -> None:
    """Return a row to the time 0."""
    raise NotImplementedError(GENERIC)


def update_moments(calendar: Calendar, ledger: Ledger, stats: Stats, row: int) -> None:
    """Bring a row's moments up to date with what its latest step showed."""
    raise NotImplementedError(GENERIC)


def greet(calendar: Calendar, ledger: Ledger, stats: Stats, row: int, context: int) -> None:
    """Tell a row's posterior that the next patient has arrived, and make its moments that patient's."""
    raise NotImplementedError(GENERIC)


@implements(greet, Immediate)
def _greet_immediate(calendar: Immediate, ledger: Ledger, stats: Stats, row: int, context: int) -> None:
    welcome(stats, row, Who(ledger.clock[row], context))
    refresh_arriving(stats, row, ledger.moments)


@implements(greet, Staggered)
def _greet_staggered(calendar: Staggered, ledger: Ledger, stats: Stats, row: int, context: int) -> None:
    who = Who(ledger.clock[row], context)
    welcome(calendar.final, row, who)
    welcome(stats, row, who)
    refresh_arriving(stats, row, ledger.moments)


@implements(reopen, Immediate)
def _reopen_immediate(calendar: Immediate, row: int) -> None:
    """There are no dates."""


@implements(update_moments, Immediate)
def _update_immediate(calendar: Immediate, ledger: Ledger, stats: Stats, row: int) -> None:
    latest = ledger.log.patients[place(ledger.log, row, ledger.clock[row] - 1)]
    refresh(stats, row, natural(latest["arm"]), ledger.moments)


@implements(reopen, Staggered)
def _reopen_staggered(calendar: Staggered, row: int) -> None:
    date = calendar.dates[row]
    date["now"] = 0.0
    date["expected"] = 0.0
    date["read_at"] = 0.0
    date["unlogged"] = 0
    date["first_open"] = 0
    date["first_unseen"] = 0
    date["pending_weight"] = 0.0
    date["latest_open"] = False
    clear(calendar.final, row)


@implements(update_moments, Staggered)
def _update_staggered(calendar: Staggered, ledger: Ledger, stats: Stats, row: int) -> None:
    for arm in range(stats.n_arms):
        if calendar.stale[row, arm]:
            calendar.stale[row, arm] = False
            refresh(stats, row, arm, ledger.moments)


@inline
def start_following(calendar: Staggered, at: int, entry: float) -> None:
    """Note when the patient at a place entered."""
    followed = calendar.followed[at]
    followed["entry"] = entry
    followed["mark"] = UNCOUNTED
    followed["until"] = 0.0
    followed["changed"] = 0


@inline
def show(calendar: Staggered, ledger: Ledger, stats: Stats, row: int, number: int, time: float, status: int) -> None:
    """Show a patient with a later time or a final status, and amend the stats if that teaches anything."""
    at = place(ledger.log, row, number)
    patient = ledger.log.patients[at]
    who = Who(number, np.int64(patient["context"]))  # type: ignore[arg-type]
    followed = calendar.followed[at]
    arm = natural(patient["arm"])
    patient["time"] = time
    patient["status"] = status
    followed["changed"] = ledger.clock[row]
    if status == PENDING:
        # An age within rounding of a grid point has reached it.
        time += ROUNDING * calendar.dates[row]["read_at"]
        if time < followed["until"]:
            return
    else:
        record_patient(calendar.final, row, who, arm, time, status != EVENT)
    mark, until = amend_patient(stats, row, who, arm, followed["mark"], (time, status != EVENT, status != PENDING))
    followed["mark"] = mark
    followed["until"] = until
    calendar.stale[row, arm] = True


@inline
def log_ages(calendar: Staggered, log: Log, row: int) -> None:
    """Write each pending patient's age, read_at - entry - lag, to the log. A reading leaves that until it is needed."""
    date = calendar.dates[row]
    if not date["unlogged"]:
        return
    for number in range(date["first_open"], date["first_unseen"]):
        at = place(log, row, number)
        if log.patients[at]["status"] == PENDING:
            log.patients[at]["time"] = max(date["read_at"] - calendar.followed[at]["entry"] - calendar.timing.lag, 0.0)
            calendar.followed[at]["changed"] = date["unlogged"]
    date["unlogged"] = 0


@kernel
def log_all_ages(calendar: Staggered, log: Log) -> None:
    """`log_ages` for every row."""
    for row in range(calendar.dates.size):
        log_ages(calendar, log, row)


@kernel
def list_waiting(calendar: Staggered, ledger: Ledger, out: Waiting) -> None:
    """Write the patients who are awaited to a `new_waiting`."""
    for row in range(calendar.dates.size):
        log_ages(calendar, ledger.log, row)
        out.now[row] = calendar.dates[row]["now"]
        out.read_at[row] = calendar.dates[row]["read_at"]
        for back in range(min(calendar.window, ledger.clock[row])):
            at = place(ledger.log, row, ledger.clock[row] - 1 - back)
            patient = ledger.log.patients[at]
            if patient["status"] >= PENDING:
                out.arms[row, back] = patient["arm"]
                out.entries[row, back] = calendar.followed[at]["entry"]
                out.ages[row, back] = patient["time"] if patient["status"] == PENDING else np.nan


@kernel
def add_waiting(calendar: Staggered, ledger: Ledger, stats: Stats, waiting: Waiting) -> None:
    """Add the patients who are awaited to rows that hold their final outcomes alone."""
    for row in range(waiting.arms.shape[0]):
        for back in range(waiting.arms.shape[1]):
            ledger.clock[row] += waiting.arms[row, back] >= 0
        date = calendar.dates[row]
        date["now"] = waiting.now[row]
        date["read_at"] = waiting.read_at[row]
        date["first_open"] = max(ledger.clock[row] - calendar.window, 0)
        for back in range(waiting.arms.shape[1]):
            arm = waiting.arms[row, back]
            if arm >= 0:
                number = ledger.clock[row] - 1 - back
                at = place(ledger.log, row, number)
                ledger.pulls[row, arm] += 1
                ledger.log.patients[at]["arm"] = arm
                ledger.log.patients[at]["status"] = UNSEEN
                start_following(calendar, at, waiting.entries[row, back])
                if waiting.ages[row, back] >= 0:
                    show(calendar, ledger, stats, row, number, waiting.ages[row, back], PENDING)
        update_moments(calendar, ledger, stats, row)


@kernel
def repeat_step(
    calendar: Staggered, ledger: Ledger, stats: Stats, latest: Records, changed: Bools, dates: Records
) -> None:
    """Take another batch's step, from its `latest` patients, which of them `changed`, and its dates."""
    for row in range(dates.size):
        start_following(calendar, enrol(ledger, stats, row, latest[row, 0]["arm"]), calendar.dates[row]["now"])
        calendar.dates[row] = dates[row]
        for back in range(changed.shape[1] - 1, -1, -1):
            if changed[row, back]:
                number = ledger.clock[row] - 1 - back
                show(calendar, ledger, stats, row, number, latest[row, back]["time"], latest[row, back]["status"])
        update_moments(calendar, ledger, stats, row)
