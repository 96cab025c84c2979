"""Policies by name, for the command line and for reports."""

from collections.abc import Callable, Iterable
from functools import partial

from bsbandit_env import policies
from bsbandit_env.limits import TooLargeError
from bsbandit_env.policies.base import Policy
from bsbandit_env.problem import Problem

POLICIES: dict[str, Callable[[Problem], Policy]] = {
    "optimal": policies.Optimal,
    "switch-on-loser": policies.SwitchOnLoser,
    "stay-with-winner": policies.StayWithWinner,
    "stay-as-printed": partial(policies.StayWithWinner, as_printed=True),
    "planner": policies.Planner,
    "myopic": policies.Myopic,
    "thompson": policies.ThompsonSampling,
    "epsilon-greedy": policies.EpsilonGreedy,
    "equal-randomisation": policies.EqualRandomisation,
}


def make_policy(name: str, problem: Problem) -> Policy:
    if name not in POLICIES:
        raise ValueError(f"there is no policy {name!r}; use one of {', '.join(POLICIES)}")
    return POLICIES[name](problem)


def lineup(problem: Problem, names: Iterable[str] = ()) -> dict[str, Policy]:
    """The named policies or, with no names, the usual ones that suit the problem."""
    if names := list(names):
        return {name: make_policy(name, problem) for name in names}
    optimal = ["switch-on-loser", "stay-with-winner", "stay-as-printed"] if problem.n_arms == 2 else ["optimal"]
    try:
        exact = lineup(problem, optimal)
    except TooLargeError:
        exact = {}
    return exact | lineup(problem, ["planner", "myopic", "thompson", "epsilon-greedy"])
