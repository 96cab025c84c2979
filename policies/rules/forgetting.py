"""Thompson sampling that takes the arms to stay as they are, and forgets old outcomes in case they do not."""

import math
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from bsbandit_env.beliefs.batch import Beliefs
from bsbandit_env.beliefs.ledger import as_rows
from bsbandit_env.distributions.history import Outcomes
from bsbandit_env.models.changing.mixture import drawn_mean
from bsbandit_env.models.changing.model import grid_of
from bsbandit_env.models.finite import code_of
from bsbandit_env.models.grid.kernels import GridStats
from bsbandit_env.policies.base import Policy, is_number
from bsbandit_env.policies.choice import best_open, choose
from bsbandit_env.problems.problem import Problem, ProblemLike
from bsbandit_env.support.arrays import Floats, Ints, whole
from bsbandit_env.support.compiled import inline, kernel, natural
from bsbandit_env.support.limits import MAX_HORIZON
from bsbandit_env.support.streams import Key, derive, new_key


class _Memory(NamedTuple):
    """A policy's state. Each array has a row for each episode.

    Attributes:
        counted: By arm and code, the final outcomes that it has taken in.
        remembered: How much of them it still counts.
        latest: A ring of the latest outcomes, each as arm * codes + code. It is empty without a window.
    """

    counted: Ints
    remembered: Floats
    latest: Any


@kernel
def _count_codes(grid: GridStats, outcomes: Outcomes, counts: Ints, out: Ints) -> None:
    """Add the observations of `Beliefs.seen` to `out`, by row, arm and code."""
    for row in range(len(counts)):
        own = row if len(outcomes.arms) > 1 else 0
        for i in range(counts.shape[1]):
            if counts[row, i]:
                arm = outcomes.arms[own, i]
                out[row, arm, code_of(grid, arm, outcomes.times[own, i], outcomes.censored[own, i])] += counts[row, i]


@inline
def _remember(memory: _Memory, row: int, outcome: int, earlier: int, discount: float) -> None:
    """Take in an outcome that has so many `earlier` ones."""
    remembered = memory.remembered[row].reshape(-1)
    if discount < 1:
        for i in range(remembered.size):
            remembered[i] *= discount
    window = memory.latest.shape[1]
    if window:
        if earlier >= window:
            remembered[memory.latest[row, earlier % window]] -= 1
        memory.latest[row, earlier % window] = outcome
    remembered[outcome] += 1


@kernel
def _catch_up(memory: _Memory, final: Ints, discount: float) -> None:
    """Take in the final outcomes that are new. A row that has lost any has begun another episode."""
    for row in range(len(final)):
        counted = memory.counted[row].reshape(-1)
        now = final[row].reshape(-1)
        earlier = 0
        restarted = False
        for i in range(now.size):
            earlier += counted[i]
            restarted |= now[i] < counted[i]
        if restarted:
            earlier = 0
            counted[:] = 0
            memory.remembered[row] = 0.0
        for i in range(now.size):
            while counted[i] < now[i]:
                _remember(memory, row, i, earlier, discount)
                counted[i] += 1
                earlier += 1


@kernel
def _draw(grid: GridStats, counts: Floats, key: Key, room: Floats, out: Floats) -> None:
    """Each arm's mean payoff, drawn from the posterior after so much of each code."""
    for row in range(len(out)):
        for arm in range(grid.n_arms):
            size = grid.tables.sizes[arm]
            passed = 0.0
            for back in range(size):
                j = natural(size - 1 - back)
                passed += counts[row, arm, 2 * j + 2]
                room[2 * j] = counts[row, arm, 2 * j + 1]
                room[2 * j + 1] = passed
                passed += room[2 * j]
            own_key = derive(derive(key, row), arm)
            out[row, arm] = drawn_mean(grid.tables.points, arm, grid.tables.spans[arm], room[: 2 * size], own_key)


def _expected_changes(problem: Problem) -> float:
    """Over all the arms of an episode, and at least 1."""
    return max(1.0, problem.n_arms * problem.horizon * (problem.change or 0.0))


