"""Playing a block of trials under a protocol, with the step that the envs and `compare` take.

A trial has the arrivals and the outcomes of the episode of the same number and seed in `compare`. Looks change the
allocation only by closing arms, so where they cannot, they are all taken after the last patient.
"""

from collections.abc import Iterator

import numpy as np

from bsbandit_env.beliefs.calendar import update_moments
from bsbandit_env.beliefs.log import Records, place
from bsbandit_env.beliefs.retelling import follow
from bsbandit_env.beliefs.sizes import row_bytes
from bsbandit_env.benchmarks.harness.simulation import Trace, beliefs_of, episode_streams, lending, policy_rng
from bsbandit_env.benchmarks.protocols.monitor import ENROLLED, Monitor
from bsbandit_env.benchmarks.protocols.plan import Plan
from bsbandit_env.models.fixed import FixedTruth
from bsbandit_env.models.posterior import Who, arriving, welcome
from bsbandit_env.models.truth import arrive
from bsbandit_env.policies.base import Policy
from bsbandit_env.problems.problem import Problem
from bsbandit_env.simulation.episodes import Episodes
from bsbandit_env.simulation.step import EPISODE, Simulation, advance, advance_unread, assign, next_entry, next_patient
from bsbandit_env.support.arrays import Ints
from bsbandit_env.support.compiled import inline, kernel, natural

_BLOCK_BYTES = 2**26
_MOST_ROWS = 8192  # enough that threads seldom wait for each other in Python
_READ_PATIENTS = 2**18  # posteriors are slow, so their blocks are smaller, for the workers to share
_READ_ROWS = 512  # but no smaller than this, or Python's calls for each patient would take most of the time


@inline
def _enrol(sim: Simulation, row: int, arm: int, out: Records) -> None:
    number = natural(sim.ledger.clock[row])
    patient = out[row, number]
    patient["entry"] = next_entry(sim.calendar, sim, row)
    assign(sim, row, arm)
    hidden = sim.hidden[place(sim.ledger.log, row, number)]
    patient["context"] = arriving(sim.stats, row)
    patient["arm"] = arm
    patient["time"] = min(hidden["lifetime"], hidden["censoring"])
    patient["censored"] = hidden["lifetime"] > hidden["censoring"]


@kernel
def _step_unread(sim: Simulation, actions: Ints, out: Records) -> None:
    """Assign each row's next patient, copy the patient from the log, and move on."""
    for row in range(actions.size):
        _enrol(sim, row, natural(actions[row]), out)
        advance_unread(sim.calendar, sim, row)
        number = sim.ledger.clock[row]
        welcome(sim.stats, row, Who(number, arrive(sim.world, row, sim.keys[row, EPISODE], number)))


@kernel
def _step_reading(sim: Simulation, actions: Ints, out: Records) -> None:
    """The same, with the data read when the accrual says. Nothing needs reading after the last patient."""
    for row in range(actions.size):
        _enrol(sim, row, natural(actions[row]), out)
        if sim.ledger.clock[row] < out.shape[1]:
            advance(sim.calendar, sim, row)
            update_moments(sim.calendar, sim.ledger, sim.stats, row)
            next_patient(sim, row)


def trial_spans(problem: Problem, policy: Policy, episodes: int, first: int = 0) -> Iterator[tuple[int, int]]:
    """The first trial and the size of each block. They depend on nothing but the arguments."""
    each = ENROLLED.itemsize * problem.horizon
    if policy.traits.reads_data:
        wanted = max(_READ_PATIENTS // problem.horizon, _READ_ROWS)
        rows = min(_BLOCK_BYTES // (each + row_bytes(problem.model, problem.timing)), wanted)
    else:
        # The posteriors' room is reserved, but hardly touched.
        rows = min(_BLOCK_BYTES // each, 4 * _BLOCK_BYTES // row_bytes(problem.model, None))
    most = min(max(rows, 16), _MOST_ROWS)
    blocks = -(-episodes // most)
    for block in range(blocks):
        start = episodes * block // blocks
        yield first + start, episodes * (block + 1) // blocks - start


def play(plan: Plan, truth: FixedTruth, policy: Policy, shift: float, seed: int, start: int, size: int) -> Monitor:
    """Run trials `start` to `start + size - 1` of a seed to their ends.

    Args:
        plan: The problem and its protocol.
        truth: The true arms.
        policy: What allocates the patients. If it reads no data, no posterior is computed.
        shift: What calibration has added to every bound.
        seed: That of the trials.
        start: The number of the first.
        size: How many there are.

    Returns:
        Their patients and how they ended.
    """
    problem = plan.problem
    reads = policy.traits.reads_data
    episodes = Episodes(problem, size, None, truth, unread=not reads, look_up=False)
    episodes.seed(episode_streams(seed, start, size))
    episodes.restart()
    beliefs = beliefs_of(policy, episodes) if reads else episodes.beliefs
    beliefs.greet(episodes.beliefs.context)
    enrolled = np.empty((size, problem.horizon), ENROLLED)
    monitor = Monitor(plan, enrolled, shift)
    step = episodes.code(
        _step_reading if reads else _step_unread, episodes.simulation, np.zeros(size, np.int64), enrolled
    )
    state = None
    with lending(policy, policy_rng(seed, start)) as rng:
        for patient in range(problem.horizon):
            if patient and beliefs is not episodes.beliefs:
                follow(beliefs, episodes.beliefs)
            if patient and plan.closes_arms:
                enrolled["entry"][:, patient] = episodes.beliefs.now if problem.timing else patient
                monitor.before_patient(patient)
                if not monitor.running.any():
                    break
                beliefs.closed[:] = monitor.closed
            actions, state = policy.allocate(beliefs, rng, state)
            step(episodes.simulation, episodes.as_arms(actions), enrolled)
    monitor.finish()
    return monitor


def analyse(plan: Plan, trace: Trace, shift: float) -> Monitor:
    """Take the looks of a protocol that closes no arm in episodes that `compare` has played."""
    enrolled = np.empty(trace.actions.shape[::-1], ENROLLED)
    enrolled["entry"] = np.arange(plan.problem.horizon) if trace.entries is None else trace.entries.T
    enrolled["time"] = trace.times.T
    enrolled["context"] = 0 if trace.contexts is None else trace.contexts.T
    enrolled["arm"] = trace.actions.T
    enrolled["censored"] = trace.censored.T
    monitor = Monitor(plan, enrolled, shift)
    monitor.finish()
    return monitor
