"""The observations at which an arm's advantage breaks even: b and d of Peluso et al."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache

import numpy as np
from scipy.optimize import brentq

from bsbandit_env.distributions.history import Pull
from bsbandit_env.models.posterior import Candidates
from bsbandit_env.policies.base import TIE
from bsbandit_env.problems.problem import Problem
from bsbandit_env.support.arrays import Floats
from bsbandit_env.support.limits import TooLargeError
from bsbandit_env.support.progress import progress

_SCAN = 256  # times tried before bisection; an eighth as many if an arm is continuous, where each is a solve
_RARE = 1e-4  # times that an observation passes more rarely than this are tried only in search of a break-even
_LEAPS = 16  # each triples the range searched


@dataclass(frozen=True)
class BreakEven:
    """The smallest observations after which an arm's own advantage, its Q-value less the other's, reaches a bar.

    They are -inf where every observation does and +inf where none does. Where shorter is better, all is mirrored:
    they are the largest such observations, +inf where every one does.

    Attributes:
        stay: The paper's b, whose bar is the advantage before the pull.
        switch: The paper's d, whose bar is 0.
        monotone: Whether every better observation that was tried reaches the bars too.
        error: A conservative estimate of how far a grid has moved `stay` or `switch`; 0 on a discrete support.
        before: The arm's advantage before the pull.
        times: The observations tried. An unbounded support is followed to the last of them.
        advantages: The advantage after each.
    """

    stay: float
    switch: float
    monotone: bool
    error: float
    before: float
    times: Floats = field(repr=False, compare=False)
    advantages: Floats = field(repr=False, compare=False)


class _Search:
    """The advantage of one arm as a function of its next observation, with every value that has been found."""

    def __init__(self, q: Callable[[list[Pull]], Floats], arm: int, censored: bool) -> None:
        self.tried: dict[float, float] = {}

        def advantage(time: float) -> float:
            later = q([Pull(arm, time, censored)])
            self.tried[time] = float(later[arm] - later[1 - arm])
            return self.tried[time]

        self.advantage = cache(advantage)

    def bisect(self, candidates: Candidates, bar: float, worse: float, better: float) -> float:
        """The first point of a discrete support, from `worse` towards `better`, that reaches the bar."""
        while (middle := _between(candidates, worse, better)) is not None:
            if self.advantage(middle) >= bar:
                better = middle
            else:
                worse = middle
        return better

    def root(self, bar: float, worse: float, better: float, error: float) -> tuple[float, float]:
        """Where the advantage crosses the bar in continuous time, and how far an `error` in it could move that."""
        width = 1e-6 * abs(better - worse)
        root = brentq(lambda time: self.advantage(time) - bar, worse, better, xtol=width)
        near = sorted((time for time in self.tried if (time - worse) * (time - better) <= 0), reverse=better < worse)
        rising = np.maximum.accumulate([self.tried[time] for time in near])
        # Both the curve and the bar may be off by the error.
        ends = np.interp([bar - 2 * error, bar + 2 * error], rising, near)
        return root, width + float(np.abs(ends - root).max())


def find_break_even(
    problem: Problem, q: Callable[[list[Pull]], Floats], arm: int, censored: bool, error: float = 0.0
) -> BreakEven:
    """The break-evens of the first pull.

    Args:
        problem: One with two arms.
        q: Gives the Q-values after a history of at most one pull.
        arm: The arm that is pulled.
        censored: Whether it shows a censoring.
        error: That of a difference of those Q-values.

    Raises:
        ValueError: If the arm can show no such observation.
    """
    candidates = problem.model.candidates(arm, censored)
    if not candidates.times.size:
        raise ValueError(f"arm {arm} can show no {'censoring' if censored else 'event'}, so it has no such break-even")
    now = q([])
    sign = problem.study.sign
    before = float(now[arm] - now[1 - arm])
    rounding = TIE * np.abs(now).max()
    bars = (before - rounding, -rounding)
    search = _Search(q, arm, censored)

    times = _first_tries(problem, arm, candidates)
    # The searches that follow make about a third as many tries again, which the bar leaves room for.
    with progress(None, 4 / 3 * len(times)) as work:
        for time in times:
            with work.part(1):
                search.advantage(time)
    for further in _beyond(candidates, times[0], times[-1]):
        if all((search.advantage(times[-1]) >= bar) == (sign > 0) for bar in bars):
            break
        try:
            search.advantage(further)
        except TooLargeError:
            break
        times.append(further)

    worst_first = times if sign > 0 else times[::-1]
    found = []
    monotone = True
    moved = 0.0
    for bar in bars:
        reached = np.array([search.advantage(time) >= bar for time in worst_first])
        first = int(np.argmax(reached))
        monotone &= bool(reached[first:].all() or not reached.any())
        if reached.all() or not reached.any():
            found.append(-sign * math.inf if reached[0] else sign * math.inf)
        elif first == 0:
            found.append(worst_first[0])
        elif candidates.step:
            found.append(search.bisect(candidates, bar, worst_first[first - 1], worst_first[first]))
        else:
            root, doubt = search.root(bar, worst_first[first - 1], worst_first[first], error)
            found.append(root)
            moved = max(moved, doubt)
    stay, switch = map(float, found)
    tried_times, advantages = np.array(sorted(search.tried.items())).T
    return BreakEven(stay, switch, monotone, moved, before, tried_times, advantages)


def _first_tries(problem: Problem, arm: int, candidates: Candidates) -> list[float]:
    """Times spread over where the next observation can fall, with those on either side of each earlier one."""
    listed = candidates.times
    prior = problem.arms[arm]
    if candidates.end > listed[-1] or not candidates.step:
        rare = np.flatnonzero(prior.survival(listed) * problem.study.by_arm[arm].reaches(listed) < _RARE)
        listed = listed[: max(rare[0], 1) + 1] if rare.size else listed
    most = _SCAN if problem.model.enumerated else _SCAN // 8
    spread = listed[np.unique(np.rint(np.linspace(0, listed.size - 1, most)).astype(int))]
    # The advantage jumps at an earlier observation, and can jump downwards.
    seen = prior.observed_times if problem.model.independent else np.empty(0)
    if candidates.step:
        beside = listed[np.clip(np.searchsorted(listed, seen)[:, None] + (-1, 0, 1), 0, listed.size - 1)]
    else:
        beside = np.clip(seen[:, None] * (1 - 1e-7, 1 + 1e-7), listed[0], listed[-1])
    return list(np.union1d(spread, beside[:: 1 + len(beside) // most]).tolist())


def _beyond(candidates: Candidates, first: float, last: float) -> Iterator[float]:
    """Ever further times after `last`, to the end of the support or as far as is worth following."""
    listed, step, end = candidates
    for _ in range(_LEAPS):
        aim = min(last + 2 * max(last - first, step), end)
        if step and aim < listed[-1]:
            aim = listed[np.searchsorted(listed, aim)]
        elif step:
            aim = listed[-1] + step * math.floor((aim - listed[-1]) / step)
        if aim <= last:
            return
        last = float(aim)
        yield last


def _between(candidates: Candidates, one: float, other: float) -> float | None:
    """A point of a discrete support that lies about halfway between two others, if any does."""
    listed, step, _ = candidates
    low, high = sorted((one, other))
    inside = listed[(listed > low) & (listed < high)]
    if inside.size:
        return float(inside[inside.size // 2])
    if low >= listed[-1] and high - low >= 2 * step:
        return low + step * ((high - low) // (2 * step))
    return None
