"""The planner's indices for arms that are each valued by what a pull teaches about that arm."""

import math
from typing import Any, NamedTuple

import numpy as np

from bsbandit_env.beliefs.batch import Beliefs
from bsbandit_env.models.finite import FiniteModel
from bsbandit_env.models.posterior import NEWS, SD
from bsbandit_env.policies.planning import delay
from bsbandit_env.policies.planning.changes import Changes, next_change, prior_changes
from bsbandit_env.policies.planning.coarse import LookAheadGrid
from bsbandit_env.policies.planning.horizons import abruptness, finality, later_pulls
from bsbandit_env.policies.planning.index import layered_bonus, one_step_bonus, weight_of
from bsbandit_env.policies.planning.one_armed import Place, bonus_at, bonus_table, horizon_place, weight_place
from bsbandit_env.policies.planning.rivals import Candidates, advantage
from bsbandit_env.problems.problem import Problem
from bsbandit_env.support.arrays import Bools, Floats, Ints
from bsbandit_env.support.compiled import inline, kernel

# These were fitted to exact optima, on other problems than those that `bsbandit speed` measures.
_DROP_OUT = 0.7  # a weight grows by this power of the pulls that it takes to get one that does not drop out
_SLOWING = 1.2  # the later pulls shrink by this power of the share that news is in time for
_WAITING = 0.5  # how much awaited news, beside the bonus, speaks for waiting
_RIVALRY = 0.12  # how much the more uncertain of two arms is favoured before an abrupt end


class _Rule(NamedTuple):
    """What is fixed for a problem. `later`, `finality` and `rivalry` are by the number of pulls made."""

    table: Floats
    #: The same, with its highest entry at all odds.
    highest: Floats
    later: Floats
    finality: Floats
    rivalry: Floats
    outlook: delay.Outlook
    #: For each arm, about how many pulls it takes to learn what one would teach if no patient dropped out.
    dilutions: Floats


class _Batch(NamedTuple):
    """The episodes to decide for.

    With `choice_only`, a bonus that cannot change the choice is left out. `untried` says by episode and arm whether the
    belief is still the prior.
    """

    stats: Any
    clock: Ints
    means: Floats
    moments: Floats
    awaited: Floats
    untried: Bools
    choice_only: bool


@inline
def left_to_teach(weight: float, awaited: float, step: float) -> float:
    """The share of a bonus that is left when news worth n = `awaited` pulls will come anyway.

    After n pulls, the next moves an arm of weight w by the root of (w - 1) w / ((w + n - 1) (w + n)) times as much. And
    where a `step`, E|D| over the bonus, is large, it is better to wait for their news than to pay for more.
    """
    smaller = (weight - 1) / (weight - 1 + awaited) * weight / (weight + awaited)
    return math.sqrt(smaller / (1 + _WAITING * awaited * step * step))


@inline
def _forget(candidates: Candidates, arm: int, mean: float) -> None:
    """Make the arm's candidate one that has nothing to teach."""
    candidates.arms[arm]["count"] = 0
    candidates.arms[arm]["bonus"] = 0.0
    candidates.arms[arm]["level"] = mean


@inline
def _start(rule: _Rule, batch: _Batch, candidates: Candidates, row: int, arm: int) -> float:
    """Begin the arm's candidate, and return about the most that its bonus can be.

    That is the highest bonus of any Bernoulli arm, shifted and scaled, that has the same variance and news.
    """
    t = batch.clock[row]
    own = candidates.arms[arm]
    _forget(candidates, arm, batch.means[row, arm])
    own["awaited"] = batch.awaited[row, arm]
    own["later"] = rule.later[t] * rule.outlook.in_time[rule.outlook.rows[t], arm]
    news = batch.moments[row, arm, NEWS]
    if not news > 0:
        return 0.0
    place = Place(horizon_place(1 + own["later"]), weight_place(batch.moments[row, arm, SD] ** 2 / news))
    return math.sqrt(news) * bonus_at(rule.highest, place, 0.0)


@inline
def _assess(rule: _Rule, batch: _Batch, changes: Changes, candidates: Candidates, row: int, arm: int) -> float:
    """Complete the arm's candidate, and return its bonus against a constant reward."""
    t = batch.clock[row]
    own = candidates.arms[arm]
    if not own["later"] > 1e-9:
        return 0.0
    mean, step, count = next_change(changes, batch.stats, row, arm)
    if count < 2:
        return 0.0
    weight = 1 + rule.dilutions[arm] * (weight_of(changes, batch.stats, row, arm, mean) - 1)
    alone = layered_bonus(rule.table, Place(horizon_place(1 + own["later"]), weight_place(weight)), changes, count)
    part = rule.outlook.parts[rule.outlook.rows[t], arm]
    bonus = part * alone
    own["bonus"] = bonus
    if own["awaited"] > 0:
        bonus *= left_to_teach(weight, own["awaited"], step / alone)
    beyond_one_step = max(1 - one_step_bonus(changes, count, own["later"]) / alone, 0.0)
    own["level"] += (1 - rule.finality[t]) * beyond_one_step * bonus
    own["weight"] = weight
    own["count"] = count
    for i in range(count):
        candidates.values[arm, i] = part * changes.values[i]
        candidates.masses[arm, i] = changes.masses[i]
    return bonus  # type: ignore[no-any-return]


