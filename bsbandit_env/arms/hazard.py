"""One Beta hazard h at one time: its conjugate update, and what it does to the moments of a mean payoff.

`hazard` is E[h] = alpha / (alpha + beta), and `survival` is E[1 - h]. Both are carried beside alpha and beta, which
underflow far in a tail while their ratio does not.
"""

from typing import TypeAlias

from bsbandit_env.support.compiled import inline
from bsbandit_env.support.streams import Key, beta, derive

#: Of M, the mean payoff still to come for a lifetime that has got this far: E[M], Var[M], and the "news", which is
#: the variance of the change that one more pull makes to E[M].
Tail: TypeAlias = tuple[float, float, float]


@inline
def updated(alpha: float, beta_: float, hazard: float, survival: float, events: int, passed: int) -> Tail:
    """The posterior's hazard, survival and alpha + beta, where h | data ~ Beta(alpha + events, beta + passed)."""
    alpha = alpha + events
    beta_ = beta_ + passed
    total = alpha + beta_
    if events + passed == 0:
        return hazard, survival, total
    share = 1 / total
    return alpha * share, beta_ * share, total


@inline
def through(gain: float, seen: float, hazard: float, survival: float, total: float, tail: Tail) -> Tail:
    """The moments of gain + (1 - h) * M before a hazard, from the `tail` of M after it.

    With k = 1 / (total + 1), s = survival, s' = s + k * hazard its value once a lifetime has passed, and `seen` the
    chance that censoring comes no earlier:

        mean     = gain + s * E[M]
        variance = s * s' * Var[M] + k * s * hazard * E[M]^2
        news     = s * s'^2 * news(M) + seen * k^2 * s * hazard * E[M]^2
    """
    mean, variance, news = tail
    weight = 1 / (total + 1)
    remaining = survival * mean
    next_survival = survival + hazard * weight
    both_pass = survival * next_survival
    own_variance = remaining * mean * (hazard * weight)
    return (
        gain + remaining,
        both_pass * variance + own_variance,
        both_pass * next_survival * news + seen * weight * own_variance,
    )


@inline
def point_key(key: Key, index: int) -> Key:
    """The stream for the hazard at point `index` of the distribution that `key` selects."""
    return derive(key, 3 * index + 2)


@inline
def draw_survival(alpha: float, beta_: float, survival: float, key: Key, index: int) -> float:
    """1 - h ~ Beta(beta, alpha), at point `index` of the distribution that `key` selects."""
    if survival == 0:
        return 0.0
    return beta(beta_, alpha, survival, point_key(key, index))[0]
