"""True arms for patients who differ: a patient with the hazard ratio r has the survival curve S(t) ** r."""

import copy
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline

from bsbandit_env.arms.hazard import draw_survival
from bsbandit_env.distributions.curves import Curve, Quantiles, invert
from bsbandit_env.distributions.laws import Law
from bsbandit_env.distributions.numerics import integrals
from bsbandit_env.distributions.study import Study
from bsbandit_env.models import truth
from bsbandit_env.models.contexts.regression import LARGEST_LOG_RATIO
from bsbandit_env.models.fixed import FixedTruth
from bsbandit_env.models.grid.kernels import ALPHA, BETA, EDGE, GAIN, SURVIVAL, TIME
from bsbandit_env.models.grid.model import GridModel
from bsbandit_env.support.arrays import Floats, Ints
from bsbandit_env.support.compiled import implements, inline, kernel, natural
from bsbandit_env.support.streams import Key, derive, normal, uniform_at

# An episode's streams, counted from its number of arms.
_RATIOS = 5
_CONTEXTS = 6

_BELOW_ONE = 1 - 2.0**-53
_KNOTS = 2_000
_EXACT_RATIOS = 64  # the mean payoffs at more ratios than this are interpolated between so many


class Effects(NamedTuple):
    """The prior of log r = features[context] . coefficients[arm].

    Attributes:
        features: A row for each context.
        tables: The coefficients' possible centres, by table, arm and feature.
        weights: The cumulative chances of the tables.
        shared_sd: That of a normal term that is added to all the arms' coefficients.
        own_sd: That of one for each arm.
    """

    features: Floats
    tables: Floats
    weights: Floats
    shared_sd: float
    own_sd: float


@inline
def _pick(cumulative: Floats, u: float) -> int:
    """The first place whose cumulative chance is above u."""
    at = 0
    size = cumulative.size
    while size > 1:
        half = size >> 1
        at += half * (cumulative[natural(at + half - 1)] <= u)
        size -= half
    return natural(at)


@inline
def _draw_context(shares: Floats, n_arms: int, episode: Key, patient: int) -> int:
    return _pick(shares, uniform_at(derive(episode, n_arms + _CONTEXTS), patient))


class ContextWorld(NamedTuple):
    n_arms: int
    points: Floats
    spans: Ints
    effects: Effects
    #: The cumulative chances of the contexts.
    shares: Floats
    #: By row, arm and point: -log S.
    depths: Floats
    #: By row, arm and feature.
    coefficients: Floats
    #: By row, the present patient's.
    contexts: Ints


@implements(truth.begin, ContextWorld)
def _begin(world: ContextWorld, row: int, episode: Key) -> None:
    """S_j = S_(j-1) * (1 - h_j), with h_j ~ Beta(alpha_j, beta_j)."""
    points = world.points
    effects = world.effects
    for arm in range(world.n_arms):
        key = derive(episode, arm)
        depth = 0.0
        for j in range(world.spans[arm]):
            depth -= math.log(
                draw_survival(points[arm, j, ALPHA], points[arm, j, BETA], points[arm, j, SURVIVAL], key, j)
            )
            world.depths[row, arm, j] = depth
    key = derive(episode, world.n_arms + _RATIOS)
    table = _pick(effects.weights, uniform_at(key, 0))
    state = derive(key, 1)
    for i in range(effects.features.shape[1]):
        shared, state = normal(state)
        for arm in range(world.n_arms):
            own, state = normal(state)
            drawn = effects.shared_sd * shared + effects.own_sd * own
            world.coefficients[row, arm, i] = effects.tables[table, arm, i] + drawn


@implements(truth.arrive, ContextWorld)
def _arrive(world: ContextWorld, row: int, episode: Key, patient: int) -> int:
    world.contexts[row] = _draw_context(world.shares, world.n_arms, episode, patient)
    return world.contexts[row]  # type: ignore[no-any-return]


