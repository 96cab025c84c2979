"""Playing episodes under a behaviour policy, and labelling each decision."""

import math
import threading
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import NDArray

from bsbandit_env.benchmarks.harness.simulation import decisions, lending, policy_rng, spans
from bsbandit_env.benchmarks.offline.result import Dataset
from bsbandit_env.benchmarks.rl.argument import PolicyLike, as_policy
from bsbandit_env.models.fixed import FixedTruth
from bsbandit_env.policies import Optimal, Planner, Policy
from bsbandit_env.problems.problem import Problem, ProblemLike
from bsbandit_env.simulation.episodes import Episodes, Truth, derive_keys, fixed_truth
from bsbandit_env.simulation.observations import Observer
from bsbandit_env.support import progress as bars
from bsbandit_env.support.arrays import whole
from bsbandit_env.support.limits import MAX_BATCH_BYTES, TooLargeError
from bsbandit_env.support.streams import new_key

_EXPERTS = ("auto", "optimal", "planner", None)

Arrays = dict[str, NDArray[Any]]
Layout = dict[str, tuple[tuple[int, ...], type]]


def _layout(observer: Observer, episodes: int, expert: Policy | None, varies: bool) -> Layout:
    """The shape and type of an episode's part of each array. The true means have one step unless they vary.

    Raises:
        TooLargeError: If so many episodes would not fit.
    """
    steps = observer.problem.horizon
    arms = observer.problem.n_arms
    layout: Layout = {
        "observations": ((steps + 1, observer.width), np.float32),
        "actions": ((steps,), np.int64),
        "rewards": ((steps,), np.float64),
        "true_means": ((steps if varies else 1, arms), np.float64),
        "best_arms": ((steps,), np.int64),
    }
    if expert:
        layout["expert_actions"] = (steps,), np.int64
        if expert.traits.optimal:
            layout["q"] = (steps, arms), np.float64
    each = sum(math.prod(shape) * np.dtype(kind).itemsize for shape, kind in layout.values())
    if episodes * each > MAX_BATCH_BYTES:
        raise TooLargeError(
            f"{episodes:,} episodes would take {episodes * each / 2**30:,.0f} GB; make at most "
            f"{MAX_BATCH_BYTES // each:,} at a time, each lot with its own seed"
        )
    return layout


def _put(table: NDArray[Any], step: int, rows: NDArray[Any]) -> None:
    """`table[:, step] = rows`. NumPy copies short rows several times faster when each is one item."""
    item = np.dtype((np.void, rows.shape[1] * rows.itemsize))
    table.view(item)[:, step, 0] = np.ascontiguousarray(rows).view(item)[:, 0]


@dataclass(frozen=True)
class _Job:
    """Plays and labels any block of episodes, on any thread, and writes it to its rows of `arrays`."""

    observer: Observer
    behaviour: Policy
    expert: Policy | None
    truth: FixedTruth | None
    seed: int
    arrays: Arrays
    #: Making a batch takes a good part of the time of playing it, so each thread uses its own again.
    batches: dict[tuple[int, int], Episodes] = field(default_factory=dict)

    def _batch(self, size: int) -> Episodes:
        key = threading.get_ident(), size
        if key not in self.batches:
            observer = self.observer
            self.batches[key] = Episodes(observer.problem, size, observer.mode, self.truth, scale=observer.scale)
        return self.batches[key]

    def __call__(self, start: int, size: int, advance: bars.Work) -> None:
        """Do episodes `start` to `start + size - 1`, and report each step of them."""
        block = {name: values[start : start + size] for name, values in self.arrays.items()}
        episodes = self._batch(size)
        # These are the streams of the vector env. `compare` has others, so it never scores on training episodes.
        episodes.seed(derive_keys(new_key(np.random.default_rng(self.seed)), size, start))
        _put(block["observations"], 0, episodes.restart())
        block["true_means"][:] = episodes.patient_means().swapaxes(0, 1)
        block["best_arms"][:] = block["true_means"].argmax(axis=2)
        with lending(self.behaviour, policy_rng(self.seed, start)) as rng:
            for t, arms in enumerate(decisions(self.behaviour, episodes, rng)):
                if self.expert and self.expert.traits.optimal:
                    q = self.expert.indices(episodes.beliefs)
                    _put(block["q"], t, q)
                    block["expert_actions"][:, t] = q.argmax(axis=1)
                elif self.expert:
                    block["expert_actions"][:, t] = self.expert.probabilities(episodes.beliefs).argmax(axis=1)
                block["actions"][:, t] = arms
                step = episodes.step(arms)
                _put(block["observations"], t + 1, step.observations)
                block["rewards"][:, t] = step.rewards
                advance(size)


