"""Arms with independent priors."""

from collections.abc import Iterable
from typing import Any

from bsbandit_env.arms.base import Arm
from bsbandit_env.arms.discrete import DiscreteArm
from bsbandit_env.history import Outcomes
from bsbandit_env.models.continuous import ContinuousModel
from bsbandit_env.models.grid import GridModel
from bsbandit_env.protocols import Arms, Model
from bsbandit_env.study import Study


class IndependentArms(Arms):
    def __init__(self, arms: Iterable[Arm[Any]]) -> None:
        if not isinstance(arms, Iterable):
            raise ValueError(f"arms is {arms!r:.80}; give a list of at least two arms")
        super().__init__(arms)
        for k, arm in enumerate(self):
            if not isinstance(arm, Arm):
                raise ValueError(f"arm {k} is {arm!r:.80}; build it with bsbandit_env.priors, as in dirichlet(base, 1)")

    def model(self, study: Study, horizon: int) -> Model:
        if all(isinstance(arm, DiscreteArm) for arm in self):
            return GridModel.of(self, study, horizon)
        return ContinuousModel(self, study, horizon)

    def after(self, outcomes: Outcomes) -> "IndependentArms":
        owned = ((arm, outcomes.arms == k) for k, arm in enumerate(self))
        return IndependentArms(
            arm.update(outcomes.times[own], outcomes.censored[own]) if own.any() else arm for arm, own in owned
        )

    def to_dict(self) -> dict[str, Any]:
        return {"arms": [arm.to_dict() for arm in self]}
