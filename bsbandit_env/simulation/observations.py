"""What an agent sees. Saved agents depend on this order and scaling: a change here makes a new env version."""

from typing import NamedTuple

import numpy as np
from gymnasium.spaces import Box

from bsbandit_env.beliefs.batch import Beliefs
from bsbandit_env.beliefs.calendar import Calendar, Immediate, Staggered, log_ages
from bsbandit_env.beliefs.ledger import Ledger
from bsbandit_env.beliefs.log import CENSORED, EVENT, PENDING, UNSEEN, place
from bsbandit_env.beliefs.sizes import statistic_width
from bsbandit_env.beliefs.timing import entry_time
from bsbandit_env.models.posterior import MEAN, SD, Stats, encode, encode_context
from bsbandit_env.problems.problem import Problem
from bsbandit_env.support.arrays import Observations, positive
from bsbandit_env.support.compiled import GENERIC, implements, inline, kernel, natural
from bsbandit_env.support.times import FLOAT32_ROUNDING

MODES = ("belief", "counts", "last")

_BELIEF, _COUNTS, _LAST = range(3)
UNBOUNDED = 1e30  # boxes must be finite
_UNIT = (0.0, 1.0)
_ANY_TIME = (0.0, UNBOUNDED)
# Under accrual: the entries for the dates, for each patient who may be awaited, and for each in the "last" mode.
DATE_ENTRIES = 2
AWAITED_ENTRIES = 3
_REPORTED_ENTRIES = 4


class Layout(NamedTuple):
    mode: int
    horizon: int
    #: One over the observer's scale, and over the time at which the patient after the last would be expected.
    per_scale: float
    per_duration: float
    #: Where the entries of the arriving patient's context start, which is the width if there are none.
    context_at: int


def observe(calendar: Calendar, layout: Layout, ledger: Ledger, stats: Stats, rows: range, out: Observations) -> None:
    """Write the observations of some rows."""
    raise NotImplementedError(GENERIC)


@inline
def _write_summaries(layout: Layout, ledger: Ledger, rows: range, out: Observations) -> int:
    """The pulls left and, in the "belief" mode, each arm's mean, deviation and pulls. Returns the next place."""
    per_pull = 1 / layout.horizon
    summarised = ledger.pulls.shape[1] if layout.mode == _BELIEF else 0
    for row in rows:
        out[row, 0] = (layout.horizon - ledger.clock[row]) * per_pull
    for arm in range(summarised):
        at = natural(1 + 3 * arm)
        for row in rows:
            out[row, at] = ledger.moments[row, arm, MEAN] * layout.per_scale
            out[row, at + 1] = ledger.moments[row, arm, SD] * layout.per_scale
            out[row, at + 2] = ledger.pulls[row, arm] * per_pull
    return natural(1 + 3 * summarised)


@inline
def _write_last_action(ledger: Ledger, row: int, out: Observations) -> int:
    """The latest patient's arm, one-hot. Returns the next place."""
    latest = ledger.log.patients[place(ledger.log, row, max(ledger.clock[row] - 1, 0))]
    arms = ledger.pulls.shape[1]
    for arm in range(arms):
        out[row, 1 + arm] = (ledger.clock[row] > 0) & (latest["arm"] == arm)
    return 1 + arms  # type: ignore[no-any-return]


@inline
def _scaled(layout: Layout, time: float) -> float:
    return min(time * layout.per_scale, UNBOUNDED)


@implements(observe, Immediate)
def _observe_immediate(
    calendar: Immediate, layout: Layout, ledger: Ledger, stats: Stats, rows: range, out: Observations
) -> None:
    at = _write_summaries(layout, ledger, rows, out)
    if layout.mode != _LAST:
        for row in rows:
            encode(stats, row, out, at, layout.horizon)
            encode_context(stats, row, out, layout.context_at)
        return
    for row in rows:
        at = _write_last_action(ledger, row, out)
        latest = ledger.log.patients[place(ledger.log, row, max(ledger.clock[row] - 1, 0))]
        started = ledger.clock[row] > 0
        out[row, at] = _scaled(layout, latest["time"]) if started else 0.0
        out[row, at + 1] = started & (latest["status"] == CENSORED)
        encode_context(stats, row, out, layout.context_at)


