"""What every policy shares."""

import inspect
from abc import ABC, abstractmethod
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from bsbandit_env.beliefs.batch import Beliefs
from bsbandit_env.policies.choice import TIE as TIE
from bsbandit_env.policies.choice import best as best
from bsbandit_env.policies.choice import best_open, in_proportion
from bsbandit_env.policies.choice import choose as choose
from bsbandit_env.problems.problem import Problem, ProblemLike
from bsbandit_env.simulation.decoding import Decoder, as_array
from bsbandit_env.support.arrays import Floats, Ints, whole


def shaped(probabilities: Floats, beliefs: Beliefs) -> Floats:
    """A policy's action probabilities, if they have a row for each episode and a column for each arm."""
    if np.asarray(probabilities).shape != beliefs.pulls.shape:
        raise ValueError(f"the policy gave probabilities of shape {np.shape(probabilities)}, not {beliefs.pulls.shape}")
    return probabilities


class Traits(NamedTuple):
    """What a policy declares of itself, so that the harness need not know its class.

    Attributes:
        thread_safe: It keeps nothing between calls and draws only from the `rng` that it is given.
        greedy: It seldom randomises, so it reaches few beliefs and its exact value is quick to sum.
        optimal: It is Bayes-optimal for its own problem.
        reads_solution: It acts on the exact solver's Q-values.
        reads_data: Its actions depend on outcomes, and not on the allocations so far alone.
    """

    thread_safe: bool = False
    greedy: bool = False
    optimal: bool = False
    reads_solution: bool = False
    reads_data: bool = True


class Policy:
    """An allocation rule. A subclass implements `probabilities`, or `act` if it can only draw its actions.

    A subclass declares its `Traits` in its class line, as in `class Mine(Policy, thread_safe=True)`. They are not
    inherited, because a subclass may change what made them true.

    Args:
        problem: A `Problem`, or anything that `Problem.load` takes.
        seed: Seeds `rng`, from which `predict` draws.

    Attributes:
        problem: The problem that it plays, whose priors it believes.
        rng: Its own generator.
        traits: What it declares of itself.

    Example:
        >>> class Optimist(Policy, thread_safe=True):
        ...     def probabilities(self, beliefs):
        ...         return best(beliefs.mean + 2 * beliefs.sd)
        >>> policy = Optimist("trial")
        >>> policy.probabilities(policy.problem.beliefs()).tolist()
        [[1.0, 0.0]]
    """

    traits = Traits()

    def __init_subclass__(cls, **declared: bool) -> None:
        cls.traits = Traits(**declared)

    def __init__(self, problem: ProblemLike, *, seed: int | None = None) -> None:
        self.problem = Problem.load(problem)
        seed = None if seed is None else whole("seed", seed, 0)
        # An env seeded alike draws from default_rng(seed), and the policy must be independent of it.
        self.rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(0x706F6C,)))

    def probabilities(self, beliefs: Beliefs) -> Floats:
        """The chance of each action.

        Args:
            beliefs: What is known of a batch of episodes.

        Returns:
            A row for each episode and a column for each arm.

        Raises:
            NotImplementedError: If the policy can only draw its actions.
        """
        raise NotImplementedError(f"{type(self).__name__} does not state its action probabilities")

    @property
    def states_probabilities(self) -> bool:
        """Whether `evaluate` can sum over its actions: not if a subclass replaced `act` and left `probabilities`."""
        deciding = next(kind for kind in type(self).__mro__ if vars(kind).keys() & {"act", "probabilities"})
        return deciding is not Policy and "probabilities" in vars(deciding)

    @property
    def remark(self) -> str | None:
        """What a reader of a report must know of this very object, and its class would not tell."""
        return None

    def describe(self) -> str:
        """What it does, in words: its remark, or else the first paragraph of its docstring and its settings."""
        if self.remark:
            return self.remark
        summary = inspect.cleandoc(type(self).__doc__ or type(self).__name__).split("\n\n")[0]
        summary = " ".join(summary.replace("`", "").split())
        given = {name: getattr(self, name, None) for name in inspect.signature(type(self)).parameters}
        settings = ", ".join(f"{name} is {value:g}" for name, value in given.items() if isinstance(value, float))
        return f"{summary} Here {settings}." if settings else summary

    def layers(self) -> list["Policy"]:
        """Itself, and the policies that it holds at any depth."""
        found: list[Policy] = [self]
        for one in found:
            found += [inner for inner in vars(one).values() if isinstance(inner, Policy) and inner not in found]
        return found

    @property
    def memory(self) -> "OneStepMemory | None":
        """What states its action probabilities, if they also depend on the belief one pull ago."""
        return None

    def act(self, beliefs: Beliefs, rng: np.random.Generator, state: Any = None) -> tuple[Ints, Any]:
        """Draw an action for each episode.

        Args:
            beliefs: What is known of a batch of episodes.
            rng: The only source of randomness.
            state: What the call before returned; None at the first.

        Returns:
            The actions, and the state to pass back: None, or a tuple of arrays with a row for each episode.
        """
        return choose(shaped(self.probabilities(beliefs), beliefs), rng), None

    def indices(self, beliefs: Beliefs) -> Floats:
        """How it ranks the arms, which decides where every arm that it wants is closed; by default by their means."""
        return beliefs.mean if self.traits.reads_data else np.zeros(beliefs.pulls.shape)

    def allocation(self, beliefs: Beliefs) -> Floats:
        """The chance of each action in a trial that may have closed some arms (`beliefs.closed`).

        The open arms share the closed ones' probabilities in proportion to their own. If they have none, the patient
        goes to the one with the best of `indices`.

        Args:
            beliefs: What is known of a batch of episodes.

        Returns:
            A row for each episode and a column for each arm.

        Raises:
            NotImplementedError: If the policy can only draw its actions.
        """
        return self.among_open(shaped(self.probabilities(beliefs), beliefs), beliefs)

    def among_open(self, probabilities: Floats, beliefs: Beliefs) -> Floats:
        """Its action probabilities, with those of closed arms moved to open ones as `allocation` says."""
        if not beliefs.closed.any():
            return probabilities
        weights = np.where(beliefs.closed, 0.0, probabilities)
        stuck = ~weights.any(axis=1)
        if stuck.any():
            weights[stuck] = best_open(self.indices(beliefs), beliefs.closed)[stuck]
        return in_proportion(weights)

    def allocate(self, beliefs: Beliefs, rng: np.random.Generator, state: Any = None) -> tuple[Ints, Any]:
        """As `act`, but never a closed arm: an action that is closed is drawn again from `allocation`.

        For a policy that does not state its probabilities, it becomes the open arm with the best of `indices`.
        """
        actions, state = self.act(beliefs, rng, state)
        if not beliefs.closed.any():
            return actions, state
        refused = beliefs.closed[np.arange(len(beliefs)), actions]
        if not refused.any():
            return actions, state
        if self.states_probabilities and self.memory is None:
            instead = self.allocation(beliefs)
        else:
            instead = best_open(self.indices(beliefs), beliefs.closed)
        return np.where(refused, choose(instead, rng), actions), state

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> tuple[Ints, Any]:
        """Act on the env's observations, through Stable-Baselines3's interface.

        Args:
            observation: One "belief" or "counts" observation, or a batch of them.
            state: What the call before returned; None at the first.
            episode_start: Ignored, since an observation shows when its episode starts.
            deterministic: Ignored, since a randomised rule without its randomness would be another rule.

        Returns:
            The action, or one for each observation, and the state to pass back.

        Raises:
            ValueError: If the observation was rescaled, or comes from a problem with other outcomes or another horizon.
        """
        given = as_array(observation)
        decoder = Decoder.borrow(self.problem, given)
        actions, state = self.act(decoder(given), self.rng, state)
        if given.ndim > 1:
            return actions, state
        if state is None and self._keeps_nothing:
            decoder.give_back()
        return actions.reshape(()), state

    @cached_property
    def _keeps_nothing(self) -> bool:
        """Whether it is sure to hold no view of the beliefs once it has acted, so that they can be overwritten."""
        return all(part.traits.thread_safe for part in self.layers())


