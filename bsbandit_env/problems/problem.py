"""The problem that the env, the solver and the reports share."""

import inspect
import json
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from bsbandit_env.arms.base import Arm, atoms_of
from bsbandit_env.beliefs.batch import Beliefs
from bsbandit_env.beliefs.timing import Timing, timing_of, with_window, youngest_age
from bsbandit_env.data.blame import blaming
from bsbandit_env.distributions.accrual import Accrual
from bsbandit_env.distributions.history import Outcomes
from bsbandit_env.distributions.plan import StudyPlan
from bsbandit_env.models.changing.models import with_changes
from bsbandit_env.models.components.arms import mix
from bsbandit_env.models.contexts.prior import AnyContexts, Contexts
from bsbandit_env.models.mixture.arms import JointArms
from bsbandit_env.models.posterior import MEAN, PosteriorModel, Setting
from bsbandit_env.models.prior import Arms
from bsbandit_env.models.truth import TruthModel
from bsbandit_env.problems.arguments import (
    as_accrual,
    as_arms,
    as_change,
    as_discounts,
    as_horizon,
    as_labels,
    as_unit,
    default_labels,
)
from bsbandit_env.problems.families import require_alike
from bsbandit_env.problems.files import arguments_from_dict, arguments_from_toml
from bsbandit_env.problems.histories import beliefs_after, settled_outcomes
from bsbandit_env.problems.scenarios import SCENARIOS, names_scenario, scenario_name
from bsbandit_env.problems.schema import FORMAT_VERSION
from bsbandit_env.support.arrays import Floats

ProblemLike: TypeAlias = "Problem | str | os.PathLike[str] | Mapping[str, Any]"

_AFTER_ANY_DATE = 1e200  # and small enough to multiply by a rate


