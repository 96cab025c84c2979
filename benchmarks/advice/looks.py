"""Which of the protocol's looks are due, and what each says."""

import math
from typing import Any, NamedTuple

import numpy as np

from bsbandit_env.benchmarks.advice.remembered import calibration_for
from bsbandit_env.benchmarks.advice.setting import Setting
from bsbandit_env.benchmarks.protocols.plan import Plan
from bsbandit_env.benchmarks.protocols.review import review, snapshot_of
from bsbandit_env.data.patients import Patients
from bsbandit_env.distributions.history import Outcomes
from bsbandit_env.support.arrays import Bools, Ints
from bsbandit_env.support.times import ROUNDING, merged


class Look(NamedTuple):
    """A look that is due.

    Attributes:
        number: Counted from 1.
        date: When it fell due, and so the date of the data that it tested; None for the data as they stand.
        events: Those in these data, within the follow-up.
        statistic: That of each arm which was still open; NaN with nothing to compare.
        bound: The statistic above which an arm is declared better.
        futility: The statistic below which one is closed.
        better: The arms that it declares better than control.
        futile: The arms that it closes without that.
    """

    number: int
    date: str | None
    events: int
    statistic: dict[str, float]
    bound: float
    futility: float
    better: tuple[str, ...]
    futile: tuple[str, ...]


class Monitoring(NamedTuple):
    """What a design's protocol says of the trial.

    Attributes:
        test: The protocol's.
        counted: What its looks count: "events", "patients" or "times".
        planned: The total at each look.
        progress: The total so far; NaN for the time in data without dates.
        looks: Those that are due, up to the one that ends the trial. Without dates, only the latest.
        next_look: The number of the look to come; None once the trial has ended.
        statistic: Each new arm's, on the data as they stand. Between looks it decides nothing.
        closed: The new arms that take no more patients.
        shift: What calibration added to every bound; None if they are not calibrated.
        note: Where the bounds come from.
    """

    test: str
    counted: str
    planned: tuple[float, ...]
    progress: float
    looks: tuple[Look, ...]
    next_look: int | None
    statistic: dict[str, float]
    closed: tuple[str, ...]
    shift: float | None
    note: str

    @property
    def due(self) -> bool:
        """Whether any look has been reached."""
        return bool(self.looks)

    @property
    def stop(self) -> bool:
        """Whether the protocol ends the trial."""
        return self.next_look is None

    def to_dict(self) -> dict[str, Any]:
        """Its fields, with `due` and `stop`."""
        return {"due": self.due, "stop": self.stop, **self._asdict(), "looks": [look._asdict() for look in self.looks]}


def monitor(setting: Setting, plan: Plan, policy: str | None) -> Monitoring:
    """Apply the protocol to the trial's data.

    With dates, each look tests the data as they stood when it fell due. So advice between looks is no further test,
    and an arm that was closed stays closed.

    Args:
        setting: The trial.
        plan: Its plan.
        policy: The rule that the trial follows, for which the bounds are calibrated.
    """
    data = setting.data
    follow_up = plan.problem.study.follow_up
    strata = _strata_by_entry(data, plan)
    state = review(plan, _as_of(data, follow_up, math.inf), data.now, _is_finished(data, plan), strata=strata)
    shift, note = _calibration(setting, plan, policy) if state.looks_due else (None, "")
    is_new = np.arange(len(data.labels)) != plan.control
    is_open = is_new.copy()

    looks = []
    has_ended = False
    for look in range(0 if data.calendar else max(state.looks_due - 1, 0), state.looks_due):
        time = _time_of(data, plan, look)
        patients = _as_of(data, follow_up, time)
        if plan.kind == "patients" and time < math.inf:
            patients = Outcomes(*(column[: int(plan.counts[look])] for column in patients))  # type: ignore[arg-type]
        snapshot = snapshot_of(
            patients, is_new.size, plan.control, None if strata is None else strata[: patients.arms.size]
        )
        verdict = plan.judge(snapshot, np.array([look]), shift or 0.0)
        better = verdict.better[0] & is_open
        futile = verdict.futile[0] & is_open
        bound, futility = plan.as_stated(np.array([plan.bounds[look] + (shift or 0.0), plan.futility[look]])).tolist()
        looks.append(
            Look(
                number=look + 1,
                date=data.date_at(time) if time < math.inf else None,
                events=int(snapshot.events.sum()),
                statistic=dict(zip(_named(data, is_open), plan.as_stated(verdict.z[0])[is_open].tolist(), strict=True)),
                bound=bound,
                futility=futility,
                better=_named(data, better),
                futile=_named(data, futile),
            )
        )
        is_open &= ~(better | futile)
        succeeded = bool(better.any()) and plan.protocol.on_success == "stop"
        has_ended = succeeded or not is_open.any() or look == plan.n_looks - 1
        if has_ended:
            break
    return Monitoring(
        test=plan.protocol.test,
        counted=plan.kind,
        planned=tuple(plan.counts.tolist()),
        progress=state.progress,
        looks=tuple(looks),
        next_look=None if has_ended else state.looks_due + 1,
        statistic=dict(zip(_named(data, is_new), state.statistic[is_new].tolist(), strict=True)),
        closed=_named(data, is_new & ~is_open),
        shift=shift,
        note=note,
    )


