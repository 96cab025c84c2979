"""When a patient's news arrives under accrual, and how much of it is still to come from a pending patient.

News is measured under the prior, by the change that it makes to an arm's mean. Random arrivals are taken to come evenly
at the same rates.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from bsbandit_env.beliefs.timing import ROUNDING, Timing, ages_at, schedule
from bsbandit_env.models.finite import FiniteModel
from bsbandit_env.policies.planning.changes import prior_changes
from bsbandit_env.support.arrays import Floats, Ints
from bsbandit_env.support.compiled import kernel

_ROUNDED_UP = 1 + 1e3 * ROUNDING
_AGES = 64  # the most at which an arm's news is worked out
_LATER = 4.0  # the pulls for which news is valued, to compare its parts
_PULLS = 256  # the most for which the outlook is worked out
_OFFSETS = 64  # the most later pulls that are looked at from each


class News(NamedTuple):
    """One arm's news by age. Entry 0 is for a patient of whom nothing is seen, and entry i for `ages[i - 1]`.

    Attributes:
        ages: In increasing order.
        arrived: The bonus that the change seen by that age would earn, over that of the whole change.
        awaited: For a patient who is pending then, the squared ratio of E|change| still to come to a new patient's.
    """

    ages: Floats
    arrived: Floats
    awaited: Floats

    def entry(self, ages: Floats) -> Ints:
        """The entry for each age, where NaN stands for a patient of whom nothing is seen."""
        return np.asarray(np.searchsorted(self.ages, np.fmax(ages * _ROUNDED_UP, -1.0), "right"))


def _bonus(chances: Floats, changes: Floats) -> Floats:
    """For each row of changes D, the root of b = _LATER * E[max(D - b, 0)]."""
    order = np.argsort(-changes, axis=1)
    gains = np.cumsum(chances[order] * np.take_along_axis(changes, order, axis=1), axis=1)
    return np.asarray((gains / (1 / _LATER + np.cumsum(chances[order], axis=1))).max(axis=1, initial=0.0))


def _news(times: Floats, chances: Floats, changes: Floats) -> News:
    """From the age at which each outcome is known, its chance, and the change that it makes to the mean."""
    sizes = chances * np.abs(changes)
    if not sizes.any():
        return News(np.empty(0), np.ones(1), np.zeros(1))
    ages = np.unique(times)
    if ages.size > _AGES:
        ages = np.unique(np.quantile(times, np.linspace(0, 1, _AGES), weights=sizes, method="inverted_cdf"))
    pending = chances * (times > ages[:, None])
    chance = np.maximum(pending.sum(axis=1), 1e-300)
    so_far = pending @ changes / chance
    seen = np.where(times > ages[:, None], so_far[:, None], changes)
    arrived = np.minimum(_bonus(chances, seen) / max(_bonus(chances, changes[None])[0], 1e-300), 1)
    awaited = (pending * np.abs(changes - so_far[:, None])).sum(axis=1) / chance
    return News(ages, np.append(0.0, arrived), np.append(1.0, np.minimum(awaited / sizes.sum(), 1) ** 2))


class Pending(NamedTuple):
    """Patients with no final outcome, in a row for each episode.

    Attributes:
        arms: Each one's arm, or -1 for no one.
        ages: The time for which each has been followed; NaN where nothing of a patient is seen yet.
    """

    arms: Ints
    ages: Floats


@kernel
def _sum_awaited(ages: Floats, awaited: Floats, pending: Pending, out: Floats) -> None:
    """Add up `News.awaited` at each patient's `News.entry`. Both tables are by arm, and the ages end in infinity."""
    for row in range(out.shape[0]):
        for arm in range(out.shape[1]):
            # Patients come in order of age, so each one's entry is near that of the one before.
            entry = 0
            for i in range(pending.arms.shape[1]):
                if pending.arms[row, i] == arm:
                    age = pending.ages[row, i] * _ROUNDED_UP
                    while entry and not ages[arm, entry - 1] <= age:
                        entry -= 1
                    while ages[arm, entry] <= age < np.inf:
                        entry += 1
                    out[row, arm] += awaited[arm, entry]


