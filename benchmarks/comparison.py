"""Comparing policies by simulation, on common random numbers."""

from collections.abc import Iterable, Mapping
from functools import reduce
from operator import add
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from bsbandit_env.arrays import whole
from bsbandit_env.benchmarks.evaluation import require_fit
from bsbandit_env.benchmarks.moments import Moments
from bsbandit_env.benchmarks.reference import Optimum, reference_for
from bsbandit_env.benchmarks.result import Comparison
from bsbandit_env.benchmarks.simulation import Block, block_size
from bsbandit_env.envs.core import fixed_truth
from bsbandit_env.models.fixed import FixedTruth
from bsbandit_env.policies.base import Policy
from bsbandit_env.problem import Problem, ProblemLike


def _run_block(
    problem: Problem,
    policies: list[Policy],
    reference: Optimum | None,
    truth: FixedTruth | None,
    seed: int,
    start: int,
    size: int,
) -> Moments:
    block, rows = Block(problem, truth, seed, start, size), []
    for policy in policies:
        trace = block.play(policy, reference)
        gap = np.full(size, np.nan) if trace.losses is None else trace.losses.sum(axis=0)
        rows.append([trace.rewards.sum(axis=0), gap, block.regrets(trace).sum(axis=0)])
    return Moments.of(np.array(rows))


def compare(
    problem: ProblemLike,
    policies: Mapping[str, Policy],
    episodes: int = 100_000,
    seed: int = 0,
    truth: Iterable[Any] | None = None,
) -> Comparison:
    """Play every policy on the same episodes. The same seed gives the same table."""
    problem, episodes, seed = Problem.load(problem), whole("episodes", episodes, 2), whole("seed", seed, 0)
    if not isinstance(policies, Mapping) or not policies:
        raise ValueError("policies must be a dict from names to policies, such as {'myopic': Myopic(problem)}")
    for name, policy in policies.items():
        if not isinstance(policy, Policy):
            raise ValueError(
                f"policy {name!r} is {policy!r:.80}; give an instance of a Policy, such as Myopic(problem)"
            )
        require_fit(problem, policy)
    fixed = fixed_truth(problem, truth)
    reference = None if fixed else reference_for(problem)
    size = block_size(problem)
    tasks = (
        delayed(_run_block)(
            problem, list(policies.values()), reference, fixed, seed, start, min(size, episodes - start)
        )
        for start in range(0, episodes, size)
    )
    total = reduce(add, Parallel(n_jobs=-1, prefer="threads", return_as="generator")(tasks))
    columns: dict[str, Any] = {}
    for i, name in enumerate(("payoff", "gap", "regret")):
        columns |= {name: total.mean[:, i], f"{name}_se": total.se[:, i]}
    table = pd.DataFrame(columns, index=pd.Index(list(policies), name="policy"))
    optimum = (reference.value, reference.error) if reference else (None, None)
    return Comparison(problem, episodes, seed, table, *optimum)
