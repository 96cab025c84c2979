"""Running many trials on the workers, and calibrating a policy's bounds from them."""

import heapq
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from bsbandit_env.benchmarks.harness.workers import in_order
from bsbandit_env.benchmarks.protocols.engine import play, trial_spans
from bsbandit_env.benchmarks.protocols.monitor import Monitor
from bsbandit_env.benchmarks.protocols.plan import Plan
from bsbandit_env.benchmarks.protocols.protocol import Protocol
from bsbandit_env.benchmarks.protocols.tally import Tally
from bsbandit_env.benchmarks.protocols.truths import TrueArms
from bsbandit_env.policies.base import Policy
from bsbandit_env.support import progress as bars
from bsbandit_env.support.arrays import Ints
from bsbandit_env.support.limits import TooLargeError

#: The trials of each policy under each truth, unless a design is given another number.
EPISODES = 10_000
#: Calibration's trials are numbered from here, so none of them is ever a reported one.
FIRST_CALIBRATING = 2**40

_FEWEST_ERRORS = 100  # expected among calibration's trials
_PLENTY = 100_000
_LEAST_ALPHA = 1e-4  # a million trials at each hazard
_UNREAD_COST = 0.1  # of a trial whose policy reads no data, beside one whose policy does; for progress bars alone
# The shifts that calibration chooses from: 0.001 apart near 0, and as large as a z value from a few patients can be.
_ZERO = 4_000
_SHIFTS = np.sinh((np.arange(16_000) - _ZERO) / 1_000)


class Case(NamedTuple):
    """A policy under a truth, which knows its problem and protocol, with what is added to every bound."""

    policy: Policy
    truth: TrueArms
    shift: float


class Calibration(NamedTuple):
    """One policy's bounds, set by simulating it under the null.

    Attributes:
        shift: What is added to every bound: the least at which the error was at most alpha at each of the protocol's
            hazards. It takes no bound below 0.
        hazard: The multiple of the control's hazard that needed the most.
        uncalibrated: The error without the shift, at the control's own hazard.
        episodes: The trials simulated at each hazard.
    """

    shift: float
    hazard: float
    uncalibrated: float
    episodes: int


def calibrating_trials(policy: Policy, alpha: float, episodes: int) -> int:
    """The trials at each hazard: as many as are reported on, up to 100,000, and enough to expect 100 errors.

    A policy that reads no data is so quick that it gets ten times as many.

    Raises:
        TooLargeError: If alpha is below 0.0001.
    """
    fewest = math.ceil(_FEWEST_ERRORS / alpha)
    if alpha < _LEAST_ALPHA:
        raise TooLargeError(
            f"alpha is {alpha:g}, so calibration would take {fewest:,} trials at each hazard; use at least "
            f"{_LEAST_ALPHA:g}, or set calibrate = false in the protocol (--no-calibrate)"
        )
    trials = max(episodes, fewest) * (1 if policy.traits.reads_data else 10)
    return max(min(trials, _PLENTY), fewest)


def playing_cost(policies: Iterable[Policy], episodes: int) -> float:
    """Roughly the time that so many trials of each policy take, in trials of a policy that reads the data."""
    return episodes * sum(1.0 if policy.traits.reads_data else _UNREAD_COST for policy in policies)


def calibrating_cost(policies: Iterable[Policy], protocol: Protocol, episodes: int) -> float:
    """The same for their calibration; 0 if the protocol has none."""
    if not protocol.calibrate:
        return 0.0
    each = (playing_cost([policy], calibrating_trials(policy, protocol.alpha, episodes)) for policy in policies)
    return len(protocol.hazards) * sum(each)


def _margins(monitor: Monitor, truth: TrueArms) -> Ints:
    """Entry j counts the trials whose margin is above shift j - 1, and not above shift j."""
    return np.bincount(np.searchsorted(_SHIFTS, monitor.margin), minlength=_SHIFTS.size + 1)


