"""Exact values for patients who differ. A state is a multiset of (context, arm, outcome), before the next arrives.

    V(state) = sum over contexts z of share_z * max over arms k of Q(state, z, k)
    Q(state, z, k) = discount * mean(state, z, k) + sum over outcomes o of P(o | state, z, k) * V(state + (z, k, o))

The multisets of each size are ranked as in `lattice`.
"""

import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, cast

import numpy as np

from bsbandit_env.beliefs.batch import Beliefs
from bsbandit_env.distributions.history import Outcomes
from bsbandit_env.models.contexts.finite_kernels import FiniteStats
from bsbandit_env.models.contexts.finite_model import FiniteRatiosModel
from bsbandit_env.models.finite import FiniteModel
from bsbandit_env.policies.base import Policy
from bsbandit_env.policies.exact.lattice import Index, binomials, child_ranks, is_vast, layer_size, rank, unrank
from bsbandit_env.policies.exact.walk import Visit, checked
from bsbandit_env.problems.problem import Problem
from bsbandit_env.support.arrays import Floats, Ints
from bsbandit_env.support.compiled import Threads, kernel
from bsbandit_env.support.progress import progress

_CHUNK_BYTES = 2**22
# Measured seconds: for a state and a kind of outcome, and for one of those that a policy is asked about.
_SWEEP_SECONDS = 4e-8
_WALK_SECONDS = 1e-7


def ratios_model(problem: Problem) -> FiniteRatiosModel:
    """The posterior of a problem that `require_summable` has let through."""
    return cast(FiniteRatiosModel, problem.model)


def _kinds(model: FiniteRatiosModel) -> int:
    return model.n_contexts * int(model.baseline.widths.sum())


def context_cost(model: FiniteRatiosModel, horizon: int, walking: bool = False) -> tuple[float, float]:
    """The bytes and seconds of a sweep or, if `walking`, of a policy that reaches every state."""
    kinds = _kinds(model)
    if is_vast(kinds + 1, horizon):
        return math.inf, math.inf
    states = layer_size(kinds + 1, horizon - 1)
    each = kinds * (_WALK_SECONDS * model.n_contexts if walking else _SWEEP_SECONDS)
    return 8.0 * states, states * (each + model.forecast_seconds)


@kernel
def _unrank_all(index: Index, depth: int, places: Ints, out: Ints) -> None:
    for row in range(places.size):
        unrank(index, places[row], depth, out[row], out.shape[1])


@kernel
def _fill_children(index: Index, counts: Ints, out: Ints) -> None:
    kinds = counts.shape[1]
    for row in range(len(counts)):
        child_ranks(index, rank(index, counts[row], kinds), counts[row].sum(), counts[row], kinds, out[row])


class _Forecast(NamedTuple):
    """By state and context: each arm's mean; and each outcome's chance, and its place in the next layer."""

    means: Floats
    chances: Floats
    children: Ints


