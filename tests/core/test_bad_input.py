"""Each mistake gets a ValueError that names the value and the fix."""

import gymnasium as gym
import numpy as np
import pytest
from scipy import stats

from bsbandit_env import Problem, TooLargeError, priors
from bsbandit_env.policies import StayWithWinner, SwitchOnLoser, solve
from bsbandit_env.support import limits

GEOM, NAN, ID = stats.geom(0.3), float("nan"), "BetaStacyBandit-v0"
ARM, OPEN, COIN = priors.dirichlet(GEOM, 1), priors.discrete([1, 1], [1, 1]), priors.bernoulli(1, 1)
ARMS = [ARM, ARM]


def short():
    return solve(Problem.named("trial", 3))


MISTAKES = {
    r"alpha\[1\] is -1; use": lambda: priors.discrete([1, -1], [1, 0]),
    r"beta\[0\] is nan; use": lambda: priors.discrete([1, 1], [NAN, 0]),
    "have 2, 3 and 2 values": lambda: priors.discrete([1, 1], [1, 1, 0]),
    "have 0, 0 and 0 values": lambda: priors.discrete([], []),
    "increasing order": lambda: priors.discrete([1, 1], [1, 0], [2, 2]),
    "both 0 at time 2": lambda: priors.discrete([1, 0], [1, 0]),
    "must be a list of numbers": lambda: priors.discrete(["x"], [0]),
    "a is 0; use": lambda: priors.bernoulli(0, 1),
    "precision is nan; use": lambda: priors.dirichlet(GEOM, NAN),
    "precision is -2; use": lambda: priors.beta_stacy(GEOM, [1, -2]),
    "precision is '1'; use": lambda: priors.dirichlet(GEOM, "1"),
    r"precision\(3\) is 0": lambda: priors.beta_stacy(GEOM, lambda t: 3 - t).mean(),
    "precision has 2 values but .* 3 points": lambda: priors.beta_stacy(stats.randint(0, 3), [1, 1]),
    "beta is inf; use": lambda: priors.homogeneous(GEOM, np.inf),
    "use a frozen scipy distribution": lambda: priors.dirichlet(stats.geom, 1),
    r"geom\(p=1.5\) has invalid parameters": lambda: priors.dirichlet(stats.geom(1.5), 1),
    "give one number for each": lambda: priors.dirichlet(stats.geom([0.1, 0.2]), 1),
    "times cannot be negative": lambda: priors.dirichlet(stats.norm(5), 1),
    r"times\[1\] is -2; use": lambda: ARM.update([1, -2]),
    r"times\[0\] is inf; use": lambda: ARM.update([np.inf], [True]),
    "an event at 1.5 is impossible": lambda: ARM.update([1.5]),
    "an event at 0 is impossible": lambda: ARM.update([0]),
    "an event at 3 is impossible": lambda: OPEN.update([3]),
    r"True or False, not \[1, 2\]": lambda: ARM.update([1, 2], [1, 2]),
    r"True or False, not \[0, 1\]": lambda: ARM.update([1, 2], [0, 1]),
    "2 times but 1 censored flags": lambda: ARM.update([1, 2], [True]),
    "a time is NaN": lambda: ARM.survival([NAN]),
    "upto is -1; use": lambda: ARM.mean(-1),
    "mass is left beyond its last time, 2": lambda: OPEN.mean(),
    "mass is left beyond its last time, 1": lambda: Problem([COIN.update([1], [True]), COIN], [1]),
    "or earlier with follow_up": lambda: Problem([OPEN, OPEN], [1], follow_up=3),
    "is infinite; set follow_up": lambda: Problem([priors.dirichlet(stats.zipf(1.5), 1), ARM], [1]),
    "at least 2 arms, and this has 1": lambda: Problem([ARM], [1]),
    "give a list of at least two arms": lambda: Problem(ARM, [1]),
    "arm 1 is .* build it with": lambda: Problem([ARM, GEOM], [1]),
    "rise from 0.5 to 0.6 at index 2": lambda: Problem(ARMS, [1, 0.5, 0.6]),
    r"discounts\[1\] is -1": lambda: Problem(ARMS, [1, -1]),
    "discounts is empty": lambda: Problem(ARMS, []),
    "discounts is 0.9; give a list": lambda: Problem(ARMS, 0.9),
    "the censoring law is 0.1; use": lambda: Problem(ARMS, [1], 0.1),
    "follow_up is 0; use": lambda: Problem(ARMS, [1], follow_up=0),
    "follow_up is nan; use": lambda: Problem(ARMS, [1], follow_up=NAN),
    "payoff is 'mean'; use one of": lambda: Problem(ARMS, [1], payoff="mean"),
    "better is 'higher'; use": lambda: Problem(ARMS, [1], better="higher"),
    "a different one": lambda: Problem(ARMS, [1], labels=["a", "a"]),
    "no scenario 'trail'; use one of trial": lambda: Problem.named("trail"),
    "horizon is 0; use": lambda: Problem.named("trial", 0),
    "horizon is 2.5; use": lambda: Problem.load(Problem.named("trial"), 2.5),
    "problem is 3; give": lambda: Problem.load(3),
    "'folow_up' is unknown": lambda: Problem.load(Problem.named("trial").to_dict() | {"folow_up": 3}),
    "none of the 1 is left": lambda: Problem(ARMS, [1]).after([(0, 1)]),
    "a pull's arm is 2; use": lambda: short().q([(2, 1)]),
    "a history is a list of Pull": lambda: short().q((0, 1, False)),
    r"True or False, not \[1\]": lambda: short().q([(0, 1, 1)]),
    "an event at 2.5 is impossible": lambda: short().q([(0, 2.5)]),
    "4 pulls, more than the horizon of 3": lambda: short().q([(0, 1)] * 4),
    "needs two pulls left": lambda: short().break_even(0, history=[(0, 1)] * 2),
    "tolerance is 0; use": lambda: solve("trial", tolerance=0),
    "Delta needs two arms": lambda: solve(Problem([COIN] * 3, [1])).delta,
    "a break-even needs two arms": lambda: solve(Problem([COIN] * 3, [1, 1])).break_even(0),
    "SwitchOnLoser needs two arms": lambda: SwitchOnLoser("many-arms"),
    "StayWithWinner needs two arms": lambda: StayWithWinner("many-arms"),
    "whole numbers from 0 to 1": lambda: Problem.named("trial").beliefs().update([2], [1]),
    "2 beliefs, 1 arms and 1 times": lambda: Problem.named("trial").beliefs(2).update([0], [1]),
    "observation is 'full'; use one of": lambda: gym.make(ID, observation="full"),
    "truth has 1 distributions for 2 arms": lambda: gym.make(ID, truth=[GEOM]),
    "truth is .* give a list": lambda: gym.make(ID, truth=GEOM),
    "lies outside the times 1e-150": lambda: priors.dirichlet(stats.expon(scale=5e-324), 1),
    "to 1e.150; use another unit": lambda: priors.dirichlet(stats.expon(scale=1e308), 1),
    "precision reaches 1e.308": lambda: priors.dirichlet(stats.expon(), 1e308),
    "and the least is 1e-150": lambda: Problem.named("trial").replace(follow_up=5e-324),
    "true arm 1 is 1.5; use": lambda: gym.make(ID, problem="bernoulli", truth=[0.5, 1.5]),
    "true arm 0 lies outside its prior's support": lambda: gym.make(ID, truth=[stats.poisson(3), GEOM]),
    "true arm 1 lies outside its prior's support": lambda: gym.make(ID, truth=[GEOM, stats.expon()]),
    "true arm 0 is infinite": lambda: gym.make(ID, problem="paper-geometric", truth=[stats.zipf(1.5), GEOM]),
    "num_envs is 0; use": lambda: gym.make_vec(ID, 0),
    "3 seeds for 2 envs": lambda: gym.make_vec(ID, 2).reset(seed=[1, 2, 3]),
    "give an array of 2 bools": lambda: gym.make_vec(ID, 2).reset(options={"reset_mask": np.array([0, 1])}),
}

