"""Comparing policies by simulation, on common random numbers."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
import pandas as pd

from bsbandit_env.benchmarks.comparison.effort import USUAL_POLICIES, Stages, episodes_for
from bsbandit_env.benchmarks.comparison.job import Job
from bsbandit_env.benchmarks.comparison.operating import Examiner
from bsbandit_env.benchmarks.comparison.result import Comparison
from bsbandit_env.benchmarks.harness.evaluation import evaluate, require_fit
from bsbandit_env.benchmarks.harness.moments import Moments
from bsbandit_env.benchmarks.harness.reference import Optimum, bracket_for, reference_for
from bsbandit_env.benchmarks.harness.scoring import FIGURES, PAYOFF, courses
from bsbandit_env.benchmarks.harness.simulation import lending, spans
from bsbandit_env.benchmarks.harness.tails import Tails
from bsbandit_env.benchmarks.harness.workers import connected, in_order
from bsbandit_env.benchmarks.protocols.files import protocol_for
from bsbandit_env.benchmarks.protocols.plan import Plan, control_of
from bsbandit_env.benchmarks.protocols.protocol import Protocol
from bsbandit_env.benchmarks.protocols.simulator import Simulator
from bsbandit_env.policies import EqualRandomisation, Policy
from bsbandit_env.policies.registry import lineup
from bsbandit_env.problems.problem import Problem, ProblemLike
from bsbandit_env.problems.trial_data import TrialData
from bsbandit_env.simulation.episodes import Truth, fixed_truth
from bsbandit_env.support import progress as bars
from bsbandit_env.support.arrays import whole

# Limits on `evaluate`'s estimate, which is for a policy that reaches every belief. A greedy one reaches few of them.
_CHEAP_SECONDS = 0.25
_GREEDY_SECONDS = 8.0


def data_notes(problem: Problem, truth: object) -> tuple[str, ...]:
    """Which patients' data went into the problem and the true arms, and how they were read."""
    if isinstance(truth, TrialData):
        return (*problem.notes, truth.note("The true arms are from"))
    return problem.notes


def same_rule(policy: Policy, other: Policy) -> bool:
    """Whether two policies say that they do the same thing, on the same problem."""
    return policy.describe() == other.describe() and policy.traits == other.traits and policy.problem == other.problem


def checked_policies(problem: Problem, policies: Mapping[str, Policy]) -> dict[str, Policy]:
    """The policies as a dict, if each is a `Policy` that was built for the problem's arms, pulls and accrual."""
    if not isinstance(policies, Mapping) or not policies or not all(isinstance(name, str) for name in policies):
        raise ValueError("policies must be a dict from names to policies, such as {'myopic': Myopic(problem)}")
    for name, policy in policies.items():
        if not isinstance(policy, Policy):
            raise ValueError(
                f"policy {name!r} is {policy!r:.80}; give an instance of a Policy, such as Myopic(problem), "
                "or wrap a trained model in Agent(model, problem)"
            )
        require_fit(problem, policy)
    return dict(policies)


def _lined_up(
    problem: Problem, policies: Mapping[str, Policy] | Sequence[str] | None, control: int
) -> dict[str, Policy]:
    if policies is None:
        return lineup(problem)
    if policies and isinstance(policies, list | tuple) and all(isinstance(name, str) for name in policies):
        return checked_policies(problem, lineup(problem, policies, control=control))
    return checked_policies(problem, cast(Mapping[str, Policy], policies))


def _with_baseline(policies: dict[str, Policy], name: str, baseline: Policy) -> tuple[dict[str, Policy], int]:
    """The policies, followed by the baseline unless it is among them, and its place."""
    for place, policy in enumerate(policies.values()):
        if same_rule(policy, baseline):
            return policies, place
    while name in policies:
        name += " (baseline)"
    return policies | {name: baseline}, len(policies)


def _exact_value(problem: Problem, policy: Policy, optimum: Optimum | None) -> tuple[float, float]:
    """A policy's value and its error, or NaN where summing is impossible or slow."""
    if optimum and policy.traits.optimal and policy.problem == problem:
        return optimum.value, optimum.error
    seconds = _GREEDY_SECONDS if policy.traits.greedy else _CHEAP_SECONDS
    with lending(policy, np.random.default_rng(0)) as rng:
        before = rng.bit_generator.state
        try:
            found = evaluate(problem, policy, max_seconds=seconds, progress=False)
        except ValueError:
            return math.nan, math.nan
        # Probabilities that were themselves drawn at random give no exact value.
        return (found.value, found.error) if rng.bit_generator.state == before else (math.nan, math.nan)