@inline
def _write_dates(calendar: Staggered, layout: Layout, row: int, out: Observations, at: int) -> None:
    date = calendar.dates[row]
    out[row, at] = date["now"] * layout.per_duration
    out[row, at + 1] = _scaled(layout, max(date["now"] - date["read_at"], 0.0))


@inline
def _write_awaited(calendar: Staggered, layout: Layout, ledger: Ledger, row: int, out: Observations) -> None:
    """The dates, and for each of the latest patients who is awaited: the arm, the time since entry, and 1 if seen."""
    at = natural(layout.context_at - AWAITED_ENTRIES * calendar.window)
    _write_dates(calendar, layout, row, out, at - DATE_ENTRIES)
    per_arm = 1 / ledger.pulls.shape[1]
    latest = ledger.clock[row] - 1
    now = calendar.dates[row]["now"]
    for back in range(calendar.window):
        number = latest - back
        own = place(ledger.log, row, max(number, 0))
        patient = ledger.log.patients[own]
        awaited = (number >= 0) & (patient["status"] >= PENDING)
        waited = now - calendar.followed[own]["entry"]
        out[row, at] = awaited * (patient["arm"] + 1) * per_arm
        out[row, at + 1] = _scaled(layout, waited) if awaited else 0.0
        out[row, at + 2] = awaited & (patient["status"] == PENDING)
        at += AWAITED_ENTRIES


@inline
def _write_reported(calendar: Staggered, layout: Layout, ledger: Ledger, row: int, out: Observations) -> None:
    """The last action, the dates, and for each of the latest patients whom this step showed anew: what it showed."""
    log_ages(calendar, ledger.log, row)
    at = _write_last_action(ledger, row, out)
    _write_dates(calendar, layout, row, out, at)
    at += DATE_ENTRIES
    out[row, at:] = 0
    for back in range(min(calendar.window + 1, ledger.clock[row])):
        own = place(ledger.log, row, ledger.clock[row] - 1 - back)
        patient = ledger.log.patients[own]
        if calendar.followed[own]["changed"] == ledger.clock[row] and patient["status"] != UNSEEN:
            out[row, at] = (patient["arm"] + 1) / ledger.pulls.shape[1]
            out[row, at + 1] = _scaled(layout, patient["time"])
            out[row, at + 2] = patient["status"] != EVENT
            out[row, at + 3] = patient["status"] == PENDING
        at += _REPORTED_ENTRIES


@implements(observe, Staggered)
def _observe_staggered(
    calendar: Staggered, layout: Layout, ledger: Ledger, stats: Stats, rows: range, out: Observations
) -> None:
    at = _write_summaries(layout, ledger, rows, out)
    for row in rows:
        if layout.mode == _LAST:
            _write_reported(calendar, layout, ledger, row, out)
        else:
            encode(calendar.final, row, out, at, layout.horizon)
            _write_awaited(calendar, layout, ledger, row, out)
        encode_context(stats, row, out, layout.context_at)


@kernel
def observe_all(calendar: Calendar, layout: Layout, ledger: Ledger, stats: Stats, out: Observations) -> None:
    """`observe` every row."""
    observe(calendar, layout, ledger, stats, range(out.shape[0]), out)


def duration(problem: Problem) -> float:
    """What observations divide dates by: when the patient after the last would be expected."""
    return entry_time(problem.timing, float(problem.horizon)) if problem.timing else 1.0


def calendar_width(problem: Problem) -> int:
    """The entries that follow the statistic."""
    return DATE_ENTRIES + AWAITED_ENTRIES * problem.timing.window if problem.timing else 0


