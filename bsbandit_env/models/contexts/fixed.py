"""Fixed true arms and hazard ratios, for patients who differ."""

import copy
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline

from bsbandit_env.distributions.curves import Curve, Quantiles, invert
from bsbandit_env.distributions.laws import Law
from bsbandit_env.distributions.numerics import integrals
from bsbandit_env.distributions.study import Study
from bsbandit_env.models import truth
from bsbandit_env.models.contexts.truth import draw_context
from bsbandit_env.models.fixed import FixedTruth
from bsbandit_env.support.arrays import Floats, Ints
from bsbandit_env.support.compiled import implements, natural
from bsbandit_env.support.streams import Key, uniform_at

_BELOW_ONE = 1 - 2.0**-53
_KNOTS = 2_000
_EXACT_RATIOS = 64  # the mean payoffs at more ratios than this are interpolated between so many


class FixedContextWorld(NamedTuple):
    n_arms: int
    laws: Quantiles
    #: The cumulative chances of the contexts.
    shares: Floats
    #: By arm and context.
    ratios: Floats
    means: Floats
    #: By patient, a further ratio for all the arms.
    trend: Floats
    #: By row, the present patient's context and number.
    patients: Ints


@implements(truth.arrive, FixedContextWorld)
def _arrive_fixed(world: FixedContextWorld, row: int, episode: Key, patient: int) -> int:
    world.patients[row, 0] = draw_context(world.shares, world.n_arms, episode, patient)
    world.patients[row, 1] = patient
    return world.patients[row, 0]  # type: ignore[no-any-return]


@implements(truth.lifetime, FixedContextWorld)
def _lifetime_fixed(world: FixedContextWorld, row: int, arm: int, key: Key, nth: int) -> float:
    """S(t)^r falls below a uniform number u where S(t) falls below u^(1/r)."""
    ratio = world.ratios[arm, natural(world.patients[row, 0])] * world.trend[natural(world.patients[row, 1])]
    return invert(world.laws, arm, min(max(uniform_at(key, 3 * nth) ** (1 / ratio), 1e-300), _BELOW_ONE))


@implements(truth.true_mean, FixedContextWorld)
def _true_mean_fixed(world: FixedContextWorld, row: int, arm: int, key: Key) -> float:
    return world.means[arm, natural(world.patients[row, 0])]  # type: ignore[no-any-return]


def _mean_payoffs(law: Curve | Law, study: Study, ratios: Floats) -> Floats:
    """The integral of S(t)^r times the payoff's weight, for each ratio r."""
    curve = study.tabulate(law)
    end = min(study.limit, study.dropout.end if study.dropout else math.inf)
    if curve.levels[-1] == 0:
        end = min(end, curve.times[-1])
    breaks = np.append(curve.times, study.dropout.breaks(end) if study.dropout else [])

    def mean(log_ratio: float) -> float:
        def paid(t: Floats) -> Any:
            return curve.survival(t) ** math.exp(log_ratio) * study.weight(t)

        return study.sign * float(integrals(paid, np.array([0, end]), breaks)[0])

    logs, places = np.unique(np.log(ratios), return_inverse=True)
    if logs.size <= _EXACT_RATIOS:
        return np.array([mean(one) for one in logs])[places]
    knots = np.linspace(logs[0], logs[-1] + 1e-6, _EXACT_RATIOS)
    return np.asarray(CubicSpline(knots, [mean(one) for one in knots])(logs[places]))


@dataclass(frozen=True, eq=False)
class _Population(Curve):
    """The survival curve of a patient whose context is not known, which says what it was made from."""

    baseline: Curve | Law

    def __repr__(self) -> str:
        given = "a given curve" if type(self.baseline) is Curve else repr(self.baseline)
        return f"{given}, at each context's hazard ratio"


def _population(law: Curve | Law, study: Study, ratios: Floats, shares: Floats) -> Curve:
    """The sum over contexts of share * S(t)^r. Each straight stretch of S gets more knots, since its powers bend."""
    table = study.tabulate(law)
    parts = 1 + _KNOTS // table.times.size
    places = np.arange(parts * (table.times.size - 1) + 1) / parts
    times = np.interp(places, np.arange(table.times.size), table.times)
    levels = np.interp(places, np.arange(table.times.size), table.levels)
    distinct, inverse = np.unique(ratios, return_inverse=True)
    mixed = np.zeros(levels.size)
    for ratio, share in zip(distinct, np.bincount(inverse, shares), strict=True):
        mixed += share * levels**ratio
    return _Population(np.maximum.accumulate(times), np.minimum.accumulate(mixed / mixed[0]), law)


class FixedContexts(FixedTruth):
    """Fixed true arms and hazard ratios. Each patient's context is still drawn by its share.

    Args:
        baselines: Each arm's S.
        shares: The chance of each context.
        ratios: By arm and context.

    Attributes:
        arms: With `means`, those of a patient whose context is not known.
        ratios: As given.
        by_context: The mean payoffs, by arm and context.
    """

    varies = True

    def __init__(self, baselines: FixedTruth, shares: Floats, ratios: Floats) -> None:
        vars(self).update(vars(baselines))
        self.baselines = baselines
        self.ratios = np.array(ratios)
        self._context_shares = shares
        self._trend = np.ones(baselines.model.horizon + 1)
        self.arms = tuple(self.curves_at(1.0))
        self.by_context = self._means_at(1.0)
        self.means = self.by_context @ shares

    def _by_arm(self) -> Iterator[tuple[Curve | Law, Study, Floats]]:
        return zip(self.baselines.arms, self.model.setting.studies, self.ratios, strict=True)

    def curves_at(self, ratio: float) -> list[Curve]:
        return [_population(law, study, ratio * own, self._context_shares) for law, study, own in self._by_arm()]

    def means_at(self, ratio: float) -> Floats:
        return self.by_context if ratio == 1 else self._means_at(ratio)

    def _means_at(self, ratio: float) -> Floats:
        return np.array([_mean_payoffs(law, study, ratio * own) for law, study, own in self._by_arm()])

    def all_as(self, arm: int) -> "FixedContexts":
        return FixedContexts(self.baselines.all_as(arm), self._context_shares, self.ratios[[arm] * len(self.ratios)])

    def restated(self) -> Any:
        return {"arms": self.baselines.arms, "context_ratios": self.ratios}

    def scaled(self, ratios: Floats) -> "FixedContexts":
        """The same, with patient n's hazards multiplied by `ratios[n]`. The means stay those of a ratio of 1."""
        other = copy.copy(self)
        other._trend = np.append(ratios, 1.0)
        return other

    def world(self, rows: int) -> FixedContextWorld:  # type: ignore[override]
        return FixedContextWorld(
            n_arms=len(self.arms),
            laws=self.baselines.world(rows).laws,
            shares=np.cumsum(self._context_shares),
            ratios=self.ratios,
            means=self.by_context,
            trend=self._trend,
            patients=np.zeros((rows, 2), np.int64),
        )

    def distributions(self, episode: Key, keys: Sequence[Key]) -> tuple[Curve | Law, ...]:
        """Each arm's S."""
        return self.baselines.arms

    def hazard_ratios(self, episode: Key) -> Floats:
        return self.ratios.copy()
