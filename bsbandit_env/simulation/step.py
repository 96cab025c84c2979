"""The step of an episode, in two parts: assign a patient, then advance the calendar to the next one.

A step pays the discounted time newly seen, over all patients. The last step follows every patient to the end, and adds
what censoring hid. So the return is the discounted payoff, and no reward tells more than the observations do.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bsbandit_env.beliefs.calendar import (
    Calendar,
    Immediate,
    Staggered,
    greet,
    reopen,
    show,
    start_following,
    update_moments,
)
from bsbandit_env.beliefs.ledger import Ledger, enrol, forget, show_final
from bsbandit_env.beliefs.log import CENSORED, EVENT, PENDING, Records, place
from bsbandit_env.beliefs.timing import ROUNDING, entry_time, reading_time
from bsbandit_env.distributions.curves import Quantiles, invert
from bsbandit_env.models.posterior import Stats
from bsbandit_env.models.truth import World, arrive, begin, lifetime, true_mean
from bsbandit_env.simulation.observations import Layout, observe
from bsbandit_env.support.arrays import Bools, Floats, Ints, Observations
from bsbandit_env.support.compiled import GENERIC, implements, inline, kernel, natural, subroutine
from bsbandit_env.support.streams import derive, uniform_at

#: The columns of `Simulation.keys`: a row's stream, its episodes so far, the latest's key, and its arms' keys.
STREAM, BEGUN, EPISODE, ARMS = range(4)
#: The hidden side of a patient in the log: the lifetime X, and the censoring time C with the follow-up applied.
HIDDEN = np.dtype([("lifetime", np.float64), ("censoring", np.float64)])

_CACHED_ROWS = 128  # few enough to stay in the fastest cache through the passes of a step


class Rules(NamedTuple):
    """How patients are censored and paid."""

    #: Negative where shorter is better.
    discounts: Floats
    #: The laws of drop-out, of which there are none, one for all the arms, or one for each.
    dropout: Quantiles
    n_laws: int
    follow_up: float
    #: Lifetimes are paid up to here even if they are censored earlier; 0 if only what is seen is paid.
    unseen_limit: float


class Simulation(NamedTuple):
    """A batch of episodes: their hidden side, and the beliefs that a policy may see."""

    rules: Rules
    keys: NDArray[np.uint64]
    world: World
    #: By place in the log.
    hidden: Records
    #: By place in the log, under accrual: when a reading will next show more of a patient than a longer age.
    due: Floats
    #: By row, the payoff that censoring hid.
    owed: Floats
    ledger: Ledger
    stats: Stats
    calendar: Calendar
    layout: Layout


class Step(NamedTuple):
    """What a step gave each row. `times` and `censored` are what the data show of the patient just assigned."""

    observations: Observations
    rewards: Floats
    terminated: Bools
    times: Floats
    censored: Bools


@inline
def next_patient(sim: Simulation, row: int) -> None:
    """Bring the truth and the posterior to a row's next patient. Where patients are alike, it compiles to nothing."""
    context = arrive(sim.world, row, sim.keys[row, EPISODE], sim.ledger.clock[row])
    greet(sim.calendar, sim.ledger, sim.stats, row, context)


@inline
def next_keys(keys: NDArray[np.uint64], row: int) -> None:
    """Give a row the keys of the next episode in its stream."""
    episode = derive(keys[row, STREAM], keys[row, BEGUN])
    keys[row, BEGUN] += np.uint64(1)
    keys[row, EPISODE] = episode
    for arm in range(keys.shape[1] - ARMS):
        keys[row, ARMS + arm] = derive(episode, arm)


@inline
def restart(sim: Simulation, row: int) -> None:
    """Begin a row's next episode."""
    next_keys(sim.keys, row)
    sim.owed[row] = 0.0
    begin(sim.world, row, sim.keys[row, EPISODE])
    forget(sim.ledger, sim.stats, row)
    reopen(sim.calendar, row)
    next_patient(sim, row)


