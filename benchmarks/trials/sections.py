"""What the report of a design says after its summary. A section that does not apply is left out."""

import math
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from bsbandit_env.benchmarks.comparison.bands import survival_bands
from bsbandit_env.benchmarks.comparison.sections import data_sections
from bsbandit_env.benchmarks.protocols.files import NULL
from bsbandit_env.benchmarks.protocols.tally import few_share
from bsbandit_env.benchmarks.report import wording
from bsbandit_env.benchmarks.report.outline import Z95, Picture, Section, Table, estimates
from bsbandit_env.benchmarks.trials import summary, words
from bsbandit_env.benchmarks.trials.error_sections import looks_and_bounds, type_1_error, under_drift
from bsbandit_env.benchmarks.trials.layout import by_truth, only_where, with_index, written_bounds
from bsbandit_env.benchmarks.trials.summary import flagged, shares

if TYPE_CHECKING:
    from bsbandit_env.benchmarks.trials.result import TrialDesign


def _main_figures(result: "TrialDesign") -> Section:
    problem = result.problem
    table = result.table
    truths = [result.truths[name] for name in table.index.get_level_values("truth")]
    can_err = [truth.better.sum() < problem.n_arms - 1 for truth in truths]
    columns: dict[str, Any] = {}
    if summary.promising(result):
        columns["power"] = only_where(estimates(table, "power", percent=True), (truth.better.any() for truth in truths))
    errors = flagged(estimates(table, "type_1_error", percent=True), table["above_alpha"])
    columns["type I error"] = only_where(errors, can_err)
    columns["patients"] = estimates(table, "patients")
    columns["events"] = estimates(table, "events")
    if problem.accrual:
        columns[words.unit_of(problem)] = estimates(table, "duration")
    if not all(truth.is_null for truth in truths):
        gains = estimates(table, "time_gained", signed=True)
        columns[words.gain_title(problem)] = only_where(gains, (not truth.is_null for truth in truths))
    note = (
        "The main figures with their 95% simulation intervals. The gain is the true mean of the arm that a patient is "
        f"given, less the average of all the arms, over the patients who enter. {wording.payoff_words(problem)}"
    )
    return Section("Power, size and benefit", [note, *by_truth(table, columns)])


def _stopping(result: "TrialDesign") -> list[Section]:
    plan = result.plan
    if plan.n_looks == 1:
        return []
    looks = result.looks
    columns: dict[str, Any] = {"first success": shares(looks["rejects"])}
    if plan.has_futility:
        interim = looks.index.get_level_values("look") < plan.n_looks
        columns["stops for futility"] = only_where(shares(looks["stops_for_futility"]), interim)
    columns["ends here"] = shares(looks["stops"])
    if plan.problem.accrual:
        columns[words.unit_of(plan.problem)] = words.column(looks["date"])
    columns |= {"patients": words.column(looks["patients"]), "events": words.column(looks["events"])}
    note = (
        "The share of all trials that first declare an arm better, or that end, at each look. The time, the patients "
        f"and the events are averages over the trials that reach it. {_share_noise(result)}"
    )
    return [Section("Stopping, look by look", [note, *by_truth(looks, columns)])]


def _share_noise(result: "TrialDesign") -> str:
    return f"Simulation error moves a share by up to {100 * Z95 * 0.5 / math.sqrt(result.episodes):.1f} points."


def _arms(result: "TrialDesign") -> Section:
    from bsbandit_env.benchmarks.trials import drawing

    plan = result.plan
    problem = result.problem
    arms = result.arms
    is_new = arms.index.get_level_values("arm") != problem.labels[plan.control]
    columns: dict[str, Any] = {
        "truly better": only_where(["yes" if better else "no" for better in arms["better"]], is_new),
        "declared better": only_where(shares(arms["declared"]), is_new),
    }
    if plan.has_futility:
        columns["closed"] = only_where(shares(arms["closed"]), is_new)
    columns |= {
        "patients": words.column(arms["patients"]),
        "standard deviation": words.column(arms["patients_sd"]),
        "5th to 95th percentile": [f"{row.patients_5:,} to {row.patients_95:,}" for row in arms.itertuples()],
        f"under {words.percent(few_share(problem.n_arms))} of patients": shares(arms["few"]),
    }
    columns["no patient"] = only_where(shares(arms["untried"]), arms["untried"] > 0)
    note = (
        f"For an arm that is truly better, the share of trials that declare it so is its power. {_share_noise(result)}"
    )
    caption = "The patients who get the best arm. A curve that rises on the left is a rule that sometimes abandons it."
    pictures = [
        Picture(caption, partial(drawing.spread, result, truth, summary.best_arm(result, truth)))
        for truth in summary.promising(result)[: summary.MOST_PICTURES]
    ]
    return Section("Each arm: its power and its patients", [note, *by_truth(arms, columns)], pictures)


def _estimates(result: "TrialDesign") -> Section:
    plan = result.plan
    problem = result.problem
    arms = result.arms.drop(problem.labels[plan.control], level="arm")
    columns = {
        "true effect": words.column(arms["effect"]),
        "bias": estimates(arms, "bias", signed=True),
        "95% interval covers": estimates(arms, "coverage", percent=True),
    }
    limit = "" if plan.limit == math.inf else f" up to {words.span(problem, plan.limit)}, or"
    effect = (
        f"The effect is an arm's restricted mean time less the control's, in {words.unit_of(problem)}: the area "
        f"between their Kaplan-Meier curves{limit} as far as both are known when the trial ends. The true effect is "
        "taken to the same time."
    )
    if wording.is_binary(problem):
        effect = "The effect is an arm's share of successes less the control's."
    note = (
        f"{effect} The estimate and its interval are the usual ones, with no allowance for adapting, stopping early or "
        "drift, so this shows how far they would mislead. Trials with no patient on either arm are left out."
    )
    return Section("The estimated effect", [note, *by_truth(arms, columns)])


