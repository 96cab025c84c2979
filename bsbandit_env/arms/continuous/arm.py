"""Arms whose base has a density."""

import math
from functools import cached_property

import numpy as np

from bsbandit_env.arms.base import Arm
from bsbandit_env.arms.continuous import mesh, moments
from bsbandit_env.arms.continuous.mesh import AtNodes
from bsbandit_env.arms.continuous.paths import path
from bsbandit_env.arms.process import Centred, Hazards
from bsbandit_env.distributions.curves import Curve
from bsbandit_env.distributions.laws import LONGEST, has_moment
from bsbandit_env.distributions.study import WHOLE_LIFE, Study
from bsbandit_env.support.arrays import Bools, Floats
from bsbandit_env.support.streams import Key
from bsbandit_env.support.times import FLOAT32_ROUNDING, onto, same, snap

# Falls in the base's log survival.
_UNREACHED = 41.0  # past this no draw ever lands
_MESH_END = 92.0
_VARIANCE_CUT = math.log(1e6)  # an infinite variance is replaced by that of the hazards up to here

_INSET = 1e-9  # the share of an interval, in from each edge, at which a jump of the strength is looked for
_TO_INSETS = np.polynomial.polynomial.polyvander([_INSET, 1 - _INSET], moments.TERMS - 1).T


