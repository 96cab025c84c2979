"""Arms that change: the envs' speed, the cost of a longer horizon, the posterior's error and a published problem."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from bsbandit_env import priors
from bsbandit_env.beliefs.batch import Beliefs
from bsbandit_env.beliefs.retelling import follow
from bsbandit_env.benchmarks.comparison.run import compare
from bsbandit_env.benchmarks.speed.core import single_env, vector_env
from bsbandit_env.benchmarks.speed.yardsticks import Row, in_turns, runs_a_second
from bsbandit_env.models.changing.model import MERGING_ERROR, ChangingModel, changing_model
from bsbandit_env.policies import ThompsonSampling
from bsbandit_env.policies.registry import lineup
from bsbandit_env.problems.problem import Problem
from bsbandit_env.simulation.episodes import Episodes, derive_keys

#: Three Bernoulli arms for 5,000 pulls (Besson, 2019, chapter 6).
CHANGE_POINTS = {
    0: (0.3, 0.5, 0.9),
    1000: (0.3, 0.2, 0.9),
    2000: (0.3, 0.2, 0.1),
    3000: (0.7, 0.2, 0.1),
    4000: (0.7, 0.5, 0.1),
}
_CHANGE = 3 / 5000  # docs/changes.md says how it was chosen
_COIN = priors.bernoulli(1, 1)
_FORGETTING = ("thompson", "sliding-window-thompson", "discounted-thompson", "thompson-ignoring-changes")


def _decisions(problem: Problem, name: str, episodes: int) -> float:
    work = partial(compare, problem, lineup(problem, [name]), episodes, gaps=False, workers=1, progress=False)
    return problem.horizon * episodes * runs_a_second(work)


def _ten_times(scenario: str, horizon: int, name: str, episodes: int) -> Row:
    problems = (Problem.named(scenario, pulls).replace(change=0.02) for pulls in (horizon, 10 * horizon))
    on_short, on_long = (partial(_decisions, problem, name, episodes) for problem in problems)
    short, long = in_turns(on_short, on_long, 2)
    what = f"compare, {name} on {scenario} with change 0.02: horizon {10 * horizon:,} over {horizon:,}"
    detail = f"{1e9 / long:,.0f} ns a decision against {1e9 / short:,.0f}"
    return Row(what, 10 * short / long, "x the time", at_most=15, detail=detail)


def merging_errors(problem: Problem, truth: Any, size: int) -> tuple[float, float]:
    """The mean and the largest error of a posterior mean under Thompson sampling, in prior standard deviations."""
    episodes = Episodes(problem, size, None, truth)
    episodes.seed(derive_keys(np.uint64(0), size))
    episodes.restart()
    model = changing_model(problem.model)
    exact = Beliefs(ChangingModel(model.unchanging, model.change, 0, components=problem.horizon), size)
    deviations = exact.sd.copy()
    policy = ThompsonSampling(problem, seed=0)
    errors = []
    for _ in range(problem.horizon):
        episodes.step(policy.act(episodes.beliefs, policy.rng)[0])
        follow(exact, episodes.beliefs)
        errors.append(np.abs(episodes.beliefs.mean - exact.mean) / deviations)
    return float(np.mean(errors)), float(np.max(errors))


def _merging() -> Iterator[Row]:
    coins = Problem([_COIN] * 3, np.ones(5000))
    cases = {
        "long-changing": (Problem.named("long-changing"), None, 200),
        "long-changing, horizon 1,000": (Problem.named("long-changing", 1000), None, 20),
        "the same with change 0.002": (Problem.named("long-changing", 1000).replace(change=0.002), None, 20),
        "three coins, change 0.02": (coins.with_horizon(1000).replace(change=0.02), None, 50),
        "the change-point problem": (coins.replace(change=_CHANGE), CHANGE_POINTS, 10),
    }
    for name, case in cases.items():
        mean, largest = merging_errors(*case)
        yield Row(f"posterior mean's error, {name}", mean, "prior sd", None, MERGING_ERROR, f"largest {largest:.2g}")


def _change_points() -> Iterator[Row]:
    problem = Problem([_COIN] * 3, np.ones(5000), change=_CHANGE)
    policies = lineup(problem, ["planner", *_FORGETTING])
    table = compare(problem, policies, 1000, truth=CHANGE_POINTS, progress=False).table
    targets = {"planner": (None, 55), "thompson-ignoring-changes": (470, 516)}
    for name, row in table.iterrows():
        least, most = targets.get(str(name), (None, None))
        yield Row(f"change-point problem, {name}", row["regret"], "regret", least, most, f"se {row['regret_se']:.2g}")


def measure() -> Iterator[Row]:
    """The rows of this topic."""
    for name in ("changing", "long-changing"):
        yield single_env(name, at_least=1)
    yield vector_env("changing", 64, at_least=1)
    yield vector_env("changing", 1024, at_least=1)._replace(at_least=None)
    for name in ("thompson", "planner"):
        yield _ten_times("bernoulli", 300, name, 300)
    yield _ten_times("long-trial", 200, "thompson", 200)
    yield from _merging()
    yield from _change_points()
