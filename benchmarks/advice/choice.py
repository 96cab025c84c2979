"""A rule's chance of giving each arm the next patient, and the arms that it draws for a cohort."""

import inspect
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bsbandit_env.beliefs.batch import Beliefs
from bsbandit_env.benchmarks.advice.setting import Setting
from bsbandit_env.data.patients import Patients
from bsbandit_env.policies import Policy, best, solve
from bsbandit_env.policies.choice import choose
from bsbandit_env.policies.registry import make_policy
from bsbandit_env.problems.problem import Problem
from bsbandit_env.support.arrays import Floats
from bsbandit_env.support.limits import TooLargeError
from bsbandit_env.support.progress import progress

#: Past these the planner answers.
_EXACT_SECONDS = 2.0
_EXACT_GB = 1.0
_LEAST_STRETCH = 1.1  # a longer follow-up is worth trying only if it is this much longer
#: These rules change what the posteriors are told, and here the posteriors have seen the data before the rule does.
_RETELLING = re.compile(r"(?<![:\w])(waiting|ignoring-censoring|sliding-window|discounted)(?![\w.]*:)")


class Allocation(NamedTuple):
    """What a rule gives the next patient.

    Attributes:
        chances: That of each arm.
        method: "exact" or "planner" for the default rule, "policy" for a named one, or why no rule was asked.
        description: What a named rule does, and how far `chances` are approximate.
    """

    chances: Floats
    method: str
    description: str = ""

    def favoured(self, labels: Sequence[str]) -> tuple[str, ...]:
        """The arms that have the highest chance."""
        return tuple(labels[k] for k in np.flatnonzero(best(self.chances[None])[0]).tolist())


def stated_chances(policy: Policy, beliefs: Beliefs, name: str | None) -> Floats:
    """A rule's chance of giving each arm the next patient, in the first episode of some beliefs.

    Raises:
        ValueError: If the rule, which has this name, does not state them.
    """
    try:
        return np.array(policy.allocation(beliefs)[0])
    except NotImplementedError:
        raise ValueError(
            f"the policy {name!r:.80} does not state its chances from the data alone; use one that does, "
            "such as thompson(power=0.5), permuted-blocks or planner"
        ) from None


def draw_arm(chances: Floats, seed: int, number: int) -> int:
    """The arm of the patient with this number. The draw depends on nothing else, so one seed serves every cohort."""
    rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(number,)))
    return int(choose(chances[None], rng)[0])


def _plans_from_first_pull(policy: Policy) -> bool:
    """Whether it must be built again to learn of patients who have no outcome. Any other rule counts them as pulls."""
    return policy.traits.reads_solution or "pending" in inspect.signature(type(policy)).parameters


