"""The same comparison at several horizons, precisions, censoring rates or rates of accrual."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import stats

from bsbandit_env.benchmarks.comparison import sections
from bsbandit_env.benchmarks.comparison.effort import USUAL_POLICIES, Stages, usual_episodes
from bsbandit_env.benchmarks.comparison.run import compare, data_notes
from bsbandit_env.benchmarks.harness.workers import connected
from bsbandit_env.benchmarks.protocols.files import protocol_for
from bsbandit_env.benchmarks.protocols.plan import control_of
from bsbandit_env.benchmarks.report import wording
from bsbandit_env.benchmarks.report.formats import FORMAT_VERSION, Reportable, records
from bsbandit_env.benchmarks.report.outline import Picture, Section, Table, summed
from bsbandit_env.benchmarks.report.text import strict_json, timing
from bsbandit_env.distributions.accrual import Accrual
from bsbandit_env.distributions.laws import Law
from bsbandit_env.policies import Policy
from bsbandit_env.policies.registry import lineup
from bsbandit_env.problems.problem import Problem, ProblemLike
from bsbandit_env.simulation.episodes import Truth, fixed_truth
from bsbandit_env.support.arrays import nonnegative, positive, probability, whole
from bsbandit_env.support.progress import progress

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MEANINGS = {
    "horizon": "the number of patients",
    "precision": "how many patients a prior is worth",
    "censoring": "the rate of dropping out, per unit of time",
    "rate": "the number of patients who enter, per unit of time",
}


def _varied_arms(problem: Problem, arm: int | None) -> Iterable[int]:
    return range(problem.n_arms) if arm is None else [whole("arm", arm, 0, problem.n_arms - 1)]


def _weighing(arm: dict[str, Any], precision: float) -> dict[str, Any]:
    """An arm's dict with the same prior mean, scaled to have this weight at its first time."""
    if arm["prior"] == "bernoulli":
        return arm | {key: arm[key] * precision / (arm["a"] + arm["b"]) for key in ("a", "b")}
    if arm["prior"] == "discrete":
        factor = precision / next(total for total in np.add(arm["alpha"], arm["beta"]) if total)
        return arm | {key: (factor * np.array(arm[key])).tolist() for key in ("alpha", "beta")}
    key = "beta" if arm["prior"] == "homogeneous" else "precision"
    if not isinstance(arm[key], dict):
        return arm | {key: precision}
    return arm | {key: arm[key] | {"values": [precision * c / arm[key]["values"][0] for c in arm[key]["values"]]}}


def _with_precision(problem: Problem, precision: float, arm: int | None) -> Problem:
    if problem.arms.mixture is not None or problem.arms.components:
        raise ValueError("a joint prior or a mixture has no precision; sweep over the horizon instead")
    data = problem.to_dict()
    for k in _varied_arms(problem, arm):
        data["arms"][k] = _weighing(data["arms"][k], positive("precision", precision))
    # The arms alone are read back, with what makes their mean payoffs finite; all else stays as it is.
    needed = {key: data[key] for key in ("arms", "censoring", "follow_up", "payoff")}
    return problem.replace(arms=Problem.from_dict(needed | {"horizon": 1}).arms, name=problem.name)


def _dropout_law(problem: Problem, present: Law | None, rate: float) -> Any:
    """Drop-out at a constant rate, in the same kind of time as the present law or, without one, as the events."""
    if not nonnegative("the censoring rate", rate)[0]:
        return None
    discrete = present.discrete if present else _whole_times(problem)
    return stats.geom(probability("the censoring rate", rate)) if discrete else stats.expon(scale=1 / rate)


def _with_censoring(problem: Problem, rate: float, arm: int | None) -> Problem:
    present = [study.censoring for study in problem.study.by_arm]
    if arm is None and not problem.study.differs_by_arm:
        return problem.replace(censoring=_dropout_law(problem, present[0], rate), name=problem.name)
    laws = [law and law.frozen for law in present]
    for k in _varied_arms(problem, arm):
        laws[k] = _dropout_law(problem, present[k], rate)
    return problem.replace(censoring=laws, name=problem.name)


def _whole_times(problem: Problem) -> bool:
    events = [problem.model.candidates(arm, False) for arm in range(problem.n_arms)]
    return all(one.step and (one.times == np.round(one.times)).all() for one in events)


def _with_rate(problem: Problem, rate: float) -> Problem:
    """Rates that vary are scaled, so that the first is this one."""
    present = problem.accrual or Accrual(rate)
    first = present.rates[0]
    rates = {time: rate * (own / first) for time, own in present.rates.items()}
    return problem.replace(accrual=replace(present, rate=rates if len(rates) > 1 else rate), name=problem.name)


