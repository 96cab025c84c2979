"""Which arm the next patient should get, given a trial's data so far."""

from typing import Any

import numpy as np

from bsbandit_env.benchmarks.advice.choice import Allocation, Rule, other_follow_ups
from bsbandit_env.benchmarks.advice.control import against_control
from bsbandit_env.benchmarks.advice.looks import monitor
from bsbandit_env.benchmarks.advice.result import Advice as Advice
from bsbandit_env.benchmarks.advice.setting import Defaults, Setting, under_design, without_design
from bsbandit_env.benchmarks.advice.strata import by_stratum
from bsbandit_env.benchmarks.advice.summary import draw_means, summarise
from bsbandit_env.problems.problem import ProblemLike
from bsbandit_env.problems.trial_data import TrialData, read_trial
from bsbandit_env.support import progress as bars
from bsbandit_env.support.arrays import whole
from bsbandit_env.support.limits import MAX_HORIZON

MAX_COHORT = 1000


def advise(
    source: Any,
    *,
    remaining: int | None = None,
    design: "ProblemLike | None" = None,
    policy: str | None = None,
    cohort: int | None = None,
    control: str | int | None = None,
    follow_up: float | None = None,
    better: str | None = None,
    sample_size: float | None = None,
    median: float | None = None,
    dropout_rate: float | None = None,
    seed: int = 0,
    progress: bool = True,
    **columns: Any,
) -> Advice:
    """Summarise each arm's posterior, compare it with control, and allocate the next patients.

    Args:
        source: The path of a data file, a DataFrame, or what `read_trial` returned.
        remaining: The patients still to be allocated, the next one included; by default those that the design leaves.
        design: A problem file, or what else `Problem.load` takes. It gives the priors, the follow-up, the drop-out,
            the accrual and the protocol, in place of the six arguments from `control` to `dropout_rate`.
        policy: The name of the allocation rule. By default it is the one that serves the remaining patients best.
        cohort: Draw the arms of this many next patients.
        control: The control arm's label or number; by default the arm called control or placebo, or else the first.
        follow_up: The time at which means are restricted; `TrialData.follow_up` gives the default.
        better: "longer", the default, or "shorter" for times to recovery or job lengths.
        sample_size: How many patients the prior of each arm is worth; by default 1.25, or 1 with a `median`.
        median: That of an exponential prior, in place of the default one.
        dropout_rate: New patients' drop-outs for each unit of time at risk; see `TrialData.problem`.
        seed: For the assignments and the posterior draws.
        progress: Whether long work shows its progress.
        **columns: `arm`, `time`, `event` and the other arguments of `read_trial`. With `strata`, each stratum gets
            its own allocation, and its own `cohort`.

    Returns:
        The allocation, the tables, what the protocol says, and notes on what was assumed.

    Raises:
        ValueError: If the data cannot be read, the design or the policy does not suit them, or an option is out of
            range or contradicts the design.

    Example:
        >>> import pandas as pd
        >>> frame = pd.DataFrame({"arm": ["old"] * 3 + ["new"] * 3, "weeks": ["1", "2", "3", "3", "4+", "4+"]})
        >>> advice = advise(frame, arm="arm", time="weeks", follow_up=4, remaining=3)
        >>> advice.next_arm, advice.table["kaplan_meier"].round(2).to_dict()
        ('new', {'new': 3.67, 'old': 2.0})
        >>> blocks = advise(frame, arm="arm", time="weeks", remaining=30, policy="permuted-blocks(block=2)", cohort=4)
        >>> blocks.table["allocation"].tolist(), sorted(blocks.assignments)
        ([0.5, 0.5], ['new', 'new', 'old', 'old'])
    """
    remaining = None if remaining is None else whole("remaining", remaining, 1, MAX_HORIZON)
    cohort = None if cohort is None else whole("cohort", cohort, 1, MAX_COHORT)
    seed = whole("seed", seed, 0)
    if isinstance(source, TrialData) and columns:
        raise ValueError(f"the data are already read, so leave out {', '.join(columns)}")
    given = Defaults(follow_up, better, sample_size, median, dropout_rate, control)
    # Each stage that can be slow has a bar of its own.
    with bars.progress(None, 0, progress):
        data = source if isinstance(source, TrialData) else read_trial(source, **columns)
        return _advice(_setting(data, design, remaining, given), policy, cohort, seed)


