"""The tables of `lookup_step.py`, for the problems that are small enough to have them."""

import math
from functools import lru_cache
from typing import cast

import numpy as np
from numpy.typing import NDArray

from bsbandit_env.beliefs.log import CENSORED, EVENT, Records
from bsbandit_env.distributions.history import Outcomes
from bsbandit_env.models.finite import codes_of
from bsbandit_env.models.grid.kernels import TIME, GridStats
from bsbandit_env.models.grid.model import GridModel
from bsbandit_env.models.grid.truth import GridWorld
from bsbandit_env.simulation.lookup_step import OUTCOME, Lookup, Tables
from bsbandit_env.simulation.step import Rules, Simulation, shown_of, unseen_of
from bsbandit_env.support.arrays import Floats, Observations

_MOST_CHILDREN = 2**20  # 4 MB, and about 30 ms to build
_MOST_NOTED = 2**21  # nodes of all the arms; only those that are reached take memory
_MOST_CENSORINGS = 16


@lru_cache(maxsize=4)
def _children(kinds: int, horizon: int) -> NDArray[np.uint32]:
    """`Tables.children`, with the nodes in order of their number of outcomes, so that a step touches few."""
    # A multiset is named by its counts, as the digits of a number.
    one_more = (horizon + 1) ** np.arange(kinds)
    level = np.zeros(1, np.int64)
    numbered = 1
    children = []
    for _ in range(horizon):
        level, places = np.unique((level[:, None] + one_more).ravel(), return_inverse=True)
        children.append(numbered + places.reshape(-1, kinds))
        numbered += level.size
    return np.vstack(children).astype(np.uint32)


def _censorings(rules: Rules, n_arms: int) -> tuple[Floats, Floats] | None:
    """By arm, the times at which a patient can be censored, and `Tables.dropout`. None unless they are few."""
    laws = np.split(rules.dropout.segments, rules.dropout.starts[1:-1])
    most = max(map(len, laws))
    if most > _MOST_CENSORINGS or rules.dropout.segments[:, 2].any():
        return None
    times = np.full((n_arms, most), rules.follow_up)
    levels = np.zeros((n_arms, most))
    for arm in range(n_arms):
        own = laws[arm if len(laws) > 1 else 0]
        levels[arm, : len(own)] = own[:, 0]
        times[arm, : len(own)] = np.minimum(own[:, 1], rules.follow_up)
        times[arm, len(own) :] = times[arm, len(own) - 1]
    return times, levels[: len(laws), 1:].copy()


def _outcomes(model: GridModel, rules: Rules, censorings: Floats) -> Records | None:
    """`Tables.outcomes`; None if the stats have no entry for one."""
    shape = *censorings.shape, model.spans.max() + 1
    arms, which, points = np.indices(shape).reshape(3, -1)
    lifetimes = model.points[arms, np.minimum(points, model.spans[arms]), TIME]
    pairs = list(zip(lifetimes.tolist(), censorings[arms, which].tolist(), strict=True))
    times, censored = map(np.array, zip(*(shown_of(*pair) for pair in pairs), strict=True))
    codes = codes_of(model, Outcomes(arms, times, censored))
    if (model.slots[arms, codes] < 0).any():
        return None
    table = np.zeros(arms.size, OUTCOME)
    table["patient"]["arm"] = arms
    table["patient"]["time"] = times
    table["patient"]["status"] = np.where(censored, CENSORED, EVENT)
    table["unseen"] = [unseen_of(*pair, rules.unseen_limit) for pair in pairs]
    table["code"] = codes
    table["slot"] = model.slots[arms, codes]
    table["entry"] = model.entries[arms, codes]
    return table.reshape(shape)


@lru_cache(maxsize=4)
def _noted(model: GridModel, nodes: int) -> Floats:
    """`Tables.moments`, which every batch of the model fills and reads."""
    return np.zeros((model.n_arms, nodes, 3))


def _tables(model: GridModel, rules: Rules) -> Tables | None:
    """The tables of a model on short grids; None where they would be large, or drop-out has a density."""
    horizon = model.horizon
    kinds = max(int(model.widths.max()), 2)
    nodes = math.comb(horizon + kinds, kinds)
    parents = math.comb(horizon + kinds - 1, kinds)
    if parents * kinds > _MOST_CHILDREN or nodes * model.n_arms > _MOST_NOTED:
        return None
    censorings = _censorings(rules, model.n_arms)
    if censorings is None:
        return None
    times, levels = censorings
    outcomes = _outcomes(model, rules, times)
    if outcomes is None:
        return None
    children = _children(kinds, horizon)
    return Tables(rules.discounts, levels, outcomes, children, _noted(model, nodes), rules.unseen_limit > 0)


def new_lookup(model: GridModel, sim: Simulation, first_observation: Observations) -> Lookup | None:
    """The simulation as `step_by_lookup` takes it, or None if the problem has no tables.

    Args:
        model: The simulation's model, from which its true arms are drawn too.
        sim: A simulation without a calendar.
        first_observation: That of the prior, in the mode "belief" or "counts"; empty for any other.
    """
    tables = _tables(model, sim.rules)
    if tables is None:
        return None
    size = len(sim.keys)
    return Lookup(
        keys=sim.keys,
        world=cast(GridWorld, sim.world),
        ledger=sim.ledger,
        stats=cast(GridStats, sim.stats),
        owed=sim.owed,
        tables=tables,
        levels=np.zeros((model.n_arms, model.spans.max(), size)),
        nodes=np.zeros((size, model.n_arms), np.uint32),
        observations=np.zeros((size, first_observation.size), np.float32),
        first_observation=first_observation,
        per_scale=sim.layout.per_scale,
        ended=np.zeros(size, np.bool_),
        streams=np.zeros(size, np.uint64),
        uniforms=np.zeros(size),
        picks=np.zeros(size, np.int64),
    )
