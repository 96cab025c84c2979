"""Finding the number of patients at which a policy reaches a power."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from bsbandit_env.benchmarks.harness.shares import error_columns
from bsbandit_env.benchmarks.protocols.plan import Plan
from bsbandit_env.benchmarks.protocols.simulator import Case, Simulator, calibrating_cost, playing_cost
from bsbandit_env.benchmarks.protocols.tally import OVERALL
from bsbandit_env.benchmarks.protocols.truths import TrueArms
from bsbandit_env.benchmarks.report.outline import Z95
from bsbandit_env.policies.base import Policy
from bsbandit_env.problems.problem import Problem
from bsbandit_env.simulation.episodes import fixed_truth
from bsbandit_env.support.limits import MAX_HORIZON
from bsbandit_env.support.progress import progress

#: The search goes up to this many times the problem's own horizon.
MOST_GROWTH = 10
#: About how many numbers of patients are tried at full length, for progress bars.
USUAL_TRIES = 3

_MOST_TRIES = 12
_PILOT_TRIALS = 1_000
_CLOSE = 0.01  # two numbers of patients within this share of each other are one answer


def _probit(power: float) -> float:
    return float(special.ndtri(np.clip(power, 1e-3, 1 - 1e-3)))


def _scaled(patients: int, power: float, wanted: float, alpha: float) -> float:
    """The patients for the power wanted, if the probit of power is c sqrt(patients) - z_alpha; within a factor of 3."""
    lead = _probit(power) - _probit(alpha)
    growth = ((_probit(wanted) - _probit(alpha)) / lead) ** 2 if lead > 0 else math.inf
    return patients * min(max(growth, 1 / 3), 3)


def search(power_at: Callable[[int], float], start: int, span: range, target: float, alpha: float, se: float) -> int:
    """The fewest patients whose simulated power reaches the target, as nearly as simulation can tell.

    Args:
        power_at: Simulates a number of patients.
        start: The first to try.
        span: The numbers allowed.
        target: The power wanted.
        alpha: The power of the smallest trial.
        se: The standard error of a simulated power. One within this above the target ends the search.

    Returns:
        A number that was tried: the least that reached the target or, if none did, the greatest.
    """
    powers: dict[int, float] = {}
    short = span.start - 1
    enough = span.stop
    patients = start
    aim = target + se / 2
    for _ in range(_MOST_TRIES):
        powers[patients] = power = power_at(patients)
        if power >= target:
            enough = patients
        else:
            short = patients
        if target <= power <= target + se or enough - short <= 1:
            break
        if short in powers and enough in powers:
            if enough - short <= _CLOSE * enough:
                break
            ends = [_probit(powers[short]), _probit(powers[enough])]
            guess = float(np.interp(_probit(aim), ends, np.sqrt([short, enough]))) ** 2
        else:
            guess = _scaled(patients, power, aim, alpha)
            if power < target:
                guess = max(guess, patients * (1 + _CLOSE))
        patients = min(max(math.ceil(guess), short + 1), enough - 1)
    return enough if enough in powers else short


@dataclass(frozen=True)
class Sizer:
    """Sizes a trial under one truth. Accrual stays as it is, and looks by events or patients grow in proportion.

    Attributes:
        simulator: What runs the trials.
        truth: The true arms, with the problem and its protocol.
        target: The power wanted.
        episodes: The trials behind each power.
    """

    simulator: Simulator
    truth: TrueArms
    target: float
    episodes: int

    def _resized(self, patients: int) -> TrueArms:
        plan = self.truth.plan
        problem = plan.problem.with_horizon(patients)
        fixed = fixed_truth(problem, self.truth.fixed.restated())
        assert fixed is not None
        return TrueArms(Plan(problem, plan.protocol.resized(plan.problem.horizon, patients)), fixed, self.truth.trend)

    def _span(self) -> range:
        """From the fewest patients that keep the looks apart."""
        plan = self.truth.plan
        horizon = plan.problem.horizon
        closest = horizon if plan.kind == "times" else np.diff(plan.counts, prepend=0).min()
        fewest = max(2 * plan.problem.n_arms, 2 * plan.protocol.periods, math.ceil(horizon / closest))
        return range(min(fewest, horizon), min(MOST_GROWTH * horizon, MAX_HORIZON) + 1)

    def _simulate(
        self, build: Callable[[Problem], Policy], patients: int, episodes: int, shift: float | None
    ) -> dict[str, Any]:
        """The figures of a trial of so many patients. Without a `shift`, its bounds are calibrated."""
        truth = self._resized(patients)
        policy = build(truth.plan.problem)
        calibrating = 0.0 if shift is not None else calibrating_cost([policy], truth.plan.protocol, episodes)
        playing = playing_cost([policy], episodes)
        with progress(f"Trying {patients:,} patients", calibrating + playing, self.simulator.progress) as work:
            if shift is None:
                with work.part(calibrating):
                    shift = self.simulator.calibrate([policy], truth, episodes)[0].shift
            with work.part(playing):
                (tally,) = self.simulator.run([Case(policy, truth, shift)], episodes)
        means = dict(zip(OVERALL, tally.overall.mean.tolist(), strict=True))
        power = error_columns("power", [means["power"]], episodes)
        return {
            **{name: float(column[0]) for name, column in power.items()},
            **{name: means[name] for name in ("patients", "events", "duration")},
            "looks": truth.plan.counts.tolist(),
            "bounds": truth.plan.as_stated(truth.plan.bounds + shift).tolist(),
        }

    def size(self, build: Callable[[Problem], Policy], shift: float) -> dict[str, Any]:
        """One row of `TrialDesign.sizes`.

        A pilot search on few trials keeps the calibration of the problem's own horizon. The search that follows
        calibrates at each number of patients.

        Args:
            build: Makes the policy for a problem.
            shift: What calibration added to its bounds at the problem's own horizon.
        """
        protocol = self.truth.plan.protocol
        found: dict[int, dict[str, Any]] = {}

        def searched(start: int, episodes: int, shift: float | None) -> int:
            def power_at(patients: int) -> float:
                # A search has no known length, so each try takes a part of what is left of the bar.
                with work.part((1 - work.share) * episodes / self.episodes / USUAL_TRIES):
                    found[patients] = self._simulate(build, patients, episodes, shift)
                return float(found[patients]["power"])

            se = math.sqrt(self.target * (1 - self.target) / episodes)
            return search(power_at, start, self._span(), self.target, protocol.alpha, se)

        with progress(None, 1.0) as work:
            patients = searched(self.truth.plan.problem.horizon, min(self.episodes, _PILOT_TRIALS), shift)
            if found[patients]["power_upper"] >= self.target:
                patients = searched(patients, self.episodes, None if protocol.calibrate else shift)
        row = found[patients]
        reached = row["power"] >= self.target
        ends = [math.nan, math.nan]
        if reached:
            powers = (row["power"] + sign * Z95 * row["power_se"] for sign in (1, -1))
            ends = [_scaled(patients, power, self.target, protocol.alpha) for power in powers]
        needed = {"horizon_lower": np.floor(min(ends[0], patients)), "horizon_upper": np.ceil(max(ends[1], patients))}
        return {"reached": reached, "horizon": patients, **needed, **row}
