"""An upper bound on the optimal value."""

from dataclasses import dataclass

import numpy as np

from bsbandit_env.arrays import whole
from bsbandit_env.problem import Problem, ProblemLike


@dataclass(frozen=True)
class Bound:
    #: No policy's expected discounted payoff is higher. It is estimated by sampling, with standard error `se`.
    value: float
    se: float
    method: str
    #: The same bound as a regret: no policy loses less than this against a clairvoyant.
    regret: float
    regret_se: float


def upper_bound(problem: ProblemLike, *, seed: int = 0) -> Bound:
    """An upper bound on the optimal value of a problem of any size."""
    problem, rng = Problem.load(problem), np.random.default_rng(whole("seed", seed, 0))
    best = problem.discounts.sum() * problem.beliefs(4096).sample_means(rng).max(axis=1)
    return Bound(float(best.mean()), float(best.std(ddof=1) / best.size**0.5), "clairvoyant", 0.0, 0.0)
