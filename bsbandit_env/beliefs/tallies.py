"""The counts that classical rules read in place of a posterior: patients, events and time at risk, by arm."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bsbandit_env.beliefs.ledger import as_rows
from bsbandit_env.distributions.history import Outcomes
from bsbandit_env.support.arrays import Floats, Ints, flags, nonnegative
from bsbandit_env.support.compiled import kernel


class Tally(NamedTuple):
    """Sums over patients, by episode and arm.

    Attributes:
        patients: How many there are.
        events: How many of them have had the event.
        exposure: The sum of their times, censored or not.
    """

    patients: Ints
    events: Ints
    exposure: Floats


@kernel
def _add_up(outcomes: Outcomes, counts: Ints, out: Tally) -> None:
    """Sum count, count * (not censored) and count * time by arm. `outcomes` has one row for all, or a row for each."""
    for row in range(counts.shape[0]):
        own = row if outcomes.arms.shape[0] > 1 else 0
        for i in range(counts.shape[1]):
            if counts[row, i]:
                arm = outcomes.arms[own, i]
                out.patients[row, arm] += counts[row, i]
                out.events[row, arm] += 0 if outcomes.censored[own, i] else counts[row, i]
                out.exposure[row, arm] += counts[row, i] * outcomes.times[own, i]


def tally_of(outcomes: Outcomes, counts: Ints, n_arms: int) -> Tally:
    """The sums over `counts[row, i]` copies of outcome i, as `Beliefs.seen` lists them."""
    shape = (len(counts), n_arms)
    out = Tally(np.zeros(shape, np.int64), np.zeros(shape, np.int64), np.zeros(shape))
    _add_up(as_rows(outcomes), np.ascontiguousarray(counts), out)
    return out


def tally_of_patients(arms: ArrayLike, times: ArrayLike, censored: ArrayLike | None, n_arms: int) -> Tally:
    """The sums, in one row, over a user's list of patients."""
    numbers = np.array(arms, ndmin=1)
    seen = nonnegative("times", times)
    if numbers.size and (numbers.dtype.kind not in "iu" or numbers.min() < 0 or numbers.max() >= n_arms):
        raise ValueError(f"arms are {numbers!r:.80}; use whole numbers from 0 to {n_arms - 1}")
    if numbers.shape != seen.shape:
        raise ValueError(f"there are {numbers.size} arms and {seen.size} times; give one of each for every patient")
    outcomes = Outcomes(numbers.astype(np.int64), seen, flags(censored, seen.size))
    return tally_of(outcomes, np.ones((1, seen.size), np.int64), n_arms)