@dataclass(frozen=True, eq=False, repr=False)
class Sweep(Reportable):
    """What `sweep` found. It prints as a summary, and `save` writes it as a report, a table or a picture.

    Attributes:
        problem: The problem before anything was varied; in a sweep over the rate, at the lowest rate.
        over: What was varied.
        arm: The arm whose precision or drop-out was varied, if not every arm's was.
        seed: That of every comparison.
        table: By value and policy: the columns of each comparison's `to_frame()`, its episodes and its optimum.
        rules: What each policy does.
        remarks: What else to know of them.
        truth: The true arms, if they were fixed, and what was measured under them.
        notes: Which patients' data went into it, and how they were read.
        command: The command line that made it, if one did.
    """

    problem: Problem
    over: str
    arm: int | None
    seed: int
    table: pd.DataFrame
    rules: Mapping[str, str]
    remarks: Sequence[str]
    truth: Sequence[str | Table]
    notes: tuple[str, ...]
    command: str | None = None

    @property
    def title(self) -> str:
        whose = "" if self.arm is None else f" of {self.problem.labels[self.arm]}"
        return f"{self.problem.name or 'problem'}: a sweep over the {self.over}{whose}"

    def _timing(self) -> str:
        assumed = "Timing at the lowest rate" if self.over == "rate" else "Timing"
        return f"{assumed}: {timing(self.problem)}."

    def _panels(self) -> list[Picture]:
        from bsbandit_env.benchmarks.comparison.drawing import swept

        names = {"regret": "Regret, with 95% intervals."}
        if self.truth:
            test = "power" if self.table["power"].notna().any() else "type_1_error"
            names[test] = "The share of trials that declare an arm better than control."
        elif "gap_low" in self.table or self.table["gap"].notna().any():
            names["gap"] = "The gap to the Bayes optimum; a thick bar is a bracket, where the solver does not reach."
        return [Picture(caption, partial(swept, self.table, column)) for column, caption in names.items()]

    def plot(self) -> "Figure":
        """Regret beside the gap or, under fixed true arms, beside power or the type I error."""
        from bsbandit_env.benchmarks.report.plotting import label, panels

        pictures = self._panels()
        figure, axes = panels(1, len(pictures), (5.0, 3.9))
        for picture, one in zip(pictures, axes, strict=True):
            picture.draw(one)
        figure.suptitle(label(f"{self.title}. {self._timing()}"), wrap=True)
        return figure

    def _results(self) -> list[str | Table]:
        table = self.table
        columns = {
            self.over: [f"{value:g}" for value in table.index.get_level_values(0)],
            "policy": table.index.get_level_values(1),
            "episodes": [f"{count:,}" for count in table["episodes"]],
        }
        if table["optimum"].notna().any():
            columns["optimum"] = list(map(summed, table["optimum"], table["optimum_error"]))
        columns |= sections.figure_columns(table)
        if self.truth:
            columns |= sections.measure_columns(table)
        key = (
            f"The {self.over} is {MEANINGS[self.over]}. "
            f"Figures with ± are simulated (seed {self.seed}), with 95% intervals."
        )
        parts: list[str | Table] = [Table.of(columns, (1,)), key, self._timing()]
        parts += sections.interval_notes(table)
        if "gap_low" in table:
            parts.append(sections.BRACKET)
        return [*parts, *self.remarks, *self.truth]

    def sections(self, whole: bool) -> list[Section]:
        data = sections.data_sections(self.notes)
        if not whole:
            return [*data, Section("Results", self._results())]
        values = self.table.index.unique(0).tolist()
        call = f"bsbandit_env.benchmarks.sweep(problem, {self.over!r}, {values}, ..., seed={self.seed})"
        when = "at the lowest rate" if self.over == "rate" else "before anything is varied"
        problem = [*wording.story(self.problem), *wording.priors(self.problem)]
        return [
            Section(f"The problem, {when}", problem),
            *data,
            Section("Results", self._results(), self._panels()),
            wording.policies_section(self.rules),
            wording.repeating_section(self.seed, self.command or call),
        ]

    def to_dict(self) -> dict[str, Any]:
        data = {
            "version": FORMAT_VERSION,
            "kind": "sweep",
            "title": self.title,
            "timing": wording.timing_data(self.problem),
            "seed": self.seed,
            "over": self.over,
            "arm": self.arm,
            "command": self.command,
            "notes": self.notes,
            "table": records(self.table),
            "versions": wording.versions(),
        }
        return dict(strict_json(data))


def _stages(problem: Problem, fixed: bool, calibrate: bool, options: Mapping[str, Any]) -> Stages:
    """Those of a comparison with these options."""
    episodes = options.get("episodes")
    episodes = usual_episodes(problem, fixed and calibrate) if episodes is None else whole("episodes", episodes, 2)
    return Stages.of(
        problem, episodes, USUAL_POLICIES, gaps=options.get("gaps", True), fixed=fixed, calibrate=calibrate
    )


