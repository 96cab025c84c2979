"""Playing one block of episodes with one policy.

Episode i of a seed has the same true arms, the same arrivals, and the same outcome at each arm's n-th pull, under
every policy and in every process. A block's size depends on the problem alone, and a policy's randomness on the seed
and the block alone.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bsbandit_env.beliefs.batch import Beliefs
from bsbandit_env.beliefs.calendar import Staggered
from bsbandit_env.beliefs.log import EVENT, as_table
from bsbandit_env.beliefs.retelling import follow
from bsbandit_env.benchmarks.harness.reference import Optimum
from bsbandit_env.models.contexts.model import context_model
from bsbandit_env.models.fixed import FixedTruth
from bsbandit_env.models.posterior import MEAN
from bsbandit_env.policies.base import Policy
from bsbandit_env.problems.problem import Problem
from bsbandit_env.simulation.episodes import Episodes, derive_keys
from bsbandit_env.support.arrays import Bools, Floats, Ints
from bsbandit_env.support.streams import new_key

# Spawn keys. An env's streams use none, so evaluation episodes are never training ones.
_WORLD = 1
_POLICY = 2

_ONE_AT_A_TIME = threading.RLock()


class Trace(NamedTuple):
    """What happened, with a row for each patient and a column for each episode.

    Attributes:
        actions: The patient's arm.
        times: The time that the patient showed in the end.
        censored: Whether that was a censoring.
        rewards: What the step that assigned the patient paid.
        losses: V(s) - Q(s, action) at that step; None without an optimum.
        entries: When the patient entered; None without accrual.
        pending: Whether the outcome was still awaited when the last patient entered; None without accrual.
        contexts: The patient's context; None where patients are alike.
    """

    actions: Ints
    times: Floats
    censored: Bools
    rewards: Floats
    losses: Floats | None
    entries: Floats | None = None
    pending: Bools | None = None
    contexts: Ints | None = None


@contextmanager
def lending(policy: Policy, rng: np.random.Generator) -> Iterator[np.random.Generator]:
    """Let a policy play with the randomness of `rng`.

    Threads share a policy that declares itself thread-safe. One thread at a time has any other for a whole block, and
    its own `rng` is the caller's meanwhile.
    """
    parts = policy.layers()
    if all(part.traits.thread_safe for part in parts):
        yield rng
        return
    with _ONE_AT_A_TIME:
        own = [part.rng for part in parts]
        try:
            for part in parts:
                part.rng = rng
            yield rng
        finally:
            for part, before in zip(parts, own, strict=True):
                part.rng = before


def _rng(seed: int, *path: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=path))


def episode_streams(seed: int, start: int, size: int) -> NDArray[np.uint64]:
    """The streams of episodes `start` to `start + size - 1` of a seed."""
    return derive_keys(new_key(_rng(seed, _WORLD)), size, start)


def policy_rng(seed: int, start: int) -> np.random.Generator:
    """The randomness of every policy in the block that begins with episode `start`."""
    return _rng(seed, _POLICY, start)


def beliefs_of(policy: Policy, episodes: Episodes) -> Beliefs:
    """The episodes' own beliefs or, for a policy with other priors, new ones that are to follow them."""
    problem = episodes.problem
    if policy.problem == problem:
        return episodes.beliefs
    model = policy.problem.model
    if problem.timing or model.by_patient:
        model = model.covering(min(episodes.truth_model.longest, problem.study.last_seen))
    return Beliefs(model, episodes.size, problem.timing)


def decisions(policy: Policy, episodes: Episodes, rng: np.random.Generator) -> Iterator[Ints]:
    """The policy's arms for each patient of episodes that have just begun. The caller steps them in between."""
    true = episodes.beliefs
    own = beliefs_of(policy, episodes)
    own.greet(true.context)
    state = None
    for _ in range(episodes.problem.horizon):
        actions, state = policy.act(own, rng, state)
        yield episodes.as_arms(actions)
        if own is not true:
            follow(own, true)


