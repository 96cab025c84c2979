"""Trying a trial's design: each policy under each truth, with bounds that hold the type I error."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import pandas as pd

from bsbandit_env.benchmarks.comparison.run import checked_policies
from bsbandit_env.benchmarks.harness.workers import connected
from bsbandit_env.benchmarks.protocols.files import NULL, StatedTruth, Truths, read_design, stated_truths
from bsbandit_env.benchmarks.protocols.plan import Plan
from bsbandit_env.benchmarks.protocols.protocol import Protocol
from bsbandit_env.benchmarks.protocols.simulator import (
    EPISODES,
    Calibration,
    Case,
    Simulator,
    calibrating_cost,
    playing_cost,
)
from bsbandit_env.benchmarks.protocols.truths import TrueArms
from bsbandit_env.benchmarks.trials import tables
from bsbandit_env.benchmarks.trials.drift import drift_table
from bsbandit_env.benchmarks.trials.result import TrialDesign
from bsbandit_env.benchmarks.trials.sizing import USUAL_TRIES, Sizer
from bsbandit_env.policies.base import Policy
from bsbandit_env.policies.registry import lineup
from bsbandit_env.problems.problem import Problem, ProblemLike
from bsbandit_env.problems.trial_data import TrialData
from bsbandit_env.support import progress as bars
from bsbandit_env.support.arrays import probability, whole

USUAL_POLICIES = ("permuted-blocks", "thall-wathen", "control-share(thompson(power=0.5))", "planner")

_Build: TypeAlias = Callable[[Problem], Mapping[str, Policy]]


def _builder(policies: Iterable[str] | Mapping[str, Policy] | _Build | None, control: int) -> _Build:
    if isinstance(policies, Mapping):
        return lambda problem: policies
    if callable(policies):
        return policies
    names = [policies] if isinstance(policies, str) else list(policies or USUAL_POLICIES)
    if not all(isinstance(name, str) for name in names):
        raise ValueError(
            "policies must be a list of names, such as ['permuted-blocks'], or a dict from names to policies"
        )
    return partial(lineup, names=names, control=control)


def at_own_accrual(problem: Problem, data: TrialData) -> Problem:
    """The problem with patients who enter as the data's did, if those have dates. It reads its data as before."""
    own = data.accrual(problem.unit)
    if own is None:
        return problem
    accrual = own if problem.accrual is None else replace(problem.accrual, rate=own.rate, spacing=own.spacing)
    note = "Patients enter at the pace at which those in the data did."
    return problem.replace(accrual=accrual, name=problem.name, notes=(*problem.notes, note))


def _true_arms(plan: Plan, stated: list[StatedTruth]) -> dict[str, TrueArms]:
    """The truths that were stated, and then the null."""
    if not stated:
        raise ValueError(
            "truths is missing; add a [[truths]] table with arms = [{ median = 12 }, { median = 17 }], or give them "
            "with --truth, --truth-data or truths="
        )
    truths = {one.name: one.under(plan) for one in stated}
    try:
        null = truths[stated[0].name].null()
    except ValueError as error:
        raise ValueError(
            f"there can be no null, in which every arm is the control of {stated[0].key}: {error}; give every arm a "
            "prior that allows the control's times"
        ) from None
    own = truths.pop(NULL, null)
    if own.trend != 1 or not own.all_like(null.fixed.arms[0]):
        key = next(one.key for one in stated if one.name == NULL)
        raise ValueError(f"{key}.name is 'null', which is the first truth's control in every arm; use another name")
    return truths | {NULL: null}


def _sized_truth(truths: Mapping[str, TrueArms], target: Any, alpha: float, policies: Any) -> str:
    """The name of the truth under which the number of patients is found."""
    if not alpha < probability("target_power", target) < 1:
        raise ValueError(f"target_power is {target:g}; use a power above alpha and below 1, such as 0.8")
    if isinstance(policies, Mapping):
        raise ValueError(
            "target_power tries several numbers of patients, and a policy is built for one; give a list of names, or "
            "a function from a problem to a dict of policies"
        )
    for name, truth in truths.items():
        if truth.better.any():
            return name
    raise ValueError("target_power needs a truth in which some arm is better than control")


