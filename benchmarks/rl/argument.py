"""The ways in which a caller may give a policy."""

from typing import TypeAlias

from bsbandit_env.benchmarks.harness.evaluation import require_fit
from bsbandit_env.policies.base import Policy
from bsbandit_env.policies.registry import make_policy
from bsbandit_env.problems.problem import Problem

#: A policy, its class, or its name as the command line takes it.
PolicyLike: TypeAlias = Policy | type[Policy] | str


def as_policy(argument: str, given: PolicyLike, problem: Problem) -> Policy:
    """The policy that is to play a problem.

    Args:
        argument: The name of the caller's parameter, for an error.
        given: Its value.
        problem: What a class or a name is built for.

    Raises:
        ValueError: If it is no policy, or was built for other arms, pulls or accrual.
    """
    if isinstance(given, str):
        return make_policy(given, problem)
    policy = given(problem) if isinstance(given, type) and issubclass(given, Policy) else given
    if not isinstance(policy, Policy):
        raise ValueError(
            f"{argument} is {given!r:.80}; give a Policy, its class or its name, such as 'thompson'. Wrap a trained "
            "model or a function of observations in Agent(model, problem, observation)"
        )
    require_fit(problem, policy)
    return policy
