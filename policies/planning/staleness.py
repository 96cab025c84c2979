"""The planner's bonus for an arm that can change, so that what a pull teaches goes stale and ignorance grows back.

It is the larger of two. One is the usual bonus, for only those later pulls that the knowledge will last for. The other
is for the small chance that the arm has become far better than it looks, which no one outcome's forecast shows. It is
the b that solves

    b = L * G(mean + b),     G(x) = the sum over components i of w_i * E[max(theta_i - x, 0)] / W_i,

where W_i is the pulls that it takes to learn component i. Changes add to G at the rate change * g, where g is the
prior's term. As with any stock that grows back, a look is then due when it pays within L = k G / (2 * change * g)
pulls, or within those that are left. The factor k would be 1 if one look showed the arm whole.
"""

import math
from typing import NamedTuple, cast

import numpy as np

from bsbandit_env.beliefs.batch import Beliefs
from bsbandit_env.models.changing import mixture
from bsbandit_env.models.changing.kernels import ChangingStats, fresh_now
from bsbandit_env.models.changing.model import changing_model
from bsbandit_env.models.posterior import MEAN, NEWS, SD
from bsbandit_env.policies.planning import delay
from bsbandit_env.policies.planning.arm_by_arm import left_to_teach
from bsbandit_env.policies.planning.changes import Changes, next_change
from bsbandit_env.policies.planning.horizons import later_pulls
from bsbandit_env.policies.planning.index import layered_bonus
from bsbandit_env.policies.planning.one_armed import Place, bonus_table, horizon_place, weight_place
from bsbandit_env.problems.problem import Problem
from bsbandit_env.support.arrays import Floats, Ints
from bsbandit_env.support.compiled import inline, kernel, natural, summing_kernel

# These two were fitted by simulation, on other problems than those of docs/changes.md.
_FADING = 5.0  # news is worth (1 - change) to this power as much with each pull, since it can also be had later
_PATIENCE = 3.0  # the factor k
_HALVINGS = 12
# The lines of the working room: each component's mean, the half-width of a triangular law with its variance, w_i / W_i,
# and that over 6 times the square of the half-width.
_CENTRE, _REACH, _SHARE, _CURVE, _LINES = range(5)


class _Rule(NamedTuple):
    """What is fixed for a problem."""

    table: Floats
    #: By the number of pulls made: the later pulls, and how many of them what is learnt now counts for.
    later: Floats
    lasting: Floats
    outlook: delay.Outlook
    #: 2 * change / k, and the share of its worth that news keeps for the next pull.
    regrowth: float
    kept: float


class _Batch(NamedTuple):
    """The episodes to decide for."""

    stats: ChangingStats
    clock: Ints
    moments: Floats
    awaited: Floats


@inline
def _excess(room: Floats, i: int, level: float) -> float:
    """A term of G. For a triangular law of half-width a, E[max(theta - x, 0)] = z+ + (a - |z|)+^3 / (6 a^2)."""
    above = room[_CENTRE, i] - level
    inside = max(room[_REACH, i] - abs(above), 0.0)
    return room[_SHARE, i] * max(above, 0.0) + room[_CURVE, i] * inside * inside * inside  # type: ignore[no-any-return]


@inline
def _put(room: Floats, i: int, mean: float, variance: float, share: float) -> None:
    room[_CENTRE, i] = mean
    room[_REACH, i] = math.sqrt(6 * variance)
    room[_SHARE, i] = share
    room[_CURVE, i] = share / (36 * variance) if variance > 1e-300 else 0.0


@summing_kernel
def _solve(room: Floats, count: int, fresh: float, mean: float, later: float, limits: tuple[float, float]) -> float:
    """The b of the equation above, by bisection. Column `count` is the prior's, with a weight of 1."""
    rate, kept = limits
    low = 0.0
    high = 0.0
    for i in range(count + 1):
        high = max(high, room[_CENTRE, i] + room[_REACH, i] - mean)
    for _ in range(_HALVINGS):
        bonus = (low + high) / 2
        prior = _excess(room, count, mean + bonus)
        excess = fresh * prior
        for i in range(count):
            excess += _excess(room, i, mean + bonus)
        pulls = later if later * rate * prior <= excess else excess / (rate * prior)
        if kept * pulls * excess > bonus:
            low = bonus
        else:
            high = bonus
    return low