@inline
def _assess_once(rule: _Rule, batch: _Batch, changes: Changes, candidates: Candidates, row: int, arm: int) -> float:
    """`_assess`, or what it found in an earlier episode if the arm is untried in both. Of many arms, most are."""
    own = candidates.arms[arm]
    noted = candidates.noted[arm]
    stamp = 1 + batch.clock[row] if batch.untried[row, arm] else 0
    if stamp and noted["stamp"] == stamp:
        own["count"] = noted["count"]
        own["bonus"] = noted["bonus"]
        own["level"] = noted["level"]
    else:
        noted["found"] = _assess(rule, batch, changes, candidates, row, arm)
        noted["stamp"] = stamp
        noted["count"] = own["count"]
        noted["bonus"] = own["bonus"]
        noted["level"] = own["level"]
    return noted["found"]  # type: ignore[no-any-return]


@inline
def _settle_close_calls(rule: _Rule, batch: _Batch, candidates: Candidates, row: int, out: Floats) -> None:
    """Move each index that is close to the highest towards what the look-ahead says of the two arms."""
    say = rule.finality[batch.clock[row]]
    rivalry = rule.rivalry[batch.clock[row]]
    top = 0
    for arm in range(candidates.arms.size):
        top = arm if out[row, arm] > out[row, top] else top
    top_bonus = out[row, top] - batch.means[row, top]
    for arm in range(candidates.arms.size):
        lead = out[row, arm] - out[row, top]
        bonus = out[row, arm] - batch.means[row, arm]
        if bonus > top_bonus:
            # There is time to try only so much, and trying this arm also settles whether the other is worth trying.
            lead += top_bonus * (1 - (top_bonus / bonus) ** rivalry)
        if arm != top and lead + 2 * say * (candidates.arms[arm]["bonus"] + candidates.arms[top]["bonus"]) > 0:
            lead += say * (advantage(candidates, arm, top) - lead)
            out[row, arm] = max(out[row, top] + lead, batch.means[row, arm])


@kernel
def _fill_indices(rule: _Rule, batch: _Batch, changes: Changes, candidates: Candidates, out: Floats) -> None:
    """The stats go out as they came."""
    rows, arms = out.shape
    for row in range(rows):
        leader = 0
        for arm in range(arms):
            leader = arm if batch.means[row, arm] > batch.means[row, leader] else leader
        to_beat = batch.means[row, leader] - 1e-9 * abs(batch.means[row, leader])
        # No arm's index can be raised above its mean by more than this many bonuses in a close call.
        reach = 1.1 + 3 * rule.finality[batch.clock[row]]
        challenged = False
        # The arm with the best mean comes last.
        for turn in range(1, arms + 1):
            arm = leader + turn if leader + turn < arms else leader + turn - arms
            mean = batch.means[row, arm]
            most = _start(rule, batch, candidates, row, arm)
            matters = challenged if arm == leader else mean + reach * most >= to_beat
            out[row, arm] = mean
            if matters or not batch.choice_only:
                out[row, arm] += _assess_once(rule, batch, changes, candidates, row, arm)
            if not matters:
                # An arm that is out of the running has no say in close calls, whether or not it was assessed.
                _forget(candidates, arm, mean)
            challenged |= arm != leader and mean + reach * candidates.arms[arm]["bonus"] >= to_beat
        if challenged:
            _settle_close_calls(rule, batch, candidates, row, out)


def _dilutions(model: FiniteModel) -> Floats:
    dilutions = np.ones(model.n_arms)
    censored = np.split(model.outcomes.censored, np.cumsum(model.widths)[:-1])
    for arm, (chances, _) in enumerate(prior_changes(model)):
        # The last outcome is to outlive every point that can be seen, which is no drop-out.
        dilutions[arm] = max(1 - float(chances[:-1] @ censored[arm][:-1]), 1e-3) ** -_DROP_OUT
    return dilutions


class ArmByArm:
    """Each arm's index from its own one-armed problem. It may be worked out on a coarse grid."""

    def __init__(self, problem: Problem) -> None:
        self._on_a_grid = LookAheadGrid(problem)
        self._grid = self._on_a_grid.grid
        self._delays = delay.Delays(self._grid)
        outlook = self._delays.outlook(problem.timing, problem.discounts)
        later = later_pulls(problem.discounts)
        in_time = np.average(outlook.in_time, axis=1, weights=(problem.model.prior[:, NEWS] > 0) + 1e-300)
        table = bonus_table(1 + later.max())
        self._rule = _Rule(
            table=table,
            highest=np.full(table.shape, table.max(axis=2, keepdims=True)),
            later=later,
            finality=finality(np.append(problem.discounts, 0.0) * later * in_time[outlook.rows]),
            rivalry=_RIVALRY * abruptness(problem.discounts, later),
            outlook=outlook._replace(in_time=np.minimum(outlook.in_time, 1) ** _SLOWING),
            dilutions=_dilutions(self._grid),
        )

    def indices(self, beliefs: Beliefs, pending: delay.Pending, choice_only: bool) -> Floats:
        """By episode and arm. With `choice_only` the highest are the same, and others may be left too low."""
        model, stats = self._on_a_grid(beliefs)
        awaited = self._delays.awaited_pulls(pending)
        untried = (beliefs.pulls == 0) & ~beliefs.closed & model.independent
        batch = _Batch(stats, beliefs.clock, beliefs.mean.copy(), beliefs.ledger.moments, awaited, untried, choice_only)
        out = np.empty(awaited.shape)
        _fill_indices(self._rule, batch, Changes.of(model), Candidates.of(self._grid.n_arms), out)
        return out
