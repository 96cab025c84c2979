"""Allocation rules, and the exact optimum that they are measured against."""

from bsbandit_env.policies.agent import Agent
from bsbandit_env.policies.base import Policy, best
from bsbandit_env.policies.bayes_ucb import BayesUCB
from bsbandit_env.policies.epsilon_decreasing import EpsilonDecreasing
from bsbandit_env.policies.epsilon_first import EpsilonFirst
from bsbandit_env.policies.epsilon_greedy import EpsilonGreedy
from bsbandit_env.policies.equal_randomisation import EqualRandomisation
from bsbandit_env.policies.exact.break_even import BreakEven
from bsbandit_env.policies.exact.calibration import GittinsIndex, gittins_index
from bsbandit_env.policies.exact.solution import Solution, solve
from bsbandit_env.policies.gittins import Gittins
from bsbandit_env.policies.guarded import Guarded
from bsbandit_env.policies.ignoring_censoring import IgnoringCensoring
from bsbandit_env.policies.knowledge_gradient import KnowledgeGradient
from bsbandit_env.policies.myopic import Myopic
from bsbandit_env.policies.optimal import Optimal, SwitchOnLoser
from bsbandit_env.policies.planning.bound import Bound, upper_bound
from bsbandit_env.policies.planning.planner import Planner
from bsbandit_env.policies.stay_with_winner import StayWithWinner
from bsbandit_env.policies.thompson import ThompsonSampling
from bsbandit_env.policies.vdbe import VDBE

__all__ = [
    "VDBE",
    "Agent",
    "BayesUCB",
    "Bound",
    "BreakEven",
    "EpsilonDecreasing",
    "EpsilonFirst",
    "EpsilonGreedy",
    "EqualRandomisation",
    "Gittins",
    "GittinsIndex",
    "Guarded",
    "IgnoringCensoring",
    "KnowledgeGradient",
    "Myopic",
    "Optimal",
    "Planner",
    "Policy",
    "Solution",
    "StayWithWinner",
    "SwitchOnLoser",
    "ThompsonSampling",
    "best",
    "gittins_index",
    "solve",
    "upper_bound",
]
