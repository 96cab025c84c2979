import numpy as np

from bsbandit_env.arrays import Floats
from bsbandit_env.beliefs import Beliefs
from bsbandit_env.policies.base import Policy


class EqualRandomisation(Policy):
    """Gives every arm the same chance at every pull, whatever has been seen: the classical trial."""

    def probabilities(self, beliefs: Beliefs) -> Floats:
        return np.full(beliefs.pulls.shape, 1 / beliefs.model.n_arms)
