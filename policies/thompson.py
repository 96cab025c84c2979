from typing import Any

import numpy as np

from bsbandit_env.arrays import Ints
from bsbandit_env.beliefs import Beliefs
from bsbandit_env.policies.base import Policy, best, choose


class ThompsonSampling(Policy):
    """Draws a whole distribution for each arm from the posterior, and pulls the one with the best mean payoff."""

    def act(self, beliefs: Beliefs, rng: np.random.Generator, state: Any = None) -> tuple[Ints, None]:
        return choose(best(beliefs.sample_means(rng)), rng), None