@inline
def _ratio(world: ContextWorld, row: int, arm: int) -> float:
    log_ratio = 0.0
    for i in range(world.coefficients.shape[2]):
        log_ratio += world.effects.features[natural(world.contexts[row]), i] * world.coefficients[row, arm, i]
    return math.exp(min(max(log_ratio, -LARGEST_LOG_RATIO), LARGEST_LOG_RATIO))


@implements(truth.lifetime, ContextWorld)
def _lifetime(world: ContextWorld, row: int, arm: int, key: Key, nth: int) -> float:
    """The time of the first point j with S_j^r < U, for a uniform U.

    Where a point stands for an interval, the time is spread over it by the power law whose mean is the point's time.
    """
    bar = -math.log(uniform_at(key, 3 * nth)) / _ratio(world, row, arm)
    j = 0
    for i in range(world.spans[arm]):
        j += world.depths[row, arm, i] <= bar
    time: float = world.points[arm, natural(j), TIME]
    end = world.points[arm, natural(j), EDGE]
    start = world.points[arm, natural(j - 1), EDGE] if j else 0.0
    if start < time < end:
        place = uniform_at(derive(key, 3 * nth), 0) ** ((end - time) / (time - start))
        time = end - (end - start) * min(1 - place, 1 - 1e-9)
    return time


@implements(truth.true_mean, ContextWorld)
def _true_mean(world: ContextWorld, row: int, arm: int, key: Key) -> float:
    """The sum over j of gain_j * S_(j-1)^r."""
    ratio = _ratio(world, row, arm)
    mean: float = world.points[arm, 0, GAIN]
    for j in range(world.spans[arm]):
        mean += world.points[arm, j + 1, GAIN] * math.exp(-ratio * world.depths[row, arm, j])
    return mean


@kernel
def _begin_one(world: ContextWorld, episode: Key) -> None:
    truth.begin(world, 0, episode)


def _ratios(features: Floats, coefficients: Floats) -> Floats:
    return np.exp(np.clip(coefficients @ features.T, -LARGEST_LOG_RATIO, LARGEST_LOG_RATIO))


class ContextTruth(truth.TruthModel):
    """Draws each arm's hazards and the hazard ratios from their priors, and each patient's context by its share."""

    varies = True

    def __init__(self, baseline: GridModel, shares: Floats, effects: Effects) -> None:
        self._baseline = baseline
        self._shares = np.cumsum(shares)
        self._effects = effects
        self.longest = baseline.longest

    def world(self, rows: int) -> ContextWorld:
        baseline = self._baseline
        depths = np.zeros((rows, baseline.n_arms, baseline.spans.max()))
        coefficients = np.zeros((rows, *self._effects.tables.shape[1:]))
        contexts = np.zeros(rows, np.int64)
        return ContextWorld(
            baseline.n_arms,
            baseline.points,
            baseline.spans,
            self._effects,
            self._shares,
            depths,
            coefficients,
            contexts,
        )

    def _begun(self, episode: Key) -> ContextWorld:
        world = self.world(1)
        _begin_one(world, np.uint64(episode))
        return world

    def distributions(self, episode: Key, keys: Sequence[Key]) -> tuple[Curve, ...]:
        """Each arm's S, as steps at the points of its grid."""
        world = self._begun(episode)
        curves = []
        for arm, span in enumerate(world.spans):
            times = world.points[arm, : span + 1, TIME]
            levels = np.append(np.exp(-world.depths[0, arm, :span]), 0.0)
            curves.append(Curve.steps(times[np.isfinite(times)], levels[np.isfinite(times)]))
        return tuple(curves)

    def hazard_ratios(self, episode: Key) -> Floats:
        return _ratios(self._effects.features, self._begun(episode).coefficients[0])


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
    world.patients[row, 0] = _draw_context(world.shares, world.n_arms, episode, patient)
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
    times, levels = (np.interp(places, np.arange(values.size), values) for values in (table.times, table.levels))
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