def _play(job: _Job, episodes: int, workers: int | None) -> None:
    problem = job.observer.problem
    # The blocks are written in place, so this takes threads whatever backend the caller has given joblib.
    threads = Parallel(workers or -1, backend="threading")
    with bars.progress(f"Playing {episodes:,} episodes", episodes * problem.horizon) as advance:
        threads(delayed(job)(start, size, advance) for start, size in spans(problem, episodes))


def _expert_for(problem: Problem, expert: str | None) -> Optimal | Planner | None:
    if expert not in _EXPERTS:
        raise ValueError(f"expert is {expert!r:.80}; use one of {', '.join(map(repr, _EXPERTS))}")
    if expert in ("auto", "optimal"):
        try:
            return Optimal(problem)
        except TooLargeError:
            if expert == "optimal":
                raise
    return None if expert is None else Planner(problem)


def dataset(
    problem: ProblemLike,
    behaviour: PolicyLike,
    episodes: int,
    observation: str = "last",
    *,
    seed: int = 0,
    truth: Truth = None,
    scale: float | None = None,
    expert: str | None = "auto",
    workers: int | None = None,
    progress: bool = True,
) -> Dataset:
    """Episodes under a behaviour policy, labelled with what an expert would have done and with the truly best arm.

    Episode i is the first that env i of the vector env plays after `reset(seed=seed)`. `compare` and `score` play other
    episodes, whatever their seed.

    Args:
        problem: A `Problem`, or anything that `Problem.load` takes.
        behaviour: The policy that acts: a `Policy`, its class, or its name as the command line takes it.
        episodes: How many.
        observation: "last", "counts" or "belief". The behaviour policy need not read the same.
        seed: Selects the episodes and the behaviour policy's draws.
        truth: Fixed true arms, as for the env. The expert still believes the problem's priors.
        scale: What "last" observations divide times by, as for the env.
        expert: "optimal", which also gives Q-values; "planner"; "auto", for the first where the solver reaches and else
            the second; or None, for no expert.
        workers: The number of threads; by default one for each core. The arrays do not depend on it.
        progress: Whether long work shows its progress.

    Returns:
        The arrays, by episode and step.

    Raises:
        ValueError: If an argument is not valid, or the policy was built for other arms, pulls or accrual.
        TooLargeError: If the arrays would take more than 8 GB, or "optimal" is past the solver's reach.

    Example:
        >>> data = dataset(Problem.named("trial", horizon=5), "thompson", 100)
        >>> data.observations.shape, data.q.shape, data.best_arms.shape
        ((100, 6, 5), (100, 5, 2), (100, 5))
    """
    problem = Problem.load(problem)
    episodes = whole("episodes", episodes, 1)
    seed = whole("seed", seed, 0)
    workers = None if workers is None else whole("workers", workers, 1, 1024)
    observer = Observer(problem, observation, scale)
    fixed = fixed_truth(problem, truth)
    policy = as_policy("behaviour", behaviour, problem)
    varies = (fixed or problem.truth_model).varies
    _layout(observer, episodes, None, varies)  # refuses before a long solve
    with bars.progress(None, 0, progress):
        teacher = _expert_for(problem, expert)
        layout = _layout(observer, episodes, teacher, varies)
        arrays: Arrays = {name: np.empty((episodes, *shape), kind) for name, (shape, kind) in layout.items()}
        _play(_Job(observer, policy, teacher, fixed, seed, arrays), episodes, workers)
    by_step = (episodes, problem.horizon, problem.n_arms)
    return Dataset(
        observations=arrays["observations"],
        actions=arrays["actions"],
        rewards=arrays["rewards"],
        q=arrays.get("q"),
        expert_actions=arrays.get("expert_actions"),
        true_means=np.broadcast_to(arrays["true_means"], by_step),
        best_arms=arrays["best_arms"],
        expert=None if teacher is None else type(teacher).__name__.lower(),
        error=teacher.solution.error if isinstance(teacher, Optimal) else None,
        problem=problem,
        behaviour=behaviour if isinstance(behaviour, str) else type(policy).__name__,
        observation=observation,
        scale=observer.scale,
        seed=seed,
        fixed_truth=fixed is not None,
    )
