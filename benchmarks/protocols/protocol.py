"""What a trial's protocol says: the control, the test, the looks, and when to stop."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from itertools import pairwise
from numbers import Integral, Real
from typing import Any

from bsbandit_env.benchmarks.protocols.bounds import SPENDING
from bsbandit_env.data.units import in_range
from bsbandit_env.problems.tables import tidy
from bsbandit_env.support.arrays import positive, whole
from bsbandit_env.support.limits import TooLargeError

TESTS = ("log-rank", "restricted-mean", "posterior")
LOOK_KINDS = ("events", "patients", "times")
MAX_LOOKS = 50
MAX_PERIODS = 100
_MAX_HAZARDS = 20
_MOST_RATIO = 1e6  # of two hazards, as for contexts
_LEAST_ALPHA = 1e-12


def _letters(word: object) -> str:
    return "".join(filter(str.isalpha, str(word).lower()))


def _one_of(key: str, word: Any, choices: Iterable[str]) -> str:
    """A choice in any spelling of its letters, so that O'Brien-Fleming and logrank are understood."""
    known = {_letters(choice): choice for choice in choices}
    if not isinstance(word, str) or _letters(word) not in known:
        raise ValueError(f"protocol.{key} is {word!r:.80}; use one of {', '.join(known.values())}")
    return known[_letters(word)]


def _flag(key: str, value: Any) -> bool:
    if not isinstance(value, bool):
        raise ValueError(f"protocol.{key} is {value!r:.80}; use true or false")
    return value


def _between(key: str, value: Any, top: float) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < top:
        raise ValueError(f"protocol.{key} is {value!r:.80}; use a number above 0 and below {top:g}, such as 0.025")
    return float(value)


def as_hazard_ratio(name: str, value: Any) -> float:
    """`value` as a multiple of a hazard, within the limits."""
    if not 1 / _MOST_RATIO <= positive(name, value) <= _MOST_RATIO:
        raise ValueError(f"{name} is {value:g}; use a ratio of hazards from {1 / _MOST_RATIO:g} to {_MOST_RATIO:g}")
    return float(value)


def _numbers(key: str, values: Any, most: int = MAX_LOOKS) -> tuple[Any, ...]:
    listed = tuple(values) if isinstance(values, Iterable) and not isinstance(values, str | Mapping) else (values,)
    if not listed or any(isinstance(one, bool) or not isinstance(one, Real) or math.isnan(one) for one in listed):
        raise ValueError(f"protocol.{key} is {values!r:.80}; give a list of numbers")
    if len(listed) > most:
        raise TooLargeError(f"protocol.{key} has {len(listed):,} entries, and the limit is {most}")
    return listed


def _floats(key: str, values: Any) -> tuple[float, ...] | None:
    return None if values is None else tuple(map(float, _numbers(key, values)))


def _require_rising(key: str, values: Sequence[float]) -> None:
    for earlier, later in pairwise(values):
        if later <= earlier:
            raise ValueError(
                f"protocol.{key} has {later:g} after {earlier:g}; list the looks in order, each with its total so far"
            )


def _as_looks(looks: Any) -> dict[str, tuple[float, ...]] | None:
    if looks is None:
        return None
    if not isinstance(looks, Mapping) or len(looks) != 1:
        raise ValueError(
            f"protocol.looks is {looks!r:.80}; give one of events, patients or times, as in {{events = [67, 133, 200]}}"
        )
    ((word, given),) = looks.items()
    kind = _one_of("looks", word, LOOK_KINDS)
    key = f"looks.{kind}"
    values: tuple[float, ...]
    if kind == "times":
        values = tuple(in_range(f"an entry of protocol.{key}", one) for one in _numbers(key, given))
    else:
        counts = (int(one) if float(one).is_integer() else one for one in _numbers(key, given))
        values = tuple(whole(f"an entry of protocol.{key}", one, 1) for one in counts)
    _require_rising(key, values)
    return {kind: values}


def _as_control(control: Any) -> str | int:
    if isinstance(control, bool) or not isinstance(control, str | Integral):
        raise ValueError(f"protocol.control is {control!r:.80}; give an arm's label, or its number counted from 0")
    return control if isinstance(control, str) else int(control)


