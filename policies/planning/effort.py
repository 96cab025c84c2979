"""Which means make up a problem's bound, and how many samples each gets."""

from typing import NamedTuple

import numpy as np

from bsbandit_env.models.changing.model import changing_model
from bsbandit_env.models.finite import FiniteModel
from bsbandit_env.models.posterior import SD, PosteriorModel
from bsbandit_env.policies.planning import delayed_relaxation, full_feedback
from bsbandit_env.policies.planning.clairvoyant import context_truth_seconds
from bsbandit_env.policies.planning.horizons import paying
from bsbandit_env.policies.planning.relaxation import sample_seconds
from bsbandit_env.policies.planning.sampling import FEWEST
from bsbandit_env.policies.planning.seconds import pull_seconds, true_means_seconds
from bsbandit_env.problems.problem import Problem
from bsbandit_env.support import costs

GRID_TOLERANCE = 1e-5
# Each mean gets about a second of one core. If that is too little for 1,000 samples, it gets up to 24.
_USUAL_SECONDS = 1.0
_MOST_SECONDS = 24.0
_ENOUGH = 1000
_MOST_SAMPLES = 2**19
_BATCH_SECONDS = 2.0  # progress is reported between batches


class Quota(NamedTuple):
    """The sampling of one mean.

    Attributes:
        samples: About how many samples to draw.
        seconds: Roughly what they take.
        batch: The most to draw at a time, as far as time goes.
    """

    samples: float
    seconds: float
    batch: int


def unchanging(problem: Problem) -> PosteriorModel:
    """The model of the arms that any one patient meets. However often an arm is drawn afresh, it is from its prior."""
    return changing_model(problem.model).unchanging if problem.change else problem.model


class Effort:
    """The quota of each mean; None for one that does not apply to the problem, or would be too slow.

    Args:
        problem: The problem.
        effort: Multiplies every count.

    Attributes:
        immediate: The problem without its accrual.
        model: The grid on which the prophets play, if any does.
        best: For the mean of the truly best arm. It is None for a joint prior, which needs no sample.
        full_feedback: For the player who sees every arm, where arms change.
        relaxed: For the prophet who sees each outcome at once.
        regrets: For the planner's episodes.
        delayed: For the prophet who waits for outcomes.
    """

    def __init__(self, problem: Problem, effort: float) -> None:
        self._effort = effort
        self._discounts = paying(problem.discounts)
        self.immediate = problem
        self.model: FiniteModel | None = None
        self.best: Quota | None = None
        self.full_feedback: Quota | None = None
        self.relaxed: Quota | None = None
        self.regrets: Quota | None = None
        self.delayed: Quota | None = None
        if problem.contexts is not None:
            self.best = self._quota(context_truth_seconds(problem))
        elif problem.arms.mixture is None:
            self.best = self._quota(2 * true_means_seconds(unchanging(problem)))
        if problem.model.independent and self._discounts.size:
            (self._plan_for_change if problem.change else self._plan_prophets)(problem)

    @property
    def seconds(self) -> float:
        """Roughly what all the means take."""
        quotas = (self.best, self.full_feedback, self.relaxed, self.regrets, self.delayed)
        return sum(quota.seconds for quota in quotas if quota)

    def _quota(self, each: float, repeats: int = 1) -> Quota:
        """For samples that take `each` seconds, and are played so many times."""
        count = max(_USUAL_SECONDS / each, min(_ENOUGH, _MOST_SECONDS / each))
        count = self._effort * min(count, _MOST_SAMPLES)
        batch_seconds = max(_BATCH_SECONDS, 8 * self._discounts.size * costs.BATCH_PULL_SECONDS)
        return Quota(count, max(count, FEWEST) * each * repeats, int(np.ceil(batch_seconds / each)))

    def _plan_for_change(self, problem: Problem) -> None:
        each = full_feedback.sample_seconds(problem)
        calls = (problem.n_arms + 3) * self._discounts.size * costs.BATCH_PULL_SECONDS
        if not changing_model(problem.model).grid.discretised and FEWEST * each + calls <= _MOST_SECONDS:
            self.full_feedback = self._quota(each)

    def _plan_prophets(self, problem: Problem) -> None:
        pulls = self._discounts.size
        # More information never hurts, so a bound with immediate outcomes holds under any accrual.
        self.immediate = problem.replace(accrual=None) if problem.accrual else problem
        model = self.immediate.model.finite(self.immediate.model.points_for(GRID_TOLERANCE))
        each = sample_seconds(model, self._discounts)
        if FEWEST * each + pulls * costs.BATCH_PULL_SECONDS > _MOST_SECONDS:
            return
        self.model = model
        self.relaxed = self._quota(each)
        episode = true_means_seconds(problem.model) + pulls * pull_seconds(problem)
        self.regrets = self._quota(episode, 2 if problem.accrual else 1)
        if problem.timing is None or model.n_arms != 2 or model.discretised or not model.prior[:, SD].any():
            return
        each = costs.delayed_path_seconds(model.outcomes.arms.size, pulls)
        least = (FEWEST + delayed_relaxation.pilot_size(pulls)) * each
        if pulls <= delayed_relaxation.MOST_PULLS and least <= _MOST_SECONDS:
            self.delayed = self._quota(each)
