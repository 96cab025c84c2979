"""The advice for a patient of each stratum."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bsbandit_env.benchmarks.advice.choice import Rule, draw_arm, stated_chances
from bsbandit_env.benchmarks.advice.setting import Setting
from bsbandit_env.benchmarks.advice.summary import LEVEL
from bsbandit_env.benchmarks.report.wording import context_accuracy
from bsbandit_env.data.cells import key, listing
from bsbandit_env.distributions.history import Outcomes
from bsbandit_env.models.contexts.prior import AnyContexts
from bsbandit_env.policies import Policy, best
from bsbandit_env.policies.registry import make_policy
from bsbandit_env.problems.problem import Problem
from bsbandit_env.problems.trial_data import TrialData
from bsbandit_env.support.arrays import Floats, Ints
from bsbandit_env.support.limits import MAX_COVARIATES, MAX_HORIZON, TooLargeError

_BATCH_BYTES = 2**25
_DRAWS = 10_000


class Stratified(NamedTuple):
    """The advice by stratum.

    Attributes:
        table: By stratum and arm: n, events, restricted_mean, sd, lower, upper, chance_best and allocation.
        shares: The share of the patients in each stratum.
        assignments: For each stratum, the arms of its next patients.
        rule: What the rule does, in words.
        notes: What was assumed.
    """

    table: pd.DataFrame
    shares: Floats
    assignments: dict[str, tuple[str, ...]]
    rule: str
    notes: tuple[str, ...]

    @property
    def allocation(self) -> Floats:
        """Each arm's chance of a next patient whose stratum is not known yet."""
        return np.asarray(self.shares @ self.table["allocation"].to_numpy().reshape(self.shares.size, -1))

    def to_dict(self) -> dict[str, Any]:
        """For each stratum: its share, its next patients' arms, and its part of the table by arm."""
        return {
            label: {
                "share": share,
                "next_arm": arms[0] if arms else None,
                "assignments": arms,
                "arms": self.table.xs(label).to_dict("index"),
            }
            for (label, arms), share in zip(self.assignments.items(), self.shares, strict=True)
        }


def _contexts(setting: Setting) -> tuple[AnyContexts, Ints]:
    """The design's own finite prior or else a linear one, and the context of each patient."""
    data = setting.data
    assert data.strata is not None
    planned = setting.plan.problem.contexts if setting.plan else None
    if planned is not None and planned.exact:
        places = {key(label): z for z, label in enumerate(planned.labels)}
        if unknown := [label for label in set(data.strata) if key(label) not in places]:
            raise ValueError(
                f"the data have the strata {listing(sorted(unknown))}, and the design's are {listing(planned.labels)}; "
                "give them the same names"
            )
        places = {label: places[key(label)] for label in set(data.strata)}
        return planned, np.array([places[label] for label in data.strata], np.int64)
    count = len(set(data.strata))
    if not 2 <= count <= MAX_COVARIATES:
        raise ValueError(
            f"the patients are in {count} different strata, and advice by stratum takes 2 to {MAX_COVARIATES}; "
            f"{'leave out strata (--strata)' if count == 1 else 'merge some'}"
        )
    prior = {} if planned is None else {name: planned.to_dict()[name] for name in ("sd", "interactions")}
    return data.contexts(**prior), np.arange(len(data.strata))


def _problem(setting: Setting, contexts: AnyContexts) -> Problem:
    """The whole trial, with priors that have seen no data. Earlier patients count as much as the next."""
    so_far = setting.data.outcomes.arms.size
    if so_far + setting.problem.horizon > MAX_HORIZON:
        raise TooLargeError(f"advice by stratum serves {MAX_HORIZON:,} patients at most, those remaining included")
    to_come = setting.problem.discounts
    return setting.before_data().replace(
        discounts=np.append(np.full(so_far, to_come[0]), to_come),
        payoff="restricted",
        follow_up=setting.limit,
        accrual=None,
        contexts=contexts,
    )


def _only(data: TrialData, chosen: Any) -> TrialData:
    """Some patients' outcomes, with no dates."""
    return replace(data, outcomes=Outcomes(*(column[chosen] for column in data.outcomes)), calendar=None, strata=None)


