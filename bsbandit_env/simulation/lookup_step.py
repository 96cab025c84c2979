"""The step on short grids, where a pull's outcome and the posterior after it are looked up.

It plays the same episodes as `step.py` and leaves the same beliefs.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bsbandit_env.beliefs.ledger import Ledger
from bsbandit_env.beliefs.log import CENSORED, PATIENT, Log, Records, place
from bsbandit_env.models.grid.kernels import GridStats
from bsbandit_env.models.grid.truth import DrawingRoom, GridWorld, draw_levels
from bsbandit_env.models.posterior import MEAN, NEWS, SD, refresh
from bsbandit_env.simulation.step import ARMS, Step, next_keys, refuses
from bsbandit_env.support.arrays import Bools, Floats, Ints, Observations
from bsbandit_env.support.compiled import inline, kernel, natural, subroutine, tight_loop
from bsbandit_env.support.flat import copy, prefetch, tile, zero
from bsbandit_env.support.streams import skip, uniform_at

#: What a pull shows, as the log holds it, and what it teaches. `code` and `entry` are as in `GridTables`, `slot` is the
#: outcome's place among the arm's, and `unseen` is the payoff that the censoring hides.
OUTCOME = np.dtype(
    [("patient", PATIENT), ("unseen", float), ("code", "u2"), ("slot", "u2"), ("entry", "u4")],
    align=True,
)

CHUNK = 1024  # rows that go through the passes together: enough to hide the calls, and few enough to stay in cache
_CACHED_BYTES = 2**17  # a table this small stays in the cache by itself


class Tables(NamedTuple):
    """What all the episodes of a problem share. An arm's posterior is a node: a multiset of its outcomes."""

    discounts: Floats
    #: For all the arms or for each, P(C > c) at each censoring time c but the last, and then zeros.
    dropout: Floats
    #: An `OUTCOME` by arm, censoring time and lifetime. A pick is a place in it, counted flat.
    outcomes: Records
    #: By node and slot, the node with one more of that outcome. The prior is node 0.
    children: NDArray[np.uint32]
    #: By arm and node, the posterior's moments; 0 until some episode gets there. Threads that race write the same.
    moments: Floats
    pays_unseen: bool


class Lookup(NamedTuple):
    """A batch of episodes. The fields up to `owed` are those of its `Simulation`."""

    keys: NDArray[np.uint64]
    world: GridWorld
    ledger: Ledger
    stats: GridStats
    owed: Floats
    tables: Tables
    #: By arm, point and row, the true P(X > time); 0 past the arm's last point.
    levels: Floats
    #: By row and arm.
    nodes: NDArray[np.uint32]
    #: Each row's "belief" or "counts" observation, in which a pull changes a few entries; else it has no columns.
    observations: Observations
    #: What each is at the start of an episode.
    first_observation: Observations
    per_scale: float
    #: Which rows the latest step found ended, and left for the caller to restart.
    ended: Bools
    #: Working room, by row.
    streams: NDArray[np.uint64]
    uniforms: Floats
    picks: Ints


@tight_loop
def _enrol(arms: Ints, pulls: Ints, keys: NDArray[np.uint64], streams: NDArray[np.uint64]) -> None:
    """Count each pull, and find its random numbers: 3n and 3n + 1 of the arm's stream, for the arm's n-th."""
    for i in range(arms.size):
        arm = natural(arms[i])
        streams[i] = skip(keys[i, ARMS + arm], 3 * pulls[i, arm])
        pulls[i, arm] += 1


@tight_loop
def _fetch_children(arms: Ints, nodes: NDArray[np.uint32], children: NDArray[np.uint32]) -> None:
    """The tables are larger than the fastest caches, so what `_record` will read is sent for before the draws."""
    for i in range(arms.size):
        prefetch(children[nodes[i, natural(arms[i])]])


@tight_loop
def _draw_uniforms(streams: NDArray[np.uint64], index: int, out: Floats) -> None:
    for i in range(out.size):
        out[i] = uniform_at(streams[i], index)


@tight_loop
def _pick_censorings(arms: Ints, dropout: Floats, stride: int, uniforms: Floats, picks: Ints) -> None:
    """Invert each P(C > c) at a uniform U, as the number of its levels that are U or more."""
    for law in range(len(dropout)):
        for level in dropout[law]:
            for i in range(arms.size):
                picks[i] += stride * ((level >= uniforms[i]) & ((arms[i] == law) | (len(dropout) == 1)))


@tight_loop
def _pick_lifetimes(arms: Ints, levels: Floats, first: int, uniforms: Floats, picks: Ints) -> None:
    """The same for P(X > time). To test every arm's levels with vector instructions is quicker than to find one's."""
    for arm in range(levels.shape[0]):
        for j in range(levels.shape[1]):
            own = levels[arm, j][first:]
            for i in range(arms.size):
                picks[i] += (own[i] >= uniforms[i]) & (arms[i] == arm)