def _calibration(plan: Plan, counts: Ints) -> Calibration:
    """From one policy's `_margins` at each hazard."""
    hazards = list(plan.protocol.hazards)
    trials = int(counts[0].sum())
    errors = trials - np.cumsum(counts, axis=1)[:, :-1]
    needed = np.append(_SHIFTS, math.inf)[(errors > plan.protocol.alpha * trials).sum(axis=1)]
    own = hazards.index(1.0)
    hardest = own if needed[own] == needed.max() else int(needed.argmax())
    shift = float(max(needed.max(), -plan.bounds.min()))
    return Calibration(shift, hazards[hardest], float(errors[own, _ZERO] / trials), trials)


@dataclass(frozen=True)
class _Job:
    """All that a worker needs to play any block of any case."""

    cases: Sequence[Case]
    seed: int
    summarise: Callable[[Monitor, TrueArms], Any]

    def __call__(self, index: int, start: int, size: int) -> tuple[int, int, Any]:
        policy, truth, shift = self.cases[index]
        return index, size, self.summarise(play(truth.plan, truth.world, policy, shift, self.seed, start, size), truth)


@dataclass(frozen=True)
class Simulator:
    """Runs trials. Its results depend on the seed, and not on the workers.

    Attributes:
        seed: That of the trials.
        workers: The number of threads; by default one for each core.
        client: A Dask client to run on instead.
        progress: Whether long work shows its progress.
    """

    seed: int = 0
    workers: int | None = None
    client: Any = None
    progress: bool = False

    def _total(self, title: str, job: _Job, episodes: Sequence[int], first: int) -> list[Any]:
        """The sum of each case's blocks."""

        def blocks(index: int) -> Iterator[tuple[int, int, int]]:
            case = job.cases[index]
            for start, size in trial_spans(case.truth.plan.problem, case.policy, episodes[index], first):
                yield index, start, size

        # The cases take turns, so the bar moves evenly however their true costs differ.
        indices = range(len(job.cases))
        tasks = heapq.merge(*map(blocks, indices), key=lambda task: (task[1] - first) / episodes[task[0]])
        costs = [playing_cost([case.policy], 1) for case in job.cases]
        totals: dict[int, Any] = {}
        with bars.progress(title, float(np.dot(episodes, costs)), self.progress) as advance:
            for index, size, found in in_order(job, tasks, self.workers, self.client):
                totals[index] = totals[index] + found if index in totals else found
                advance(size * costs[index])
        return [totals[index] for index in indices]

    def run(self, cases: Sequence[Case], episodes: int) -> list[Tally]:
        """Play the same trials in each case.

        Args:
            cases: The policies and truths.
            episodes: The number of trials.

        Returns:
            The figures of each case.
        """
        title = f"Playing {len(cases) * episodes:,} trials"
        return self._total(title, _Job(cases, self.seed, Tally.of), [episodes] * len(cases), 0)

    def calibrate(self, policies: Sequence[Policy], truth: TrueArms, episodes: int) -> list[Calibration]:
        """Find what each policy's bounds must be moved by, for its type I error to be alpha.

        Until an arm is declared better, a trial is the same whatever the bounds. So trials that declare nothing give
        the error at every shift: it is the share whose statistic ever passed a bound by more than that.

        Args:
            policies: The policies.
            truth: Its control is every arm's truth.
            episodes: The trials that will be reported on, from which `calibrating_trials` follow.

        Returns:
            The calibration of each policy.
        """
        plan = truth.plan
        protocol = plan.protocol
        if not protocol.binding:
            plan = Plan(plan.problem, replace(protocol, futility=None, drop_below=None))
        nulls = [TrueArms(plan, truth.null().fixed, hazard=hazard) for hazard in protocol.hazards]
        cases = [Case(policy, null, math.inf) for policy in policies for null in nulls]
        trials = [calibrating_trials(case.policy, protocol.alpha, episodes) for case in cases]
        job = _Job(cases, self.seed, _margins)
        counts = np.array(self._total(f"Calibrating on {sum(trials):,} trials", job, trials, FIRST_CALIBRATING))
        return [_calibration(plan, own) for own in np.split(counts, len(policies))]
