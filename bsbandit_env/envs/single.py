"""The single env."""

from typing import Any

import gymnasium as gym
import numpy as np

from bsbandit_env.beliefs.calendar import Staggered
from bsbandit_env.distributions.curves import Curve
from bsbandit_env.distributions.history import Patient, Pull
from bsbandit_env.distributions.laws import Law
from bsbandit_env.envs.options import Choices, Configurable
from bsbandit_env.envs.render import METADATA, as_render_mode, render
from bsbandit_env.models.contexts.model import context_model
from bsbandit_env.problems.problem import Problem, ProblemLike
from bsbandit_env.simulation.episodes import Truth, bad_action, derive_keys, episode_over
from bsbandit_env.simulation.shaping import Before
from bsbandit_env.simulation.step import step_first
from bsbandit_env.support.arrays import Floats, Observations
from bsbandit_env.support.streams import new_key


class BanditEnv(Configurable, gym.Env[Observations, Any]):
    """A bandit whose arms are drawn from their prior at reset, and whose pulls show right-censored lifetimes.

    ## Action space
    `Discrete(n_arms)`: the arm to pull, which is the next patient's treatment.

    ## Observation space
    A flat float32 box that never shows the true arms. docs/env.md gives the order and scaling of each mode.

    ## Rewards
    The discounted time that the step has newly shown, so train with gamma = 1. Under the payoffs "restricted" and
    "lifetime" the last step adds what censoring hid. Rewards are negative where shorter is better.

    ## Episode end
    `terminated` after the problem's horizon; never `truncated`. The last step follows every patient to the end.

    ## Info
    `time` and `censored`: what the data show of the patient just assigned; 0.0 and False while that is nothing.
    Under accrual also `pending`, whether that outcome is still awaited, and `now`, when the next patient enters.
    With `shaped`, also `unshaped`: the reward that the step would otherwise have paid.
    Where patients differ, also `context`: the number of the next patient's, which the observation shows too.

    ## Options of reset
    `problem` and `truth` replace those arguments from then on. A problem must have as many arms and entries.

    ## Arguments
    - `problem`: a scenario's name, a `Problem`, its dict, or the path of a TOML file.
    - `horizon`: another number of pulls.
    - `observation`: "belief", "counts" or "last".
    - `truth`: a fixed distribution for each arm, or a trial's data from `read_trial`, in place of draws from the prior.
      A dict from the numbers of patients to such lists changes them at those patients.
    - `render_mode`: "ansi" or "rgb_array".
    - `scale`: what the "last" observation divides times by. By default `problem.scale`, which differs between tasks.
    - `shaped`: whether to pay rewards that have the same optimum and far less noise, and are computed from the prior.

    ## Example
    >>> env = gym.make("BetaStacyBandit-v0", problem="bernoulli", truth=[1, 0])
    >>> observation, info = env.reset(seed=0)
    >>> env.step(0)[1:]
    (1.0, False, False, {'time': 1.0, 'censored': False})
    """

    metadata = METADATA

    def __init__(
        self,
        problem: ProblemLike = "trial",
        horizon: int | None = None,
        observation: str = "belief",
        truth: Truth = None,
        render_mode: str | None = None,
        *,
        scale: float | None = None,
        shaped: bool = False,
    ) -> None:
        self._configure(
            Problem.load(problem, horizon), truth, Choices(1, str(observation), scale, shaped, history=True)
        )
        self.action_space = gym.spaces.Discrete(self.problem.n_arms)
        self.render_mode = as_render_mode(render_mode)
        self._running = False
        self._bind()

    def _bind(self) -> None:
        """Hold what a step needs where it is quickest to reach."""
        episodes = self.episodes
        self.observation_space = episodes.observer.space
        self._n_arms = episodes.problem.n_arms
        self._width = episodes.width
        self._simulation = episodes.simulation
        self._step = episodes.code(step_first, episodes.simulation, 0, np.empty(self._width, np.float32))
        calendar = episodes.beliefs.calendar
        self._dates = calendar.dates if isinstance(calendar, Staggered) else None
        self._contexts = episodes.beliefs.model.arriving_contexts(episodes.beliefs.stats)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_step": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._bind()

    @property
    def history(self) -> list[Pull] | list[Patient]:
        """The current episode's pulls or, under accrual, its patients as the data show them."""
        return [] if self._seeded_by is None else self.episodes.beliefs.history(0)

    @property
    def contexts(self) -> list[int] | None:
        """The context of each patient in `history`, and last that of the next; None where patients are alike."""
        if self._contexts is None:
            return None
        beliefs = self.episodes.beliefs
        count = 0 if self._seeded_by is None else beliefs.clock[0] + 1
        return list(context_model(beliefs.model).contexts_of(beliefs.stats)[0, :count].tolist())

    @property
    def hazard_ratios(self) -> Floats | None:
        """The true hazard ratios of the current episode, by arm and context; None where patients are alike."""
        return self.episodes.hazard_ratios(0)

    @property
    def truth(self) -> tuple[Curve | Law, ...]:
        """The true arms of the current episode, each with `.survival(t)` and `.mean()`."""
        return self.episodes.truth(0)

    @property
    def true_means(self) -> Floats:
        """Each true arm's mean payoff for the next patient. Higher is better, also where shorter times are."""
        return np.asarray(self._true_means()[0])

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observations, dict[str, Any]]:
        if self._apply(options):
            self._bind()
        super().reset(seed=seed)
        if self._seeded_by is not self.np_random:
            self._seeded_by = self.np_random
            self.episodes.seed(derive_keys(new_key(self.np_random), 1))
        self._running = True
        observation = self.episodes.restart()[0]
        info = {"time": 0.0, "censored": False}
        if self.shaping:
            info["unshaped"] = 0.0
        if self._dates is not None:
            info |= {"now": 0.0, "pending": False}
        if self._contexts is not None:
            info["context"] = self._contexts.item(0)
        return observation, info

    def step(self, action: Any) -> tuple[Observations, float, bool, bool, dict[str, Any]]:
        if type(action) is not int:
            action = int(action) if type(action) is np.int64 else self._as_arm(action)
        if not 0 <= action < self._n_arms:
            raise bad_action(action, self.problem)
        if not self._running:
            raise episode_over()
        observation = np.empty(self._width, np.float32)
        shaping = self.shaping
        if shaping:
            before = Before.of(self.episodes.beliefs)
        reward, over, time, censored = self._step(self._simulation, action, observation)
        self._running = not over
        info = {"time": time, "censored": censored}
        if self._dates is not None:
            info["now"], info["pending"] = self._dates.item(0)[:2]
        if self._contexts is not None:
            info["context"] = self._contexts.item(0)
        if shaping:
            info["unshaped"] = reward
            reward = shaping.rewards(before, np.array([action]), self.episodes.beliefs).item()
        return observation, reward, over, False, info

    def _as_arm(self, action: Any) -> int:
        array = np.asarray(action)
        if array.ndim or array.dtype.kind not in "iu":
            raise bad_action(action, self.problem)
        return int(array)

    def render(self) -> Any:
        return render(self.render_mode, self.episodes, 0, self.history)
