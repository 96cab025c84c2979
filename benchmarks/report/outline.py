"""The parts of a report, and how its numbers are written."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from bsbandit_env.benchmarks.harness.moments import Z95

UNDEFINED = "n/a"


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    #: The columns of words, which are aligned to the left.
    left: Sequence[int] = (0,)

    @classmethod
    def of(cls, columns: dict[str, Iterable[Any]], left: Sequence[int] = (0,)) -> "Table":
        return cls(list(columns), [list(map(str, row)) for row in zip(*columns.values(), strict=True)], left)


class Picture(NamedTuple):
    caption: str
    #: Draws on one matplotlib axes.
    draw: Callable[[Any], None]


class Code(NamedTuple):
    text: str


class Section(NamedTuple):
    title: str
    #: A string is a paragraph.
    parts: Sequence[str | Table | Code]
    pictures: Sequence[Picture] = ()


def estimates(table: Any, column: str, percent: bool = False, signed: bool = False) -> list[str]:
    """A column of simulated figures with their 95% intervals, all to the decimals that a typical one deserves."""
    scale, unit, sign = (100, "%", "+" * signed) if percent else (1, "", "+" * signed)
    values, reach = scale * table[column].to_numpy(), scale * Z95 * table[f"{column}_se"].to_numpy()
    noisy = reach > 1e-9 * np.abs(values)
    decimals = 1 - math.floor(math.log10(np.median(reach[noisy]))) if noisy.any() else 0

    def written(value: float, half: float, varies: bool) -> str:
        if not varies:
            return UNDEFINED if math.isnan(value) else f"{value:{sign if value else ''}z.6g}{unit}"
        if not -9 < decimals < 9:
            return f"{value:{sign}.5g}{unit} ± {half:.2g}"
        places = max(decimals, min(-math.floor(math.log10(half)), 9), 0)
        return f"{value:{sign}z.{places}f}{unit} ± {half:.{places}f}"

    return [written(*cell) for cell in zip(values, reach, noisy, strict=True)]


def summed(value: float, error: float) -> str:
    """A figure that was not simulated, with what a cut or a grid may have cost it if that shows."""
    if math.isnan(value):
        return ""
    return f"{value:#.6g}".rstrip(".") + (f" (within {error:.1g})" if error > 1e-7 * abs(value) else "")


def rounded(values: Iterable[float]) -> list[str]:
    return [f"{value:z.4g}" for value in values]