def _exact_values(problem: Problem, policies: list[Policy], optimum: Optimum | None) -> list[tuple[float, float]]:
    found = []
    with bars.progress("Summing exact values", len(policies)) as work:
        for policy in policies:
            with work.part(1):
                found.append(_exact_value(problem, policy, optimum))
    return found


def _differences(names: list[str], shown: int, pairs: Moments) -> pd.DataFrame:
    """The first `shown` policies, each against each of the others."""
    upper = np.triu_indices(len(names), 1)
    mean = np.zeros((len(names), len(names)))
    se = np.zeros(mean.shape)
    mean[upper] = pairs.mean[:, 0]
    se[upper] = pairs.se[:, 0]
    wanted = np.nonzero(~np.eye(shown, dtype=bool))
    index = pd.MultiIndex.from_arrays([[names[i] for i in places] for places in wanted], names=["policy", "against"])
    return pd.DataFrame({"difference": (mean - mean.T)[wanted], "difference_se": (se + se.T)[wanted]}, index)


def _table(job: Job, names: list[str], totals: dict[str, Any]) -> pd.DataFrame:
    columns = totals["table"].columns(*FIGURES)
    if job.bracket:
        columns |= totals["bracket"].columns("gap_low", "gap_high")
        # No policy beats the optimum, so an estimate below 0 is noise, and 0 is nearer the truth.
        columns["gap_high"] = np.maximum(columns["gap_high"], 0.0)
        columns["gap_high_se"] = job.bracket.high_se(columns["gap_high_se"])
    return pd.DataFrame(columns, pd.Index(names, name="policy"))