def _description(policy: Policy, name: str | None) -> str:
    if name is None:
        return "Each is the planner's choice, which is approximate."
    approximate = "" if policy.states_probabilities else " Its chances are approximate."
    return f"Each is drawn with the allocation chances of {name}. {policy.describe()}{approximate}"


def by_stratum(setting: Setting, name: str | None, closed: Sequence[str], count: int, seed: int) -> Stratified:
    """Learn how the strata differ, and allocate the next patients of each.

    Args:
        setting: The trial, whose data have strata.
        name: The rule's, as `make_policy` takes it; by default the planner.
        closed: The arms that take no more patients.
        count: How many patients of each stratum to draw arms for. They see no new outcome.
        seed: For the draws.

    Raises:
        ValueError: If the strata are not the design's, or the rule cannot use them.
    """
    data = setting.data
    if len(data.labels) == 1:
        raise ValueError("advice by stratum needs two arms or more; add one with new_arm (--new-arm)")
    contexts, numbers = _contexts(setting)
    problem = _problem(setting, contexts)
    policy = make_policy(name or "planner", problem, control=setting.control)
    seen = data.up_to(setting.limit) if setting.plan else data.on_grid(setting.limit).outcomes
    rows = int(np.clip(_BATCH_BYTES // (problem.model.row_bytes * (1 + seen.arms.size // 100)), 1, 50))
    beliefs = problem.beliefs(rows, zip(*seen, strict=True), [*numbers.tolist(), 0])
    beliefs.closed[:] = [label in closed for label in data.labels]
    everyone = beliefs.closing(np.zeros_like(beliefs.closed))
    sign = problem.study.sign

    frames = {}
    assignments = {}
    for stratum, label in enumerate(contexts.strata_labels):
        own_seed = int(np.random.SeedSequence([seed, stratum]).generate_state(1)[0])
        members = contexts.strata[numbers] == stratum
        beliefs.greet(np.full(rows, np.argmax(contexts.strata == stratum)))
        if not setting.remaining:
            chances = np.full(len(data.labels), np.nan)
            arms = []
        elif policy.traits.reads_data:
            chances = stated_chances(policy, beliefs, name)
            arms = [draw_arm(chances, own_seed, int(members.sum()) + i) for i in range(count)]
        else:
            is_one_list = not all(getattr(layer, "stratified", True) for layer in policy.layers())
            rule = Rule(setting if is_one_list else setting._replace(data=_only(data, members)), name)
            rule.close(closed)
            first = rule.allocation()
            chances = first.chances
            arms = rule.assign(first, count, seed if is_one_list else own_seed)
        rng = np.random.default_rng(own_seed)
        draws = np.vstack([everyone.sample_means(rng) for _ in range(-(-_DRAWS // rows))])
        lower, upper = np.quantile(sign * draws, [(1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=0)
        columns = {
            "n": np.bincount(data.outcomes.arms[members], minlength=len(data.labels)),
            "events": np.bincount(data.outcomes.arms[members & ~data.outcomes.censored], minlength=len(data.labels)),
            "restricted_mean": sign * beliefs.mean[0],
            "sd": beliefs.sd[0].copy(),
            "lower": lower,
            "upper": upper,
            "chance_best": best(draws).mean(axis=0),
            "allocation": chances,
        }
        frames[label] = pd.DataFrame(columns, pd.Index(data.labels, name="arm"))
        assignments[label] = tuple(data.labels[arm] for arm in arms)
    table = pd.concat(frames, names=["stratum"])
    shares = np.bincount(contexts.strata, contexts.shares).astype(np.float64)
    return Stratified(table, shares, assignments, _description(policy, name), _notes(problem, contexts))


def _notes(problem: Problem, contexts: AnyContexts) -> tuple[str, ...]:
    prior = "The hazard ratios have the design's prior."
    if not contexts.exact:
        given = contexts.to_dict()
        terms = "a term that the arms share" + (", plus one of the arm's own" if given["interactions"] else "")
        prior = f"A stratum's log hazard ratio is {terms}, normal with the standard deviation {given['sd']:g}."
    return (
        f"By stratum, hazards are taken to be proportional within each arm, and pending patients as censored. {prior} "
        f"{context_accuracy(problem)}",
    )
