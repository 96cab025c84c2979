"""From a table to patients: which rows count, and which arm each is on."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bsbandit_env.data.blame import blaming
from bsbandit_env.data.cells import MISSING, as_number, as_text, counted, key, listing, tidy
from bsbandit_env.data.columns import DEFAULT_ID, Columns
from bsbandit_env.data.covariates import read_covariate, read_strata
from bsbandit_env.data.formats import from_file
from bsbandit_env.data.levels import Levels, value_key
from bsbandit_env.data.patients import Patients
from bsbandit_env.data.periods import from_dates, from_durations
from bsbandit_env.data.table import Table, from_frame
from bsbandit_env.distributions.history import Outcomes
from bsbandit_env.support.arrays import Ints
from bsbandit_env.support.limits import MAX_DATA_ARMS, TooLargeError
from bsbandit_env.support.progress import progress

_SPLITTING = 0.7  # the share of a file's reading that goes on finding its cells


def read_patients(source: Any, columns: Columns) -> Patients:
    """Read a trial's patients, one a row.

    Args:
        source: The path of a file, or a DataFrame.
        columns: How to read it.

    Returns:
        The patients, in the order of their rows.

    Raises:
        ValueError: If a row cannot be read, or could be read in two ways. The message names the file and the row.
        TooLargeError: If the table is past a limit.
    """
    if isinstance(source, pd.DataFrame):
        return _from_table(from_frame(source, columns), columns, None)
    if not isinstance(source, str | os.PathLike):
        raise ValueError(f"the data are {source!r:.80}; give the path of a data file, or a DataFrame")
    path = Path(source)
    with blaming(path), progress(f"Reading {path.name}", 1) as work:
        with work.part(_SPLITTING):
            table = from_file(path, columns)
        return _from_table(table, columns, path.stem)


def _from_table(table: Table, columns: Columns, name: str | None) -> Patients:
    if table.frame.empty:
        raise ValueError("the table has a header but no rows")
    unused = _unused_categories(table, columns)
    _select_rows(table, columns)
    labels, arms = _read_arms(table, str(columns.arm), [*unused, *columns.new_arms])
    _refuse_repeated_ids(table, columns)
    periods = from_dates(table, columns) if columns.time is None else from_durations(table, columns)
    arms = arms[periods.entered]
    sizes = np.bincount(arms, minlength=len(labels))
    if not sizes.all():
        table.notes.append(f"No patient yet: {listing(labels[k] for k in np.flatnonzero(sizes == 0))}.")
    outcomes = Outcomes(arms, periods.times, periods.censored)
    if columns.strata is not None or columns.covariate_columns:
        table.select(periods.entered)
    strata = None if columns.strata is None else read_strata(table, str(columns.strata))
    covariates = {column: read_covariate(table, column, columns.decimal) for column in columns.covariate_columns}
    return Patients(labels, outcomes, tuple(table.notes), name, periods.unit, periods.calendar, strata, covariates)


def _unused_categories(table: Table, columns: Columns) -> list[Any]:
    """The categories of the arm's column that no row has, unless `where` picks the arms."""
    cells = table.frame[str(columns.arm)]
    if not isinstance(cells.dtype, pd.CategoricalDtype) or key(columns.arm) in map(key, columns.selection):
        return []
    counts = cells.value_counts()
    return [category for category in counts.index[counts == 0] if value_key(category)]


def _select_rows(table: Table, columns: Columns) -> None:
    for column, values in columns.selection.items():
        levels = Levels.of(table.frame[column])
        levels.require(column, values)
        before = len(table.frame)
        table.select(levels.among(values))
        condition = f"{column} = {' or '.join(map(tidy, values))}"
        table.notes.append(f"Kept the {len(table.frame):,} of {before:,} rows with {condition}.")


def _read_arms(table: Table, column: str, added: list[Any]) -> tuple[tuple[str, ...], Ints]:
    """The labels in order, and each row's arm. Rows with no arm are left out."""
    too_many = TooLargeError(f"the column {column} holds over {MAX_DATA_ARMS} arms, the limit; is it the right column?")
    # Spellings merge, but comparing those of a million different cells would take long.
    if table.frame[column].nunique() > 100 * MAX_DATA_ARMS:
        raise too_many
    levels = Levels.of(table.frame[column])
    label_of_key = {name: label for name, label in zip(levels.keys, levels.names, strict=True) if name}
    if not label_of_key:
        raise ValueError(f"no row has an arm in the column {column}; is it the right column?")
    for label in added:
        if not value_key(label):
            raise ValueError(f"the new arm {label!r:.40} would pass for an empty cell; give it another label")
        label_of_key.setdefault(value_key(label), tidy(label))
    if len(label_of_key) > MAX_DATA_ARMS:
        raise too_many
    keys = sorted(label_of_key, key=_numbers_first)

    for name, (label, *others) in zip(levels.keys, levels.spellings, strict=True):
        if name and others:
            table.notes.append(f"Read {listing(others)} as the arm {label!r}.")
    armless = levels.among([""])
    if armless.any():
        count = int(armless.sum())
        rows = f"{'row' if count == 1 else 'rows'} {listing(table.frame.index[armless])}"
        table.notes.append(f"Left out {counted(count, 'row')} with no arm: {rows}.")
        table.select(~armless)
    arm_of_level = np.array([keys.index(name) if name else -1 for name in levels.keys], dtype=np.int64)
    return tuple(label_of_key[name] for name in keys), arm_of_level[levels.codes[~armless]]


def _numbers_first(name: str) -> tuple[bool, float, str]:
    value = as_number(name)
    return value is None, value or 0.0, name


def _refuse_repeated_ids(table: Table, columns: Columns) -> None:
    column = DEFAULT_ID if columns.id is None else str(columns.id)
    if columns.id == "" or column not in table.frame:
        return
    ids = pd.Series([as_text(cell).strip().casefold() for cell in table.frame[column].tolist()])
    repeated = (ids.duplicated() & ~ids.isin(MISSING) & table.frame[column].notna().to_numpy()).to_numpy()
    if repeated.any():
        first = int(np.argmax(ids == ids[np.argmax(repeated)]))
        reason = (
            f", as in {table.place(first)}, and a patient has one row; if each row is an endpoint, keep one with "
            "where, as in --where PARAMCD=OS"
        )
        table.refuse(repeated, column, reason)
