"""Each arm against the control, in a batch of trials: the log-rank test, restricted means and the posterior."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from bsbandit_env.beliefs.batch import Beliefs
from bsbandit_env.distributions.history import Outcomes
from bsbandit_env.models.posterior import PosteriorModel
from bsbandit_env.support.arrays import Bools, Floats, Ints
from bsbandit_env.support.compiled import inline, kernel

#: The arm of a patient of whom the data show nothing.
ABSENT = -1

# Nonnegative floats sort as their bits do. A key is a time with its last 11 bits given to the flag and the arm, so one
# plain sort orders the patients by time, events first. That moves a time by less than 5e-13 of itself.
Keys: TypeAlias = NDArray[np.int64]
_ARM_BITS = 10
_ARM = 2**_ARM_BITS - 1
_CENSORED = 2**_ARM_BITS
_TIME = ~(_ARM | _CENSORED)


class Differences(NamedTuple):
    """Restricted means, by trial and arm. All are NaN for the control, and where either arm has no patient.

    Attributes:
        estimate: The area under the arm's Kaplan-Meier curve, less that under the control's.
        variance: Greenwood's estimate of its variance.
        upto: The time at which both areas end: the one asked for, or the earlier end of a curve that ends above 0.
    """

    estimate: Floats
    variance: Floats
    upto: Floats


@kernel
def _fill_keys(shown: Outcomes, out: Keys) -> None:
    bits = shown.times.view(np.int64)
    for row in range(out.shape[0]):
        for i in range(out.shape[1]):
            out[row, i] = (bits[row, i] & _TIME) | (shown.censored[row, i] << _ARM_BITS) | (shown.arms[row, i] & _ARM)


@kernel
def _count(keys: Keys, patients: Ints, events: Ints) -> None:
    for row in range(keys.shape[0]):
        for arm in range(patients.shape[1]):
            on_arm = 0
            ended = 0
            for i in range(keys.shape[1]):
                on_arm += (keys[row, i] & _ARM) == arm
                ended += (keys[row, i] & ~_TIME) == arm
            patients[row, arm] = on_arm
            events[row, arm] = ended


@inline
def _ends_tie(keys: Keys, i: int) -> bool:
    """Whether the key before place i has another time or another flag."""
    return i == 0 or (keys[i] ^ keys[i - 1]) > _ARM


@inline
def _time(key: int) -> float:
    return np.int64(key & _TIME).view(np.float64)


@inline
def _log_rank_pair(keys: Keys, arm: int, control: int) -> tuple[float, float]:
    """U = sum of (d p - d_arm) and V = sum of d p (1 - p) (n - d) / (n - 1), over the times of events.

    At each, d of the n patients at risk on the two arms have their event, and a share p of the n is on the arm.
    """
    score = 0.0
    variance = 0.0
    at_risk = 0
    at_risk_on_arm = 0
    events = 0
    for i in range(keys.size - 1, -1, -1):
        on_arm = (keys[i] & _ARM) == arm
        compared = on_arm | ((keys[i] & _ARM) == control)
        is_event = (keys[i] & _CENSORED) == 0
        at_risk += compared
        at_risk_on_arm += on_arm
        events += compared & is_event
        score -= on_arm & is_event
        if _ends_tie(keys, i):
            share = at_risk_on_arm / max(at_risk, 1)
            score += events * share
            variance += events * share * (1 - share) * (at_risk - events) / max(at_risk - 1, 1)
            events = 0
    return score, variance


@kernel
def _add_log_rank(keys: Keys, control: int, scores: Floats, variances: Floats) -> None:
    for row in range(keys.shape[0]):
        for arm in range(scores.shape[1]):
            if arm != control:
                score, variance = _log_rank_pair(keys[row], arm, control)
                scores[row, arm] += score
                variances[row, arm] += variance


@inline
def _last_key(keys: Keys, arm: int) -> int:
    """That of the arm's longest time, or -1 if it has no patient."""
    for i in range(keys.size - 1, -1, -1):
        if (keys[i] & _ARM) == arm:
            return keys[i]  # type: ignore[no-any-return]
    return -1


@inline
def _restricted_mean(keys: Keys, arm: int, upto: float) -> tuple[float, float]:
    """The area m under the arm's Kaplan-Meier curve and its variance v, from `upto` back to 0.

    Between times, m grows by the time passed. Where a share h of the n at risk have their event, v becomes
    (1 - h)^2 v + m^2 h (1 - h) / n and m becomes (1 - h) m, which sums Greenwood's formula.
    """
    mean = 0.0
    variance = 0.0
    later = upto
    at_risk = 0
    events = 0
    for i in range(keys.size - 1, -1, -1):
        at_risk += (keys[i] & _ARM) == arm
        events += (keys[i] & ~_TIME) == arm
        if _ends_tie(keys, i):
            time = min(_time(keys[i]), upto)
            mean += later - time
            later = time
            weight = 1 / max(at_risk, 1)
            hazard = events * weight
            variance = (1 - hazard) * ((1 - hazard) * variance + mean * mean * hazard * weight)
            mean *= 1 - hazard
            events = 0
    return mean + later, variance


@kernel
def _fill_differences(keys: Keys, control: int, limit: float, out: Differences) -> None:
    for row in range(keys.shape[0]):
        last_control = _last_key(keys[row], control)
        for arm in range(out.upto.shape[1]):
            last = _last_key(keys[row], arm)
            if arm != control and min(last, last_control) >= 0:
                upto = min(limit, _time(max(last, last_control)))
                for key in (last, last_control):
                    if key & _CENSORED:
                        upto = min(upto, _time(key))
                mean, variance = _restricted_mean(keys[row], arm, upto)
                control_mean, control_variance = _restricted_mean(keys[row], control, upto)
                out.estimate[row, arm] = mean - control_mean
                out.variance[row, arm] = variance + control_variance
                out.upto[row, arm] = upto


