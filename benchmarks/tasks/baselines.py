"""The suite's trained baselines. Each has one setting for all the tasks.

The published scores rest on these settings, so they do not follow the defaults of `train`.
"""

from dataclasses import dataclass
from typing import Any

from bsbandit_env.benchmarks.rl.tracks import TRACKS, track_named
from bsbandit_env.policies.agents.agent import Agent, require_rl
from bsbandit_env.problems.problem import Problem
from bsbandit_env.support.arrays import whole
from bsbandit_env.support.progress import progress

_PPO_ROLLOUT = 6144
_PPO_LEARNING_RATE = 3e-3
_OPTIMISER = {"optimizer_kwargs": {"eps": 1e-5, "fused": True}}
_MLP = {"ent_coef": 0.1, "n_epochs": 2, "batch_size": 1024, "policy_kwargs": _OPTIMISER}
_LSTM = {"ent_coef": 0.01, "n_epochs": 4, "batch_size": 1536, "policy_kwargs": _OPTIMISER | {"lstm_hidden_size": 64}}

_GRU_ROLLOUT = 3072
_GRU_LEARNING_RATE = 8e-3


def _require_trainable(steps: int, seed: int) -> None:
    whole("steps", steps, 2)
    whole("seed", seed, 0, 2**32 - 1)
    require_rl()


def _learn(model: Any, steps: int) -> None:
    from stable_baselines3.common.logger import Logger

    from bsbandit_env.benchmarks.rl.callback import ProgressCallback

    model.set_logger(Logger(None, []))
    with progress("Training", steps) as advance:
        model.learn(steps, ProgressCallback(advance))


@dataclass(frozen=True)
class PPOBaseline:
    """A function from a problem to an agent that Stable-Baselines3's PPO has trained on it, for `suite`.

    On the raw track the network is an LSTM. The env's own rewards are divided by a running estimate of their returns'
    spread, so that one setting serves every unit of time.

    Attributes:
        track: "raw", "counts" or "assisted".
        steps: To train for on each task.
        seed: That of training.

    Raises:
        ValueError: If one of those is not valid, or the `rl` extra is not installed.
    """

    track: str
    steps: int = 200_000
    seed: int = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "track", track_named(self.track))
        _require_trainable(self.steps, self.seed)

    @property
    def __name__(self) -> str:
        return f"ppo-{self.track}"

    def __call__(self, problem: Problem) -> Agent:
        """Train an agent on the problem. It acts greedily."""
        from stable_baselines3.common.vec_env import VecNormalize

        from bsbandit_env.benchmarks.rl.algorithms import ALGORITHMS, build
        from bsbandit_env.benchmarks.rl.training import one_thread

        observation, shaped, _ = TRACKS[self.track]
        name, settings = ("recurrent-ppo", _LSTM) if observation == "last" else ("ppo", _MLP)
        # Shaped rewards pay for news at once. The env's own pay for it later, so credit must reach further back.
        settings = settings | {"gae_lambda": 0.5 if shaped else 0.9}
        algorithm = ALGORITHMS[name]._replace(rollout=_PPO_ROLLOUT, learning_rate=_PPO_LEARNING_RATE, settings=settings)
        with one_thread():
            model, steps = build(algorithm, problem, observation, self.steps, self.seed, shaped, {})
            if not shaped:
                assert model.env is not None
                model.set_env(VecNormalize(model.env, norm_obs=False, gamma=1.0))
            _learn(model, steps)
        return Agent(model, problem, observation, shaped=shaped)


@dataclass(frozen=True)
class GRUBaseline:
    """A function from a problem to this package's `gru` agent, trained on it on the raw track, for `suite`.

    Attributes:
        steps: To train for on each task.
        seed: That of training.

    Raises:
        ValueError: If one of those is not valid, or the `rl` extra is not installed.
    """

    steps: int = 4_000_000
    seed: int = 0

    def __post_init__(self) -> None:
        _require_trainable(self.steps, self.seed)

    @property
    def __name__(self) -> str:
        return "gru"

    def __call__(self, problem: Problem) -> Agent:
        """Train an agent on the problem. It acts greedily."""
        from stable_baselines3.common.utils import LinearSchedule

        from bsbandit_env.benchmarks.rl.algorithms import ALGORITHMS, build
        from bsbandit_env.benchmarks.rl.training import one_thread

        algorithm = ALGORITHMS["gru"]._replace(rollout=_GRU_ROLLOUT, learning_rate=_GRU_LEARNING_RATE)
        settings = {"gae_lambda": 0.7, "ent_coef": LinearSchedule(0.25, 0.02, 0.6)}
        with one_thread():
            model, steps = build(algorithm, problem, "last", self.steps, self.seed, False, settings)
            _learn(model, steps)
        return Agent(model, problem, "last", shaped=False)
