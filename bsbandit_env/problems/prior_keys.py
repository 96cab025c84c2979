"""The keys of a problem file that give its priors: arms, a joint prior, or a mixture."""

import math
from typing import Any, Literal

import numpy as np
from pydantic import Field
from scipy import stats

from bsbandit_env import priors
from bsbandit_env.data.blame import blaming
from bsbandit_env.data.units import in_range
from bsbandit_env.models.components.arms import mix
from bsbandit_env.models.independent import IndependentArms
from bsbandit_env.models.mixture.arms import JointArms
from bsbandit_env.models.prior import Arms
from bsbandit_env.problems.arguments import require_few_arms
from bsbandit_env.problems.tables import FileTable, Number, read_steps
from bsbandit_env.support.arrays import positive

_JOINT = {"points", "weights", "successes", "failures"}
_ARM_KEYS = {
    "dirichlet": {"base", "precision"},
    "beta_stacy": {"base", "precision"},
    "homogeneous": {"base", "beta"},
    "discrete": {"alpha", "beta"},
    "bernoulli": {"a", "b"},
}


class _Arm(FileTable):
    prior: Literal["dirichlet", "beta_stacy", "homogeneous", "discrete", "bernoulli"] = "dirichlet"
    base: dict[str, Any] | None = None
    precision: Any = None
    median: Number | None = None
    sample_size: Number | None = None
    alpha: list[Number] | None = None
    beta: Any = None
    times: list[Number] | None = None
    a: Number | None = None
    b: Number | None = None
    events: list[Number] = Field(default_factory=list)
    censorings: list[Number] = Field(default_factory=list)

    def build(self) -> priors.Arm[Any]:
        given = self.model_dump(exclude_none=True, exclude={"prior", "events", "censorings"})
        if self.prior == "dirichlet" and given.keys() & {"median", "sample_size"}:
            self._require(set(given), {"median", "sample_size"})
            base = stats.expon(scale=in_range("median", self.median) / math.log(2))
            given = {"base": base, "precision": positive("sample_size", self.sample_size)}
        optional = {"times"} if self.prior == "discrete" else set()
        self._require(given.keys() - optional, _ARM_KEYS[self.prior])
        if "precision" in given:
            given["precision"] = read_steps("precision", given["precision"])
        arm: priors.Arm[Any] = getattr(priors, self.prior)(**given)
        times = self.events + self.censorings
        if not times:
            return arm
        return arm.update(times, censored=np.arange(len(times)) >= len(self.events))

    def _require(self, given: set[str], needed: set[str]) -> None:
        if given != needed:
            raise ValueError(f"a {self.prior} prior needs {' and '.join(sorted(needed))}, but has {sorted(given)}")


class _Prior(FileTable):
    arms: list[_Arm] | None = None
    points: list[list[Number]] | None = None
    weights: list[Number] | None = None
    successes: list[Number] | None = None
    failures: list[Number] | None = None

    def _prior(self) -> Arms:
        joint = self.model_dump(include=_JOINT, exclude_none=True)
        if self.arms is None and joint.keys() >= {"points", "weights"}:
            return JointArms(**joint)
        if self.arms is None or joint:
            raise ValueError(
                "give either arms, each with its prior, or the points and weights of a joint prior, or data"
            )
        require_few_arms(len(self.arms))
        arms = []
        for k, arm in enumerate(self.arms):
            with blaming(f"arms[{k}]"):
                arms.append(arm.build())
        return IndependentArms(arms)


class _Component(_Prior):
    weight: Number | None = None


class PriorKeys(_Prior):
    """The priors of a whole file."""

    mixture: list[_Component] | None = None

    @property
    def prior_keys(self) -> set[str]:
        """Those of these keys that the file gives."""
        return self.model_fields_set & PriorKeys.model_fields.keys()

    def build_arms(self) -> Arms:
        """The priors.

        Raises:
            ValueError: If the keys contradict each other, or one is not valid.
        """
        if self.mixture is None:
            return self._prior()
        if beside := self.prior_keys - {"mixture"}:
            raise ValueError(f"mixture replaces {min(beside)}; move that into a component, or remove one of them")
        weights = [component.weight for component in self.mixture if component.weight is not None]
        if 0 < len(weights) < len(self.mixture):
            raise ValueError("only some components of the mixture have a weight; give each one, or none for equal ones")
        components = []
        for m, component in enumerate(self.mixture):
            with blaming(f"mixture[{m}]"):
                components.append(component._prior())
        return mix(components, weights or None)