def design(
    problem: ProblemLike,
    policies: Iterable[str] | Mapping[str, Policy] | _Build | None = None,
    episodes: int = EPISODES,
    seed: int = 0,
    *,
    truths: "Truths | None" = None,
    protocol: Protocol | Mapping[str, Any] | None = None,
    target_power: float | None = None,
    own_accrual: bool = True,
    workers: int | None = None,
    scheduler: Any = None,
    progress: bool = True,
) -> TrialDesign:
    """Play each policy under each truth and under the null, in trials that follow a protocol.

    Power is the chance of declaring a truly better arm better than control, and a type I error is declaring any other
    arm so. In the truth "null", every arm is the first truth's control. The same seed gives the same result on any
    number of workers.

    Args:
        problem: A problem file, which may state the protocol and the truths, or else what `Problem.load` takes.
        policies: Names, a dict from names to policies, or a function from a problem to such a dict. By default
            permuted blocks, within strata if the problem has contexts, and three adaptive rules.
        episodes: The trials for each policy and truth.
        seed: It supplies the patients and every policy's randomness.
        truths: In place of the file's: a list of dicts with the keys of `[[truths]]`, a dict from names to lists of
            true arms, or a trial's data.
        protocol: In place of the file's: a `Protocol`, or the dict of its arguments.
        target_power: Also find the number of patients that gives each policy this power, under the first truth in
            which an arm is better than control.
        own_accrual: Whether patients enter as they did in the first truth, if that is a trial's data with dates.
        workers: Threads on this machine; by default one for each core.
        scheduler: The address of a Dask scheduler, or a `distributed.Client`, to run on instead.
        progress: Whether long work shows its progress.

    Returns:
        The tables, which print as a summary and save as a report.

    Raises:
        ValueError: If the protocol, a truth or a policy does not suit the problem. The message names the key.

    Example:
        >>> found = design("bernoulli", ["permuted-blocks"], 2000, truths={"hoped for": [0.3, 0.7]})
        >>> round(found.table.loc[("hoped for", "permuted-blocks"), "power"], 1).item()
        0.9
    """
    source = problem
    problem = Problem.load(source)
    in_file = read_design(source)
    stated = in_file.truths if truths is None else stated_truths(truths)
    if own_accrual and stated and isinstance(stated[0].arms, TrialData):
        problem = at_own_accrual(problem, stated[0].arms)
    if problem.change:
        raise ValueError(
            "a design tests arms that stay as they are, and this problem's change; leave out change, and give a truth "
            "a trend to see what drift does"
        )
    plan = Plan(problem, in_file.protocol if protocol is None else protocol)
    episodes = whole("episodes", episodes, 2)
    seed = whole("seed", seed, 0)
    true_arms = _true_arms(plan, stated)
    alpha = plan.protocol.alpha
    sized = None if target_power is None else _sized_truth(true_arms, target_power, alpha, policies)
    build = _builder(policies, plan.control)
    given = checked_policies(problem, build(problem))
    null = true_arms[NULL]
    trends = sorted({truth.trend for truth in true_arms.values()} - {1.0}) if problem.horizon >= 4 else []

    calibrating = calibrating_cost(given.values(), plan.protocol, episodes)
    one_truth = playing_cost(given.values(), episodes)
    playing = one_truth * len(true_arms)
    drifting = calibrating + 2 * len(trends) * one_truth if trends else 0.0
    sizing = USUAL_TRIES * (calibrating + one_truth) if sized else 0.0
    total = calibrating + playing + drifting + sizing
    with connected(workers, scheduler) as client, bars.progress("Trying the design", total, progress) as work:
        simulator = Simulator(seed, workers, client, progress)
        calibrations: dict[str, Calibration] = {}
        if plan.protocol.calibrate:
            with work.part(calibrating):
                calibrations = dict(zip(given, simulator.calibrate(list(given.values()), null, episodes), strict=True))
        shifts = {name: calibrations[name].shift if calibrations else 0.0 for name in given}
        cases = {
            (truth, name): Case(policy, arms, shifts[name])
            for truth, arms in true_arms.items()
            for name, policy in given.items()
        }
        checks = {
            name: Case(given[name], TrueArms(plan, null.fixed, hazard=found.hazard), found.shift)
            for name, found in calibrations.items()
            if found.hazard != 1
        }
        with work.part(playing):
            played = simulator.run([*cases.values(), *checks.values()], episodes)
        tallies = dict(zip(cases, played, strict=False))
        hardest = dict(zip(checks, played[len(cases) :], strict=True))
        drift = None
        if trends:
            with work.part(drifting):
                drift = drift_table(simulator, null, trends, given, calibrations, episodes)
        sizes = None
        if sized is not None and target_power is not None:
            sizer = Sizer(simulator, true_arms[sized], target_power, episodes)
            rows = {}
            for name, policy in given.items():
                with work.part(sizing * playing_cost([policy], episodes) / one_truth):
                    rows[sized, name] = sizer.size(partial(_one_of, build, name), shifts[name])
            sizes = pd.DataFrame(rows.values(), pd.MultiIndex.from_tuples(rows, names=["truth", "policy"]))

    data = (one.arms.note(f"The truth {one.name!r} is from") for one in stated if isinstance(one.arms, TrialData))
    return TrialDesign(
        plan=plan,
        truths=true_arms,
        policies=given,
        episodes=episodes,
        seed=seed,
        table=tables.overall(plan, tallies, calibrations),
        arms=tables.by_arm(plan, tallies, true_arms),
        looks=tables.by_look(plan, tallies),
        errors=tables.errors(alpha, {name: tallies[NULL, name] for name in given}, hardest, calibrations),
        spread={case: tally.sizes for case, tally in tallies.items()},
        drift=drift,
        target_power=target_power,
        sizes=sizes,
        notes=(*problem.notes, *data),
        strata=tables.by_stratum(plan, tallies, true_arms),
    )


def _one_of(build: _Build, name: str, problem: Problem) -> Policy:
    return build(problem)[name]
