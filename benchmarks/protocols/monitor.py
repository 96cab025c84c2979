"""Taking a protocol's looks in a batch of simulated trials, whose patients' whole futures are known."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bsbandit_env.beliefs.log import Records
from bsbandit_env.beliefs.timing import ROUNDING
from bsbandit_env.benchmarks.protocols.counting import EventCount, count_until, expect
from bsbandit_env.benchmarks.protocols.plan import Plan
from bsbandit_env.benchmarks.protocols.statistics import ABSENT, Differences, Snapshot
from bsbandit_env.distributions.history import Outcomes
from bsbandit_env.support.arrays import Bools, Floats, Ints
from bsbandit_env.support.compiled import inline, kernel

#: A patient's entry, context, arm and final outcome. Without a calendar, the entry is the number of patients before.
ENROLLED = np.dtype(
    [("entry", float), ("time", float), ("context", np.int32), ("arm", np.int16), ("censored", bool)], align=True
)

_CACHED_PATIENTS = 2**17  # a look's arrays for this many stay in cache


class _Cohort(NamedTuple):
    """Some trials' patients so far."""

    #: By trial and patient.
    enrolled: Records
    #: The trials in question.
    rows: Ints
    assigned: int
    lag: float
    #: Whether outcomes take calendar time.
    staggered: bool


class Moment(NamedTuple):
    """When a look is taken in each of some trials.

    Attributes:
        dates: The calendar time.
        entered: How many patients have entered.
    """

    dates: Floats
    entered: Ints


@inline
def _known_at(cohort: _Cohort, patient: Records) -> float:
    """When a patient's final outcome reaches the data: entry + time + lag."""
    return patient["entry"] + (patient["time"] + cohort.lag if cohort.staggered else 0.0)  # type: ignore[no-any-return]


@inline
def _event_date(cohort: _Cohort, patient: Records) -> float:
    return math.inf if patient["censored"] else _known_at(cohort, patient)


@kernel
def _fill_event_dates(cohort: _Cohort, out: Floats) -> None:
    for j, row in enumerate(cohort.rows):
        for i in range(cohort.assigned):
            out[j, i] = _event_date(cohort, cohort.enrolled[row, i])


@kernel
def _count_events(cohort: _Cohort, count: EventCount) -> None:
    """Add the latest patient, and count the events that have reached the data when the next one enters."""
    for row in cohort.rows:
        latest = cohort.enrolled[row, cohort.assigned - 1]
        if not latest["censored"]:
            expect(count, row, _known_at(cohort, latest))
        count_until(count, row, cohort.enrolled[row, cohort.assigned]["entry"] * (1 + ROUNDING))


@kernel
def _complete(cohort: _Cohort, events: Ints, moment: Moment) -> None:
    """Turn an infinite date into the end of follow-up, and count the patients who entered before each date.

    One who enters at the very date is counted only if the look needs that patient's event to reach its `events`.
    """
    for j, row in enumerate(cohort.rows):
        patients = cohort.enrolled[row]
        date = moment.dates[j]
        entered = cohort.assigned
        if date == math.inf:
            date = 0.0
            for i in range(entered):
                date = max(date, _known_at(cohort, patients[i]))
        else:
            while entered and patients[entered - 1]["entry"] >= date * (1 - ROUNDING):
                entered -= 1
            if entered < cohort.assigned and patients[entered]["entry"] <= date * (1 + ROUNDING):
                seen = 0
                for i in range(entered):
                    seen += _event_date(cohort, patients[i]) <= date * (1 + ROUNDING)
                entered += seen < events[j]
        moment.dates[j] = date
        moment.entered[j] = entered


@kernel
def _read(cohort: _Cohort, moment: Moment, out: Outcomes) -> None:
    """Show each patient at the age v = date - entry - lag: final if the time is at most v, and else censored at v."""
    for j, row in enumerate(cohort.rows):
        # An age within rounding of a time has reached it.
        date = moment.dates[j] * (1 + ROUNDING) - cohort.lag if cohort.staggered else math.inf
        entered = moment.entered[j]
        for i in range(entered):
            patient = cohort.enrolled[row, i]
            age = date - patient["entry"]
            out.arms[j, i] = patient["arm"] if age >= 0 else ABSENT
            out.times[j, i] = min(patient["time"], max(age, 0.0))
            out.censored[j, i] = patient["censored"] | (patient["time"] > age)
        for i in range(entered, out.arms.shape[1]):
            out.arms[j, i] = ABSENT
            out.times[j, i] = 0.0
            out.censored[j, i] = True


