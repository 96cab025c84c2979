"""Fixed true arms that change at stated patients."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from bsbandit_env.distributions.curves import Curve, Quantiles, invert
from bsbandit_env.distributions.laws import Law
from bsbandit_env.models import truth
from bsbandit_env.models.fixed import FixedTruth, Stage
from bsbandit_env.models.posterior import PosteriorModel
from bsbandit_env.support.arrays import Floats, Ints
from bsbandit_env.support.compiled import implements, natural
from bsbandit_env.support.streams import Key, uniform_at

_EXAMPLE = "as in {0: [0.3, 0.5], 100: [0.6, 0.5]}"


class ScheduledWorld(NamedTuple):
    n_arms: int
    #: Every stage's arms, end to end, and the mean payoff of each.
    laws: Quantiles
    means: Floats
    #: By patient, the place among those of the first arm of the patient's stage.
    offsets: Ints
    #: By row, that of its next patient.
    present: Ints


@implements(truth.arrive, ScheduledWorld)
def _arrive(world: ScheduledWorld, row: int, episode: Key, patient: int) -> int:
    world.present[row] = world.offsets[natural(patient)]
    return 0


@implements(truth.lifetime, ScheduledWorld)
def _lifetime(world: ScheduledWorld, row: int, arm: int, key: Key, nth: int) -> float:
    return invert(world.laws, natural(world.present[row] + arm), uniform_at(key, 3 * nth))


@implements(truth.true_mean, ScheduledWorld)
def _true_mean(world: ScheduledWorld, row: int, arm: int, key: Key) -> float:
    return world.means[natural(world.present[row] + arm)]  # type: ignore[no-any-return]


def _first_patients(schedule: Mapping[Any, Any], horizon: int) -> list[int]:
    for patient in schedule:
        if isinstance(patient, bool) or not isinstance(patient, Integral) or patient < 0:
            raise ValueError(
                f"truth has the key {patient!r:.80}; give a list with one distribution for each arm, or a dict from "
                f"the numbers of patients, counted from 0, to such lists, {_EXAMPLE}"
            )
        if int(patient) >= horizon:
            raise ValueError(
                f"the truth changes at patient {patient}, but the patients are 0 to {horizon - 1}; "
                "leave that change out, or lengthen the horizon"
            )
    if 0 not in schedule:
        raise ValueError(f"truth does not say what the arms are at first; add the key 0, {_EXAMPLE}")
    return sorted(map(int, schedule))


def _joined(tables: Sequence[Quantiles]) -> Quantiles:
    """One table of all the laws of several."""
    offsets = np.cumsum([0, *(len(table.segments) for table in tables)])
    starts = [table.starts[:-1] + offset for table, offset in zip(tables, offsets, strict=False)]
    guides = [table.guide + offset for table, offset in zip(tables, offsets, strict=False)]
    segments = np.vstack([table.segments for table in tables])
    return Quantiles(segments, np.append(np.concatenate(starts), offsets[-1]), np.vstack(guides))


class ScheduledTruth(FixedTruth):
    """Fixed true arms that are replaced at stated patients. `arms` and `means` are those of the last patient.

    Args:
        schedule: From the number of a patient, counted from 0, to the arms from that patient on, as `FixedTruth` takes
            them. None in place of an arm leaves it as it was.
        model: The posterior that will learn about them.

    Raises:
        ValueError: If a key is not the number of a patient, 0 is missing, or `FixedTruth` refuses some arms.
    """

    varies = True

    def __init__(self, schedule: Mapping[Any, Any], model: PosteriorModel) -> None:
        if model.context_bounds or not model.independent:
            raise ValueError("a truth that changes needs independent arms and patients who are alike; give one list")
        firsts = _first_patients(schedule, model.horizon)
        parts: list[FixedTruth] = []
        for first in firsts:
            arms = schedule[first]
            if parts and isinstance(arms, list | tuple) and len(arms) == model.n_arms:
                arms = [old if new is None else new for old, new in zip(parts[-1].arms, arms, strict=True)]
            try:
                parts.append(FixedTruth(arms, model))
            except ValueError as error:
                raise ValueError(f"from patient {first}, {error}") from None
            model = parts[-1].model
        self.model = model
        self.arms = parts[-1].arms
        self.means = parts[-1].means
        self.longest = max(part.longest for part in parts)
        self._stages = [Stage(first, part.arms, part.means) for first, part in zip(firsts, parts, strict=True)]
        self._laws = _joined([part.world(0).laws for part in parts])
        self._stage_of = np.searchsorted(firsts, np.arange(model.horizon + 1), "right") - 1

    @property
    def stages(self) -> list[Stage]:
        return self._stages

    def world(self, rows: int) -> ScheduledWorld:  # type: ignore[override]
        n_arms = self.model.n_arms
        means = np.concatenate([stage.means for stage in self.stages])
        return ScheduledWorld(n_arms, self._laws, means, n_arms * self._stage_of, np.zeros(rows, np.int64))

    def distributions_for(self, episode: Key, keys: Sequence[Key], patient: int) -> tuple[Curve | Law, ...]:
        return self.stages[int(self._stage_of[patient])].arms


def fixed_or_scheduled(sources: Any, model: PosteriorModel) -> FixedTruth:
    """Fixed true arms from a list of them, or from a dict of such lists by patient."""
    if not isinstance(sources, Mapping):
        return FixedTruth(sources, model)
    if list(sources) == [0]:
        return FixedTruth(sources[0], model)
    return ScheduledTruth(sources, model)
