"""Each arm's outcomes, drawn for the whole horizon, and the luck of each.

The *luck* of an outcome is what it adds to the arm's one-armed value, beyond what the average outcome adds. The value
is taken against the lowest index that the arm has had so far, which is Weber's prevailing charge. So it depends on that
arm alone, and its mean is exactly 0 however rough the values are.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from bsbandit_env.models.finite import FiniteModel
from bsbandit_env.models.posterior import NEWS, SD, clear, record, refresh
from bsbandit_env.policies.planning import one_armed
from bsbandit_env.policies.planning.changes import Changes, bin_of, next_change
from bsbandit_env.policies.planning.one_armed import Place, bonus_at, horizon_place, option_at, weight_place
from bsbandit_env.support.arrays import Bools, Floats, Ints
from bsbandit_env.support.compiled import inline, kernel
from bsbandit_env.support.streams import Key, derive, new_key, uniform_at

_TILTED = 0.3  # the share of samples in which one outcome is drawn to be surprising


class Paths(NamedTuple):
    """What each arm would show if it were pulled throughout. All but `tilted` are by sample, arm and pull.

    Attributes:
        means: The arm's posterior mean before the pull.
        lucks: What its outcome adds to the arm's worth for each later pull, beyond what the average outcome adds.
        outcomes: The place of its outcome among the model's.
        surprises: |D| / E|D|, for the change D that it makes to the mean; 1 if no outcome changes it.
        tilted: By sample, the arm and pull whose outcome is drawn with its chance times its surprise, or -1.
    """

    means: Floats
    lucks: Floats
    outcomes: Ints
    surprises: Floats
    tilted: Ints


class _Worths(NamedTuple):
    """The one-armed values. After n pulls of its own, an arm is valued for `later[n]` more."""

    bonuses: Floats
    options: Floats
    later: Floats
    #: Working room: the worth after each merged change.
    after: Floats


class _Sampler(NamedTuple):
    """One belief, and the model's outcomes. Each arm's begin at its entry in `starts`."""

    stats: Any
    moments: Floats
    times: Floats
    censored: Bools
    starts: Ints


class _Shape(NamedTuple):
    """A change's standard deviation and skewness, and the share of the arm's variance that it resolves."""

    step: float
    skew: float
    share: float


@inline
def _pick(changes: Changes, arm: int, mean: float, tilt: float, u: float) -> int:
    """The outcome at quantile `u` of the latest forecast, or if `tilt` is not 0, of its chances times tilt * |D|."""
    picked = 0
    for o in range(changes.widths[arm]):
        chance = changes.chances[o] * (tilt * abs(changes.after[o] - mean) if tilt else 1.0)
        if chance > 0:
            picked = o
            u -= chance
            if u < 0:
                break
    return picked


@inline
def _shape(changes: Changes, count: int, unit: float, sd: float, news: float) -> _Shape:
    second = 0.0
    third = 0.0
    for i in range(count):
        z = changes.values[i] * unit
        second += changes.masses[i] * z * z
        third += changes.masses[i] * z * z * z
    return _Shape(math.sqrt(news), third / (second * math.sqrt(second)), min(news / (sd * sd), 1 - 1e-9))


@inline
def _log_odds(skew: float) -> float:
    """Those of the Bernoulli variable with this skewness."""
    return -2 * math.copysign(math.log(abs(skew) / 2 + math.sqrt(1 + skew * skew / 4)), skew)


@inline
def _fill_worths(worths: _Worths, changes: Changes, count: int, shape: _Shape, horizon: float, lead: float) -> None:
    """After each merged change, what the arm gains over the charge for each pull. Its mean now leads by `lead`.

    The arm is valued as the Bernoulli arm with the moments that an uncensored Dirichlet arm would then have.
    """
    share = shape.share
    place = Place(horizon, weight_place(1 / share + 1))
    for i in range(count):
        z = changes.values[i] / shape.step
        growth = (1 - share) * (1 + share * z * z)
        third = (1 - share) * (shape.skew - 3 * share * z + share * (1 - 2 * share) * z * z * z)
        root = math.sqrt(growth)
        log_odds = _log_odds(third / (growth * root))
        bonus = shape.step * root / (1 + share) * bonus_at(worths.bonuses, place, log_odds)
        ahead = lead + changes.values[i]
        worths.after[i] = max(ahead, 0.0)
        if bonus > 0 and ahead + bonus > 0:
            worths.after[i] = ahead + bonus * option_at(worths.options, place, log_odds, 1 + ahead / bonus)


@inline
def _luck(worths: _Worths, changes: Changes, count: int, change: float, unit: float) -> float:
    """The worth after this change less its mean. Within a bin the worth is a line, so the mean is summed exactly."""
    own = min(changes.ranks[bin_of(change * unit)], count - 1)
    below = max(own - 1, 0)
    above = min(own + 1, count - 1)
    slope = (worths.after[above] - worths.after[below]) / (changes.values[above] - changes.values[below])
    luck = worths.after[own] + slope * (change - changes.values[own])
    for i in range(count):
        luck -= changes.masses[i] * worths.after[i]
    return luck  # type: ignore[no-any-return]


@kernel
def _draw_paths(worths: _Worths, sampler: _Sampler, changes: Changes, key: Key, out: Paths) -> None:
    stats = sampler.stats
    samples, arms, pulls = out.means.shape
    for row in range(samples):
        clear(stats, 0)
        for arm in range(arms):
            own_key = derive(derive(key, row), arm)
            charge = math.inf
            for n in range(pulls):
                mean, size, count = next_change(changes, stats, 0, arm)
                unit = 1 / size if size else 0.0
                tilt = unit if out.tilted[row, 0] == arm and out.tilted[row, 1] == n else 0.0
                seen = _pick(changes, arm, mean, tilt, uniform_at(own_key, n))
                change = changes.after[seen] - mean
                refresh(stats, 0, arm, sampler.moments)
                luck = 0.0
                if count > 1 and sampler.moments[0, arm, NEWS] > 0:
                    shape = _shape(changes, count, unit, sampler.moments[0, arm, SD], sampler.moments[0, arm, NEWS])
                    place = Place(horizon_place(1 + worths.later[n]), weight_place(1 / shape.share))
                    charge = min(charge, mean + shape.step * bonus_at(worths.bonuses, place, _log_odds(shape.skew)))
                    _fill_worths(worths, changes, count, shape, horizon_place(1 + worths.later[n + 1]), mean - charge)
                    luck = _luck(worths, changes, count, change, unit)
                outcome = sampler.starts[arm] + seen
                out.means[row, arm, n] = mean
                out.lucks[row, arm, n] = luck
                out.outcomes[row, arm, n] = outcome
                out.surprises[row, arm, n] = abs(change) * unit if size else 1.0
                record(stats, 0, arm, sampler.times[outcome], sampler.censored[outcome], 1)


class PathSampler:
    """Draws paths on a finite model of independent arms.

    A rare long time can matter though no plain sample would hold it. So in some samples one outcome is drawn with its
    chance times its surprise, and each sample gets the weight that undoes this. The weights are bounded, and so is a
    weight times any change in a mean.

    Args:
        model: The arms.
        later: After each number of an arm's own pulls, from 0 to the horizon: how many more it is valued for.
    """

    def __init__(self, model: FiniteModel, later: Floats) -> None:
        self._model = model
        self._bonuses = one_armed.bonus_table(1 + later.max())
        self._options = one_armed.option_table(1 + later.max())
        self._later = later
        # Early outcomes move the means most.
        early = 1 / np.arange(1, later.size)
        self._tilt_chances = early / early.sum()

    def draw(self, rng: np.random.Generator, size: int) -> tuple[Paths, Floats]:
        """Paths, and the weight of each in a mean."""
        model = self._model
        pulls = self._tilt_chances.size
        tilted = np.column_stack([rng.integers(model.n_arms, size=size), rng.choice(pulls, size, p=self._tilt_chances)])
        tilted[rng.random(size) >= _TILTED] = -1
        means, lucks, surprises = np.empty((3, size, model.n_arms, pulls))
        paths = Paths(means, lucks, np.empty(means.shape, np.int64), surprises, tilted)
        changes = Changes.of(model)
        worths = _Worths(self._bonuses, self._options, self._later, np.empty(changes.values.size))
        starts = np.cumsum(model.widths) - model.widths
        moments = model.prior[None].copy()
        sampler = _Sampler(model.stats(1), moments, model.outcomes.times, model.outcomes.censored, starts)
        _draw_paths(worths, sampler, changes, new_key(rng), paths)
        return paths, 1 / (1 - _TILTED + _TILTED * surprises.mean(axis=1) @ self._tilt_chances)
