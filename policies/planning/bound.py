"""An upper bound on the optimal value: the planner's value, plus the most that any policy can earn beyond it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from bsbandit_env.arrays import Floats, positive, whole
from bsbandit_env.compiled import Threads
from bsbandit_env.envs.core import Episodes, derive_keys
from bsbandit_env.limits import TooLargeError
from bsbandit_env.policies.planning.planner import Planner
from bsbandit_env.policies.planning.relaxation import Relaxation
from bsbandit_env.problem import Problem, ProblemLike
from bsbandit_env.protocols import MEAN, FiniteModel
from bsbandit_env.streams import new_key

_FEWEST = 100  # samples from which a standard error is worth stating
_GRID_TOLERANCE = 1e-5
_MOST_EFFORT = 64


@dataclass(frozen=True)
class Bound:
    #: No policy's expected discounted payoff is higher. It is estimated by sampling, with standard error `se`.
    value: float
    se: float
    #: "information relaxation" or "clairvoyant".
    method: str
    #: The bound less `Planner`'s value, which is known better than either; None under the clairvoyant's method.
    planner_gap: float | None = None
    planner_gap_se: float | None = None
    #: The part of `value` and `planner_gap` that allows for a cut or a grid.
    allowance: float = 0.0


class _Mean(NamedTuple):
    """A mean to estimate. Work is counted, never timed, so that a seed gives the same bound on every machine."""

    draw: Callable[[np.random.Generator, int], Floats]
    #: The samples that one thread takes at a time, that are enough, and that there is time for.
    batch: int
    enough: int
    affordable: float

    def estimate(self, rng: np.random.Generator, effort: float) -> tuple[float, float]:
        count = max(_FEWEST, int(effort * min(self.enough, self.affordable)))
        batches = min(count, 2 * math.ceil(count / max(1, self.batch) / 2))
        with Threads() as threads:
            samples = np.concatenate(threads.run(self.draw, [(own, count // batches) for own in rng.spawn(batches)]))
        return float(samples.mean()), float(samples.std(ddof=1) / math.sqrt(samples.size))


def _batch(problem: Problem) -> int:
    return max(1, min(4096, 2**26 // problem.model.row_bytes))


def _clairvoyant(problem: Problem, rng: np.random.Generator) -> _Mean:
    """The value of always pulling the truly best arm."""
    affordable = 8 / (2e-9 * problem.model.row_bytes)
    # Each arm's known mean is a control variate, weighted by about the chance that the arm is the best.
    pilot = problem.beliefs(max(1, min(_batch(problem), int(affordable / 16)))).sample_means(rng)
    weights = np.bincount(pilot.argmax(axis=1), minlength=problem.n_arms) / len(pilot)

    def draw(rng: np.random.Generator, size: int) -> Floats:
        means = problem.beliefs(size).sample_means(rng)
        luck = ((means - problem.model.prior[:, MEAN]) * weights).sum(axis=1)
        return np.asarray(problem.discounts.sum() * (means.max(axis=1) - luck))

    return _Mean(draw, _batch(problem), 2**21, affordable)


def _regrets(planner: Planner, discounts: Floats, rng: np.random.Generator, size: int) -> Floats:
    episodes, rows, total = Episodes(planner.problem, size, None), np.arange(size), np.zeros(size)
    episodes.seed(derive_keys(new_key(rng), size))
    episodes.restart()
    means = episodes.true_means()
    shortfalls = means.max(axis=1, keepdims=True) - means
    for discount in discounts:
        actions, _ = planner.act(episodes.beliefs, rng)
        total += discount * shortfalls[rows, actions]
        episodes.step(actions)
    return total


def _regret(planner: Planner, discounts: Floats) -> _Mean:
    """The clairvoyant's value less the planner's."""
    problem = planner.problem
    cells = problem.model.row_bytes / 16
    decision = 5e-8 * problem.n_arms + 6e-9 * cells / (1 if planner.rule.sums_skew else problem.n_arms)
    seconds = discounts.size * decision + 5e-8 * cells
    return _Mean(partial(_regrets, planner, discounts), _batch(problem), 2**18, 12 / seconds)


def _lead(planner: Planner, model: FiniteModel, discounts: Floats) -> _Mean:
    """The most that a policy can earn beyond the planner."""
    relaxation = Relaxation(model, discounts, planner.rule)
    return _Mean(relaxation.leads, 2**16 // (model.n_arms * discounts.size), 2**13, 30 / relaxation.seconds)


def upper_bound(problem: ProblemLike, *, seed: int = 0, effort: float = 1.0) -> Bound:
    """An upper bound on the optimal value of a problem of any size, in under a minute on two cores.

    It is the clairvoyant's value where arms are dependent, or too many and too long for anything tighter.

    Args:
        problem: A `Problem`, or anything that `Problem.load` takes.
        seed: The same seed gives the same bound.
        effort: Multiplies the number of samples. Four times the effort halves the standard error.
    """
    problem, effort = Problem.load(problem), positive("effort", effort)
    if effort > _MOST_EFFORT:
        raise TooLargeError(f"effort is {effort:g}, and the limit is {_MOST_EFFORT}; average over seeds instead")
    # The spawn key keeps these episodes apart from those of an env or a comparison with the same seed.
    rng = np.random.default_rng(np.random.SeedSequence(whole("seed", seed, 0), spawn_key=(0x626E64,)))
    clairvoyant = Bound(*_clairvoyant(problem, rng).estimate(rng, effort), "clairvoyant")
    # Discounts this small are lost in rounding, even all together.
    discounts = problem.discounts[problem.discounts > 1e-21 * problem.discounts[0]]
    if not (problem.model.independent and discounts.size):
        return clairvoyant
    planner, model = Planner(problem), problem.model.finite(problem.model.cells_for(_GRID_TOLERANCE))
    parts = _lead(planner, model, discounts), _regret(planner, discounts)
    if min(part.affordable for part in parts) < _FEWEST:
        return clairvoyant
    (lead, lead_se), (regret, regret_se) = (part.estimate(rng, effort) for part in parts)
    # The optimum and the planner's value can each be off by what a cut or a grid costs.
    error = model.cut_error(discounts) + model.discretised * _GRID_TOLERANCE * problem.scale * float(discounts.sum())
    gap = lead + 2 * error
    if gap > regret:
        return clairvoyant
    se = math.hypot(clairvoyant.se, regret_se, lead_se)
    return Bound(clairvoyant.value - regret + gap, se, "information relaxation", gap, lead_se, 2 * error)
