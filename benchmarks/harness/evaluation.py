"""A policy's exact value, by summing over the beliefs that it reaches."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from bsbandit_env.models.changing.model import changing_model
from bsbandit_env.models.contexts.model import context_model
from bsbandit_env.models.finite import FiniteModel
from bsbandit_env.policies.base import Policy
from bsbandit_env.policies.exact.budget import (
    MAX_GB,
    MAX_SECONDS,
    Budget,
    coarser_sizes,
    finite_model,
    paying_discounts,
    refinement_error,
    require_summable,
)
from bsbandit_env.policies.exact.contexts import ContextWalk, context_cost, ratios_model
from bsbandit_env.policies.exact.histories import HistoryWalk, history_walk_cost
from bsbandit_env.policies.exact.staggered.course import Course
from bsbandit_env.policies.exact.staggered.walk import StaggeredWalk, staggered_walk_cost
from bsbandit_env.policies.exact.walk import Visit, Walk, walk_cost
from bsbandit_env.policies.registry import make_policy
from bsbandit_env.problems.problem import Problem, ProblemLike
from bsbandit_env.support.arrays import Floats
from bsbandit_env.support.progress import progress

_COARSEST = 1e-4


@dataclass(frozen=True)
class Evaluation:
    """A policy's exact value.

    Attributes:
        value: Its expected discounted payoff.
        error: A conservative estimate of what a cut or a grid cost; 0 where only rounding is left.
    """

    value: float
    error: float


def _cost(problem: Problem, model: FiniteModel, horizon: int) -> tuple[float, float]:
    if problem.contexts is not None:
        return context_cost(ratios_model(problem), horizon, walking=True)
    if problem.change:
        return history_walk_cost(model, horizon)
    if problem.timing:
        return staggered_walk_cost(Course(model, problem.timing, settle=False), horizon)
    return walk_cost(model, horizon)


def visits(problem: Problem, policy: Policy, model: FiniteModel) -> Iterator[Visit]:
    """Every belief of a finite model that the policy reaches, pull by pull."""
    horizon = paying_discounts(problem).size
    if problem.contexts is not None:
        return iter(ContextWalk(problem, policy, horizon))
    if problem.change:
        return iter(HistoryWalk(changing_model(problem.model), policy, horizon))
    if problem.timing:
        return iter(StaggeredWalk(Course(model, problem.timing, settle=False), policy, horizon))
    return iter(Walk(model, policy, horizon))


def _seconds_by_depth(problem: Problem, model: FiniteModel) -> Floats:
    """Roughly what each pull's beliefs take. Quick work is not worth the estimates."""
    horizon = paying_discounts(problem).size
    total = _cost(problem, model, horizon)[1]
    if total < 1:
        return np.full(horizon, total / horizon)
    return np.diff([_cost(problem, model, depth + 1)[1] for depth in range(horizon)], prepend=0.0)


def _value(problem: Problem, policy: Policy, model: FiniteModel) -> float:
    seconds = _seconds_by_depth(problem, model)
    value = 0.0
    with progress(None, seconds.sum()) as advance:
        for depth, beliefs, chances in visits(problem, policy, model):
            value += problem.discounts[depth] * (chances * beliefs.mean).sum()
            advance(seconds[depth] * chances.sum())
    return float(value)


def _sum(problem: Problem, policy: Policy, model: FiniteModel, points: int, show_progress: bool) -> Evaluation:
    """The value on the model with so many `points`, and on coarser ones if it stands for continuous arms."""
    discounts = paying_discounts(problem)
    coarser = {few: problem.model.finite(few) for few in coarser_sizes(points)} if model.discretised else {}
    seconds = {one: _cost(problem, one, discounts.size)[1] for one in (model, *coarser.values())}

    def value_on(one: FiniteModel) -> float:
        with work.part(seconds[one]):
            return _value(problem, policy, one)

    with progress("Summing over beliefs", sum(seconds.values()), show_progress) as work:
        value = value_on(model)
        grid_error = 2 * refinement_error(value, lambda few: value_on(coarser[few]), points) if coarser else 0.0
    return Evaluation(value, model.cut_error(discounts) + grid_error)


