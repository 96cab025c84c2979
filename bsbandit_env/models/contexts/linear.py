"""Contexts that are the rows of a table, with log hazard ratios that are linear in its columns."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from bsbandit_env.models.contexts.base import ContextPrior, as_ratios, read_only
from bsbandit_env.models.contexts.covariates import Covariates
from bsbandit_env.models.contexts.linear_model import LinearRatiosModel
from bsbandit_env.models.contexts.model import ContextModel
from bsbandit_env.models.contexts.truth import Effects
from bsbandit_env.models.grid.model import GridModel
from bsbandit_env.support.arrays import Floats, positive

_SD_RANGE = (1e-6, 1e3)


class LinearContexts(ContextPrior):
    """What `Contexts.linear` makes. A context is the number of a row of the table, from 0.

    Attributes:
        columns: The name of each covariate.
        table: Their values as given, with a row for each context.
        scales: What each covariate was divided by.
        features: The table as the model uses it.
        sd: With `interactions` and `standardise`, as given.
    """

    exact: Literal[False] = False
    _TRUTH_KEYS = ("arms", "hazard_ratios", "coefficients")

    def __init__(self, covariates: Covariates, sd: float, interactions: bool, standardise: bool) -> None:
        self.sd = positive("sd", sd)
        if not _SD_RANGE[0] <= sd <= _SD_RANGE[1]:
            raise ValueError(f"sd is {sd:g}; use a number from {_SD_RANGE[0]:g} to {_SD_RANGE[1]:g}")
        for name, flag in (("interactions", interactions), ("standardise", standardise)):
            if not isinstance(flag, bool | np.bool_):
                raise ValueError(f"{name} is {flag!r:.80}; use true or false")
        self.interactions = bool(interactions)
        self.standardise = bool(standardise)
        self.columns = covariates.columns
        self.table: Floats = read_only(covariates.table)
        self.strata = read_only(covariates.strata)
        self.strata_labels = covariates.strata_labels
        self.labels = tuple(f"row {z}" for z in range(len(self.table)))
        self.shares = read_only(np.full(len(self.table), 1 / len(self.table)))
        self.scales: Floats = np.ones(len(self.columns))
        self.features: Floats = self.table
        if standardise:
            two_values = np.array([np.unique(column).size == 2 for column in self.table.T])
            self.scales = np.where(two_values, np.ptp(self.table, axis=0), self.table.std(axis=0))
            self.features = read_only((self.table - self.table.mean(axis=0)) / self.scales)
        self._built = True

    def to_dict(self) -> dict[str, Any]:
        return {
            "columns": list(self.columns),
            "table": self.table.tolist(),
            "sd": self.sd,
            "interactions": self.interactions,
            "standardise": self.standardise,
            "strata": [self.strata_labels[stratum] for stratum in self.strata],
        }

    @property
    def accuracy(self) -> str:
        return "The posterior is approximate: normal in the coefficients, by Laplace's method."

    def _effects(self, n_arms: int) -> Effects:
        tables = np.zeros((1, n_arms, len(self.columns)))
        return Effects(np.array(self.features), tables, np.ones(1), self.sd, self.sd if self.interactions else 0.0)

    def _posterior(self, baseline: GridModel, recent: int) -> ContextModel:
        return LinearRatiosModel(baseline, self.features, self.sd, self.interactions, recent)

    def _ratios_from(self, given: Mapping[str, Any], n_arms: int) -> Floats:
        coefficients = given.get("coefficients", {})
        advice = f"give a dict from any of {', '.join(self.columns):.200} to a number, or to one for each arm"
        if not (isinstance(coefficients, Mapping) and coefficients.keys() <= set(self.columns)):
            raise ValueError(f"the truth's coefficients are {coefficients!r:.80}; {advice}")
        log_ratios = np.zeros((n_arms, len(self)))
        for name, value in coefficients.items():
            try:
                by_arm = np.broadcast_to(np.array(value, np.float64), n_arms)
            except (TypeError, ValueError):
                raise ValueError(f"the coefficient of {name!r} is {value!r:.80}; {advice}") from None
            i = self.columns.index(name)
            log_ratios += np.outer(by_arm, self.features[:, i] * self.scales[i])
        with np.errstate(over="ignore"):
            return as_ratios(super()._ratios_from(given, n_arms) * np.exp(log_ratios), "the coefficients' hazard ratio")

    def __repr__(self) -> str:
        return (
            f"Contexts.linear(<{len(self):,} rows of {', '.join(self.columns)}>, sd={self.sd:g}, "
            f"interactions={self.interactions})"
        )

    def __str__(self) -> str:
        whose = "shared and each arm's own" if self.interactions else "shared by the arms"
        return (
            f"{len(self):,} rows of the covariates {', '.join(self.columns)}, with log hazard ratios that are linear "
            f"in them; the coefficients are {whose}, normal with the standard deviation {self.sd:g}"
        )
