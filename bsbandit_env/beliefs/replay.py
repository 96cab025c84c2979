"""A user's list of patients, as the data show it when the next patient is allocated."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from bsbandit_env.beliefs.by_patient import Timeline
from bsbandit_env.beliefs.calendar import Waiting, new_waiting
from bsbandit_env.beliefs.timing import ROUNDING, Timing, ages_at, schedule
from bsbandit_env.distributions.history import Outcomes, Patient, as_outcomes
from bsbandit_env.models.posterior import PosteriorModel
from bsbandit_env.support.arrays import Ints


def read_history(history: Iterable[Any], model: PosteriorModel, timing: Timing | None) -> tuple[Outcomes, Waiting]:
    """The final outcomes in a history, and the patients who are still awaited after it.

    Args:
        history: The patients in order of entry. Each is a `Patient`, as in an env's history, or a `Pull` with the
            outcome that the patient will have in the end, of which only what the calendar shows by now is used.
        model: The problem's posterior model.
        timing: The problem's calendar, if it has one.

    Raises:
        ValueError: If the history is too long, or is not one that the calendar allows.
    """
    items = list(history) if isinstance(history, Iterable) else history
    if not isinstance(items, list):
        raise ValueError(f"a history is a list of Pull(arm, time, censored), not {history!r:.80}")
    if len(items) > model.horizon:
        raise ValueError(f"the history has {len(items)} pulls, more than the horizon of {model.horizon}")
    pending = np.array([isinstance(item, Patient) and item.pending for item in items], dtype=np.bool_)
    pulls = [(item.arm, item.time or 0.0, item.censored) if isinstance(item, Patient) else item for item in items]
    outcomes = as_outcomes(pulls, model.n_arms)
    count = len(items)
    if timing is None or count == model.horizon:
        if pending.any():
            raise ValueError(f"patient {np.argmax(pending)} is pending, but the problem shows every outcome by now")
        return outcomes, new_waiting(1, 0)
    if timing.poisson and count:
        raise ValueError(
            "under Poisson arrivals a history does not say when the next patient enters; "
            "give the env's observation to the policy's predict instead"
        )

    entries, readings = schedule(timing, count + 1)
    ages = ages_at(timing, entries[:count], readings[count])
    awaited = pending | ~(outcomes.times <= ages + ROUNDING * readings[count])
    last_seen = np.array([study.last_seen for study in model.setting.studies])[outcomes.arms]
    overdue = awaited & ((ages + ROUNDING * readings[count] >= last_seen) | (np.arange(count) < count - timing.window))
    if overdue.any():
        i = np.argmax(overdue)
        raise ValueError(
            f"patient {i} would still be pending at the age {ages[i]:g}, when every outcome is final; "
            "give the time and flag that the patient showed"
        )

    def by_column(values: Any, otherwise: float) -> Any:
        latest = np.where(awaited, values, otherwise)[::-1][: timing.window]
        return np.append(latest, np.full(timing.window - latest.size, otherwise))[None]

    waiting = Waiting(
        arms=by_column(outcomes.arms, -1).astype(np.int64),
        entries=by_column(entries[:count], np.nan),
        ages=by_column(ages, np.nan),
        now=entries[count:],
        read_at=readings[count:],
    )
    return Outcomes(*(column[~awaited] for column in outcomes)), waiting


def timeline_of(outcomes: Outcomes, waiting: Waiting, contexts: Ints | None = None) -> Timeline:
    """What `read_history` gave, with each patient back in place. Without `contexts`, every one is 0.

    Raises:
        ValueError: Unless there is a context for each patient and one for the next.
    """
    back = np.flatnonzero(waiting.arms[0] >= 0)
    count = outcomes.arms.size + back.size
    final = np.setdiff1d(np.arange(count), count - 1 - back)
    if contexts is None:
        contexts = np.zeros(count + 1, np.int64)
    if contexts.size != count + 1:
        raise ValueError(
            f"there are {count} patients in the history and {contexts.size} contexts; give each patient's, and then "
            "that of the patient who is next, as in an env's `contexts`"
        )
    timeline = Timeline(np.full(count, -1), np.zeros(count), np.zeros(count, np.bool_), contexts)
    for column, values in zip(timeline[:3], outcomes, strict=True):
        column[final] = values
    return timeline
