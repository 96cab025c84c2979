"""Problems, policies and runs in plain words."""

import platform
from collections import defaultdict
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

import numpy as np

from bsbandit_env import __version__
from bsbandit_env.benchmarks.report.outline import Code, Section, Table, rounded
from bsbandit_env.distributions.laws import Law
from bsbandit_env.models.changing.model import INTERVALS, MERGING_ERROR, changing_model
from bsbandit_env.models.contexts.model import INTERVALS as CONTEXT_INTERVALS
from bsbandit_env.models.contexts.model import context_model
from bsbandit_env.models.contexts.prior import AnyContexts
from bsbandit_env.models.posterior import MEAN, SD
from bsbandit_env.policies import Policy
from bsbandit_env.problems.problem import Problem

MOST_SERIES = 12  # arms or policies in one picture
_MOST_POINTS = 10  # of a joint prior, in a table


def _weights(problem: Problem) -> str:
    given = problem.discounts
    if np.all(given == given[0]):
        return "Every patient counts the same" + ("." if given[0] == 1 else f", with weight {given[0]:g}.")
    ratio = given[1] / given[0]
    if np.allclose(given, given[0] * ratio ** np.arange(given.size), rtol=1e-9, atol=0):
        return f"The first patient has weight {given[0]:g}, and each later one {ratio:g} times that of the one before."
    listed = [f"{weight:g}" for weight in given]
    return f"The patients' weights are {', '.join(listed if given.size < 9 else [*listed[:6], '...', listed[-1]])}."


def is_binary(problem: Problem) -> bool:
    """Whether nothing is censored, and each time is 1, a success, or 0, a failure."""
    if problem.study.drops_out or problem.follow_up is not None or problem.model.longest != 1:
        return False
    return all(np.isin(problem.model.candidates(arm, False).times, (0, 1)).all() for arm in range(problem.n_arms))


def _paid(problem: Problem) -> str:
    limit = problem.follow_up
    if problem.payoff == "observed":
        return "the time observed, up to the event or to censoring"
    if problem.payoff == "restricted" and limit is not None:
        return f"the time to the event, counted up to {limit:g}, whether or not the patient dropped out before"
    return "the whole time to the event, even the part after censoring"


def payoff_words(problem: Problem) -> str:
    """What a mean time is the mean of, for a reader who knows nothing of payoffs."""
    return "" if is_binary(problem) else f"That mean is of {_paid(problem)}."


def _payoff(problem: Problem) -> str:
    paid = _paid(problem)
    if problem.better == "longer":
        return f"Longer is better: a patient's payoff is {paid}."
    return f"Shorter is better: a patient's payoff is minus {paid}, so payoffs are negative and higher is still better."


def _dropout(problem: Problem) -> str:
    def at(law: Law | None) -> str:
        return f"at a time drawn from {law}" if law else "never"

    if not problem.study.drops_out:
        return "No patient drops out."
    laws = [study.censoring for study in problem.study.by_arm]
    if not problem.study.differs_by_arm:
        return f"Patients drop out {at(laws[0])}."
    by_arm = "; ".join(f"on {label}, {at(law)}" for label, law in zip(problem.labels, laws, strict=True))
    cost = (
        " The payoff counts it against the arm." if (problem.payoff, problem.better) == ("observed", "longer") else ""
    )
    return f"Each arm has its own drop-out: {by_arm}.{cost}"


def _censoring(problem: Problem) -> str:
    if is_binary(problem):
        return "Nothing is censored. Each time is 1, a success, or 0, a failure."
    if not problem.study.drops_out and problem.follow_up is None:
        return "Nothing is censored."
    end = "never ends" if problem.follow_up is None else f"ends at time {problem.follow_up:g}"
    return (
        f"{_dropout(problem)} Follow-up {end}. "
        "Either censors the patient: the time to the event is then only known to be longer."
    )


