"""How a lifetime is censored and paid."""

import math
from typing import Any

import numpy as np

from bsbandit_env.distributions.curves import Curve
from bsbandit_env.distributions.laws import SHORTEST, Law, has_moment
from bsbandit_env.distributions.numerics import integrals
from bsbandit_env.support.arrays import Floats, positive
from bsbandit_env.support.times import canonical, merged, onto, snap

PAYOFFS = ("observed", "restricted", "lifetime")
DIRECTIONS = ("longer", "shorter")


class Study:
    """A censoring law, a follow-up and a payoff. A mean payoff is `sign` times the integral of P(X > t) * weight(t).

    Args:
        censoring: The law of the drop-out time C, or None.
        follow_up: The time at which every pull is censored at the latest, or None.
        payoff: "observed", "restricted" or "lifetime".
        better: "longer" or "shorter".
        marks: The times at which arms have point masses. A censoring time that is the same as some of them becomes
            the latest of those, so that rounding never hides an event that ties with it.

    Attributes:
        follow_up: Infinite if there is none.
        sign: 1 where longer is better, and -1 where shorter is.
        last_seen: No observation is longer than this.
        limit: No lifetime is paid beyond this.
        dropout: The censoring law if it cuts the payoff short, so that its survival is the weight. Else None.

    Raises:
        ValueError: If an argument is none of those.
    """

    def __init__(
        self,
        censoring: Any = None,
        follow_up: float | None = None,
        payoff: str = "observed",
        better: str = "longer",
        marks: Floats | None = None,
    ) -> None:
        if payoff not in PAYOFFS:
            raise ValueError(f"payoff is {payoff!r}; use one of {', '.join(PAYOFFS)}")
        if better not in DIRECTIONS:
            raise ValueError(f"better is {better!r}; use longer or shorter")
        latest = np.empty(0) if marks is None else np.unique(-merged(-marks))
        self.follow_up = math.inf
        if follow_up not in (None, math.inf):
            self.follow_up = float(snap(positive("follow_up", follow_up), latest)[0])
        if self.follow_up < SHORTEST:
            raise ValueError(f"follow_up is {self.follow_up:g}, and the least is {SHORTEST:g}; use another unit")
        self.censoring = None if censoring is None else Law(censoring, "the censoring law", latest)
        self.payoff = payoff
        self.better = better
        self.sign = 1.0 if better == "longer" else -1.0
        self.last_seen = min(self.follow_up, self.censoring.high) if self.censoring else self.follow_up
        self.limit = {"observed": self.last_seen, "restricted": self.follow_up, "lifetime": math.inf}[payoff]
        self.dropout = self.censoring if payoff == "observed" else None

    def tied(self, times: Floats) -> Floats:
        """Canonical times, with each that is the same as a possible censoring time made equal to it."""
        stops = np.array([self.last_seen])
        if self.censoring and self.censoring.discrete:
            stops = np.union1d(stops, self.censoring.breaks(min(times.max(initial=0), self.last_seen)))
        return onto(canonical(times), stops[np.isfinite(stops)])

    def reaches(self, t: Floats) -> Floats:
        """P(C >= t): the chance that an event at `t` is seen."""
        return np.where(t <= self.last_seen, self.censoring.at_least(t) if self.censoring else 1.0, 0.0)

    def weight(self, t: Floats) -> Floats:
        """The chance that living at time `t` is paid."""
        return np.where(t < self.limit, self.dropout.survival(t) if self.dropout else 1.0, 0.0)

    @property
    def weight_power(self) -> float:
        """The p for which the weight falls like t^-p, far out."""
        if self.limit < math.inf:
            return math.inf
        return self.dropout.tail_power if self.dropout else 0.0

    def gains(self, edges: Floats) -> Floats:
        """The integrals of the weight between consecutive `edges`: the size of the payoff for living through each."""
        edges = np.minimum(edges, self.limit)
        if self.dropout is None:
            return np.diff(edges)
        edges = np.minimum(edges, self.dropout.end)
        return integrals(self.weight, edges, self.dropout.breaks(edges[-1]))

    def has_infinite_mean(self, truth: Law | Curve) -> bool:
        """Whether lifetimes from this distribution have an infinite mean payoff."""
        return self.limit == math.inf and not has_moment(truth.tail_power + self.weight_power, 1)

    def has_infinite_variance(self, truth: Law | Curve) -> bool:
        """Whether lifetimes from this distribution have payoffs with an infinite variance."""
        return self.limit == math.inf and not has_moment(truth.tail_power + self.weight_power, 2)

    def tabulate(self, truth: Law | Curve) -> Curve:
        """A true distribution as a table that holds wherever it is seen or paid."""
        return truth.curve(min(self.limit, self.dropout.end) if self.dropout else self.limit)

    def mean_payoff(self, truth: Law | Curve) -> float:
        """The mean payoff of lifetimes from this distribution, which may be infinite."""
        if self.dropout is None or self.has_infinite_mean(truth):
            return self.sign * truth.mean(self.limit)
        end = min(self.limit, self.dropout.end)
        curve = self.tabulate(truth)
        if curve.levels[-1] == 0:
            end = min(end, curve.times[-1])
        breaks = np.append(curve.times, self.dropout.breaks(end))
        return self.sign * float(integrals(lambda t: curve.survival(t) * self.weight(t), np.array([0, end]), breaks)[0])

    def censoring_curve(self, longest: float) -> Curve:
        """The law of the censoring time before follow-up caps it, for lifetimes up to `longest`."""
        if self.censoring is None:
            return Curve(np.zeros(1), np.ones(1))
        return self.censoring.curve(min(longest, self.follow_up))


#: Nothing is censored, and the whole lifetime is paid.
WHOLE_LIFE = Study(payoff="lifetime")
