"""`hazard.integrate`, on nodes whose logarithms and exponentials were worked out beforehand.

The rule holds with a lower origin, a shorter step and any shift. So all of a model's hazards can share one origin, and
a few *levels* of nodes whose steps fall by the root of 2. The log density at a node is then a short weighted sum.
"""

import math
from typing import NamedTuple

import numpy as np

from bsbandit_env.models.contexts.hazard import NEGLIGIBLE, STEP, Hazard, log_fails, node_at, rule_for
from bsbandit_env.models.contexts.ratios import decay
from bsbandit_env.support.arrays import Floats, Ints
from bsbandit_env.support.compiled import inline, kernel, natural, summing

#: The most nodes of one integral, and so the length of its working room.
MOST_NODES = 192

# The rows of `Nodes.values`. From _BY_RATIO on, each ratio r has two: log(1 - exp(-r x)), and 1 - exp(-r x).
_X, _LOG_H, _LOG_MEASURE, _BY_RATIO = range(4)
# The range of t. Its top is below NEGLIGIBLE, so the dip between a density's two peaks never passes for a tail.
_LOWEST = -12.0
_HIGHEST = 24.0
_STRIDE = 8  # nodes between those that are tried in the search for the tails
_LARGEST_PARAMETER = 2000.0
_MOST_VALUES = 2**22


class Nodes(NamedTuple):
    """The nodes of a model. Those of a level are t = _LOWEST + i * step, from i = 0."""

    origin: float
    #: By level, from the longest.
    steps: Floats
    #: The first column of each level, and then the number of columns.
    starts: Ints
    values: Floats
    #: By table of ratios, arm and context, the first of the ratio's rows.
    rows: Ints


@kernel
def _fill(origin: float, ts: Floats, ratios: Floats, values: Floats) -> None:
    for i in range(ts.size):
        node = node_at(origin, ts[i])
        values[_X, i] = node.x
        values[_LOG_H, i] = node.log_h
        values[_LOG_MEASURE, i] = node.log_measure
        for k in range(ratios.size):
            values[_BY_RATIO + 2 * k, i] = log_fails(node, ratios[k])
            values[_BY_RATIO + 2 * k + 1, i] = -math.expm1(-ratios[k] * node.x)


def tabulate_nodes(ratios: Floats, parameter: float, horizon: int) -> Nodes:
    """Nodes for most of a model's hazards. Where there are very many ratios, the finest levels are left out.

    Args:
        ratios: By table, arm and context.
        parameter: The largest alpha or beta of the priors.
        horizon: The number of patients.
    """
    distinct, places = np.unique(ratios, return_inverse=True)
    parameter = min(parameter, _LARGEST_PARAMETER)
    origin = -math.log((parameter + horizon + 2) * (1 + max(distinct[-1], 1.0)))
    n_rows = _BY_RATIO + 2 * distinct.size
    n_levels = math.ceil(math.log2(parameter + horizon + 1))
    steps = STEP / np.sqrt(2.0 ** np.arange(1, n_levels + 1))
    counts = np.ceil((_HIGHEST - _LOWEST) / steps).astype(np.int64)
    counts = counts[n_rows * np.cumsum(counts) <= _MOST_VALUES]
    starts = np.append(0, np.cumsum(counts))
    levels = np.repeat(np.arange(counts.size), counts)
    ts = _LOWEST + (np.arange(levels.size) - starts[levels]) * steps[levels]
    values = np.empty((n_rows, ts.size))
    _fill(origin, ts, distinct, values)
    return Nodes(origin, steps[: counts.size], starts, values, _BY_RATIO + 2 * places.reshape(ratios.shape))


@inline
def _log_density(hazard: Hazard, values: Floats, rows: Ints, i: int) -> float:
    total: float = values[_LOG_MEASURE, i] + hazard.alpha * values[_LOG_H, i] - hazard.b * values[_X, i]
    for z in range(rows.size):
        total += hazard.events[z] * values[natural(rows[z]), i]
    return total


@inline
def _sum_over(
    hazard: Hazard, values: Floats, rows: Ints, window: tuple[int, float], weights: Floats, out: Floats
) -> None:
    """Sum the density over exp(top), and its products, on the nodes from `first` on. `window` is (first, top)."""
    first, top = window
    log_measure = values[_LOG_MEASURE, first:]
    log_h = values[_LOG_H, first:]
    x = values[_X, first:]
    for i in range(weights.size):
        weights[i] = top - log_measure[i] - hazard.alpha * log_h[i] + hazard.b * x[i]
    for z in range(rows.size):
        events = hazard.events[z]
        if events:
            logs = values[rows[z], first:]
            for i in range(weights.size):
                weights[i] -= events * logs[i]
    total = 0.0
    for i in range(weights.size):
        weights[i] = decay(weights[i])
        total += weights[i]
    out[0] = total
    for z in range(rows.size):
        fails = values[rows[z] + 1, first:]
        once = 0.0
        twice = 0.0
        for i in range(weights.size):
            once += weights[i] * fails[i]
            twice += weights[i] * fails[i] * fails[i]
        out[2 * z + 1] = once / total
        out[2 * z + 2] = twice / total


@summing
def integrate_on(nodes: Nodes, rows: Ints, hazard: Hazard, room: Floats, out: Floats) -> bool:
    """Write what `integrate` does, and return True; or return False if these nodes do not serve the hazard.

    `rows` are those of the hazard's ratios.
    """
    rule = rule_for(hazard)
    level = 0
    while level < nodes.steps.size and nodes.steps[level] > rule.step:
        level += 1
    if level == nodes.steps.size or rule.origin < nodes.origin:
        return False
    step = nodes.steps[level]
    middle = nodes.starts[level] + int((rule.origin + rule.start - nodes.origin - _LOWEST) / step)
    top = -math.inf
    first = middle
    last = middle
    for stride in (_STRIDE, -_STRIDE):
        i = middle
        while True:
            if not nodes.starts[level] <= i < nodes.starts[level + 1]:
                return False
            log_density = _log_density(hazard, nodes.values, rows, natural(i))
            if log_density < top - NEGLIGIBLE:
                break
            top = max(top, log_density)
            i += stride
        first = min(first, i)
        last = max(last, i)
    if last - first > room.size:
        return False
    _sum_over(hazard, nodes.values, rows, (first, top), room[: last - first], out)
    out[0] = top + math.log(out[0] * step)
    return True
