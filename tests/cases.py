"""Seeded random problems, each in the package's form and in that of the naive reference."""

import math

import numpy as np
from scipy import stats

from bsbandit_env import Problem, priors
from bsbandit_env.simulation.decoding import Decoder, as_array
from tests import naive


def as_problem(bandit):
    times, chances = zip(*bandit.stops, strict=True)
    return Problem(
        [priors.discrete(arm.alpha, arm.beta, arm.times) for arm in bandit.arms],
        bandit.discounts,
        None if math.inf in times else stats.rv_discrete(values=(times, chances)),
        bandit.follow_up,
        bandit.payoff,
        better="longer" if bandit.sign > 0 else "shorter",
    )


def random_bandit(seed, arms=None, horizon=None, decades=1.0):
    """Grids differ by arm and have gaps; censorings fall on, between, before and after their points."""
    rng = np.random.default_rng(seed)

    def some_times(count):
        return tuple(np.sort(rng.choice(np.arange(9) / 2, count, replace=False)).tolist())

    payoff = str(rng.choice(["observed", "restricted", "lifetime"]))
    follow_up = float(rng.choice([math.inf, 1, 2.25, 3]))

    def arm():
        times = some_times(rng.integers(1, 5))
        alpha, beta = 10 ** rng.uniform(-decades, decades, (2, len(times)))
        alpha[:-1] *= rng.random(len(times) - 1) > 0.15
        beta[-1] *= payoff != "lifetime" and times[-1] >= follow_up and rng.random() < 0.5
        return naive.Arm(times, tuple(alpha.tolist()), tuple(beta.tolist()))

    stops = some_times(rng.integers(4))
    stops = tuple(zip(stops, rng.dirichlet(np.ones(len(stops))).tolist(), strict=True)) or ((math.inf, 1.0),)
    arms = arms or int(rng.choice([2, 2, 3]))
    discounts = np.sort(rng.random(horizon or rng.integers(1, 8 - arms)))[::-1]
    discounts[-1] *= discounts.size == 1 or rng.random() > 0.2
    sign = int(rng.choice([1, 1, -1]))
    return naive.Bandit(tuple(arm() for _ in range(arms)), tuple(discounts.tolist()), stops, follow_up, payoff, sign)


def random_history(bandit, length, seed):
    """Pulls that can happen."""
    rng, history = np.random.default_rng(seed), []
    for k in rng.integers(len(bandit.arms), size=length).tolist():
        outcomes = list(bandit.outcomes(bandit.posterior(history)[k]))
        history.append((k, *outcomes[rng.integers(len(outcomes))]))
    return history


def beliefs_after(problem, history, size=1):
    beliefs = problem.beliefs(size)
    for pull in history:
        beliefs.update(*([part] * size for part in pull))
    return beliefs


def assert_mean(draws, expected):
    """Within 4.5 standard errors, along the first axis."""
    draws = np.asarray(draws, dtype=np.float64)
    slack = 4.5 * draws.std(axis=0) / math.sqrt(len(draws)) + 1e-9 * np.abs(expected)
    assert (np.abs(draws.mean(axis=0) - expected) <= slack).all(), (draws.mean(axis=0), expected, slack)


def decode(problem, observations):
    """New beliefs behind one observation or a batch, as a policy's `predict` reads them."""
    given = as_array(observations)
    return Decoder.borrow(problem, given)(given)