def _calendar(problem: Problem) -> str:
    accrual = problem.accrual
    unit = f"Times are in {problem.unit}. " if problem.unit else ""
    if accrual is None:
        return (
            f"{unit}Timing: each outcome is seen before the next patient is allocated, so a trial with slower outcomes "
            "would gain less from adapting."
        )
    per = f"a {problem.unit.removesuffix('s')}" if problem.unit else "for each unit of time"
    rates = accrual.rates
    pace = f"{rates[0]:g} {per}" + "".join(
        f", then {rate:g} from time {time:g}" for time, rate in rates.items() if time
    )
    spacing = "at even intervals" if accrual.spacing == "even" else "at random (a Poisson process)"
    if accrual.update_every:
        read = f"at the times 0, {accrual.update_every:g}, {2 * accrual.update_every:g} and so on"
    elif accrual.cohort > 1:
        read = f"before each cohort of {accrual.cohort:,} patients"
    else:
        read = "before every patient"
    lag = f", and news takes a time of {accrual.lag:g} to reach them" if accrual.lag else ""
    return (
        f"{unit}Timing: patients enter {spacing}, {pace}, while earlier ones are still being followed. The data are "
        f"read {read}{lag}. A patient whose outcome is still awaited is pending, and counts as censored at the age "
        "that the data show. Everyone is followed to the end, and payoffs and analyses use those final outcomes."
    )


def timing_data(problem: Problem) -> dict[str, Any]:
    """The timing as a result's JSON states it. The accrual is None where outcomes are immediate."""
    return {"accrual": problem.accrual and problem.accrual.to_dict(), "unit": problem.unit}


def _changes(problem: Problem) -> list[str]:
    if not problem.change:
        return []
    model = changing_model(problem.model)
    text = (
        f"Changes: under the priors, between two patients each arm, pulled or not, is drawn afresh from its prior "
        f"with the chance {problem.change:g}, unseen. A patient's lifetime comes from the arm as it was on entry."
    )
    if model.merging_error:
        text += (
            f" The posterior is a mixture over the time of each arm's last change. Past {model.components} patients on "
            f"an arm it is approximate, by under {MERGING_ERROR:.1%} of a prior standard deviation on average."
        )
    if model.grid.discretised:
        text += (
            f" The posterior of a continuous arm is approximate: it groups times into about {INTERVALS} intervals, "
            "and learns nothing from where in its interval a time fell."
        )
    return [text]


def context_accuracy(problem: Problem) -> str:
    """How near the posterior of a problem with contexts is to the true one."""
    assert problem.contexts is not None
    if not context_model(problem.model).baseline.discretised:
        return problem.contexts.accuracy
    return (
        f"A continuous arm is approximated on about {CONTEXT_INTERVALS} intervals, and nothing is learnt from where in "
        f"its interval a time fell. Given that: {problem.contexts.accuracy[0].lower()}{problem.contexts.accuracy[1:]}"
    )


def context_words(problem: Problem) -> list[str]:
    """How patients differ, if they do."""
    if problem.contexts is None:
        return []
    return [
        f"Contexts: patients differ, and each one's context is seen before the arm is chosen. There are "
        f"{problem.contexts!s:.600}. A patient with the hazard ratio r has the arm's survival curve to the power r. "
        f"{context_accuracy(problem)}"
    ]


def story(problem: Problem, truth_changes: bool = False) -> list[str]:
    """The problem and its assumptions, as paragraphs. `truth_changes` says that its fixed true arms do."""
    patients = "Patients" if problem.contexts is None else "Patients of one context"
    steady = "" if problem.change or truth_changes else " and the arms do not drift over time"
    teaches = "teaches about that arm alone" if problem.model.independent else "also teaches about the others"
    if problem.study.differs_by_arm:
        dropout = "within an arm, dropping out is independent of the time to the event."
    else:
        dropout = "dropping out is independent of the arm and of the time to the event."
    return [
        f"In each episode, one simulated trial, {problem.horizon:,} patients arrive one at a time. A policy gives each "
        f"one of {problem.n_arms} arms, which is called a pull. {_payoff(problem)} {_weights(problem)} The aim is the "
        "highest expected weighted sum, the discounted payoff.",
        _censoring(problem),
        _calendar(problem),
        *_changes(problem),
        *context_words(problem),
        f"Assumptions: {dropout} {patients} are alike{steady}. Under the priors, a pull {teaches}.",
    ]