@inline
def shown_of(life: float, censoring: float) -> tuple[float, bool]:
    """min(X, C), and whether that is a censoring. An event that ties with C is seen."""
    return min(life, censoring), life > censoring


@inline
def unseen_of(life: float, censoring: float, limit: float) -> float:
    """The time up to `limit` that is paid and that censoring hides: min(X, limit) - min(X, C)."""
    return min(life, limit) - min(life, censoring)


@inline
def assign(sim: Simulation, row: int, arm: int) -> None:
    """Give a row's next patient an arm, and draw X and C."""
    rules = sim.rules
    nth = sim.ledger.pulls[row, arm]
    key = sim.keys[row, natural(ARMS + arm)]
    life = lifetime(sim.world, row, arm, key, nth)
    censoring = rules.follow_up
    if rules.n_laws:
        law = arm if rules.n_laws > 1 else 0
        censoring = min(invert(rules.dropout, law, uniform_at(key, 3 * nth + 1)), censoring)
    if rules.unseen_limit:
        discount = rules.discounts[natural(sim.ledger.clock[row])]
        sim.owed[row] += discount * unseen_of(life, censoring, rules.unseen_limit)
    hidden = sim.hidden[enrol(sim.ledger, sim.stats, row, arm)]
    hidden["lifetime"] = life
    hidden["censoring"] = censoring


def advance(calendar: Calendar, sim: Simulation, row: int) -> tuple[float, float, bool]:
    """Move on to a row's next patient, or after the last to the end of time.

    Returns the discounted time newly seen, and the time and flag that the data show of the latest patient.
    """
    raise NotImplementedError(GENERIC)


@implements(advance, Immediate)
def _advance_immediate(calendar: Immediate, sim: Simulation, row: int) -> tuple[float, float, bool]:
    """The latest patient shows min(X, C)."""
    latest = natural(sim.ledger.clock[row] - 1)
    at = place(sim.ledger.log, row, latest)
    hidden = sim.hidden[at]
    time, censored = shown_of(hidden["lifetime"], hidden["censoring"])
    show_final(sim.ledger, sim.stats, row, at, time, censored)
    return sim.rules.discounts[latest] * time, time, censored


@inline
def _next_arrival(calendar: Staggered, sim: Simulation, row: int) -> None:
    """On the scale of expected arrivals, patients come 1 apart, or an Exp(1) time apart."""
    date = calendar.dates[row]
    gap = 1.0
    if calendar.timing.poisson:
        # The episode's earlier numbers are for its true arms.
        arrivals = derive(sim.keys[row, EPISODE], sim.world.n_arms + 1)
        gap = -math.log(uniform_at(arrivals, sim.ledger.clock[row]))
    date["expected"] += gap
    date["now"] = entry_time(calendar.timing, date["expected"])


@inline
def _show_at_age(calendar: Staggered, sim: Simulation, row: int, number: int, age: float) -> float:
    """Show a patient at an age v: final if min(X, C) <= v, and else pending. Returns the time shown."""
    at = place(sim.ledger.log, row, number)
    hidden = sim.hidden[at]
    end, censored = shown_of(hidden["lifetime"], hidden["censoring"])
    if end <= age + ROUNDING * calendar.dates[row]["read_at"]:
        show(calendar, sim.ledger, sim.stats, row, number, end, CENSORED if censored else EVENT)
        sim.due[at] = math.inf
        return end
    show(calendar, sim.ledger, sim.stats, row, number, max(age, 0.0), PENDING)
    followed = calendar.followed[at]
    sim.due[at] = followed["entry"] + calendar.timing.lag + min(followed["until"], end)
    return max(age, 0.0)


