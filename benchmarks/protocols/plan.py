"""A protocol as it applies to one problem: the control's number, the looks, their bounds, and what a look decides."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from bsbandit_env.beliefs.timing import schedule
from bsbandit_env.benchmarks.protocols.bounds import spending_bounds
from bsbandit_env.benchmarks.protocols.protocol import Protocol
from bsbandit_env.benchmarks.protocols.statistics import Snapshot
from bsbandit_env.problems.problem import Problem
from bsbandit_env.support.arrays import Bools, Floats, Ints

_NEARLY_SURE = 1e-15


class Verdict(NamedTuple):
    """What a look says of each arm, by trial and arm.

    Attributes:
        z: The test's statistic as a z value; NaN for the control and where there is nothing to compare.
        margin: How far that is above the look's bound, before any calibration.
        better: Whether the arm is declared better than control.
        futile: Whether it is to be closed without that.
    """

    z: Floats
    margin: Floats
    better: Bools
    futile: Bools


def control_of(problem: Problem, control: str | int, key: str = "protocol.control") -> int:
    """The number of the arm with this label, in any letter case, or else with this number."""
    if isinstance(control, str):
        if control in problem.labels:
            return problem.labels.index(control)
        alike = [k for k, label in enumerate(problem.labels) if label.strip().lower() == control.strip().lower()]
        if len(alike) == 1:
            return alike[0]
    if str(control).strip() in map(str, range(problem.n_arms)):
        return int(control)
    labels = ", ".join(map(repr, problem.labels))
    raise ValueError(f"{key} is {control!r:.80}, which is no arm; use one of {labels:.200}, or a number counted from 0")


def _looks(problem: Problem, protocol: Protocol) -> tuple[str, Floats]:
    kind, given = next(iter((protocol.looks or {"patients": ()}).items()))
    if kind == "times" and problem.timing is None:
        raise ValueError("protocol.looks.times needs a calendar; add accrual, or look by events or patients")
    if kind != "times" and max(given, default=0) > problem.horizon:
        raise ValueError(
            f"protocol.looks.{kind} asks for {max(given):,} {kind}, and the horizon is {problem.horizon:,} patients; "
            "look earlier, or raise the horizon"
        )
    return kind, np.array(sorted({*given, problem.horizon}) if kind == "patients" else given, dtype=np.float64)


def _expected_events(problem: Problem, control: int, kind: str, counts: Floats) -> Floats:
    """The events at each look, were every arm the control's prior mean and the arrivals even."""
    if kind == "events" or problem.timing is None or counts.size == 1:
        return counts
    study = problem.study.by_arm[control]
    ages = np.unique(np.minimum(np.append(0.0, problem.scale * np.geomspace(1e-3, 64, 2000)), study.last_seen))
    falls = -np.diff(problem.arms[control].survival(ages), prepend=1.0)
    seen = np.cumsum(falls * study.reaches(np.append(0.0, ages[:-1])))
    entries = schedule(problem.timing, problem.horizon).entries
    dates = counts if kind == "times" else np.append(entries, math.inf)[counts.astype(np.int64)]
    ages_then = (date - problem.timing.lag - entries[entries < date] for date in dates)
    events = np.array([np.interp(own, ages, seen, left=0.0).sum() for own in ages_then])
    return events if events[-1] > 0 else counts


