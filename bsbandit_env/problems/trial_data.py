"""A trial's patients, and the problems and true arms that they give."""

import datetime
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from bsbandit_env.arms.base import Arm
from bsbandit_env.arms.discrete import DiscreteArm
from bsbandit_env.data.columns import Columns, Condition
from bsbandit_env.data.learning import default_arguments, posterior_arguments, priors_by_arm
from bsbandit_env.data.patients import MOST_POINTS, Patients
from bsbandit_env.distributions.curves import Curve
from bsbandit_env.distributions.kaplan_meier import kaplan_meier
from bsbandit_env.models.contexts.covariates import with_strata
from bsbandit_env.models.contexts.linear import LinearContexts
from bsbandit_env.models.contexts.prior import Contexts
from bsbandit_env.problems.arguments import as_horizon, default_labels
from bsbandit_env.problems.problem import Problem, ProblemLike
from bsbandit_env.support.arrays import Floats, nearest
from bsbandit_env.support.times import snap


def read_trial(
    source: Any,
    *,
    arm: str,
    time: str | None = None,
    start: str | None = None,
    end: str | None = None,
    event_date: str | None = None,
    cutoff: str | datetime.date | None = None,
    event: Condition = None,
    censored: Condition = None,
    all_events: bool = False,
    where: Condition = None,
    id: str | None = None,
    new_arm: str | Iterable[str] | None = None,
    unit: str | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    sheet: str | None = None,
    strata: str | None = None,
    covariates: str | Iterable[str] | None = None,
) -> "TrialData":
    """Read a trial's patients, one a row.

    Args:
        source: A DataFrame, or the path of a CSV, Excel, SAS, Stata or Parquet file.
        arm: The column of each patient's arm.
        time: The column of the time to the event or to censoring. A time written as 12+ is censored.
        start: In place of `time`, the column of the date of entry.
        end: The column of the date of the event or of the last contact.
        event_date: The column of the event's date. Where it is filled it marks an event, and overrides `end`.
        cutoff: The date at which the data are read. Later entrants are left out, and whoever is still followed then
            is pending.
        event: The column and value that mark an event, as "status=1" or {"status": 1}. Other rows are censored.
        censored: The same for a censoring. Where both are given, every row must hold one of the values.
        all_events: Says that nothing is censored, so that no flag is needed.
        where: Keep only the rows with these values.
        id: The column that identifies a patient, who may then have only one row. By default USUBJID; "" for none.
        new_arm: The label of an arm that has no patient yet, or a list of them.
        unit: The unit that dates are turned into, by default days; or the one that durations are in.
        decimal: "." or ",", for a file whose times could be read with either.
        date_order: "day-first" or "month-first", for a file whose dates could be read either way.
        sheet: The name of a workbook's sheet; by default the first.
        strata: The column of each patient's stratum.
        covariates: A column, or a list of them, of what else was known of each patient at entry.

    Returns:
        The patients, in the order of their rows.

    Raises:
        ValueError: If a row cannot be read, or could be read in two ways. The message names the row and the fix.
        TooLargeError: If the table is past a limit.

    Example:
        >>> import pandas as pd
        >>> rows = [("old", "2024-01-01", "2024-01-31"), ("new", "2024-02-01", None)]
        >>> frame = pd.DataFrame(rows, columns=["arm", "entered", "died"])
        >>> data = read_trial(frame, arm="arm", start="entered", event_date="died", cutoff="2024-02-11")
        >>> data.outcomes.times.tolist(), data.entries.tolist(), data.pending.tolist()
        ([30.0, 10.0], [0.0, 31.0], [False, True])
    """
    options = {name: value for name, value in locals().items() if name != "source"}
    # Reading tables needs pandas, which is slow to import.
    from bsbandit_env.data.reader import read_patients

    return TrialData(**vars(read_patients(source, Columns(**options))))


@dataclass(frozen=True, eq=False)
class _Estimate(Curve):
    """A curve that says where it came from."""

    origin: str

    def __repr__(self) -> str:
        return self.origin


