"""True arms that are the same in every episode."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from bsbandit_env.distributions.curves import Curve, Quantiles, invert, quantiles
from bsbandit_env.distributions.history import Outcomes
from bsbandit_env.distributions.laws import Law
from bsbandit_env.models import truth
from bsbandit_env.models.posterior import PosteriorModel
from bsbandit_env.support.arrays import Floats, probability
from bsbandit_env.support.compiled import implements
from bsbandit_env.support.streams import Key, uniform_at


class FixedWorld(NamedTuple):
    """What kernels need of fixed true arms: a table to sample each from, and each one's mean payoff."""

    n_arms: int
    laws: Quantiles
    means: Floats


@implements(truth.lifetime, FixedWorld)
def _lifetime(world: FixedWorld, row: int, arm: int, key: Key, nth: int) -> float:
    """X = inf {t: P(X > t) < U}, for a uniform U."""
    return invert(world.laws, arm, uniform_at(key, 3 * nth))


@implements(truth.true_mean, FixedWorld)
def _true_mean(world: FixedWorld, row: int, arm: int, key: Key) -> float:
    return world.means[arm]  # type: ignore[no-any-return]


def _as_distribution(source: Any, arm: int) -> Curve | Law:
    if isinstance(source, Curve | Law):
        return source
    role = f"true arm {arm}"
    if isinstance(source, Real):
        source = stats.bernoulli(probability(role, source))
    return Law(source, role)


class Stage(NamedTuple):
    """Fixed true arms, from one patient on.

    Attributes:
        first: The number of that patient, counted from 0.
        arms: The true distributions.
        means: The mean payoff of each.
    """

    first: int
    arms: tuple[Curve | Law, ...]
    means: Floats


class FixedTruth(truth.TruthModel):
    """Fixed true arms.

    Args:
        sources: For each arm a scipy distribution, its dict, a `Curve`, or the probability of a Bernoulli arm.
        model: The posterior that will learn about them.

    Attributes:
        arms: The true distributions.
        means: The mean payoff of each.
        model: That posterior, wide enough for whatever these arms can show.

    Raises:
        ValueError: If a mean payoff is infinite, or an arm can show an event where its prior has no mass.
    """

    def __init__(self, sources: Iterable[Any], model: PosteriorModel) -> None:
        if isinstance(sources, str | Mapping) or not isinstance(sources, Iterable):
            raise ValueError(f"truth is {sources!r:.80}; give a list with one distribution for each arm")
        self.arms = tuple(_as_distribution(source, arm) for arm, source in enumerate(sources))
        if len(self.arms) != model.n_arms:
            raise ValueError(f"truth has {len(self.arms)} distributions for {model.n_arms} arms; give one for each")
        studies = model.setting.studies
        self.means = np.array([study.mean_payoff(law) for law, study in zip(self.arms, studies, strict=True)])
        if not np.isfinite(self.means).all():
            arm = np.argmin(np.isfinite(self.means))
            raise ValueError(
                f"the mean payoff of true arm {arm} is infinite; set follow_up, with the payoff 'restricted'"
            )

        curves = [study.tabulate(law) for law, study in zip(self.arms, studies, strict=True)]
        laws = quantiles(curves)
        events = [
            _fit_to_support(rows, arm, model) for arm, rows in enumerate(np.split(laws.segments, laws.starts[1:-1]))
        ]
        model.require_together(Outcomes(*map(np.concatenate, zip(*events, strict=True))))
        self._world = FixedWorld(model.n_arms, laws, self.means)

        ends = [
            study.limit if curve.levels[-1] else curve.times[-1] for curve, study in zip(curves, studies, strict=True)
        ]
        self.longest = max(ends)
        last_seen = max(min(study.last_seen, study.censoring.end if study.censoring else np.inf) for study in studies)
        self.model = model.covering(min(self.longest, last_seen))

    @property
    def stages(self) -> list[Stage]:
        """The true arms in turn. There is one stage unless they change."""
        return [Stage(0, self.arms, self.means)]

    @property
    def shares(self) -> Floats:
        """The share of the patients in each of the `stages`."""
        return np.diff([stage.first / self.model.horizon for stage in self.stages], append=1.0)

    def restated(self) -> Any:
        """The same truth in a form that any problem with these arms and contexts takes."""
        return {stage.first: stage.arms for stage in self.stages}

    def all_as(self, arm: int) -> "FixedTruth":
        """The truth in which every arm has this one's lifetimes."""
        return FixedTruth([self.arms[arm]] * len(self.arms), self.model)

    def curves_at(self, ratio: float) -> list[Curve]:
        """Each arm's survival curve when every hazard is multiplied by a ratio."""
        tables = (study.tabulate(arm) for arm, study in zip(self.arms, self.model.setting.studies, strict=True))
        return [Curve(table.times, table.levels**ratio) for table in tables]

    def means_at(self, ratio: float) -> Floats:
        """The mean payoffs then, by arm and context. There is one context where patients are alike."""
        if ratio == 1:
            return self.means[:, None]
        studies = self.model.setting.studies
        return np.array([[study.mean_payoff(one)] for one, study in zip(self.curves_at(ratio), studies, strict=True)])

    def world(self, rows: int) -> FixedWorld:
        return self._world

    def distributions(self, episode: Key, keys: Sequence[Key]) -> tuple[Curve | Law, ...]:
        return self.arms


def _fit_to_support(segments: Floats, arm: int, model: PosteriorModel) -> Outcomes:
    """The events that a truth can show: one from each of its segments.

    It refuses one where the prior has no mass, and undoes the rounding in the times of point masses, in place.
    """
    study = model.setting.studies[arm]
    level, start, slope = segments.T
    is_atom = (slope == 0) & np.isfinite(start)
    start[is_atom] = study.tied(start[is_atom])
    middle = start + slope * (level - np.append(level[1:], 0.0)) / 2
    visible = (middle <= study.last_seen) & np.isfinite(middle)
    events = Outcomes(np.full(visible.sum(), arm), middle[visible], np.zeros(visible.sum(), dtype=bool))
    try:
        admitted = model.admit(events, 0.0)
    except ValueError as error:
        raise ValueError(f"true arm {arm} lies outside its prior's support: {error}") from None
    start[visible & is_atom] = admitted[is_atom[visible]]
    return events._replace(times=admitted)
