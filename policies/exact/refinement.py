"""Sweeping a problem finely enough for its tolerance, where a support must be cut or put on a grid."""

from typing import NamedTuple

import numpy as np

from bsbandit_env.models.finite import FiniteModel
from bsbandit_env.policies.exact.budget import coarser_sizes, finite_model, paying_discounts, refinement_error
from bsbandit_env.policies.exact.solver import Solver, Tables
from bsbandit_env.support.arrays import Floats
from bsbandit_env.support.progress import progress

_SMALL_BYTES = 2**27  # tables this small are built for acting without being asked for


class Refined(NamedTuple):
    """A sweep that meets the tolerance.

    Attributes:
        tables: What it left.
        error: A conservative estimate of what a cut or a grid cost the first Q-values and their difference.
        points: The size of the grid that stands for continuous arms; None if there are none.
    """

    tables: Tables
    error: float
    points: int | None


def _with_delta(q: Floats) -> Floats:
    return np.append(q, q[0] - q[1])


def _seconds(solver: Solver, model: FiniteModel) -> float:
    return solver.cost(model, paying_discounts(solver.problem).size)[1]


def _sweep(solver: Solver, model: FiniteModel, points: int, for_acting: bool, show: bool) -> tuple[Tables, float]:
    """The tables of the model with so many `points`, and the error of its grid if it stands for continuous arms."""
    coarser = {few: solver.problem.model.finite(few) for few in coarser_sizes(points)} if model.discretised else {}
    seconds = {one: _seconds(solver, one) for one in (model, *coarser.values())}

    def sweep(one: FiniteModel, for_acting: bool = False) -> Tables:
        with work.part(seconds[one]):
            return solver.sweep(one, for_acting)

    with progress("Solving", sum(seconds.values()), show) as work:
        tables = sweep(model, for_acting)
        if not coarser:
            return tables, 0.0
        fine = _with_delta(tables.first)
        return tables, refinement_error(fine, lambda few: _with_delta(sweep(coarser[few]).first), points)


def _enough_points(solver: Solver, points: int, error: float) -> int:
    """The grid points that should meet the tolerance, given the error with so many."""
    assert solver.budget.tolerance is not None
    needed = int(points * 1.15 * (error / solver.budget.tolerance) ** 0.5)
    return min(max(needed, points), solver.problem.model.points_for(0))


def _first_points(solver: Solver, show: bool) -> int:
    """Where a grid that proved too coarse would waste much work, a pilot on a coarser one says what is needed."""
    model = solver.problem.model
    points = solver.budget.points(solver.problem, solver.cost)
    if solver.budget.tolerance is None or model.enumerated or model.by_patient:
        return points
    few = max(points // 3, model.points_for(1.0))
    if _seconds(solver, model.finite(points)) < 1 or _seconds(solver, model.finite(few)) > 3:
        return points
    return _enough_points(solver, few, _sweep(solver, model.finite(few), few, False, show)[1])


def refined(solver: Solver, for_acting: bool, show_progress: bool) -> Refined:
    """Sweep on finer and finer grids, until the error is within the solver's tolerance.

    Raises:
        ValueError: If no grid is fine enough.
        TooLargeError: If a sweep is past the solver's limits.
    """
    problem = solver.problem
    tolerance = solver.budget.tolerance
    discounts = paying_discounts(problem)
    points = _first_points(solver, show_progress)
    while True:
        model = finite_model(problem, points)
        small = not solver.staggered and solver.cost(model, discounts.size, True)[0] < _SMALL_BYTES
        tables, grid_error = _sweep(solver, model, points, for_acting or small, show_progress)
        error = model.cut_error(discounts) + grid_error
        if tolerance is None or error <= tolerance:
            return Refined(tables, error, points if model.discretised else None)
        if not model.discretised or problem.model.points_for(0) <= points:
            raise ValueError(f"the tolerance {tolerance:g} is out of reach; the error is {error:.2g}")
        points = _enough_points(solver, points, error)
