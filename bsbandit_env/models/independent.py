"""Arms with independent priors."""

from collections.abc import Iterable
from typing import Any

from bsbandit_env.arms.base import Arm
from bsbandit_env.arms.discrete import DiscreteArm
from bsbandit_env.distributions.history import Outcomes
from bsbandit_env.models.continuous.long_trials import LongModel
from bsbandit_env.models.continuous.model import ContinuousModel
from bsbandit_env.models.continuous.truth import ContinuousTruth
from bsbandit_env.models.grid.model import GridModel
from bsbandit_env.models.grid.truth import GridTruth
from bsbandit_env.models.posterior import LONG_HORIZON, Setting
from bsbandit_env.models.prior import Arms, Models


class IndependentArms(Arms):
    """A list of beta-Stacy arms, of which none teaches about another."""

    def __init__(self, arms: Iterable[Arm[Any]]) -> None:
        if not isinstance(arms, Iterable):
            raise ValueError(f"arms is {arms!r:.80}; give a list of at least two arms")
        super().__init__(arms)
        for k, arm in enumerate(self):
            if not isinstance(arm, Arm):
                raise ValueError(f"arm {k} is {arm!r:.80}; build it with bsbandit_env.priors, as in dirichlet(base, 1)")

    def models(self, setting: Setting) -> Models:
        if all(isinstance(arm, DiscreteArm) for arm in self):
            on_grid = GridModel.of(self, setting)
            return Models(GridTruth(self, on_grid), on_grid)
        on_mesh = (LongModel if setting.horizon >= LONG_HORIZON else ContinuousModel)(self, setting)
        return Models(ContinuousTruth(on_mesh), on_mesh)

    def after(self, outcomes: Outcomes) -> "IndependentArms":
        posteriors = []
        for k, arm in enumerate(self):
            own = outcomes.arms == k
            posteriors.append(arm.update(outcomes.times[own], outcomes.censored[own]) if own.any() else arm)
        return IndependentArms(posteriors)

    def to_dict(self) -> dict[str, Any]:
        return {"arms": [arm.to_dict() for arm in self]}
