"""Counting the events that have reached the data, as patients enter, at a cost that does not grow with the trial."""

from typing import NamedTuple

import numpy as np

from bsbandit_env.support.arrays import Floats, Ints
from bsbandit_env.support.compiled import inline


class EventCount(NamedTuple):
    """The events of a batch of trials. Arrays have a row for each trial.

    Attributes:
        seen: How many have reached the data.
        awaited: How many more the patients so far will have.
        dates: When those will reach the data, as a binary heap: no date is later than those at 2i + 1 and 2i + 2.
    """

    seen: Ints
    awaited: Ints
    dates: Floats

    @classmethod
    def empty(cls, trials: int, patients: int) -> "EventCount":
        """The count before the first patient."""
        return cls(np.zeros(trials, np.int64), np.zeros(trials, np.int64), np.empty((trials, patients)))


@inline
def expect(count: EventCount, row: int, date: float) -> None:
    """Add an event that will reach the data at this date."""
    at = count.awaited[row]
    count.awaited[row] += 1
    while at and count.dates[row, (at - 1) // 2] > date:
        count.dates[row, at] = count.dates[row, (at - 1) // 2]
        at = (at - 1) // 2
    count.dates[row, at] = date


@inline
def _remove_earliest(count: EventCount, row: int) -> None:
    count.awaited[row] -= 1
    size = count.awaited[row]
    last = count.dates[row, size]
    at = 0
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size and count.dates[row, child + 1] < count.dates[row, child]:
            child += 1
        if count.dates[row, child] >= last:
            break
        count.dates[row, at] = count.dates[row, child]
        at = child
    count.dates[row, at] = last


@inline
def count_until(count: EventCount, row: int, now: float) -> None:
    """Count the events whose dates are no later than `now`."""
    while count.awaited[row] and count.dates[row, 0] <= now:
        _remove_earliest(count, row)
        count.seen[row] += 1