class Outlook(NamedTuple):
    """The news of a pull as if a part of it came all at once, in time for some of the later pulls.

    With s_u the part that has arrived by pull u, the two have the same discounted sums of s_u and of s_u^2.

    Attributes:
        rows: For each pull, and one past the last, its row in the other two. On a long horizon, neighbours share one.
        parts: By row and arm, the part of the news.
        in_time: By row and arm, the share of the later discounts that it comes in time for.
    """

    rows: Ints
    parts: Floats
    in_time: Floats


def _geometric_counts(most: int, count: int) -> Ints:
    """About `count` whole numbers from 1 to `most`, the small ones all included."""
    return np.union1d(np.arange(1, min(most, count // 2) + 1), np.round(np.geomspace(1, most, count // 2))).astype(int)


def _outlook(news: list[News], timing: Timing, discounts: Floats, kept: float) -> Outlook:
    horizon = discounts.size
    entries, readings = schedule(timing, horizon)
    pulls = horizon - _geometric_counts(horizon, _PULLS)[::-1]
    edges = np.minimum(pulls[:, None] + _geometric_counts(horizon + 1, _OFFSETS), horizon)
    to_come = np.append(np.cumsum(discounts[::-1])[::-1], 0.0)
    weights = (to_come[edges[:, :-1]] - to_come[edges[:, 1:]]) * kept ** (edges[:, :-1] - edges[:, :1])
    weights /= np.maximum(weights.sum(axis=1, keepdims=True), 1e-300)
    middles = (edges[:, :-1] + edges[:, 1:] - 1) // 2
    ages = ages_at(timing, entries[pulls, None], readings[middles])
    parts, in_time = np.empty((2, pulls.size, len(news)))
    for arm, own in enumerate(news):
        arrived = own.arrived[own.entry(ages)]
        mean = (weights * arrived).sum(axis=1)
        parts[:, arm] = (weights * arrived**2).sum(axis=1) / np.maximum(mean, 1e-300)
        in_time[:, arm] = mean / np.maximum(parts[:, arm], 1e-300)
    return Outlook(np.searchsorted(pulls, np.arange(horizon + 1), "right") - 1, parts, in_time)


class Delays:
    """How the news of a model's arms comes in. Nothing is worked out unless patients can be awaited."""

    def __init__(self, model: FiniteModel) -> None:
        self._model = model

    @cached_property
    def _by_arm(self) -> list[News]:
        times = np.split(self._model.outcomes.times, np.cumsum(self._model.widths)[:-1])
        return [_news(own, *forecast) for own, forecast in zip(times, prior_changes(self._model), strict=True)]

    @cached_property
    def _tables(self) -> tuple[Floats, Floats]:
        ages, awaited = np.full((2, self._model.n_arms, _AGES + 1), np.inf)
        for arm, own in enumerate(self._by_arm):
            ages[arm, : own.ages.size] = own.ages
            awaited[arm, : own.awaited.size] = own.awaited
        return ages, awaited

    def awaited_pulls(self, pending: Pending) -> Floats:
        """By episode and arm, how many fresh pulls the pending patients' news is worth."""
        out = np.zeros((len(pending.arms), self._model.n_arms))
        if pending.arms.size:
            contiguous = Pending(np.ascontiguousarray(pending.arms), np.ascontiguousarray(pending.ages))
            _sum_awaited(*self._tables, contiguous, out)
        return out

    def outlook(self, timing: Timing | None, discounts: Floats, kept: float = 1.0) -> Outlook:
        """The outlook of each pull, if news keeps this share of its worth from one pull to the next.

        Without a calendar, all the news comes in time for every later pull.
        """
        if timing:
            return _outlook(self._by_arm, timing, discounts, kept)
        parts, in_time = np.ones((2, 1, self._model.n_arms))
        return Outlook(np.zeros(discounts.size + 1, np.int64), parts, in_time)


def first_to_know(timing: Timing, horizon: int) -> Ints:
    """For each pull, the first later one that sees its outcome if that falls at the age 0; the horizon if none does."""
    entries, readings = schedule(timing, horizon)
    past_the_lag = np.searchsorted(readings * (1 + ROUNDING), entries + timing.lag)
    return np.maximum(past_the_lag, np.searchsorted(readings * (1 - ROUNDING), entries, "right"))
