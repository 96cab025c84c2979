"""Every interface on problems of many shapes that nothing was tuned to, and the cost of starting up."""

import math
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from typing import Any

import gymnasium as gym
import numpy as np
from scipy import stats

from bsbandit_env import Accrual, Contexts, priors
from bsbandit_env.benchmarks import compare, dataset
from bsbandit_env.benchmarks.speed.yardsticks import Row, best_seconds
from bsbandit_env.policies import Myopic, Planner, Policy, ThompsonSampling
from bsbandit_env.problems.problem import Problem
from bsbandit_env.support.arrays import Ints, Observations

_BATCH = 256
_DECISIONS = 200_000  # in a comparison or a data set


def _on_grid(points: int, arms: int, horizon: int, spread: float = 0.3) -> Problem:
    bases = (stats.geom(min(0.5, 3 / points) * (1 + spread * k / arms)) for k in range(arms))
    return Problem([priors.dirichlet(base, 3) for base in bases], np.ones(horizon), stats.geom(0.5 / points), points)


def _weibull(horizon: int) -> Problem:
    arms = [priors.homogeneous(stats.weibull_min(1.4, scale=9), 2), priors.dirichlet(stats.lognorm(0.8, scale=7), 5)]
    return Problem(arms, np.ones(horizon), stats.expon(scale=40), 30)


def features(horizon: int) -> Iterator[tuple[str, Problem]]:
    """Two arms on ten points with each thing that a problem may add, and its description."""
    plain = _on_grid(10, 2, horizon)
    rng = np.random.default_rng(0)
    yield "Poisson accrual, 5 a period", plain.replace(accrual=Accrual(5, "poisson"))
    spreads = np.linspace(-0.8, 0.8, 8)
    yield "a mixture of 8", Problem.mixture([_on_grid(10, 2, horizon, spread) for spread in spreads])
    ratios = rng.lognormal(0, 0.4, (4, 2, 3))
    yield "3 contexts, 4 tables", plain.replace(contexts=Contexts([0.5, 0.3, 0.2], ratios))
    yield "8 covariates, 5,000 rows", plain.replace(contexts=Contexts.linear(rng.normal(size=(5000, 8)), sd=0.2))
    yield "change 0.03", plain.replace(change=0.03)


def problems() -> Iterator[tuple[str, Problem]]:
    """Each problem, with its description."""
    for shape in ((2, 2, 1), (10, 2, 100), (100, 2, 100), (1000, 2, 100), (10, 50, 100), (10, 2, 10_000)):
        yield "{:,} points, {} arms, horizon {:,}".format(*shape), _on_grid(*shape)
    for horizon in (30, 300):
        yield f"continuous, horizon {horizon}", _weibull(horizon)
    points = np.random.default_rng(0).random((100, 3))
    yield "dependent, 100 points, 3 arms", Problem.dependent_bernoulli(points, np.ones(100), np.ones(100))
    yield from features(100)


def _play_single(env: gym.Env[Any, Any], actions: list[int]) -> None:
    env.reset(seed=0)
    for action in actions:
        if env.step(action)[2]:
            env.reset()


def _play_vector(envs: gym.vector.VectorEnv[Any, Any, Any], actions: Ints) -> Observations:
    seen: Observations = envs.reset(seed=0)[0]
    for batch in actions:
        seen = envs.step(batch)[0]
    return seen


def _play_adapter(envs: Any, actions: Ints) -> None:
    envs.reset()
    for batch in actions:
        envs.step(batch)


def step_costs(problem: Problem) -> Iterator[tuple[str, float]]:
    """By interface, the seconds for one step of an env over whole episodes, or one decision halfway through."""
    steps = problem.horizon * math.ceil(100 / problem.horizon)
    actions = np.random.default_rng(0).integers(0, problem.n_arms, (steps, _BATCH))
    env = gym.make(problem.arms.env_id, problem=problem)
    yield "env", best_seconds(partial(_play_single, env, actions[:, 0].tolist())) / steps
    for mode in ("last", "counts", "belief"):
        envs = gym.make_vec(problem.arms.env_id, _BATCH, problem=problem, observation=mode)
        yield f"vector {mode}", best_seconds(partial(_play_vector, envs, actions), 2) / actions.size
    if find_spec("stable_baselines3"):
        from bsbandit_env.benchmarks.rl import BanditVecEnv

        adapter = BanditVecEnv(problem, _BATCH, seed=0)
        yield "SB3 adapter", best_seconds(partial(_play_adapter, adapter, actions), 2) / actions.size
    halfway = _play_vector(envs, actions[: problem.horizon // 2])
    policy = Myopic(problem)
    yield "predict one", best_seconds(partial(policy.predict, halfway[0]), 20)
    yield "predict batch", best_seconds(partial(policy.predict, halfway)) / _BATCH


def _compare(policy: Policy, episodes: int) -> None:
    compare(policy.problem, {"policy": policy}, episodes, gaps=False, progress=False)


def job_costs(problem: Problem) -> Iterator[tuple[str, float]]:
    """By interface, the seconds for one decision of a whole job. A tiny job before it does the compiling."""
    jobs: dict[str, Any] = {
        "compare myopic": partial(_compare, Myopic(problem)),
        "compare Thompson": partial(_compare, ThompsonSampling(problem)),
        "compare planner": partial(_compare, Planner(problem)),
        "dataset": partial(dataset, problem, Myopic, expert=None, progress=False),
    }
    episodes = max(32, _DECISIONS // problem.horizon)
    for name, job in jobs.items():
        job(2)
        yield name, best_seconds(partial(job, episodes), 1) / (episodes * problem.horizon)


def _seconds(*arguments: str) -> float:
    return best_seconds(partial(subprocess.run, [sys.executable, *arguments], check=True, capture_output=True), 5)


def measure() -> Iterator[Row]:
    """The time to import, and the cost of a step on each problem through each interface."""
    ours = _seconds("-c", "import bsbandit_env")
    theirs = _seconds("-c", "import gymnasium")
    yield Row("import bsbandit_env", ours / theirs, "x import gymnasium", None, 2, f"{ours:.3f} s against {theirs:.3f}")
    yield Row("bsbandit --help", _seconds("-m", "bsbandit_env.benchmarks.cli", "--help"), "s")
    for name, problem in problems():
        for interface, seconds in (*step_costs(problem), *job_costs(problem)):
            yield Row(f"{name}: {interface}", 1e6 * seconds, "us")
