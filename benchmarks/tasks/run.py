"""Scoring a policy on the suite."""

import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import reduce
from typing import Any, NamedTuple

import pandas as pd

from bsbandit_env.benchmarks.comparison.run import compare
from bsbandit_env.benchmarks.harness.evaluation import evaluate
from bsbandit_env.benchmarks.rl.tracks import TRACKS, more_assisted, track_named, track_of
from bsbandit_env.benchmarks.tasks.catalogue import Bracket, Task, tasks_named
from bsbandit_env.benchmarks.tasks.result import SuiteResult
from bsbandit_env.policies.base import Policy
from bsbandit_env.policies.registry import make_policy as policy_named
from bsbandit_env.problems.problem import Problem
from bsbandit_env.support import progress as bars

# Limits on `evaluate`'s estimate, which is for a policy that reaches every belief. A greedy one reaches few of them.
_SUM_SECONDS = 2.0
_GREEDY_SUM_SECONDS = 30.0


class _Value(NamedTuple):
    """A policy's expected discounted payoff, and the episodes that were simulated for it: 0 if it was summed."""

    mean: float
    se: float
    episodes: int


def _value(task: Task, policy: Policy, workers: int | None) -> _Value:
    """Summed where that is quick. A simulation averages losses or regrets, which have far less noise than payoffs."""
    optimum = task.optimum
    bracketed = isinstance(optimum, Bracket)
    if not bracketed:
        seconds = _GREEDY_SUM_SECONDS if policy.traits.greedy else _SUM_SECONDS
        before = policy.rng.bit_generator.state
        # The sum is refused if it is too large, or if the policy can only draw its actions.
        with suppress(ValueError):
            summed = evaluate(task.problem, policy, max_seconds=seconds, progress=False)
            # Probabilities that were themselves drawn at random give no exact value.
            if policy.rng.bit_generator.state == before:
                return _Value(summed.value, 0.0, 0)
    played = compare(
        task.problem, {"policy": policy}, task.episodes, task.seed, gaps=not bracketed, workers=workers, progress=False
    )
    row = played.table.iloc[0]
    if isinstance(optimum, Bracket):
        return _Value(optimum.clairvoyant - float(row["regret"]), float(row["regret_se"]), task.episodes)
    return _Value(optimum - float(row["gap"]), float(row["gap_se"]), task.episodes)


def _row(task: Task, value: _Value, refusal: str | None = None) -> dict[str, Any]:
    """score = (V - V_blind) / (V* - V_blind), at each end of what is known of V*."""
    optimum = task.optimum
    ends = optimum[:2] if isinstance(optimum, Bracket) else (optimum, optimum)
    low, high = sorted((value.mean - task.blind) / (end - task.blind) for end in ends)
    method = "simulated" if value.episodes else "exact"
    return {
        "score": (low + high) / 2,
        "score_se": value.se / (ends[0] - task.blind),
        "score_low": low,
        "score_high": high,
        "optimum": task.known_as,
        "method": "refused" if refusal else method,
        "episodes": value.episodes,
        "value": value.mean,
        "blind": task.blind,
        "optimum_low": ends[0],
        "optimum_high": ends[1],
        "refusal": refusal,
    }


def scored(task: Task, policy: Policy, workers: int | None = None) -> dict[str, Any]:
    """One row of `SuiteResult.table`.

    Args:
        task: The task.
        policy: It was built for `task.told`.
        workers: Threads for simulating.
    """
    return _row(task, _value(task, policy, workers))


def _built(make_policy: Callable[[Problem], Policy] | str, task: Task) -> Policy | ValueError:
    """The policy for a task, or why there is none."""
    try:
        policy = policy_named(make_policy, task.told) if isinstance(make_policy, str) else make_policy(task.told)
    except ValueError as error:
        return error
    if not isinstance(policy, Policy):
        raise ValueError(
            f"make_policy gave {policy!r:.80} for the task {task.name}; return a Policy, or wrap a trained model in "
            "Agent(model, problem, observation)"
        )
    return policy


def _checked_track(policy: Policy, stated: str | None) -> str:
    evident = track_of(policy)
    if stated is not None and more_assisted(stated, evident) != stated:
        raise ValueError(
            f"a policy on the {stated} track is an Agent that {TRACKS[stated].summary}, but this one is on the "
            f"{evident} track; leave out track, or change the policy"
        )
    return stated or evident


def suite(
    make_policy: Callable[[Problem], Policy] | str,
    *,
    tasks: Iterable[str] | None = None,
    track: str | None = None,
    name: str | None = None,
    workers: int | None = None,
    progress: bool = True,
) -> SuiteResult:
    """Score a policy on every task of the benchmark. 0 is learning nothing, and 1 is the Bayes optimum.

    A task's score is (V - V_blind) / (V* - V_blind), where V_blind is the value of always pulling the arm that is best
    beforehand. V is summed exactly where that is quick, and is otherwise simulated on the task's own fixed episodes.

    Args:
        make_policy: A function from a problem to a policy, such as a class or one that trains an `Agent`; or a policy's
            name. A task for which it raises a ValueError is reported as refused, and there is then no mean score.
        tasks: The names of some tasks, in place of all.
        track: "raw", "counts" or "assisted". By default the least assisted that the policy's observations allow. Say
            "assisted" if your own training used shaped rewards or the solver's answers, which cannot be seen from here.
        name: For reports; by default that of `make_policy`.
        workers: Threads for simulating; by default one for each core. The scores are the same with any number.
        progress: Whether long work shows its progress.

    Returns:
        The scores, which print as a table and save as a report.

    Raises:
        ValueError: If a name is unknown, the policy has more help than `track` allows, or it refuses every task.

    Example:
        >>> from bsbandit_env.policies import MeanPlusSD
        >>> result = suite(MeanPlusSD, tasks=["trial", "decoy"])
        >>> result.table["score"].round(3).to_dict(), result.track
        ({'trial': 0.992, 'decoy': -0.282}, 'assisted')
    """
    if not (isinstance(make_policy, str) or callable(make_policy)):
        raise ValueError(
            f"make_policy is {make_policy!r:.80}; each task has its own problem, so give a function from a problem to "
            "a policy, such as the policy's class"
        )
    if name is None:
        name = make_policy if isinstance(make_policy, str) else getattr(make_policy, "__name__", "policy")
    stated = None if track is None else track_named(track)
    chosen = tasks_named(tasks)
    rows = []
    tracks = []
    refusals = []
    # Long tasks have fewer episodes, and a trainer takes the same steps on each, so the tasks cost about the same.
    with bars.progress(f"Scoring {name}", len(chosen), progress) as advance:
        for task in chosen:
            with advance.part(1):
                policy = _built(make_policy, task)
                if isinstance(policy, ValueError):
                    refusals.append(policy)
                    rows.append(_row(task, _Value(math.nan, math.nan, 0), str(policy) or repr(policy)))
                else:
                    tracks.append(_checked_track(policy, stated))
                    rows.append(scored(task, policy, workers))
    if not tracks:
        raise refusals[0]
    table = pd.DataFrame(rows, pd.Index([task.name for task in chosen], name="task"))
    return SuiteResult(name, reduce(more_assisted, tracks), table)