class _States:
    """The states that up to `depth` more patients can lead to, from outcomes counted by context, arm and code."""

    def __init__(self, model: FiniteRatiosModel, depth: int, start: Ints | int = 0) -> None:
        self.model = model
        self.start = start
        baseline = model.baseline
        self.kinds = _kinds(model)
        self.arms, self.codes = np.nonzero(baseline.slots >= 0)
        self.starts = np.cumsum(baseline.widths) - baseline.widths
        unused = np.zeros(0, np.int64)
        self.index = Index(binomials(depth, self.kinds), baseline.widths, baseline.codes, unused, unused)
        self.chunk = max(_CHUNK_BYTES // (model.row_bytes + 32 * self.kinds), 16)

    def at(self, depth: int, places: Ints) -> Ints:
        """How often each of some states of a layer has each kind of outcome."""
        out = np.empty((places.size, self.kinds), np.int64)
        _unrank_all(self.index, depth, places, out)
        return out

    def by_code(self, states: Ints) -> Ints:
        """The states as the model counts outcomes."""
        counts = np.zeros((len(states), self.model.n_contexts, *self.model.baseline.slots.shape), np.int64)
        counts[:, :, self.arms, self.codes] = states.reshape(len(states), self.model.n_contexts, -1)
        return counts + self.start

    def forecast(self, states: Ints) -> _Forecast:
        means, chances = self.model.forecasts(self.by_code(states))
        children = np.empty(states.shape, np.int64)
        _fill_children(self.index, np.ascontiguousarray(states), children)
        return _Forecast(means, chances, children.reshape(chances.shape))


class ContextValues:
    """The value of every state, by backward induction.

    Args:
        model: The posterior.
        discounts: Those of the patients to come, without final zeros.
        start: The outcomes before them, by context, arm and code.

    Attributes:
        by_context: The first patient's Q-values, by context and arm.
        first: Their mean over the contexts.
    """

    for_acting = True

    def __init__(self, model: FiniteRatiosModel, discounts: Floats, start: Ints | int = 0) -> None:
        self.model: FiniteModel = model.baseline
        self._discounts = discounts
        self._states = _States(model, discounts.size, start)
        self._values = [np.empty(layer_size(self._states.kinds, depth)) for depth in range(discounts.size)]
        total = sum(values.size for values in self._values)
        self.nbytes = 8 * total
        with Threads() as threads, progress(None, total) as advance:
            for depth in range(discounts.size - 1, 0, -1):
                starts = range(0, self._values[depth].size, self._states.chunk)
                for first in range(0, len(starts), 64):
                    advance(sum(threads.run(self._fill, [(depth, start) for start in starts[first : first + 64]])))
        self.by_context = self._q(0, np.zeros((1, self._states.kinds), np.int64))[0]
        self.first: Floats = model.shares @ self.by_context

    def _q(self, depth: int, states: Ints) -> Floats:
        """By state, context and arm."""
        forecast = self._states.forecast(states)
        q = self._discounts[depth] * forecast.means
        if depth + 1 < self._discounts.size:
            later = forecast.chances * self._values[depth + 1][forecast.children]
            q += np.add.reduceat(later, self._states.starts, axis=2)
        return np.asarray(q)

    def _fill(self, depth: int, first: int) -> int:
        places = np.arange(first, min(first + self._states.chunk, self._values[depth].size))
        best = self._q(depth, self._states.at(depth, places)).max(axis=2)
        self._values[depth][places] = best @ self._states.model.shares
        return places.size

    def q(self, beliefs: Beliefs) -> Floats:
        """By episode and arm, for the arriving patient. After an outcome that has no state, it solves afresh."""
        counts = cast(FiniteStats, beliefs.stats).counts
        states = counts[:, :, self._states.arms, self._states.codes].reshape(len(counts), -1).astype(np.int64)
        contexts = beliefs.context
        listed = states.sum(axis=1) == beliefs.clock
        q = np.zeros(beliefs.pulls.shape)
        for depth in np.unique(beliefs.clock[beliefs.clock < self._discounts.size]).tolist():
            for row in np.flatnonzero((beliefs.clock == depth) & ~listed):
                rest = ContextValues(self._states.model, self._discounts[depth:], counts[row].astype(np.int64))
                q[row] = rest.by_context[contexts[row]]
            rows = np.flatnonzero((beliefs.clock == depth) & listed)
            if rows.size:
                q[rows] = self._q(depth, states[rows])[np.arange(rows.size), contexts[rows]]
        return q


class ContextWalk:
    """Moves a policy's mass through the states, layer by layer, for `horizon` patients. Each visit is one context's."""

    def __init__(self, problem: Problem, policy: Policy, horizon: int) -> None:
        self._states = _States(ratios_model(problem), horizon)
        self._problem = problem
        self._policy = policy
        self._horizon = horizon

    def _beliefs(self, problem: Problem, states: Ints) -> Beliefs:
        """Under a problem's priors, which may be of patients who are all alike."""
        outcomes = self._states.model.baseline.outcomes
        by_context = states.reshape(len(states), -1, outcomes.arms.size)
        if problem.contexts is None:
            return Beliefs.having_seen(problem.model, outcomes, by_context.sum(axis=1), problem.timing)
        return beliefs_after(problem, outcomes, by_context)

    def _visits(self, depth: int, places: Ints, mass: Floats, later: Floats) -> Iterable[Visit]:
        states = self._states.at(depth, places)
        true = self._beliefs(self._problem, states)
        own = true if self._policy.problem == self._problem else self._beliefs(self._policy.problem, states)
        forecast = self._states.forecast(states) if later.size else None
        for context, share in enumerate(self._states.model.shares):
            for beliefs in {true, own}:
                beliefs.greet(np.full(places.size, context))
            pulled = share * mass[places, None] * checked(self._policy.probabilities(own), own)
            yield Visit(depth, true, pulled)
            if forecast:
                chances = forecast.chances[:, context] * pulled[:, self._states.arms]
                np.add.at(later, forecast.children[:, context].ravel(), chances.ravel())

    def __iter__(self) -> Iterator[Visit]:
        mass: Floats = np.ones(1)
        for depth in range(self._horizon):
            later = np.zeros(layer_size(self._states.kinds, depth + 1) if depth + 1 < self._horizon else 0)
            reached = np.flatnonzero(mass)
            for first in range(0, reached.size, self._states.chunk):
                yield from self._visits(depth, reached[first : first + self._states.chunk], mass, later)
            mass = later


def optimum_of(problem: Problem, tables: Any) -> float:
    """The value that a sweep found, before the first patient's context is seen."""
    return float(ratios_model(problem).shares @ tables.by_context.max(axis=1))


def beliefs_after(problem: Problem, outcomes: Outcomes, counts: Ints) -> Beliefs:
    """Beliefs that have seen some outcomes, counted by episode, context and outcome, and no context yet."""
    model = ratios_model(problem)
    beliefs = Beliefs(model, len(counts), problem.timing)
    model.load_outcomes(beliefs.stats, outcomes, counts)
    beliefs.pulls[:] = counts.sum(axis=1) @ (outcomes.arms[:, None] == np.arange(problem.n_arms))
    beliefs.clock[:] = beliefs.pulls.sum(axis=1)
    return beliefs
