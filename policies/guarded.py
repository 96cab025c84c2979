"""The safeguards that a trial's protocol puts around an adaptive rule."""

from typing import Any

import numpy as np

from bsbandit_env.arrays import Floats, Ints, probability, whole
from bsbandit_env.beliefs import Beliefs
from bsbandit_env.policies.base import OneStepMemory, Policy, spread


class Guarded(Policy):
    """Any policy, after `burn_in` pulls of equal randomisation, and with a chance of at least `floor` for each arm.

    The floor is a mixture: a share `arms * floor` of the pulls is randomised equally, and the policy decides the rest.
    Unlike clipping, that needs no action probabilities, so it serves policies that can only draw their actions.
    """

    def __init__(self, policy: Policy, burn_in: int = 0, floor: float = 0.0, *, seed: int | None = None) -> None:
        if not isinstance(policy, Policy):
            raise ValueError(f"policy is {policy!r:.80}; give an instance of a Policy, such as Myopic(problem)")
        super().__init__(policy.problem, seed=seed)
        if seed is None:
            self.rng = policy.rng
        self.policy, self.burn_in, self.floor = policy, whole("burn_in", burn_in, 0), probability("floor", floor)
        if self.floor > 1 / self.problem.n_arms:
            arms = self.problem.n_arms
            raise ValueError(f"floor is {floor}, which {arms} arms cannot all have; use at most 1/{arms}")

    def randomised(self, beliefs: Beliefs) -> Floats:
        """The chance, in each episode, that this pull is randomised equally."""
        return np.where(beliefs.clock < self.burn_in, 1.0, min(1.0, self.floor * self.problem.n_arms))

    def probabilities(self, beliefs: Beliefs) -> Floats:
        return spread(self.policy.probabilities(beliefs), self.randomised(beliefs))

    @property
    def states_probabilities(self) -> bool:
        return self.policy.states_probabilities

    @property
    def memory(self) -> OneStepMemory | None:
        return self.policy.memory and _GuardedMemory(self, self.policy.memory)

    def act(self, beliefs: Beliefs, rng: np.random.Generator, state: Any = None) -> tuple[Ints, Any]:
        # The policy is asked even when it is overruled, so that its state follows the episode.
        actions, state = self.policy.act(beliefs, rng, state)
        share = self.randomised(beliefs)
        if share.any():
            overruled = rng.random(share.size) < share
            actions = np.where(overruled, rng.integers(self.problem.n_arms, size=share.size), actions)
        return actions, state


class _GuardedMemory(OneStepMemory):
    def __init__(self, guard: Guarded, inner: OneStepMemory) -> None:
        super().__init__(guard.problem)
        self.guard, self.inner = guard, inner

    def note(self, beliefs: Beliefs) -> Floats:
        return self.inner.note(beliefs)

    def given(self, beliefs: Beliefs, now: Floats, before: Floats | None) -> Floats:
        return spread(self.inner.given(beliefs, now, before), self.guard.randomised(beliefs))
