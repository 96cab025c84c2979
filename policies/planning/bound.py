"""An upper bound on the optimal value: the planner's value, plus the most that any policy can earn beyond it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from bsbandit_env.models.changing.model import changing_model
from bsbandit_env.models.finite import FiniteModel
from bsbandit_env.models.posterior import MEAN, NEWS
from bsbandit_env.policies.planning.clairvoyant import BestMean, best_mean, best_mean_by_context
from bsbandit_env.policies.planning.delayed_relaxation import DelayedRelaxation
from bsbandit_env.policies.planning.effort import GRID_TOLERANCE, Effort, Quota, unchanging
from bsbandit_env.policies.planning.full_feedback import begun, full_feedback
from bsbandit_env.policies.planning.horizons import paying
from bsbandit_env.policies.planning.planner import Planner
from bsbandit_env.policies.planning.relaxation import Relaxation
from bsbandit_env.policies.planning.sampling import Estimate, batch_size, draw_samples
from bsbandit_env.problems.problem import Problem, ProblemLike
from bsbandit_env.support import progress as bars
from bsbandit_env.support.arrays import Floats, positive, whole
from bsbandit_env.support.limits import TooLargeError
from bsbandit_env.support.streams import Key, new_key

_RELAXED = "information relaxation"
_MOST_EFFORT = 64
_PATH_PULLS = 2**20  # pulls of all arms' paths that a thread holds at a time


@dataclass(frozen=True)
class Bound:
    """An upper bound on a problem's optimal value. Get one from `upper_bound`.

    Attributes:
        value: No policy's expected discounted payoff is higher. It is estimated by sampling.
        se: The standard error of `value`.
        method: "information relaxation"; "full feedback", for arms that change; or "clairvoyant" for the value of
            always pulling the truly best arm.
        planner_gap: The bound less the value of `Planner`, which is known better than either. None under the
            clairvoyant's method, and under accrual where a time too rare to simulate holds much of an arm's variance.
        planner_gap_se: Its standard error.
        allowance: The part of `value` and `planner_gap` that allows for a cut support, a continuous arm's grid or the
            merged components of arms that change.
    """

    value: float
    se: float
    method: str
    planner_gap: float | None = None
    planner_gap_se: float | None = None
    allowance: float = 0.0


def _regrets(planner: Planner, key: Key, size: int) -> Floats:
    """The clairvoyant's value less the planner's, in each of the episodes that `key` selects."""
    episodes = begun(planner.problem, key, size)
    means = episodes.true_means()
    losses = means.max(axis=1, keepdims=True) - means
    rng = np.random.default_rng(key)
    regrets = np.zeros(size)
    for discount in paying(planner.problem.discounts):
        actions, _ = planner.act(episodes.beliefs, rng)
        regrets += discount * losses[np.arange(size), actions]
        episodes.step(actions)
    return regrets


def _allowance(problem: Problem, model: FiniteModel, best: BestMean) -> float:
    """What working on a cut support or a grid can hide. The optimum and the planner's value can each be off by half.

    A grid is charged its tolerance, and of the worth of all news, the share of a first pull's news that it loses.
    """
    error = model.cut_error(paying(problem.discounts))
    if model.discretised:
        true = problem.model.prior
        lost = np.abs(true[:, NEWS] - model.prior[:, NEWS]) / np.maximum(true[:, NEWS], 1e-300)
        worth = best.value - true[:, MEAN].max()
        error += problem.discounts.sum() * (GRID_TOLERANCE * problem.scale + min(lost.max(), 1.0) * worth)
    return float(2 * error)


class _Estimator:
    """The means that make up a problem's bound."""

    def __init__(self, problem: Problem, rng: np.random.Generator, effort: Effort, work: bars.Work) -> None:
        self.problem = problem
        self.rng = rng
        self.effort = effort
        self.work = work
        self.discounts = paying(problem.discounts)
        self.total = float(problem.discounts.sum())
        #: What the arm that is best beforehand earns. The optimum is no lower.
        self.blind = self.total * float(problem.model.prior[:, MEAN].max())
        self.best = self._best_mean()
        self.clairvoyant = Bound(self.total * self.best.value, self.total * self.best.se, "clairvoyant")

    def _sample(self, draw: Callable[[np.random.Generator, int], Floats], quota: Quota, batch: int) -> Floats:
        with self.work.part(quota.seconds):
            return draw_samples(draw, quota.samples, min(batch, quota.batch), self.rng)

    def _best_mean(self) -> BestMean:
        problem = self.problem
        quota = self.effort.best
        if quota is None:
            assert problem.arms.mixture is not None
            points, weights = problem.arms.mixture
            return BestMean(float(weights @ (problem.study.sign * points).max(axis=1)), 0.0, False)
        with self.work.part(quota.seconds):
            if problem.contexts is not None:
                return best_mean_by_context(problem, quota.samples, self.rng)
            return best_mean(unchanging(problem), quota.samples, self.rng)

    def _regrets(self, planners: list[Planner]) -> Floats:
        """Samples of each planner's regret, on the same true arms and outcomes."""

        def draw(rng: np.random.Generator, size: int) -> Floats:
            key = new_key(rng)
            return np.column_stack([_regrets(planner, key, size) for planner in planners])

        assert self.effort.regrets is not None
        return self._sample(draw, self.effort.regrets, batch_size(self.problem.model))

    def _relaxed(self, model: FiniteModel, planner: Planner, quota: Quota) -> tuple[Estimate, Estimate]:
        """With immediate outcomes: the prophet's pay, and its lead over the planner's."""
        relaxation = Relaxation(model, self.discounts)

        def draw(rng: np.random.Generator, size: int) -> Floats:
            prophet, own, weights = relaxation.pays(planner, rng, size)
            return np.column_stack([self.blind + weights * (prophet - self.blind), weights * (prophet - own)])

        batch = min(batch_size(model), _PATH_PULLS // (model.n_arms * self.discounts.size))
        samples = self._sample(draw, quota, batch)
        lead = Estimate.of(samples[:, 1])
        # The prophet may lead in no sample, and yet in one episode of as many, by up to all that learning is worth.
        unseen = (self.clairvoyant.value - self.blind + self.clairvoyant.se) / len(samples)
        return Estimate.of(samples[:, 0]), Estimate(max(lead.value, 0.0), math.hypot(lead.se, unseen))

    def _relaxed_under_delay(self, model: FiniteModel) -> Estimate | None:
        """The pay of a prophet who must wait for outcomes too; None where he cannot serve or would be too slow."""
        timing = self.problem.timing
        quota = self.effort.delayed
        if timing is None or quota is None:
            return None
        relaxation = DelayedRelaxation(model, self.discounts, timing, self.rng)
        batch = _PATH_PULLS // (64 * self.discounts.size)
        pays, weights = self._sample(lambda rng, size: np.column_stack(relaxation.pays(rng, size)), quota, batch).T
        # The pays vary far less than they are large, so dividing by the weights' own sum removes most of the noise.
        mean = float(np.average(pays, weights=weights))
        return Estimate(mean, Estimate.of(weights * (pays - mean)).se)

    def _under_change(self, quota: Quota) -> Bound:
        """The value of a player who sees every patient on every arm."""
        problem = self.problem
        model = changing_model(problem.model)
        planner = Planner(problem)

        def draw(rng: np.random.Generator, size: int) -> Floats:
            return full_feedback(planner, new_key(rng), size)

        samples = self._sample(draw, quota, max(1, 4 * batch_size(model) // problem.n_arms))
        value, lead = map(Estimate.of, samples.T)
        allowance = self.total * model.merging_error
        bound = max(value.value, self.blind) + allowance
        return Bound(bound, value.se, "full feedback", max(lead.value, 0.0) + allowance, lead.se, allowance)

    def bound(self) -> Bound:
        """The lowest bound that there is time for."""
        problem = self.problem
        if self.effort.full_feedback and not self.best.missed_tail:
            return self._under_change(self.effort.full_feedback)
        immediate = self.effort.immediate
        model = self.effort.model
        if model is None or self.effort.relaxed is None:
            return self.clairvoyant
        planners = [Planner(one) for one in dict.fromkeys([immediate, problem])]
        prophet, lead = self._relaxed(model, planners[0], self.effort.relaxed)
        allowance = _allowance(immediate, model, self.best)
        gap = lead.value + allowance
        if self.best.missed_tail:
            # Simulated regret would miss the tail too. The prophet's paths do not.
            direct = Bound(max(prophet.value + allowance, self.blind), prophet.se, _RELAXED, allowance=allowance)
            if direct.value - direct.se > self.clairvoyant.value:
                return self.clairvoyant
            return direct if problem.accrual else replace(direct, planner_gap=gap, planner_gap_se=lead.se)
        regrets = self._regrets(planners)
        regret = Estimate.of(regrets[:, 0])
        delay = Estimate.of(regrets[:, -1] - regrets[:, 0])
        value = max(self.clairvoyant.value - regret.value + gap, self.blind)
        se = math.hypot(self.clairvoyant.se, regret.se, lead.se)
        found = Bound(value, se, _RELAXED, max(gap + delay.value, 0.0), math.hypot(lead.se, delay.se), allowance)
        if gap > regret.value:
            found = self.clairvoyant
        waiting = self._relaxed_under_delay(model)
        if waiting is None or waiting.value + waiting.se + allowance > found.value:
            return found
        value = max(waiting.value + allowance, self.blind)
        regret = Estimate.of(regrets[:, -1])
        gap = max(value - (self.clairvoyant.value - regret.value), 0.0)
        return Bound(
            value, waiting.se, _RELAXED, gap, math.hypot(waiting.se, self.clairvoyant.se, regret.se), allowance
        )


def upper_bound(problem: ProblemLike, *, seed: int = 0, effort: float = 1.0, progress: bool = True) -> Bound:
    """An upper bound on the optimal value of a problem of any size, with or without accrual.

    It takes a second or two for a hundred pulls, and about a minute at most. It is the clairvoyant's value
    where arms are dependent or patients differ, and where there are too many arms and pulls for anything tighter.

    Args:
        problem: A `Problem`, or anything that `Problem.load` takes.
        seed: The same seed gives the same bound, on any number of cores.
        effort: Multiplies the number of samples. Four times the effort halves the standard errors.
        progress: Whether long work shows a progress bar.

    Returns:
        The bound, and how far below it `Planner` is.

    Raises:
        TooLargeError: If `effort` is above 64.

    Example:
        >>> bound = upper_bound("trial", effort=0.05)
        >>> bound.method, bound.planner_gap < 0.005 * bound.value
        ('information relaxation', True)
    """
    problem = Problem.load(problem)
    effort = positive("effort", effort)
    if effort > _MOST_EFFORT:
        raise TooLargeError(f"effort is {effort:g}, and the limit is {_MOST_EFFORT}; average over seeds instead")
    # The spawn key keeps these episodes apart from those of an env or a comparison with the same seed.
    rng = np.random.default_rng(np.random.SeedSequence(whole("seed", seed, 0), spawn_key=(0x626E64,)))
    planned = Effort(problem, effort)
    with bars.progress("Bounding the optimum", planned.seconds, progress) as work:
        return _Estimator(problem, rng, planned, work).bound()
