"""The keys of a problem file, and how they become the arguments of `Problem`. docs/problem-files.md has them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field

from bsbandit_env.data.learning import default_arguments, posterior_arguments
from bsbandit_env.distributions.plan import StudyPlan
from bsbandit_env.problems.arguments import as_horizon
from bsbandit_env.problems.data_keys import DataKeys, read_contexts
from bsbandit_env.problems.prior_keys import PriorKeys
from bsbandit_env.problems.tables import Number, read_steps, spell, tidy
from bsbandit_env.support.arrays import probability

FORMAT_VERSION = 1

#: The keys that are not arguments of `Problem` as they stand. Every other key goes to it under its own name.
_INDIRECT = {"version", *PriorKeys.model_fields, "data", "discounts", "horizon", "discount", "protocol", "truths"}


def _read_censoring(given: Any) -> Any:
    """One law or a list of them. TOML has no null, so "none" stands for no drop-out."""
    if isinstance(given, list | tuple):
        return [_read_law(law) for law in given]
    return _read_law(given)


def _read_law(given: Any) -> Any:
    if given is None or (isinstance(given, str) and spell(given) == "none"):
        return None
    if not isinstance(given, Mapping):
        raise ValueError(f'{given!r:.80} is no distribution; write one as {{ name = "expon", scale = 40 }}, or "none"')
    return dict(given)


def _read_accrual(given: Any) -> Any:
    """`Accrual.load` checks the keys and their values."""
    given = tidy(given)
    if isinstance(given, dict) and "rate" in given:
        given["rate"] = read_steps("rate", given["rate"])
    return given


class ProblemFile(PriorKeys):
    """A whole file. A new argument of `Problem` needs only a field of its name here."""

    version: Annotated[int, Field(strict=True)] = FORMAT_VERSION
    name: str | None = None
    data: DataKeys | None = None
    labels: list[str] | None = None
    discounts: list[Number] | None = None
    horizon: Any = None
    discount: Number | None = None
    censoring: Annotated[Any, BeforeValidator(_read_censoring)] = None
    follow_up: Number | None = None
    payoff: str = "observed"
    better: str = "longer"
    accrual: Annotated[Any, BeforeValidator(_read_accrual)] = None
    unit: str | None = None
    change: Number | None = None
    contexts: dict[str, Any] | None = None
    #: These two belong to the harness, which checks them.
    protocol: dict[str, Any] | None = None
    truths: list[dict[str, Any]] | None = None

    def arguments(self, folder: Path) -> dict[str, Any]:
        """The keyword arguments of `Problem`. `folder` is where the path of a data file starts."""
        given = {key: getattr(self, key) for key in self.model_fields_set - _INDIRECT}
        given["discounts"] = self._discounts()
        if self.data is not None and (
            self.contexts is not None or self.data.model_fields_set & {"strata", "covariates"}
        ):
            raise ValueError(
                "data go into the priors, which cannot hold what they say of patients who differ; leave out data and "
                "name the file under [contexts], or use bsbandit advise with --strata"
            )
        if self.contexts is not None:
            given["contexts"] = read_contexts(self.contexts, folder)
        if self.protocol is not None:
            given.setdefault("payoff", "restricted")
        if self.data is None:
            return given | {"arms": self.build_arms()}

        prior = self.data.model_dump(include={"median", "sample_size"}, exclude_none=True)
        if not self.prior_keys:
            if self.labels is not None:
                raise ValueError("the data name the arms; remove labels, or give arms too")
            follow_up = given.pop("follow_up", None)
            return default_arguments(self.data.read(folder, self.unit), follow_up, **prior) | given
        if prior:
            raise ValueError(f"data.{min(prior)} belongs to the default prior, which arms replace; move it to each arm")
        arms = self.build_arms()
        study = StudyPlan(len(arms), self.censoring, self.follow_up, given.get("payoff", self.payoff), self.better)
        patients = self.data.read(folder, self.unit).with_arms(self.labels, len(arms))
        return given | posterior_arguments(patients, arms, study.limit)

    def _discounts(self) -> Any:
        if self.discounts is not None and self.horizon is None and self.discount is None:
            return self.discounts
        if self.discounts is not None or self.horizon is None:
            raise ValueError("give either discounts, one for each pull, or horizon with an optional discount")
        ratio = 1.0 if self.discount is None else probability("discount", self.discount)
        return ratio ** np.arange(as_horizon(self.horizon))
