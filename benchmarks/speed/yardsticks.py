"""Baselines to time in the same run as the product, so that every speed figure is a ratio.

docs/performance.md says how each stands beside the fastest public peers.
"""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium as gym
import numba
import numpy as np


class Row(NamedTuple):
    """One measured figure and the target that it should meet.

    Attributes:
        what: What was measured.
        value: The figure.
        unit: Its unit, or the yardstick that it is a multiple of.
        at_least: The least value that meets the target.
        at_most: The greatest.
        detail: The raw figures behind a ratio.
    """

    what: str
    value: float
    unit: str
    at_least: float | None = None
    at_most: float | None = None
    detail: str = ""

    @property
    def met(self) -> bool:
        """Whether the figure meets its target, or has none."""
        high_enough = self.at_least is None or self.value >= self.at_least
        low_enough = self.at_most is None or self.value <= self.at_most
        return high_enough and low_enough

    @property
    def target(self) -> str:
        """The target as text; empty if there is none."""
        bounds = {">=": self.at_least, "<=": self.at_most}
        return ", ".join(f"{sign} {bound:g}" for sign, bound in bounds.items() if bound is not None)

    @property
    def verdict(self) -> str:
        """Whether the target is met, in a word; empty if there is none."""
        if not self.target:
            return ""
        return "met" if self.met else "MISSED"


def best_seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The shortest of several runs, which leaves out compilation."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def in_turns(ours: Callable[[], float], theirs: Callable[[], float], turns: int) -> tuple[float, float]:
    """The best of each one's rates. They take turns, so that a slow spell of the machine falls on both."""
    rates = np.array([(ours(), theirs()) for _ in range(turns)]).max(axis=0)
    return float(rates[0]), float(rates[1])


def runs_a_second(work: Callable[[], object]) -> float:
    """One over the time of one run."""
    return 1 / best_seconds(work, 1)


@numba.njit(fastmath=True)  # type: ignore[untyped-decorator]
def plain_dp(horizon: int) -> float:
    """The optimal value of two uniform Bernoulli arms, by four compiled loops over one layer."""
    v = np.zeros((horizon + 1, horizon + 1, horizon + 1))
    for t in range(horizon - 1, -1, -1):
        for s0 in range(t + 1):
            for f0 in range(t - s0 + 1):
                for s1 in range(t - s0 - f0 + 1):
                    p = (s0 + 1) / (s0 + f0 + 2)
                    q = (s1 + 1) / (t - s0 - f0 + 2)
                    v[s0, f0, s1] = max(
                        p * (1 + v[s0 + 1, f0, s1]) + (1 - p) * v[s0, f0 + 1, s1],
                        q * (1 + v[s0, f0, s1 + 1]) + (1 - q) * v[s0, f0, s1],
                    )
    return float(v[0, 0, 0])


def numpy_thompson(episodes: int, horizon: int) -> float:
    """Thompson sampling on two uniform Bernoulli arms, vectorised across episodes."""
    rng = np.random.default_rng(0)
    truth = rng.random(2 * episodes)
    wins = np.ones(2 * episodes)
    losses = np.ones(2 * episodes)
    first = 2 * np.arange(episodes)
    for _ in range(horizon):
        draw = rng.beta(wins, losses)
        pulled = first + (draw[1::2] > draw[::2])
        won = rng.random(episodes) < truth[pulled]
        wins[pulled] += won
        losses[pulled] += ~won
    return float(wins.sum() / episodes - 2)


def numpy_staggered_thompson(trials: int) -> float:
    """The share on the better arm under Thompson sampling: 300 patients at 12 a month, a monthly grid, no test."""
    rng = np.random.default_rng(0)
    rows = np.arange(trials)
    outlives = 0.5 ** (np.arange(37) / 12)
    alpha = -np.diff(outlives)
    beta = outlives[1:]
    arms, ends = np.zeros((2, trials, 300), int)
    died, passed = np.zeros((2, trials, 2, 36))
    for n in range(300):
        for age in range(1, n // 12 + 1):
            i = n - 12 * age
            died[rows, arms[:, i], age - 1] += ends[:, i] == age
            passed[rows, arms[:, i], age - 1] += ends[:, i] > age
        arms[:, n] = np.cumprod(1 - rng.beta(alpha + died, beta + passed), axis=2).sum(axis=2).argmax(axis=1)
        ends[:, n] = rng.geometric(1 - 0.5 ** (1 / np.where(arms[:, n], 17, 12)))
    return float(arms.mean())


def env_rate(env: gym.Env[Any, Any], steps: int = 100_000) -> float:
    """Steps a second under random actions, resets included."""
    actions = np.random.default_rng(0).integers(0, 2, steps).tolist()

    def work() -> None:
        env.reset(seed=0)
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()

    return steps / best_seconds(work)


def vector_rate(envs: gym.vector.VectorEnv[Any, Any, Any], calls: int = 600) -> float:
    """Sub-environment steps a second under random actions, in episodes that are new each time."""
    actions = np.random.default_rng(0).integers(0, 2, (calls, envs.num_envs))

    def work() -> None:
        envs.reset()
        for batch in actions:
            envs.step(batch)

    return actions.size / best_seconds(work)
