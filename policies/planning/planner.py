"""A near-optimal policy for problems of any size."""

import numpy as np

from bsbandit_env.arrays import Floats
from bsbandit_env.beliefs import Beliefs
from bsbandit_env.policies.base import Policy, best


class Planner(Policy):
    """Pulls the arm with the highest finite-horizon index."""

    def indices(self, beliefs: Beliefs) -> Floats:
        """For each arm, the sure payoff a pull that is worth as much as trying it: its mean, plus a bonus."""
        later = np.maximum(beliefs.left - 1, 0)[:, None]
        worth = later * beliefs.news / np.maximum(beliefs.sd**2, 1e-300)
        return beliefs.mean + beliefs.sd * 0.55 * np.log1p(worth) ** 0.8

    def probabilities(self, beliefs: Beliefs) -> Floats:
        return best(self.indices(beliefs))
