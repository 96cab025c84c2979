"""Lifetimes drawn from one sample path, many in one pass over its jumps.

Lifetime n ends at the first jump of round n (see `jumps`), or sooner if its *slack* falls below 0:

    slack_n(t) = -log U_n + the sum of log(1 - h) over the hazards at edges and the jumps of rounds before n, up to t

for a uniform U_n. A jump so lowers the slack of every later lifetime. A binary tree over the lifetimes finds the least
slack in logarithmic time.
"""

import math
from typing import NamedTuple

from bsbandit_env.arms.continuous import moments
from bsbandit_env.arms.continuous.jumps import next_jump, rounds_of, start_at
from bsbandit_env.arms.continuous.paths import SHARED, edge_survival, stream, time_at
from bsbandit_env.support.arrays import Floats
from bsbandit_env.support.compiled import inline, natural, subroutine
from bsbandit_env.support.streams import Key, derive, uniform

# The columns of the tree. A leaf's FALL is the sum of log(1 - h) over the jumps of the round before its lifetime. A
# node has the total FALL of its leaves, and their least SLACK if no leaf before them had fallen.
_FALL, _SLACK, TREE_COLUMNS = range(3)


class Batch(NamedTuple):
    """Consecutive lifetimes of one path.

    Attributes:
        first: The number of the first.
        times: Where they are written. Their number is a power of 2.
        tree: Working room, with a row for each node. The root is row 1, and node i has the children 2i and 2i + 1.
    """

    first: int
    times: Floats
    tree: Floats


@inline
def _combine(tree: Floats, node: int) -> None:
    left = natural(2 * node)
    tree[node, _FALL] = tree[left, _FALL] + tree[left + 1, _FALL]
    tree[node, _SLACK] = min(tree[left, _SLACK], tree[left, _FALL] + tree[left + 1, _SLACK])


@subroutine
def _lower(batch: Batch, place: int, fall: float, slack: float) -> None:
    """Add to the two numbers of a leaf."""
    node = natural(batch.times.size + place)
    batch.tree[node, _FALL] += fall
    batch.tree[node, _SLACK] += slack
    while node > 1:
        node = natural(node >> 1)
        _combine(batch.tree, node)


@inline
def _end(batch: Batch, place: int, time: float) -> None:
    """End a lifetime, unless it has ended. Its slack is infinite from then on."""
    if batch.times[place] == math.inf:
        batch.times[place] = time
        _lower(batch, place, 0.0, math.inf)


@subroutine
def _end_those_without_slack(batch: Batch, common_fall: float, time: float) -> None:
    tree = batch.tree
    while common_fall + tree[1, _SLACK] < 0:
        node = 1
        while node < batch.times.size:
            left = 2 * node
            node = natural(left + (tree[left, _SLACK] != tree[node, _SLACK]))
        _end(batch, node - batch.times.size, time)


@inline
def _begin(batch: Batch, key: Key, lifetimes: int) -> None:
    size = batch.times.size
    for place in range(size):
        nth = batch.first + place
        batch.times[place] = math.inf
        batch.tree[size + place, _FALL] = 0.0
        batch.tree[size + place, _SLACK] = -math.log(uniform(derive(key, 3 * nth))[0]) if nth < lifetimes else math.inf
    for node in range(size - 1, 0, -1):
        _combine(batch.tree, node)


@inline
def _fall(survival: float) -> float:
    return math.log(max(survival, 1e-300))


@subroutine
def draw_lifetimes(intervals: Floats, key: Key, lifetimes: int, limit: float, batch: Batch) -> None:
    """Draw a batch of the `lifetimes` that the path of `key` gives. One that passes `limit` or the mesh is infinite."""
    _begin(batch, key, lifetimes)
    size = batch.times.size
    common_fall = 0.0  # what lowers every slack of the batch
    for j in range(len(intervals) - 1):
        if intervals[j, moments.LEFT] > limit or batch.tree[1, _SLACK] == math.inf:
            return
        rounds = rounds_of(intervals, j, 0.0, float(lifetimes))
        jump = start_at(0.0, stream(key, j, SHARED))
        while True:
            jump = next_jump(intervals, j, rounds, jump, 1.0)
            if jump.u >= 1:
                break
            place = int(jump.round) - batch.first
            if place >= size:
                continue
            time = time_at(intervals, j, jump.u)
            fall = _fall(jump.survival)
            if place < 0:
                common_fall += fall
            else:
                _end(batch, place, time)
                if place + 1 < size:
                    _lower(batch, place + 1, fall, fall)
            _end_those_without_slack(batch, common_fall, time)
        if intervals[j, moments.HAZARD] > 0:
            common_fall += _fall(edge_survival(intervals, j, 0, key))
            _end_those_without_slack(batch, common_fall, intervals[j, moments.RIGHT])
