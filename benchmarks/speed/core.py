"""The envs and the exact solver, beside the baselines."""

import timeit
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial

import gymnasium as gym

from bsbandit_env.benchmarks.speed.yardsticks import Row, env_rate, in_turns, plain_dp, runs_a_second, vector_rate
from bsbandit_env.policies import solve
from bsbandit_env.policies.registry import make_policy
from bsbandit_env.problems.problem import Problem

_ENV = "BetaStacyBandit-v0"
_TURNS = 4


def faster(what: str, ours: Callable[[], float], theirs: Callable[[], float], baseline: str, at_least: float) -> Row:
    """From two functions that each measure a rate a second."""
    own, other = in_turns(ours, theirs, _TURNS)
    return Row(what, own / other, f"x {baseline}", at_least, None, f"{1e9 / own:,.0f} ns against {1e9 / other:,.0f}")


def single_env(name: str, at_least: float) -> Row:
    """A scenario's env beside CartPole's."""
    ours = partial(env_rate, gym.make(_ENV, problem=name), 20_000)
    theirs = partial(env_rate, gym.make("CartPole-v1"), 20_000)
    return faster(f"gym.make, {name}", ours, theirs, "CartPole-v1", at_least)


def vector_env(name: str, size: int, at_least: float) -> Row:
    """A scenario's vector env beside CartPole's."""
    ours = partial(vector_rate, gym.make_vec(_ENV, size, problem=name))
    theirs = partial(vector_rate, gym.make_vec("CartPole-v1", size))
    return faster(f"vector env, {name}, {size:,} envs", ours, theirs, "native CartPole", at_least)


def predict(name: str, policy: str, at_most: float) -> Row:
    """The time of `predict` on one observation, halfway through an episode of a scenario, in steps of its env."""
    env = gym.make(_ENV, problem=name)
    problem = Problem.named(name)
    observation, _ = env.reset(seed=0)
    for pull in range(problem.horizon // 2):
        observation = env.step(pull % 2)[0]
    work = partial(make_policy(policy, problem).predict, observation)
    ours, steps = in_turns(lambda: 1000 / min(timeit.repeat(work, number=1000)), partial(env_rate, env, 20_000), _TURNS)
    detail = f"{1e6 / ours:.1f} us against {1e6 / steps:.1f}"
    return Row(f"predict one, {policy}, {name}", steps / ours, "env steps", None, at_most, detail)


def solver(name: str, horizon: int, at_least: float, most_gb: float) -> Iterator[Row]:
    """The optimal value of a scenario beside `plain_dp`, and the memory that it allocates."""
    work = partial(solve, Problem.named(name, horizon), progress=False)
    what = f"solve {name}, horizon {horizon}"
    ours, theirs = in_turns(partial(runs_a_second, work), partial(runs_a_second, partial(plain_dp, 400)), _TURNS)
    yield Row(what, ours / theirs, "x plain_dp(400)", at_least, None, f"{1 / ours:.2f} s against {1 / theirs:.2f}")
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    yield Row(what, peak / 1e9, "GB allocated", None, most_gb)


def measure() -> Iterator[Row]:
    """The rows of this topic."""
    yield single_env("trial", at_least=3)
    yield single_env("paper-exponential", at_least=0.5)
    yield vector_env("trial", 64, at_least=4)
    yield vector_env("trial", 1024, at_least=2)
    yield vector_env("bernoulli", 1024, at_least=4)
    yield vector_env("bernoulli", 16384, at_least=2.5)
    for name in ("trial", "long-trial", "staggered", "paper-exponential"):
        yield predict(name, "myopic", at_most=5)
    yield predict("trial", "thompson", at_most=5)
    yield from solver("bernoulli", 400, at_least=2, most_gb=1)
    yield from solver("trial", 16, at_least=1, most_gb=2)
