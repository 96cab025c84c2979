"""Allocation rules, and the exact optimum that they are measured against."""

from bsbandit_env.policies.agent import Agent
from bsbandit_env.policies.base import Policy, best
from bsbandit_env.policies.epsilon_greedy import EpsilonGreedy
from bsbandit_env.policies.equal_randomisation import EqualRandomisation
from bsbandit_env.policies.exact.break_even import BreakEven
from bsbandit_env.policies.exact.solution import Solution, solve
from bsbandit_env.policies.guarded import Guarded
from bsbandit_env.policies.myopic import Myopic
from bsbandit_env.policies.optimal import Optimal, SwitchOnLoser
from bsbandit_env.policies.planning.bound import Bound, upper_bound
from bsbandit_env.policies.planning.planner import Planner
from bsbandit_env.policies.stay_with_winner import StayWithWinner
from bsbandit_env.policies.thompson import ThompsonSampling

__all__ = [
    "Agent",
    "Bound",
    "BreakEven",
    "EpsilonGreedy",
    "EqualRandomisation",
    "Guarded",
    "Myopic",
    "Optimal",
    "Planner",
    "Policy",
    "Solution",
    "StayWithWinner",
    "SwitchOnLoser",
    "ThompsonSampling",
    "best",
    "solve",
    "upper_bound",
]
