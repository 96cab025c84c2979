"""A problem after some patients: as beliefs, or as the start of a new problem."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from bsbandit_env.beliefs.batch import Beliefs, admitted
from bsbandit_env.beliefs.calendar import Waiting
from bsbandit_env.beliefs.replay import read_history, timeline_of
from bsbandit_env.distributions.history import Outcomes

if TYPE_CHECKING:
    from bsbandit_env.problems.problem import Problem


def settled_outcomes(problem: "Problem", history: Iterable[Any] | Outcomes) -> Outcomes:
    """The outcomes of a history after which the rest of the problem starts afresh. See `Problem.after`."""
    if problem.change:
        raise ValueError(
            "what is left of arms that change is a mixture over the times of their last changes, which a problem "
            "does not hold; use solve(problem).q(history) or problem.beliefs(history=history)"
        )
    if problem.contexts is not None:
        raise ValueError(
            "where patients differ, the posterior is not a prior that a problem can hold; use "
            "problem.beliefs(history=history, contexts=contexts) or solve(problem).q(history, contexts)"
        )
    if isinstance(history, Outcomes):
        history = zip(*(column.tolist() for column in history), strict=True)
    outcomes, waiting = read_history(history, problem.model, problem.timing)
    made = outcomes.arms.size
    if made >= problem.horizon:
        raise ValueError(f"the history has {made} pulls, so none of the {problem.horizon} is left")
    accrual = problem.accrual
    mid_calendar = accrual and made and (len(accrual.rates) > 1 or accrual.update_every or made % accrual.cohort)
    if mid_calendar or (waiting.arms >= 0).any():
        raise ValueError(
            "under this accrual, what is left depends on the date and on who is still pending, which a problem "
            "does not hold; use solve(problem).q(history) or problem.beliefs(history=history)"
        )
    return outcomes


def beliefs_after(problem: "Problem", size: int, history: Iterable[Any], contexts: Iterable[Any] | None) -> Beliefs:
    """See `Problem.beliefs`."""
    outcomes, waiting = read_history(history, problem.model, problem.timing)
    started = bool(outcomes.arms.size or (waiting.arms >= 0).any())
    if problem.contexts is None and contexts is not None:
        raise ValueError("this problem's patients are all alike; leave out contexts, or give the problem some")
    numbers = None
    if problem.contexts is not None:
        numbers = problem.contexts.numbers(contexts if contexts is not None else [] if started else [0])
    elif not started:
        return Beliefs(problem.model, size, problem.timing)
    counts = np.ones((size, outcomes.arms.size), np.int64)
    waiting = Waiting(*(np.repeat(part, size, axis=0) for part in waiting))  # type: ignore[arg-type]
    outcomes = admitted(problem.model, outcomes)
    if problem.model.by_patient:
        return Beliefs.in_order(problem.model, size, timeline_of(outcomes, waiting, numbers), problem.timing, waiting)
    return Beliefs.having_seen(problem.model, outcomes, counts, problem.timing, waiting)