def _components(problem: Problem) -> list[str | Table]:
    components = sorted(problem.arms.components, key=lambda component: -component.weight)
    rows = [[*rounded([weight]), *(f"{arm!s:.200}" for arm in arms)] for weight, arms in components[:_MOST_POINTS]]
    note = "Each episode draws one component of the mixture, unseen, and then every arm from that component's prior."
    if len(rows) < len(components):
        note += f" These are the {len(rows)} heaviest of {len(components):,}."
    return [note, Table(["weight", *problem.labels], rows, tuple(range(1, 1 + problem.n_arms)))]


def _hazard_ratios(problem: Problem, contexts: AnyContexts) -> list[str | Table]:
    note = (
        "Each prior and its curve are for a hazard ratio of 1. The mean payoff and its sd are averaged over contexts."
    )
    if not contexts.exact:
        return [note]
    tables = np.argsort(-contexts.weights, kind="stable")[:_MOST_POINTS]
    rows = [
        [*rounded([contexts.weights[m]]), label, *rounded(ratios)]
        for m in tables
        for label, ratios in zip(problem.labels, contexts.hazard_ratios[m], strict=True)
    ]
    note += " Each episode draws one table of hazard ratios, unseen."
    if tables.size < contexts.weights.size:
        note += f" These are the {tables.size} heaviest of {contexts.weights.size:,}."
    return [note, Table(["weight", "arm", *contexts.labels], rows, (1,))]


def priors(problem: Problem) -> list[str | Table]:
    """A table of each arm's prior, and for a joint prior one of its points or components."""
    mixture = problem.arms.mixture
    before = problem.model.prior
    columns = {
        "arm": problem.labels,
        "prior": [
            f"{arm!s:.200}" if mixture is None and not problem.arms.components else "joint" for arm in problem.arms
        ],
        "mean payoff": rounded(before[:, MEAN]),
        "its sd": rounded(before[:, SD]),
    }
    table = Table.of(columns, (0, 1))
    if problem.arms.components:
        return [table, *_components(problem)]
    if problem.contexts is not None:
        return [table, *_hazard_ratios(problem, problem.contexts)]
    if mixture is None:
        return [table]
    shown = np.argsort(-mixture.weights, kind="stable")[:_MOST_POINTS]
    rows = [rounded([mixture.weights[point], *mixture.points[point]]) for point in shown]
    note = "Each point of the joint prior gives every arm's chance of success."
    if shown.size < mixture.weights.size:
        note += f" These are the {shown.size} heaviest of {mixture.weights.size:,}."
    return [table, note, Table(["weight", *problem.labels], rows, ())]


def remarks(policies: Mapping[str, Policy]) -> list[str]:
    """A line for each remark, with the names that it is about."""
    about = defaultdict(list)
    for name, policy in policies.items():
        for remark in filter(None, (layer.remark for layer in policy.layers())):
            about[remark].append(name)
    return [f"{', '.join(names)}: {remark[0].lower()}{remark[1:]}" for remark, names in about.items()]


def versions() -> dict[str, str]:
    """Those of the package, of Python and of the libraries that the numbers depend on."""
    libraries = {name: version(name) for name in ("numpy", "scipy", "numba", "pandas")}
    return {"bsbandit-env": __version__, "python": platform.python_version(), **libraries}


def policies_section(rules: Mapping[str, str]) -> Section:
    """What each policy does, from its name to its description."""
    return Section("The policies", [f"{name}: {rule}" for name, rule in rules.items()])


def repeating_section(seed: int, command: str) -> Section:
    """The seed, the versions and the command that give the same numbers again."""
    used = ", ".join(f"{name} {number}" for name, number in versions().items())
    promise = f"Seed {seed}; {used}. With these versions, this gives the same numbers on any number of workers:"
    return Section("To repeat it", [promise, Code(command)])
