"""Fixed true arms whose hazards are all multiplied by one ratio, which may change from patient to patient."""

import math
from typing import NamedTuple

import numpy as np

from bsbandit_env.distributions.curves import Curve, Quantiles, invert
from bsbandit_env.distributions.laws import Law
from bsbandit_env.models import truth
from bsbandit_env.models.contexts.fixed import FixedContexts
from bsbandit_env.models.fixed import FixedTruth, FixedWorld
from bsbandit_env.support.arrays import Floats, Ints
from bsbandit_env.support.compiled import implements, natural
from bsbandit_env.support.streams import Key, uniform_at

_BELOW_ONE = 1 - 2.0**-53
_MOST_MEANS = 39.0  # no table of an exponential law ends before this many times its mean


class ScaledWorld(NamedTuple):
    n_arms: int
    laws: Quantiles
    means: Floats
    #: By arm, the mean of an exponential law, which is quicker to invert than its table; 0 for any other law.
    scales: Floats
    #: By patient, one over the hazard ratio.
    powers: Floats
    #: By row, the lifetimes drawn so far.
    drawn: Ints


@implements(truth.begin, ScaledWorld)
def _begin(world: ScaledWorld, row: int, episode: Key) -> None:
    world.drawn[row] = 0


@implements(truth.lifetime, ScaledWorld)
def _lifetime(world: ScaledWorld, row: int, arm: int, key: Key, nth: int) -> float:
    """S(t)^r falls below a uniform number u where S(t) falls below u^(1/r)."""
    power = world.powers[natural(world.drawn[row])]
    world.drawn[row] += 1
    level = uniform_at(key, 3 * nth)
    if world.scales[arm]:
        return world.scales[arm] * min(-power * math.log(level), _MOST_MEANS)  # type: ignore[no-any-return]
    if power != 1:
        level = min(level**power, _BELOW_ONE)
    return invert(world.laws, arm, level)


@implements(truth.true_mean, ScaledWorld)
def _true_mean(world: ScaledWorld, row: int, arm: int, key: Key) -> float:
    return world.means[arm]  # type: ignore[no-any-return]


def _exponential_scale(arm: Curve | Law) -> float:
    if not isinstance(arm, Law) or arm.discrete:
        return 0.0
    scale = arm.median / math.log(2)
    means = np.linspace(0, _MOST_MEANS, 1000)
    return scale if np.allclose(arm.survival(scale * means), np.exp(-means), rtol=1e-11, atol=0) else 0.0


class ScaledTruth(FixedTruth):
    """True arms in which patient n has the survival curve S(t) ** ratios[n]. `arms` and `means` are those of S.

    Args:
        fixed: Each arm's S.
        ratios: A hazard ratio above 0 for each patient. At 1, the lifetime is the one that `fixed` would give, to
            within the error of its table.
    """

    def __init__(self, fixed: FixedTruth, ratios: Floats) -> None:
        vars(self).update(vars(fixed))
        self.ratios = ratios
        self._scales = np.array([_exponential_scale(arm) for arm in self.arms])

    def world(self, rows: int) -> ScaledWorld:  # type: ignore[override]
        fixed: FixedWorld = super().world(rows)
        return ScaledWorld(
            fixed.n_arms, fixed.laws, fixed.means, self._scales, 1 / self.ratios, np.zeros(rows, np.int64)
        )


def scaled(fixed: FixedTruth, ratios: Floats) -> FixedTruth:
    """True arms of any kind that do not change, with patient n's hazards multiplied by `ratios[n]`."""
    return fixed.scaled(ratios) if isinstance(fixed, FixedContexts) else ScaledTruth(fixed, ratios)
