"""A trained model as a policy. This module imports without torch."""

import os
import sys
import threading
from importlib.util import find_spec
from typing import Any

import numpy as np

from bsbandit_env.beliefs.batch import Beliefs
from bsbandit_env.policies.agents.function import Function
from bsbandit_env.policies.agents.scaling import as_trained, require_default_scale, require_known_scaling, scale_of_env
from bsbandit_env.policies.base import Policy, choose
from bsbandit_env.problems.problem import ProblemLike
from bsbandit_env.simulation.decoding import as_array
from bsbandit_env.simulation.observations import MODES, Observer
from bsbandit_env.support.arrays import Floats, Ints, Observations

# `compare` plays on several threads, and a model need not be fit for that: SB3's keep their latest distribution.
_ONE_AT_A_TIME = threading.RLock()


class MissingExtraError(ImportError, ValueError):
    """An optional dependency is not installed."""


def require_rl(*more: str) -> None:
    """Say what to install if the `rl` extra, or one of its `more` modules, is missing.

    Raises:
        MissingExtraError: One is.
    """
    for module in ("torch", "stable_baselines3", "sb3_contrib", *more):
        if find_spec(module) is None:
            raise MissingExtraError(f"this needs {module}; install it with: pip install 'bsbandit-env[rl]'")


