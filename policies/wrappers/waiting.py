"""Adapting on final outcomes alone."""

from bsbandit_env.beliefs.batch import Beliefs
from bsbandit_env.beliefs.retelling import without_pending
from bsbandit_env.policies.base import Policy
from bsbandit_env.policies.wrappers.wrapper import Wrapper


class WaitingForOutcomes(Wrapper, thread_safe=True):
    """Any policy, told nothing of a patient until the outcome is final. Beside the policy, it shows what that costs.

    Many trials adapt on completed patients alone. Early events are then seen and long survivors are not, so every
    arm looks worse than it is, and most of all the one that has had most patients lately.

    Args:
        policy: The policy that is to wait.
        seed: By default it draws from the policy's generator.

    Raises:
        ValueError: If the policy acts on the exact solution, whose states include who is pending.

    Example:
        >>> from bsbandit_env import Problem, Pull
        >>> from bsbandit_env.policies import Myopic
        >>> problem = Problem.named("staggered")
        >>> beliefs = problem.beliefs(history=[Pull(0, 5), Pull(0, 5)])  # both are still pending
        >>> Myopic(problem).probabilities(beliefs).tolist()
        [[1.0, 0.0]]
        >>> WaitingForOutcomes(Myopic(problem)).probabilities(beliefs).tolist()
        [[0.0, 1.0]]
    """

    def __init__(self, policy: Policy, *, seed: int | None = None) -> None:
        super().__init__(policy, seed=seed)
        if self.problem.accrual and any(layer.traits.reads_solution for layer in policy.layers()):
            raise ValueError(
                "the optimal policies are optimal for data that show who is pending, so they cannot wait for final "
                "outcomes; wrap Planner instead"
            )

    def describe(self) -> str:
        return f"{self.policy.describe()} It is told nothing of a patient until the outcome is final."

    def shown(self, beliefs: Beliefs) -> Beliefs:
        if beliefs.timing is None:
            return beliefs
        return without_pending(beliefs)
