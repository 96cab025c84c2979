"""What the report of a design says of its type I error: calibration, the bounds, and drift."""

import math
from typing import TYPE_CHECKING, Any

from scipy import special

from bsbandit_env.benchmarks.protocols.files import NULL
from bsbandit_env.benchmarks.report.outline import Z95, Section, Table, estimates
from bsbandit_env.benchmarks.trials import words
from bsbandit_env.benchmarks.trials.drift import periods_for
from bsbandit_env.benchmarks.trials.layout import with_index, written_bounds
from bsbandit_env.benchmarks.trials.summary import flagged

if TYPE_CHECKING:
    from bsbandit_env.benchmarks.trials.result import TrialDesign

_SPENDING = {"obrien-fleming": "O'Brien-Fleming", "pocock": "Pocock"}


def _calibration_note(result: "TrialDesign") -> str:
    plan = result.plan
    protocol = plan.protocol
    if not protocol.calibrate:
        return "The bounds were not calibrated, and large-sample theory need not hold for an adaptive rule."
    trials = result.errors["episodes"].min()
    hazards = words.listed(f"{ratio:g}" for ratio in protocol.hazards)
    # The bounds have the noise of a quantile, and power changes with them at most as fast as a normal law does.
    z_alpha = special.ndtri(protocol.alpha)
    noise = Z95 * math.sqrt(protocol.alpha * (1 - protocol.alpha) / trials) * math.exp(z_alpha**2 / 2)
    binding = ""
    if plan.has_futility:
        binding = " Those trials close arms as the protocol says, so the error holds only if the real one does too."
        if not protocol.binding:
            binding = " Those trials close no arm for futility, so a committee may overrule that."
    return (
        f"Each rule was first simulated under the null, in at least {trials:,} trials at each of {hazards} times the "
        "control's hazard. All its bounds were then moved by one amount, the least that held the error to "
        f"{words.percent(protocol.alpha)} at every hazard.{binding} The error before calibration is from those trials, "
        "and every other figure from other ones. Intervals are for the bounds as set here: another seed would set "
        f"slightly different ones, which can move a power by about {100 * noise:.1f} points either way."
    )


def type_1_error(result: "TrialDesign") -> Section:
    """Each rule's error under the null, before and after calibration."""
    errors = result.errors
    written = estimates(errors, "type_1_error", percent=True)
    columns: dict[str, Any] = {"type I error": flagged(written, result.table.xs(NULL)["above_alpha"])}
    if result.plan.protocol.calibrate:
        uncalibrated = estimates(errors, "uncalibrated_error", percent=True)
        columns["before calibration"] = flagged(
            uncalibrated, errors["uncalibrated_error_lower"] > result.plan.protocol.alpha
        )
        if len(result.plan.protocol.hazards) > 1:
            columns["hardest hazard"] = [f"× {ratio:g}" for ratio in errors["hazard"]]  # noqa: RUF001
            columns["error there"] = flagged(estimates(errors, "hardest_error", percent=True), errors["above_alpha"])
    lead = "The share of trials that declare some arm better than control under the null, with its 95% interval."
    return Section("The type I error", [lead, with_index(errors, columns), _calibration_note(result)])


def looks_and_bounds(result: "TrialDesign") -> Section:
    """What a statistic must pass at each look."""
    plan = result.plan
    protocol = plan.protocol
    statistic = "posterior chance of beating control" if protocol.test == "posterior" else "z value"
    source = "are the protocol's own"
    if protocol.spending is not None:
        source = "are the normal law's"
        if plan.n_looks > 1:
            source = f"come from Lan and DeMets's {_SPENDING[str(protocol.spending)]} spending function"
        if plan.problem.n_arms > 2:
            source += ", with alpha shared equally between the new arms"
    notes = [f"An arm is declared better when its {statistic} is above the bound. The uncalibrated bounds {source}."]
    if plan.kind == "events":
        notes.append(
            "Events are counted over all arms. A look whose count is never reached is taken when follow-up ends."
        )
    elif plan.n_looks > 1 and protocol.spending is not None and protocol.information is None:
        notes.append("The information is the share of the events that the control's prior expects by each look.")
    if protocol.test == "posterior" or protocol.drop_below is not None:
        notes.append(
            "A chance of beating control is approximate: it comes from laws with each posterior's mean and variance, "
            "and has been within 0.02 of posterior draws where it is below 5% or above 95%."
        )
        if plan.problem.contexts is not None:
            notes.append("That chance is for all the patients together, and takes no account of their contexts.")
    notes.append("A comparison with no control patient, or no event, declares nothing.")
    rows = [["uncalibrated bound", *written_bounds(result.plan, plan.as_stated(plan.bounds))]]
    if plan.n_looks > 1 and protocol.spending is not None:
        rows.insert(0, ["information", *(f"{share:.0%}" for share in plan.information)])
    if protocol.calibrate:
        rows += [[f"bound for {name}", *written_bounds(result.plan, result.bounds(name))] for name in result.policies]
    if protocol.futility is not None:
        rows.append(["futility bound", *written_bounds(result.plan, plan.as_stated(plan.futility[:-1])), ""])
    return Section("The looks and their bounds", [" ".join(notes), Table(["look at", *words.look_names(plan)], rows)])


def under_drift(result: "TrialDesign") -> list[Section]:
    """The error under each trend, if any truth has one."""
    drift = result.drift
    if drift is None:
        return []
    plan = result.plan
    periods = periods_for(plan)
    titles = {"unstratified": "type I error, unstratified", "stratified": f"stratified by {periods} periods"}
    columns = {
        title: flagged(estimates(drift, name, percent=True), drift[f"{name}_above_alpha"])
        for name, title in titles.items()
    }
    use = (
        "The protocol is stratified."
        if plan.protocol.periods > 1
        else f"To use it, set periods = {periods} in the protocol."
    )
    if plan.protocol.test == "posterior":
        use = f"The posterior has no strata, so that column is for the log-rank test with periods = {periods}."
    note = (
        "Here every arm is the control, and the last patient's hazard is the trend times the first's. An adaptive rule "
        "treats early and late patients with different arms, so drift can pass for an effect, which calibration does "
        f"not allow for. The remedy is a test that compares patients only within periods of entry. {use}"
    )
    return [Section("Drift over time", [note, with_index(drift, columns)])]