class _Forgetting(Policy, ABC):
    """Draws from the posterior of unchanging arms, given what is remembered of the final outcomes and all pending ones.

    An outcome ages with each later one that becomes final. What is remembered travels in the `state`.
    """

    def __init__(self, problem: ProblemLike, *, seed: int | None = None) -> None:
        super().__init__(problem, seed=seed)
        unchanging = self.problem.replace(change=None).model if self.problem.change else self.problem.model
        if not unchanging.independent or unchanging.by_patient:
            raise ValueError(f"{type(self).__name__} needs independent arms and patients who are alike; use thompson")
        self._grid = grid_of(unchanging).stats(0)

    @property
    @abstractmethod
    def _forgetting(self) -> tuple[int, float]:
        """The window, or 0 for none, and the discount."""

    def _by_code(self, outcomes: Outcomes, counts: Ints) -> Ints:
        out = np.zeros((len(counts), *self._grid.counts.shape[1:]), np.int64)
        _count_codes(self._grid, as_rows(outcomes), np.ascontiguousarray(counts), out)
        return out

    def _memory(self, state: Any, final: Ints) -> _Memory:
        window, discount = self._forgetting
        if state is not None:
            if np.shape(state[0]) != final.shape:
                raise ValueError(
                    f"state is for {len(state[0])} episodes, not {len(final)}; pass back what predict returned"
                )
            return _Memory(*state)
        if (window or discount < 1) and final.sum(axis=(1, 2)).max(initial=0) > 1:
            raise ValueError(
                f"{type(self).__name__} needs the order of the outcomes; play from the first pull, and pass back the "
                "state that predict returned"
            )
        return _Memory(np.zeros_like(final), np.zeros(final.shape), np.zeros((len(final), window), np.int32))

    def act(self, beliefs: Beliefs, rng: np.random.Generator, state: Any = None) -> tuple[Ints, Any]:
        final = self._by_code(*beliefs.final())
        memory = self._memory(state, final)
        _catch_up(memory, final, self._forgetting[1])
        counts = memory.remembered + (self._by_code(*beliefs.seen()) - final) if beliefs.timing else memory.remembered
        means = np.empty(beliefs.pulls.shape)
        _draw(self._grid, counts, new_key(rng), np.empty(final.shape[2]), means)
        return choose(best_open(means, beliefs.closed), rng), tuple(memory)


class SlidingWindowThompson(_Forgetting, thread_safe=True):
    """Thompson sampling on the latest outcomes alone, as if the arms had stayed as they are during them.

    Args:
        problem: A `Problem`, or anything that `Problem.load` takes.
        window: How many final outcomes it remembers, over all the arms. By default it is 2 sqrt(N log(N) / C), for N
            pulls and C expected changes of any arm, with C at least 1.
        seed: Seeds `predict`, to which its `state` must be passed back.

    Raises:
        ValueError: If the window is not a whole number above 0, or the arms are not independent.

    Example:
        >>> SlidingWindowThompson("long-changing").window
        21
    """

    def __init__(self, problem: ProblemLike, window: int | None = None, *, seed: int | None = None) -> None:
        super().__init__(problem, seed=seed)
        horizon = self.problem.horizon
        if window is None:
            window = max(1, round(2 * math.sqrt(horizon * math.log(horizon) / _expected_changes(self.problem))))
        self.window = whole("window", window, 1, MAX_HORIZON)

    @property
    def _forgetting(self) -> tuple[int, float]:
        return min(self.window, self.problem.horizon), 1.0

    def describe(self) -> str:
        return f"Thompson sampling on the latest {self.window:,} outcomes, as if the arms stayed as they are."


class DiscountedThompson(_Forgetting, thread_safe=True):
    """Thompson sampling in which each new outcome multiplies the weight of all the earlier ones by a discount.

    Args:
        problem: A `Problem`, or anything that `Problem.load` takes.
        discount: By default it is 1 - sqrt(C / N) / 4, for N pulls and C expected changes of any arm, with C at least
            1 and at most N. With 1, nothing is forgotten: that is Thompson sampling that ignores changes.
        seed: Seeds `predict`, to which its `state` must be passed back.

    Raises:
        ValueError: If the discount is not above 0 and at most 1, or the arms are not independent.

    Example:
        >>> DiscountedThompson("long-changing").discount
        0.95
    """

    def __init__(self, problem: ProblemLike, discount: float | None = None, *, seed: int | None = None) -> None:
        super().__init__(problem, seed=seed)
        if discount is None:
            discount = 1 - math.sqrt(min(_expected_changes(self.problem) / self.problem.horizon, 1.0)) / 4
        if not (is_number(discount) and 0 < discount <= 1):
            raise ValueError(f"discount is {discount!r:.80}; use a number above 0 and at most 1, such as 0.99")
        self.discount = float(discount)

    @property
    def _forgetting(self) -> tuple[int, float]:
        return 0, self.discount

    def describe(self) -> str:
        if self.discount == 1:
            return "Thompson sampling on all the outcomes, as if the arms stayed as they are."
        return super().describe()