class Monitor:
    """The looks of a batch of trials, and how each trial ended. Arrays have a row for each trial.

    Args:
        plan: The protocol.
        enrolled: `ENROLLED` records by trial and patient. They may be filled in as the trials go on.
        shift: What calibration has added to every bound. At infinity no arm is declared better.

    Attributes:
        running: Whether the trial has more looks to take.
        looks: How many it has taken.
        closed: By arm, whether it has been declared better or found futile.
        declared_at: By arm, the look at which it was declared better, counted from 0; or -1.
        futile: By arm, whether it was closed for doing badly.
        z: By arm, its statistic at the last look at which it was open.
        margin: The most by which an open arm's statistic has exceeded the bound before calibration.
        end: The moment of the latest look.
        course: By look, its date, the patients who had entered and the events seen; NaN if it was not taken.
        differences: The restricted means against control, at the look that ended the trial.
    """

    def __init__(self, plan: Plan, enrolled: Records, shift: float) -> None:
        size = len(enrolled)
        by_arm = (size, plan.problem.n_arms)
        self.plan = plan
        self.enrolled = enrolled
        self.shift = shift
        self.running = np.ones(size, np.bool_)
        self.looks = np.zeros(size, np.int64)
        self.closed = np.zeros(by_arm, np.bool_)
        self.declared_at = np.full(by_arm, -1)
        self.futile = np.zeros(by_arm, np.bool_)
        self.z = np.full(by_arm, np.nan)
        self.margin = np.full(size, -math.inf)
        self.end = Moment(np.zeros(size), np.zeros(size, np.int64))
        self.course = np.full((size, plan.n_looks, 3), np.nan)
        self.differences = Differences(*np.full((3, *by_arm), np.nan))

    @cached_property
    def _events(self) -> EventCount:
        return EventCount.empty(*self.enrolled.shape)

    def _cohort(self, rows: Ints, assigned: int) -> _Cohort:
        timing = self.plan.problem.timing
        return _Cohort(self.enrolled, rows, assigned, timing.lag if timing else 0.0, timing is not None)

    def _due(self, rows: Ints, assigned: int) -> Bools:
        counts = self.plan.counts[self.looks[rows]]
        if self.plan.kind == "patients":
            return np.asarray(counts <= assigned)
        if self.plan.kind == "times":
            return np.asarray(counts * (1 - ROUNDING) <= self.enrolled["entry"][rows, assigned])
        return np.asarray(counts <= self._events.seen[rows])

    def before_patient(self, patient: int) -> None:
        """Take the looks that fall due before a patient. Call it for patients 1, 2, ... in turn, or for none.

        Args:
            patient: Counted from 0. This one's entry and all earlier patients must be filled in.
        """
        rows = np.flatnonzero(self.running)
        if self.plan.kind == "events":
            _count_events(self._cohort(rows, patient), self._events)
        while rows.size and (rows := rows[self._due(rows, patient)]).size:
            self._look(rows, patient)
            rows = rows[self.running[rows]]

    def finish(self) -> None:
        """Take every look that is left, once all the patients are filled in."""
        horizon = self.plan.problem.horizon
        waiting = np.flatnonzero(self.running)
        for rows in np.array_split(waiting, 1 + waiting.size * horizon // _CACHED_PATIENTS):
            while (rows := rows[self.running[rows]]).size:
                self._look(rows, horizon)

    def _moment(self, cohort: _Cohort) -> Moment:
        rows = cohort.rows
        counts = self.plan.counts[self.looks[rows]]
        events = np.zeros(rows.size, np.int64)
        if self.plan.kind == "times":
            dates = counts
        elif self.plan.kind == "patients":
            last = self.plan.problem.horizon - 1
            next_entries = self.enrolled["entry"][rows, np.minimum(counts, last).astype(np.int64)]
            dates = np.where(counts > last, math.inf, next_entries)
        else:
            events = counts.astype(np.int64)
            ordered = np.empty((rows.size, cohort.assigned))
            _fill_event_dates(cohort, ordered)
            ordered.sort(axis=1)
            dates = ordered[np.arange(rows.size), events - 1]
        moment = Moment(dates, np.empty(rows.size, np.int64))
        _complete(cohort, events, moment)
        return moment

    def snapshot(self, rows: Ints, moment: Moment) -> Snapshot:
        """What the data of these trials show at a moment in each."""
        shape = (rows.size, max(int(moment.entered.max()), 1))
        shown = Outcomes(np.empty(shape, np.int16), np.empty(shape), np.empty(shape, np.bool_))
        _read(self._cohort(rows, shape[1]), moment, shown)
        contexts = self.plan.problem.contexts
        strata = None
        if contexts is not None:
            # The records of patients who have not entered hold anything.
            strata = contexts.strata.take(self.enrolled["context"][rows, : shape[1]], mode="clip")
        return Snapshot(shown, self.plan.problem.n_arms, self.plan.control, strata)

    def _look(self, rows: Ints, assigned: int) -> None:
        plan = self.plan
        looks = self.looks[rows]
        moment = self._moment(self._cohort(rows, assigned))
        snapshot = self.snapshot(rows, moment)
        verdict = plan.judge(snapshot, looks, self.shift)

        is_open = ~self.closed[rows]
        better = verdict.better & is_open
        futile = verdict.futile & is_open
        self.z[rows] = np.where(is_open, verdict.z, self.z[rows])
        margins = np.fmax.reduce(np.where(is_open, verdict.margin, np.nan), axis=1)
        self.margin[rows] = np.fmax(self.margin[rows], margins)
        self.declared_at[rows] = np.where(better, looks[:, None], self.declared_at[rows])
        self.futile[rows] |= futile
        self.closed[rows] |= better | futile

        ends = (looks == plan.n_looks - 1) | (self.closed[rows].sum(axis=1) == plan.problem.n_arms - 1)
        if plan.protocol.on_success == "stop":
            ends |= better.any(axis=1)
        self.running[rows] = ~ends
        self.looks[rows] += 1
        self.end.dates[rows] = moment.dates
        self.end.entered[rows] = moment.entered
        self.course[rows, looks] = np.column_stack([*moment, snapshot.events.sum(axis=1)])
        for kept, found in zip(self.differences, snapshot.differences(plan.limit, ends), strict=True):
            kept[rows[ends]] = found
