"""The same trials as another policy sees them: one with other priors, or one that is told less."""

from collections.abc import Mapping

import numpy as np

from bsbandit_env.beliefs.batch import Beliefs, admitted
from bsbandit_env.beliefs.calendar import Staggered, repeat_step
from bsbandit_env.beliefs.log import EVENT, PENDING, UNSEEN
from bsbandit_env.distributions.history import Outcomes
from bsbandit_env.support.arrays import Ints


def follow(own: Beliefs, other: Beliefs) -> None:
    """Let `own` learn, under its own priors, from the step that `other` has just taken."""
    places, exists = other.latest(other.calendar.window + 1)
    latest = other.ledger.log.patients[places]
    if not (isinstance(own.calendar, Staggered) and isinstance(other.calendar, Staggered)):
        own.update(latest["arm"][:, 0], latest["time"][:, 0], latest["status"][:, 0] != EVENT)
        if own.model.context_bounds:
            own.greet(other.context)
        return
    changed = exists & (other.calendar.followed["changed"][places] == other.clock[:, None])
    ended = changed & (latest["status"] < PENDING)
    outcomes = Outcomes(latest["arm"][ended].astype(np.int64), latest["time"][ended], latest["status"][ended] != EVENT)
    latest["time"][ended] = admitted(own.model, outcomes).times
    repeat_step(own.calendar, own.ledger, own.stats, latest, changed, other.calendar.dates)
    own.greet(other.context)


def retold(true: Beliefs, outcomes: Outcomes, counts: Ints, statuses: Mapping[int, int]) -> Beliefs:
    """The same trials at the same dates, as they look to a policy that is told something else of their patients.

    Args:
        true: The beliefs as they are.
        outcomes: With `counts`, what the posteriors are to hold, all of it as final outcomes.
        counts: See `Beliefs.having_seen`.
        statuses: What each status in the log is to be shown as, where that differs.
    """
    told = Beliefs.having_seen(true.model, outcomes, counts, true.timing)
    _copy_patients(true, told, statuses)
    return told


def without_pending(true: Beliefs) -> Beliefs:
    """The same trials, as they look to a policy that is told nothing of a patient until the outcome is final."""
    if not true.model.by_patient:
        return retold(true, *true.final(), {PENDING: UNSEEN})
    told = Beliefs(true.model, len(true), true.timing)
    told.stats = true.final_stats
    if isinstance(told.calendar, Staggered):
        told.calendar = told.calendar._replace(final=told.stats)
    _copy_patients(true, told, {PENDING: UNSEEN})
    told.complete(None)
    return told


def _copy_patients(true: Beliefs, told: Beliefs, statuses: Mapping[int, int]) -> None:
    """Give new beliefs the patients and dates of the true ones, with the `statuses` changed."""
    told.clock[:] = true.clock
    told.pulls[:] = true.pulls
    told.closed = true.closed
    told.earlier = true.earlier
    source, _ = true.latest(true.calendar.window + 1)
    target, _ = told.latest(true.calendar.window + 1)
    patients = true.ledger.log.patients[source]
    shown_as = np.array([statuses.get(status, status) for status in range(UNSEEN + 1)])
    patients["status"] = shown_as[patients["status"]]
    patients["time"][patients["status"] == UNSEEN] = 0.0
    told.ledger.log.patients[target] = patients
    if isinstance(true.calendar, Staggered) and isinstance(told.calendar, Staggered):
        told.calendar.dates[:] = true.calendar.dates
        told.calendar.followed[target] = true.calendar.followed[source]