class _Counts(NamedTuple):
    """Some rows of the stats and of the nodes."""

    counts: NDArray[np.int32]
    shown: Floats
    nodes: NDArray[np.uint32]
    per_pull: float


@tight_loop
def _record(arms: Ints, picks: Ints, tables: Tables, seen: _Counts) -> None:
    """Count each outcome, and move its arm to the next node."""
    for i in range(arms.size):
        arm = natural(arms[i])
        outcome = tables.outcomes.flat[natural(picks[i])]
        count = seen.counts[i, arm, outcome["code"]] + 1
        seen.counts[i, arm, outcome["code"]] = count
        seen.shown[i, outcome["entry"]] = count * seen.per_pull
        node = tables.children[seen.nodes[i, arm], outcome["slot"]]
        seen.nodes[i, arm] = node
        prefetch(tables.moments[arm, node])


@tight_loop
def _show(picks: Ints, outcomes: Records, clock: Ints, step: Step, log: Log, first: int) -> None:
    """Show each outcome in the step and in the log."""
    for i in range(picks.size):
        patient = outcomes.flat[natural(picks[i])]["patient"]
        step.times[i] = patient["time"]
        step.censored[i] = patient["status"] == CENSORED
        log.patients[place(log, first + i, clock[i])] = patient


@tight_loop
def _pay(discounts: Floats, clock: Ints, step: Step) -> None:
    """The reward is discount * min(X, C)."""
    for i in range(clock.size):
        step.rewards[i] = discounts[natural(clock[i])] * step.times[i]
    for i in range(clock.size):
        clock[i] += 1
        step.terminated[i] = clock[i] == discounts.size


@tight_loop
def _pay_unseen(picks: Ints, tables: Tables, clock: Ints, owed: Floats, step: Step) -> None:
    """The last step adds the discounted payoff that censoring hid."""
    for i in range(picks.size):
        owed[i] += tables.discounts[clock[i] - 1] * tables.outcomes.flat[picks[i]]["unseen"]
        if step.terminated[i]:
            step.rewards[i] += owed[i]


@tight_loop
def _recall_moments(arms: Ints, nodes: NDArray[np.uint32], noted: Floats, moments: Floats) -> bool:
    """Copy the moments of each pulled arm's node. Returns whether all of them had been noted."""
    complete = True
    for i in range(arms.size):
        arm = natural(arms[i])
        node = nodes[i, arm]
        mean = noted[arm, node, MEAN]
        sd = noted[arm, node, SD]
        news = noted[arm, node, NEWS]
        moments[i, arm, MEAN] = mean
        moments[i, arm, SD] = sd
        moments[i, arm, NEWS] = news
        complete &= mean * sd * news != 0
    return complete


@subroutine
def _note_moments(arms: Ints, batch: Lookup, first: int) -> None:
    """Compute the moments that were missing, by the general kernel. Any that are truly 0 are computed each time."""
    moments = batch.ledger.moments
    for i in range(arms.size):
        row = first + i
        arm = arms[i]
        if moments[row, arm, MEAN] * moments[row, arm, SD] * moments[row, arm, NEWS] == 0:
            refresh(batch.stats, row, arm, moments)
            for moment in range(3):
                batch.tables.moments[arm, batch.nodes[row, arm], moment] = moments[row, arm, moment]


@tight_loop
def _show_counts(picks: Ints, tables: Tables, clock: Ints, shown: Floats, out: Observations) -> None:
    """Rewrite the pulls left, and the count of each row's outcome."""
    horizon = tables.discounts.size
    statistic = natural(out.shape[1] - shown.shape[1])
    for i in range(picks.size):
        entry = tables.outcomes.flat[natural(picks[i])]["entry"]
        out[i, 0] = (horizon - clock[i]) * (1 / horizon)
        out[i, statistic + entry] = shown[i, entry]


@tight_loop
def _show_summaries(arms: Ints, moments: Floats, pulls: Ints, scales: tuple[float, float], out: Observations) -> None:
    """Rewrite the mean, deviation and pulls of each row's pulled arm."""
    per_scale, per_pull = scales
    for i in range(arms.size):
        arm = natural(arms[i])
        out[i, 3 * arm + 1] = moments[i, arm, MEAN] * per_scale
        out[i, 3 * arm + 2] = moments[i, arm, SD] * per_scale
        out[i, 3 * arm + 3] = pulls[i, arm] * per_pull


@inline
def _observe(batch: Lookup, arms: Ints, picks: Ints, rows: slice, out: Observations) -> None:
    ledger = batch.ledger
    own = batch.observations[rows]
    _show_counts(picks, batch.tables, ledger.clock[rows], batch.stats.shown[rows], own)
    if own.shape[1] > 1 + batch.stats.shown.shape[1]:
        scales = batch.per_scale, batch.stats.tables.per_pull
        _show_summaries(arms, ledger.moments[rows], ledger.pulls[rows], scales, own)
    copy(own, out)


