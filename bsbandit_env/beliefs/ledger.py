"""The part of a belief that has the same form under every model, and the kernels that keep it."""

from typing import NamedTuple

import numpy as np

from bsbandit_env.beliefs.log import CENSORED, EVENT, UNSEEN, Log, place
from bsbandit_env.distributions.history import Outcomes
from bsbandit_env.models.posterior import Stats, Who, arriving, clear, draw_means, record, record_patient, refresh
from bsbandit_env.support.arrays import Floats, Ints
from bsbandit_env.support.compiled import inline, kernel, natural
from bsbandit_env.support.streams import Key, derive


class Ledger(NamedTuple):
    #: By row, the patients allocated so far.
    clock: Ints
    #: By row and arm, the same.
    pulls: Ints
    #: By row and arm, the posterior's MEAN, SD and NEWS.
    moments: Floats
    #: Those of the prior, by arm.
    prior: Floats
    log: Log


@inline
def forget(ledger: Ledger, stats: Stats, row: int) -> None:
    """Return a row to the prior."""
    clear(stats, row)
    ledger.clock[row] = 0
    for arm in range(stats.n_arms):
        ledger.pulls[row, arm] = 0
        for moment in range(3):
            ledger.moments[row, arm, moment] = ledger.prior[arm, moment]


@inline
def enrol(ledger: Ledger, stats: Stats, row: int, arm: int) -> int:
    """Log a row's next patient, of whom nothing is shown yet, and return the place."""
    number = ledger.clock[row]
    at = place(ledger.log, row, number)
    patient = ledger.log.patients[at]
    patient["arm"] = arm
    patient["status"] = UNSEEN
    patient["context"] = arriving(stats, row)
    patient["time"] = 0.0
    ledger.clock[row] = number + 1
    ledger.pulls[row, arm] += 1
    return at  # type: ignore[no-any-return]


@inline
def show_final(ledger: Ledger, stats: Stats, row: int, at: int, time: float, censored: bool) -> None:
    """Show the final outcome of the latest patient, who is at this place, and count it in the stats."""
    patient = ledger.log.patients[at]
    arm = natural(patient["arm"])
    who = Who(ledger.clock[row] - 1, np.int64(patient["context"]))  # type: ignore[arg-type]
    patient["status"] = CENSORED if censored else EVENT
    patient["time"] = time
    record_patient(stats, row, who, arm, time, censored)


@inline
def learn(ledger: Ledger, stats: Stats, row: int, arm: int, time: float, censored: bool) -> None:
    """Add a patient whose outcome is seen at once."""
    show_final(ledger, stats, row, enrol(ledger, stats, row, arm), time, censored)
    refresh(stats, row, arm, ledger.moments)


@kernel
def learn_all(ledger: Ledger, stats: Stats, outcomes: Outcomes) -> None:
    """`learn` one outcome in each row."""
    for row in range(outcomes.arms.size):
        learn(ledger, stats, row, outcomes.arms[row], outcomes.times[row], outcomes.censored[row])


@inline
def add_copies(ledger: Ledger, stats: Stats, row: int, outcome: tuple[int, float, bool], count: int) -> None:
    """Count so many patients with one arm, time and flag, and leave the moments for `refresh_pulled`."""
    arm, time, censored = outcome
    record(stats, row, arm, time, censored, count)
    ledger.clock[row] += count
    ledger.pulls[row, arm] += count


@inline
def refresh_pulled(ledger: Ledger, stats: Stats, row: int) -> None:
    """Compute the moments of every arm that a row has pulled."""
    for arm in range(stats.n_arms):
        if ledger.pulls[row, arm]:
            refresh(stats, row, arm, ledger.moments)


def as_rows(outcomes: Outcomes) -> Outcomes:
    """One list of outcomes for all the episodes, or one for each, as kernels take them: a row, or a row for each."""
    return Outcomes(*(np.ascontiguousarray(np.atleast_2d(column)) for column in outcomes))  # type: ignore[arg-type]


@kernel
def load(ledger: Ledger, stats: Stats, outcomes: Outcomes, counts: Ints) -> None:
    """Add `counts[row, i]` copies of outcome i to each row. `outcomes` has one row for all, or a row for each."""
    for row in range(counts.shape[0]):
        own = row if outcomes.arms.shape[0] > 1 else 0
        for i in range(counts.shape[1]):
            if counts[row, i]:
                outcome = outcomes.arms[own, i], outcomes.times[own, i], outcomes.censored[own, i]
                add_copies(ledger, stats, row, outcome, counts[row, i])
        refresh_pulled(ledger, stats, row)


@kernel
def draw_all(stats: Stats, key: Key, out: Floats) -> None:
    """One draw of every arm's mean payoff from each row's posterior."""
    for row in range(out.shape[0]):
        draw_means(stats, row, derive(key, row), out)
