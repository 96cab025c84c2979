"""True arms for patients who differ: a patient with the hazard ratio r has the survival curve S(t) ** r."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bsbandit_env.arms.hazard import draw_survival
from bsbandit_env.distributions.curves import Curve
from bsbandit_env.models import truth
from bsbandit_env.models.contexts.ratios import decay, ratio_of, ratios_of
from bsbandit_env.models.grid.kernels import ALPHA, BETA, EDGE, GAIN, SURVIVAL, TIME
from bsbandit_env.models.grid.model import GridModel
from bsbandit_env.support.arrays import Floats, Ints
from bsbandit_env.support.compiled import implements, inline, kernel, natural, summing
from bsbandit_env.support.streams import Key, derive, normal, uniform_at

# An episode's streams, counted from its number of arms.
_RATIOS = 5
_CONTEXTS = 6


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
def draw_context(shares: Floats, n_arms: int, episode: Key, patient: int) -> int:
    """A patient's context, by the cumulative `shares`."""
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
    world.contexts[row] = draw_context(world.shares, world.n_arms, episode, patient)
    return world.contexts[row]  # type: ignore[no-any-return]


@inline
def _ratio(world: ContextWorld, row: int, arm: int) -> float:
    log_ratio = 0.0
    for i in range(world.coefficients.shape[2]):
        log_ratio += world.effects.features[natural(world.contexts[row]), i] * world.coefficients[row, arm, i]
    return ratio_of(log_ratio)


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


@summing
def _mean_payoff(points: Floats, depths: Floats, ratio: float) -> float:
    """The sum over j of gain_j * S_(j-1)^r."""
    mean: float = points[0, GAIN]
    for j in range(depths.size):
        mean += points[j + 1, GAIN] * decay(ratio * depths[j])
    return mean


@implements(truth.true_mean, ContextWorld)
def _true_mean(world: ContextWorld, row: int, arm: int, key: Key) -> float:
    return _mean_payoff(world.points[arm], world.depths[row, arm, : world.spans[arm]], _ratio(world, row, arm))


@kernel
def _begin_one(world: ContextWorld, episode: Key) -> None:
    truth.begin(world, 0, episode)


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
        return ratios_of(self._begun(episode).coefficients[0] @ self._effects.features.T)
