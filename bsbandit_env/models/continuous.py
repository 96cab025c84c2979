"""The model of independent arms of which at least one is continuous."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from bsbandit_env.arms import flow, mesh
from bsbandit_env.arms.base import Arm
from bsbandit_env.arms.continuous import ContinuousArm
from bsbandit_env.arms.discrete import DiscreteArm
from bsbandit_env.arms.paths import FINE, QUICK, path
from bsbandit_env.arms.process import Hazards
from bsbandit_env.arrays import Floats
from bsbandit_env.curves import Curve
from bsbandit_env.history import Outcomes
from bsbandit_env.models.coarsen import Coarsener
from bsbandit_env.models.continuous_kernels import ContinuousStats, ContinuousWorld, Meshes, rows_of
from bsbandit_env.models.grid import GridModel, arm_hazards
from bsbandit_env.protocols import MEAN, NEWS, SD, Candidates, Model, admit_by_arm
from bsbandit_env.streams import Key
from bsbandit_env.study import Study

_FEWEST_CELLS, _MOST_CELLS = 16, 4096
_SAME = 1e-7
_CANDIDATES = 24


def _discrete_mesh(arm: DiscreteArm, study: Study, reach: float) -> tuple[Floats, float, float]:
    table, beyond, span = arm_hazards(arm, study, reach)
    longest = beyond if span == table.times.size else float(table.times[span])
    cut = beyond < study.limit and arm.process.count_to(beyond) < arm.size
    if beyond < math.inf:
        table = Hazards(*(np.append(*pair) for pair in zip(table, (beyond, 1.0, 0.0, 1.0, 0.0), strict=True)))

    def stretches(left: Floats, right: Floats) -> tuple[Floats, Floats, Floats]:
        return np.zeros((left.size, flow.TERMS)), np.zeros((left.size, flow.TERMS)), np.zeros(left.size)

    knots = np.append(table.times, study.limit if beyond == math.inf else beyond)
    cells = mesh.refine(knots, stretches, study, float(knots[knots > 0].min(initial=1.0)), mesh.STEP)
    return mesh.finish(cells, table), longest, longest if cut else math.inf


def _arm_mesh(arm: Arm[Any], study: Study, reach: float) -> tuple[Floats, float, float]:
    """The arm's mesh, the longest lifetime that it gives, and the longest observation for which the mesh holds."""
    if isinstance(arm, DiscreteArm):
        return _discrete_mesh(arm, study, reach)
    assert isinstance(arm, ContinuousArm)
    arm.require_finite_payoff(study)
    arm.require_mean(study.limit)
    start = min(reach, study.limit)
    longest = arm.reach(start)
    cut = longest < min(study.limit, arm.process.base.high)
    return arm.mesh(study, start), longest, longest if cut else math.inf


def _tied(means: Floats) -> Floats:
    """The means, made equal where only the error of their meshes tells them apart, so that policies split the tie."""
    order = np.argsort(means)
    ranked = means[order]
    apart = np.append(True, np.diff(ranked) > _SAME * ranked[1:])
    return np.asarray(ranked[apart][np.cumsum(apart) - 1][np.argsort(order)])


class ContinuousModel(Model):
    def __init__(self, arms: Sequence[Arm[Any]], study: Study, horizon: int, reach: float = 0.0) -> None:
        self.arms, self.study, self.horizon, self.n_arms = arms, study, horizon, len(arms)
        built = {arm: _arm_mesh(arm, study, reach) for arm in set(arms)}
        meshes, longest, reaches = zip(*(built[arm] for arm in arms), strict=True)
        starts = np.cumsum([0, *map(len, meshes)])
        self.meshes = Meshes(np.concatenate(meshes), starts, study.sign, QUICK)
        self.prior = np.empty((self.n_arms, 3))
        self.prior[:, [MEAN, SD, NEWS]] = self.meshes.cells[starts[:-1], flow.TAIL_MEAN : flow.TAIL_NEWS + 1]
        self.prior[:, MEAN] = study.sign * _tied(self.prior[:, MEAN])
        self.prior[:, SD] **= 0.5
        self._longest = np.array(longest)
        self.longest, self.reach = min(max(longest), study.limit), min(reaches)
        self.row_bytes = 9 * horizon + 48 * self.n_arms

    def _mesh(self, arm: int) -> Floats:
        return self.meshes.cells[rows_of(self.meshes, arm)]

    def stats(self, rows: int) -> ContinuousStats:
        times, censored = np.empty((rows, self.horizon)), np.empty((rows, self.horizon), np.bool_)
        return ContinuousStats(self.meshes, times, censored, np.zeros((rows, self.n_arms + 1), np.int64))

    def world(self, rows: int) -> ContinuousWorld:
        nothing = flow.Sample(np.empty(0), np.empty(0, np.bool_))
        return ContinuousWorld(
            self.meshes._replace(detail=FINE), nothing, self.horizon, self.study.limit, self._longest
        )

    def truths(self, episode: Key, keys: Sequence[Key]) -> tuple[Curve, ...]:
        return tuple(
            arm.draw(key) if isinstance(arm, DiscreteArm) else path(self._mesh(k), key, self.horizon)
            for k, (arm, key) in enumerate(zip(self.arms, keys, strict=True))
        )

    def admit(self, outcomes: Outcomes, rounding: float) -> Floats:
        return admit_by_arm(self.arms, outcomes, rounding)

    def covering(self, time: float) -> "ContinuousModel":
        return self if time <= self.reach else ContinuousModel(self.arms, self.study, self.horizon, time)

    def candidates(self, arm: int, censored: bool) -> Candidates:
        own = self.arms[arm]
        if isinstance(own, DiscreteArm):
            return GridModel.of([own], self.study, self.horizon).candidates(0, censored)
        base = own.process.base
        # No lifetime outlives the end of a support.
        end = min(self.study.watch, base.high * (1 - 1e-9 * censored), 1e7 * self._longest[arm])
        times = np.union1d(self._coarseners[own].edges(_CANDIDATES), [0.0, base.low, min(end, self._longest[arm] / 4)])
        return Candidates(times[(times >= (0 if censored else base.low)) & (times <= end)], 0.0, end)

    @cached_property
    def _coarseners(self) -> dict[Arm[Any], Coarsener]:
        places = {arm: k for k, arm in enumerate(self.arms)}
        return {arm: Coarsener(self._mesh(k), self.study) for arm, k in places.items()}

    def finite(self, cells: int) -> GridModel:
        made = {arm: one.grid(cells) for arm, one in self._coarseners.items()}
        return GridModel([made[arm] for arm in self.arms], self.arms, self.study, self.horizon, discretised=True)

    def cells_for(self, tolerance: float) -> int:
        # The error estimate of `solve` is about 0.1 / cells^2 of the value on the paper's exponential arms.
        return int(np.clip(math.sqrt(0.1 / max(tolerance, 1e-300)), _FEWEST_CELLS, _MOST_CELLS))
