"""A batch of running episodes, which the single env, the vector env and the harness all step."""

import os
from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from gymnasium.error import ResetNeeded
from numpy.typing import ArrayLike, NDArray

from bsbandit_env.beliefs.batch import Beliefs
from bsbandit_env.distributions.curves import Curve, Quantiles, quantiles
from bsbandit_env.distributions.laws import Law
from bsbandit_env.distributions.plan import StudyPlan
from bsbandit_env.models.changing.schedule import fixed_or_scheduled
from bsbandit_env.models.fixed import FixedTruth
from bsbandit_env.models.grid.truth import DrawingRoom
from bsbandit_env.problems.problem import Problem
from bsbandit_env.problems.trial_data import TrialData
from bsbandit_env.simulation.lookup_step import CHUNK, Lookup, restart_by_lookup, step_by_lookup
from bsbandit_env.simulation.lookup_tables import new_lookup
from bsbandit_env.simulation.observations import Observer, observe_all
from bsbandit_env.simulation.step import (
    ARMS,
    BEGUN,
    EPISODE,
    HIDDEN,
    STREAM,
    Rules,
    Simulation,
    Step,
    fill_patient_means,
    fill_true_means,
    restart_rows,
    step_rows,
)
from bsbandit_env.support.arrays import Bools, Floats, Ints, Observations
from bsbandit_env.support.compiled import Threads, kernel, typed_like
from bsbandit_env.support.streams import Key, derive

#: Fixed true arms: a distribution for each, a dict of such lists by the patient from whom they hold, or a trial's data.
#: Where patients differ, see `Contexts.fixed`. None draws them from the prior.
Truth: TypeAlias = Iterable[Any] | TrialData | FixedTruth | None

# Looking a dtype up takes a noticeable part of a small batch's step.
_INT64 = np.dtype(np.int64)
_FLOAT32 = np.dtype(np.float32)
_BOOL = np.dtype(np.bool_)
# Fewer rows than these do not pay for waking a thread.
_THREAD_ROWS = 4096
_THREAD_ROWS_BY_LOOKUP = 16384


@kernel
def _derive_all(key: Key, first: int, out: NDArray[np.uint64]) -> None:
    for i in range(out.size):
        out[i] = derive(key, first + i)


def derive_keys(key: Key, count: int, first: int = 0) -> NDArray[np.uint64]:
    """The keys of streams `first`, `first + 1`, ... under `key`."""
    out = np.empty(count, dtype=np.uint64)
    _derive_all(np.uint64(key), first, out)
    return out


def fixed_truth(problem: Problem, truth: Truth) -> FixedTruth | None:
    """True arms from a list of them, or from a trial's data."""
    if isinstance(truth, TrialData):
        truth = truth.truth(problem)
    if truth is None or isinstance(truth, FixedTruth):
        return truth
    if problem.contexts is not None:
        return problem.contexts.fixed(truth, problem.model)
    if isinstance(truth, Mapping) and truth.keys() & {"hazard_ratios", "coefficients"}:
        raise ValueError("the truth has hazard ratios, and the problem's patients are alike; give the problem contexts")
    return fixed_or_scheduled(truth, problem.model)


@lru_cache(maxsize=4)
def _dropout(study: StudyPlan, longest: float) -> Quantiles:
    """Tabulating a law takes milliseconds, and every block of a run needs the same tables."""
    studies = study.by_arm if study.differs_by_arm else study.by_arm[:1]
    return quantiles([one.censoring_curve(longest) for one in studies])


def _rules(problem: Problem, longest: float) -> Rules:
    study = problem.study
    dropout = _dropout(study, longest)
    return Rules(
        discounts=study.sign * problem.discounts,
        dropout=dropout,
        n_laws=len(dropout.guide) if study.drops_out else 0,
        follow_up=study.follow_up,
        unseen_limit=0.0 if study.payoff == "observed" else study.limit,
    )


