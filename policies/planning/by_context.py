"""The planner's indices where patients differ."""

import math
from typing import NamedTuple

import numpy as np

from bsbandit_env.beliefs.batch import Beliefs
from bsbandit_env.models.contexts.model import context_model
from bsbandit_env.models.posterior import MEAN, NEWS, SD
from bsbandit_env.policies.planning import delay
from bsbandit_env.policies.planning.arm_by_arm import left_to_teach
from bsbandit_env.policies.planning.horizons import later_pulls
from bsbandit_env.policies.planning.one_armed import Place, bonus_at, bonus_table, horizon_place, weight_place
from bsbandit_env.problems.problem import Problem
from bsbandit_env.support.arrays import Floats, Ints
from bsbandit_env.support.compiled import kernel

_RELEVANCE = 0.5  # the share of the later patients whose choice of arm is taken to hang on what this one teaches


class _Rule(NamedTuple):
    """What is fixed for a problem. `later` is by the number of pulls made."""

    table: Floats
    later: Floats
    outlook: delay.Outlook


@kernel
def _fill_bonuses(rule: _Rule, clock: Ints, moments: Floats, awaited: Floats, out: Floats) -> None:
    """The bonus of the fair Bernoulli arm whose mean has the same variance, and moves as much in one pull."""
    for row in range(out.shape[0]):
        outlook = rule.outlook.rows[clock[row]]
        for arm in range(out.shape[1]):
            news = moments[row, arm, NEWS]
            later = rule.later[clock[row]] * rule.outlook.in_time[outlook, arm]
            out[row, arm] = 0.0
            if later > 1e-9 and news > (1e-14 * moments[row, arm, MEAN]) ** 2:
                weight = max(moments[row, arm, SD] ** 2 / news, 1 + 1e-9)
                steps = bonus_at(rule.table, Place(horizon_place(1 + later), weight_place(weight)), 0.0)
                out[row, arm] = rule.outlook.parts[outlook, arm] * steps * math.sqrt(news)
                if awaited[row, arm] > 0:
                    out[row, arm] *= left_to_teach(weight, awaited[row, arm], 1 / steps)


class ByContext:
    """Each arm's index from a one-armed problem with the moments of its mean payoff for the arriving patient."""

    def __init__(self, problem: Problem) -> None:
        self._delays = delay.Delays(context_model(problem.model).baseline)
        outlook = self._delays.outlook(problem.timing, problem.discounts)
        later = _RELEVANCE * later_pulls(problem.discounts)
        outlook = outlook._replace(in_time=np.minimum(outlook.in_time, 1))
        self._rule = _Rule(bonus_table(1 + later.max()), later, outlook)

    def indices(self, beliefs: Beliefs, pending: delay.Pending, choice_only: bool) -> Floats:
        """By episode and arm."""
        awaited = self._delays.awaited_pulls(pending)
        bonuses = np.empty(awaited.shape)
        _fill_bonuses(self._rule, beliefs.clock, beliefs.ledger.moments, awaited, bonuses)
        return beliefs.mean + bonuses
