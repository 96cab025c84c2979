"""A grid that stands for a continuous arm in the solver.

Time is cut into bins, and each bin becomes one point of the grid. With S the arm's random survival function and w the
payoff's weight, the bin (s, t] has the chance V = S(t) / S(s) of being outlived, and

    E[V] = exp(-integral of a) * product of E[1 - h]
    E[V^2] / E[V]^2 = exp(integral of a / (b + 1)) * product of E[(1 - h)^2] / E[1 - h]^2

where a is the hazard rate, b the strength, and the products are over the bin's point masses. The point's Beta hazard
has those two moments, and a lifetime that ends there is paid the mean of the integral of w up to a lifetime that ends
in the bin. So prior means are exact, and what is lost (where in its bin an observation fell) costs an error of second
order in the width of the bins.
"""

from typing import NamedTuple

import numpy as np

from bsbandit_env.arms.continuous import mesh, moments
from bsbandit_env.arms.process import Hazards
from bsbandit_env.distributions.study import Study
from bsbandit_env.models.grid.tabulation import Grid, Stretches, tabulate, teachable
from bsbandit_env.support.arrays import Floats, Ints

_NO_MASS = 1e-200  # a level at which the arm has no mass left


class _Bins(NamedTuple):
    """Sums over each bin, the last being all that lies past the last edge.

    Attributes:
        log_levels: log E[S] at the right edge of each but the last.
        mass: The chance that a lifetime ends in it.
        log_moment_ratio: log(E[V^2] / E[V]^2).
        gain: The payoff for living through it.
        paid: What is paid inside it to lifetimes that end in it, times their chance.
        lived: The same for the time that they live inside it.
    """

    log_levels: Floats
    mass: Floats
    log_moment_ratio: Floats
    gain: Floats
    paid: Floats
    lived: Floats


