"""A world whose true arms are the same in every episode."""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from bsbandit_env import protocols
from bsbandit_env.arrays import Floats, probability
from bsbandit_env.compiled import implements
from bsbandit_env.curves import Curve, Quantiles, invert, quantiles
from bsbandit_env.history import Outcomes
from bsbandit_env.laws import Law
from bsbandit_env.protocols import Model
from bsbandit_env.streams import Key, uniform_at
from bsbandit_env.study import Study


class FixedWorld(NamedTuple):
    laws: Quantiles
    means: Floats


@implements(protocols.begin, FixedWorld)
def _begin(world: FixedWorld, row: int, episode: Key) -> None:
    """Nothing is drawn."""


@implements(protocols.lifetime, FixedWorld)
def _lifetime(world: FixedWorld, row: int, arm: int, key: Key, nth: int) -> float:
    return invert(world.laws, arm, uniform_at(key, 3 * nth))


@implements(protocols.true_mean, FixedWorld)
def _true_mean(world: FixedWorld, row: int, arm: int, key: Key) -> float:
    return world.means[arm]  # type: ignore[no-any-return]


def _as_truth(source: Any, arm: int) -> Curve | Law:
    if isinstance(source, Curve | Law):
        return source
    role = f"truth {arm}"
    return Law(stats.bernoulli(probability(role, source)) if isinstance(source, Real) else source, role)


class FixedTruth:
    """True arms, each a frozen scipy distribution, its dict, a `Curve`, or the probability of a Bernoulli arm."""

    def __init__(self, sources: Iterable[Any], model: Model, study: Study) -> None:
        if isinstance(sources, str | Mapping) or not isinstance(sources, Iterable):
            raise ValueError(f"truth is {sources!r:.80}; give a list with one distribution for each arm")
        self.arms = tuple(_as_truth(source, arm) for arm, source in enumerate(sources))
        if len(self.arms) != model.n_arms:
            raise ValueError(f"truth has {len(self.arms)} distributions for {model.n_arms} arms; give one for each")
        #: The mean payoff of each arm.
        self.means = np.array([study.mean_payoff(truth) for truth in self.arms])
        for arm in np.flatnonzero(~np.isfinite(self.means)).tolist():
            raise ValueError(f"the mean payoff of truth {arm} is infinite; set follow_up, with the payoff 'restricted'")
        curves = [study.tabulate(truth) for truth in self.arms]
        self.world = FixedWorld(quantiles(curves), self.means)
        tables = np.split(self.world.laws.segments, self.world.laws.starts[1:-1])
        events = [_fit_to_support(rows, arm, model, study) for arm, rows in enumerate(tables)]
        model.require_together(Outcomes(*map(np.concatenate, zip(*events, strict=True))))
        self.longest = max(study.limit if curve.levels[-1] else curve.times[-1] for curve in curves)
        #: The model, wide enough for whatever these arms can show.
        self.model = model.covering(min(self.longest, study.watch, study.censoring.end if study.censoring else np.inf))


def _fit_to_support(segments: Floats, arm: int, model: Model, study: Study) -> Outcomes:
    """The events that a truth can show. Refuses one where the prior has no mass, and undoes rounding in the times."""
    level, start, slope = segments.T
    middle = start + slope * (level - np.append(level[1:], 0.0)) / 2
    visible = (middle <= study.watch) & np.isfinite(middle)
    events = Outcomes(np.full(visible.sum(), arm), middle[visible], np.zeros(visible.sum(), dtype=bool))
    try:
        start[visible] += model.admit(events, 1e-12) - events.times
    except ValueError as error:
        raise ValueError(f"truth {arm} lies outside its prior's support: {error}") from None
    return events
