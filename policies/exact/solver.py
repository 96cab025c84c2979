"""The choice of a sweep for a problem, within a budget."""

from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np

from bsbandit_env.beliefs.batch import Beliefs
from bsbandit_env.beliefs.timing import timing_of
from bsbandit_env.distributions.accrual import Accrual
from bsbandit_env.models.changing.model import changing_model
from bsbandit_env.models.finite import FiniteModel
from bsbandit_env.policies.exact.budget import Budget, paying_discounts
from bsbandit_env.policies.exact.contexts import ContextValues, context_cost, ratios_model
from bsbandit_env.policies.exact.histories import HistoryValues, history_cost
from bsbandit_env.policies.exact.staggered.course import Course, Pattern
from bsbandit_env.policies.exact.staggered.values import StaggeredValues, staggered_cost
from bsbandit_env.policies.exact.sweep import Values, sweep_cost
from bsbandit_env.policies.exact.thinned import ThinnedValues, kept_layers
from bsbandit_env.problems.problem import Problem
from bsbandit_env.support.arrays import Floats
from bsbandit_env.support.limits import TooLargeError

_NO_ONE_WAITS = timing_of(Accrual(1e-200, "even"))


class Tables(Protocol):
    """What a sweep leaves. `Values` documents the fields."""

    model: FiniteModel
    for_acting: bool
    first: Floats
    nbytes: int

    def q(self, beliefs: Beliefs) -> Floats: ...


@dataclass(frozen=True)
class Solver:
    """Sweeps a problem on any of its finite models.

    Attributes:
        problem: The problem.
        budget: Its limits.
        first: Under accrual, the patient to start from. The priors must hold the final outcomes before that.
        awaited: Who is awaited then.
    """

    problem: Problem
    budget: Budget
    first: int = 0
    awaited: Pattern = ()

    @property
    def staggered(self) -> bool:
        """Whether any patient can be awaited when another is allocated."""
        return bool(self.problem.timing and self.problem.timing.window)

    @property
    def by_likelihood(self) -> bool:
        """Whether the sweep is that of accrual, which also sums over a mixture's components."""
        return self.staggered or bool(self.problem.arms.components)

    def _course(self, model: FiniteModel) -> Course:
        return Course(model, self.problem.timing or _NO_ONE_WAITS, True, self.first, self.awaited)

    def cost(self, model: FiniteModel, horizon: int, for_acting: bool = False) -> tuple[float, float]:
        """The bytes and seconds that a sweep takes."""
        if self.problem.contexts is not None:
            return context_cost(ratios_model(self.problem), horizon)
        if self.problem.change:
            return history_cost(model, horizon, for_acting)
        if self.by_likelihood:
            return staggered_cost(self._course(model), horizon, for_acting)
        return sweep_cost(model, horizon, for_acting)

    def sweep(self, model: FiniteModel, for_acting: bool = False) -> Tables:
        """Run backward induction, or refuse at once with `TooLargeError`."""
        discounts = paying_discounts(self.problem)
        if for_acting:
            what = "acting optimally"
            otherwise = "Shorten the horizon, or use Planner, which serves any size"
        else:
            what = "the exact solution"
            coarser = (
                "accept a larger tolerance, "
                if model.discretised or (model.reach < np.inf and not self.problem.change)
                else ""
            )
            otherwise = f"Shorten the horizon, {coarser}or raise max_gb and max_seconds"
        self.budget.require(self.problem, model, partial(self.cost, for_acting=for_acting), what, otherwise)
        try:
            if self.problem.contexts is not None:
                return ContextValues(ratios_model(self.problem), discounts)
            if self.problem.change:
                return HistoryValues(changing_model(self.problem.model), discounts, for_acting)
            if self.by_likelihood:
                return StaggeredValues(self._course(model), discounts, for_acting)
            kept = kept_layers(model, discounts.size) if for_acting else None
            return Values(model, discounts, for_acting) if kept is None else ThinnedValues(model, discounts, kept)
        except MemoryError:
            need = self.cost(model, discounts.size, for_acting)[0] / 2**30
            raise TooLargeError(f"{what} needs {need:.3g} GB, more than is free; shorten the horizon") from None
