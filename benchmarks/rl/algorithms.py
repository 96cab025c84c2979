"""The algorithms that `train` offers, with their default settings.

Those of the two PPOs are tuned on `trial`, and the GRU's on `trial` and `staggered`.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from sb3_contrib import RecurrentPPO
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.utils import LinearSchedule

from bsbandit_env.benchmarks.rl.actor_critic import EpisodeActorCritic
from bsbandit_env.benchmarks.rl.standardisation import standardisation
from bsbandit_env.benchmarks.rl.vec_env import BanditVecEnv
from bsbandit_env.policies.agents.lstm import LSTMPolicy
from bsbandit_env.policies.saved_agent import Standardise
from bsbandit_env.problems.problem import Problem
from bsbandit_env.support.arrays import whole
from bsbandit_env.support.limits import MAX_BATCH_BYTES, TooLargeError

_LONGEST_ROLLOUT = 512  # steps of one env between updates
_FEWEST_EPISODES = 16  # in a batch of whole ones


class Algorithm(NamedTuple):
    """An algorithm and its defaults.

    Attributes:
        kind: The class: Stable-Baselines3's, or one with its interface.
        policy: Its network, or the class's name for it.
        observation: The observation mode.
        steps: The steps to train for.
        rollout: The steps between updates, over all envs.
        learning_rate: At the start; it falls to a fiftieth of this.
        settings: Other arguments of the class.
        shaped: Whether it trains on shaped rewards.
    """

    kind: type[BaseAlgorithm]
    policy: str | type[BasePolicy]
    observation: str
    steps: int
    rollout: int
    learning_rate: float
    settings: dict[str, Any]
    shaped: bool = True


_ACTOR = {"gae_lambda": 0.5, "ent_coef": 0.01}
_FUSED = {"optimizer_kwargs": {"eps": 1e-5, "fused": True}}
# With less entropy, the first pull can settle on the wrong arm before the later ones have learnt to use the right one.
_PPO = _ACTOR | {"ent_coef": 0.1, "n_epochs": 2, "batch_size": 1024, "policy_kwargs": _FUSED}
_LSTM = _ACTOR | {"n_epochs": 4, "batch_size": 1536, "policy_kwargs": _FUSED | {"lstm_hidden_size": 64}}
_A2C = _ACTOR | {"normalize_advantage": True, "use_rms_prop": False, "policy_kwargs": _FUSED}
_DQN = {"batch_size": 512, "gradient_steps": 4, "target_update_interval": 6144, "buffer_size": 200_000}
_GRU = {
    "gae_lambda": 0.5,
    "ent_coef": LinearSchedule(0.25, 0.02, 1.0),
    "policy_kwargs": {"optimizer_kwargs": {"betas": (0.9, 0.99), "fused": True}},
}
# Outcomes come late, so credit must reach further back. The first pulls also need longer to settle once entropy is low.
_GRU_UNDER_ACCRUAL = {"gae_lambda": 0.7, "ent_coef": LinearSchedule(0.25, 0.02, 0.6)}

ALGORITHMS = {
    "gru": Algorithm(EpisodeActorCritic, "GRUPolicy", "last", 40_000_000, 3072, 8e-3, _GRU, shaped=False),
    "ppo": Algorithm(PPO, "MlpPolicy", "belief", 1_000_000, 6144, 3e-3, _PPO),
    "a2c": Algorithm(A2C, "MlpPolicy", "belief", 1_000_000, 1536, 3e-3, _A2C),
    "dqn": Algorithm(DQN, "MlpPolicy", "belief", 1_000_000, 512, 2e-3, _DQN),
    "recurrent-ppo": Algorithm(RecurrentPPO, LSTMPolicy, "last", 2_000_000, 6144, 3e-3, _LSTM),
}


def algorithm_named(name: str) -> Algorithm:
    """One of `ALGORITHMS`, in any letter case."""
    tidy = str(name).strip().lower().replace("_", "-")
    if tidy not in ALGORITHMS:
        raise ValueError(f"there is no algorithm {name!r:.80}; use one of {', '.join(ALGORITHMS)}")
    return ALGORITHMS[tidy]


def build(
    algorithm: Algorithm,
    problem: Problem,
    observation: str,
    steps: int,
    seed: int,
    shaped: bool,
    changes: Mapping[str, Any],
) -> tuple[BaseAlgorithm, int]:
    """An untrained model on its env, and the most steps within `steps` that make whole rollouts (one at least).

    The arguments are those of `train`; `changes` are its `settings`.

    Raises:
        ValueError: The algorithm refuses a setting.
        TooLargeError: The observations to learn from would not fit in memory.
    """
    by_episode = algorithm.kind is EpisodeActorCritic
    usual = 1 if algorithm.kind is DQN else min(problem.horizon, _LONGEST_ROLLOUT)
    length = problem.horizon if by_episode else whole("n_steps", changes.get("n_steps", usual), 1)
    # A short run takes smaller rollouts, so that it still has some tens of updates.
    envs = max(_FEWEST_EPISODES if by_episode else 1, min(algorithm.rollout, steps, max(steps // 32, 256)) // length)
    env = BanditVecEnv(problem, envs, observation=observation, shaped=shaped)
    settings = {"device": "cpu", **algorithm.settings}
    if not by_episode:
        settings.setdefault("gamma", 1.0)
    elif problem.accrual:
        settings |= _GRU_UNDER_ACCRUAL
    settings["learning_rate"] = LinearSchedule(algorithm.learning_rate, algorithm.learning_rate / 50, 1.0)
    if algorithm.kind is DQN:
        settings |= {"train_freq": 1, "learning_starts": min(envs * problem.horizon, steps // 2)}
    elif not by_episode:
        settings["n_steps"] = length
    if "batch_size" in settings and algorithm.kind is not DQN:
        # SB3 wants minibatches that divide the rollout.
        parts = max(1, round(envs * length / settings["batch_size"]))
        settings["batch_size"] = envs * length // next(n for n in range(parts, 0, -1) if envs * length % n == 0)
    settings |= changes
    stored = 8 * env.envs.episodes.width * settings.get("buffer_size", envs * length)
    if stored > MAX_BATCH_BYTES:
        raise TooLargeError(
            f"the observations to learn from would take {stored / 2**30:,.0f} GB; use observation 'last'"
        )
    first_layer = {
        "features_extractor_class": Standardise,
        "features_extractor_kwargs": standardisation(problem, observation),
    }
    network = algorithm.settings.get("policy_kwargs", {}) | changes.get("policy_kwargs", {})
    settings["policy_kwargs"] = network if "features_extractor_class" in network else network | first_layer
    try:
        model = algorithm.kind(algorithm.policy, env, seed=seed, **settings)
    except (TypeError, AssertionError) as error:
        raise ValueError(f"{algorithm.kind.__name__} refuses its settings: {error}") from None
    return model, max(1, steps // (envs * length)) * envs * length
