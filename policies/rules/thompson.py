"""Thompson sampling, plain or tempered."""

from typing import Any

import numpy as np

from bsbandit_env.beliefs.batch import Beliefs
from bsbandit_env.policies.base import Policy, is_number
from bsbandit_env.policies.choice import choose_best, in_proportion
from bsbandit_env.problems.problem import ProblemLike
from bsbandit_env.support.arrays import Floats, Ints

THALL_WATHEN = "n/2N"

_LEAST_CHANCE = 1e-12  # the quadrature does not tell smaller chances from 0, and a small power would
_MOST_POWER = 20
_SUMMARY = "Draws a whole distribution for each arm from the posterior, and pulls the one with the best mean payoff."


def _as_power(power: Any) -> float | str | None:
    if power is None:
        return None
    if isinstance(power, str) and power.replace(" ", "").lower() == THALL_WATHEN.lower():
        return THALL_WATHEN
    if not (is_number(power) and 0 <= power <= _MOST_POWER):
        raise ValueError(f"power is {power!r:.80}; use a number from 0 to {_MOST_POWER}, or {THALL_WATHEN!r}")
    return float(power)


class ThompsonSampling(Policy, thread_safe=True):
    """Draws a whole distribution for each arm from the posterior, and pulls the one with the best mean payoff.

    So it pulls each arm with the chance P_k that the arm is best. With a `power` c, it draws nothing from the
    posterior, and randomises in proportion to P_k^c, where P_k is `beliefs.chance_best`.

    Args:
        problem: A `Problem`, or anything that `Problem.load` takes.
        power: 0 is equal randomisation, and 1 is Thompson sampling with stated probabilities. "n/2N" is the choice of
            Thall and Wathen (2007), for n patients so far of N in all.
        seed: Seeds `predict`.

    Raises:
        ValueError: If `power` is neither "n/2N" nor a number from 0 to 20.

    Example:
        >>> from bsbandit_env import Problem
        >>> beliefs = Problem.named("bernoulli").beliefs(history=[(0, 1), (1, 0)])
        >>> beliefs.chance_best.round(3).tolist()
        [[0.833, 0.167]]
        >>> ThompsonSampling("bernoulli", power=0.5).probabilities(beliefs).round(3).tolist()
        [[0.691, 0.309]]
    """

    def __init__(self, problem: ProblemLike, power: float | str | None = None, *, seed: int | None = None) -> None:
        super().__init__(problem, seed=seed)
        self.power = _as_power(power)

    @property
    def states_probabilities(self) -> bool:
        # Without a power, `probabilities` only approximates what the draws do.
        return self.power is not None and super().states_probabilities

    @property
    def remark(self) -> str | None:
        return self.problem.model.draws_remark if self.power is None else None

    def describe(self) -> str:
        if self.power is None:
            return f"{_SUMMARY} {self.remark}" if self.remark else super().describe()
        power = "n / 2N, for n patients so far of N in all" if self.power == THALL_WATHEN else f"{self.power:g}"
        return f"Randomises in proportion to each arm's posterior chance of being best, raised to the power {power}."

    def probabilities(self, beliefs: Beliefs) -> Floats:
        if self.power is None:
            return beliefs.chance_best
        power: Any = self.power
        if power == THALL_WATHEN:
            power = beliefs.progress[:, None] / 2
        weights = np.maximum(beliefs.chance_best, _LEAST_CHANCE) ** power
        weights[beliefs.closed] = 0.0
        return in_proportion(weights)

    def act(self, beliefs: Beliefs, rng: np.random.Generator, state: Any = None) -> tuple[Ints, Any]:
        if self.power is None:
            return choose_best(beliefs.sample_means(rng), rng), None
        return super().act(beliefs, rng, state)