class Rule:
    """An allocation rule in a trial in progress.

    Args:
        setting: The trial.
        name: As `make_policy` takes it. By default it is the Bayes optimum if that is quick, and else the planner.

    Raises:
        ValueError: If the name is not valid, or is that of a rule which cannot start from a trial's data.
    """

    def __init__(self, setting: Setting, name: str | None) -> None:
        if not isinstance(name, str | None):
            raise ValueError(f"policy is {name!r:.80}; give a name, such as 'thompson(power=0.5)' or 'module:Class'")
        if name and (found := _RETELLING.search(name.lower().replace("_", "-"))):
            raise ValueError(
                f"the policy {name!r:.80} is for simulations: advice counts every patient in full, and the pending "
                f"ones as censored, so name the rule without {found[1]}"
            )
        self._setting = setting
        self._name = name
        self._closed = np.zeros(setting.problem.n_arms, np.bool_)
        self._pending = setting.pending()
        self._policy = self._build(setting.problem, [])

    def close(self, labels: Sequence[str]) -> None:
        """Give these arms no more patients."""
        self._closed[[self._setting.data.labels.index(label) for label in labels]] = True

    def _build(self, problem: Problem, assigned: list[int]) -> Policy:
        pending = [*self._pending, *((arm, None) for arm in assigned)]
        name = "planner" if self._name is None else self._name
        return make_policy(name, problem, control=self._setting.control, pending=pending)

    def _beliefs(self, problem: Problem, assigned: list[int]) -> Beliefs:
        arms, times, censored = self._setting.data.up_to(problem.study.follow_up)
        beliefs = problem.beliefs()
        beliefs.count_earlier(
            np.append(arms, np.array(assigned, np.int64)),
            np.append(times, np.zeros(len(assigned))),
            np.append(censored, np.ones(len(assigned), np.bool_)),
        )
        beliefs.closed[0] = self._closed
        return beliefs

    def allocation(self) -> Allocation:
        """The next patient's chances.

        Raises:
            ValueError: If the rule does not state them.
        """
        setting = self._setting
        if not setting.remaining:
            return Allocation(np.full(len(setting.data.labels), np.nan), "none-left")
        if len(setting.data.labels) == 1:
            return Allocation(np.ones(1), "only-arm")
        if self._name is None and (exact := self._exact()) is not None:
            return Allocation(exact, "exact")
        chances = stated_chances(self._policy, self._beliefs(setting.problem, []), self._name)
        if self._name is None:
            return Allocation(chances, "planner")
        return Allocation(chances, "policy", self._description())

    def _exact(self) -> Floats | None:
        """The solver knows neither the patients who are pending now nor closed arms."""
        problem = self._setting.problem
        if self._pending or self._closed.any() or problem.model.enumerated is None:
            return None
        try:
            solution = solve(problem, max_gb=_EXACT_GB, max_seconds=_EXACT_SECONDS, progress=False)
        except TooLargeError:
            return None
        return np.asarray(best([solution.q()])[0])

    def _description(self) -> str:
        sentences = [self._policy.describe()]
        if not self._policy.states_probabilities:
            sentences.append("Its chances are approximate: as a rule within 0.04, and at worst about 0.09.")
        if self._pending and any(layer.traits.reads_solution for layer in self._policy.layers()):
            sentences.append("It takes pending patients as lost; the planner counts on their news.")
        return " ".join(sentences)

    def assign(self, first: Allocation, count: int, seed: int) -> list[int]:
        """Draw the arms of the next patients. The rule knows whom it has assigned, and sees no new outcome.

        Args:
            first: From `allocation`.
            count: How many patients.
            seed: With a patient's number in the trial it gives that patient's draw, so one seed serves every cohort.
        """
        # A rule that has cohorts of its own gives all of one the same chances.
        is_fixed = first.chances.size == 1 or any(hasattr(layer, "cohort") for layer in self._policy.layers())
        so_far = self._setting.data.outcomes.arms.size
        assigned: list[int] = []
        with progress("Drawing the cohort", count) as advance:
            for number in range(so_far, so_far + count):
                chances = first.chances if is_fixed or not assigned else self._after(assigned)
                assigned.append(draw_arm(chances, seed, number))
                advance(1)
        return assigned

    def _after(self, assigned: list[int]) -> Floats:
        problem = self._setting.problem
        if any(map(_plans_from_first_pull, self._policy.layers())):
            rest = problem.replace(discounts=problem.discounts[len(assigned) :])
            return np.asarray(self._build(rest, assigned).allocation(self._beliefs(rest, assigned))[0])
        # As pulls, the cohort fills a new block even where the earlier patients fit no blocks.
        beliefs = self._beliefs(problem, [])
        beliefs.pulls[0] = np.bincount(assigned, minlength=problem.n_arms)
        beliefs.clock[0] = len(assigned)
        return np.asarray(self._policy.allocation(beliefs)[0])


def other_follow_ups(data: Patients, default: float) -> list[float]:
    """Half the default follow-up, and twice it or as far as the data compare two arms."""
    ends = sorted(data.known_until(k) for k in range(len(data.labels)))
    longer = min(2 * default, ends[-2], float(data.outcomes.times.max()))
    return [default / 2, longer] if longer >= _LEAST_STRETCH * default else [default / 2]
