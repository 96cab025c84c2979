"""Priors that have learnt from a trial's patients, as arguments of `Problem`."""

import math
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from bsbandit_env import priors
from bsbandit_env.arms.base import Arm
from bsbandit_env.arms.discrete import DiscreteArm
from bsbandit_env.data.patients import Patients
from bsbandit_env.data.units import in_range
from bsbandit_env.distributions.history import Outcomes
from bsbandit_env.models.prior import Arms
from bsbandit_env.support.arrays import Floats, positive
from bsbandit_env.support.times import snap

LEARNT = "The priors have learnt from"
#: Like Jeffreys's prior for a proportion, these put about half a patient near each end of the follow-up. A few
#: patients who all agree then rule out neither early events nor long survival. `bsbandit speed calibration` tests it.
_DEFAULT_SHAPE = 0.25
_DEFAULT_SAMPLE_SIZE = 1.25


class WeakPrior(NamedTuple):
    """A Dirichlet prior with the Weibull base S(t) = 2 ** -((t / median) ** shape), worth `sample_size` patients."""

    median: float
    shape: float
    sample_size: float

    @classmethod
    def choose(
        cls, patients: Patients, follow_up: float, sample_size: float | None = None, median: float | None = None
    ) -> "WeakPrior":
        """The default prior for these patients or, given a `median`, the exponential one."""
        if median is not None:
            weight = 1.0 if sample_size is None else positive("sample_size", sample_size)
            return cls(in_range("median", median), 1.0, weight)
        weight = _DEFAULT_SAMPLE_SIZE if sample_size is None else positive("sample_size", sample_size)
        return cls(min(patients.pooled_median(follow_up), follow_up), _DEFAULT_SHAPE, weight)

    def on(self, grid: Floats) -> DiscreteArm:
        """The arm in which the base's mass, up to the end of the grid, goes to the nearest point."""
        edges = np.concatenate([[0.0], (grid[:-1] + grid[1:]) / 2, grid[-1:]])
        cumulative_hazard = math.log(2) * (edges / self.median) ** self.shape
        # The floors keep the hazards defined where the base's tail underflows.
        at_risk = np.maximum(self.sample_size * np.exp(-cumulative_hazard[:-1]), 1e-150)
        steps = np.clip(np.diff(cumulative_hazard), 1e-100, 200)
        return priors.discrete(-at_risk * np.expm1(-steps), at_risk * np.exp(-steps), grid)

    def __str__(self) -> str:
        base = "exponential" if self.shape == 1 else f"Weibull of shape {self.shape:g}"
        return f"Every arm's prior has the median {self.median:.4g} ({base}) and the sample size {self.sample_size:g}."


def posteriors(patients: Patients, follow_up: float, prior: WeakPrior) -> list[DiscreteArm]:
    """Each arm, after the weak prior has seen its patients up to `follow_up`."""
    before = prior.on(patients.grid(follow_up))
    seen = patients.on_grid(follow_up)
    after = [before.update(*seen.arm(k)) for k in range(len(patients.labels))]
    # As parameters alone, a million observations weigh no more than ten.
    return [priors.discrete(arm.alpha, arm.beta, arm.times) for arm in after]


def dropout(patients: Patients, follow_up: float, given: float | None) -> tuple[float, str]:
    """The rate at which new patients drop out, and a sentence on where it comes from."""
    if given is not None and not (isinstance(given, Real) and given == 0):
        positive("dropout_rate", given)
    rate = patients.dropout_rate(follow_up) if given is None else float(given)
    if rate is None:
        note = "New patients are taken to stay to the end."
        if patients.outcomes.censored[patients.outcomes.times < follow_up].any():
            note += (
                " Without dates and a cutoff, drop-outs cannot be told from patients who are still followed; "
                "set dropout_rate (--dropout-rate) to assume some."
            )
        return 0.0, note
    if not rate:
        return 0.0, "New patients are taken to stay to the end."
    source = "the data's rate" if given is None else "the given rate"
    unit = patients.unit.removesuffix("s") if patients.unit else "unit of time"
    return rate, f"New patients are taken to drop out at {source}, {rate:.3g} per {unit} at risk."


def default_arguments(
    patients: Patients,
    follow_up: float | None = None,
    *,
    sample_size: float | None = None,
    median: float | None = None,
    dropout_rate: float | None = None,
    as_prior: bool = True,
) -> dict[str, Any]:
    """The arguments of `Problem` that the patients give, but for the discounts. See `TrialData.problem`."""
    if len(patients.labels) < 2:
        raise ValueError(f"the data have only the arm {patients.labels[0]!r:.40}; add another with new_arm (--new-arm)")
    limit = patients.follow_up(follow_up)
    prior = WeakPrior.choose(patients, limit, sample_size, median)
    rate, _ = dropout(patients, limit, dropout_rate)
    notes = [str(prior)]
    if follow_up is None:
        notes.append(f"The follow-up, {limit:g}, is a default that the data give.")
    if as_prior:
        arms = posteriors(patients, limit, prior)
        notes.append(patients.note(LEARNT))
    else:
        arms = [prior.on(patients.grid(limit))] * len(patients.labels)
    return {
        "arms": arms,
        "censoring": stats.expon(scale=1 / rate) if rate else None,
        "follow_up": limit,
        "payoff": "restricted",
        "labels": patients.labels,
        "name": patients.name,
        "notes": notes,
        "unit": patients.unit,
    }


def priors_by_arm(arms: Arms) -> list[list[Arm[Any]]]:
    """Each arm's beta-Stacy priors: its own, or one for each component of a mixture, or none under a joint prior."""
    if arms.mixture is not None:
        return [[] for _ in arms]
    parts = [component.arms for component in arms.components] or [arms]
    return [list(own) for own in zip(*parts, strict=True)]


def posterior_arguments(patients: Patients, arms: Arms, limit: float) -> dict[str, Any]:
    """The `arms`, `labels` and `notes` of a problem whose own priors have seen the patients.

    Args:
        patients: With the problem's arms and unit.
        arms: Its priors.
        limit: The time up to which it pays.
    """
    own, times, censored = patients.outcomes
    # Times past the follow-up are kept, for a longer one, as far as the prior reaches.
    reaches = [max((prior.end for prior in its), default=math.inf) for its in priors_by_arm(arms)]
    ends = np.maximum(reaches, limit)
    times, _ = snap(times, np.unique(ends[np.isfinite(ends)]))
    seen = Outcomes(own, np.minimum(times, ends[own]), censored | (times > ends[own]))
    return {"arms": arms.after(seen), "labels": patients.labels, "notes": [patients.note(LEARNT)]}
