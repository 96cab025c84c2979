"""The columns of a table that say how its patients differ."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bsbandit_env.data.blame import blaming
from bsbandit_env.data.cells import as_number, as_text, listing, read_times
from bsbandit_env.data.columns import CovariateColumns
from bsbandit_env.data.formats import from_file
from bsbandit_env.data.levels import Levels
from bsbandit_env.data.table import Table
from bsbandit_env.support.limits import MAX_STRATA, TooLargeError


def _levels(table: Table, column: str) -> Levels:
    levels = Levels.of(table.frame[column])
    table.refuse(levels.among([""]), column, ", and every patient needs a value; fill it in, or leave that row out")
    return levels


def _categories(table: Table, column: str, levels: Levels) -> list[str]:
    for label, *others in levels.spellings:
        if others:
            table.notes.append(f"Read {listing(others)} as {label!r} in {column}.")
    return list(np.array(levels.names, dtype=object)[levels.codes])


def read_strata(table: Table, column: str) -> list[str]:
    """Each row's stratum. Spellings of one name are one stratum.

    Raises:
        ValueError: If a row has none.
        TooLargeError: If there are too many.
    """
    levels = _levels(table, column)
    if len(levels.keys) > MAX_STRATA:
        raise TooLargeError(
            f"the column {column} holds {len(levels.keys):,} strata, and the limit is {MAX_STRATA}; "
            "group its values, or make it a covariate"
        )
    return _categories(table, column, levels)


def read_covariate(table: Table, column: str, decimal: str | None) -> list[Any]:
    """Each row's value: numbers if most of the different values are, and else categories.

    Raises:
        ValueError: If a row has none, there is text among measurements, or the decimal mark is in doubt.
    """
    levels = _levels(table, column)
    cells = table.frame[column]
    if pd.api.types.is_numeric_dtype(cells):
        return list(cells.astype(np.float64))
    numeric = np.array([as_number(name) is not None for name in levels.names])
    if isinstance(cells.dtype, pd.CategoricalDtype) or numeric.mean() <= 0.5:
        table.notes.append(f"Read {column} as the categories {listing(levels.names)}.")
        return _categories(table, column, levels)
    try:
        numbers, plus = read_times([as_text(cell) for cell in cells], decimal, table.separator, table.place)
    except ValueError as error:
        raise ValueError(str(error).replace("the time", column).replace(", or 12.5+ if it is censored", "")) from None
    table.refuse(plus, column, ", which is not a number; give one")
    return list(numbers)


def read_file(path: Path, columns: CovariateColumns) -> tuple[dict[str, list[Any]], list[str] | None, list[str]]:
    """The covariates in a data file, each row's stratum if a column of them is named, and how they were read.

    Raises:
        ValueError: If a column is missing or a value cannot be read. The message names the file and the row.
    """
    with blaming(path):
        table = from_file(path, columns)
        if table.frame.empty:
            raise ValueError("the table has a header but no rows")
        strata = None if columns.strata is None else read_strata(table, columns.strata)
        return {name: read_covariate(table, name, columns.decimal) for name in columns.covariates}, strata, table.notes
