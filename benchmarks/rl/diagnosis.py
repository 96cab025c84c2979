"""Where a policy errs: pull by pull, and in what it makes of its first observation."""

import os
from dataclasses import dataclass
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np
import pandas as pd

from bsbandit_env.benchmarks.harness.moments import Moments
from bsbandit_env.benchmarks.harness.reference import Optimum
from bsbandit_env.benchmarks.harness.simulation import Block, spans
from bsbandit_env.benchmarks.harness.tails import Tails
from bsbandit_env.benchmarks.rl.argument import PolicyLike, as_policy
from bsbandit_env.benchmarks.rl.scoring import exact_optimum
from bsbandit_env.distributions.history import Pull
from bsbandit_env.policies.base import Policy
from bsbandit_env.policies.exact.break_even import find_break_even
from bsbandit_env.problems.problem import Problem, ProblemLike
from bsbandit_env.support import progress as bars
from bsbandit_env.support.arrays import Floats, whole
from bsbandit_env.support.limits import TooLargeError

_DRAWS = 1024  # of a randomised policy's second action, to tell which is likelier


@dataclass(frozen=True, eq=False)
class Diagnosis:
    """Where a policy errs.

    Attributes:
        problem: The problem that it played.
        episodes: How many were judged.
        steps: A row for each pull: `optimal`, the share of decisions that are, and `loss`, the mean of
            V(s) - Q(s, action), each with its standard error. The losses add up to the gap. Their standard errors are
            NaN where the payoffs' tails are too heavy for an interval.
        break_evens: A row for each first arm and flag: the worst observation after which the `policy` stays (more often
            than not), the same for the `optimal` one (the paper's d), whether the policy stays after all better ones
            (`monotone`), and how often it pulls that arm `first`. Empty unless there are two arms and two pulls, and
            no accrual.
    """

    problem: Problem
    episodes: int
    steps: pd.DataFrame
    break_evens: pd.DataFrame

    def plot(self, path: str | os.PathLike[str]) -> None:
        """Draw the share of optimal decisions and the loss, pull by pull, to a .png, .svg or .pdf file."""
        from bsbandit_env.benchmarks.rl.pictures import plot_steps

        plot_steps(self.problem, self.steps, path)


def _choices(policy: Policy, seed: int, history: list[Pull]) -> Floats:
    """How often the policy pulls each arm after a history that is forced on it."""
    beliefs = policy.problem.beliefs(1 if getattr(policy, "deterministic", False) else _DRAWS)
    rng = np.random.default_rng(seed)
    state = None
    for pull in history:
        _, state = policy.act(beliefs, rng, state)
        beliefs.update(*(np.full(len(beliefs), part) for part in pull))
    actions, _ = policy.act(beliefs, rng, state)
    return np.bincount(actions, minlength=2) / len(beliefs)


def _preferences(policy: Policy, seed: int, farthest: float, history: list[Pull]) -> Floats:
    """Stands in for Q-values, so that the search for the optimal break-even finds the policy's."""
    if history and history[0].time > farthest:
        raise TooLargeError("the search ends here")
    return _choices(policy, seed, history) if history else np.zeros(2)


def _break_evens(problem: Problem, policy: Policy, optimum: Optimum, seed: int) -> pd.DataFrame:
    rows: list[tuple[Any, ...]] = []
    # Under accrual the second patient enters before the first one's outcome is known.
    optimal = {} if problem.accrual else optimum.solution.break_evens()
    for (arm, censored), best in optimal.items():
        own = find_break_even(problem, partial(_preferences, policy, seed, 4 * best.times[-1]), arm, censored)
        rows.append((arm, censored, own.switch, best.switch, own.monotone, _choices(policy, seed, [])[arm]))
    columns = ["arm", "censored", "policy", "optimal", "monotone", "first"]
    return pd.DataFrame(rows, columns=columns).set_index(columns[:2])


def _steps(problem: Problem, policy: Policy, optimum: Optimum, episodes: int, seed: int) -> pd.DataFrame:
    with bars.progress(f"Judging {episodes:,} episodes", episodes) as advance:

        def judged(start: int, size: int) -> Moments:
            losses = Block(problem, None, seed, start, size).play(policy, optimum).losses
            advance(size)
            return Moments.of(np.array([losses == 0, losses]))

        total = reduce(add, (judged(*span) for span in spans(problem, episodes)))
    columns = {"optimal": total.mean[0], "optimal_se": total.se[0], "loss": total.mean[1], "loss_se": total.se[1]}
    if not Tails(problem).allow_intervals(episodes):
        columns["loss_se"] = np.full(problem.horizon, np.nan)
    return pd.DataFrame(columns, index=pd.RangeIndex(1, problem.horizon + 1, name="pull"))


def diagnose(
    problem: ProblemLike, policy: PolicyLike, episodes: int = 100_000, seed: int = 0, *, progress: bool = True
) -> Diagnosis:
    """Judge each decision of an agent, or of any policy, by the optimal Q-values.

    Args:
        problem: A `Problem`, or anything that `Problem.load` takes.
        policy: The policy to judge, its class or its name.
        episodes: How many to simulate.
        seed: Selects the episodes.
        progress: Whether long work shows its progress.

    Returns:
        Its losses pull by pull, and its break-evens beside the optimal ones.

    Raises:
        TooLargeError: The problem is past the solver's reach.

    Example:
        >>> from bsbandit_env.policies import Myopic
        >>> problem = Problem.named("trial", horizon=5)
        >>> errors = diagnose(problem, Myopic(problem), episodes=100)
        >>> print(errors.steps.loc[1, "loss"].round(4))
        0.0554
    """
    problem = Problem.load(problem)
    episodes = whole("episodes", episodes, 2)
    seed = whole("seed", seed, 0)
    policy = as_policy("policy", policy, problem)
    with bars.progress(None, 0, progress):
        optimum = exact_optimum(problem, "diagnose")
        steps = _steps(problem, policy, optimum, episodes, seed)
        return Diagnosis(problem, episodes, steps, _break_evens(problem, policy, optimum, seed))