TOO_LARGE = {
    "horizon is 1,000,000,000,000": lambda: Problem.named("trial", 10**12),
    "horizon is 100,001": lambda: Problem(ARMS, np.ones(limits.MAX_HORIZON + 1)),
    "1,001 arms": lambda: Problem([COIN] * (limits.MAX_ARMS + 1), [1]),
    "1,000,001 points": lambda: priors.discrete(*np.ones((2, limits.MAX_GRID + 1))),
    "1,000 arms times": lambda: Problem([priors.discrete(np.ones(30_000), np.arange(30_000)[::-1])] * 1000, [1]),
    "coarser unit of time": lambda: ARM.update([1e15]),
    "before its tail can be cut": lambda: Problem([priors.dirichlet(stats.geom(1e-9), 1), ARM], [1]),
    "1,000,000,000 episodes at once": lambda: gym.make_vec(ID, 10**9),
    "largest horizon that fits": lambda: solve(Problem.named("many-arms", limits.MAX_HORIZON)),
    "over a billion GB": lambda: solve(Problem([COIN] * limits.MAX_ARMS, np.ones(100))),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named(message):
    with pytest.raises(ValueError, match=message):
        MISTAKES[message]()


@pytest.mark.parametrize("message", TOO_LARGE)
def test_input_past_a_limit_is_refused(message):
    with pytest.raises(TooLargeError, match=message):
        TOO_LARGE[message]()
