"""Tables in text files, with commas, semicolons, tabs, bars or spaces between their cells."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from operator import itemgetter
from typing import NamedTuple

import numpy as np
import pandas as pd

from bsbandit_env.data.columns import Wanted
from bsbandit_env.data.table import HEADER_ROWS, Table, header_note, locate, names_held, require_few_rows
from bsbandit_env.support.limits import MAX_DATA_ROWS
from bsbandit_env.support.progress import progress

_SEPARATORS = ",;\t|"
_HEAD_LETTERS = 2**20  # how far into the text the header is looked for
_ROWS_A_STEP = 10_000  # of the progress bar
_LINE = re.compile(r"[^\r\n]+(?:\r\n?|\n)?|\r\n?|\n")
_SPACE_AFTER_QUOTE = re.compile(rf'" +(?=[{_SEPARATORS}\r\n]|\Z)')


class _Header(NamedTuple):
    """A row that may be the header."""

    cells: list[str]
    separator: str
    names_held: int
    rows_above: int
    #: The lines of text up to its end. A quoted cell may span several.
    lines: int

    @property
    def rank(self) -> tuple[int, int, int]:
        """The highest is the header. Where no name is found it is the widest row, for the message to show."""
        return self.names_held, 0 if self.names_held else len(self.cells), -self.rows_above


def from_text(text: str, columns: Wanted) -> Table:
    """The named columns of a delimited table, with rows numbered as a spreadsheet would.

    Raises:
        ValueError: If a column is missing, or a row's cells do not match the header's.
    """
    text = _SPACE_AFTER_QUOTE.sub('"', text)
    head = text[:_HEAD_LETTERS]
    header = _find_header(head, columns)
    notes = header_note(header.rows_above)
    if _has_row_names(head, header):
        header = header._replace(cells=["", *header.cells])
        notes.append("The header is one cell short, so each row's first cell was taken as its name, as R writes it.")
    places = locate(header.cells, columns)
    cells, numbers = _read_rows(text, header, list(places.values()))
    return Table(pd.DataFrame(cells, np.array(numbers), list(places), dtype=object), header.separator, notes)


def _lines(text: str) -> Iterator[str]:
    """`StringIO` would hold four bytes a letter, and `splitlines` breaks at more than line ends."""
    return map(itemgetter(0), _LINE.finditer(text))


def _find_header(head: str, columns: Wanted) -> _Header:
    candidates = [row for separator in _SEPARATORS for row in _candidates(head, separator, columns)]
    if not candidates:
        raise ValueError("there is no table in it; it needs a header and a row for each patient")
    best = max(candidates, key=lambda row: row.rank)
    # A title's words are also separated by spaces, so those must do strictly better.
    spaced = [row for row in _candidates(head, " ", columns) if row.names_held > best.names_held]
    return max(spaced, key=lambda row: row.rank, default=best)


def _candidates(head: str, separator: str, columns: Wanted) -> Iterator[_Header]:
    """The top rows that are not empty, as far as they can be read with this separator."""
    rows = csv.reader(_lines(head), delimiter=separator, skipinitialspace=True)
    with suppress(csv.Error):
        for above, row in enumerate(islice(rows, HEADER_ROWS)):
            if "".join(row).strip():
                cells = _without_trailing_space(row, separator)
                yield _Header(cells, separator, names_held(row, columns), above, rows.line_num)


def _without_trailing_space(row: list[str], separator: str) -> list[str]:
    return row[:-1] if separator == " " and not row[-1] else row


def _has_row_names(head: str, header: _Header) -> bool:
    """Whether the top rows each start with a name of their own that has no heading, as from R's `write.table`."""
    lines = [line for line in islice(_lines(head), header.lines, header.lines + HEADER_ROWS) if line.strip()]
    # Elsewhere, one cell too many is more likely a decimal comma.
    if not lines or not (header.separator in " \t" or lines[0].startswith('"')):
        return False
    try:
        rows = list(csv.reader(lines, delimiter=header.separator, skipinitialspace=True))
    except csv.Error:
        return False
    one_more = all(len(row) == len(header.cells) + 1 for row in rows)
    return one_more and all(row[-1].strip() for row in rows[:1]) and len({row[0] for row in rows}) == len(rows)


def _read_rows(text: str, header: _Header, places: list[int]) -> tuple[np.ndarray, list[int]]:
    """The cells at `places` in each row that is not empty, and those rows' numbers."""
    # With one more place, `itemgetter` always gives a tuple.
    pick = itemgetter(*places, 0)
    width = len(header.cells)
    body = islice(_lines(text), header.lines, None)
    # Without `strict`, a stray quote would swallow the rows after it.
    rows = csv.reader(body, delimiter=header.separator, skipinitialspace=True, strict=True)
    cells: list[str] = []
    numbers = []
    number = header.rows_above + 1
    spaced = header.separator == " "
    try:
        with progress(None, text.count("\n")) as advance:
            for number, row in enumerate(islice(rows, MAX_DATA_ROWS + 1), header.rows_above + 2):
                if not number % _ROWS_A_STEP:
                    advance(_ROWS_A_STEP)
                if not (row and row[0].strip()) and not "".join(row).strip():
                    continue
                if spaced or len(row) != width:
                    row = _fit_to_header(row, number, header)
                cells += pick(row)
                numbers.append(number)
    except csv.Error as error:
        raise ValueError(f"row {number + 1} is not valid CSV ({error}); check its quotes") from None
    require_few_rows(number - header.rows_above - 1)
    return np.array(cells, dtype=object).reshape(-1, len(places) + 1)[:, :-1], numbers


def _fit_to_header(row: list[str], number: int, header: _Header) -> list[str]:
    """The row with empty cells for those that it lacks. Between spaces, nothing shows which those are."""
    width = len(header.cells)
    row = _without_trailing_space(row, header.separator)
    if "".join(row[width:]).strip():
        advice = f"put quotes around any value with {header.separator!r} in it"
    elif len(row) < width and header.separator == " ":
        advice = "write NA for an empty cell"
    else:
        return row + [""] * (width - len(row))
    raise ValueError(f"row {number} has {len(row)} cells and the header has {width}; {advice}")
