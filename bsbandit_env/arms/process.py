"""The parameters of a beta-Stacy process, before any data."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bsbandit_env.distributions.laws import Law
from bsbandit_env.support.arrays import Floats, nonnegative, positive
from bsbandit_env.support.times import canonical, onto


class Hazards(NamedTuple):
    """Independent Beta(alpha, beta) hazards at some times.

    Attributes:
        hazard: The mean hazard, alpha / (alpha + beta). Far in a tail alpha and beta underflow, and this does not.
        survival: One less the mean hazard, without the cancellation.
    """

    times: Floats
    alpha: Floats
    beta: Floats
    hazard: Floats
    survival: Floats

    def take(self, which: Any) -> "Hazards":
        """Those that an index, a slice or a mask selects."""
        return Hazards(*(column[which] for column in self))

    def given(self, events: Floats, passed: Floats) -> "Hazards":
        """The posterior after `events` lifetimes ended at each time and `passed` were seen to outlive it."""
        alpha = self.alpha + events
        beta = self.beta + passed
        seen = events + passed > 0
        total = np.where(seen, alpha + beta, 1.0)
        hazard = np.where(seen, alpha / total, self.hazard)
        survival = np.where(seen, beta / total, self.survival)
        return Hazards(self.times, alpha, beta, hazard, survival)


class Precision:
    """c(t): a number, a step function or any function of time.

    Args:
        source: As the `precision` of `priors.beta_stacy`.
        base: The law to whose points a list of values belongs.
        name: What error messages call it.

    Attributes:
        function: The function, if it is one.
        starts: The time at which each step starts.
        values: The value on each step.

    Raises:
        ValueError: If a value is not above 0, or a list does not fit the base.
    """

    def __init__(self, source: Any, base: Law, name: str = "precision") -> None:
        self.function = source if callable(source) else None
        self.starts: Floats = np.zeros(1)
        if isinstance(source, Mapping):
            starts = canonical(nonnegative(f"the times of {name}", list(source)))
            order = np.argsort(starts)
            self.starts = starts[order]
            if (np.diff(self.starts) == 0).any():
                raise ValueError(f"{name} has two values for one time, but for rounding; keep one")
            values = list(source.values())
            source = [values[i] for i in order]
        elif isinstance(source, list | tuple | np.ndarray) and np.ndim(source):
            if not base.discrete:
                raise ValueError(
                    f"a table of {name}s for a continuous base maps times to values, as in {{0: 5, 10: 1}}"
                )
            size = base.count_to(math.inf)
            if size not in (len(source), math.inf):
                raise ValueError(f"{name} has {len(source)} values but {base} has {size:.0f} points; give one for each")
            self.starts = base.points(len(source))
        else:
            source = [1.0 if self.function else source]
        if not len(source):
            raise ValueError(f"{name} is an empty table; give at least one value")
        self.values = np.array([positive(name, value) for value in source])
        if self.values.max() > 1e300:
            raise ValueError(f"{name} reaches {self.values.max():g}; keep it below 1e300")

    @property
    def constant(self) -> float | None:
        """Its value, if it has only one."""
        return float(self.values[0]) if self.function is None and np.all(self.values == self.values[0]) else None

    def __call__(self, t: Floats, unused: Any = False) -> Floats:
        """c at each time. Where `unused` holds, a function may underflow to 0 or be undefined."""
        if self.function is None:
            if self.values.size == 1:
                return np.full(np.shape(t), self.values[0])
            return self.values[np.maximum(np.searchsorted(self.starts, t, "right") - 1, 0)]
        with np.errstate(all="ignore"):
            values = np.vectorize(self.function, otypes=[np.float64])(t)
        bad = ~((values > 0) & (values < math.inf))
        if (bad & ~np.asarray(unused)).any():
            at = np.flatnonzero(bad)[0]
            raise ValueError(f"precision({t.flat[at]:g}) is {values.flat[at]:g}; it must be finite and above 0")
        return np.asarray(np.where(bad, np.clip(np.nan_to_num(values), 1e-300, 1e300), values))

    def at_points(self, times: Floats, unused: Any = False) -> Floats:
        """c at the points of a grid. A step that starts at the same time as a point includes it."""
        return self(onto(times, self.starts), unused)

    def to_data(self) -> Any:
        """A number, or the times and values of the steps. Raises a ValueError for a function."""
        if self.function is not None:
            raise ValueError("a precision that is a function cannot be written as data; give it as a table")
        return self.constant or {"times": self.starts.tolist(), "values": self.values.tolist()}


@dataclass(frozen=True, eq=False)
class Centred:
    """The process with mean `base`: beta(t) = precision(t) * P(X > t), or `precision` itself if homogeneous."""

    base: Law
    precision: Precision
    homogeneous: bool = False

    def __str__(self) -> str:
        strength = "a varying precision" if self.precision.constant is None else f"{self.precision.constant:g}"
        return f"{self._name}({self.base}, {strength})"

    @property
    def _name(self) -> str:
        if self.homogeneous:
            return "homogeneous"
        return "beta_stacy" if self.precision.constant is None else "dirichlet"

    def to_dict(self) -> dict[str, Any]:
        key = "beta" if self.homogeneous else "precision"
        return {"prior": self._name, "base": self.base.to_dict(), key: self.precision.to_data()}

    @property
    def end(self) -> float:
        """The last time at which an event is allowed."""
        return self.base.high

    def beta(self, t: Floats, log_survival: Floats) -> Floats:
        """The process's beta(t), given the base's log P(X > t)."""
        precision = self.precision.at_points if self.base.discrete else self.precision
        strength = precision(t, unused=log_survival < -40)
        return strength if self.homogeneous else strength * np.exp(log_survival)

    def count_to(self, t: float) -> float:
        """How many points of a discrete base are at most `t`."""
        return self.base.count_to(t)

    def hazards(self, count: int) -> Hazards:
        """Those of the first `count` points of a discrete base that have mass."""
        # scipy's survival functions underflow or cancel far out, so there the masses are summed from further out still.
        times = self.base.points(count + max(count // 8, 256))
        log_mass = self.base.log_density(times)
        log_tail = np.logaddexp.accumulate(np.append(log_mass, self._log_beyond(times[-1], log_mass))[::-1])[::-1]
        held = np.flatnonzero(log_mass[:count] > -math.inf)
        times = times[held]
        hazard = np.exp(log_mass[held] - log_tail[held])
        survival = np.exp(log_tail[held + 1] - log_tail[held])
        if self.homogeneous:
            strength = self.precision.at_points(times)
            alpha = strength * hazard / np.where(survival > 0, survival, 1)
            return Hazards(times, alpha, np.where(survival > 0, strength, 0.0), hazard, survival)
        total = self.beta(times, log_tail[held])
        return Hazards(times, total * hazard, total * survival, hazard, survival)

    def _log_beyond(self, last: float, log_mass: Floats) -> float:
        """log P(X > last). Where that underflows, the masses are taken to go on falling by their last ratio."""
        beyond = float(self.base.survival(last))
        stated = math.log(beyond) if beyond > 0 else -math.inf
        if beyond > 1e-12 or last >= self.base.high or not -math.inf < log_mass[-1] < log_mass[-2]:
            return stated
        geometric = float(log_mass[-1]) - math.log(math.expm1(log_mass[-2] - log_mass[-1]))
        return stated if geometric > -600 and beyond > 0 else geometric


@dataclass(frozen=True, eq=False)
class Listed:
    """The process whose alpha and beta are given point by point."""

    times: Floats
    alpha: Floats
    beta: Floats

    def __str__(self) -> str:
        if self._bernoulli:
            return f"bernoulli({self.beta[0]:g}, {self.alpha[0]:g})"
        return f"discrete on {self.times.size} points from {self.times[0]:g} to {self.times[-1]:g}"

    @property
    def _bernoulli(self) -> bool:
        return bool(
            self.times.tolist() == [0, 1]
            and self.alpha[1] == 1
            and self.beta[1] == 0
            and self.alpha[0] * self.beta[0] > 0
        )

    def to_dict(self) -> dict[str, Any]:
        if self._bernoulli:
            return {"prior": "bernoulli", "a": float(self.beta[0]), "b": float(self.alpha[0])}
        return {"prior": "discrete"} | {name: getattr(self, name).tolist() for name in ("alpha", "beta", "times")}

    @property
    def end(self) -> float:
        """The last time of the grid."""
        return float(self.times[-1])

    def count_to(self, t: float) -> float:
        """How many points are at most `t`."""
        return int(np.searchsorted(self.times, onto(t, self.times), "right"))

    def hazards(self, count: int) -> Hazards:
        """Those of the first `count` points."""
        alpha = self.alpha[:count]
        beta = self.beta[:count]
        total = np.where(alpha + beta > 0, alpha + beta, 1.0)
        return Hazards(self.times[:count], alpha, beta, alpha / total, np.where(alpha > 0, beta / total, 1.0))
