"""Backward induction where each outcome is seen before the next pull, and Q-values read from the result."""

from itertools import pairwise
from typing import NamedTuple, cast

import numpy as np

from bsbandit_env.beliefs.batch import Beliefs
from bsbandit_env.beliefs.ledger import Ledger
from bsbandit_env.models.finite import CountingStats, FiniteModel, forecast
from bsbandit_env.models.posterior import MEAN
from bsbandit_env.policies.exact.joint import JointSteps
from bsbandit_env.policies.exact.lattice import (
    Index,
    Lattice,
    Part,
    Scratch,
    find_children,
    is_vast,
    layer_size,
    locate,
    place_of,
    starts_of,
)
from bsbandit_env.policies.exact.product import ProductSteps, best_after
from bsbandit_env.support import costs
from bsbandit_env.support.arrays import Floats, Ints
from bsbandit_env.support.compiled import Threads, inline, kernel, natural, tight_loop
from bsbandit_env.support.progress import progress

_TASK = 200_000  # fewer terms than this are not worth a thread
_NOTED = 2**21  # Q-values


def _steps(model: FiniteModel) -> type[ProductSteps | JointSteps]:
    return ProductSteps if model.independent else JointSteps


def deepest(model: FiniteModel, horizon: int) -> int:
    """The last layer whose values are stored."""
    return max(0, horizon - 1 - _steps(model).unstored)


def sweep_cost(model: FiniteModel, horizon: int, for_acting: bool) -> tuple[float, float]:
    """The bytes and seconds that a sweep takes. Large tables for acting may be `thinned` to less."""
    depth = deepest(model, horizon)
    outcomes = int(model.widths.sum())
    if is_vast(outcomes, depth):
        return np.inf, np.inf
    if for_acting:
        stored = layer_size(outcomes + 1, depth)
    else:
        stored = layer_size(outcomes, depth) + layer_size(outcomes, max(depth - 1, 0))
    tables, seconds = _steps(model).cost(model, depth)
    return 8.0 * (stored + layer_size(model.n_arms + 1, depth)) + tables, seconds + costs.storing_seconds(stored)


class _Tables(NamedTuple):
    discounts: Floats
    #: Where each layer starts in `values`.
    starts: Ints
    values: Floats
    #: Simulations meet the early beliefs again and again, so their Q-values are noted here; 0 until they are met.
    #: Threads that race write the same numbers.
    noted: Floats


@tight_loop
def _find_noted(index: Index, clock: Ints, stats: CountingStats, scratch: Scratch, tables: _Tables, rows: Ints) -> None:
    """Each belief's row among the noted ones, or -1."""
    for row in range(rows.size):
        depth = natural(clock[row])
        early = depth < tables.starts.size and tables.starts[depth] < len(tables.noted)
        at = -1
        if early and locate(index, stats, row, scratch) == depth:
            at = tables.starts[depth] + place_of(index, depth, scratch)
        rows[row] = at if at < len(tables.noted) else -1


@tight_loop
def _copy_noted(noted: Floats, rows: Ints, out: Floats) -> bool:
    """Copy the Q-values at these rows, whose cache misses overlap in so short a loop. Returns whether all are there."""
    complete = True
    for arm in range(out.shape[1]):
        for row in range(out.shape[0]):
            q = noted[natural(rows[row]), arm] if rows[row] >= 0 else 0.0
            out[row, arm] = q
            complete &= q != 0
    return complete


@inline
def _best_other_mean(ledger: Ledger, row: int, arm: int) -> float:
    best = -np.inf
    for other in range(ledger.pulls.shape[1]):
        best = best if other == arm else max(best, ledger.moments[row, other, MEAN])
    return best


