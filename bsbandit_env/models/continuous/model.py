"""The posterior of independent arms of which at least one is continuous."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np

from bsbandit_env.arms.base import Arm
from bsbandit_env.arms.continuous import mesh, moments
from bsbandit_env.arms.continuous.arm import ContinuousArm
from bsbandit_env.arms.continuous.paths import FINE, QUICK, Detail
from bsbandit_env.arms.discrete import DiscreteArm
from bsbandit_env.arms.process import Hazards
from bsbandit_env.distributions.history import Outcomes
from bsbandit_env.distributions.study import Study
from bsbandit_env.models.continuous.coarsen import Coarsener
from bsbandit_env.models.continuous.kernels import ContinuousStats, Meshes, rows_of
from bsbandit_env.models.grid.model import GridModel
from bsbandit_env.models.grid.tabulation import Grid, arm_hazards
from bsbandit_env.models.posterior import (
    MEAN,
    NEWS,
    SD,
    Candidates,
    PosteriorModel,
    Setting,
    Stats,
    Support,
    admit_by_arm,
)
from bsbandit_env.support import costs
from bsbandit_env.support.arrays import Bools, Floats, Ints

_FEWEST_POINTS = 16
_MOST_POINTS = 4096
_MESH_ERROR = 1e-7  # relative, in a mean
_FINE_MESH_ERROR = 1e-9
_CANDIDATES = 24
_HELD_LIFETIMES = 2048  # of all the arms of an episode
_TIED = 1e-13  # draws this close, relatively, are taken as equal by policies


class _ArmMesh(NamedTuple):
    intervals: Floats
    #: The longest lifetime that the arm gives.
    longest: float
    #: The longest observation for which the mesh holds.
    reach: float


def _no_hazard(left: Floats, right: Floats) -> mesh.AtNodes:
    """Between its points, a discrete arm has neither a hazard rate nor a strength."""
    zeros = np.zeros((left.size, moments.TERMS))
    return mesh.AtNodes(zeros, zeros, np.zeros(left.size))


def _discrete_mesh(arm: DiscreteArm, study: Study, reach: float) -> _ArmMesh:
    table, beyond, span = arm_hazards(arm, study, reach)
    longest = beyond if span == table.times.size else float(table.times[span])
    cut = beyond < study.limit and arm.process.count_to(beyond) < arm.size
    if beyond < math.inf:
        certain_end = (beyond, 1.0, 0.0, 1.0, 0.0)
        table = Hazards(*(np.append(*pair) for pair in zip(table, certain_end, strict=True)))
    knots = np.append(table.times, study.limit if beyond == math.inf else beyond)
    intervals = mesh.refine(knots, _no_hazard, study, float(knots[knots > 0].min(initial=1.0)), mesh.STEP)
    return _ArmMesh(mesh.finish(intervals, table), longest, longest if cut else math.inf)


def _arm_mesh(arm: Arm[Any], study: Study, reach: float) -> _ArmMesh:
    if isinstance(arm, DiscreteArm):
        return _discrete_mesh(arm, study, reach)
    assert isinstance(arm, ContinuousArm)
    arm.require_finite_payoff(study)
    arm.require_mean(study.limit)
    start = min(reach, study.limit)
    longest = arm.reach(start)
    cut = longest < min(study.limit, arm.process.base.high)
    return _ArmMesh(arm.mesh(study, start), longest, longest if cut else math.inf)


def _tied(means: Floats) -> Floats:
    """The means, made equal where only the error of their meshes tells them apart, so that policies split the tie."""
    order = np.argsort(means)
    ranked = means[order]
    apart = np.append(True, np.diff(ranked) > _MESH_ERROR * ranked[1:])
    return np.asarray(ranked[apart][np.cumsum(apart) - 1][np.argsort(order)])


def _are_paid(intervals: Floats) -> Bools:
    return np.asarray(intervals[:, moments.GAIN] > 0)


def _weight_on_events(intervals: Floats) -> float:
    """The sum of a mesh's alphas while time is paid: the integral of rate * strength, and those at its edges."""
    paid = _are_paid(intervals)
    continuous = mesh.interval_hazards(intervals[paid]) @ intervals[paid, moments.TOP_STRENGTH]
    return float(continuous + intervals[:-1, moments.ALPHA] @ paid[1:])