def sweep(
    problem: ProblemLike,
    over: str,
    values: Iterable[float],
    policies: Iterable[str] | Callable[[Problem], Mapping[str, Policy]] = (),
    *,
    arm: int | None = None,
    truth: Truth = None,
    workers: int | None = None,
    scheduler: Any = None,
    **options: Any,
) -> Sweep:
    """Compare policies at several values of one setting, with the same seed at each.

    Args:
        problem: A `Problem`, or anything that `Problem.load` takes.
        over: "horizon"; "precision", which keeps each prior's mean; "censoring", the rate of dropping out; or
            "rate", that of accrual, with Poisson arrivals if the problem has no accrual.
        values: The values to give it.
        policies: Names, or a function from a problem to a dict of policies; by default the usual ones that suit each.
        arm: The one arm whose precision or drop-out to vary; by default all.
        truth: As for `compare`.
        workers: As for `compare`.
        scheduler: As for `compare`.
        **options: The other options of `compare`, such as `episodes`, `seed` and `control`. In a sweep over the
            horizon, looks by events or patients grow in proportion to it.

    Returns:
        One table of all the comparisons.

    Raises:
        ValueError: If the problem has no such setting, or cannot take one of the values.

    Example:
        >>> found = sweep("bernoulli", "horizon", [1, 2], ["myopic"], episodes=2000)
        >>> found.table["optimum"].round(4).tolist()
        [0.5, 1.0833]
    """
    base = Problem.load(problem)
    if over not in MEANINGS:
        raise ValueError(f"a sweep cannot be over {over!r:.80}; use one of {', '.join(MEANINGS)}")
    if arm is not None and over not in ("precision", "censoring"):
        raise ValueError(f"the {over} is the same for every arm; leave arm out of a sweep over it")
    if isinstance(policies, Mapping | str):
        raise ValueError(
            "a policy is built for one problem, so give a list of names, or a function such as "
            "lambda problem: {'myopic': Myopic(problem)}"
        )
    points = np.unique(nonnegative("values", list(values) if isinstance(values, Iterable) else values)).tolist()
    if not points:
        raise ValueError(f"there are no values of the {over} to sweep over; give at least one")
    if over == "horizon":
        points = [int(value) if value.is_integer() else value for value in points]
    vary: dict[str, Callable[[Any], Problem]] = {
        "horizon": partial(Problem.load, problem),
        "precision": partial(_with_precision, base, arm=arm),
        "censoring": partial(_with_censoring, base, arm=arm),
        "rate": partial(_with_rate, base),
    }
    problems = {value: vary[over](value) for value in points}
    fixed = fixed_truth(base, truth)
    protocol = protocol_for(problem, options.pop("protocol", None), control=options.pop("control", None))
    control = control_of(base, protocol.control)
    build = policies if callable(policies) else partial(lineup, names=list(policies), control=control)
    frames = {}
    rules: dict[str, str] = {}
    remarks: dict[str, None] = {}
    seconds = {value: _stages(own, fixed is not None, protocol.calibrate, options) for value, own in problems.items()}
    showing = progress(f"Sweeping over the {over}", sum(map(sum, seconds.values())), options.get("progress", True))
    with connected(workers, scheduler) as client, showing as work:
        options |= {"truth": fixed.restated() if fixed else None, "workers": workers, "scheduler": client}
        # The largest first: if a policy refuses it, no work is lost.
        for value in reversed(points):
            own = problems[value]
            # Building the policies may solve the problem.
            with work.part(seconds[value].solving):
                built = build(own)
            with work.part(sum(seconds[value]) - seconds[value].solving):
                result = compare(own, built, protocol=protocol.resized(base.horizon, own.horizon), **options)
            optimum = {name: getattr(result, name) for name in ("optimum", "optimum_error")}
            frame = result.to_frame().set_index("policy").assign(episodes=result.episodes, **optimum)
            frames[value] = frame.astype(dict.fromkeys(optimum, float))
            rules = result.rules | rules
            remarks |= dict.fromkeys(wording.remarks(result.policies))
            seed = result.seed
            about = sections.truth_parts(result, result.operating) if result.operating else []
            # Its policies may hold gigabytes of the solver's tables.
            del result, built
    if about and over == "censoring" and base.payoff == "observed":
        about.insert(1, f"Those mean payoffs are at the censoring rate {points[0]:g}; they change with the rate.")
    table = pd.concat({value: frames[value] for value in points}, names=[over])
    shown = problems[points[0]] if over == "rate" else base
    return Sweep(shown, over, arm, seed, table, rules, list(remarks), about, data_notes(base, truth))