class TrialData(Patients):
    """A trial's patients, as the prior or the truth of a problem. Make it with `read_trial`.

    Attributes:
        labels: The arms' names. An arm may have no patient.
        outcomes: The arrays `arms`, `times` and `censored`. A pending patient is censored at the cutoff.
        entries: When each patient entered, counted from the first; None without dates.
        pending: Which patients were still followed at the cutoff.
        calendar: Those two, the date `first_entry`, and the time `now` of the cutoff; None without dates.
        unit: That of the times, if it is known.
        notes: How the rows were read.
        name: The file's.
        strata: Each patient's stratum, or None.
        covariates: The values in each column of covariates.
    """

    def problem(
        self,
        discounts: int | ArrayLike,
        follow_up: float | None = None,
        *,
        better: str = "longer",
        sample_size: float | None = None,
        median: float | None = None,
        dropout_rate: float | None = None,
        as_prior: bool = True,
    ) -> Problem:
        """The problem of allocating more patients like these, paid by their restricted lifetimes.

        Every arm starts from one weak Dirichlet prior on `grid`.

        Args:
            discounts: The number of patients, or a discount for each.
            follow_up: The time at which means are restricted; the method `follow_up` gives the default.
            better: "longer" or "shorter".
            sample_size: How many patients the prior is worth; by default 1.25, or 1 with a `median`.
            median: That of an exponential base. The default base is a Weibull law that is scaled to the data.
            dropout_rate: New patients' drop-outs for each unit of time at risk. By default it is the data's, where a
                cutoff tells drop-outs from pending patients, and else 0.
            as_prior: Whether the arms have learnt from the data. Use False where the data are to be the truth.

        Raises:
            ValueError: If the data have only one arm.
        """
        arguments = default_arguments(
            self, follow_up, sample_size=sample_size, median=median, dropout_rate=dropout_rate, as_prior=as_prior
        )
        weights = np.ones(as_horizon(discounts)) if np.ndim(discounts) == 0 else discounts
        return Problem(discounts=weights, better=better, **arguments)

    def contexts(self, sd: float = 0.5, interactions: bool = True) -> LinearContexts:
        """The patients as the contexts of a problem, in the order of their rows. The stratum is a covariate too.

        Args:
            sd: With `interactions`, as for `Contexts.linear`.

        Raises:
            ValueError: If the data were read with no strata and no covariates, or one of those is constant.
        """
        if self.strata is None and not self.covariates:
            raise ValueError("the data say nothing of how patients differ; read them with strata or covariates")
        return Contexts.linear(with_strata(self.covariates, self.strata), sd, interactions, strata=self.strata)

    def matching(self, problem: Problem) -> Self:
        """The data in a problem's unit of time and with its arms, matched by label or, if it has none, in order.

        Raises:
            ValueError: If the data have patients on an arm that the problem lacks.
        """
        labels = None if problem.labels == default_labels(problem.n_arms) else problem.labels
        if labels is None and set(self.labels) <= set(problem.labels):
            labels = problem.labels
        return self.in_unit(problem.unit).with_arms(labels, problem.n_arms)

    def update(self, problem: ProblemLike) -> Problem:
        """A problem with priors of your own, after its arms have learnt from the data. Its horizon stays.

        An arm with no patient keeps its prior, and a pending patient counts as censored.

        Raises:
            ValueError: If the arms do not match, or a prior rules out an event in the data.
        """
        problem = Problem.load(problem)
        if problem.contexts is not None:
            raise ValueError(
                "where patients differ, what data teach is not a prior that a problem can hold; use advise with strata "
                "or covariates, or problem.beliefs(history=..., contexts=...)"
            )
        changes = posterior_arguments(self.matching(problem), problem.arms, problem.study.limit)
        changes["notes"] = (*problem.notes, *changes["notes"])
        return problem.replace(name=problem.name, **changes)

    def truth(self, problem: ProblemLike) -> list[Curve]:
        """Each arm's Kaplan-Meier curve, as fixed true arms for `problem`.

        An event between two points of a discrete prior moves to the nearer one; the curve's `repr` gives the effect.

        Raises:
            ValueError: If the arms do not match, or an arm's data end before the problem stops paying.
        """
        problem = Problem.load(problem)
        data = self.matching(problem)
        return [_true_arm(data, k, own, problem.study.limit) for k, own in enumerate(priors_by_arm(problem.arms))]


def _true_arm(data: Patients, k: int, priors: Sequence[Arm[Any]], limit: float) -> Curve:
    label = data.labels[k]
    times, censored = data.arm(k)
    if not times.size:
        raise ValueError(f"the data have no patient on {label!r}, so they give no truth for it")
    marks = np.array([limit] if np.isfinite(limit) else [])
    times, _ = snap(times, marks)
    end = snap([data.known_until(k)], marks)[0][0]
    if end < limit:
        raise ValueError(
            f"the data on {label!r} end at {end:g} with patients still at risk, so they give no truth after that; "
            "set follow_up no later, with the payoff 'restricted' or 'observed'"
        )
    events, levels = kaplan_meier(times, censored)
    levels = levels[events <= limit]
    events = events[events <= limit]
    moved = _onto_support(priors, events)
    curve = Curve.steps(moved, levels)
    origin = f"Kaplan-Meier curve of the {times.size:,} patients on {label!r}"
    if (moved != events).any():
        change = curve.mean(limit) - Curve.steps(events, levels).mean(limit)
        origin += f", moved to the prior's grid, which changes its mean by {change:+.2g}"
    return _Estimate(curve.times, curve.levels, origin)


def _onto_support(priors: Sequence[Arm[Any]], times: Floats) -> Floats:
    """Times among the points of an arm's discrete priors, moved onto them. Those well outside stay, to be refused."""
    if not (priors and times.size and all(prior.discrete for prior in priors)):
        return times
    tables = [cast(DiscreteArm, prior).hazards(prior.process.count_to(times[-1]) + MOST_POINTS) for prior in priors]
    grid = np.unique(np.concatenate([table.times for table in tables]))
    if grid.size < 2:
        return times
    among = (times >= grid[0] - np.diff(grid).max()) & (times <= grid[-1])
    return np.where(among, nearest(grid, times), times)
