"""Means estimated from independent samples, drawn on threads."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bsbandit_env.models.posterior import PosteriorModel
from bsbandit_env.support.arrays import Floats
from bsbandit_env.support.compiled import Threads
from bsbandit_env.support.progress import progress

FEWEST = 100  # samples from which a standard error is worth stating


class Estimate(NamedTuple):
    """A mean and its standard error."""

    value: float
    se: float

    @classmethod
    def of(cls, samples: Floats) -> "Estimate":
        """The estimate from independent samples."""
        return cls(float(samples.mean()), float(samples.std(ddof=1) / math.sqrt(samples.size)))


def batch_size(model: PosteriorModel) -> int:
    """How many beliefs of this model one thread should hold at a time."""
    return max(1, min(4096, 2**24 // model.row_bytes))


def draw_samples(
    draw: Callable[[np.random.Generator, int], Floats], count: float, batch: int, rng: np.random.Generator
) -> Floats:
    """About `count` samples, and at least `FEWEST`. They are the same on any number of threads.

    Args:
        draw: Gives that many samples along its result's first axis.
        count: Callers work it out from estimated times, never measured ones, so that it is the same on every machine.
        batch: The most samples to draw in one call.
        rng: Each call gets a generator spawned from it.
    """
    count = max(FEWEST, int(count))
    batches = min(count, 2 * math.ceil(count / max(1, batch) / 2))

    def counted(own: np.random.Generator, size: int) -> Floats:
        samples = draw(own, size)
        advance(1)
        return samples

    with Threads() as threads, progress(None, batches) as advance:
        return np.concatenate(threads.run(counted, [(own, count // batches) for own in rng.spawn(batches)]))