class Plan:
    """A protocol that has been checked against a problem.

    Args:
        problem: The problem.
        protocol: A `Protocol` or its dict; by default one log-rank test when all follow-up has ended.

    Attributes:
        control: The number of the control arm.
        kind: What the looks count: "events", "patients" or "times".
        counts: The total at each look. The look at the last patient is when all follow-up has ended.
        information: The share of the information at each look.
        bounds: The z value above which an arm is declared better at each look, before any calibration. A spending
            function gives each arm an equal share of alpha (Bonferroni).
        futility: The z value below which an arm is closed at each look.
        limit: The time at which means are restricted.

    Raises:
        ValueError: If the protocol does not suit the problem. The message names the key.

    Example:
        >>> plan = Plan(Problem.named("bernoulli", 300), {"looks": {"events": [67, 133, 200]}})
        >>> plan.bounds.round(4).tolist()
        [3.7002, 2.5152, 1.9927]
    """

    def __init__(self, problem: Problem, protocol: Protocol | Mapping[str, Any] | None = None) -> None:
        self.problem = problem
        self.protocol = protocol = Protocol.load(protocol)
        if problem.change and (protocol.test == "posterior" or protocol.drop_below is not None):
            raise ValueError(
                "the protocol uses the posterior of arms that stay as they are, and this problem's change; leave out "
                "change, or use the log-rank test and no drop_below"
            )
        self.control = control_of(problem, protocol.control)
        self.kind, self.counts = _looks(problem, protocol)
        if protocol.information is None:
            events = _expected_events(problem, self.control, self.kind, self.counts)
            self.information = events / events[-1]
        else:
            self.information = self._by_look("information", protocol.information, self.n_looks)
        self.bounds = self._bounds()
        self.futility = self._futility()
        self.limit = self._limit()
        if protocol.periods > max(problem.horizon / 2, 1):
            raise ValueError(f"protocol.periods is {protocol.periods}, which leaves no two patients to compare in each")
        self._starts = np.arange(protocol.periods) * problem.horizon // protocol.periods

    @cached_property
    def _pooled(self) -> Problem:
        """The problem whose posterior gives the chance of beating control, which is that over all the patients."""
        return self.problem if self.problem.contexts is None else self.problem.replace(contexts=None)

    @property
    def n_looks(self) -> int:
        """The number of looks, the last included."""
        return self.counts.size

    @property
    def has_futility(self) -> bool:
        """Whether an arm can be closed for doing badly."""
        return self.protocol.futility is not None or self.protocol.drop_below is not None

    @property
    def closes_arms(self) -> bool:
        """Whether an arm can close while the trial goes on, so that looks change the allocation."""
        closing = self.has_futility or self.protocol.on_success == "continue"
        return closing and self.problem.n_arms > 2 and self.n_looks > 1

    def _by_look(self, key: str, values: Sequence[float], count: int) -> Floats:
        if len(values) != count:
            which = "look" if count == self.n_looks else "look but the last"
            raise ValueError(f"protocol.{key} has {len(values)} entries; give {count}, one for each {which}")
        return np.array(values)

    def _as_z(self, key: str, values: Floats) -> Floats:
        if self.protocol.test != "posterior":
            return values
        if values.min() < 0 or values.max() > 1:
            raise ValueError(f"protocol.{key} is {values.tolist()}; the test posterior takes chances, from 0 to 1")
        return np.asarray(special.ndtri(values))

    def as_stated(self, z: Floats) -> Floats:
        """z values on the scale on which the protocol states its bounds: as chances, for the test "posterior"."""
        return np.asarray(special.ndtr(z)) if self.protocol.test == "posterior" else z

    def _bounds(self) -> Floats:
        protocol = self.protocol
        if protocol.bounds is None:
            return spending_bounds(self.information, protocol.alpha / (self.problem.n_arms - 1), str(protocol.spending))
        bounds = self._as_z("bounds", self._by_look("bounds", protocol.bounds, self.n_looks))
        if not 0 < bounds.min() < math.inf:
            scale = "chances above 0.5" if protocol.test == "posterior" else "z values above 0"
            raise ValueError(f"protocol.bounds is {list(protocol.bounds)}; give {scale}, of which one can be passed")
        return bounds

    def _futility(self) -> Floats:
        given = np.array(self.protocol.futility, dtype=np.float64, ndmin=1).tolist()
        interim = self.n_looks - 1
        if self.has_futility and not interim:
            key = "drop_below" if self.protocol.futility is None else "futility"
            raise ValueError(f"protocol.{key} closes arms at looks before the last, and there are none; add looks")
        if self.protocol.futility is None:
            return np.full(self.n_looks, -math.inf)
        floors = self._by_look("futility", given * interim if len(given) == 1 else given, interim)
        futility = np.append(self._as_z("futility", floors), -math.inf)
        if (futility >= self.bounds).any():
            look = int(np.argmax(futility >= self.bounds))
            raise ValueError(
                f"protocol.futility is {floors[look]:g} at look {look + 1}, where an arm is declared better above "
                f"{self.as_stated(self.bounds)[look]:.4g}; give a lower one"
            )
        return futility

    def _limit(self) -> float:
        follow_up = self.problem.study.follow_up
        limit = self.protocol.restricted_to or follow_up
        if limit > follow_up:
            raise ValueError(f"protocol.restricted_to is {limit:g}, and follow_up is {follow_up:g}; use no later time")
        return limit

    def judge(self, snapshot: Snapshot, looks: Ints, shift: float = 0.0) -> Verdict:
        """Test every arm against the control.

        Args:
            snapshot: What the data of some trials show.
            looks: The look that each trial is at, counted from 0.
            shift: What calibration has added to every bound.

        Returns:
            What the protocol says of each arm, whether or not it is still open.
        """
        protocol = self.protocol
        interim = looks < self.n_looks - 1
        futile = np.zeros(snapshot.patients.shape, np.bool_)
        if protocol.test != "posterior" and protocol.drop_below is not None and interim.any():
            futile[interim] = snapshot.chance_better(self._pooled.model, interim) < protocol.drop_below
        if protocol.test == "posterior":
            chances = snapshot.chance_better(self._pooled.model)
            futile[interim] = chances[interim] < (protocol.drop_below or 0.0)
            z = special.ndtri(np.clip(chances, _NEARLY_SURE, 1 - _NEARLY_SURE))
        elif protocol.test == "log-rank":
            z = self.problem.study.sign * snapshot.log_rank(self._starts, protocol.stratified)
        else:
            z = self.problem.study.sign * snapshot.restricted_mean(self._starts, self.limit, protocol.stratified)
        z = np.where(snapshot.comparable, z, np.nan)
        margin = z - self.bounds[looks, None]
        better = margin > shift
        futile = (futile | (z < self.futility[looks, None])) & ~better
        futile[:, self.control] = False
        return Verdict(z, margin, better, futile)
