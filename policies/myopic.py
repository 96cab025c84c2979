from bsbandit_env.arrays import Floats
from bsbandit_env.beliefs import Beliefs
from bsbandit_env.policies.base import Policy, best


class Myopic(Policy):
    """Pulls the arm with the best posterior mean payoff, as if each pull were the last."""

    def probabilities(self, beliefs: Beliefs) -> Floats:
        return best(beliefs.mean)
