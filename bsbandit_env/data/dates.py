"""Dates, as people and programs write them."""

import re
from collections.abc import Callable, Hashable, Sequence
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bsbandit_env.data.cells import MISSING, as_number, as_text, key, tidy
from bsbandit_env.data.table import Table

Dates: TypeAlias = NDArray[np.datetime64]

DAY_FIRST = "day-first"
MONTH_FIRST = "month-first"

_PRECISION = "datetime64[us]"
_NO_DATE = MISSING | {"nat", "none", "-"}
_SHORTEST_ISO = len("20140102")  # pandas would take 2014 and 2014-01 for whole dates
_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTH_NUMBERS = {name[:size]: number for number, name in enumerate(_MONTHS, 1) for size in (3, 4, len(name))}

_YEAR = r"(?P<year>\d{4}|\d{2})"
_CLOCK = r"(?:[ :t,]+(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))? ?(?P<half>[ap]m)?)?"
#: 31/03/1991 and 03/31/1991, in which `first` and `last` are the day and the month in either order.
_IN_NUMBERS = re.compile(rf"(?P<first>\d\d?)(?P<mark>[/.-]) ?(?P<last>\d\d?)(?P=mark) ?{_YEAR}{_CLOCK}")
#: 02JAN2014 and 2 January 2014; then Jan 2, 2014.
_IN_WORDS = (
    re.compile(rf"(?P<day>\d\d?)[ ./-]*(?P<month>[a-z]{{3,9}})[ .,/-]*{_YEAR}{_CLOCK}"),
    re.compile(rf"(?P<month>[a-z]{{3,9}})[ ./-]*(?P<day>\d\d?)[ ,/-]+{_YEAR}{_CLOCK}"),
)


class _Column(NamedTuple):
    """A column's dates, if the day comes before the month and if it comes after. NaT where that makes no date."""

    day_first: Dates
    month_first: Dates
    #: The rows whose form leaves the order open: all in numbers with the year last, but for 31.03.1991.
    either: NDArray[np.bool_]
    filled: NDArray[np.bool_]

    def ordered(self, order: str) -> Dates:
        return self.day_first if order == DAY_FIRST else self.month_first

    def unreadable(self, order: str) -> NDArray[np.bool_]:
        return self.filled & np.isnat(self.ordered(order))


def as_date_order(order: str | None) -> str | None:
    """`DAY_FIRST`, `MONTH_FIRST` or None, from any spelling."""
    if order is None:
        return None
    for known in (DAY_FIRST, MONTH_FIRST):
        if re.sub(r"[\s_-]", "", order.lower()) == known.replace("-", ""):
            return known
    raise ValueError(f"date_order is {order!r:.40}; use {DAY_FIRST!r} or {MONTH_FIRST!r}")


def read_dates(table: Table, names: Sequence[str], order: str | None) -> dict[str, Dates]:
    """Read columns of dates, with one order of day and month for them all.

    Args:
        table: Holds the columns, and gets a note of the order if one was needed.
        names: The columns.
        order: `DAY_FIRST`, `MONTH_FIRST`, or None for the only one that fits every date.

    Returns:
        Each column's dates, with NaT for an empty cell.

    Raises:
        ValueError: If a cell is no date, or both orders fit and give different dates.
    """
    columns = {name: _parse_column(table.frame[name]) for name in names}
    for name, column in columns.items():
        bad = column.unreadable(DAY_FIRST) & column.unreadable(MONTH_FIRST)
        if bad.any():
            table.refuse(bad, name, _why_no_date(table.frame[name].iloc[np.argmax(bad)]))
    chosen = order or _likelier_order(table, columns)
    for name, column in columns.items():
        table.refuse(column.unreadable(chosen), name, f", which is no date when the dates are read {chosen}")
    if any(column.either.any() for column in columns.values()):
        table.notes.append(f"Dates were read {chosen}.")
    return {name: column.ordered(chosen) for name, column in columns.items()}


def read_cutoff(cutoff: Any, order: str | None) -> np.datetime64:
    """The cutoff, from a date or from text in any form that a cell may have.

    Raises:
        ValueError: If it is no date, or could be either of two.
    """
    if not isinstance(cutoff, Hashable):
        raise ValueError(f"the cutoff is {cutoff!r:.40}; give one date, as in 2014-01-31")
    column = _parse_column(pd.Series([cutoff], dtype=object).infer_objects())
    orders = [order] if order else [DAY_FIRST, MONTH_FIRST] if column.either[0] else [DAY_FIRST]
    dates = {date for date in (column.ordered(one)[0] for one in orders) if not np.isnat(date)}
    if len(dates) != 1:
        fault = "could be day-first or month-first" if dates else "is not a date"
        raise ValueError(f"the cutoff {cutoff!r:.40} {fault}; write it with the year first, as in 2014-01-31")
    date: np.datetime64 = dates.pop()
    return date


