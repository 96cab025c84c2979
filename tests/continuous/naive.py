"""The posterior of a continuous beta-Stacy process by adaptive quadrature, sharing nothing with the package."""

from itertools import pairwise

import numpy as np
from scipy.integrate import quad


class Naive:
    def __init__(self, base, beta, times=(), censored=(), jumps=()):
        self.base, self.beta = base, beta
        self.times, self.censored = np.array(times, float), np.array(censored, bool)
        self.marks = sorted({*times, *jumps, base.support()[0]})

    def _pieces(self, low, high):
        return pairwise([low, *(mark for mark in self.marks if low < mark < high), high])

    def moment(self, t, power=1, start=0.0):
        """E[(S(t) / S(start)) ** power]."""
        log = 0.0
        for low, high in self._pieces(start, t):
            risk = np.count_nonzero(self.times >= high)

            def rate(s, risk=risk):
                beta = self.beta(s)
                return self.base.pdf(s) / self.base.sf(s) * sum(beta / (beta + risk + i) for i in range(power))

            log -= quad(rate, low, high, epsabs=1e-12, epsrel=1e-12)[0]
        for x in np.unique(self.times[~self.censored]):
            if start < x <= t:
                ended = np.count_nonzero((self.times == x) & ~self.censored)
                total = self.beta(x) + np.count_nonzero(self.times >= x)
                log += sum(np.log((total - ended + i) / (total + i)) for i in range(power))
        return np.exp(log)

    def mean(self, upto, weight=lambda t: 1.0):
        nodes, weights = np.polynomial.legendre.leggauss(20)
        total, level, last = 0.0, 1.0, 0.0
        for low, high in self._pieces(0.0, upto):
            for t, w in zip(low + (high - low) * (nodes + 1) / 2, weights * (high - low) / 2, strict=True):
                level, last = level * self.moment(t, start=last), t
                total += w * level * weight(t)
        return total
