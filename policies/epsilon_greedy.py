from bsbandit_env.arrays import Floats, probability
from bsbandit_env.beliefs import Beliefs
from bsbandit_env.policies.base import Policy, best
from bsbandit_env.problem import ProblemLike


def explore(beliefs: Beliefs, epsilon: float | Floats) -> Floats:
    """Myopic's action probabilities, with a share `epsilon` (a number, or a column) spread over all arms."""
    return (1 - epsilon) * best(beliefs.mean) + epsilon / beliefs.model.n_arms


class EpsilonGreedy(Policy):
    """Myopic, but with probability `epsilon` it pulls an arm chosen uniformly from all of them."""

    def __init__(self, problem: ProblemLike, epsilon: float = 0.1, *, seed: int | None = None) -> None:
        super().__init__(problem, seed=seed)
        self.epsilon = probability("epsilon", epsilon)

    def probabilities(self, beliefs: Beliefs) -> Floats:
        return explore(beliefs, self.epsilon)