def _likelier_order(table: Table, columns: dict[str, _Column]) -> str:
    """The order under which the fewest cells are no dates. A tie is refused, if the order matters."""
    faults = {
        order: sum(int(column.unreadable(order).sum()) for column in columns.values())
        for order in (DAY_FIRST, MONTH_FIRST)
    }
    if not any(faults.values()):
        reason = f", which could be {DAY_FIRST} or {MONTH_FIRST}; say which with date_order (--date-order)"
        for name, column in columns.items():
            table.refuse(column.either & (column.day_first != column.month_first), name, reason)
    return min(faults, key=faults.__getitem__)


def _why_no_date(cell: object) -> str:
    if as_number(tidy(cell)) is not None:
        return ", a number and not a date; save the column as dates, or name a column of durations with time (--time)"
    return ", which is not a whole date; write it as in 2014-01-31"


def _parse_column(cells: pd.Series) -> _Column:
    if cells.dtype.kind == "M":
        dates = _from_timestamps(cells)
        return _Column(dates, dates, np.zeros(dates.size, np.bool_), ~np.isnat(dates))
    # A trial has far fewer dates than patients, so each is parsed once.
    codes, distinct = pd.factorize(cells.to_numpy(dtype=object), use_na_sentinel=False)
    to_text: Callable[[object], str] = tidy if cells.dtype.kind == "f" else as_text
    texts = np.array([to_text(cell).strip() for cell in distinct], dtype=object)
    day_first = _from_iso(texts)
    month_first = day_first.copy()
    either = np.zeros(texts.size, np.bool_)
    filled = np.ones(texts.size, np.bool_)
    for i in np.flatnonzero(np.isnat(day_first)):
        day_first[i], month_first[i], either[i] = _from_other_forms(" ".join(texts[i].lower().split()))
        if np.isnat(day_first[i]):
            filled[i] = key(texts[i]) not in _NO_DATE
    return _Column(day_first[codes], month_first[codes], either[codes], filled[codes])


def _from_timestamps(cells: pd.Series) -> Dates:
    """Instants with a time zone are taken in UTC, unless all are local midnights and so stand for days."""
    stamps = pd.DatetimeIndex(cells)
    if stamps.tz is not None:
        stamps = stamps.tz_localize(None) if stamps.dropna().is_normalized else stamps.tz_convert(None)
    return np.asarray(stamps.to_numpy(), dtype=_PRECISION)


def _from_iso(texts: NDArray[np.object_]) -> Dates:
    """Dates with the year first; NaT for other text."""
    whole = np.fromiter(map(len, texts), np.int64, texts.size) >= _SHORTEST_ISO
    stamps = pd.to_datetime(np.where(whole, texts, ""), format="ISO8601", errors="coerce", utc=True)
    return np.array(stamps.tz_convert(None).to_numpy(), dtype=_PRECISION)


def _from_other_forms(text: str) -> tuple[datetime | None, datetime | None, bool]:
    """The date if the day comes first, the date if the month does, and whether the form leaves that open."""
    if match := _IN_NUMBERS.fullmatch(text):
        if match["mark"] == "-" and len(match["year"]) == 2:
            # 14-01-02 may as well start with its year.
            return None, None, False
        build = partial(_build, match)
        first = int(match["first"])
        last = int(match["last"])
        return build(month=last, day=first), build(month=first, day=last), match["mark"] != "."
    for pattern in _IN_WORDS:
        if match := pattern.fullmatch(text):
            date = _build(match, month=_MONTH_NUMBERS.get(match["month"], 0), day=int(match["day"]))
            return date, date, False
    return None, None, False


def _build(match: re.Match[str], month: int, day: int) -> datetime | None:
    """The moment, or None if there is none such. Years of two digits run from 1969 to 2068, as in POSIX."""
    year = int(match["year"])
    if len(match["year"]) == 2:
        year += 1900 if year >= 69 else 2000
    hour = int(match["hour"] or 0)
    if match["half"]:
        hour = hour % 12 + (12 if match["half"] == "pm" else 0)
    second, microsecond = divmod(round(float(match["second"] or 0) * 1e6), 10**6)
    try:
        return datetime(year, month, day, hour, int(match["minute"] or 0), second, microsecond)
    except ValueError:
        return None