def _strata(problem: Problem, names: list[str], shown: int, totals: dict[str, Any]) -> pd.DataFrame | None:
    if problem.contexts is None:
        return None
    levels = [names, problem.contexts.strata_labels, problem.labels]
    index = pd.MultiIndex.from_product(levels, names=["policy", "stratum", "arm"])
    table = pd.DataFrame(totals["strata"].columns("patients", "regret"), index)
    return table.iloc[: len(table) * shown // len(names)]


def _play(job: Job, episodes: int, workers: int | None, client: Any) -> dict[str, Any]:
    """The sum of every block's tallies."""
    totals: dict[str, Any] = {}
    with bars.progress(f"Playing {episodes:,} episodes", episodes * len(job.policies)) as advance:
        # A cluster's workers cannot call back, so there a block counts once it is whole.
        work = replace(job, on_played=advance) if client is None else job
        for tallies in in_order(work, spans(job.problem, episodes), workers, client):
            totals = {key: totals[key] + tally for key, tally in tallies.items()} if totals else tallies
            if client is not None:
                advance(float(tallies["table"].count[:, PAYOFF].sum()))
    return totals


def _withhold_intervals(result: Comparison) -> None:
    """Blank the standard error of every figure that has the payoffs' heavy tail."""
    result.table["payoff_se"] = np.nan
    if result.operating:
        # Under fixed true arms a regret is bounded, and so is the difference of two.
        return
    result.table[result.table.columns.intersection(["gap_se", "gap_low_se", "gap_high_se", "regret_se"])] = np.nan
    result.differences["difference_se"] = np.nan
    result.over_time["regret_se"] = np.nan


def compare(
    problem: ProblemLike,
    policies: Mapping[str, Policy] | Sequence[str] | None = None,
    episodes: int | None = None,
    seed: int = 0,
    truth: Truth = None,
    *,
    exact: bool = False,
    gaps: bool = True,
    alpha: float | None = None,
    control: str | int | None = None,
    protocol: Protocol | Mapping[str, Any] | None = None,
    workers: int | None = None,
    scheduler: Any = None,
    progress: bool = True,
) -> Comparison:
    """Play every policy on the same episodes. The same seed gives the same result on any number of workers.

    Args:
        problem: A `Problem`, or anything that `Problem.load` takes.
        policies: A dict from names to policies, or a list of names; by default the usual ones that suit the problem.
        episodes: For each policy; by default 100,000, or fewer where an episode is slow.
        seed: It supplies the true arms, the outcomes and every policy's randomness.
        truth: Fixed true arms instead of arms drawn from the priors: a distribution for each, a trial's data, or a
            dict from the numbers of patients to the arms from then on. There is then no gap, and the result has
            operating characteristics.
        exact: Add the columns `exact` and `exact_error`: each policy's value by summation, where that is cheap.
        gaps: Whether to solve the problem, or to bracket its optimum where the solver does not reach.
        alpha: Under fixed true arms, the one-sided type I error, in place of the protocol's 0.025.
        control: Likewise the control arm's label or number, in place of the first arm.
        protocol: What power and type I error follow: a `Protocol` or its dict. By default it is the problem file's or,
            without one, a calibrated log-rank test of each arm against control when all follow-up has ended.
        workers: Threads on this machine; by default one for each core.
        scheduler: The address of a Dask scheduler, or a `distributed.Client`, to run on instead.
        progress: Whether long work shows a progress bar.

    Returns:
        The tables, which print as a summary and save as a report.

    Raises:
        ValueError: If a policy was built for another number of arms or pulls, or the truth does not suit the priors.

    Example:
        >>> from bsbandit_env.policies import Myopic
        >>> problem = Problem.named("trial", horizon=5)
        >>> result = compare(problem, {"myopic": Myopic(problem)}, episodes=2000, exact=True)
        >>> print(f"{result.optimum:.4f} {result.table.loc['myopic', 'exact']:.4f}")
        13.5748 13.4145
    """
    source = problem
    problem = Problem.load(source)
    seed = whole("seed", seed, 0)
    protocol = protocol_for(source, protocol, alpha=alpha, control=control)
    control = control_of(problem, protocol.control)
    fixed = fixed_truth(problem, truth)
    tails = Tails(problem, fixed)
    calibrated = fixed is not None and protocol.calibrate
    episodes = episodes_for(problem, tails, calibrated) if episodes is None else whole("episodes", episodes, 2)
    count = len(policies) if policies and isinstance(policies, Mapping | list | tuple) else USUAL_POLICIES
    stages = Stages.of(problem, episodes, count, gaps=gaps, fixed=fixed is not None, calibrate=calibrated)
    with connected(workers, scheduler) as client, bars.progress(None, sum(stages), progress) as work:
        with work.part(stages.solving):
            given = _lined_up(problem, policies, control)
            optimum = reference_for(problem) if gaps and not fixed else None
        with work.part(stages.bounding):
            bracket = bracket_for(problem, seed, episodes) if gaps and not fixed and not optimum else None
        examiner = Examiner(Plan(problem, protocol), fixed) if fixed else None
        played = given
        baseline = 0
        if bracket:
            played, baseline = _with_baseline(given, "planner", bracket.planner)
        elif examiner:
            played, baseline = _with_baseline(given, "equal-randomisation", EqualRandomisation(problem))
            with work.part(stages.calibrating):
                examiner.calibrate(Simulator(seed, workers, client, progress), list(played.values()), episodes)
        job = Job(problem, list(played.values()), seed, optimum, bracket, examiner, baseline)
        with work.part(stages.playing):
            totals = _play(job, episodes, workers, client)
        summed = _exact_values(problem, list(given.values()), optimum) if exact and not fixed else None

    names = list(played)
    shown = len(given)
    table = _table(job, names, totals).iloc[:shown].copy()
    if summed:
        table[["exact", "exact_error"]] = summed
    over_time, allocation = courses(problem, names[:shown], totals["stretches"][:shown], episodes)
    result = Comparison(
        problem=problem,
        policies=given,
        episodes=episodes,
        seed=seed,
        table=table,
        differences=_differences(names, shown, totals["pairs"]),
        over_time=over_time,
        allocation=allocation,
        optimum=optimum.value if optimum else None,
        optimum_error=optimum.error if optimum else None,
        bound=bracket.bound if bracket else None,
        operating=examiner.report(totals, names, baseline, tails) if examiner else None,
        notes=data_notes(problem, truth),
        strata=_strata(problem, names, shown, totals),
    )
    if not tails.allow_intervals(episodes):
        _withhold_intervals(result)
    return result
