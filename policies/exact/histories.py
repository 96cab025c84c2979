"""Exact values for arms that change. The order of the outcomes then matters, so a state is a whole history.

The histories with one sequence of arms form a dense block, with an axis for each patient's outcome. An arm's forecast
depends on its own patients' axes alone, so

    Q_k = discount * mean_k + the sum over outcomes o of P_k(o) * V(the block with one more patient, on arm k)[..., o]

is a few broadcast operations.
"""

import math
from collections.abc import Iterator
from typing import Any, cast

import numpy as np

from bsbandit_env.beliefs.batch import Beliefs
from bsbandit_env.models.changing.kernels import ChangingStats
from bsbandit_env.models.changing.model import ChangingModel, changing_model
from bsbandit_env.models.changing.sequences import Sequences, forecast_rows, forecast_sequences
from bsbandit_env.models.finite import FiniteModel
from bsbandit_env.policies.base import Policy
from bsbandit_env.policies.exact.walk import Visit, checked
from bsbandit_env.support.arrays import Floats, Ints
from bsbandit_env.support.progress import progress

_CHUNK = 2**22  # bytes of beliefs that a walk holds for each pull
# Measured seconds: for a history and an arm; a patient and a grid point of a sequence; a block and an arm; and a
# patient and a grid point of a belief that a policy is asked about.
_HISTORY_SECONDS = 5e-9
_SEQUENCE_SECONDS = 2e-8
_BLOCK_SECONDS = 5e-5
_BELIEF_SECONDS = 6e-8


def _is_vast(model: FiniteModel, horizon: int) -> bool:
    return (horizon - 1) * math.log(model.widths.sum()) > 100


def _points(model: FiniteModel) -> float:
    """About the grid points of an arm, with what any costs beside them."""
    return float(model.widths.max()) / 2 + 3


def history_cost(model: FiniteModel, horizon: int, for_acting: bool) -> tuple[float, float]:
    """The bytes and seconds that a sweep takes, on the grid `model`."""
    if _is_vast(model, horizon):
        return math.inf, math.inf
    arms = model.n_arms
    outcomes = float(model.widths.sum())
    depth = horizon - 1
    sequences = float(((model.widths + arms - 1.0) ** depth).sum())
    seconds = _HISTORY_SECONDS * arms * outcomes**depth + _BLOCK_SECONDS * 2 * float(arms) ** horizon
    seconds += _SEQUENCE_SECONDS * sequences * (depth + 2) * _points(model)
    tables = 2 * arms * outcomes ** max(depth - 1, 0) if for_acting else 0.0
    return 8 * (tables + 4 * float(model.widths.max()) ** depth), seconds


def history_walk_cost(model: FiniteModel, horizon: int) -> tuple[float, float]:
    """The bytes and seconds for a policy that reaches every history."""
    if _is_vast(model, horizon):
        return math.inf, math.inf
    histories = float(model.widths.sum()) ** (horizon - 1)
    return 4.0 * _CHUNK * horizon, _BELIEF_SECONDS * histories * horizon * (_points(model) + model.n_arms)