def _up_to(time: float) -> tuple[float, float]:
    return 0.0, min(max(time, 1.0) * (1 + 8 * FLOAT32_ROUNDING), UNBOUNDED)


def _bounds(problem: Problem, mode: str, scale: float) -> list[tuple[float, float]]:
    study = problem.study
    timing = problem.timing
    dates = [_ANY_TIME] * DATE_ENTRIES
    if mode == "last":
        outcome = [_up_to(study.last_seen / scale), _UNIT]
        shown = dates + [_UNIT, *outcome, _UNIT] * (timing.window + 1) if timing else outcome
        return [_UNIT] * (1 + problem.n_arms) + shown
    size = _up_to(study.limit / scale)
    mean = size if study.sign > 0 else (-size[1], 0.0)
    summaries = [mean, size, _UNIT] * problem.n_arms if mode == "belief" else []
    if problem.model.by_patient:
        statistic = list(problem.model.by_patient.bounds)
    elif problem.model.counted is None:
        statistic = [_UNIT, _up_to(study.last_seen), _UNIT] * problem.horizon
    else:
        statistic = [_UNIT] * statistic_width(problem.model)
    awaited = dates + [_UNIT, _ANY_TIME, _UNIT] * timing.window if timing else []
    return [_UNIT, *summaries, *statistic, *awaited]


def _as_scale(scale: float, mode: str) -> float:
    if mode != "last":
        raise ValueError(f"scale is for the 'last' observation, and this is {mode!r}; use that one, or leave scale out")
    if not 1 / UNBOUNDED <= positive("scale", scale) <= UNBOUNDED:
        raise ValueError(f"scale is {scale:g}; give a typical time, in the problem's unit")
    return float(scale)


class Observer:
    """Turns beliefs about a problem into observations.

    Args:
        problem: The problem.
        mode: "belief", "counts" or "last".
        scale: What the "last" mode divides times by. By default the problem's own scale.

    Attributes:
        scale: That number; None in the other modes.
        space: The box that observations lie in.
        width: Their number of entries.
        statistic: Which of those are the statistic of final outcomes; none in the "last" mode.
    """

    def __init__(self, problem: Problem, mode: str, scale: float | None = None) -> None:
        if mode not in MODES:
            raise ValueError(f"observation is {mode!r}; use one of {', '.join(MODES)}")
        self.problem = problem
        self.mode = mode
        scale = problem.scale if scale is None else _as_scale(scale, mode)
        self.scale = scale if mode == "last" else None
        bounds = _bounds(problem, mode, scale)
        self.layout = Layout(MODES.index(mode), problem.horizon, 1 / scale, 1 / duration(problem), len(bounds))
        low, high = np.array([*bounds, *problem.model.context_bounds], dtype=np.float32).T
        self.space = Box(low, high, dtype=np.float32)
        self.width = low.size
        end = len(bounds) - calendar_width(problem)
        self.statistic = slice(0) if mode == "last" else slice(end - statistic_width(problem.model), end)

    def __call__(self, beliefs: Beliefs) -> Observations:
        """An observation for each episode. Refuses an outcome for which the statistic has no entry."""
        timing = self.problem.timing
        if (beliefs.timing and beliefs.timing.window) != (timing and timing.window):
            raise ValueError(
                "these beliefs await other patients than the problem's observations show; use its accrual and follow_up"
            )
        out = np.empty((len(beliefs), self.width), dtype=np.float32)
        observe_all(beliefs.calendar, self.layout, beliefs.ledger, beliefs.stats, out)
        counted = beliefs.model.counted
        if self.mode != "last" and counted is not None and beliefs.final()[0].arms.size > counted.arms.size:
            raise ValueError(
                "a patient was censored at a time when none can be in this problem, so its observations cannot show "
                "that; use an agent that was trained with such censoring"
            )
        return out
