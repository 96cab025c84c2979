"""What gaps are measured against."""

from functools import lru_cache

import numpy as np

from bsbandit_env.beliefs.batch import Beliefs
from bsbandit_env.policies.exact.solution import own_losses, solve_to_act
from bsbandit_env.policies.planning.bound import upper_bound
from bsbandit_env.policies.planning.planner import Planner
from bsbandit_env.problems.problem import Problem
from bsbandit_env.support.arrays import Floats, Ints
from bsbandit_env.support.limits import TooLargeError

_FULL_EFFORT_EPISODES = 4_000


class Optimum:
    """The exact optimum. A policy's gap is the expected sum of V(s) - Q(s, action) along its episodes.

    Args:
        problem: The problem.

    Attributes:
        solution: Its solution, with the tables built.
        value: The optimal value.
        error: A conservative estimate of what a cut or a grid cost that.

    Raises:
        TooLargeError: If the solver does not reach.
    """

    def __init__(self, problem: Problem) -> None:
        self.solution = solve_to_act(problem)
        self.value = self.solution.value
        self.error = self.solution.error

    def losses(self, beliefs: Beliefs, actions: Ints) -> Floats:
        """V - Q for each episode's action."""
        return own_losses(self.solution.q_values(beliefs), actions)


def reference_for(problem: Problem) -> Optimum | None:
    """The optimum, or None where the solver does not reach."""
    try:
        return Optimum(problem)
    except TooLargeError:
        return None


class Bracket:
    """Stands in for the optimum where the solver does not reach: it lies between the planner's value and the bound.

    Play `planner` on the same episodes as a policy, and give both regrets to `gaps`. Two policies' expected regrets
    differ by just what their values do, and carry far less noise than their payoffs.

    Args:
        problem: The problem.
        seed: As in `upper_bound`.
        effort: As in `upper_bound`.

    Attributes:
        planner: The policy at the low end.
        bound: The high end.
    """

    def __init__(self, problem: Problem, seed: int, effort: float) -> None:
        self.planner = Planner(problem)
        self.bound = upper_bound(problem, seed=seed, effort=effort)

    def gaps(self, regrets: Floats, planner_regrets: Floats) -> tuple[Floats, Floats]:
        """From each episode's total regret: samples of (planner less policy) and of (bound less policy)."""
        low = regrets - planner_regrets
        if self.bound.planner_gap is None:
            # The clairvoyant's value less the policy's is its regret.
            return low, regrets
        return low, low + self.bound.planner_gap

    def high_se(self, se: Floats) -> Floats:
        """The standard error of the high end, from that of the mean of its samples: the bound's own noise is added."""
        return np.hypot(se, self.bound.planner_gap_se or 0.0)


_shared_bracket = lru_cache(maxsize=16)(Bracket)


def bracket_effort(episodes: int) -> float:
    """The effort at which the bound is about as precise as that many episodes call for."""
    return min(1.0, episodes / _FULL_EFFORT_EPISODES)


def bracket_for(problem: Problem, seed: int = 0, episodes: int = 100_000) -> Bracket:
    """The bracket to use where `reference_for` gives None, beside so many episodes."""
    return _shared_bracket(problem, seed, bracket_effort(episodes))