class Coarsener:
    """Makes grids of any size from one arm's mesh.

    Args:
        intervals: The mesh.
        study: The one that it was built for.
    """

    def __init__(self, intervals: Floats, study: Study) -> None:
        self.intervals = intervals
        self.study = study
        #: The mesh's edges, as far as they can be seen.
        self._knots = np.unique(np.minimum(intervals[:-1, moments.RIGHT], study.last_seen))
        levels = np.exp(mesh.log_survival(intervals, self._knots))
        mass = np.maximum(-np.diff(levels, prepend=1.0), 0.0)
        j, u = mesh.locate(intervals, self._knots)

        # Bins of width in proportion to density^(-1/3) have the least squared error. Far above the mean the value is
        # linear in an observation, so a logarithmic scale spends few bins there.
        paid = np.cumsum(mesh.polynomial_at(intervals, moments.GAIN, j, u, integral=True))
        scaled = np.log1p(paid / (intervals[0, moments.TAIL_MEAN] or 1.0))
        #: In proportion to the number of bins that should lie before each knot.
        self._bins_before = np.cumsum(np.cbrt(mass * np.diff(scaled, prepend=0.0) ** 2))

        is_atom = intervals[j, moments.HAZARD] > 0
        #: The point masses, heaviest first.
        self._atoms: Floats = self._knots[is_atom][np.argsort(-mass[is_atom], kind="stable")]

        # At a censoring that has been seen, or a step of the precision, what an event would teach jumps.
        before = 1 / (1 + mesh.polynomial_at(intervals, moments.STRENGTH, j, u))
        after = 1 / (1 + mesh.polynomial_at(intervals, moments.STRENGTH, j + 1, np.zeros(u.size)))
        between_intervals = (u == 1) & (j + 2 < len(intervals))
        jumps = np.where(between_intervals & ~is_atom, np.abs(before - after), 0.0)
        order = np.argsort(-levels * jumps, kind="stable")
        #: The times of those jumps, weightiest first.
        self._jumps = self._knots[order][jumps[order] > 1e-3]
        self._has_density = bool(intervals[:, moments.TOP_RATE].any())

    def edges(self, count: int) -> Floats:
        """About `count` times that part the bins. The heaviest point masses get bins of their own."""
        return np.union1d(self.landmarks(count), self.spaced_edges(count))

    @property
    def last_edge(self) -> float:
        """The latest time at which a bin can end."""
        return float(self._knots[-1])

    def _heaviest_atoms(self, count: int) -> Floats:
        all_atoms_fit = not self._has_density and self._atoms.size <= count
        return self._atoms if all_atoms_fit else self._atoms[: count // 4]

    def landmarks(self, count: int) -> Floats:
        """Those of the `edges` that lie at a point mass, a jump or an end."""
        atoms = self._heaviest_atoms(count)
        edges = [atoms, np.nextafter(atoms, 0), self._jumps[: count // 4], self._knots[:1]]
        if self._knots[-1] == self.study.last_seen:
            edges.append(self._knots[-1:])
        censoring = self.study.censoring
        if censoring and censoring.discrete:
            # Pulls are often censored at one and the same time, and must stay tied.
            stops = censoring.breaks(self._knots[-1])
            stops = stops[stops < self._knots[-1]]
            chances = self.study.reaches(stops) - censoring.survival(stops)
            chances *= np.exp(mesh.log_survival(self.intervals, stops))
            edges.append(stops[np.argsort(-chances)[: count // 4]])
        return np.asarray(np.concatenate(edges))

    def spaced_edges(self, count: int) -> Floats:
        """The rest of the `edges`, which are spaced for the least error."""
        others = max(count - self._heaviest_atoms(count).size, 2)
        return np.asarray(
            np.interp(np.arange(1, others) / others * self._bins_before[-1], self._bins_before, self._knots)
        )

    def grid(self, count: int) -> Grid:
        """The grid of about `count` points."""
        return self.grid_between(self.edges(count))

    def grid_between(self, edges: Floats) -> Grid:
        """The grid of the bins with these edges, by the equations at the top of this file."""
        bins = self._sum_over_bins(edges)
        held = np.flatnonzero(bins.mass > 1e-14 * np.append(np.exp(bins.log_levels), 0.0) + _NO_MASS)
        starts = np.append(0.0, edges)[held]
        ends = np.append(edges, np.inf)[held]
        # The mean payoff and the mean time of a lifetime that ends in each bin.
        paid = np.append(0.0, np.cumsum(bins.gain[:-1]))[held] + bins.paid[held] / bins.mass[held]
        times = starts + bins.lived[held] / bins.mass[held]
        times = np.clip(times, np.minimum(np.nextafter(starts, np.inf), ends), ends)

        # A lifetime that reaches the last bin ends there, so that one needs no hazard.
        inner = held[:-1]
        log_survival = bins.log_levels[inner] - np.append(0.0, bins.log_levels)[inner]
        hazard = -np.expm1(log_survival)
        survival = np.exp(log_survival)
        # For a Beta law, E[V^2] / E[V]^2 - 1 = hazard / (survival * (alpha + beta + 1)).
        total = hazard / np.maximum(survival * np.expm1(bins.log_moment_ratio[inner]), 1e-300) - 1
        total = np.clip(total, 1e-300, 1e300)
        table = Hazards(times[:-1], total * hazard, total * survival, hazard, survival)

        if self.study.censoring and self.study.censoring.discrete:
            seen = self._mean_seen(edges, inner, bins.mass[inner])
        else:
            seen = self.study.reaches(table.times)
        rows = tabulate(table, times[-1], self.study, Stretches(ends[:-1], np.diff(paid, prepend=0.0), seen))
        return Grid(rows, teachable(rows, self.study), False)

    def _pieces(self, edges: Floats) -> tuple[Floats, Ints]:
        """The right edges of pieces that each lie within one interval of the mesh and one bin, and each one's bin."""
        knots = np.union1d(self.intervals[:-1, moments.RIGHT], edges)
        return knots, np.searchsorted(edges, knots)

    def _sum_over_bins(self, edges: Floats) -> _Bins:
        intervals = self.intervals
        knots, bin_of = self._pieces(edges)
        log_levels = mesh.log_survival(intervals, knots)
        log_at_edges = log_levels[np.searchsorted(knots, edges)]
        outlive_bin = np.append(np.exp(log_at_edges), 0.0)

        # Each piece is integrated at its own Gauss nodes.
        j, low, high = mesh.pieces(intervals, knots)
        nodes = mesh.nodes(low, high)
        weights = (high - low)[:, None] * mesh.WEIGHTS

        def at(column: int, u: Floats = nodes, integral: bool = False) -> Floats:
            return mesh.polynomial_at(intervals, column, j[:, None], u, integral)

        def by_bin(of_pieces: Floats) -> Floats:
            return np.bincount(bin_of, of_pieces, edges.size + 1).astype(np.float64)

        fallen = at(moments.RATE, integral=True) - at(moments.RATE, low[:, None], integral=True)
        alive = np.exp(np.append(0.0, log_levels[:-1])[:, None] - fallen)
        ends_later_in_bin = np.maximum(alive - outlive_bin[bin_of, None], 0.0)
        gain = at(moments.GAIN) * weights
        paid = by_bin((ends_later_in_bin * gain).sum(axis=1))
        paid[-1] += np.exp(log_levels[-1]) * intervals[-1, moments.TAIL_MEAN]
        widths = intervals[j, moments.RIGHT] - intervals[j, moments.LEFT]

        atom = np.where((knots == intervals[j, moments.RIGHT])[:, None], intervals[j], 0.0)
        odds = atom[:, moments.HAZARD] / np.maximum(atom[:, moments.SURVIVAL], _NO_MASS)
        log_ratio = (at(moments.RATE) * weights / (at(moments.STRENGTH) + 1)).sum(axis=1)
        log_ratio += np.log1p(odds / (atom[:, moments.ALPHA] + atom[:, moments.BETA] + 1))
        return _Bins(
            log_levels=log_at_edges,
            mass=np.append(1.0, outlive_bin[:-1]) - outlive_bin,
            log_moment_ratio=by_bin(log_ratio),
            gain=by_bin(gain.sum(axis=1)),
            paid=paid,
            lived=by_bin((ends_later_in_bin * weights).sum(axis=1) * widths),
        )

    def _mean_seen(self, edges: Floats, which: Ints, mass: Floats) -> Floats:
        """P(C >= X | X is in the bin). Its value at one time would cost an error of first order if C is discrete."""
        knots, bin_of = self._pieces(edges)
        reaches = self.study.reaches(knots)
        ending = -np.diff(np.exp(mesh.log_survival(self.intervals, knots)), prepend=1.0)
        seen = np.bincount(bin_of, ending * reaches, edges.size + 1)[which] / mass
        first = np.searchsorted(bin_of, which)
        last = np.searchsorted(bin_of, which, "right") - 1
        return np.asarray(np.clip(seen, reaches[last], reaches[first]))
