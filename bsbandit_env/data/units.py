"""Units of time."""

from typing import Any

from bsbandit_env.data.cells import key
from bsbandit_env.support.arrays import positive

_DAY = 86_400.0
#: A year is 365.25 days, and a month a twelfth of that.
_SECONDS = {
    "seconds": 1.0,
    "minutes": 60.0,
    "hours": 3600.0,
    "days": _DAY,
    "weeks": 7 * _DAY,
    "months": 365.25 * _DAY / 12,
    "years": 365.25 * _DAY,
}
DEFAULT_UNIT = "days"
_WIDEST = 1e100


def in_range(name: str, value: Any) -> float:
    """`value` as a time or a rate, in a unit in which its sums and squares can neither overflow nor vanish.

    Raises:
        ValueError: If it is not from 1e-100 to 1e100.
    """
    if not 1 / _WIDEST <= positive(name, value) <= _WIDEST:
        raise ValueError(f"{name} is {value:g}; use a unit of time in which it is from {1 / _WIDEST:g} to {_WIDEST:g}")
    return float(value)


def unit_name(unit: str) -> str:
    """A calendar unit in its one spelling, as "months" for "Month". Any other unit, such as "cycles", stays."""
    plural = key(unit).removesuffix("s") + "s"
    return plural if plural in _SECONDS else unit.strip()


def seconds_in(unit: str) -> float:
    """The length of a calendar unit.

    Raises:
        ValueError: If the unit has no known length.
    """
    if unit_name(unit) not in _SECONDS:
        raise ValueError(f"times cannot be converted to or from the unit {unit!r:.40}; use {', '.join(_SECONDS)}")
    return _SECONDS[unit_name(unit)]
