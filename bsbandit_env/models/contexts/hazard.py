"""The posterior of one Beta hazard h when patients have known hazard ratios.

A patient with the ratio r outlives the point with the chance V^r, where V = 1 - h. With x = -log V, the posterior
density of x is in proportion to

    exp(-b x) * (1 - exp(-x))^(alpha - 1) * product over contexts z of (1 - exp(-r_z x))^events_z

where b is beta plus the ratios of all who outlived the point. Expanding the product cancels badly past a few events,
so it is integrated by the trapezoidal rule in t, where log x = origin + t - exp(-t) (Takahasi and Mori, 1974). Both
tails then fall doubly exponentially, and the error falls exponentially with the number of nodes.
"""

import math
from typing import NamedTuple

from bsbandit_env.support.arrays import Floats
from bsbandit_env.support.compiled import inline, subroutine
from bsbandit_env.support.streams import Key, beta, uniform

#: What the rule may miss a chance by. The tests hold it to this against rational arithmetic and a finer rule.
QUADRATURE_ERROR = 1e-10

#: In standard deviations of the narrowest posterior that so many events can give.
STEP = 0.4
#: Nodes this far below the largest log density are left out.
NEGLIGIBLE = 27.0


class Hazard(NamedTuple):
    """The parameters of the density above. `events` and `ratios` are by context."""

    alpha: float
    b: float
    events: Floats
    ratios: Floats


class Rule(NamedTuple):
    """The nodes t = start + i * step, for whole numbers i. `shape` is alpha plus the events."""

    origin: float
    start: float
    step: float
    shape: float


class Node(NamedTuple):
    """x at some t, its log, the log of h = 1 - exp(-x), and log(dx/dt / h)."""

    x: float
    log_x: float
    log_h: float
    log_measure: float


@inline
def rule_for(hazard: Hazard) -> Rule:
    """It starts near the mode, and its nodes thin out only where x is small beside every scale of the density.

    Each event adds at most 1 to the curvature of the log density in log x. So does each unit of alpha, until the mode
    nears x = log(alpha / b), where alpha adds about b x^2.
    """
    events = 0.0
    weighted = hazard.alpha + 1
    largest = 1.0
    for z in range(hazard.ratios.size):
        events += hazard.events[z]
        weighted += hazard.events[z] * hazard.ratios[z]
        largest = max(largest, hazard.ratios[z])
    shape = hazard.alpha + events
    curvature = hazard.alpha
    if hazard.alpha > hazard.b + 1:
        curvature = min(curvature, 2 * (hazard.b + 1) * (math.log(hazard.alpha / (hazard.b + 1)) + 2) ** 2)
    origin = -math.log(hazard.b + (shape + 2) * largest)
    mode = math.log1p(weighted / hazard.b) * (shape + 1) / weighted
    return Rule(origin, math.log(mode) - origin, STEP / math.sqrt(1 + max(curvature + events, 1.0)), shape)


@inline
def node_at(origin: float, t: float) -> Node:
    """What the density at t needs of x. The factor 1 - exp(-x) is divided by x, which may underflow."""
    thinning = math.exp(-t)
    log_x = origin + t - thinning
    x = max(math.exp(log_x), 1e-200)
    log_share = math.log(-math.expm1(-x) / x)
    log_h = log_x + log_share if x < 1 else math.log1p(-math.exp(-x))
    return Node(x, log_x, log_h, math.log1p(thinning) - log_share)


@inline
def log_fails(node: Node, ratio: float) -> float:
    """log(1 - exp(-r x)), the log chance of an event at the ratio r."""
    return node.log_x + math.log(-math.expm1(-ratio * node.x) / node.x)


@inline
def _density(hazard: Hazard, rule: Rule, t: float) -> tuple[float, float]:
    """x at a node, and the log density of t there."""
    node = node_at(rule.origin, t)
    log_density = node.log_measure + hazard.alpha * node.log_h - hazard.b * node.x
    for z in range(hazard.ratios.size):
        if hazard.events[z]:
            log_density += hazard.events[z] * log_fails(node, hazard.ratios[z])
    return node.x, log_density


@inline
def _in_tail(rule: Rule, t: float, log_density: float, before: float, top: float) -> bool:
    """Whether the nodes from here outwards add nothing. A shape below 1 has a second peak, below t = 0."""
    before_second_peak = rule.shape < 1 and 0 < t < rule.start
    return not (log_density > min(before, top - NEGLIGIBLE) or before_second_peak)


@subroutine
def integrate(hazard: Hazard, out: Floats) -> None:
    """Write the log of the density's integral, and then for each context z, E[1 - V^r_z] and E[(1 - V^r_z)^2]."""
    rule = rule_for(hazard)
    for i in range(out.size):
        out[i] = 0.0
    top = -math.inf
    for direction in (1, -1):
        t = rule.start + min(direction, 0) * rule.step
        before = -math.inf
        while True:
            x, log_density = _density(hazard, rule, t)
            if _in_tail(rule, t, log_density, before, top):
                break
            if log_density > top:
                shrink = math.exp(top - log_density)
                for i in range(out.size):
                    out[i] *= shrink
                top = log_density
            weight = math.exp(log_density - top)
            out[0] += weight
            for z in range(hazard.ratios.size):
                fails = -math.expm1(-hazard.ratios[z] * x)
                out[2 * z + 1] += weight * fails
                out[2 * z + 2] += weight * fails * fails
            before = log_density
            t += direction * rule.step
    for i in range(1, out.size):
        out[i] /= out[0]
    out[0] = top + math.log(out[0] * rule.step)


@subroutine
def draw_survival(hazard: Hazard, log_integral: float, state: Key) -> float:
    """A draw of V. The rule's sum is the same at any shift, so a node of a randomly shifted rule has the exact law."""
    rule = rule_for(hazard)
    if rule.shape == hazard.alpha:
        return beta(hazard.b, hazard.alpha, hazard.b / (hazard.b + hazard.alpha), state)[0]
    shift, state = uniform(state)
    left, state = uniform(state)
    x = 0.0
    for direction in (1, -1):
        t = rule.start + (shift + min(direction, 0)) * rule.step
        before = -math.inf
        while left > 0:
            x, log_density = _density(hazard, rule, t)
            if _in_tail(rule, t, log_density, before, log_integral):
                break
            left -= rule.step * math.exp(log_density - log_integral)
            before = log_density
            t += direction * rule.step
    return math.exp(-x)
