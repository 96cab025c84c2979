"""What every table of a problem file shares: the spelling of its keys, and the wording of its faults."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from bsbandit_env.data.blame import blaming

#: The keys whose values are keywords, and so take any letter case.
_KEYWORDS = ("prior", "payoff", "better")
#: What people write for some of the keys.
_OTHER_WORDS = {"patients": "horizon", "pulls": "horizon", "dropout": "censoring", "drop_out": "censoring"}

Number = Annotated[float, Field(strict=True)]


def spell(word: str) -> str:
    """A key or a keyword in its one spelling."""
    return "_".join(word.lower().replace("-", " ").split())


def tidy(data: Any) -> Any:
    """A table with its own keys and keywords in their one spelling, as `follow_up` for "Follow-up".

    Tables inside it, and anything that is no table, stay as they are.

    Raises:
        ValueError: If two keys are spellings of one.
    """
    if not isinstance(data, Mapping):
        return data
    tidied: dict[str, Any] = {}
    for key, value in data.items():
        name = spell(str(key))
        if name in tidied:
            raise ValueError(f"the key {name!r} is given twice; keep one")
        tidied[name] = spell(value) if name in _KEYWORDS and isinstance(value, str) else value
    return tidied


def _explain(error: ValidationError) -> str:
    """Pydantic's first complaint, on one line."""
    first = error.errors()[0]
    place = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in first["loc"]).lstrip(".")
    if first["type"] == "value_error":
        return f"{place}: {first['ctx']['error']}".removeprefix(": ")
    if first["type"] == "missing":
        return f"{place} is missing; add it"
    if first["type"] == "float_type" and isinstance(first["input"], str):
        return f"{place} is {first['input']!r:.80}, which is text; give a number, with no quotes and no unit"
    if first["type"] == "list_type" and isinstance(first["input"], Mapping):
        return f"{place} is one table, and must be a list; write each of its tables under [[{place}]]"
    return f"{place or 'the problem'} is {first['input']!r:.80}: {first['msg']}"


def _advice(unknown: str, keys: list[str]) -> str:
    """The keys to use, after the one that was probably meant."""
    meant = get_close_matches(_OTHER_WORDS.get(unknown, unknown), keys, 1, 0.8)
    listing = f"use {', '.join(keys)}"
    return f"did you mean {meant[0]}? Else {listing}" if meant else listing


class FileTable(BaseModel):
    """A table of a problem file. Its keys take any letter case, and an unknown one is refused."""

    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if not isinstance(data, Mapping):
            return data
        data = tidy(data)
        for key in data:
            if key not in cls.model_fields:
                raise ValueError(f"the key {key!r} is unknown here; {_advice(key, list(cls.model_fields))}")
        return data

    @classmethod
    def checked(cls, data: Any) -> Self:
        """The table that some data hold.

        Raises:
            ValueError: If a key is unknown, missing or of the wrong type.
        """
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            raise ValueError(_explain(error)) from None


class _Steps(FileTable):
    times: list[Number]
    values: list[Number]


def read_steps(name: str, given: Any) -> Any:
    """A dict from each time to the value from then on, if `given` is a table. TOML's keys are always text."""
    if not isinstance(given, Mapping):
        return given
    if {"times", "values"} & {spell(str(key)) for key in given}:
        with blaming(name):
            steps = _Steps.checked(given)
        times = steps.times
        values = steps.values
    else:
        times = [_as_time(name, time, value) for time, value in given.items()]
        values = list(given.values())
    if len(times) != len(values):
        raise ValueError(f"{name} has {len(times)} times and {len(values)} values; match them")
    if len(set(times)) < len(times):
        raise ValueError(f"{name} gives one time twice; keep one")
    return dict(zip(times, values, strict=True))


def _as_time(name: str, key: Any, value: Any) -> float:
    if isinstance(value, Mapping):
        raise ValueError(f'{name} has a time with a decimal point, which TOML reads as two keys; quote it, as in "1.5"')
    try:
        return float(key)
    except (TypeError, ValueError):
        raise ValueError(
            f"{name} has the key {key!r:.40}; write steps as {{ times = [0, 6], values = [2, 5] }}"
        ) from None