class Episodes:
    """Episodes of one problem, side by side. Each has ended until it is restarted.

    Args:
        problem: The problem.
        size: The number of episodes.
        observation: The mode of observation, or None for observations with no columns.
        truth: Fixed true arms, in place of draws from the prior.
        history: Whether to log every patient, and not only those who may still be awaited.
        unread: Whether the data will never be read, so that the log need not hold those who are awaited.
        scale: What the "last" mode divides times by, in place of the problem's own scale.
        look_up: Whether `step` may go by tables, where the grids are short. Not if other kernels step the batch.

    Attributes:
        beliefs: What a policy may know of the episodes.
        simulation: That and their hidden side, as kernels take them.
        lookup: The same as `step_by_lookup` takes them, or None if the general step is taken.
    """

    def __init__(
        self,
        problem: Problem,
        size: int,
        observation: str | None,
        truth: Truth = None,
        history: bool = False,
        unread: bool = False,
        scale: float | None = None,
        look_up: bool = True,
    ) -> None:
        self.problem = problem
        self.size = size
        self.fixed = fixed_truth(problem, truth)
        self.truth_model = self.fixed or problem.truth_model
        self.observer = Observer(problem, "last" if observation is None else observation, scale)
        self.width = 0 if observation is None else self.observer.width
        timing = problem.timing._replace(window=0) if problem.timing and unread else problem.timing
        self.beliefs = Beliefs(self.fixed.model if self.fixed else problem.model, size, timing, history)
        self.beliefs.clock[:] = problem.horizon
        self.simulation = Simulation(
            rules=_rules(problem, self.truth_model.longest),
            keys=np.zeros((size, ARMS + problem.n_arms), dtype=np.uint64),
            world=self.truth_model.world(size),
            hidden=np.zeros(self.beliefs.ledger.log.patients.size, HIDDEN),
            due=np.zeros(self.beliefs.ledger.log.patients.size if problem.timing else 0),
            owed=np.zeros(size),
            ledger=self.beliefs.ledger,
            stats=self.beliefs.stats,
            calendar=self.beliefs.calendar,
            layout=self.observer.layout,
        )
        self.lookup = self._new_lookup() if look_up and not timing else None
        self._thread_rows = _THREAD_ROWS_BY_LOOKUP if self.lookup else _THREAD_ROWS
        self._everyone = np.ones(size, dtype=np.bool_)
        self._code: dict[Any, Any] = {}
        self._threads: dict[int, Threads] = {}

    def _new_lookup(self) -> Lookup | None:
        model = self.truth_model.short_grids
        if model is None:
            return None
        first = np.empty(0, np.float32)
        if self.width and self.observer.mode != "last":
            first = self.observer(Beliefs(model, 1))[0]
        return new_lookup(model, self.simulation, first)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_code": {}, "_threads": {}}

    def code(self, function: Any, *example: Any) -> Any:
        """A kernel's machine code for arguments of exactly the example's types."""
        if self.size >= _THREAD_ROWS and not self.width:
            # Finding the code takes a millisecond. A harness's block is too large and short-lived to gain by it.
            return function
        if function not in self._code:
            self._code[function] = typed_like(function, *example)
        return self._code[function]

    def seed(self, streams: Any, rows: Any = slice(None)) -> None:
        """Give the rows these streams of episodes. It takes effect when they restart."""
        self.simulation.keys[rows, STREAM] = streams
        self.simulation.keys[rows, BEGUN] = 0

    def continue_from(self, other: "Episodes") -> None:
        """Take over another batch's streams of episodes, where it left them."""
        self.simulation.keys[:, [STREAM, BEGUN]] = other.simulation.keys[:, [STREAM, BEGUN]]

    def restart(self, rows: Bools | None = None) -> Observations:
        """Begin the next episode of the marked rows (all by default), and observe every row."""
        rows = self._everyone if rows is None else np.ascontiguousarray(rows, dtype=np.bool_)
        out = np.empty((self.size, self.width), dtype=np.float32)
        if self.lookup:
            self._restart_by_lookup(self.lookup, rows, out)
        else:
            self.code(restart_rows, self.simulation, self._everyone, out)(self.simulation, rows, out)
        return out

    def _restart_by_lookup(self, lookup: Lookup, rows: Bools, out: Observations) -> None:
        room = DrawingRoom(np.empty(CHUNK, np.uint64), np.empty((2, CHUNK)))
        self.code(restart_by_lookup, lookup, self._everyone, room)(lookup, rows, room)
        if lookup.observations.size:
            out[:] = lookup.observations
        elif self.width:
            self._observe(out)

    def _observe(self, out: Observations) -> None:
        sim = self.simulation
        arguments = sim.calendar, sim.layout, sim.ledger, sim.stats, out
        self.code(observe_all, *arguments)(*arguments)

    def _as_array(self, actions: ArrayLike) -> Ints:
        arms = np.asarray(actions)
        ready = arms.dtype is _INT64 and arms.flags.carray
        if arms.shape != (self.size,) or not (ready or arms.dtype.kind in "iu"):
            raise ValueError(f"actions are {arms!r:.80}; give {self.size} whole numbers, one for each env")
        return arms if ready else np.array(arms, dtype=np.int64)

    def as_arms(self, actions: ArrayLike) -> Ints:
        """The actions, checked in every row whose episode is running."""
        arms = self._as_array(actions)
        if arms.min() < 0 or arms.max() >= self.problem.n_arms:
            bad = ((arms < 0) | (arms >= self.problem.n_arms)) & (self.beliefs.left > 0)
            if bad.any():
                raise bad_action(int(arms[bad][0]), self.problem)
        return arms

    def step(self, actions: ArrayLike, restart_ended: bool = False) -> Step:
        """Pull one arm in each row. A row whose episode has ended restarts instead, or is an error."""
        arms = self._as_array(actions)
        size = self.size
        observations = np.empty((size, self.width), _FLOAT32)
        step = Step(observations, np.empty(size), np.empty(size, _BOOL), np.empty(size), np.empty(size, _BOOL))
        lookup = self.lookup
        batch = lookup or self.simulation
        run = self.code(step_by_lookup if lookup else step_rows, batch, arms, True, step, 0, 0)
        ended = run(batch, arms, restart_ended, step, 0, size) if size < 2 * self._thread_rows else -1
        if ended < 0:
            # Either the kernel refused, or the batch is for threads and must be checked before any of them starts.
            self._require_running(arms, restart_ended)
            ended = sum(self._on_threads(run, batch, arms, restart_ended, step))
        if lookup and ended:
            self._restart_by_lookup(lookup, lookup.ended, observations)
        elif lookup and self.width and not lookup.observations.size:
            self._observe(observations)
        return step

    def _require_running(self, arms: Ints, restart_ended: bool) -> None:
        """Say why a step is refused, if it is."""
        self.as_arms(arms)
        if not restart_ended and self.beliefs.clock.max() == self.problem.horizon:
            raise episode_over()

    def _on_threads(self, run: Any, *arguments: Any) -> list[int]:
        """`run(*arguments, start, end)` for each thread's share of the rows."""
        # Starting threads would take as long as the step, so they are kept; a forked process has lost them.
        if os.getpid() not in self._threads:
            self._threads = {os.getpid(): Threads()}
        threads = self._threads[os.getpid()]
        parts = min(threads.count, self.size // self._thread_rows)
        cuts = pairwise(self.size * part // parts for part in range(parts + 1))
        return threads.run(run, [(*arguments, *rows) for rows in cuts])

    def true_means(self) -> Floats:
        """The mean payoff of each row's true arms, for its next patient."""
        out = np.empty((self.size, self.problem.n_arms))
        fill_true_means(self.simulation, out)
        return out

    def patient_means(self) -> Floats:
        """`true_means` by patient, row and arm, for whole episodes. The first axis has length 1 if they do not vary."""
        if not self.truth_model.varies:
            return self.true_means()[None]
        out = np.empty((self.problem.horizon, self.size, self.problem.n_arms))
        fill_patient_means(self.truth_model.world(self.size), self.simulation.keys, out)
        return out

    def truth(self, row: int) -> tuple[Curve | Law, ...]:
        """The true arms of a row's current episode, as they are for its next patient."""
        keys = self.simulation.keys[row]
        if not (keys[BEGUN] or self.fixed):
            raise ResetNeeded("the true arms are drawn at reset; call reset() first")
        patient = int(self.beliefs.clock[row]) if keys[BEGUN] else 0
        return self.truth_model.distributions_for(keys[EPISODE], keys[ARMS:], patient)

    def hazard_ratios(self, row: int) -> Floats | None:
        """The true hazard ratios of a row's current episode, by arm and context; None where patients are alike."""
        keys = self.simulation.keys[row]
        if not (keys[BEGUN] or self.fixed):
            raise ResetNeeded("the true hazard ratios are drawn at reset; call reset() first")
        return self.truth_model.hazard_ratios(keys[EPISODE])


def bad_action(action: object, problem: Problem) -> ValueError:
    return ValueError(f"the action is {action!r:.80}; use a whole number from 0 to {problem.n_arms - 1}")


def episode_over() -> ResetNeeded:
    return ResetNeeded("step() was called with no episode running; call reset() first, and after each episode's end")
