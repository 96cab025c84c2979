"""The exact chance that each arm is best, under a prior on finitely many points."""

import math

from bsbandit_env.models.mixture.kernels import JointStats, likeliest_point, log_weight, relative_weight
from bsbandit_env.support.arrays import Bools, Floats
from bsbandit_env.support.compiled import kernel


@kernel
def add_chances(stats: JointStats, closed: Bools, out: Floats) -> None:
    """Add a multiple of each P_k: the sum of w_p over the points p at which k is the best open arm. Ties share w_p."""
    for row in range(out.shape[0]):
        likeliest = likeliest_point(stats, row)[1]
        for p in range(stats.log_weights.size):
            top = -math.inf
            for arm in range(stats.n_arms):
                if not closed[row, arm]:
                    top = max(top, stats.sign * stats.points[p, arm])
            tied = 0
            for arm in range(stats.n_arms):
                tied += not closed[row, arm] and stats.sign * stats.points[p, arm] == top
            share = relative_weight(log_weight(stats, row, p) - likeliest) / tied
            for arm in range(stats.n_arms):
                if not closed[row, arm] and stats.sign * stats.points[p, arm] == top:
                    out[row, arm] += share