def _standardised(scores: Floats, variances: Floats) -> Floats:
    """NaN where nothing varies."""
    return np.asarray(scores / np.sqrt(np.where(variances > 0, variances, np.nan)))


class Snapshot:
    """What the data of some trials show at a look. Results have a row for each trial and a column for each arm.

    Args:
        shown: A row for each trial, with its patients in order of entry. A pending patient is censored at the present
            age, and one of whom nothing is shown has the arm `ABSENT`.
        n_arms: The number of arms.
        control: The arm that the others are compared with.
        strata: By trial and patient, the number of the stratum; None where patients are alike.

    Attributes:
        patients: The patients of whom the data show something.
        events: The events seen.
    """

    def __init__(self, shown: Outcomes, n_arms: int, control: int, strata: Ints | None = None) -> None:
        self.strata = strata
        self.shown = shown
        self.n_arms = n_arms
        self.control = control
        self._shape = (len(shown.arms), n_arms)
        self._keys = np.empty(shown.arms.shape, np.int64)
        _fill_keys(shown, self._keys)
        self._keys.sort(axis=1)
        self.patients = np.empty(self._shape, np.int64)
        self.events = np.empty(self._shape, np.int64)
        _count(self._keys, self.patients, self.events)

    @property
    def comparable(self) -> Bools:
        """Whether the arm and the control each have a patient, and an event between them."""
        control = [self.control]
        enough = (self.patients > 0) & (self.patients[:, control] > 0) & (self.events + self.events[:, control] > 0)
        enough[:, control] = False
        return enough

    def within(self, stratum: int) -> "Snapshot":
        """The patients of one stratum alone."""
        arms = np.where(self.strata == stratum, self.shown.arms, ABSENT).astype(self.shown.arms.dtype)
        return Snapshot(self.shown._replace(arms=arms), self.n_arms, self.control)

    def _groups(self, starts: Ints, stratified: bool) -> Iterator["Snapshot"]:
        """The patients of each period and, if the test is `stratified`, of each stratum in it."""
        if stratified and self.strata is not None:
            for stratum in range(self.strata.max() + 1):
                yield from self.within(stratum)._periods(starts)
        else:
            yield from self._periods(starts)

    def _periods(self, starts: Ints) -> list["Snapshot"]:
        if starts.size == 1:
            return [self]
        size = self.shown.arms.shape[1]
        return [
            Snapshot(Outcomes(*(part[:, first:end].copy() for part in self.shown)), self.n_arms, self.control)  # type: ignore[arg-type]
            for first, end in pairwise([*starts[starts < size], size])
        ]

    def log_rank(self, starts: Ints, stratified: bool = True) -> Floats:
        """The z value of the log-rank test: above 0 where the arm has fewer events than expected.

        Args:
            starts: The first patient of each period, by which the test is stratified.
            stratified: Whether it is stratified by `strata` too.
        """
        scores = np.zeros(self._shape)
        variances = np.zeros(self._shape)
        for period in self._groups(starts, stratified):
            _add_log_rank(period._keys, self.control, scores, variances)
        return _standardised(scores, variances)

    def differences(self, limit: float = math.inf, rows: Bools | slice = slice(None)) -> Differences:
        """Each arm's restricted mean less the control's, up to `limit` at most, in these trials."""
        keys = self._keys[rows]
        out = Differences(*np.full((3, len(keys), self.n_arms), np.nan))
        _fill_differences(keys, self.control, limit, out)
        return out

    def restricted_mean(self, starts: Ints, limit: float, stratified: bool = True) -> Floats:
        """The difference of restricted means over its standard error.

        Args:
            starts: The first patient of each period. With n and m patients on the two arms, a period's difference
                has the weight n m / (n + m).
            limit: The time at which means are restricted.
            stratified: Whether each of the `strata` in each period has such a difference of its own.
        """
        scores = np.zeros(self._shape)
        variances = np.zeros(self._shape)
        for period in self._groups(starts, stratified):
            found = period.differences(limit)
            on_control = period.patients[:, [self.control]]
            weights = period.patients * on_control / np.maximum(period.patients + on_control, 1)
            scores += weights * np.nan_to_num(found.estimate)
            variances += weights**2 * np.nan_to_num(found.variance)
        return _standardised(scores, variances)

    def chance_better(self, model: PosteriorModel, rows: Bools | slice = slice(None)) -> Floats:
        """The posterior chance that the arm's mean payoff is above the control's, under the model's priors.

        Args:
            model: The posterior.
            rows: The trials in question.
        """
        arms, times, censored = Outcomes._make(column[rows] for column in self.shown)
        present = arms != ABSENT
        arms = np.where(present, arms, 0).astype(np.int64)
        outcomes = Outcomes(arms, times, censored)
        if model.enumerated is None:
            # Such a posterior holds its patients in order of arm and time. In any other order, they cost their square.
            order = np.argsort(arms << (63 - _ARM_BITS) | times.view(np.int64) >> _ARM_BITS, axis=1)
            order += arms.shape[1] * np.arange(len(arms))[:, None]
            outcomes = Outcomes._make(column.take(order) for column in outcomes)
            present = present.take(order)
        return Beliefs.having_seen(model, outcomes, present.astype(np.int64)).chance_better(self.control)