def _setting(data: TrialData, design: "ProblemLike | None", remaining: int | None, given: Defaults) -> Setting:
    if data.covariates:
        raise ValueError(
            "advice is for the next patient of each stratum; leave out covariates, or group them as strata"
        )
    if design is not None:
        return under_design(data, design, remaining, given)
    if remaining is None:
        raise ValueError("give the patients still to be allocated with remaining (--remaining), or a design (--design)")
    return without_design(data, remaining, given)


def _under_other_follow_ups(setting: Setting, policy: str | None) -> dict[float, tuple[str, ...]]:
    """The arms that the rule favours under some other follow-ups, if the data chose this one and there is no design."""
    data = setting.data
    if setting.given is None or not setting.limit_is_default or len(data.labels) == 1 or data.strata is not None:
        return {}
    favoured = {}
    for time in other_follow_ups(data, setting.limit):
        other = without_design(data, setting.remaining, setting.given._replace(follow_up=time))
        favoured[time] = Rule(other, policy).allocation().favoured(data.labels)
    return favoured


def _advice(setting: Setting, policy: str | None, cohort: int | None, seed: int) -> Advice:
    if cohort and cohort > setting.remaining:
        raise ValueError(
            f"cohort is {cohort:,}, and {setting.remaining:,} patients are left to allocate; ask for fewer, or raise "
            "remaining (--remaining)"
        )
    data = setting.data
    labels = data.labels

    rule = Rule(setting, policy)
    monitoring = None if setting.plan is None else monitor(setting, setting.plan, policy)
    closed = monitoring.closed if monitoring and not monitoring.stop else ()
    rule.close(closed)
    count = cohort or min(setting.remaining, 1)
    strata = None
    if data.strata is None:
        allocation = rule.allocation()
        assigned = [labels[k] for k in rule.assign(allocation, count, seed)]
    else:
        strata = by_stratum(setting, policy, closed, count, seed)
        allocation = Allocation(strata.allocation, "by-stratum" if count else "none-left", strata.rule)
        assigned = []

    restricted = setting.restricted()
    draws = draw_means(restricted, np.random.default_rng(seed))
    return Advice(
        data=data,
        problem=setting.problem if len(labels) > 1 and setting.remaining else None,
        posteriors=tuple(restricted.arms[: len(labels)]),
        table=summarise(data, restricted, draws, allocation.chances),
        next_arm=assigned[0] if assigned else None,
        tied=allocation.favoured(labels) if assigned else (),
        method=allocation.method,
        policy=policy,
        rule=allocation.description,
        assignments=tuple(assigned) if cohort else (),
        control=labels[setting.control],
        against_control=against_control(data, restricted, draws, setting.control),
        plan=setting.plan,
        monitoring=monitoring,
        remaining=setting.remaining,
        follow_up=setting.limit,
        follow_up_is_default=setting.limit_is_default,
        other_follow_ups=_under_other_follow_ups(setting, policy),
        better=restricted.better,
        dropout_rate=setting.dropout_rate,
        strata=strata,
        draws=len(draws),
        seed=seed,
        notes=(
            *data.notes,
            *_follow_up_notes(setting),
            *setting.notes,
            *(strata.notes if strata else ()),
            *([] if setting.plan else _grouping_notes(data, setting.limit)),
            f"Intervals and chances come from {len(draws):,} draws; "
            f"a chance's standard error is up to {0.5 / len(draws) ** 0.5:.2g}.",
            *([restricted.model.draws_remark] if restricted.model.draws_remark else []),
        ),
    )


def _follow_up_notes(setting: Setting) -> list[str]:
    data = setting.data
    limit = setting.limit
    notes = []
    if setting.limit_is_default:
        at_risk = int((data.outcomes.times >= limit).sum())
        notes.append(
            f"The follow-up is a default, with {at_risk:,} of the {data.outcomes.times.size:,} patients at risk "
            "then; give the protocol's with follow_up (--follow-up)."
        )
    for k, label in enumerate(data.labels):
        end = data.known_until(k)
        if end < limit and data.arm(k)[0].size:
            notes.append(f"The data on {label!r} end at {end:g}; after that the prior decides.")
    return notes


def _grouping_notes(data: TrialData, limit: float) -> list[str]:
    _, times, censored = data.outcomes
    grouped = data.on_grid(limit)
    if (grouped.outcomes.times == times)[~censored & (times <= limit)].all():
        return []
    error = max(
        abs(data.kaplan_meier(k).mean(limit) - grouped.kaplan_meier(k).mean(limit)) for k in range(len(data.labels))
    )
    return [f"Event times were grouped on a grid, which moves no arm's mean by more than about {error:.1g}."]