class HistoryValues:
    """The optimal values of arms that change.

    Args:
        changing: Their model.
        discounts: All above 0.
        for_acting: Whether to store the Q-values of every history, without which `q` solves what is left each time.
        start: The arm and the outcome's code of each patient so far.

    Attributes:
        model: The grid, which lists the outcomes.
        first: The Q-values after `start`.
        nbytes: The size of the tables.
    """

    def __init__(self, changing: ChangingModel, discounts: Floats, for_acting: bool, start: Any = ()) -> None:
        self.model: FiniteModel = changing.grid
        self.for_acting = for_acting
        self._changing = changing
        self._discounts = discounts
        self._start = np.array(start, np.int64).reshape(-1, 2)
        self._ends = np.cumsum(self.model.widths)
        self._stats = changing.stats(1)
        # The last patient's Q-values are the posterior means, and need no table.
        depths = range(discounts.size - 1 if for_acting else 0)
        self._tables = [np.empty((self._ends[-1],) * depth + (self.model.n_arms,)) for depth in depths]
        self.nbytes = sum(table.nbytes for table in self._tables)
        last_histories = float(self._ends[-1]) ** (discounts.size - 1 - len(self._start))
        with progress(None, self.model.n_arms * last_histories) as self._advance:
            self.first: Floats = np.array([self._q((), arm) for arm in range(self.model.n_arms)])

    def _forecast(self, arms: tuple[int, ...], arm: int, with_chances: bool) -> tuple[Floats, Floats]:
        """An arm's means in the block of these later `arms`, and its chances, whose last axis is the outcome."""
        width = int(self.model.widths[arm])
        shape = [width if one == arm else 1 for one in arms]
        earlier, codes = self._start.T
        numbers = np.flatnonzero(np.append(earlier, arms) == arm)
        own = Sequences(arm, numbers, codes[earlier == arm], self.model.codes[arm, :width], earlier.size + len(arms))
        means = np.empty(math.prod(shape))
        chances = np.empty((means.size if with_chances else 1, width))
        forecast_sequences(self._stats, own, means, chances, np.empty(width))
        return means.reshape(shape), chances.reshape([*shape, width] if with_chances else -1)

    def _q(self, arms: tuple[int, ...], arm: int) -> Floats:
        patient = len(self._start) + len(arms)
        is_last = patient + 1 == self._discounts.size
        means, chances = self._forecast(arms, arm, not is_last)
        means *= self._discounts[patient]
        if is_last:
            self._advance(math.prod(self.model.widths[one] for one in arms))
            return means
        q: Floats = means + np.einsum("...o,...o->...", chances, self._value((*arms, arm)))
        if self.for_acting:
            block = tuple(slice(self._ends[one] - self.model.widths[one], self._ends[one]) for one in arms)
            self._tables[patient][..., arm][block] = q
        return q

    def _value(self, arms: tuple[int, ...]) -> Floats:
        value = self._q(arms, 0)
        for arm in range(1, self.model.n_arms):
            value = np.maximum(value, self._q(arms, arm))
        return value

    def q(self, beliefs: Beliefs) -> Floats:
        """The Q-values at beliefs about these arms. Off the tables, what is left is solved afresh."""
        size = self._discounts.size
        q: Floats = np.append(self._discounts, 0.0)[np.minimum(beliefs.clock, size), None] * beliefs.mean
        own = changing_model(beliefs.model)
        slots = self._changing.grid.slots
        for patient in np.unique(beliefs.clock[beliefs.clock + 1 < size]).tolist():
            rows = np.flatnonzero(beliefs.clock == patient)
            arms, codes = (column[rows] for column in own.first_patients(beliefs.stats, patient))
            if (arms < 0).any():
                raise ValueError("the observations of so long a problem do not list its patients; shorten the horizon")
            places = np.where(codes < slots.shape[1], slots[arms, np.minimum(codes, slots.shape[1] - 1)], -1)
            listed = (places >= 0).all(axis=1) & self.for_acting
            if self.for_acting:
                outcomes = (self._ends - self.model.widths)[arms[listed]] + places[listed]
                q[rows[listed]] = self._tables[patient][tuple(outcomes.T)]
            for i in np.flatnonzero(~listed):
                q[rows[i]] = HistoryValues(own, self._discounts, False, np.column_stack([arms[i], codes[i]])).first
        return q


class HistoryWalk:
    """The histories that a policy reaches in `horizon` pulls of arms that change, depth first."""

    def __init__(self, changing: ChangingModel, policy: Policy, horizon: int) -> None:
        self._changing = changing
        self._policy = policy
        self._horizon = horizon
        self._starts = np.cumsum(changing.grid.widths) - changing.grid.widths
        self._size = max(1, _CHUNK // changing.row_bytes)

    def _beliefs(self, histories: Ints) -> tuple[Beliefs, Beliefs]:
        """After each row of outcomes, the beliefs under the problem's model and under the policy's own."""
        problem = self._policy.problem
        found = []
        for model in dict.fromkeys([self._changing, problem.model]):
            beliefs = Beliefs(model, len(histories))
            for outcomes in histories.T:
                beliefs.update(*(column[outcomes] for column in self._changing.grid.outcomes))
            found.append(beliefs)
        return found[0], found[-1]

    def _visit(self, histories: Ints, masses: Floats, before: Floats | None) -> Iterator[Visit]:
        """These histories and all that follow them. `before` is what a policy with a memory noted one pull ago."""
        true, own = self._beliefs(histories)
        memory = self._policy.memory
        notes = memory.note(own) if memory else None
        actions = memory.given(own, notes, before) if memory and notes is not None else self._policy.probabilities(own)
        pulled = masses[:, None] * checked(actions, own)
        depth = histories.shape[1]
        yield Visit(depth, true, pulled)
        if depth + 1 == self._horizon:
            return
        grid = self._changing.grid
        chances = np.empty((len(true), grid.outcomes.arms.size))
        forecast_rows(cast(ChangingStats, true.stats), self._starts, chances, np.empty(grid.widths.max()))
        chances *= pulled[:, grid.outcomes.arms]
        edges = np.argwhere(chances > 0)
        for start in range(0, len(edges), self._size):
            rows, outcomes = edges[start : start + self._size].T
            children = np.column_stack([histories[rows], outcomes])
            yield from self._visit(children, chances[rows, outcomes], None if notes is None else notes[rows])

    def __iter__(self) -> Iterator[Visit]:
        return self._visit(np.empty((1, 0), np.int64), np.ones(1), None)
