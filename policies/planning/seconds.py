"""Roughly what it takes one core to simulate a problem. As in `support.costs`, nothing is ever timed."""

import numpy as np

from bsbandit_env.beliefs.timing import schedule
from bsbandit_env.models.posterior import PosteriorModel
from bsbandit_env.problems.problem import Problem
from bsbandit_env.support import costs


def true_means_seconds(model: PosteriorModel) -> float:
    """One draw of every arm's mean payoff."""
    if model.enumerated:
        return costs.grid_means_seconds(model.row_bytes)
    return costs.path_means_seconds(model.n_arms, model.posterior_seconds)


def pull_seconds(problem: Problem) -> float:
    """One choice of the planner's, and the pull that follows. Thompson sampling takes about as long."""
    model = problem.model
    timing = problem.timing
    window = timing.window if timing else 0
    posteriors = 1.0
    if timing and window and model.posterior_seconds:
        # A reading of the data changes every arm's.
        readings = np.unique(schedule(timing, problem.horizon).readings).size
        posteriors = problem.n_arms * readings / problem.horizon
    if model.enumerated:
        choice = costs.grid_decision_seconds(model.enumerated.outcomes.arms.size, problem.n_arms, window)
    else:
        choice = costs.coarse_decision_seconds(problem.n_arms, window)
    return choice + posteriors * model.posterior_seconds


def episode_seconds(problem: Problem) -> float:
    """One episode under one policy."""
    return true_means_seconds(problem.model) + problem.horizon * pull_seconds(problem)
