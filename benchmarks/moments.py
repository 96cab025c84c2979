"""Means and standard errors that are built up block by block, in constant memory."""

from dataclasses import dataclass

import numpy as np

from bsbandit_env.arrays import Floats


@dataclass(frozen=True)
class Moments:
    """The count, mean and sum of squared deviations of some quantities."""

    count: int
    mean: Floats
    squares: Floats

    @classmethod
    def of(cls, values: Floats) -> "Moments":
        """From an array whose last axis is the episode."""
        mean = values.mean(axis=-1)
        return cls(values.shape[-1], mean, ((values - mean[..., None]) ** 2).sum(axis=-1))

    def __add__(self, other: "Moments") -> "Moments":
        """Chan, Golub and LeVeque's pairwise update."""
        count, shift = self.count + other.count, other.mean - self.mean
        squares = self.squares + other.squares + shift**2 * self.count * other.count / count
        return Moments(count, self.mean + shift * other.count / count, squares)

    @property
    def se(self) -> Floats:
        return np.sqrt(self.squares / (self.count - 1) / self.count)