@kernel
def _q_values(
    index: Index, ledger: Ledger, stats: CountingStats, scratch: Scratch, tables: _Tables, rows: Ints, out: Floats
) -> None:
    """Q = a_t * mean + the sum over outcomes of chance * V(the belief after it). NaN for a belief off the lattice."""
    arms = out.shape[1]
    discounts = tables.discounts
    _find_noted(index, ledger.clock, stats, scratch, tables, rows)
    if _copy_noted(tables.noted, rows, out):
        return
    for row in range(out.shape[0]):
        recalled = True
        for arm in range(arms):
            recalled &= out[row, arm] != 0
        if recalled:
            continue
        depth = ledger.clock[row]
        for arm in range(arms):
            out[row, arm] = discounts[depth] * ledger.moments[row, arm, MEAN] if depth < discounts.size else 0.0
        if depth + 1 >= discounts.size:
            continue
        stored = depth + 1 < tables.starts.size
        if stored and locate(index, stats, row, scratch) != depth:
            out[row, :] = np.nan
            continue
        for arm in range(arms):
            forecast(stats, row, arm, scratch.chances, scratch.after)
            if stored:
                find_children(index, stats, row, depth, arm, scratch)
                for o in range(index.widths[arm]):
                    out[row, arm] += scratch.chances[o] * tables.values[tables.starts[depth + 1] + scratch.children[o]]
            else:
                rival = _best_other_mean(ledger, row, arm)
                last = best_after(scratch.chances, scratch.after, index.widths[arm], rival)
                out[row, arm] += discounts[depth + 1] * last
            if rows[row] >= 0:
                tables.noted[rows[row], arm] = out[row, arm]


class Values:
    """The optimal values of a finite model under positive discounts.

    Args:
        model: The model.
        discounts: One for each pull.
        for_acting: Whether to store every layer. If not, two take turns, and `q` serves the first two pulls alone.

    Attributes:
        first: The Q-values of the first pull.
        nbytes: The size of the tables.
    """

    def __init__(self, model: FiniteModel, discounts: Floats, for_acting: bool) -> None:
        self.model = model
        self.for_acting = for_acting
        self.lattice = Lattice(model, deepest(model, discounts.size))
        sizes = np.array(self.lattice.sizes)
        starts, unshared = self._layout(sizes)
        values = np.empty((starts + sizes).max())
        noted = min(unshared, _NOTED // model.n_arms)
        self._tables = _Tables(np.array(discounts), starts, values, np.zeros((noted, model.n_arms)))
        self.nbytes = values.nbytes + self._tables.noted.nbytes
        if self.lattice.depth:
            self._sweep()
        self.first: Floats = self.q(Beliefs(model, 1))[0]

    def _layout(self, sizes: Ints) -> tuple[Ints, int]:
        """Where each layer starts in the values, and how many of the first places belong to one layer alone."""
        if self.for_acting:
            return starts_of(sizes), int(sizes.sum())
        return np.arange(sizes.size)[::-1] % 2 * sizes[-1], 0

    def _layer(self, depth: int) -> Floats:
        start = self._tables.starts[depth]
        return self._tables.values[start : start + self.lattice.sizes[depth]]

    def _parts(self, depth: int, threads: int) -> list[Part]:
        """A layer in parts of about one size: one for each thread or, where it is large, eight."""
        size = self.lattice.sizes[depth]
        terms = size * int(self.model.widths.sum())
        count = min(8 * threads if terms > 40 * _TASK else threads, 1 + terms // _TASK)
        offsets = self.lattice.offsets(depth)
        cuts = np.unique(np.append(np.searchsorted(offsets, np.arange(count) * size // count), offsets.size))
        later = self._layer(min(depth + 1, self.lattice.depth))
        return [Part(depth, first, end, later, self._layer(depth)) for first, end in pairwise(cuts.tolist())]

    def _sweep(self) -> ProductSteps | JointSteps:
        lattice = self.lattice

        def fill(part: Part, share: float) -> None:
            steps.fill(part)
            advance(share * lattice.sizes[part.depth])

        with Threads() as threads, progress(None, sum(lattice.sizes)) as advance:
            steps = _steps(self.model)(lattice, self._tables.discounts, threads)
            for depth in range(lattice.depth, 0, -1):
                parts = self._parts(depth, threads.count)
                threads.run(fill, [(part, 1 / len(parts)) for part in parts])
        return steps

    def q(self, beliefs: Beliefs) -> Floats:
        """The Q-values at beliefs under the lattice's own model; NaN after an outcome that it does not list."""
        out = np.empty(beliefs.pulls.shape)
        stats = cast(CountingStats, beliefs.stats)
        rows = np.empty(len(out), np.int64)
        _q_values(self.lattice.index, beliefs.ledger, stats, self.lattice.scratch(), self._tables, rows, out)
        return out
