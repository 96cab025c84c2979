"""Choosing how finely to work, and refusing at once what will not fit."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from bsbandit_env.models.changing.model import changing_model
from bsbandit_env.models.contexts.model import context_model
from bsbandit_env.models.finite import FiniteModel
from bsbandit_env.problems.problem import Problem
from bsbandit_env.support.arrays import Floats, positive
from bsbandit_env.support.limits import TooLargeError

#: The bytes and seconds that some work takes on a finite model at a horizon.
Cost: TypeAlias = Callable[[FiniteModel, int], tuple[float, float]]

MAX_GB = 4.0
MAX_SECONDS = 300.0

# With no tolerance given, work as finely as is quick, between these shares of the value.
_FINEST = 1e-12
_COARSEST = 1e-5
_QUICK_SECONDS = 0.5
_COARSER = np.geomspace(0.5, 0.15, 10)  # shares of the grid points


def paying_discounts(problem: Problem) -> Floats:
    """The discounts without their final zeros, after which nothing matters."""
    return problem.discounts[: max(1, np.count_nonzero(problem.discounts))]


def finite_model(problem: Problem, points: int) -> FiniteModel:
    """What lists a problem's outcomes, with about so many points an arm. A posterior by patient keeps whole grids."""
    if problem.contexts is not None:
        return context_model(problem.model).baseline
    return changing_model(problem.model).grid if problem.change else problem.model.finite(points)


def _unsummable_contexts(problem: Problem) -> str | None:
    model = context_model(problem.model)
    if not model.exact:
        return "for Contexts.linear, whose posterior is approximate; use a finite prior on the hazard ratios"
    if model.baseline.discretised:
        return "for patients who differ on an arm that is continuous; use discrete priors"
    if problem.timing and problem.timing.window:
        return "for patients who differ and can be pending; leave out the accrual"
    return None


def require_summable(problem: Problem) -> None:
    """Refuse a problem whose states cannot be listed. `solve` and `evaluate` both ask this first.

    Raises:
        TooLargeError: If patients can be pending, and arrive at random or have lifetimes in continuous time; or if
            arms that change, or patients who differ, have accrual or such lifetimes; or if contexts are linear.
    """
    timing = problem.timing
    if problem.contexts is not None and (reason := _unsummable_contexts(problem)):
        raise TooLargeError(f"there are no exact values {reason}; or use compare, which brackets the optimum")
    if problem.change and changing_model(problem.model).grid.discretised:
        raise TooLargeError(
            "exact values for arms that change need arms on a grid, and here one is continuous; "
            "use discrete priors, or use compare, which brackets the optimum"
        )
    if problem.change and timing:
        raise TooLargeError(
            "there are no exact values for arms that change under accrual; leave out the accrual, or use compare, "
            "which brackets the optimum"
        )
    if not (timing and timing.window):
        return
    if timing.poisson:
        raise TooLargeError(
            "under Poisson arrivals the ages of pending patients take endless values, so there is no exact value; "
            "use even spacing, or use compare, which brackets the optimum"
        )
    if problem.model.enumerated is None:
        raise TooLargeError(
            "exact values under accrual need arms on a grid, and here one is continuous; "
            "use discrete priors, or use compare, which brackets the optimum"
        )


@dataclass(frozen=True)
class Budget:
    """The error allowed, and the memory and time. The limits are fixed, so every machine refuses the same problems."""

    tolerance: float | None = None
    max_gb: float = MAX_GB
    max_seconds: float = MAX_SECONDS

    def __post_init__(self) -> None:
        positive("max_gb", self.max_gb)
        positive("max_seconds", self.max_seconds)
        if self.tolerance is not None:
            positive("tolerance", self.tolerance)

    def fits(self, cost: tuple[float, float]) -> bool:
        size, seconds = cost
        return size <= self.max_gb * 2**30 and seconds <= self.max_seconds

    def points(self, problem: Problem, cost: Cost, coarsest: float = _COARSEST) -> int:
        """The grid points an arm to work with."""
        model = problem.model
        discounts = paying_discounts(problem)
        if self.tolerance is not None:
            return model.points_for(self.tolerance / (problem.scale * discounts.sum() or 1))
        fewest = model.points_for(coarsest)
        points = model.points_for(_FINEST)
        while points > fewest and cost(model.finite(points), discounts.size)[1] > _QUICK_SECONDS:
            points = max(fewest, int(0.7 * points))
        return points

    def require(self, problem: Problem, model: FiniteModel, cost: Cost, what: str, otherwise: str) -> None:
        """Refuse work that does not fit. The message says `what` it is, and what to do `otherwise`."""
        horizon = paying_discounts(problem).size
        cost_at = cache(lambda n: cost(model, n))
        if self.fits(cost_at(horizon)):
            return
        largest = bisect_left(range(1, horizon), True, key=lambda n: not self.fits(cost_at(n)))
        size, seconds = cost_at(horizon)
        need = f"about {size / 2**30:.3g} GB and {seconds:.3g} s" if size < np.inf else "over a billion GB"
        raise TooLargeError(
            f"{what} at horizon {horizon} would take {need}, and the limits are {self.max_gb:g} GB and "
            f"{self.max_seconds:g} s; the largest horizon that fits is {largest}. {otherwise}"
        )


def refinement_error(fine: ArrayLike, result: Callable[[int], ArrayLike], points: int) -> float:
    """A conservative error for results on a grid of so many `points`, from the same `result` on coarser grids.

    The error is of second order, so a grid of m points estimates it as |fine - result(m)| / ((points / m)^2 - 1). It
    does not fall smoothly, as it depends on where between the points the break-evens lie, so this takes three times
    the largest of ten estimates.
    """
    return 3 * max(
        float(np.abs(np.subtract(fine, result(few))).max()) / ((points / few) ** 2 - 1) for few in coarser_sizes(points)
    )


def coarser_sizes(points: int) -> list[int]:
    """The grids that `refinement_error` tries."""
    return sorted({max(2, int(points * share)) for share in _COARSER}, reverse=True)
