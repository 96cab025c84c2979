"""Dependent Bernoulli arms by plain recursion over normalised weights."""

from functools import cache

import numpy as np


def q_values(points, weights, discounts, sign=1, myopic=False):
    """Each arm's value when it is pulled first, and all later pulls are optimal (or myopic, with ties split evenly)."""
    points, prior = np.array(points, dtype=float), np.array(weights, dtype=float)

    def posterior(seen):
        joint = prior * np.prod([points[:, arm] if won else 1 - points[:, arm] for arm, won in seen], axis=0)
        return joint / joint.sum()

    def q(seen):
        now, out = posterior(seen), np.zeros(points.shape[1])
        for arm in range(out.size):
            for won, chance in ((1, now @ points[:, arm]), (0, now @ (1 - points[:, arm]))):
                if chance > 0:
                    out[arm] += chance * (sign * won * discounts[len(seen)] + value(tuple(sorted([*seen, (arm, won)]))))
        return out

    @cache
    def value(seen):
        if len(seen) == len(discounts):
            return 0.0
        means = sign * posterior(seen) @ points
        return q(seen)[means >= means.max() - 1e-12].mean() if myopic else q(seen).max()

    return q(())


def random_prior(rng, arms, count):
    """About a fifth of its probabilities are exactly 0 or 1."""
    return np.clip(rng.uniform(-0.12, 1.12, (count, arms)), 0, 1), rng.uniform(0.1, 3, count)