def _strata_by_entry(data: Patients, plan: Plan) -> Ints | None:
    """The patients' strata in order of entry, if the design has strata too."""
    if data.strata is None or plan.problem.contexts is None or not plan.problem.contexts.strata.any():
        return None
    strata = np.unique(np.array(data.strata, dtype=object), return_inverse=True)[1]
    return strata if data.entries is None else strata[np.argsort(data.entries, kind="stable")]


def _named(data: Patients, chosen: Bools) -> tuple[str, ...]:
    return tuple(data.labels[k] for k in np.flatnonzero(chosen))


def _is_finished(data: Patients, plan: Plan) -> bool:
    """Whether every planned patient has entered, and none can still be followed."""
    _, times, censored = data.outcomes
    followed = data.pending if data.has_cutoff else censored
    return bool(times.size >= plan.problem.horizon and not followed[times < plan.problem.study.follow_up].any())


def _time_of(data: Patients, plan: Plan, look: int) -> float:
    """When a look fell due, from the first entry; infinite if it takes the data as they stand."""
    entries = data.entries
    if entries is None:
        return math.inf
    count = plan.counts[look]
    if plan.kind == "times":
        return float(count) if count <= (data.now or 0.0) * (1 + ROUNDING) else math.inf
    if plan.kind == "patients":
        # The look comes just before the next patient, and the last one when follow-up has ended.
        is_past = count < entries.size and look < plan.n_looks - 1
        return float(np.sort(entries)[int(count)]) if is_past else math.inf
    _, times, censored = data.up_to(plan.problem.study.follow_up)
    events = np.sort((entries + times)[~censored])
    return float(events[int(count) - 1]) if count <= events.size else math.inf


def _as_of(data: Patients, follow_up: float, time: float) -> Outcomes:
    """The patients in order of entry, as they stood at a time after the first entry."""
    arms, times, censored = data.up_to(follow_up)
    if data.entries is None:
        return Outcomes(arms, times, censored)
    ages = time - data.entries
    slack = ROUNDING * time if time < math.inf else 0.0
    is_later = times > ages + slack
    order = np.argsort(data.entries, kind="stable")
    order = order[ages[order] + slack >= 0]
    shown = np.where(is_later, np.maximum(ages, 0.0), times)[order]
    return Outcomes(arms[order], merged(shown), (censored | is_later)[order])


def _calibration(setting: Setting, plan: Plan, policy: str | None) -> tuple[float | None, str]:
    """What `design` adds to this rule's bounds, and a sentence on it. No choice of seed can move them."""
    plain_bounds = "the protocol's own" if plan.protocol.bounds else "the large-sample ones"
    if not plan.protocol.calibrate:
        return None, f"The bounds are {plain_bounds}."
    if policy is None or not setting.truths:
        needs = "name the trial's rule with policy (--policy)" if policy is None else "give the design its [[truths]]"
        return None, (
            f"The bounds are {plain_bounds}, under which an adaptive rule's type I error may not be alpha. To "
            f"calibrate them as the protocol says, {needs}."
        )
    found = calibration_for(plan, policy, setting.truths[0])
    return found.shift, (
        f"The bounds are calibrated for {policy} on {found.episodes:,} simulated trials at each hazard, which moved "
        f"them by {found.shift:+.3f} in z. They are those of bsbandit design with its default seed."
    )