class Agent(Policy):
    """A function of observations, or any object with Stable-Baselines3's `predict`, as a policy to compare and score.

    Args:
        model: A function from a batch of observations to their actions or, with a memory, from `(observations, state)`
            to `(actions, state)`; its first state is None. Or an object whose
            `predict(observations, state=, episode_start=, deterministic=)` returns the actions and its memory (None if
            it has none). An SB3 model's `VecNormalize` is applied.
        problem: The problem whose env it was trained on.
        observation: That env's observation mode.
        deterministic: Whether it acts greedily. If not, an SB3 actor's actions are drawn from the caller's seed; any
            other model draws its own.
        seed: Seeds the draws of `predict`.
        scale: That env's `scale`, if it was given one. An SB3 model that still has its env tells this itself.
        shaped: Whether that env's rewards were shaped; None if that is not known.

    Attributes:
        scale: What its "last" observations divide times by; None in the other modes.
        trained_on: If it was loaded for another problem than its own, the name of its own; otherwise None.
        recurrent: Whether the model carries a memory from pull to pull.

    Raises:
        ValueError: The model does not fit the problem's observations or arms, or it is an SB3 model that was trained
            under `VecNormalize` and loaded without it.

    Example:
        >>> agent = Agent(lambda observations: observations[:, [1, 4]].argmax(axis=1), "trial")
        >>> agent.probabilities(agent.problem.beliefs()).tolist()
        [[0.0, 1.0]]
    """

    def __init__(
        self,
        model: Any,
        problem: ProblemLike,
        observation: str = "belief",
        deterministic: bool = True,
        *,
        seed: int | None = None,
        scale: float | None = None,
        shaped: bool | None = None,
    ) -> None:
        super().__init__(problem, seed=seed)
        predicts = callable(getattr(model, "predict", None))
        if not (predicts or callable(model)):
            raise ValueError(
                f"the model {model!r:.80} is no function and has no predict method; for a saved agent use Agent.load"
            )
        if not (shaped is None or isinstance(shaped, bool)):
            raise ValueError(f"shaped is {shaped!r:.80}; use True, False, or None if that is not known")
        if not deterministic and hasattr(model, "q_net"):
            raise ValueError("a DQN has no action probabilities to draw from; use deterministic=True")
        self.model = model
        self._predictor = model if predicts else Function(model)
        self.shaped = shaped
        self.trained_on: str | None = None
        self.observation = observation
        self.deterministic = bool(deterministic)
        self.traits = self.traits._replace(greedy=self.deterministic)
        if scale is None and observation == "last":
            scale = scale_of_env(model)
        self.observer = Observer(self.problem, observation, scale)
        self.scale = self.observer.scale
        self._require_spaces()
        require_known_scaling(model)
        if scale is None and observation == "last":
            require_default_scale(model, self.observer.space)
        _, memory = self._predict(self.observer(self.problem.beliefs(2)))
        self.recurrent = memory is not None

    @classmethod
    def load(
        cls,
        directory: str | os.PathLike[str],
        problem: "ProblemLike | None" = None,
        deterministic: bool = True,
        *,
        seed: int | None = None,
        transfer: bool = False,
    ) -> "Agent":
        """The agent that `train` or `save_agent` left in a folder.

        Only the archive's weights and JSON are read, so an agent from a stranger runs no code and opens no other file.

        Args:
            directory: The folder, or the archive in it.
            problem: The problem that it was trained on; the arms' labels may differ. By default the one that the
                archive holds. An archive never holds a problem that was made from patients' data, so give that.
            deterministic: Whether it acts greedily.
            seed: Seeds the draws of `predict`.
            transfer: Whether `problem` may be another one, whose observations have the same entries. The agent then
                reads that problem's observations, with the times of "last" ones on the scale that it was trained with.

        Returns:
            The agent, whose `problem` is the one given.

        Raises:
            ValueError: The archive is missing or damaged, or does not fit the problem.
        """
        require_rl()
        from bsbandit_env.policies.agents.archive import read

        if transfer and problem is None:
            raise ValueError(
                "transfer needs the problem to play; give it, as in Agent.load(folder, other, transfer=True)"
            )
        saved = read(directory, problem, transfer)
        agent = cls(
            saved.network,
            saved.problem,
            saved.observation,
            deterministic,
            seed=seed,
            scale=saved.scale,
            shaped=saved.shaped,
        )
        agent.trained_on = saved.trained_on
        return agent

    def __repr__(self) -> str:
        acting = "greedy" if self.deterministic else "sampling"
        name = getattr(self.model, "__name__", type(self.model).__name__)
        return f"Agent({name}, {self.observation!r}, {acting})"

    @property
    def remark(self) -> str:
        acting = f"A trained agent that {'acts greedily' if self.deterministic else 'samples its actions'}."
        return f"{acting} It was trained on another problem ({self.trained_on})." if self.trained_on else acting

    def _require_spaces(self) -> None:
        shape = getattr(getattr(self.model, "observation_space", None), "shape", (self.observer.width,))
        if shape != (self.observer.width,):
            fits = [f"observation={mode!r}" for mode in MODES if shape == (Observer(self.problem, mode).width,)]
            raise ValueError(
                f"the model takes observations of shape {shape}, but this problem's {self.observation!r} ones have "
                f"{self.observer.width} entries; give {' or '.join(fits) or 'the problem that it was trained on'}"
            )
        arms = getattr(getattr(self.model, "action_space", None), "n", self.problem.n_arms)
        if arms != self.problem.n_arms:
            raise ValueError(f"the model chooses among {arms} arms, but the problem has {self.problem.n_arms}")

    def _predict(
        self, observations: Observations, state: Any = None, starts: Any = None, deterministic: bool = True
    ) -> tuple[Ints, Any]:
        """The model's own answer, checked."""
        size = len(observations)
        starts = np.full(size, state is None) if starts is None else starts
        with _ONE_AT_A_TIME:
            answer = self._predictor.predict(
                as_trained(self.model, observations), state=state, episode_start=starts, deterministic=deterministic
            )
        if not (isinstance(answer, tuple) and len(answer) == 2):
            raise ValueError(
                f"the model's answer was {answer!r:.80}; a predict method, or a function that takes a state, must "
                "return (actions, state)"
            )
        actions = np.asarray(answer[0])
        whole = actions.size == size and actions.dtype.kind in "iu"
        if not (whole and actions.min(initial=0) >= 0 and actions.max(initial=0) < self.problem.n_arms):
            raise ValueError(
                f"the model was given a batch of {size} observations, a row for each episode, and its actions were "
                f"{answer[0]!r:.80}; it must give a whole number from 0 to {self.problem.n_arms - 1} for each row"
            )
        return actions.astype(np.int64).reshape(size), answer[1]

    def _decide(
        self, observations: Observations, rng: np.random.Generator, state: Any, starts: Any
    ) -> tuple[Ints, Any]:
        actor = _sb3_actor(self.model)
        if self.deterministic or actor is None:
            return self._predict(observations, state, starts, self.deterministic)
        with _ONE_AT_A_TIME:
            _, state = self._predict(observations, state, starts)
            chances = actor.action_dist.distribution.probs.double().cpu().numpy()
        return choose(chances / chances.sum(axis=1, keepdims=True), rng), state

    @property
    def states_probabilities(self) -> bool:
        """Whether its action is a function of the belief: it is greedy, has no memory and sees the statistic."""
        return self.deterministic and not self.recurrent and self.observation != "last"

    def probabilities(self, beliefs: Beliefs) -> Floats:
        if not self.states_probabilities:
            return super().probabilities(beliefs)
        observations = self.observer(beliefs)
        actions = self._predict(observations)[0]
        if _sb3_actor(self.model) is None and (actions != self._predict(observations)[0]).any():
            raise ValueError(
                "the model gave different actions for the same observations, so it has no exact value; "
                "wrap it with deterministic=False and use compare"
            )
        return np.eye(self.problem.n_arms)[actions]

    def act(self, beliefs: Beliefs, rng: np.random.Generator, state: Any = None) -> tuple[Ints, Any]:
        return self._decide(self.observer(beliefs), rng, state, beliefs.clock == 0)

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> tuple[Ints, Any]:
        """Stable-Baselines3's interface.

        Args:
            observation: One observation of the env, or a batch.
            state: What the previous call returned; None at first.
            episode_start: Ignored, since an observation shows whether its episode has just begun.
            deterministic: Ignored; the agent's own `deterministic` decides whether it acts greedily.

        Returns:
            The action or actions, and the model's memory.
        """
        batch = np.atleast_2d(as_array(observation)).astype(np.float32)
        if batch.shape[1:] != (self.observer.width,):
            if self.observation == "last":
                raise ValueError(f"the observation has shape {np.shape(observation)}; this agent needs 'last' ones")
            return super().predict(observation, state)
        starts = batch[:, 0] > 1 - 0.5 / self.problem.horizon
        actions, state = self._decide(batch, self.rng, state, starts)
        return (actions.reshape(()) if np.ndim(observation) == 1 else actions), state


def _sb3_actor(model: Any) -> Any:
    """The actor-critic network of an SB3 model, or None."""
    network = getattr(model, "policy", model)
    sb3 = sys.modules.get("stable_baselines3.common.policies")
    return network if sb3 and isinstance(network, sb3.BasePolicy) and hasattr(network, "action_dist") else None