def _detail_for(meshes: list[Floats]) -> Detail:
    """How closely posterior draws must follow their paths to put the arms in the right order.

    An arm with the weight m on events has no true jump with the chance exp(-m * depth), and its path is then the drift
    that stands for the rest. Between two such paths the drift would always favour the same arm. So where two arms have
    m < 1, the depth grows until that is rare, or until the drift is too small to break a tie.
    """
    lightest = sorted(meshes, key=_weight_on_events)[:2]
    weight = _weight_on_events(lightest[-1])
    if weight >= 1:
        return QUICK
    depth = min(QUICK.depth / max(weight, 1e-300), -math.log(_TIED))
    strength = max(float(intervals[:, moments.TOP_STRENGTH].max()) for intervals in lightest)
    # A third arm may have a strong prior and much hazard, and must not get more jumps than a true arm would.
    hazard = max(float(mesh.interval_hazards(intervals[_are_paid(intervals)]).sum()) for intervals in meshes)
    jumps = min(depth * strength, FINE.jumps / max(hazard, 1e-300))
    return Detail(depth, max(QUICK.jumps, jumps), _TIED)


class _CoarsenedModel(GridModel):
    """Grids that stand for meshes. However fine they are, they have the error of the meshes."""

    def __init__(self, grids: Sequence[Grid], meshed: "ContinuousModel") -> None:
        super().__init__(grids, meshed.arms, meshed.setting, discretised=True)
        self._meshed = meshed

    def cut_error(self, discounts: Floats) -> float:
        return super().cut_error(discounts) + self._meshed.mesh_error * float(discounts.sum())