@inline
def _bonus_for_a_change(rule: _Rule, batch: _Batch, row: int, arm: int, later: float, room: Floats) -> float:
    stats = batch.stats
    prior = stats.shared.prior
    weight = prior[arm, SD] ** 2 / prior[arm, NEWS]
    fresh = fresh_now(stats, row, arm)
    version = natural(stats.summaries[row, arm]["version"])
    table = stats.tables[version, row, arm]
    count = stats.headers[version, row, arm]["count"]
    for i in range(count):
        share = (1 - fresh) * table[mixture.WEIGHT, i] / (weight + table[mixture.PATIENTS, i])
        _put(room, i, table[mixture.MEAN, i], table[mixture.VARIANCE, i], share)
    _put(room, count, prior[arm, MEAN], prior[arm, SD] ** 2, 1 / weight)
    return _solve(room, count, fresh, batch.moments[row, arm, MEAN], later, (rule.regrowth, rule.kept))


@inline
def _bonus(rule: _Rule, batch: _Batch, changes: Changes, row: int, arm: int, room: Floats) -> float:
    t = batch.clock[row]
    in_time = rule.outlook.in_time[rule.outlook.rows[t], arm]
    news = batch.moments[row, arm, NEWS]
    if not (rule.lasting[t] * in_time > 1e-9 and news > 0 and batch.stats.shared.prior[arm, NEWS] > 0):
        return 0.0
    _, step, count = next_change(changes, batch.stats, row, arm)
    if count < 2:
        return 0.0
    weight = max(batch.moments[row, arm, SD] ** 2 / news, 1.0)
    place = Place(horizon_place(1 + rule.lasting[t] * in_time), weight_place(weight))
    usual = layered_bonus(rule.table, place, changes, count)
    alone = max(usual, _bonus_for_a_change(rule, batch, row, arm, rule.later[t] * in_time, room))
    bonus = rule.outlook.parts[rule.outlook.rows[t], arm] * alone
    if batch.awaited[row, arm] > 0:
        bonus *= left_to_teach(weight, batch.awaited[row, arm], step / alone)
    return bonus  # type: ignore[no-any-return]


@kernel
def _fill_indices(rule: _Rule, batch: _Batch, changes: Changes, room: Floats, out: Floats) -> None:
    """Each arm's posterior mean plus its bonus."""
    for row in range(out.shape[0]):
        for arm in range(out.shape[1]):
            out[row, arm] = batch.moments[row, arm, MEAN] + _bonus(rule, batch, changes, row, arm, room)


def _lasting(later: Floats, change: float) -> Floats:
    """The sum of (1 - change)^(_FADING * n) over n from 1 to `later`."""
    if change == 1:
        return np.zeros(later.size)
    fading = -_FADING * math.log1p(-change)
    return np.asarray(-np.expm1(-fading * later) / math.expm1(fading))


class UnderChange:
    """Each arm's index by the equations above."""

    def __init__(self, problem: Problem) -> None:
        model = changing_model(problem.model)
        kept = (1 - model.change) ** _FADING
        later = later_pulls(problem.discounts)
        lasting = _lasting(later, model.change)
        self._delays = delay.Delays(model.grid)
        outlook = self._delays.outlook(problem.timing, problem.discounts, kept)
        table = bonus_table(1 + lasting.max())
        self._rule = _Rule(table, later, lasting, outlook, 2 * model.change / _PATIENCE, kept)

    def indices(self, beliefs: Beliefs, pending: delay.Pending, choice_only: bool) -> Floats:
        """By episode and arm."""
        model = changing_model(beliefs.model)
        awaited = self._delays.awaited_pulls(pending)
        batch = _Batch(cast(ChangingStats, beliefs.stats), beliefs.clock, beliefs.ledger.moments, awaited)
        out = np.empty(awaited.shape)
        _fill_indices(self._rule, batch, Changes.of(model.grid), np.empty((_LINES, model.components + 1)), out)
        return out
