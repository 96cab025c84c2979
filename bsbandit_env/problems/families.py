"""What the problems of a mixture must have in common."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from bsbandit_env.problems.problem import Problem


def require_alike(problems: Sequence["Problem"], fields: Sequence[str]) -> None:
    """Refuse problems that differ in anything but their priors and their words for reports.

    Args:
        problems: One or more.
        fields: The names of `Problem`'s arguments.

    Raises:
        ValueError: If one differs from the first. The message names the field.
    """
    for m, problem in enumerate(problems):
        if field := _first_difference(problems[0], problem, fields):
            raise ValueError(
                f"problems 0 and {m} differ in their {field}, and those of a mixture may differ in their priors "
                f"alone; make them agree with problem.replace({field}=...)"
            )


def _same_censoring(first: "Problem", second: "Problem") -> bool:
    try:
        laws = [[one.censoring and one.censoring.to_dict() for one in own.study.by_arm] for own in (first, second)]
    except ValueError:
        return bool(first.censoring == second.censoring)
    return laws[0] == laws[1]


def _first_difference(first: "Problem", second: "Problem", fields: Iterable[str]) -> str | None:
    if first.horizon != second.horizon or not np.allclose(first.discounts, second.discounts, rtol=1e-12, atol=0):
        return "discounts"
    if not _same_censoring(first, second):
        return "censoring"
    rest = (field for field in fields if field not in ("arms", "discounts", "censoring", "name", "notes"))
    return next((field for field in rest if getattr(first, field) != getattr(second, field)), None)