@inline
def _read_data(calendar: Staggered, sim: Simulation, row: int, read_at: float) -> float:
    """Show each earlier patient at the age read_at - entry - lag, and return the discounted time newly seen.

    Most pending patients have only grown older, which pays `pending_weight` times the time since the last reading. The
    rest are due: they have ended, or have passed a point of the grid.
    """
    log = sim.ledger.log
    lag = calendar.timing.lag
    date = calendar.dates[row]
    before = date["read_at"]
    date["read_at"] = read_at
    date["unlogged"] = sim.ledger.clock[row]
    slack = ROUNDING * read_at if read_at < math.inf else 0.0
    newly_seen = 0.0

    # First the patients whom the data have shown before.
    weight = date["pending_weight"]
    first_open = date["first_open"]
    first_unseen = date["first_unseen"]
    for number in range(first_open, first_unseen):
        at = place(log, row, number)
        if sim.due[at] < read_at + 2 * slack:
            start = calendar.followed[at]["entry"] + lag
            time = _show_at_age(calendar, sim, row, number, read_at - start)
            if sim.due[at] == math.inf:
                discount = sim.rules.discounts[natural(number)]
                newly_seen += discount * (time - (before - start))
                weight -= discount
    while first_open < first_unseen and sim.due[place(log, row, first_open)] == math.inf:
        first_open += 1
    if first_open == first_unseen:
        weight = 0.0
    else:
        newly_seen += weight * (read_at - before)

    # Then those whom they show for the first time.
    while first_unseen < sim.ledger.clock[row]:
        at = place(log, row, first_unseen)
        entry = calendar.followed[at]["entry"]
        if entry >= read_at - slack or entry + lag > read_at + slack:
            break
        discount = sim.rules.discounts[natural(first_unseen)]
        newly_seen += discount * _show_at_age(calendar, sim, row, first_unseen, read_at - entry - lag)
        weight += discount if sim.due[at] < math.inf else 0.0
        first_unseen += 1
    date["pending_weight"] = weight
    date["first_open"] = first_open
    date["first_unseen"] = first_unseen
    return newly_seen


@implements(advance, Staggered)
def _advance_staggered(calendar: Staggered, sim: Simulation, row: int) -> tuple[float, float, bool]:
    date = calendar.dates[row]
    assigned = sim.ledger.clock[row]
    at = place(sim.ledger.log, row, assigned - 1)
    start_following(calendar, at, date["now"])
    read_at = math.inf
    if assigned < sim.rules.discounts.size:
        _next_arrival(calendar, sim, row)
        read_at = reading_time(calendar.timing, assigned, date["now"], date["read_at"])
    newly_seen = _read_data(calendar, sim, row, read_at) if read_at > date["read_at"] else 0.0
    latest = sim.ledger.log.patients[at]
    date["latest_open"] = latest["status"] >= PENDING
    return newly_seen, latest["time"], (latest["status"] == CENSORED) | (latest["status"] == PENDING)


def advance_unread(calendar: Calendar, sim: Simulation, row: int) -> None:
    """Move on to a row's next patient without reading the data, so that no posterior is computed."""
    raise NotImplementedError(GENERIC)


@implements(advance_unread, Immediate)
def _advance_unread_immediate(calendar: Immediate, sim: Simulation, row: int) -> None:
    """There are no dates."""


@implements(advance_unread, Staggered)
def _advance_unread_staggered(calendar: Staggered, sim: Simulation, row: int) -> None:
    _next_arrival(calendar, sim, row)


def next_entry(calendar: Calendar, sim: Simulation, row: int) -> float:
    """When a row's next patient enters. Without a calendar, that is the number of patients before."""
    raise NotImplementedError(GENERIC)


@implements(next_entry, Immediate)
def _next_entry_immediate(calendar: Immediate, sim: Simulation, row: int) -> float:
    return float(sim.ledger.clock[row])


@implements(next_entry, Staggered)
def _next_entry_staggered(calendar: Staggered, sim: Simulation, row: int) -> float:
    return calendar.dates[row]["now"]  # type: ignore[no-any-return]


