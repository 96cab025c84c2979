"""What every prior on hazard ratios has: the contexts, their shares and their strata."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from bsbandit_env.models.contexts.fixed import FixedContexts
from bsbandit_env.models.contexts.model import ContextModel, baseline_of
from bsbandit_env.models.contexts.truth import ContextTruth, Effects
from bsbandit_env.models.fixed import FixedTruth
from bsbandit_env.models.grid.model import GridModel
from bsbandit_env.models.posterior import PosteriorModel, Setting
from bsbandit_env.models.prior import Arms, Models
from bsbandit_env.support.arrays import Floats, Ints, whole

_MOST_RATIO = 1e6


def read_only(array: Any) -> Any:
    """The array itself, which can no longer be written to."""
    array.flags.writeable = False
    return array


def as_ratios(given: Any, name: str = "hazard_ratios") -> Floats:
    """Nested lists of hazard ratios, of any shape, as an array."""
    try:
        ratios = np.array(given)
    except ValueError:
        ratios = np.array(None)
    if ratios.dtype.kind not in "iuf":
        raise ValueError(f"{name} is {given!r:.80}; give lists of numbers, with the same length for every arm")
    bad = np.argwhere(~((ratios >= 1 / _MOST_RATIO) & (ratios <= _MOST_RATIO)))
    if len(bad):
        place = "".join(f"[{i}]" for i in bad[0])
        raise ValueError(
            f"{name}{place} is {ratios[tuple(bad[0])]:g}; use a ratio above 0 (from 1e-6 to 1e6), where 1 is no effect"
        )
    return ratios.astype(np.float64)


def _for_each(given: Any, n_arms: int) -> Any:
    """A list with a value for each arm, from that or from one value for them all."""
    return given if isinstance(given, Iterable) else [given] * n_arms


class ContextPrior(ABC):
    """The contexts, and a prior on their hazard ratios. It is immutable once a subclass has set `_built`.

    Attributes:
        labels: The name of each context.
        shares: The chance of each.
        strata: By context, the number of its stratum.
        strata_labels: The name of each stratum.
    """

    labels: tuple[str, ...]
    shares: Floats
    strata: Ints
    strata_labels: tuple[str, ...]
    _TRUTH_KEYS: tuple[str, ...] = ("arms", "hazard_ratios")

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """The contexts as JSON data."""

    @property
    @abstractmethod
    def accuracy(self) -> str:
        """How near the posterior is to the true one, in a sentence."""

    @abstractmethod
    def _effects(self, n_arms: int) -> Effects:
        """The prior, as the truth draws from it."""

    @abstractmethod
    def _posterior(self, baseline: GridModel, recent: int) -> ContextModel:
        """The prior, as the posterior starts from it."""

    def numbers(self, contexts: Iterable[Any]) -> Ints:
        """The number of each of some contexts.

        Args:
            contexts: Names or numbers.

        Raises:
            ValueError: If one is neither.
        """
        if isinstance(contexts, str) or not isinstance(contexts, Iterable):
            raise ValueError(f"contexts is {contexts!r:.80}; give a list with one for each patient")
        places = {label: z for z, label in enumerate(self.labels)}
        numbers = []
        for one in contexts:
            if isinstance(one, str) and one not in places:
                raise ValueError(f"there is no context {one!r:.40}; use one of {', '.join(self.labels):.200}")
            numbers.append(places[one] if isinstance(one, str) else whole("a context", one, 0, len(self) - 1))
        return np.array(numbers, np.int64)

    def by_stratum(self, values: Floats) -> Floats:
        """Average some values over the patients of each stratum.

        Args:
            values: With the context as the last axis, which the stratum replaces.
        """
        members = (self.strata[:, None] == np.arange(len(self.strata_labels))) * self.shares[:, None]
        return np.asarray(values @ members / members.sum(axis=0))

    def as_columns(self, contexts: Ints) -> dict[str, Any]:
        """The columns `context` and `stratum` of a table of patients.

        Args:
            contexts: The number of each patient's.
        """
        return {"context": contexts, "stratum": np.array(self.strata_labels, dtype=object)[self.strata[contexts]]}

    def models(self, arms: Arms, setting: Setting, recent: int) -> Models:
        """The arms under these contexts, tabulated for kernels.

        Args:
            arms: Their priors at a ratio of 1.
            setting: The rest of the problem.
            recent: How many of the latest patients have their contexts in an observation.
        """
        effects = self._effects(len(arms))
        baseline = baseline_of(arms, setting, len(effects.tables) == 1 and not effects.shared_sd)
        return Models(ContextTruth(baseline, self.shares, effects), self._posterior(baseline, recent).with_prior())

    def _ratios_from(self, given: Mapping[str, Any], n_arms: int) -> Floats:
        """By arm and context, from the keys of a fixed truth."""
        if "hazard_ratios" not in given:
            effects = self._effects(n_arms)
            centre = np.tensordot(np.diff(effects.weights, prepend=0.0), effects.tables, 1)
            return np.asarray(np.exp(centre @ effects.features.T))
        ratios = given["hazard_ratios"]
        count = len(self.strata_labels)
        if isinstance(ratios, Mapping) and ratios.keys() == set(self.strata_labels):
            ratios = as_ratios([_for_each(ratios[label], n_arms) for label in self.strata_labels]).T
        if isinstance(ratios, Mapping) or as_ratios(ratios).shape not in ((count,), (n_arms, count)):
            raise ValueError(
                f"the truth's hazard_ratios are {given['hazard_ratios']!r:.80}; give one for each of the strata "
                f"{', '.join(self.strata_labels):.200}, or such a list for each of the {n_arms} arms"
            )
        return np.broadcast_to(as_ratios(ratios), (n_arms, count))[:, self.strata]

    def fixed(self, truth: Any, model: PosteriorModel) -> FixedContexts:
        """Fixed true arms under these contexts.

        Args:
            truth: Each arm's S; or a dict with that list as `arms`, and `hazard_ratios` or `coefficients`. Without
                those, log r is its prior mean. `context_ratios`, by arm and context, overrides them.
            model: The posterior that will learn about them.

        Raises:
            ValueError: If the truth does not fit the arms or the contexts.
        """
        given = truth if isinstance(truth, Mapping) else {"arms": truth}
        if "arms" not in given or not given.keys() <= {*self._TRUTH_KEYS, "context_ratios"}:
            raise ValueError(
                f"truth has the keys {list(given)!r:.80}; where patients differ, give a list of arms, or a dict with "
                f"{' and '.join(self._TRUTH_KEYS)}"
            )
        stated = given.get("context_ratios")
        ratios = self._ratios_from(given, model.n_arms) if stated is None else as_ratios(stated, "context_ratios")
        if ratios.shape != (model.n_arms, len(self)):
            raise ValueError(f"context_ratios has the shape {ratios.shape}; give {(model.n_arms, len(self))}")
        return FixedContexts(FixedTruth(given["arms"], model), self.shares, ratios)

    def __len__(self) -> int:
        return self.shares.size

    @cached_property
    def _identity(self) -> str:
        return json.dumps(self.to_dict())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ContextPrior) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def __setattr__(self, name: str, value: Any) -> None:
        if "_built" in vars(self):
            raise AttributeError("Contexts are immutable; make new ones")
        super().__setattr__(name, value)