class ContinuousArm(Arm[Centred]):
    """An arm with a continuous base. Its posterior has a point mass at each event."""

    discrete = False

    @property
    def atoms(self) -> Floats:
        return np.unique(self.events)

    def admit(self, times: Floats, censored: Bools, rounding: float = 0.0) -> Floats:
        base = self.process.base
        times, _ = snap(times, self.marks, rounding)
        impossible = ~censored
        impossible[impossible] = ~(base.log_density(times[impossible]) > -math.inf)
        # A density may be 0 at the very edge of where it has mass.
        if impossible.any():
            impossible &= ~np.isin(times, [base.low, base.high, *self.events])
            for nudge in (1 - FLOAT32_ROUNDING, 1 + FLOAT32_ROUNDING):
                impossible[impossible] = ~(base.log_density(nudge * times[impossible]) > -math.inf)
            impossible |= ~censored & ((times < base.low) | (times > base.high))
        self._refuse_events(times, impossible)
        return times

    @cached_property
    def marks(self) -> Floats:
        """The observed times and the ends of the support, onto which `admit` moves a time within rounding."""
        marks = np.union1d(self.observed_times, [self.process.base.low, self.end])
        return np.asarray(marks[np.isfinite(marks)])

    def draw(self, key: Key) -> Curve:
        return path(self._whole, key)

    def _survival(self, t: Floats) -> Floats:
        base = self.process.base
        t = onto(t, self.events)
        known = min(self.farthest, base.high)
        log_levels = mesh.log_survival(self._fine, np.clip(t, 0.0, known))
        later = (t > known) & (known < base.high)
        # Past the data the hazard is the base's.
        log_levels[later] += base.log_survival(t[later]) - max(base.log_survival(np.array([known]))[0], -1e300)
        return np.where(t < 0, 1.0, np.exp(log_levels))

    def _mean(self, limit: float) -> float:
        if limit == 0 or (limit == math.inf and WHOLE_LIFE.has_infinite_mean(self.process.base)):
            return limit
        self.require_mean(limit)
        fine = self._fine if limit == math.inf else self.mesh(Study(None, limit, "restricted"), step=mesh.FINE_STEP)
        return float(fine[0, moments.TAIL_MEAN])

    def require_mean(self, limit: float) -> None:
        """Raise a ValueError if the mean up to `limit` depends on where mass left beyond the support lies."""
        if limit > self.end and not same(limit, self.end) and self.censorings.max(initial=0) >= self.end:
            raise ValueError(
                f"the mean of {self} is undefined, because a censoring leaves mass beyond its last time, {self.end:g}; "
                f"widen the base, or stop at {self.end:g} or earlier with follow_up (or upto)"
            )

    @cached_property
    def _whole(self) -> Floats:
        return self.mesh(WHOLE_LIFE)

    @cached_property
    def _fine(self) -> Floats:
        return self.mesh(WHOLE_LIFE, step=mesh.FINE_STEP)

    def reach(self, start: float = 0.0) -> float:
        """A time that no lifetime passes in double precision, even one known to outlive `start` and the data."""
        return float(self._times_until_fall(max(start, self.farthest), _UNREACHED)[-1])

    def mesh(self, study: Study, start: float = 0.0, step: float = mesh.STEP) -> Floats:
        """Tabulate the posterior.

        Args:
            study: How lifetimes are censored and paid.
            start: The mesh holds for further observations up to `reach(start)`.
            step: The hazard that an interval may hold.

        Returns:
            The mesh, whose columns `moments` names.

        Raises:
            TooLargeError: If the arm has too many distinct observed times.
        """
        base = self.process.base
        starts = {0.0, self.farthest, max(start, self.farthest)}
        knots = np.concatenate([self.observed_times, *(self._times_until_fall(time, _MESH_END) for time in starts)])
        end = min(knots.max(), base.high)
        knots = np.concatenate([knots, mesh.landmarks(base, end), self.process.precision.starts])
        intervals = mesh.refine(knots[knots <= end], self._at_nodes, study, base.median, step, base.low)

        edges = intervals[:, moments.RIGHT]
        strength = np.where(edges < base.high, self.process.beta(edges, base.log_survival(edges)), 0.0)
        intervals[:, moments.BETA] = strength + self.tally(edges)[1]
        # What the intervals leave of a bounded base lies within rounding of its end, and is put there.
        times = np.union1d(self.events, [end]) if end == base.high else self.atoms
        events = self.tally(times)[0]
        beta = intervals[np.searchsorted(edges, times), moments.BETA]
        alpha = np.where(events + beta > 0, events, 1.0)
        atoms = Hazards(times, alpha, beta, alpha / (alpha + beta), beta / (alpha + beta))
        if study.limit < math.inf or end == base.high:
            return mesh.finish(intervals, atoms)
        return mesh.finish(intervals, atoms, self._payoff_beyond(end, study), self._variance_cut(study))

    def _payoff_beyond(self, end: float, study: Study) -> float:
        """The mean payoff after `end` of a lifetime that outlives it: end * w(end) / (p - 1).

        P(X > t) * w(t) is taken to fall like t^-p, which is exact for the heavy tails where it matters.
        """
        base = self.process.base
        at_end = np.array([end])
        power = end * math.exp(base.log_density(at_end)[0] - base.log_survival(at_end)[0]) + study.weight_power
        return end * float(study.weight(at_end)[0]) / (power - 1) if power > 1 else 0.0

    def _variance_cut(self, study: Study) -> float:
        """The time past which hazards are left out of the mean payoff's variance, if that is infinite."""
        if has_moment(self.process.base.tail_power + 2 * study.weight_power, 2):
            return math.inf
        return float(self._times_until_fall(self.farthest, _VARIANCE_CUT)[-1])

    def _times_until_fall(self, start: float, fall: float) -> Floats:
        """Times from `start` on, ever further apart, up to where the base's log survival has fallen by `fall`."""
        base = self.process.base
        start = max(start, base.low)
        if base.high < math.inf:
            return np.append(base.high - max(base.high - start, 0) * 2.0 ** -np.arange(34), base.high)
        origin = max(start, base.median)
        with np.errstate(over="ignore"):
            times = origin + origin * 2.0 ** np.arange(-44, 500, 0.5)
        times = np.append(times[times < LONGEST], max(LONGEST, 2 * origin))
        at_start, at_origin = np.maximum(base.log_survival(np.array([start, origin])), -1e300)
        least_fall = at_start - at_origin + 0.05  # closer times would only crowd the mesh
        chosen = [np.array([start, origin])]
        # scipy is slow, and can fail, far past where the fall is reached, so it is asked a part at a time.
        for part in np.array_split(times, max(1, times.size // 100)):
            fallen = at_start - base.log_survival(part)
            reached = fallen >= fall
            size = np.argmax(reached) + 1 if reached.any() else part.size
            chosen.append(part[:size][fallen[:size] >= least_fall])
            if reached.any():
                break
        return np.concatenate(chosen)

    def _at_nodes(self, left: Floats, right: Floats) -> AtNodes:
        """The posterior's rate a * b / (b + Y) and strength b + Y, where Y observations outlive each interval."""
        base = self.process.base
        width = right - left
        nodes = mesh.nodes(left, right)
        insets = np.column_stack([left + _INSET * width, right - _INSET * width])
        log_levels = base.log_survival(np.column_stack([nodes, insets, left, right]))
        at_nodes, at_insets, at_edges = np.split(log_levels, [-4, -2], axis=1)
        strength = self.process.beta(nodes, at_nodes)
        inset_strength = self.process.beta(insets, at_insets)
        most_strength = np.maximum(strength.max(axis=1), inset_strength.max(axis=1))
        at_risk = np.add(*self.tally(right))
        with np.errstate(all="ignore"):
            prior_rate = np.nan_to_num(np.exp(base.log_density(nodes) - at_nodes + np.log(width)[:, None]), posinf=0.0)
            rate = prior_rate * _prior_share(strength, at_risk[:, None])
            # The base's survival says exactly how much hazard the nodes should show.
            exact = at_edges[:, 0] - at_edges[:, 1]
            # Rounding in a time or a large logarithm is no reason to split an interval.
            noise = 1e-14 * (abs(at_edges[:, 1]) + right / width) * (1 + exact)
            missed = np.nan_to_num(abs(prior_rate @ mesh.WEIGHTS - exact) - noise, posinf=0.0)
            missed *= _prior_share(most_strength, at_risk)
        # A jump of the strength between an edge and the nearest node shows only at the insets.
        jump = abs(strength @ mesh.TO_POWERS @ _TO_INSETS - inset_strength).max(axis=1) / (1 + most_strength + at_risk)
        missed = np.maximum(missed, 0.1 * jump * np.minimum(rate @ mesh.WEIGHTS, 1))
        return AtNodes(rate, strength + at_risk[:, None], missed)


def _prior_share(strength: Floats, at_risk: Floats) -> Floats:
    """b / (b + Y), which is 1 where no observation is at risk even if b has underflowed."""
    return np.where(at_risk > 0, strength / (strength + at_risk), 1.0)