class Block:
    """Episodes `start` to `start + size - 1` of a seed.

    Attributes:
        true_means: The mean payoff of each episode's true arms, for its first patient.
        patient_means: The same by patient, episode and arm. The first axis has length 1 where they do not vary.
        truth: Gives the true arms of one episode.
    """

    def __init__(self, problem: Problem, truth: FixedTruth | None, seed: int, start: int, size: int) -> None:
        self.problem = problem
        self.seed = seed
        self.start = start
        self.size = size
        self._episodes = Episodes(problem, size, None, truth, history=True)
        self._streams = episode_streams(seed, start, size)
        self._restart()
        self.patient_means = self._episodes.patient_means()
        self.true_means = self.patient_means[0]
        self.truth = self._episodes.truth

    def _restart(self) -> None:
        self._episodes.seed(self._streams)
        self._episodes.restart()

    def play(self, policy: Policy, optimum: Optimum | None, on_step: Callable[[], None] | None = None) -> Trace:
        """Play the episodes from their start, and call `on_step` after each pull. An optimum gives each one's loss."""
        self._restart()
        with lending(policy, policy_rng(self.seed, self.start)) as rng:
            return self._play(policy, optimum, rng, on_step)

    def _play(
        self, policy: Policy, optimum: Optimum | None, rng: np.random.Generator, on_step: Callable[[], None] | None
    ) -> Trace:
        episodes = self._episodes
        rewards = np.empty((self.problem.horizon, self.size))
        losses = None if optimum is None else np.empty(rewards.shape)
        for t, arms in enumerate(decisions(policy, episodes, rng)):
            if optimum is not None and losses is not None:
                losses[t] = optimum.losses(episodes.beliefs, arms)
            rewards[t] = episodes.step(arms).rewards
            if on_step:
                on_step()
        return self._trace(rewards, losses)

    def _trace(self, rewards: Floats, losses: Floats | None) -> Trace:
        beliefs = self._episodes.beliefs
        log = beliefs.ledger.log
        patients = as_table(log, log.patients, self.size)
        arms = np.array(patients["arm"], dtype=np.int64, order="C")
        censored = np.ascontiguousarray(patients["status"] != EVENT)
        trace = Trace(arms, np.array(patients["time"], order="C"), censored, rewards, losses)
        if self.problem.contexts is not None:
            trace = trace._replace(contexts=np.array(patients["context"], dtype=np.int64, order="C"))
        if not isinstance(beliefs.calendar, Staggered):
            return trace
        followed = as_table(log, beliefs.calendar.followed, self.size)
        # Only the last step, which follows everyone to the end, can have closed such a patient.
        pending = np.ascontiguousarray(followed["changed"] == self.problem.horizon)
        return trace._replace(entries=np.array(followed["entry"], order="C"), pending=pending)

    @property
    def posterior_means(self) -> Floats:
        """Each arm's posterior mean payoff at the end of the latest play, under the problem's priors.

        Where patients differ, it is the mean over the contexts.
        """
        beliefs = self._episodes.beliefs
        if self.problem.contexts is None:
            return beliefs.mean
        return context_model(beliefs.model).overall(beliefs.stats)[:, :, MEAN]


def block_size(problem: Problem) -> int:
    """Enough episodes to hide the cost of Python's calls, and few enough to stay in cache and in memory."""
    # Under accrual every step reads the patients who are awaited again.
    awaited = 2**17 // (1 + problem.timing.window) if problem.timing else 4096
    patients = min(2**20, 2**23 // problem.n_arms) if problem.truth_model.varies else 2**20
    return int(np.clip(min(patients // problem.horizon, 2**26 // problem.model.row_bytes, awaited), 16, 4096))


def spans(problem: Problem, episodes: int) -> Iterator[tuple[int, int]]:
    """The first episode and the size of each block."""
    size = block_size(problem)
    return ((start, min(size, episodes - start)) for start in range(0, episodes, size))
