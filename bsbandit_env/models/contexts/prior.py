"""`Contexts`: patients who differ, under a finite prior on their hazard ratios, and the way to the linear one."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from bsbandit_env.models.contexts.base import ContextPrior, as_ratios, read_only
from bsbandit_env.models.contexts.covariates import read_covariates
from bsbandit_env.models.contexts.finite_model import FiniteRatiosModel
from bsbandit_env.models.contexts.hazard import QUADRATURE_ERROR
from bsbandit_env.models.contexts.linear import LinearContexts
from bsbandit_env.models.contexts.model import ContextModel
from bsbandit_env.models.contexts.truth import Effects
from bsbandit_env.models.grid.model import GridModel
from bsbandit_env.support.arrays import Floats, Ints, positive
from bsbandit_env.support.limits import MAX_RATIO_TABLES, MAX_STRATA, TooLargeError

_SUM_ERROR = 1e-6
_FINITE_KEYS = {"shares", "hazard_ratios", "weights", "labels"}
_LINEAR_KEYS = {"table", "columns", "sd", "interactions", "strata", "standardise"}


def _as_shares(given: Any) -> tuple[tuple[str, ...], Floats]:
    if isinstance(given, Iterable) and not (isinstance(given, str) or hasattr(given, "items")):
        given = {f"context {z}": share for z, share in enumerate(given)}
    if not (hasattr(given, "items") and len(given)):
        raise ValueError(f"shares is {given!r:.80}; give each context's share, as in {{'low': 0.6, 'high': 0.4}}")
    labels = tuple(str(label) for label, _ in given.items())
    if len(set(labels)) < len(labels):
        raise ValueError(f"the contexts are called {labels!r:.80}; give each a different name")
    if len(labels) > MAX_STRATA:
        raise TooLargeError(f"there are {len(labels):,} contexts, and the limit is {MAX_STRATA}; use Contexts.linear")
    shares = np.array([positive(f"the share of {label!r:.40}", share) for label, share in given.items()])
    if abs(shares.sum() - 1) > _SUM_ERROR:
        raise ValueError(
            f"the shares {shares.tolist()!r:.80} sum to {shares.sum():.7g}, not 1; divide each by that sum"
        )
    return labels, shares


def _as_weights(given: Any, count: int) -> Floats:
    if given is None:
        return np.ones(count)
    listed = list(given) if isinstance(given, Iterable) and not isinstance(given, str | Mapping) else []
    if len(listed) != count:
        raise ValueError(f"weights is {given!r:.80}; give one for each of the {count} tables of hazard_ratios")
    return np.array([positive(f"weights[{m}]", weight) for m, weight in enumerate(listed)])


def _with_names(source: Mapping[str, Any], values: str, names: str) -> dict[str, Any]:
    """`source` with its list of `values` made a dict by its list of `names`. A table lists its values by row."""
    given = dict(source)
    if names not in given:
        return given
    listed = given.pop(names)
    try:
        parts = zip(*given[values], strict=True) if values == "table" else list(given[values])
        named = dict(zip(listed, parts, strict=True))
    except (TypeError, ValueError):
        named = {}
    if isinstance(source[values], Mapping) or not named or len(named) != len(listed):
        raise ValueError(f"{names} is {listed!r:.80}; give a different name for each part of the list {values}")
    return given | {values: named}


class Contexts(ContextPrior):
    """Patients who differ. Each one's context is drawn by known shares, and is seen before the action. Immutable.

    In context z, arm k has the survival curve S_k(t) ** r, where S_k has the arm's prior. With the chance
    `weights[m]`, r is `hazard_ratios[m][k][z]` for the whole episode. `Contexts.linear` serves covariates.

    Args:
        shares: A dict from each context's name to the share of patients in it. They sum to 1.
        hazard_ratios: By table, arm and context. One table alone, by arm and context, makes the ratios known.
        weights: Each table is the truth with a chance in proportion to its weight. By default all are equal.

    Attributes:
        labels: The name of each context. Elsewhere a context is its number in this order, from 0.
        strata: By context, the number of its stratum, for blocks, tests and results. Here each is its own.
        strata_labels: The name of each stratum.

    Raises:
        ValueError: If the shares do not sum to 1, a ratio is not above 0, or a list has the wrong shape.
        TooLargeError: If there are more than 64 contexts or 1,000 tables.

    Example:
        >>> from bsbandit_env import Problem
        >>> contexts = Contexts({"low": 0.6, "high": 0.4}, [[1, 2], [1, 2]])
        >>> problem = Problem.named("trial").replace(contexts=contexts)
        >>> problem.beliefs(contexts=["high"]).mean.round(2).tolist()
        [[2.1, 2.18]]
    """

    #: Whether the posterior of arms on grids is the true one.
    exact: Literal[True] = True

    def __init__(
        self, shares: Mapping[Any, float] | Sequence[float], hazard_ratios: ArrayLike, weights: ArrayLike | None = None
    ) -> None:
        self.labels, self._given_shares = _as_shares(shares)
        ratios = as_ratios(hazard_ratios)
        if ratios.ndim not in (2, 3) or ratios.shape[-1] != len(self.labels) or not ratios.size:
            raise ValueError(
                f"hazard_ratios has the shape {ratios.shape}; give (tables, arms, {len(self.labels)}), so that "
                "hazard_ratios[m][k][z] is the ratio of arm k in context z under table m"
            )
        self.hazard_ratios: Floats = read_only(ratios.reshape(-1, *ratios.shape[-2:]))
        if len(self.hazard_ratios) > MAX_RATIO_TABLES:
            raise TooLargeError(
                f"hazard_ratios has {len(self.hazard_ratios):,} tables, and the limit is {MAX_RATIO_TABLES:,}; "
                "use Contexts.linear"
            )
        self._given_weights = _as_weights(weights, len(self.hazard_ratios))
        self.weights: Floats = read_only(self._given_weights / self._given_weights.sum())
        self.shares: Floats = read_only(self._given_shares / self._given_shares.sum())
        self.strata: Ints = read_only(np.arange(len(self.labels)))
        self.strata_labels = self.labels
        self._built = True

    @staticmethod
    def linear(
        table: Any, sd: float = 0.5, interactions: bool = True, *, strata: Any = None, standardise: bool = True
    ) -> LinearContexts:
        """Contexts that are the rows of a table, with log r linear in its columns. The posterior is approximate.

        Each patient is a row drawn at random. On arm k, log r = x . (shared + own_k), with independent normal
        coefficients of mean 0.

        Args:
            table: A DataFrame, a dict of columns, or an array with a row for each patient. A column of text becomes
                one covariate for each of its values but the first.
            sd: The standard deviation of each coefficient.
            interactions: Whether each arm has coefficients of its own. Without them the arms share one hazard ratio.
            strata: The name of the column whose values are the strata, or a stratum for each row. By default the
                different rows are the strata if they are at most 64, and otherwise there is one.
            standardise: Whether x is each covariate less its mean and, unless it has just two values, over its
                standard deviation. The arms' priors are then those of the average patient.

        Raises:
            ValueError: If a covariate is missing, infinite or constant, or `sd` is not above 0.
            TooLargeError: If there are more than 20 covariates or 100,000 rows.

        Example:
            >>> contexts = Contexts.linear({"age": [50, 60, 70], "sex": ["f", "m", "f"]})
            >>> len(contexts), contexts.columns
            (3, ('age', 'sex=m'))
        """
        return LinearContexts(read_covariates(table, strata), sd, interactions, standardise)

    @staticmethod
    def load(source: "AnyContexts | Mapping[str, Any]") -> "AnyContexts":
        """Contexts from themselves, or from what `to_dict` gives.

        Args:
            source: In a dict, `shares` may also be a dict, and `table` a dict of columns.

        Raises:
            ValueError: If a key is unknown or missing, or a value is not valid.
        """
        if isinstance(source, ContextPrior):
            return source
        if not isinstance(source, Mapping):
            raise ValueError(
                f"contexts is {source!r:.80}; give Contexts(shares, hazard_ratios) or Contexts.linear(table)"
            )
        keys = set(source)
        if "table" in keys and keys <= _LINEAR_KEYS:
            return Contexts.linear(**_with_names(source, "table", "columns"))
        if {"shares", "hazard_ratios"} <= keys <= _FINITE_KEYS:
            return Contexts(**_with_names(source, "shares", "labels"))
        raise ValueError(
            f"contexts has the keys {list(source)!r:.80}; give shares, hazard_ratios and optional weights, "
            "or a table with optional sd, interactions, strata and standardise"
        )

    def to_dict(self) -> dict[str, Any]:
        """The contexts as JSON data."""
        return {
            "labels": list(self.labels),
            "shares": self._given_shares.tolist(),
            "hazard_ratios": self.hazard_ratios.tolist(),
            "weights": self._given_weights.tolist(),
        }

    @property
    def accuracy(self) -> str:
        """How near the posterior is to the true one, in a sentence."""
        return f"The posterior is exact, but for a quadrature error below {QUADRATURE_ERROR:g} in each chance."

    def _effects(self, n_arms: int) -> Effects:
        if self.hazard_ratios.shape[1] != n_arms:
            raise ValueError(
                f"hazard_ratios has the shape {self.hazard_ratios.shape}, and there are {n_arms} arms; give each table "
                "a row for each arm"
            )
        return Effects(np.eye(len(self)), np.log(self.hazard_ratios), np.cumsum(self.weights), 0.0, 0.0)

    def _posterior(self, baseline: GridModel, recent: int) -> ContextModel:
        return FiniteRatiosModel(baseline, self.shares, self.hazard_ratios, self.weights, recent)

    def __repr__(self) -> str:
        shares = dict(zip(self.labels, self._given_shares.tolist(), strict=True))
        return f"Contexts({shares}, {self.hazard_ratios.tolist()!r:.200}, {self._given_weights.tolist()!r:.80})"

    def __str__(self) -> str:
        shares = ", ".join(f"{label} {100 * share:.3g}%" for label, share in zip(self.labels, self.shares, strict=True))
        count = self.weights.size
        ratios = "known hazard ratios" if count == 1 else f"one of {count} tables of hazard ratios"
        return f"{len(self)} contexts ({shares}) with {ratios}"


# To users, what `Contexts.linear` makes is a `Contexts` too.
Contexts.register(LinearContexts)

#: Either kind. `exact` tells them apart.
AnyContexts: TypeAlias = Contexts | LinearContexts
