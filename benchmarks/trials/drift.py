"""What a trend over time does to the type I error, and what stratifying the test by period repairs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from bsbandit_env.benchmarks.harness.shares import error_columns
from bsbandit_env.benchmarks.protocols.plan import Plan
from bsbandit_env.benchmarks.protocols.simulator import Calibration, Case, Simulator, calibrating_cost, playing_cost
from bsbandit_env.benchmarks.protocols.truths import TrueArms
from bsbandit_env.benchmarks.trials import tables
from bsbandit_env.policies.base import Policy
from bsbandit_env.support.progress import progress

_PATIENTS_A_PERIOD = 15
_MOST_PERIODS = 10


def periods_for(plan: Plan) -> int:
    """The protocol's own periods or, if it has none, up to 10 of at least 15 patients."""
    if plan.protocol.periods > 1:
        return plan.protocol.periods
    return min(max(plan.problem.horizon // _PATIENTS_A_PERIOD, 2), _MOST_PERIODS)


def _other_plan(plan: Plan) -> Plan:
    """The plan without its stratification, or with one if it has none."""
    protocol = plan.protocol
    if protocol.periods > 1:
        return Plan(plan.problem, replace(protocol, periods=1))
    if protocol.test == "posterior":
        # The posterior has no strata, so the log-rank test stands in, with the same bounds as z values.
        futility = None if protocol.futility is None else plan.futility[:-1].tolist()
        bounds = plan.bounds.tolist()
        protocol = replace(protocol, test="log-rank", spending=None, information=None, bounds=bounds, futility=futility)
    return Plan(plan.problem, replace(protocol, periods=periods_for(plan)))


def drift_table(
    simulator: Simulator,
    null: TrueArms,
    trends: Sequence[float],
    policies: Mapping[str, Policy],
    calibrations: Mapping[str, Calibration],
    episodes: int,
) -> pd.DataFrame:
    """The error under the null with each trend, by a test that is stratified by period and by one that is not.

    Args:
        simulator: What runs the trials.
        null: The null without a trend, under which each test is calibrated if the protocol says so.
        trends: The last patient's hazard over the first's.
        policies: The policies, by name.
        calibrations: Those of the protocol's own test, by policy.
        episodes: The trials for each figure.

    Returns:
        A row for each trend and policy.
    """
    plan = null.plan
    other = TrueArms(_other_plan(plan), null.fixed)
    rules = list(policies.values())
    names = ("stratified", "unstratified") if plan.protocol.periods > 1 else ("unstratified", "stratified")
    index = pd.MultiIndex.from_product([trends, list(policies)], names=["trend", "policy"])
    calibrating = calibrating_cost(rules, plan.protocol, episodes)
    playing = len(trends) * playing_cost(rules, episodes)
    recalibrated = {}
    columns: dict[str, Any] = {}
    with progress(None, calibrating + 2 * playing) as work:
        if calibrations:
            with work.part(calibrating):
                recalibrated = dict(zip(policies, simulator.calibrate(rules, other, episodes), strict=True))
        for column, base, found in zip(names, (null, other), (calibrations, recalibrated), strict=True):
            truths = {trend: TrueArms(base.plan, null.fixed, trend) for trend in trends}
            cases = [Case(policies[name], truths[trend], found[name].shift if found else 0.0) for trend, name in index]
            with work.part(playing):
                errors = list(map(tables.error_of, simulator.run(cases, episodes)))
            above = [
                tables.excessive(error, episodes, plan.protocol.alpha, found.get(name))
                for error, (_, name) in zip(errors, index, strict=True)
            ]
            columns |= error_columns(column, errors, episodes) | {f"{column}_above_alpha": above}
    return pd.DataFrame(columns, index)
