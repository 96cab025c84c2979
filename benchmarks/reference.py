"""What gaps are measured against."""

import numpy as np

from bsbandit_env.arrays import Floats, Ints
from bsbandit_env.beliefs import Beliefs
from bsbandit_env.compiled import kernel
from bsbandit_env.limits import TooLargeError
from bsbandit_env.policies.base import TIE
from bsbandit_env.policies.exact.solution import solve_to_act
from bsbandit_env.problem import Problem


@kernel
def _losses(q: Floats, actions: Ints, out: Floats) -> None:
    for row in range(actions.size):
        top = q[row, 0]
        for arm in range(1, q.shape[1]):
            top = max(top, q[row, arm])
        loss = top - q[row, actions[row]]
        out[row] = loss if loss > TIE * abs(top) else 0.0


class Optimum:
    """The exact optimum. A policy's gap is the expected sum of V(s) - Q(s, action) along its episodes."""

    def __init__(self, problem: Problem) -> None:
        self.solution = solve_to_act(problem)
        self.value, self.error = self.solution.value, self.solution.error

    def losses(self, beliefs: Beliefs, actions: Ints) -> Floats:
        out = np.empty(actions.size)
        _losses(self.solution.q_values(beliefs), actions, out)
        return out


def reference_for(problem: Problem) -> Optimum | None:
    """The optimum, or None where the solver does not reach."""
    try:
        return Optimum(problem)
    except TooLargeError:
        return None
