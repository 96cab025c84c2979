"""Stable-Baselines3 callbacks that follow a training: its gap to the optimum, and its progress."""

from collections.abc import Callable

import pandas as pd
from stable_baselines3.common.callbacks import BaseCallback

from bsbandit_env.benchmarks.comparison.effort import default_episodes
from bsbandit_env.benchmarks.rl.scoring import Score, score
from bsbandit_env.policies.agents.agent import Agent
from bsbandit_env.support.arrays import whole


class ProgressCallback(BaseCallback):
    """Counts the steps of training towards a progress bar.

    Args:
        advance: Takes each number of steps that is done.
    """

    def __init__(self, advance: Callable[[float], None]) -> None:
        super().__init__()
        self._advance = advance

    def _on_step(self) -> bool:
        self._advance(self.model.n_envs)
        return True


class GapCallback(BaseCallback):
    """Scores the model at the start, every `every` steps and at the end, and logs that under `gap/`.

    The problem and the observation mode are the training env's when training starts. Each score is simulated on the
    same episodes, which no env plays, and leaves the training's random numbers alone. Past the solver's reach the gap
    is a bracket.

    Args:
        every: Steps between scores, counted over all envs.
        episodes: For each score; by default 4,096, or fewer long ones.
        deterministic: Whether the model acts greedily.
        seed: Selects the episodes.
        verbose: 1 prints each score.

    Attributes:
        agent: The model as a policy, once training has begun.
        scores: Each score so far, by the steps taken.

    Raises:
        ValueError: When training starts, if the env is not this package's or a wrapper changes its observations.
    """

    agent: Agent

    def __init__(
        self,
        every: int = 50_000,
        episodes: int | None = None,
        deterministic: bool = True,
        seed: int = 0,
        verbose: int = 0,
    ) -> None:
        super().__init__(verbose)
        self.every = whole("every", every, 1)
        self.seed = whole("seed", seed, 0)
        self.deterministic = deterministic
        self.episodes = None if episodes is None else whole("episodes", episodes, 2)
        self.scores: dict[int, Score] = {}

    @property
    def curve(self) -> pd.DataFrame:
        """`scores` as a table, with the column `steps`."""
        return pd.DataFrame([{"steps": steps} | one.to_dict() for steps, one in self.scores.items()])

    def _init_callback(self) -> None:
        if not self.training_env.has_attr("episodes"):
            raise ValueError("GapCallback needs a model that trains on one of this package's envs")
        observer = self.training_env.get_attr("episodes", 0)[0].observer
        if self.model.observation_space != observer.space:
            raise ValueError(
                "a wrapper changes the env's observations, or the model was made for another problem, so it cannot be "
                "scored; of the observation wrappers, GapCallback follows VecNormalize alone"
            )
        shaped = self.training_env.get_attr("shaping", 0)[0] is not None
        self.agent = Agent(self.model, observer.problem, observer.mode, self.deterministic, shaped=shaped)

    def measure(self) -> None:
        """Score the model now."""
        problem = self.agent.problem
        steps = self.model.num_timesteps
        episodes = self.episodes or min(default_episodes(problem), 4096)
        latest = score(problem, self.agent, episodes, self.seed, exact=False)
        self.scores[steps] = latest
        self._due = (steps // self.every + 1) * self.every
        if latest.gap_low is None:
            self.logger.record("gap/gap", latest.gap)
            self.logger.record("gap/percent", latest.percent)
        else:
            self.logger.record("gap/low_percent", latest.share(latest.gap_low))
            self.logger.record("gap/high_percent", latest.percent)
        self.logger.record("gap/percent_se", latest.share(latest.gap_se))
        self.logger.dump(steps)
        if self.verbose:
            print(f"{steps:,} steps: gap {latest}")

    def _on_training_start(self) -> None:
        self.scores = {steps: one for steps, one in self.scores.items() if steps < self.num_timesteps}
        self.measure()

    def _on_step(self) -> bool:
        if self.num_timesteps >= self._due:
            self.measure()
        return True

    def _on_training_end(self) -> None:
        self.measure()
