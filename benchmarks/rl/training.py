"""Training agents, one seed after another."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import torch
from stable_baselines3 import DQN
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.logger import HumanOutputFormat, KVWriter, Logger, TensorBoardOutputFormat
from stable_baselines3.common.utils import get_latest_run_id

from bsbandit_env.benchmarks.report.files import require_writable
from bsbandit_env.benchmarks.rl.algorithms import algorithm_named, build
from bsbandit_env.benchmarks.rl.callback import GapCallback, ProgressCallback
from bsbandit_env.benchmarks.rl.folder import PICTURE, Folder
from bsbandit_env.benchmarks.rl.run import Run
from bsbandit_env.benchmarks.rl.scoring import baselines, score
from bsbandit_env.policies.agents.agent import require_rl
from bsbandit_env.problems.problem import Problem, ProblemLike
from bsbandit_env.support import progress as bars
from bsbandit_env.support.arrays import whole

_CHECKPOINTS = 25
_FEWEST_BETWEEN = 10_000  # steps between checkpoints, so that a short run is not all scoring
_LAST_SEED = 2**32 - 1  # SB3 seeds NumPy's legacy generator


class _Recorder(GapCallback):
    """Also writes each score and checkpoint to the run."""

    def __init__(self, run: Run, seed: int, episodes: int | None, folder: Folder | None) -> None:
        super().__init__(max(run.steps // _CHECKPOINTS, _FEWEST_BETWEEN), episodes)
        self._run = run
        self._seed = seed
        self._folder = folder

    def measure(self) -> None:
        super().measure()
        self._run.agents[self._seed] = self.agent
        self._run.curves[self._seed] = self.curve
        if self._folder:
            self._folder.checkpoint(self._run, self._seed)


def _train_seed(model: BaseAlgorithm, run: Run, seed: int, episodes: int | None, folder: Folder | None) -> None:
    """Train one agent, and add it to the run with its curve and its final score."""
    # DQN counts episodes between logs, and they end together; the others count rollouts.
    interval = model.n_envs if isinstance(model, DQN) else 1
    with bars.progress(f"Training seed {seed}", run.steps) as advance:
        model.learn(run.steps, [ProgressCallback(advance), _Recorder(run, seed, episodes, folder)], interval)
    run.scores[seed] = score(run.problem, run.agents[seed], episodes)
    if folder:
        folder.checkpoint(run, seed)


@contextmanager
def one_thread() -> Iterator[None]:
    """Networks this small gain nothing from more, and their results would depend on the number."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def _logging(model: BaseAlgorithm, events: Path | None) -> Iterator[None]:
    """Log where the model's own `verbose` and `tensorboard_log` ask, and for TensorBoard in `events`.

    SB3's default logger would also leave a temporary folder behind for each seed.
    """
    writers: list[KVWriter] = []
    if model.verbose:
        writers.append(HumanOutputFormat(sys.stdout))
    if model.tensorboard_log is not None:
        name = type(model).__name__
        number = get_latest_run_id(str(model.tensorboard_log), name) + 1
        writers.append(TensorBoardOutputFormat(str(Path(model.tensorboard_log) / f"{name}_{number}")))
    if events is not None:
        writers.append(TensorBoardOutputFormat(str(events)))
    model.set_logger(Logger(None, writers))
    with closing(model.logger):
        yield
    model.set_logger(Logger(None, []))


def train(
    problem: ProblemLike = "trial",
    algo: str = "ppo",
    observation: str | None = None,
    *,
    steps: int | None = None,
    seeds: int = 1,
    seed: int = 0,
    episodes: int | None = None,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    tensorboard: bool = False,
    shaped: bool | None = None,
    settings: Mapping[str, Any] | None = None,
    progress: bool = True,
) -> Run:
    """Train agents, and score them acting greedily. The solver's answers never reach them.

    Args:
        problem: A `Problem`, or anything that `Problem.load` takes.
        algo: "gru", this package's agent for the raw track, or Stable-Baselines3's "ppo", "a2c", "dqn" or
            "recurrent-ppo".
        observation: "belief", "counts" or "last". By default "last" for the two recurrent ones, and else "belief".
        steps: For each seed, rounded down to whole rollouts. Each algorithm has its default.
        seeds: How many agents to train, with seeds `seed`, `seed + 1`, ...
        seed: The first agent's seed.
        episodes: For each simulated gap. By default `score`'s for the final one and `GapCallback`'s for the curves.
        out: A folder for the agents, curves and picture. It is kept up to date, so an interruption leaves a checkpoint.
        overwrite: Whether to replace a run that is already in `out`. It stays whole until the new one has finished,
            which until then is kept in `out/unfinished`.
        tensorboard: Whether to write TensorBoard logs there too.
        shaped: Whether to train on shaped rewards, which have the same optimum and far less noise. They use
            the posterior, so the agent is then on the assisted track. By default on, except for "gru".
        settings: Arguments for the algorithm's constructor, in place of the defaults.
        progress: Whether to show a progress bar.

    Returns:
        The agents, with their gaps and learning curves.

    Raises:
        ValueError: An option or a setting is bad, or `out` cannot take the run. Nothing has then been written.

    Example:
        >>> run = train(Problem.named("trial", horizon=3), steps=600, progress=False)
        >>> run.score.method
        'exact'
    """
    problem = Problem.load(problem)
    algorithm = algorithm_named(algo)
    observation = algorithm.observation if observation is None else observation
    shaped = algorithm.shaped if shaped is None else bool(shaped)
    steps = algorithm.steps if steps is None else whole("steps", steps, 2)
    count = whole("seeds", seeds, 1, _LAST_SEED)
    first = whole("seed", seed, 0, _LAST_SEED + 1 - count)
    all_seeds = range(first, first + count)
    episodes = None if episodes is None else whole("episodes", episodes, 2)
    settings = settings or {}
    folder = None if out is None else Folder(out, overwrite, all_seeds)
    if folder:
        problem.to_dict()  # refuses a problem that no saved agent could name
    if tensorboard and not folder:
        raise ValueError("TensorBoard logs need a folder; give out")
    if settings.get("tensorboard_log") is not None:
        require_writable(Path(settings["tensorboard_log"]) / "events.out.tfevents")
    if tensorboard or settings.get("tensorboard_log") is not None:
        require_rl("tensorboard")

    untrained = partial(build, algorithm, problem, observation, steps, shaped=shaped, changes=settings)
    with one_thread(), bars.progress(None, 0, progress):
        # Bad settings must show before anything is written.
        _, total = untrained(seed=first)
        run = Run(problem, algo, observation, total, shaped, baselines(problem, episodes))
        if folder:
            folder.begin(run)
        try:
            for own in all_seeds:
                model, _ = untrained(seed=own)
                events = folder.of(own) if folder and tensorboard else None
                with _logging(model, events):
                    _train_seed(model, run, own, episodes, folder)
        except KeyboardInterrupt as interrupt:
            if folder and run.curves:
                interrupt.add_note(f"The last checkpoint is in {bars.plain(folder.working)}.")
            raise
        finally:
            if folder and run.curves:
                run.plot(folder.working / PICTURE)
    if folder:
        folder.finish()
    return run
