"""The observations at which an arm's advantage breaks even: b and d of Peluso et al."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache

import numpy as np
from scipy.optimize import brentq

from bsbandit_env.arrays import Floats
from bsbandit_env.history import Pull
from bsbandit_env.limits import TooLargeError
from bsbandit_env.policies.base import TIE
from bsbandit_env.problem import Problem

_SCAN = 64  # of a longer list of times, this many are tried first and the rest by bisection


@dataclass(frozen=True)
class BreakEven:
    """The smallest observations after which the arm's own advantage reaches a bar.

    They are -inf where every observation does and +inf where none does. Where shorter is better, all is mirrored:
    they are the largest such observations, +inf where every one does.
    """

    #: The paper's b: the bar is the advantage before the pull.
    stay: float
    #: The paper's d: the bar is 0.
    switch: float
    #: Whether every better observation that was tried reaches the bars too.
    monotone: bool
    #: The arm's advantage before the pull.
    before: float
    #: The observations tried, and the advantage after each. An unbounded support is followed to `times[-1]`.
    times: Floats = field(repr=False, compare=False)
    advantages: Floats = field(repr=False, compare=False)


def find_break_even(problem: Problem, q: Callable[[list[Pull]], Floats], arm: int, censored: bool) -> BreakEven:
    """The break-evens of the first pull, from the Q-values before it and after it."""
    listed, step, end = problem.model.candidates(arm, censored)
    if not listed.size:
        raise ValueError(f"arm {arm} can show no {'censoring' if censored else 'event'}, so it has no such break-even")
    now = q([])
    before, rounding = float(now[arm] - now[1 - arm]), TIE * np.abs(now).max()

    @cache
    def advantage(time: float) -> float:
        later = q([Pull(arm, time, censored)])
        return float(later[arm] - later[1 - arm])

    spread = np.unique(np.rint(np.geomspace(1, listed.size, 2 * _SCAN)).astype(int) - 1)
    times = (listed if listed.size <= _SCAN else listed[spread]).tolist()
    sign = problem.study.sign
    bars = before - rounding, -rounding
    while times[-1] < end and any((advantage(times[-1]) >= bar) != (sign > 0) for bar in bars):
        further = min(2 * (times[-1] - times[0]), end - times[-1])
        further = times[-1] + (step * math.floor(further / step) if step else further)
        try:
            if further <= times[-1] or not math.isfinite(advantage(further)):
                break
        except TooLargeError:
            break
        times.append(further)

    def between(worse: float, better: float) -> float | None:
        low, high = sorted((worse, better))
        inside = listed[(listed > low) & (listed < high)]
        if inside.size:
            return float(inside[inside.size // 2])
        return low + step * ((high - low) // (2 * step)) if low >= listed[-1] and high - low >= 2 * step else None

    ordered = times if sign > 0 else times[::-1]
    found, monotone = [], True
    for bar in bars:
        reached = np.array([advantage(time) >= bar for time in ordered])
        first = int(np.argmax(reached))
        monotone &= bool(reached[first:].all() or not reached.any())
        if reached.all() or not reached.any():
            found.append(-sign * math.inf if reached[0] else sign * math.inf)
            continue
        worse, better = ordered[max(first - 1, 0)], ordered[first]
        if first and not step:
            better = brentq(lambda time, bar=bar: advantage(time) - bar, worse, better, xtol=1e-8 * max(worse, better))
        while step and (middle := between(worse, better)) is not None:
            worse, better = (worse, middle) if advantage(middle) >= bar else (middle, better)
        found.append(float(better))
    return BreakEven(found[0], found[1], monotone, before, np.array(times), np.array([advantage(t) for t in times]))
