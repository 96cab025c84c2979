"""The sufficient statistic of arms that change, in whichever of two layouts is narrower.

The first lists every patient, the latest first: (arm + 1) / arms, the points of the arm's grid that the lifetime
reached, and 1 unless it ended at the last of them. A patient whose outcome is not final has three zeros.

The second does not grow with the horizon. It lists only as many patients as can be awaited, and then for each arm:
count / horizon for each code of an outcome; the settled mixture's chance of a later change; and its table from WEIGHT
on, line by line, with counts over the horizon.
"""

from collections.abc import Sequence
from typing import cast

import numpy as np

from bsbandit_env.models import finite, posterior
from bsbandit_env.models.changing.kernels import (
    NEXT,
    SETTLED,
    UNSETTLED,
    ChangingStats,
    fresh_for,
    lines_of,
    note,
    place_of,
)
from bsbandit_env.models.changing.mixture import COUNTS, PATIENTS, WEIGHT
from bsbandit_env.models.posterior import Stats, Who
from bsbandit_env.support.arrays import Floats, Ints
from bsbandit_env.support.compiled import implements, inline, kernel, natural
from bsbandit_env.support.limits import MAX_POSTERIOR_GRID

_LISTED = 3  # entries for each patient


@inline
def _encode_mixture(stats: ChangingStats, row: int, arm: int, out: Floats, at: int, horizon: int) -> int:
    """Returns the next place."""
    per_pull = 1 / horizon
    for code in range(2 * stats.totals.tables.sizes[arm] + 1):
        out[row, at] = stats.totals.counts[row, arm, code] * per_pull
        at += 1
    out[row, at] = fresh_for(stats, SETTLED, row, arm, stats.numbers[row, UNSETTLED])
    at += 1
    table = stats.tables[SETTLED, row, arm, : lines_of(stats, arm)]
    count = stats.headers[SETTLED, row, arm]["count"]
    for line in range(WEIGHT, len(table)):
        scale = 1.0 if line == WEIGHT else per_pull
        entries = out[row, at:]
        for i in range(table.shape[1]):
            entries[i] = table[line, i] * scale if i < count else 0.0
        at += table.shape[1]
    return at


@implements(posterior.encode, ChangingStats)
def _encode(stats: ChangingStats, row: int, out: Floats, at: int, horizon: int) -> None:
    per_arm = 1 / stats.n_arms
    clock = stats.numbers[row, NEXT]
    entries = out[row, at : at + _LISTED * stats.shared.listed]
    for i in range(entries.size):
        entries[i] = 0
    for back in range(min(stats.shared.listed, clock)):
        patient = stats.recent[row, place_of(stats, clock - 1 - back)]
        if patient["final"]:
            entries[_LISTED * back] = patient["arm"] * per_arm
            entries[_LISTED * back + 1] = (patient["code"] + 1) >> 1
            entries[_LISTED * back + 2] = 1 - (patient["code"] & 1)
    if stats.shared.shows_mixtures:
        at += entries.size
        for arm in range(stats.n_arms):
            at = _encode_mixture(stats, row, arm, out, at, horizon)


@kernel
def replay(stats: ChangingStats, arms: Ints, codes: Ints, clock: Ints) -> None:
    """Give each new row its `clock` patients. Columns go from the latest back; the arm is -1 for one who is awaited."""
    for row in range(clock.size):
        for number in range(clock[row]):
            back = natural(clock[row] - 1 - number)
            arm = arms[row, back]
            code = codes[row, back]
            posterior.welcome(stats, row, Who(number, 0))
            if arm >= 0:
                finite.set_count(stats.totals, row, arm, code, stats.totals.counts[row, arm, code] + 1)
                note(stats, row, number, arm, code, True)
        posterior.welcome(stats, row, Who(clock[row], 0))


def _mixture_width(size: int, components: int) -> int:
    return 2 * size + 2 + (COUNTS - WEIGHT + 2 * size) * components


def points_reached(statistic: Floats, listed: int, n_arms: int) -> Floats:
    """By arm, the most points that any listed lifetime reached."""
    arms, reached, _ = statistic[:, : _LISTED * listed].reshape(-1, _LISTED).T
    most = np.zeros(n_arms)
    np.maximum.at(most, np.clip(np.rint(arms * n_arms) - 1, 0, n_arms - 1).astype(np.int64), reached)
    return most


