"""An upper bound for arms that change: the value of a player who sees every earlier patient on every arm.

He sees them when the calendar allows, like anyone else. His pulls change nothing that he will learn, so the arm with
the best posterior mean is optimal for him, and more information never hurts.
"""

import numpy as np

from bsbandit_env.models.posterior import MEAN
from bsbandit_env.policies.base import Policy
from bsbandit_env.policies.planning.horizons import paying
from bsbandit_env.problems.problem import Problem
from bsbandit_env.simulation.episodes import Episodes, derive_keys
from bsbandit_env.support.arrays import Floats
from bsbandit_env.support.streams import Key

_VALUE, _LEAD = range(2)


def sample_seconds(problem: Problem) -> float:
    """Roughly what one row of `full_feedback` takes."""
    step = 3e-7 * problem.n_arms + 2 * problem.model.posterior_seconds
    return paying(problem.discounts).size * (problem.n_arms + 3) * step


def begun(problem: Problem, key: Key, size: int) -> Episodes:
    """So many episodes, which `key` selects, at their start."""
    episodes = Episodes(problem, size, None)
    episodes.seed(derive_keys(key, size))
    episodes.restart()
    return episodes


def full_feedback(policy: Policy, key: Key, size: int) -> Floats:
    """Samples of that player's value, and of his lead over a policy, from the episodes that `key` selects.

    The changes do not depend on the actions, so for each arm a batch that pulls it alone holds his posterior of it.
    """
    problem = policy.problem
    by_arm = [begun(problem, key, size) for _ in range(problem.n_arms)]
    played = begun(problem, key, size)
    rng = np.random.default_rng(key)
    rows = np.arange(size)
    prior = problem.model.prior[:, MEAN]
    samples = np.zeros((size, 2))
    for discount in paying(problem.discounts):
        means = np.column_stack([episodes.beliefs.mean[:, arm] for arm, episodes in enumerate(by_arm)])
        actions, _ = policy.act(played.beliefs, rng)
        # A posterior mean less the prior's is 0 on average, so taking some away removes noise alone.
        samples[:, _VALUE] += discount * (means.max(axis=1) - (means - prior).mean(axis=1))
        true = played.true_means()
        samples[:, _LEAD] += discount * (true[rows, means.argmax(axis=1)] - true[rows, actions])
        played.step(actions)
        for arm, episodes in enumerate(by_arm):
            episodes.step(np.full(size, arm))
    return samples
