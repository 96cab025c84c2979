"""What a full report shows beyond a comparison's own tables. It is computed here, before anything is rendered."""

from typing import NamedTuple

from bsbandit_env.benchmarks.comparison.bands import SurvivalBands, survival_bands
from bsbandit_env.policies import BreakEven, solve
from bsbandit_env.problems.problem import Problem
from bsbandit_env.support.limits import TooLargeError

_BRIEF_SECONDS = 5  # for a problem that the comparison did not solve


class BreakEvens(NamedTuple):
    """The first patient's break-evens.

    Attributes:
        found: By the first arm, and whether its patient was censored.
        delta: The advantage of arm 0 before any patient.
        error: What a cut or a grid may have cost it.
    """

    found: dict[tuple[int, bool], BreakEven]
    delta: float
    error: float


class Background(NamedTuple):
    """Figures of the problem itself.

    Attributes:
        bands: The priors' survival curves.
        break_evens: None where they do not apply, or the problem is too large to solve.
    """

    bands: SurvivalBands
    break_evens: BreakEvens | None


def has_break_evens(problem: Problem) -> bool:
    """Whether there are two arms, and a second patient who is allocated on the first one's outcome."""
    plain = problem.accrual is None and problem.contexts is None and not problem.arms.components
    return plain and problem.n_arms == 2 and problem.horizon > 1


def _break_evens(problem: Problem, solved: bool) -> BreakEvens | None:
    if not has_break_evens(problem):
        return None
    try:
        solution = solve(problem) if solved else solve(problem, max_seconds=_BRIEF_SECONDS)
        return BreakEvens(solution.break_evens(), solution.delta, solution.error)
    except TooLargeError:
        return None


def gather(problem: Problem, solved: bool) -> Background:
    """Solve and sample for a report.

    Args:
        problem: The problem that was compared on.
        solved: Whether the comparison found its optimum, so that the solver is known to reach.

    Returns:
        All that the report needs beside the comparison.
    """
    return Background(survival_bands(problem), _break_evens(problem, solved))
