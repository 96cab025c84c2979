"""Q-values of continuous arms by quadrature, sharing no code with the package."""

import numpy as np
from scipy.integrate import cumulative_trapezoid, quad


def two_pulls(arms, discounts, censoring=None, follow_up=None, payoff="observed", better="longer"):
    """Each arm is a frozen base and its beta(t). Integrals are trapezoids on 100,000 points."""
    sign = 1 if better == "longer" else -1
    outlooks = [_outlook(base, beta, censoring, follow_up or np.inf, payoff) for base, beta in arms]
    return np.array(
        [
            discounts[0] * sign * mean + discounts[1] * chances @ np.maximum(sign * after, sign * rival)
            for (mean, chances, after), (rival, _, _) in zip(outlooks, outlooks[::-1], strict=True)
        ]
    )


def _outlook(base, beta, censoring, follow_up, payoff):
    """The mean payoff, and the chance of each observation with the mean after it."""
    t = base.isf(1e-13) * np.linspace(0, 1, 100_000) ** 4
    t = np.union1d(t, [follow_up, follow_up * (1 + 1e-12)] if follow_up < t[-1] else [])
    alive = base.sf(t)
    watched = (censoring.sf(t) if censoring else 1.0) * (t <= follow_up)
    weight = {"observed": watched, "restricted": t <= follow_up, "lifetime": 1.0}[payoff]
    share = beta(t) / (beta(t) + 1)
    # P(X > t) given one lifetime known to be longer still, and the payoff to come at t if nothing is known beyond it.
    raised = np.exp(cumulative_trapezoid(share, np.log(alive), initial=0))
    rest = -cumulative_trapezoid((alive * weight)[::-1], t[::-1], initial=0)[::-1] / alive
    so_far = cumulative_trapezoid(raised * weight, t, initial=0)

    def middle(values):
        return (values[1:] + values[:-1]) / 2

    chances = np.append(-np.diff(alive) * middle(watched), -np.diff(watched * 1.0) * middle(alive))
    return rest[0], chances, np.append(middle(so_far + raised * share * rest), middle(so_far + raised * rest))


def three_uncensored_pulls(scales, discounts):
    """Dirichlet arms of precision 1 on exponential bases: the last two pulls in closed form, the first by `quad`."""

    def best(scale, start, slope, rival):
        """E[max(start + slope * X, rival)] for an exponential X."""
        cross = (rival - start) / slope
        return rival + slope * scale * np.exp(-cross / scale) if cross > 0 else start + slope * scale

    def integrand(x, own, other):
        mean = (own + x) / 2
        again = (best(own, (own + x) / 3, 1 / 3, other) + max((own + 2 * x) / 3, other)) / 2
        stay = discounts[1] * mean + discounts[2] * again
        leave = discounts[1] * other + discounts[2] * best(other, other / 2, 1 / 2, mean)
        return max(stay, leave) * np.exp(-x / own) / own

    return np.array(
        [
            discounts[0] * own + quad(integrand, 0, 40 * own, (own, other), epsabs=1e-10, epsrel=1e-10, limit=500)[0]
            for own, other in (scales, scales[::-1])
        ]
    )
