"""How many episodes a comparison plays by default, and roughly how long each of its stages takes."""

import math
from typing import NamedTuple

from bsbandit_env.benchmarks.harness.reference import bracket_effort
from bsbandit_env.benchmarks.harness.tails import Tails
from bsbandit_env.policies.exact.solution import acting_seconds
from bsbandit_env.policies.planning.effort import Effort
from bsbandit_env.policies.planning.seconds import episode_seconds
from bsbandit_env.problems.problem import Problem
from bsbandit_env.simulation.episodes import Truth, fixed_truth

_MOST_EPISODES = 100_000
_USUAL_WORK = 2_400_000  # pulls times arms
USUAL_POLICIES = 4
# Where the usual number would take longer than the first time, it is cut to as few as 2,000, which tell an error rate
# of 5% to within 1%. Where those would take longer than the second, it is cut further.
_USUAL_SECONDS = 20.0
_ENOUGH_EPISODES = 2_000
_MOST_SECONDS = 60.0
_FEWEST_EPISODES = 100
_CALIBRATING = 12_000  # the fewest trials that the default protocol calibrates a policy on


def usual_episodes(problem: Problem, calibrated: bool) -> int:
    """`default_episodes`, unless the payoffs are skewed."""
    work = problem.horizon * problem.n_arms * max(1, problem.model.points_for(1e-6) // 24)
    seconds = USUAL_POLICIES * episode_seconds(problem)
    usual = min(_USUAL_WORK / work, _USUAL_SECONDS / seconds, _MOST_EPISODES)
    # Calibrating takes several times as many trials, whatever the episodes, so fewer would save little.
    fewest = _ENOUGH_EPISODES if calibrated else _FEWEST_EPISODES
    count = int(max(usual, min(_ENOUGH_EPISODES, _MOST_SECONDS / seconds), fewest))
    unit: int = 10 ** int(math.log10(count))
    return count // unit * unit


def episodes_for(problem: Problem, tails: Tails, calibrated: bool) -> int:
    """`default_episodes`, given the tails of the payoffs."""
    count = usual_episodes(problem, calibrated)
    longer = (min(factor * count, _MOST_EPISODES) for factor in (1, 2, 5, 10))
    return next((episodes for episodes in longer if tails.allow_intervals(episodes)), count)


def default_episodes(problem: Problem, truth: Truth = None, calibrate: bool = True) -> int:
    """The number of episodes that `compare` plays unless it is told.

    Args:
        problem: The problem.
        truth: Its fixed true arms, if any.
        calibrate: Whether tests are calibrated under those.

    Returns:
        100,000 for a short problem. For a larger one, a round number that takes about as long, down to 2,000. Where
        those would take over a minute, as many as fit in one, down to 100, unless tests are calibrated. It is up to
        ten times more if skewed payoffs need that for their intervals.

    Example:
        >>> default_episodes(Problem.named("trial")), default_episodes(Problem.named("bernoulli", 5000))
        (100000, 2000)
    """
    return episodes_for(problem, Tails(problem, fixed_truth(problem, truth)), calibrate and truth is not None)


class Stages(NamedTuple):
    """The estimated seconds of a comparison's stages, by which its progress is shared out.

    Attributes:
        solving: To find the optimum.
        bounding: To bracket it, where the solver does not reach.
        calibrating: To set the bounds of the tests, under fixed true arms.
        playing: To play the episodes.
    """

    solving: float
    bounding: float
    calibrating: float
    playing: float

    @classmethod
    def of(
        cls, problem: Problem, episodes: int, policies: int, *, gaps: bool, fixed: bool, calibrate: bool
    ) -> "Stages":
        """Those of so many episodes and policies, with or without gaps, fixed true arms and calibration."""
        each = policies * episode_seconds(problem)
        if fixed:
            # Each episode is played under the null too.
            calibrating = each * max(3 * episodes, _CALIBRATING) if calibrate else 0.0
            return cls(0.0, 0.0, calibrating, 2 * each * episodes)
        solving = acting_seconds(problem) if gaps else 0.0
        bounding = Effort(problem, bracket_effort(episodes)).seconds if solving is None else 0.0
        return cls(solving or 0.0, bounding, 0.0, each * episodes)
