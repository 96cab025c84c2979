"""The two exponentials of proportional hazards: from log r to r, and from a cumulative hazard to survival."""

import math

import numpy as np

from bsbandit_env.support.arrays import Floats
from bsbandit_env.support.compiled import inline

_LARGEST_LOG_RATIO = 40.0
_LARGEST_HAZARD = 64.0


@inline
def ratio_of(log_ratio: float) -> float:
    """exp(log_ratio), kept far from overflow and underflow."""
    return math.exp(min(max(log_ratio, -_LARGEST_LOG_RATIO), _LARGEST_LOG_RATIO))


def ratios_of(log_ratios: Floats) -> Floats:
    """`ratio_of`, for an array."""
    return np.exp(np.clip(log_ratios, -_LARGEST_LOG_RATIO, _LARGEST_LOG_RATIO))


@inline
def decay(x: float) -> float:
    """exp(-x) = exp(-x / 64)^64 by Taylor's series, for x >= -3. It is within 1e-13 of max(1, exp(-x)), and above 0.

    Unlike the library's, it lets a loop use vector instructions.
    """
    y = min(x, _LARGEST_HAZARD) * (-1 / 64)
    # In Estrin's order, whose steps do not wait for each other.
    square = y * y
    low = 1 + y + square * (1 / 2 + y * (1 / 6))
    high = 1 / 24 + y * (1 / 120) + square * (1 / 720 + y * (1 / 5040) + square * (1 / 40320))
    power = low + square * square * high
    for _ in range(6):
        power *= power
    return power