class OneStepMemory(Policy, ABC):
    """A policy that also looks at something of the belief one pull ago. That travels in `predict`'s `state`."""

    @abstractmethod
    def note(self, beliefs: Beliefs) -> Floats:
        """What to remember of each belief: a row for each episode."""

    @abstractmethod
    def given(self, beliefs: Beliefs, now: Floats, before: Floats | None) -> Floats:
        """The action probabilities, from the notes of this belief and the one before (ignored at the first pull)."""

    @property
    def states_probabilities(self) -> bool:
        return True

    @property
    def memory(self) -> "OneStepMemory":
        return self

    def act(self, beliefs: Beliefs, rng: np.random.Generator, state: Any = None) -> tuple[Ints, Any]:
        now = self.note(beliefs)
        return choose(self.given(beliefs, now, recalled(state, now)), rng), (now,)


def recalled(state: Any, now: Floats) -> Floats | None:
    """The first array of a policy's state, which was `now` one pull ago."""
    if state is None:
        return None
    if np.shape(state[0]) != now.shape:
        raise ValueError(f"state is for {len(state[0])} episodes, not {len(now)}; pass back what predict returned")
    return np.asarray(state[0])


def is_number(value: Any) -> bool:
    """Whether a parameter is a real number, which True and False are not."""
    return isinstance(value, Real) and not isinstance(value, bool)


def require_counts(problem: Problem, what: str) -> None:
    """Refuse a problem whose posterior cannot be made from counts of outcomes, on behalf of `what`."""
    if problem.model.by_patient:
        raise ValueError(
            f"{what} rebuilds the posterior from counts of outcomes, which are not enough where the arms change or "
            "the patients differ; use the policy inside it alone"
        )


def require_two_arms(problem: Problem, what: str) -> None:
    """Refuse a problem with more arms, on behalf of `what`."""
    if problem.n_arms != 2:
        raise ValueError(
            f"{what} needs two arms, and this problem has {problem.n_arms}; Optimal and q serve any number"
        )
