"""Known distributions of times: bases, censoring laws and fixed truths."""

import math
from functools import cached_property
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from bsbandit_env.distributions import numerics
from bsbandit_env.distributions.curves import Curve, as_limit, as_times
from bsbandit_env.distributions.families import ContinuousFamily, DiscreteFamily
from bsbandit_env.distributions.sources import as_family, as_object
from bsbandit_env.support.arrays import Floats
from bsbandit_env.support.limits import MAX_GRID, TooLargeError
from bsbandit_env.support.times import onto

_NEGLIGIBLE = 1e-17  # below the smallest uniform number that a stream gives
#: Times whose squares neither underflow nor overflow.
SHORTEST = 1e-150
LONGEST = 1e150

_POWER_ROUNDING = 1e-9
_QUANTILES = 192  # on each side of the median
_CHORDS = 64  # of a table, between two of those quantiles


def has_moment(tail_power: float, order: int) -> bool:
    """Whether E[X^order] is finite, where P(X > t) falls like t^-tail_power."""
    return tail_power > order + _POWER_ROUNDING


def _subdivided(knots: Floats) -> Floats:
    return np.interp(np.arange(_CHORDS * (knots.size - 1) + 1) / _CHORDS, np.arange(knots.size), knots)


class Law:
    """A known distribution on the nonnegative line.

    Args:
        source: A frozen scipy distribution, one of scipy's newer random variables, or a dict. docs/model.md lists
            the dicts.
        role: What the law is for, as error messages should call it.
        marks: Sorted times that are in use elsewhere. A support point that is the same as one of them becomes it.

    Attributes:
        frozen: The object that was given, or that the dict describes. It is a valid `source`.
        discrete: Whether the law is on separate points, and so has no density.
        low: The start of the support.
        high: The end of the support.

    Raises:
        ValueError: If `source` is no distribution, has invalid parameters, or allows negative times.

    Example:
        >>> law = Law({"name": "weibull_min", "c": 2, "median": 6})
        >>> round(float(law.survival(6)), 6), round(law.mean(upto=12), 3)
        (0.5, 6.268)
    """

    def __init__(self, source: Any, role: str = "the distribution", marks: Floats | None = None) -> None:
        with np.errstate(all="ignore"):
            self.frozen: Any = source.frozen if isinstance(source, Law) else as_object(source, role)
            self._family = as_family(self.frozen, role)
        self.discrete = isinstance(self._family, DiscreteFamily)
        self._marks = marks if marks is not None and self.discrete else np.empty(0)
        self.low = float(onto(self._family.low, self._marks))
        self.high = float(onto(self._family.high, self._marks))
        if not self.discrete:
            self._require_usable_scale(role)

    def _require_usable_scale(self, role: str) -> None:
        # A median can underflow under an extreme shape, while the rest of the law is usable.
        if self.median > LONGEST or (self.median < SHORTEST and self.survival(SHORTEST) < 1e-15):
            raise ValueError(f"{role}, {self}, lies outside the times {SHORTEST:g} to {LONGEST:g}; use another unit")

    def __repr__(self) -> str:
        return str(self._family)

    @property
    def _points(self) -> DiscreteFamily:
        return cast(DiscreteFamily, self._family)

    @property
    def _density(self) -> ContinuousFamily:
        return cast(ContinuousFamily, self._family)

    def to_dict(self) -> dict[str, Any]:
        """The law as JSON data, which is a valid `source`.

        Raises:
            ValueError: For a user's own subclass of scipy's, or one of its newer random variables.
        """
        return self._family.to_dict()

    def survival(self, t: ArrayLike) -> Any:
        """P(X > t), for a time or an array of them."""
        with np.errstate(all="ignore"):
            return np.asarray(self._family.sf(as_times(t)), dtype=np.float64)[()]

    def at_least(self, t: Floats) -> Floats:
        """P(X >= t)."""
        if not self.discrete:
            return np.asarray(self.survival(t))
        with np.errstate(all="ignore"):
            return self._points.mass_after(self._points.count(as_times(t), inclusive=False))

    def mean(self, upto: float | None = None) -> float:
        """E[min(X, upto)], which without `upto` may be infinite."""
        limit = as_limit(upto)
        if limit < self.high:
            return self._area(limit)
        # scipy's formulas give finite numbers also where they do not apply, so the tail decides.
        if not has_moment(self.tail_power, 1):
            return math.inf
        with np.errstate(all="ignore"):
            stated = self._family.stated_mean()
        if self.low <= stated < math.inf:
            return stated
        if self.end == math.inf:
            return math.inf
        level = float(self._far_survival(np.array([self.end]))[0])
        return self._area(self.end) + self.end * level / (self.tail_power - 1)

    def _area(self, limit: float) -> float:
        return float(numerics.integrals(self._far_survival, np.array([0.0, limit]), self.breaks(limit))[0])

    def _far_survival(self, t: Floats) -> Floats:
        """Survival, with its digits also in a heavy tail, where they count towards the mean."""
        if self.discrete or self.tail_power == math.inf:
            return np.asarray(self.survival(t))
        return np.exp(self.log_survival(t))

    def log_density(self, t: Floats) -> Floats:
        """The log of the density, or of the mass at support points."""
        with np.errstate(all="ignore"):
            return self._family.log_density(t)

    def log_survival(self, t: Floats) -> Floats:
        """log P(X > t) of a continuous law, right even where scipy's underflows or is 1 - P(X <= t)."""
        with np.errstate(all="ignore"):
            result = self._density.logsf(t)
        if self._density.jumps is not None:
            return result  # the formula is our own
        # No subtraction from 1 gives less than exp(-40), and only subnormal numbers lose digits.
        sound = (result > -14) | ((result < -40) & (result > -700)) | ((result < -750) & (result > -math.inf))
        far = ~sound & (t < self.high)
        if far.any():
            given = result[far]
            summed = numerics.log_tail(self.log_density, t[far], self.high)
            # Where the two differ by more than cancellation explains, the tail is not one that the nodes suit.
            better = np.isfinite(summed) & ~(np.abs(np.exp(given) - np.exp(summed)) > 1e-14)
            result[far] = np.where(better, summed, np.nan_to_num(given, nan=-math.inf, neginf=-math.inf))
        return result

    def quantiles(self, chances: ArrayLike, upper: bool = False) -> Floats:
        """The times with these chances below them or, if `upper`, above."""
        inverse = self._family.isf if upper else self._family.ppf
        with np.errstate(all="ignore"):
            return inverse(np.asarray(chances, dtype=np.float64))

    @cached_property
    def median(self) -> float:
        """The least time with half of the mass up to it."""
        return float(self.quantiles([0.5])[0])

    def points(self, count: int) -> Floats:
        """The first `count` support points of a discrete law, or all if it has fewer."""
        return onto(self._points.points(count), self._marks)

    def count_to(self, t: float) -> float:
        """How many support points of a discrete law are at most `t`."""
        return float(self._points.count(np.asarray(t, dtype=np.float64)))

    @cached_property
    def tail_power(self) -> float:
        """The p for which P(X > t) falls like t^-p, far out. It is infinite for a light tail."""
        return math.inf if self.high < math.inf else numerics.tail_power(self.log_density, self.low)

    @cached_property
    def end(self) -> float:
        """A time that no draw exceeds in double precision."""
        if not self.discrete:
            return float(self._quantile_knots[-1])
        # A few at a time: for some families scipy sums the masses one by one.
        for times in np.minimum(self.low + np.ceil(2 ** np.arange(0, 21, 0.25)), self.high).reshape(-1, 6):
            negligible = self.survival(times) < _NEGLIGIBLE
            if negligible.any():
                return float(times[np.argmax(negligible)])
        return self.high

    @property
    def stated_jumps(self) -> Floats:
        """The times at which a continuous law's density jumps, if it was given by them."""
        return np.empty(0) if self._density.jumps is None else self._density.jumps

    def breaks(self, limit: float) -> Floats:
        """Times between which survival is smooth, up to the first one past `limit`.

        Raises:
            TooLargeError: If a discrete law has too many points up to there.
        """
        if not self.discrete:
            return self._knots[: np.searchsorted(self._knots, limit, "right") + 1]
        count = self.count_to(min(limit, self.end)) + 1
        if count > MAX_GRID:
            raise TooLargeError(
                f"{self} needs more than {MAX_GRID:,} support points; set follow_up, or use a coarser unit of time"
            )
        return self.points(int(count))

    def curve(self, limit: float) -> Curve:
        """The law as a table that holds up to `limit`: exact if discrete, else within about 1e-7 in probability."""
        times = self.breaks(limit)
        if self.discrete:
            levels = self.survival(times)
            complete = times.size >= self.count_to(self.end)
        else:
            times, levels = numerics.chords(self.survival, _subdivided(times))
            complete = times[-1] >= self.end
            # Rounding must not leave mass where there is no density.
            empty = self.log_density((times[:-1] + times[1:]) / 2) == -math.inf
            levels[1:][empty] = 1.0
        levels = np.minimum.accumulate(np.clip(levels, 0, 1))
        if complete:
            levels[levels == levels[-1]] = 0.0
        return Curve.steps(times, levels) if self.discrete else Curve(times, np.append(1.0, levels[1:]))

    @cached_property
    def _quantile_knots(self) -> Floats:
        """Quantiles of a continuous law, closest together where most of the mass is."""
        tails = special.expit(-np.sinh(np.linspace(0, math.asinh(-math.log(_NEGLIGIBLE)), _QUANTILES)))
        knots = np.concatenate([[self.low, self.high], self.quantiles(tails), self.quantiles(tails, upper=True)])
        return np.unique(knots[np.isfinite(knots) & (knots >= self.low)])

    @cached_property
    def _knots(self) -> Floats:
        """Those quantiles, and the times at which the density jumps."""
        knots = self._quantile_knots
        jumps = self._density.jumps
        if jumps is None:
            jumps = numerics.density_jumps(self.log_density, _subdivided(knots)[1:-1])
        jumps = jumps[(jumps > knots[0]) & (jumps < knots[-1])]
        return np.union1d(np.append(onto(knots, jumps), knots[[0, -1]]), jumps)