@dataclass(frozen=True)
class Protocol:
    """How a trial is analysed and stopped. The arguments are the keys of a problem file's `[protocol]`.

    At each look, every open arm is compared with the control. Its statistic is a z value, large where the arm does
    better; for the test "posterior" it is the chance of beating control, and `bounds` and `futility` are chances too.

    Args:
        control: The control arm's label, or its number.
        test: "log-rank", "restricted-mean" or "posterior".
        alpha: The type I error allowed: one-sided, over all looks and all arms.
        looks: `{"events": [...]}`, `{"patients": [...]}` or `{"times": [...]}`, as totals. By default there is one
            look, when all follow-up has ended. Looks by patients always end with that one.
        spending: Lan and DeMets's "obrien-fleming" or "pocock" function; or a list, which stands for `bounds`.
        bounds: For each look, the statistic above which an arm is declared better, in place of a spending function.
        information: The share of the information at each look; by default that of the events expected.
        calibrate: Whether each policy's bounds are moved until its simulated error is alpha.
        hazards: The multiples of the control's hazard at which calibration holds the error; 1 is always among them.
        futility: For each look but the last, or for them all, the statistic below which an arm is closed.
        drop_below: At each look but the last, close an arm whose chance of beating control is below this.
        binding: Whether calibration counts on arms being closed by those two rules.
        on_success: Once an arm is declared better, "stop" the trial, or "continue" with the other arms.
        periods: Stratify the test by this many periods, each with an equal share of the planned patients.
        restricted_to: The time up to which restricted means are compared; by default the follow-up.
        stratified: Where the problem has contexts, whether the tests log-rank and restricted-mean compare patients
            only within its strata.

    Raises:
        ValueError: If an argument is not valid. The message names it.

    Example:
        >>> Protocol(looks={"events": [67, 133, 200]}, spending="O'Brien-Fleming").spending
        'obrien-fleming'
    """

    control: str | int = 0
    test: str = "log-rank"
    alpha: float = 0.025
    looks: Mapping[str, Sequence[float]] | None = None
    spending: str | Sequence[float] | None = None
    bounds: Sequence[float] | None = None
    information: Sequence[float] | None = None
    calibrate: bool = True
    hazards: Sequence[float] = (0.8, 1.0, 1.25)
    futility: float | Sequence[float] | None = None
    drop_below: float | None = None
    binding: bool = True
    on_success: str = "stop"
    periods: int = 1
    restricted_to: float | None = None
    stratified: bool = True

    def __post_init__(self) -> None:
        if self.spending is not None and self.bounds is not None:
            raise ValueError("protocol.spending and protocol.bounds both set the bounds; keep one")
        listed = self.spending is not None and not isinstance(self.spending, str)
        bounds = _floats("spending", self.spending) if listed else _floats("bounds", self.bounds)
        named = "obrien-fleming" if self.spending is None else self.spending
        ratios = (*_numbers("hazards", self.hazards, _MAX_HAZARDS), 1.0)
        limit = self.restricted_to
        vars(self).update(
            control=_as_control(self.control),
            test=_one_of("test", self.test, TESTS),
            alpha=_between("alpha", self.alpha, 0.5),
            looks=_as_looks(self.looks),
            spending=None if bounds else _one_of("spending", named, SPENDING),
            bounds=bounds,
            information=_floats("information", self.information),
            calibrate=_flag("calibrate", self.calibrate),
            hazards=tuple(sorted({as_hazard_ratio("an entry of protocol.hazards", ratio) for ratio in ratios})),
            futility=_floats("futility", self.futility),
            drop_below=None if self.drop_below is None else _between("drop_below", self.drop_below, 1),
            binding=_flag("binding", self.binding),
            on_success=_one_of("on_success", self.on_success, ("stop", "continue")),
            stratified=_flag("stratified", self.stratified),
            periods=whole("protocol.periods", self.periods, 1, MAX_PERIODS),
            restricted_to=None if limit is None else positive("protocol.restricted_to", limit),
        )
        self._check_together()

    def _check_together(self) -> None:
        if self.alpha < _LEAST_ALPHA:
            raise ValueError(f"protocol.alpha is {self.alpha:g}; use at least {_LEAST_ALPHA:g}")
        if self.test == "posterior" and self.periods > 1:
            raise ValueError("protocol.periods stratifies the tests log-rank and restricted-mean, and not posterior")
        if self.information is not None:
            _require_rising("information", self.information)
            if self.bounds is not None:
                raise ValueError("protocol.information is for a spending function, which bounds replace; keep one")
            if not (self.information[0] > 0 and self.information[-1] == 1):
                raise ValueError(f"protocol.information is {list(self.information)}; give shares above 0 that end at 1")

    @classmethod
    def load(cls, source: "Protocol | Mapping[str, Any] | None") -> "Protocol":
        """A protocol as it is, or from the dict of its arguments; None gives the default one."""
        if source is None:
            return cls()
        if isinstance(source, Protocol):
            return source
        if not isinstance(source, Mapping):
            raise ValueError(f"protocol is {source!r:.80}; give a Protocol, or a table such as [protocol]")
        arguments = tidy(source)
        names = [field.name for field in fields(cls)]
        for key in arguments:
            if key not in names:
                raise ValueError(f"the key protocol.{key:.80} is unknown; use {', '.join(names)}")
        return cls(**arguments)

    def resized(self, before: int, after: int) -> "Protocol":
        """The protocol for `after` patients in place of `before`: looks by events or patients grow in proportion."""
        if self.looks is None or "times" in self.looks:
            return self
        looks = {kind: [math.ceil(count * after / before) for count in own] for kind, own in self.looks.items()}
        return replace(self, looks=looks)

    def to_dict(self) -> dict[str, Any]:
        """Its arguments, without those that are None."""
        return {
            field.name: getattr(self, field.name) for field in fields(self) if getattr(self, field.name) is not None
        }