class Statistic:
    """Chooses the layout, and reads it.

    Args:
        sizes: By arm, the points of its grid.
        components: The most that a mixture has.
        horizon: The number of patients.
        window: The most latest patients of whom any can be awaited.
        can_grow: Whether a far observation can lengthen the grids, which the second layout could not follow.

    Attributes:
        listed: How many latest patients it lists.
        shows_mixtures: Whether it has the second layout.
        bounds: Those of each entry.
    """

    def __init__(self, sizes: Ints, components: int, horizon: int, window: int, can_grow: bool) -> None:
        self._horizon = horizon
        mixtures = sum(_mixture_width(size, components) for size in sizes.tolist())
        self.shows_mixtures = not can_grow and _LISTED * window + mixtures < _LISTED * horizon
        self.listed = window if self.shows_mixtures else horizon
        unit = (0.0, 1.0)
        reached = (0.0, float(MAX_POSTERIOR_GRID if can_grow else max(sizes.max(), 1)))
        self.bounds: Sequence[tuple[float, float]] = [unit, reached, unit] * self.listed
        if self.shows_mixtures:
            self.bounds = [*self.bounds, *[unit] * mixtures]
        self._highest = np.array([high for _, high in self.bounds])

    def restore(self, stats: Stats, statistic: Floats, contexts: Floats, clock: Ints) -> Ints:
        """See `OwnStatistic.restore`."""
        own = cast(ChangingStats, stats)
        if not ((statistic >= 0) & (statistic <= self._highest)).all():
            raise ValueError("an entry is out of bounds")
        arms, codes = self._read_listed(own, statistic, clock)
        if self.shows_mixtures:
            self._place_listed(own, arms, codes, clock)
            self._read_mixtures(own, statistic[:, _LISTED * self.listed :])
        else:
            replay(own, arms, codes, clock)
        if (clock - own.numbers[:, UNSETTLED] > 0).any() and len(own.tables) == 1:
            raise ValueError("a patient is missing")
        return np.asarray(own.totals.counts.sum(axis=2))

    def _read_listed(self, stats: ChangingStats, statistic: Floats, clock: Ints) -> tuple[Ints, Ints]:
        """The arm, or -1, and the code of each listed patient."""
        entries = statistic[:, : _LISTED * self.listed]
        arms = np.rint(entries[:, 0::_LISTED] * stats.n_arms).astype(np.int64) - 1
        ended = (arms >= 0) & (entries[:, 2::_LISTED] == 0)
        codes = 2 * np.rint(entries[:, 1::_LISTED]).astype(np.int64) - ended
        exists = np.arange(self.listed) < clock[:, None]
        if (codes < 0).any() or (codes > 2 * stats.totals.tables.sizes[arms]).any() or (arms[~exists] >= 0).any():
            raise ValueError("a patient's outcome is not on the grid")
        return arms, codes

    def _place_listed(self, stats: ChangingStats, arms: Ints, codes: Ints, clock: Ints) -> None:
        numbers = clock[:, None] - 1 - np.arange(self.listed)
        places = np.arange(clock.size)[:, None], numbers % stats.recent.shape[1]
        stats.recent["arm"][places] = arms + 1
        stats.recent["code"][places] = codes
        stats.recent["final"][places] = arms >= 0
        awaited = np.where((arms < 0) & (numbers >= 0), numbers, clock[:, None])
        stats.numbers[:, NEXT] = clock
        stats.numbers[:, UNSETTLED] = np.column_stack([awaited, clock]).min(axis=1)

    def _read_mixtures(self, stats: ChangingStats, entries: Floats) -> None:
        components = stats.tables.shape[-1]
        sizes = stats.totals.tables.sizes.tolist()
        ends = np.cumsum([_mixture_width(size, components) for size in sizes])
        for arm, (size, own) in enumerate(zip(sizes, np.split(entries, ends[:-1], axis=1), strict=True)):
            totals, fresh, lines = np.split(own, [2 * size + 1, 2 * size + 2], axis=1)
            stats.totals.counts[:, arm, : 2 * size + 1] = np.rint(totals * self._horizon)
            stats.totals.touched[:, arm] = size
            table = stats.tables[SETTLED, :, arm, : COUNTS + 2 * size]
            table[:, WEIGHT:] = lines.reshape(len(lines), COUNTS - WEIGHT + 2 * size, components)
            table[:, PATIENTS:] *= self._horizon
            table[:, WEIGHT] /= np.maximum(table[:, WEIGHT].sum(axis=1, keepdims=True), 1e-300)
            headers = stats.headers[SETTLED, :, arm]
            headers["count"] = np.count_nonzero(table[:, PATIENTS], axis=1)
            headers["anchor"] = stats.numbers[:, UNSETTLED]
            headers["fresh"] = fresh[:, 0]