class Problem:
    """Arms, discounts, and how lifetimes are censored and paid. Immutable.

    The aim is the expected sum of `discounts[t] * payoff_t`. Problems are equal when their `to_dict()` are. Each
    argument is also an attribute.

    Args:
        arms: Two or more, from `bsbandit_env.priors`.
        discounts: One for each pull: nonnegative and nonincreasing.
        censoring: The law of each patient's drop-out time, as a scipy distribution; or a list with one for each arm.
        follow_up: The time at which every pull is censored at the latest.
        payoff: "observed" pays min(X, C), "restricted" min(X, follow_up) and "lifetime" X.
        better: "longer", or "shorter" to pay minus the time.
        labels: A name for each arm, for reports.
        name: A title, for reports. It is no part of the dict.
        notes: Which patients' data went into it, and how they were read, for reports. No part of the dict either.
        accrual: When patients enter and data are read. With None, each outcome is seen before the next pull.
        unit: The name of the unit of time, such as "months".
        change: The chance that an arm, pulled or not, is drawn afresh from its prior between two patients, unseen.
            0 is the same as None: the arms stay as they are.
        contexts: How patients differ. With None they are all alike.

    Attributes:
        study: The censoring and the payoff, by arm.
        timing: The accrual as kernels read it, or None.
        truth_model: Draws true arms from the priors.
        model: Updates the priors.

    Raises:
        ValueError: If an argument is not valid, or a mean payoff is infinite or undefined.
        TooLargeError: If the problem is past a limit on size.

    Example:
        >>> from scipy import stats
        >>> from bsbandit_env import Accrual, priors
        >>> arms = [priors.dirichlet(stats.geom(0.3), 1), priors.dirichlet(stats.geom(0.2), 8)]
        >>> problem = Problem(arms, np.ones(20), follow_up=5, accrual=Accrual(2, "even"), unit="months")
        >>> problem.horizon, problem.beliefs().mean.round(2).tolist()
        (20, [[2.77, 3.36]])
    """

    def __init__(
        self,
        arms: Iterable[Arm[Any]] | Arms,
        discounts: ArrayLike,
        censoring: Any = None,
        follow_up: float | None = None,
        payoff: str = "observed",
        *,
        better: str = "longer",
        labels: Sequence[str] | None = None,
        name: str | None = None,
        notes: Iterable[str] = (),
        accrual: Accrual | Mapping[str, Any] | None = None,
        unit: str | None = None,
        change: float | None = None,
        contexts: AnyContexts | Mapping[str, Any] | None = None,
    ) -> None:
        # `replace` and `to_dict` find the fields in this signature, so a new one is added here alone.
        self.arms = as_arms(arms)
        self.discounts = as_discounts(discounts)
        self.study = StudyPlan(self.n_arms, censoring, follow_up, payoff, better, _marks(self.arms))
        self.labels = as_labels(labels, self.n_arms)
        self.name = name
        self.notes = tuple(notes)
        self.accrual = as_accrual(accrual)
        self.unit = as_unit(unit)
        self.change = as_change(change)
        self.contexts = None if contexts is None else Contexts.load(contexts)
        if self.change and self.contexts is not None:
            raise ValueError(
                "a problem cannot have both change and contexts: the hazard ratios would tie every arm's times of "
                "change together, and no posterior here holds that; leave one out"
            )

        timing = None if self.accrual is None else timing_of(self.accrual)
        youngest = youngest_age(timing, self.horizon) if timing else math.inf
        models = self.arms.models(Setting(self.study.by_arm, self.horizon, youngest))
        if not np.isfinite(models.posterior.prior).all():
            raise ValueError("the payoffs overflow; use a larger unit of time")
        self.truth_model: TruthModel = models.truth
        self.model: PosteriorModel = models.posterior
        self.timing: Timing | None = with_window(timing, self.horizon, self._longest_seen()) if timing else None
        if self.change:
            self.truth_model, self.model = with_changes(models, self.change, self.timing.window if self.timing else 0)
        if self.contexts is not None:
            recent = self.timing.window + 1 if self.timing else 0
            self.truth_model, self.model = self.contexts.models(self.arms, self.model.setting, recent)
        self._built = True

    def _longest_seen(self) -> float:
        """No observation is longer than this, under the prior or under any fixed truth that it allows."""
        if self.study.last_seen == math.inf and self.model.reach == math.inf:
            return self.model.longest
        return min(self.study.last_seen, _AFTER_ANY_DATE)

    @classmethod
    def dependent_bernoulli(
        cls, points: ArrayLike, weights: ArrayLike, discounts: ArrayLike, **options: Any
    ) -> "Problem":
        """Arms that pay 1 or 0, with a joint prior: a pull of one teaches about the others.

        Args:
            points: A row for each point of the prior, with every arm's probability of success.
            weights: Each point is the truth with a chance in proportion to its weight.
            discounts: One for each pull.
            **options: `better`, `labels`, `name`, `accrual` and `unit`, as for `Problem`.
        """
        return cls(JointArms(points, weights), discounts, **options)

    @classmethod
    def mixture(cls, problems: Iterable[ProblemLike], weights: ArrayLike | None = None) -> "Problem":
        """A family of tasks as one problem: one of them is drawn at each reset, unseen.

        What a pull shows also tells which it is, and so teaches about the other arms.

        Args:
            problems: Each as `Problem.load` takes it. They must differ in their priors alone.
            weights: Each is drawn with a chance in proportion to its weight. By default they are equally likely.

        Raises:
            ValueError: If the problems differ in anything else, or the weights do not fit them.
            TooLargeError: If there are more than 1,000 components.

        Example:
            >>> from bsbandit_env import priors
            >>> good, poor = priors.bernoulli(8, 2), priors.bernoulli(2, 8)
            >>> either = Problem.mixture([Problem([good, poor], np.ones(10)), Problem([poor, good], np.ones(10))])
            >>> either.beliefs(history=[(0, 1, False)]).mean.round(3).tolist()
            [[0.709, 0.32]]
        """
        if isinstance(problems, str | Mapping) or not isinstance(problems, Iterable):
            raise ValueError(f"problems is {problems!r:.80}; give a list of them, as in Problem.mixture([a, b])")
        loaded = [cls.load(problem) for problem in problems]
        arms = mix([problem.arms for problem in loaded], weights)
        require_alike(loaded, _FIELDS)
        notes = dict.fromkeys(note for problem in loaded for note in problem.notes)
        return loaded[0].replace(arms=arms, notes=notes)

    @classmethod
    def named(cls, name: str, horizon: int | None = None) -> "Problem":
        """A scenario.

        Args:
            name: One of those that `bsbandit scenarios` lists.
            horizon: Another number of pulls, for which the discounts go on by the scenario's rule.
        """
        name = scenario_name(name)
        return _scenario(name, SCENARIOS[name].horizon if horizon is None else as_horizon(horizon))

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> "Problem":
        """The problem that `data`, from `to_dict` or with the keys of a problem file, describes."""
        return cls(**arguments_from_dict(data))

    @classmethod
    def load(cls, source: ProblemLike, horizon: int | None = None) -> "Problem":
        """A problem from any way of giving one.

        Args:
            source: A scenario's name, the path of a TOML file, a dict, or a problem.
            horizon: Another number of pulls.
        """
        if isinstance(source, str | os.PathLike):
            if names_scenario(source):
                return cls.named(str(source), horizon)
            arguments = arguments_from_toml(source)
            with blaming(Path(source)):
                source = cls(**arguments)
        if isinstance(source, Mapping):
            source = cls.from_dict(source)
        if not isinstance(source, Problem):
            raise ValueError(f"problem is {source!r:.80}; give a scenario's name, a Problem, its dict or a .toml path")
        return source if horizon is None else source.with_horizon(horizon)

    @property
    def n_arms(self) -> int:
        """The number of arms."""
        return len(self.arms)

    @property
    def horizon(self) -> int:
        """The number of pulls."""
        return self.discounts.size

    @property
    def censoring(self) -> Any:
        """The law of drop-out or None, or a list with one of those for each arm."""
        laws = [study.censoring and study.censoring.frozen for study in self.study.by_arm]
        return laws if self.study.differs_by_arm else laws[0]

    @property
    def follow_up(self) -> float | None:
        """The time at which every pull is censored at the latest, or None."""
        return None if self.study.follow_up == math.inf else self.study.follow_up

    @property
    def payoff(self) -> str:
        """What a pull pays: "observed", "restricted" or "lifetime"."""
        return self.study.payoff

    @property
    def better(self) -> str:
        """Which times are better: "longer" or "shorter"."""
        return self.study.better

    @cached_property
    def scale(self) -> float:
        """The size of the largest prior mean payoff, or 1 if all are 0."""
        return float(np.abs(self.model.prior[:, MEAN]).max()) or 1.0

    def replace(self, **changes: Any) -> "Problem":
        """The problem with some of its constructor's arguments changed. It has no name, unless it is given one."""
        arguments: dict[str, Any] = {field: getattr(self, field) for field in _FIELDS if field != "name"}
        return Problem(**(arguments | changes))

    def with_horizon(self, horizon: int) -> "Problem":
        """The problem with its discounts cut short or, if each is the same share of the one before, continued."""
        given = self.discounts
        if as_horizon(horizon) <= given.size:
            return self.replace(discounts=given[:horizon], name=self.name)
        ratio = given[min(1, given.size - 1)] / (given[0] or 1)
        continued = given[0] * ratio ** np.arange(horizon)
        if not np.allclose(continued[: given.size], given, rtol=1e-9, atol=0):
            raise ValueError(f"the {given.size} discounts follow no one ratio, so list all {horizon} of them instead")
        return self.replace(discounts=np.append(given, continued[given.size :]), name=self.name)

    def after(self, history: Iterable[Any] | Outcomes) -> "Problem":
        """What is left after some pulls: the posterior arms and the remaining discounts.

        Args:
            history: A list of `Pull(arm, time, censored)`.

        Raises:
            ValueError: If no pull is left, the arms change, the patients differ or, under accrual, what is left does
                not start afresh.
        """
        outcomes = settled_outcomes(self, history)
        return self.replace(arms=self.arms.after(outcomes), discounts=self.discounts[outcomes.arms.size :])

    def beliefs(self, size: int = 1, history: Iterable[Any] = (), contexts: Iterable[Any] | None = None) -> Beliefs:
        """The beliefs of some episodes, for a policy to decide from.

        Args:
            size: The number of episodes.
            history: The patients that each has had so far, as in an env's `history`; by default none.
            contexts: Where patients differ: the name or number of each one's context, and last that of the patient
                who is next, as in an env's `contexts`. With no history it is by default the first context.

        Raises:
            ValueError: If the history is not one that the problem allows, or the contexts do not fit it.
        """
        return beliefs_after(self, size, history, contexts)

    def to_dict(self) -> dict[str, Any]:
        """The problem as canonical JSON data. Fields newer than `labels` are left out where they are None.

        Raises:
            ValueError: If a precision is a function, or a distribution is not one that a file can name.
        """
        data = {
            "version": FORMAT_VERSION,
            **self.arms.to_dict(),
            "discounts": self.discounts.tolist(),
            "censoring": self.study.censoring_to_data(),
            "follow_up": self.follow_up,
            "payoff": self.payoff,
            "better": self.better,
        }
        if self.labels != default_labels(self.n_arms):
            data["labels"] = list(self.labels)
        for field, value in self._optional_fields().items():
            data[field] = value.to_dict() if hasattr(value, "to_dict") else value
        return data

    def _optional_fields(self) -> dict[str, Any]:
        values = {field: getattr(self, field) for field in _FIELDS[_FIELDS.index("notes") + 1 :]}
        return {field: value for field, value in values.items() if value is not None}

    @cached_property
    def _identity(self) -> str:
        try:
            return json.dumps(self.to_dict())
        except ValueError:
            # Such a problem is equal to itself and its pickled copies alone.
            return os.urandom(16).hex()

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Problem) and self._identity == other._identity)

    def __hash__(self) -> int:
        return hash(self._identity)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_identity": self._identity}

    def __deepcopy__(self, memo: Any) -> "Problem":
        return self

    def __setattr__(self, name: str, value: Any) -> None:
        if "_built" in vars(self):
            raise AttributeError(f"a Problem is immutable; use problem.replace({name}=...)")
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        optional = "".join(f", {field}={value!r}" for field, value in self._optional_fields().items())
        return (
            f"Problem({self.arms}, horizon={self.horizon}, censoring={self.study}, "
            f"follow_up={self.follow_up}, payoff={self.payoff!r}, better={self.better!r}{optional})"
        )


_FIELDS = list(inspect.signature(Problem).parameters)


@lru_cache(maxsize=16)
def _scenario(name: str, horizon: int) -> Problem:
    scenario = SCENARIOS[name]
    return Problem(discounts=scenario.discounts(horizon), name=name, **scenario.arguments())


def _marks(arms: Arms) -> Floats:
    return atoms_of([*arms, *(arm for component in arms.components for arm in component.arms)])