def require_fit(problem: Problem, policy: Policy) -> None:
    """Refuse a policy that was built for another number of arms or pulls, or for another calendar."""
    own = policy.problem
    if (own.n_arms, own.horizon) != (problem.n_arms, problem.horizon):
        raise ValueError(
            f"{type(policy).__name__} was built for {own.n_arms} arms and horizon {own.horizon}, but the problem has "
            f"{problem.n_arms} and {problem.horizon}; build it for this problem"
        )
    if own.contexts is not None and (problem.contexts is None or own.contexts.labels != problem.contexts.labels):
        raise ValueError(
            f"{type(policy).__name__} was built for other contexts than the problem's; build it for this one"
        )
    if own.accrual != problem.accrual:
        theirs, ours = (one.accrual or "outcomes that are seen at once" for one in (own, problem))
        raise ValueError(
            f"{type(policy).__name__} was built for {theirs}, but the problem has {ours}; build it for this problem"
        )


def _require_context_sum(problem: Problem, own: Problem) -> None:
    """Where patients differ, a policy with another prior must not tell apart more than the states do."""
    theirs, ours = ((one.payoff, one.follow_up, one.last_seen, str(one)) for one in (own.study, problem.study))
    summable = not own.change and (own.contexts is None or context_model(own.model).exact)
    finer = (finite_model(own, own.model.points_for(_COARSEST)).widths > finite_model(problem, 0).widths).any()
    if finer or ours != theirs or not summable:
        raise ValueError("the policy's problem has other outcomes than this one, so there is no sum; use compare")


def _require_same_outcomes(problem: Problem, policy: Policy, model: FiniteModel) -> None:
    """A policy may have another prior, but must not tell apart outcomes that the lattice merges."""
    own = policy.problem
    if own == problem:
        return
    own.model.admit(model.outcomes, 0.0)
    if problem.contexts is not None:
        _require_context_sum(problem, own)
        return
    if problem.change and not own.change:
        # Arms that change tell more outcomes apart, which does the policy no harm.
        own = own.replace(change=problem.change)
    own_widths = finite_model(own, own.model.points_for(_COARSEST)).widths
    finer = model.reach == np.inf and not model.discretised and not np.array_equal(own_widths, model.widths)
    theirs, ours = ((one.payoff, one.follow_up, one.last_seen, str(one)) for one in (own.study, problem.study))
    if finer or ours != theirs:
        raise ValueError("the policy's problem has other outcomes than this one, so there is no sum; use compare")


def evaluate(
    problem: ProblemLike,
    policy: Policy | str,
    *,
    tolerance: float | None = None,
    max_gb: float = MAX_GB,
    max_seconds: float = MAX_SECONDS,
    progress: bool = True,
) -> Evaluation:
    """The expected discounted payoff of a policy that states its action probabilities. Nothing is sampled.

    Args:
        problem: A `Problem`, or anything that `Problem.load` takes.
        policy: A name, or a policy, which may have been built with other priors.
        tolerance: With `max_gb`, `max_seconds` and `progress`, as for `solve`.

    Returns:
        The value and its error.

    Raises:
        ValueError: If the policy can only draw its actions, or was built for other outcomes.
        TooLargeError: If the sum is past the limits, or `solve` serves no such problem.

    Example:
        >>> from bsbandit_env.policies import Myopic
        >>> problem = Problem.named("trial", horizon=5)
        >>> round(evaluate(problem, Myopic(problem)).value, 4)
        13.4145
    """
    problem = Problem.load(problem)
    budget = Budget(tolerance, max_gb, max_seconds)
    if isinstance(policy, str):
        policy = make_policy(policy, problem)
    if not isinstance(policy, Policy):
        raise ValueError(f"policy is {policy!r:.80}; give a name, or an instance of a Policy such as Myopic(problem)")
    if not policy.states_probabilities:
        raise ValueError(f"{type(policy).__name__} does not state its action probabilities; use compare to simulate it")
    require_fit(problem, policy)
    require_summable(problem)
    if (
        (problem.accrual or problem.contexts is not None)
        and policy.memory
        and not (policy.traits.optimal and policy.problem == problem)
    ):
        raise ValueError(
            f"{type(policy).__name__} remembers the belief before, which the sum under accrual or contexts does not "
            "hold; use compare to simulate it"
        )
    cost = partial(_cost, problem)
    points = budget.points(problem, cost, _COARSEST)
    model = finite_model(problem, points)
    budget.require(problem, model, cost, "the exact value", "Use compare to simulate it")
    _require_same_outcomes(problem, policy, model)
    return _sum(problem, policy, model, points, progress)
