"""A slow reference, straight from the definitions. It uses none of the package's code and merges no outcomes."""

import math
from collections import Counter
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple


class Arm(NamedTuple):
    """Independent Beta(alpha[j], beta[j]) hazards at `times`."""

    times: tuple
    alpha: tuple
    beta: tuple

    def update(self, time, censored):
        alpha = tuple(a + (t == time and not censored) for t, a in zip(self.times, self.alpha, strict=True))
        beta = tuple(b + (t <= time if censored else t < time) for t, b in zip(self.times, self.beta, strict=True))
        return Arm(self.times, alpha, beta)

    def law(self):
        """The predictive chance of each lifetime."""
        alive, chances = 1.0, {}
        for t, a, b in zip(*self, strict=True):
            if alive:
                chances[t], alive = alive * a / (a + b), alive * b / (a + b)
        return {t: chance for t, chance in (chances | {math.inf: alive}).items() if chance}


@dataclass(frozen=True)
class Bandit:
    arms: tuple
    discounts: tuple
    #: Pairs of a censoring time and its chance.
    stops: tuple = ((math.inf, 1.0),)
    follow_up: float = math.inf
    payoff: str = "observed"
    sign: int = 1

    def pairs(self, arm):
        """Every lifetime with every censoring time, and the chance of the two."""
        return [(x, min(c, self.follow_up), p * q) for x, p in arm.law().items() for c, q in self.stops]

    def outcomes(self, arm):
        chances = Counter()
        for x, c, chance in self.pairs(arm):
            chances[min(x, c), x > c] += chance
        return chances

    def mean(self, arm):
        limit = self.follow_up if self.payoff == "restricted" else math.inf
        return self.sign * sum(p * min(x, c if self.payoff == "observed" else limit) for x, c, p in self.pairs(arm))

    def news(self, arm):
        return sum(p * (self.mean(arm.update(*seen)) - self.mean(arm)) ** 2 for seen, p in self.outcomes(arm).items())

    def posterior(self, history):
        arms = list(self.arms)
        for k, time, censored in history:
            arms[k] = arms[k].update(time, censored)
        return arms

    def expect(self, history, k, function):
        """The mean of a function of the history after one more pull of arm k."""
        outcomes = self.outcomes(self.posterior(history)[k])
        return sum(p * function((*history, (k, *seen))) for seen, p in outcomes.items())


def q(bandit, history=()):
    """The optimal Q-values after a history of (arm, time, censored)."""
    return _q(bandit, tuple(sorted(history)))


@cache
def _q(bandit, history):
    values = [bandit.discounts[len(history)] * bandit.mean(arm) for arm in bandit.posterior(history)]
    if len(history) + 1 == len(bandit.discounts):
        return values
    return [now + bandit.expect(history, k, lambda later: max(q(bandit, later))) for k, now in enumerate(values)]


def value(bandit, rule, history=()):
    """The expected payoff of a rule, which maps a history to action probabilities."""
    total = 0.0
    for k, chance in enumerate(rule(history)):
        if chance:
            total += chance * bandit.discounts[len(history)] * bandit.mean(bandit.posterior(history)[k])
        if chance and len(history) + 1 < len(bandit.discounts):
            total += chance * bandit.expect(history, k, lambda later: value(bandit, rule, later))
    return total


def greedy(scores, epsilon=0.0):
    tied = [math.isclose(score, max(scores), rel_tol=1e-12) for score in scores]
    return [(1 - epsilon) * one / sum(tied) + epsilon / len(tied) for one in tied]