def _strata(result: "TrialDesign") -> list[Section]:
    if result.strata is None:
        return []
    strata = result.strata.drop(NULL, level="truth") if len(result.truths) > 1 else result.strata
    is_new = strata.index.get_level_values("arm") != result.problem.labels[result.plan.control]
    columns = {
        "true mean payoff": words.column(strata["true_mean"]),
        "patients": estimates(strata, "patients"),
        "events": words.column(strata["events"]),
        "estimated difference": only_where(estimates(strata, "difference", signed=True), is_new),
    }
    note = (
        "An arm is truly better, for power and the type I error, if it is so over all the patients. Here each stratum "
        "is shown alone. The true mean is the first patient's. The difference is the arm's restricted mean time less "
        "the control's, as far as both Kaplan-Meier curves are known, on average over the trials that have both."
    )
    return [Section("Results by stratum", [note, *by_truth(strata, columns)])]


def _sizes(result: "TrialDesign") -> list[Section]:
    if result.sizes is None or result.target_power is None:
        return []
    problem = result.problem
    truth = result.sizes.index[0][0]
    sizes = result.sizes.xs(truth)
    rows = list(sizes.itertuples())
    columns: dict[str, Any] = {
        "patients needed": [
            f"{row.horizon:,} ({row.horizon_lower:,.0f} to {row.horizon_upper:,.0f})"
            if row.reached
            else f"over {row.horizon:,}"
            for row in rows
        ],
        "power with them": estimates(sizes, "power", percent=True),
        "mean patients": words.column(sizes["patients"]),
    }
    if problem.accrual:
        columns[words.unit_of(problem)] = words.column(sizes["duration"])
    if result.plan.protocol.looks:
        columns[f"looks ({result.plan.kind})"] = [", ".join(f"{count:g}" for count in row.looks) for row in rows]
    columns["bounds"] = [", ".join(written_bounds(result.plan, row.bounds)) for row in rows]
    looks = "Looks by time stay where they are." if result.plan.kind == "times" else "Looks grow with the trial."
    calibrated = " The bounds were calibrated at each size." if result.plan.protocol.calibrate else ""
    note = (
        f"The most patients that a trial must allow for, to have a power of {words.percent(result.target_power)} if "
        f"the truth is “{truth}”. The brackets hold the sizes that the simulated power's 95% interval allows. "
        f"{looks}{calibrated} All other sections are for {problem.horizon:,} patients."
    )
    return [Section("The number of patients", [note, with_index(sizes, columns)])]


def _assumptions(result: "TrialDesign") -> list[Section]:
    from bsbandit_env.benchmarks.comparison import drawing

    problem = result.problem
    bands = survival_bands(problem)
    pictures = []
    for name, truth in list(result.truths.items())[: summary.MOST_PICTURES]:
        if not truth.is_null:
            curves = np.array([arm.survival(bands.times) for arm in truth.fixed.arms[: wording.MOST_SERIES]])
            pictures.append(Picture(f"The truth “{name}”.", partial(drawing.curves, bands, curves, problem.labels)))
    alike = "Patients are alike" if problem.contexts is None else "Patients of one context are alike"
    assumed = (
        f"{alike}, but for any drift that a truth states, and within an arm dropping out is independent of "
        "the time to the event. Every rule meets the same simulated patients."
    )
    if problem.accrual is None:
        assumed += " A trial whose outcomes take time would gain less from adapting than is shown here."
    sections = [
        Section(
            "The truths", [assumed, *wording.context_words(problem)], [] if wording.is_binary(problem) else pictures
        )
    ]
    protocol = result.plan.protocol
    uses_posterior = protocol.test == "posterior" or protocol.drop_below is not None
    if uses_posterior or any(policy.traits.reads_data for policy in result.policies.values()):
        note = (
            "Adaptive rules, and any chance of beating control, start from these beliefs. The truths do not depend on "
            "them."
        )
        caption = (
            "Each prior's mean curve, and a band that holds 90% of the curves that it allows at each time. Lines that "
            "coincide alternate their colours."
        )
        picture = Picture(caption, partial(drawing.survival, bands, bands.means, problem.labels))
        parts: list[str | Table] = [note, Table.of(words.prior_columns(problem))]
        sections.append(Section("The priors", parts, [] if wording.is_binary(problem) else [picture]))
    return sections


def printed(result: "TrialDesign") -> list[Section]:
    """The part of the report that a terminal or a notebook shows."""
    return [
        *summary.opening(result),
        *_sizes(result),
        type_1_error(result),
        *under_drift(result),
        *_strata(result),
        *data_sections(result.notes),
    ]


def report(result: "TrialDesign") -> list[Section]:
    """The whole report."""
    from bsbandit_env.benchmarks.trials import drawing

    brief, outcomes = summary.opening(result)
    errors = type_1_error(result)
    if summary.promising(result):
        brief = brief._replace(pictures=summary.pictures(result))
    rules = [f"{name}: {words.rule_words(policy.describe())}" for name, policy in result.policies.items()]
    call = f"bsbandit_env.benchmarks.design(problem, policies, {result.episodes}, {result.seed}, ...)"
    return [
        brief,
        Section("The rules", rules),
        outcomes,
        *_sizes(result),
        errors._replace(pictures=[Picture("The type I error under the null.", partial(drawing.errors, result))]),
        *under_drift(result),
        looks_and_bounds(result),
        _main_figures(result),
        *_stopping(result),
        _arms(result),
        *_strata(result),
        _estimates(result),
        *data_sections(result.notes),
        *_assumptions(result),
        wording.repeating_section(result.seed, result.command or call),
    ]
