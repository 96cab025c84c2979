"""The options that say how a table of patients is read."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

from bsbandit_env.data.cells import as_text, key

#: "COLUMN=VALUE", a list of those, or a dict from each column to a value or a list of values.
Condition: TypeAlias = str | Iterable[str] | Mapping[str, Any] | None

#: CDISC's name for the column that identifies a patient.
DEFAULT_ID = "USUBJID"


@dataclass(frozen=True, kw_only=True)
class Columns:
    """The keyword arguments of `read_trial`, which documents them. Each is also a key of a problem file's [data].

    Raises:
        ValueError: If they contradict each other, or do not say where the times are.
    """

    arm: str
    time: str | None = None
    start: str | None = None
    end: str | None = None
    event_date: str | None = None
    cutoff: Any = None
    event: Any = None
    censored: Any = None
    all_events: bool = False
    where: Any = None
    id: str | None = None
    new_arm: Any = None
    unit: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    sheet: str | None = None
    strata: str | None = None
    covariates: Any = None

    def __post_init__(self) -> None:
        flag_columns = {key(column) for column in (*self.events, *self.censorings)}
        if len(flag_columns) > 1 or (flag_columns and self.all_events):
            raise ValueError("give event and censored for one column, or all_events alone")
        after_entry = {key(name) for name in (self.arm, self.time, self.end, self.event_date, self.flag) if name}
        for name in (self.strata, *self.covariate_columns):
            if name is not None and key(name) in after_entry:
                raise ValueError(
                    f"the column {name!r:.40} holds the arm or the outcome; strata and covariates are known at entry"
                )
        if self.time is None:
            self._check_dates()
        elif self.date_columns or self.cutoff is not None or self.date_order is not None:
            raise ValueError(
                "time holds durations, so it takes no dates and no cutoff; give start and end in its place"
            )

    def _check_dates(self) -> None:
        followed_to_cutoff = self.event_date is not None and self.cutoff is not None
        if self.start is None or (self.end is None and not followed_to_cutoff):
            raise ValueError("name the column of durations with time (--time), or of dates with --start and --end")
        if self.event_date is not None and self.all_events:
            raise ValueError("event_date says who had an event; leave out all_events")

    @cached_property
    def events(self) -> dict[str, list[Any]]:
        """The values that mark an event, by column."""
        return _conditions("event", self.event)

    @cached_property
    def censorings(self) -> dict[str, list[Any]]:
        """The values that mark a censoring, by column."""
        return _conditions("censored", self.censored)

    @cached_property
    def selection(self) -> dict[str, list[Any]]:
        """The values of the rows that count, by column."""
        return _conditions("where", self.where)

    @property
    def flag(self) -> str | None:
        """The column that tells events from censorings."""
        return next(iter(self.events | self.censorings), None)

    @property
    def date_columns(self) -> list[str]:
        """Those of `start`, `end` and `event_date` that are given."""
        return [str(name) for name in (self.start, self.end, self.event_date) if name is not None]

    @property
    def new_arms(self) -> list[Any]:
        """The labels of the arms to add."""
        return [] if self.new_arm is None else _as_list(self.new_arm)

    @property
    def covariate_columns(self) -> list[str]:
        """The columns of `covariates`."""
        return [] if self.covariates is None else [str(name) for name in _as_list(self.covariates)]

    @property
    def required(self) -> list[str]:
        """The columns that the table must have, each once."""
        names = [self.arm, self.time, *self.date_columns, self.flag, *self.selection, self.id or None]
        names += [self.strata, *self.covariate_columns]
        return list(dict.fromkeys(str(name) for name in names if name is not None))

    @property
    def optional(self) -> list[str]:
        """The columns that are read if the table has them."""
        return [DEFAULT_ID] if self.id is None and DEFAULT_ID not in self.required else []


@dataclass(frozen=True)
class CovariateColumns:
    """What to read of a file whose rows are to be contexts. The fields are those of `Columns`."""

    covariates: list[str]
    strata: str | None = None
    decimal: str | None = None
    sheet: str | None = None

    @property
    def required(self) -> list[str]:
        """The columns that the table must have, each once."""
        return list(dict.fromkeys(self.covariates if self.strata is None else [*self.covariates, self.strata]))

    @property
    def optional(self) -> list[str]:
        """No other is read."""
        return []


#: What the readers of tables take.
Wanted: TypeAlias = Columns | CovariateColumns


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str | bytes) else [value]


def _conditions(role: str, given: Condition) -> dict[str, list[Any]]:
    """The values that are named for each column."""
    if given is None:
        return {}
    if isinstance(given, Mapping):
        listed = {as_text(name): _as_list(value) for name, value in given.items()}
        if not all(listed.values()):
            raise ValueError(f"{role} is {given!r:.80}; name at least one value for each column")
        return listed
    named: dict[str, list[Any]] = {}
    for item in _as_list(given):
        name, equals, value = str(item).partition("=")
        if not equals:
            raise ValueError(f"{role} is {given!r:.80}; name a column and its value, as in status=1")
        spelling = next((known for known in named if key(known) == key(name)), name.strip())
        named.setdefault(spelling, []).append(value)
    return named