class ContinuousModel(PosteriorModel):
    """Independent arms, each tabulated on a mesh. The solver works on a grid that stands for it.

    Args:
        arms: Continuous or discrete.
        setting: Each arm's study, and the horizon.
        reach: The meshes hold for observations up to this time at least.

    Raises:
        ValueError: If a mean payoff is infinite or undefined.
    """

    def __init__(self, arms: Sequence[Arm[Any]], setting: Setting, reach: float = 0.0) -> None:
        self.arms = arms
        self.setting = setting
        self._pairs = list(zip(arms, setting.studies, strict=True))
        built = {pair: _arm_mesh(*pair, reach) for pair in set(self._pairs)}
        meshes = [built[pair] for pair in self._pairs]
        starts = np.cumsum([0, *(len(one.intervals) for one in meshes)])
        intervals = np.concatenate([one.intervals for one in meshes])
        self.meshes = Meshes(intervals, starts, setting.sign, _detail_for([one.intervals for one in meshes]))
        self.prior = np.empty((self.n_arms, 3))
        self.prior[:, [MEAN, SD, NEWS]] = intervals[starts[:-1], moments.TAIL_MEAN : moments.TAIL_NEWS + 1]
        self.prior[:, MEAN] = setting.sign * _tied(self.prior[:, MEAN])
        self.prior[:, SD] **= 0.5
        self.longest_by_arm = np.array([one.longest for one in meshes])
        self.longest = min(float(self.longest_by_arm.max()), max(study.limit for study in setting.studies))
        self.reach = min(one.reach for one in meshes)
        self.posterior_seconds = costs.integrating_seconds(len(intervals) / self.n_arms / 2 + self.horizon / 4)
        #: How many of an arm's lifetimes a true path gives in one pass, at most.
        self.batch = 2 ** int(np.clip(math.log2(min(2 * self.horizon - 1, _HELD_LIFETIMES / self.n_arms)), 2, 8))
        self.row_bytes = 9 * self.horizon + (72 + 8 * self.batch) * self.n_arms + 32 * self.batch

    def stats(self, rows: int) -> ContinuousStats:
        times = np.empty((rows, self.horizon))
        censored = np.empty((rows, self.horizon), np.bool_)
        return ContinuousStats(self.n_arms, self.meshes, times, censored, np.zeros((rows, self.n_arms + 1), np.int64))

    def seen(self, stats: Stats) -> tuple[Outcomes, Ints]:
        own = cast(ContinuousStats, stats)
        places = np.arange(own.bounds[:, -1].max(initial=0))
        used = places < own.bounds[:, -1:]
        arms = np.zeros(used.shape, np.int64)
        for k in range(1, self.n_arms):
            arms += used & (places >= own.bounds[:, k : k + 1])
        times = np.where(used, own.times[:, : places.size], 0.0)
        return Outcomes(arms, times, used & own.censored[:, : places.size]), used.astype(np.int64)

    def admit(self, outcomes: Outcomes, rounding: float) -> Floats:
        return admit_by_arm(self.arms, outcomes, rounding)

    def support(self, arm: int) -> Support:
        own, study = self._pairs[arm]
        if isinstance(own, DiscreteArm):
            return Support(self.candidates(arm, censored=False).times)
        assert isinstance(own, ContinuousArm)
        low = own.process.base.low
        intervals = self.meshes.intervals[rows_of(self.meshes, arm)]
        # It is stated up to the first gap. The mesh's last row has no hazard rate either.
        empty = (intervals[:, moments.TOP_RATE] <= 0) & (intervals[:, moments.RIGHT] > low)
        high = min(float(intervals[np.argmax(empty), moments.LEFT]), self.reach)
        marks = np.union1d(own.marks, [study.last_seen])
        return Support(marks[(marks >= low) & (marks < high)], low, high)

    def covering(self, time: float) -> "ContinuousModel":
        return self if time <= self.reach else type(self)(self.arms, self.setting, time)

    def candidates(self, arm: int, censored: bool) -> Candidates:
        own, study = self._pairs[arm]
        if isinstance(own, DiscreteArm):
            return GridModel.of([own], self.setting.of_arm(arm)).candidates(0, censored)
        base = own.process.base
        longest = self.longest_by_arm[arm]
        # No lifetime outlives the end of a support.
        end = min(study.last_seen, base.high * (1 - 1e-9) if censored else base.high, 1e7 * longest)
        times = np.union1d(self._coarseners[own, study].edges(_CANDIDATES), [0.0, base.low, min(end, longest / 4)])
        start = 0 if censored else base.low
        return Candidates(times[(times >= start) & (times <= end)], 0.0, end)

    @cached_property
    def _coarseners(self) -> dict[tuple[Arm[Any], Study], Coarsener]:
        places = {pair: k for k, pair in enumerate(self._pairs)}
        return {pair: Coarsener(self.meshes.intervals[rows_of(self.meshes, k)], pair[1]) for pair, k in places.items()}

    @cached_property
    def mesh_error(self) -> float:
        """An estimate of the meshes' error in one pull's mean payoff: twice what finer ones change, and their own."""
        errors = [0.0]
        for (arm, study), coarsener in self._coarseners.items():
            if isinstance(arm, ContinuousArm):
                fine = arm.mesh(study, step=mesh.FINE_STEP)[0, moments.TAIL_MEAN]
                errors.append(2 * abs(coarsener.intervals[0, moments.TAIL_MEAN] - fine) + _FINE_MESH_ERROR * fine)
        return float(max(errors))

    def finite(self, points: int) -> GridModel:
        grids = {pair: coarsener.grid(points) for pair, coarsener in self._coarseners.items()}
        return self.on_grids([grids[pair] for pair in self._pairs])

    def coarsener(self, arm: int) -> Coarsener:
        """What makes grids that stand for an arm."""
        return self._coarseners[self._pairs[arm]]

    def on_grids(self, grids: Sequence[Grid]) -> GridModel:
        """The finite model in which these grids stand for the arms."""
        return _CoarsenedModel(grids, self)

    def points_for(self, tolerance: float) -> int:
        # The error estimate of `solve` is about 0.1 / points^2 of the value on the paper's exponential arms.
        return int(np.clip(math.sqrt(0.1 / max(tolerance, 1e-300)), _FEWEST_POINTS, _MOST_POINTS))
