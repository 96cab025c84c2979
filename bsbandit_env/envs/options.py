"""What the single env and the vector env share: their problem, and the options of `reset` that change it."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any, NamedTuple

import numpy as np
from gymnasium.error import ResetNeeded

from bsbandit_env.problems.problem import Problem
from bsbandit_env.problems.trial_data import TrialData
from bsbandit_env.simulation.episodes import Episodes, Truth
from bsbandit_env.simulation.shaping import Shaping, require_prior
from bsbandit_env.support.arrays import Floats

_OPTIONS = ("problem", "truth")
_FIXED = ("horizon", "observation", "render_mode", "scale", "shaped")


class Choices(NamedTuple):
    """The arguments of an env that no reset changes."""

    size: int
    observation: str
    scale: float | None
    shaped: bool
    #: Whether every patient is logged.
    history: bool


class Configurable:
    """An env whose problem and true arms can be changed at `reset`, and only there.

    Attributes:
        shaping: What shapes the rewards, or None.
    """

    episodes: Episodes
    shaping: Shaping | None
    #: The generator from which the episodes were last seeded; None before the first reset.
    _seeded_by: np.random.Generator | None = None

    def _configure(self, problem: Problem, truth: Truth, choices: Choices) -> None:
        if not isinstance(choices.shaped, bool | np.bool_):
            raise ValueError(f"shaped is {choices.shaped!r:.80}; use True or False")
        if choices.shaped:
            require_prior(truth)
        # True arms are fitted to a problem's priors, so they are kept as they were given.
        if isinstance(truth, Iterable) and not isinstance(truth, str | Mapping | TrialData):
            truth = list(truth)
        self.episodes = Episodes(
            problem,
            choices.size,
            choices.observation,
            truth,
            choices.history,
            scale=choices.scale,
            look_up=choices.size > 1,
        )
        self.shaping = Shaping(problem) if choices.shaped else None
        self._given_truth = truth
        self._choices = choices

    @property
    def problem(self) -> Problem:
        """The problem that the episodes follow."""
        return self.episodes.problem

    @problem.setter
    def problem(self, problem: Problem) -> None:
        raise AttributeError("an env's problem changes between episodes; use env.reset(options={'problem': problem})")

    @property
    def fixed_scale(self) -> float | None:
        """The `scale` that the env was given, if any."""
        return self._choices.scale

    def _true_means(self) -> Floats:
        if self._seeded_by is None:
            raise ResetNeeded("the true means are those of an episode; call reset() first")
        return self.episodes.true_means()

    def _apply(self, options: Mapping[str, Any] | None) -> bool:
        """Take the options "problem" and "truth", and return whether there was one."""
        if not options:
            return False
        # By Gymnasium's custom other keys are for wrappers, but these can only have been meant for the env.
        for key in options.keys() - _OPTIONS:
            if key in _FIXED or get_close_matches(str(key).lower(), _OPTIONS, cutoff=0.8):
                raise ValueError(f"reset has no option {key!r:.40}; use 'problem' or 'truth', or make another env")
        if "problem" not in options and "truth" not in options:
            return False
        before = vars(self).copy()
        old = self.episodes
        problem = Problem.load(options.get("problem", old.problem))
        self._configure(problem, options.get("truth", self._given_truth), self._choices)
        new = self.episodes
        if (new.problem.n_arms, new.width) != (old.problem.n_arms, old.width):
            vars(self).update(before)
            raise ValueError(
                f"that problem has {new.problem.n_arms} arms and observations of {new.width} entries, and this env "
                f"has {old.problem.n_arms} and {old.width}; make another env for it"
            )
        new.continue_from(old)
        return True