@inline
def _settle(sim: Simulation, row: int) -> tuple[float, bool, float, bool]:
    """Advance the calendar. Returns the reward, whether the episode is over, and the latest patient's time and flag."""
    reward, time, censored = advance(sim.calendar, sim, row)
    over = sim.ledger.clock[row] == sim.rules.discounts.size
    if over and sim.rules.unseen_limit:
        reward += sim.owed[row]
    return reward, over, time, censored


@inline
def _step_some(sim: Simulation, actions: Ints, rows: range, step: Step) -> None:
    # Several short loops are quicker than one long one, whose variables would not fit the registers.
    clock = sim.ledger.clock
    for row in rows:
        if clock[row] < sim.rules.discounts.size:
            assign(sim, row, natural(actions[row]))
            result = _settle(sim, row)
        else:
            restart(sim, row)
            result = (0.0, False, 0.0, False)
        step.rewards[row], step.terminated[row], step.times[row], step.censored[row] = result
    for row in rows:
        if clock[row]:
            update_moments(sim.calendar, sim.ledger, sim.stats, row)
            next_patient(sim, row)
    if step.observations.shape[1]:
        observe(sim.calendar, sim.layout, sim.ledger, sim.stats, rows, step.observations)


@subroutine
def refuses(clock: Ints, horizon: int, actions: Ints, n_arms: int, restart_ended: bool) -> bool:
    """Whether a running row has a bad action, or a row has ended and may not restart."""
    refused = False
    for row in range(clock.size):
        bad = (actions[row] < 0) | (actions[row] >= n_arms)
        refused |= (not restart_ended) if clock[row] == horizon else bad
    return refused


@kernel
def step_rows(sim: Simulation, actions: Ints, restart_ended: bool, step: Step, start: int, end: int) -> int:
    """Step rows `start` to `end - 1`. Returns 0, or -1 with nothing changed if it `refuses`."""
    clock = sim.ledger.clock[start:end]
    if refuses(clock, sim.rules.discounts.size, actions[start:end], sim.world.n_arms, restart_ended):
        return -1
    for first in range(start, end, _CACHED_ROWS):
        _step_some(sim, actions, range(natural(first), min(first + _CACHED_ROWS, end)), step)
    return 0


@kernel
def step_first(sim: Simulation, arm: int, out: Observations) -> tuple[float, bool, float, bool]:
    """The step of a batch of one, with scalars in place of arrays, each of which costs time to pass."""
    assign(sim, 0, arm)
    result = _settle(sim, 0)
    update_moments(sim.calendar, sim.ledger, sim.stats, 0)
    next_patient(sim, 0)
    observe(sim.calendar, sim.layout, sim.ledger, sim.stats, range(1), out.reshape(1, out.size))
    return result


@kernel
def restart_rows(sim: Simulation, rows: Bools, out: Observations) -> None:
    """Restart the marked rows, and observe every row."""
    for row in range(rows.size):
        if rows[row]:
            restart(sim, row)
    if out.shape[1]:
        observe(sim.calendar, sim.layout, sim.ledger, sim.stats, range(rows.size), out)


@kernel
def fill_true_means(sim: Simulation, out: Floats) -> None:
    """The mean payoff of each row's true arms."""
    for row in range(out.shape[0]):
        for arm in range(out.shape[1]):
            out[row, arm] = true_mean(sim.world, row, arm, sim.keys[row, ARMS + arm])


@kernel
def fill_patient_means(world: World, keys: NDArray[np.uint64], out: Floats) -> None:
    """By patient, row and arm, the true mean payoff in the episodes with these keys. `world` is a spare one."""
    for row in range(out.shape[1]):
        begin(world, row, keys[row, EPISODE])
    for patient in range(out.shape[0]):
        for row in range(out.shape[1]):
            arrive(world, row, keys[row, EPISODE], patient)
            for arm in range(out.shape[2]):
                out[patient, row, arm] = true_mean(world, row, arm, keys[row, ARMS + arm])
