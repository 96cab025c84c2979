"""The law of the change that an arm's next outcome makes to its mean, merged into a few values in increasing order."""

from typing import Any, NamedTuple

import numpy as np

from bsbandit_env.models.finite import FiniteModel, forecast
from bsbandit_env.support.arrays import Floats, Ints
from bsbandit_env.support.compiled import inline, kernel, natural, subroutine

MOST_VALUES = 96
_SIDE = MOST_VALUES // 2  # bins on each side of 0; each is wider than the one before by a factor of about the root of 2
_ONE = int(np.float64(1).view(np.int64))
_NEGLIGIBLE = 1e-100  # a chance


class Changes(NamedTuple):
    """Working room for one forecast.

    Attributes:
        widths: How many outcomes each arm has.
        codes: By arm, the code of each outcome.
        chances: The chance of each outcome.
        after: The arm's mean after each outcome.
        bin_chances: The chance of each bin. All are 0 between uses.
        bin_sums: The sum of chance times change over each bin. All are 0 between uses.
        ranks: For each bin, how many of the `values` come before it.
        values: The mean change in each bin that has some chance, in increasing order.
        masses: The chance of each of the `values`.
    """

    widths: Ints
    codes: Ints
    chances: Floats
    after: Floats
    bin_chances: Floats
    bin_sums: Floats
    ranks: Ints
    values: Floats
    masses: Floats

    @classmethod
    def of(cls, model: FiniteModel) -> "Changes":
        """Room for any arm of a model."""
        chances, after = np.empty((2, model.widths.max()))
        bin_chances, bin_sums, values, masses = np.zeros((4, MOST_VALUES))
        ranks = np.zeros(MOST_VALUES, np.int64)
        return cls(model.widths, model.codes, chances, after, bin_chances, bin_sums, ranks, values, masses)


@subroutine
def look_ahead(changes: Changes, stats: Any, row: int, arm: int) -> float:
    """Fill in `chances` and `after`, and return the arm's mean. Callers share one compiled copy of the forecast."""
    return forecast(stats, row, arm, changes.chances, changes.after)


@inline
def _mean_absolute_change(changes: Changes, arm: int, mean: float) -> float:
    """E|D| for the change D in the latest forecast; 0 if that is rounding alone."""
    total = 0.0
    for o in range(changes.widths[arm]):
        total += changes.chances[o] * abs(changes.after[o] - mean)
    return total if total > 1e-14 * abs(mean) else 0.0


@inline
def bin_of(size: float) -> int:
    """The bin of a change of `size` times E|D|, which is about 2 log2(1 + |size|) from the middle."""
    # A float's exponent and the first bit after it count half powers of 2, at a small part of a logarithm's cost.
    away = min(int(np.float64(1 + abs(size)).view(np.int64) - _ONE) >> 51, _SIDE - 1)
    return natural(_SIDE + away if size > 0 else _SIDE - 1 - away)


@subroutine
def _merge_outcomes(changes: Changes, arm: int, mean: float, unit: float) -> int:
    """Merge the latest forecast's outcomes by bin, given `unit` = 1 / E|D|. Returns how many `values` that leaves."""
    lowest = _SIDE
    highest = _SIDE
    for o in range(changes.widths[arm]):
        if changes.chances[o] > _NEGLIGIBLE:
            change = changes.after[o] - mean
            own = bin_of(change * unit)
            changes.bin_chances[own] += changes.chances[o]
            changes.bin_sums[own] += changes.chances[o] * change
            lowest = min(lowest, own)
            highest = max(highest, own)
    count = 0
    for own in range(lowest, highest + 1):
        changes.ranks[own] = count
        if changes.bin_chances[own] > 0:
            changes.masses[count] = changes.bin_chances[own]
            changes.values[count] = changes.bin_sums[own] / changes.bin_chances[own]
            changes.bin_chances[own] = 0.0
            changes.bin_sums[own] = 0.0
            count += 1
    return count


@inline
def next_change(changes: Changes, stats: Any, row: int, arm: int) -> tuple[float, float, int]:
    """Forecast an arm's next outcome, and merge the changes D. Returns its mean, E|D|, and how many `values` D has."""
    mean = look_ahead(changes, stats, row, arm)
    step = _mean_absolute_change(changes, arm, mean)
    return mean, step, _merge_outcomes(changes, arm, mean, 1 / step) if step else 0


@kernel
def _first_forecast(changes: Changes, stats: Any, arm: int) -> float:
    return look_ahead(changes, stats, 0, arm)


def prior_changes(model: FiniteModel) -> list[tuple[Floats, Floats]]:
    """For each arm, the chance of each outcome of its first pull, and the change that it makes to the arm's mean."""
    changes = Changes.of(model)
    stats = model.stats(1)
    found = []
    for arm, width in enumerate(model.widths):
        mean = _first_forecast(changes, stats, arm)
        chances = changes.chances[:width].copy()
        found.append((chances, np.where(chances > 0, changes.after[:width] - mean, 0.0)))
    return found