@inline
def _step_running(batch: Lookup, arms: Ints, rows: slice, room: slice, step: Step) -> None:
    """Step rows that are all running. `arms` and `step` are theirs alone."""
    ledger = batch.ledger
    stats = batch.stats
    tables = batch.tables
    clock = ledger.clock[rows]
    nodes = batch.nodes[rows]
    streams = batch.streams[room]
    uniforms = batch.uniforms[room]
    picks = batch.picks[room]

    if tables.children.nbytes > _CACHED_BYTES:
        _fetch_children(arms, nodes, tables.children)
    _enrol(arms, ledger.pulls[rows], batch.keys[rows], streams)
    for i in range(arms.size):
        picks[i] = arms[i] * tables.outcomes.shape[1] * tables.outcomes.shape[2]
    if tables.dropout.shape[1]:
        _draw_uniforms(streams, 1, uniforms)
        _pick_censorings(arms, tables.dropout, tables.outcomes.shape[2], uniforms, picks)
    _draw_uniforms(streams, 0, uniforms)
    _pick_lifetimes(arms, batch.levels, rows.start, uniforms, picks)

    _record(arms, picks, tables, _Counts(stats.counts[rows], stats.shown[rows], nodes, stats.tables.per_pull))
    _show(picks, tables.outcomes, clock, step, ledger.log, rows.start)
    _pay(tables.discounts, clock, step)
    if tables.pays_unseen:
        _pay_unseen(picks, tables, clock, batch.owed[rows], step)
    if not _recall_moments(arms, nodes, tables.moments, ledger.moments[rows]):
        _note_moments(arms, batch, rows.start)
    if batch.observations.shape[1]:
        _observe(batch, arms, picks, rows, step.observations)


@tight_loop
def _find_ended(clock: Ints, horizon: int, ended: Bools) -> int:
    count = 0
    for i in range(clock.size):
        ended[i] = clock[i] == horizon
        count += clock[i] == horizon
    return count


@tight_loop
def _alike(marks: Bools, first: int, end: int) -> slice:
    """The rows from `first` on that have its mark, as many as go through the passes together."""
    own = marks[first : min(first + CHUNK, end)]
    count = 0
    for i in range(own.size):
        count += own[i] == own[0]
    if count < own.size:
        count = 1
        while own[count] == own[0]:
            count += 1
    return slice(first, first + count)


@tight_loop
def _pay_nothing(step: Step) -> None:
    for i in range(step.rewards.size):
        step.rewards[i] = 0.0
        step.terminated[i] = False
        step.times[i] = 0.0
        step.censored[i] = False


@kernel
def step_by_lookup(batch: Lookup, actions: Ints, restart_ended: bool, step: Step, start: int, end: int) -> int:
    """As `step_rows`, but rows that have ended are only marked. Returns how many those are, or -1 for a refusal."""
    horizon = batch.tables.discounts.size
    clock = batch.ledger.clock[start:end]
    if refuses(clock, horizon, actions[start:end], batch.stats.n_arms, restart_ended):
        return -1
    count = _find_ended(clock, horizon, batch.ended[start:end])
    first = start
    while first < end:
        rows = _alike(batch.ended, first, end)
        part = Step(
            step.observations[rows], step.rewards[rows], step.terminated[rows], step.times[rows], step.censored[rows]
        )
        if batch.ended[first]:
            _pay_nothing(part)
        else:
            _step_running(batch, actions[rows], rows, slice(start, start + rows.stop - first), part)
        first = rows.stop
    return count


@inline
def _restart(batch: Lookup, rows: slice, room: DrawingRoom) -> None:
    ledger = batch.ledger
    keys = batch.keys[rows]
    for i in range(len(keys)):
        next_keys(keys, i)
    arm_keys = batch.streams[: len(keys)]
    for arm in range(batch.world.n_arms):
        for i in range(len(keys)):
            arm_keys[i] = keys[i, ARMS + arm]
        draw_levels(batch.world.points[arm][: batch.world.spans[arm]], arm_keys, room, batch.levels[arm], rows.start)
    zero(batch.world.drawn[rows])
    zero(batch.owed[rows])
    zero(ledger.clock[rows])
    zero(ledger.pulls[rows])
    zero(batch.stats.counts[rows])
    zero(batch.stats.shown[rows])
    zero(batch.nodes[rows])
    tile(ledger.prior, ledger.moments[rows])
    tile(batch.first_observation, batch.observations[rows])


@kernel
def restart_by_lookup(batch: Lookup, marks: Bools, room: DrawingRoom) -> None:
    """Begin the next episode of the marked rows. `room` is for `CHUNK` rows."""
    first = 0
    while first < marks.size:
        rows = _alike(marks, first, marks.size)
        if marks[first]:
            _restart(batch, rows, room)
        first = rows.stop
