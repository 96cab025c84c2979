"""The Bayes optimum of a problem."""

import threading
from collections.abc import Iterable
from functools import lru_cache, partial
from typing import Any

import numpy as np

from bsbandit_env.beliefs.batch import Beliefs, pick_history
from bsbandit_env.beliefs.calendar import Waiting
from bsbandit_env.beliefs.replay import read_history
from bsbandit_env.distributions.history import Outcomes, Pull, as_outcomes
from bsbandit_env.models.finite import FiniteModel
from bsbandit_env.policies.base import TIE, require_two_arms
from bsbandit_env.policies.exact.break_even import BreakEven, find_break_even
from bsbandit_env.policies.exact.budget import (
    MAX_GB,
    MAX_SECONDS,
    Budget,
    finite_model,
    paying_discounts,
    require_summable,
)
from bsbandit_env.policies.exact.contexts import optimum_of
from bsbandit_env.policies.exact.refinement import refined
from bsbandit_env.policies.exact.solver import Solver, Tables
from bsbandit_env.policies.exact.staggered.course import Pattern
from bsbandit_env.problems.problem import Problem, ProblemLike
from bsbandit_env.support.arrays import Floats, Ints, flags, whole
from bsbandit_env.support.compiled import inline, kernel, natural
from bsbandit_env.support.limits import TooLargeError
from bsbandit_env.support.progress import progress


@inline
def _loss(q: Floats, row: int, arm: int) -> float:
    """max(q) - q in a row, and 0 where only rounding tells the two apart."""
    top = q[row, 0]
    for other in range(1, q.shape[1]):
        top = max(top, q[row, other])
    loss = top - q[row, arm]
    return float(loss) if loss > TIE * abs(top) else 0.0


@kernel
def _fill_losses(q: Floats, out: Floats) -> None:
    for row in range(q.shape[0]):
        for arm in range(q.shape[1]):
            out[row, arm] = _loss(q, row, arm)


@kernel
def _fill_own_losses(q: Floats, actions: Ints, out: Floats) -> None:
    for row in range(q.shape[0]):
        out[row] = _loss(q, row, natural(actions[row]))


def losses_of(q: Floats) -> Floats:
    """V - Q for every action, from a row of Q-values for each episode. It is 0 for each optimal action."""
    out = np.empty(q.shape)
    _fill_losses(q, out)
    return out


def own_losses(q: Floats, actions: Ints) -> Floats:
    """As `losses_of`, for one valid action in each episode."""
    out = np.empty(len(q))
    _fill_own_losses(q, actions, out)
    return out


class Solution:
    """The optimal value and Q-values of a problem. Make one with `solve`.

    Attributes:
        problem: The problem.
        value: The optimal expected discounted payoff.
        error: A conservative estimate of what a cut or a grid cost `value` and `delta`; 0 where only rounding is left.
    """

    def __init__(self, problem: Problem, budget: Budget, for_acting: bool, progress: bool) -> None:
        require_summable(problem)
        self.problem = problem
        self._solver = Solver(problem, budget)
        if problem.accrual and not self._solver.staggered:
            # No one is ever awaited, so the calendar changes no value.
            self._solver = Solver(problem.replace(accrual=None), budget)
        self._progress = progress
        self._discounts = paying_discounts(problem)
        self._lock = threading.Lock()
        self._break_evens: dict[tuple[int, bool], BreakEven] = {}
        self._tables, self.error, self._points = refined(self._solver, for_acting, progress)
        self._solve_rest = lru_cache(maxsize=4096)(partial(_solve_rest, self._solver, self._points))
        self.value = float(self._tables.first.max()) if problem.contexts is None else optimum_of(problem, self._tables)

    def __reduce__(self) -> tuple[Any, ...]:
        # The tables are quicker to recompute than to send.
        return _solution, (self.problem, self._solver.budget, self._tables.for_acting, False)

    def __repr__(self) -> str:
        return f"Solution(value={self.value:.10g}, error={self.error:.2g})"

    @property
    def model(self) -> FiniteModel:
        """The finite model that was solved."""
        return self._tables.model

    def tabulate(self) -> Tables:
        """Build, once, the tables from which `q_values` reads."""
        with self._lock:
            if not self._tables.for_acting:
                with progress("Solving", 1, self._progress) as work, work.part(1):
                    self._tables = self._solver.sweep(self.model, True)
        return self._tables

    @property
    def delta(self) -> float:
        """Q(arm 0) - Q(arm 1) at the first pull. It needs two arms."""
        require_two_arms(self.problem, "Delta")
        return float(self._tables.first[0] - self._tables.first[1])

    def q(self, history: Iterable[Any] = (), contexts: Iterable[Any] | None = None) -> Floats:
        """For each arm, the expected payoff of the pulls still to be made, if it is pulled next and the rest are best.

        Discounts keep their places: pull t counts `discounts[t]`.

        Args:
            history: A list of `Pull(arm, time, censored)`. Under accrual, only what the data show by now is used, and
                an env's `history`, with its pending patients, will do too.
            contexts: Where patients differ, as for `Problem.beliefs`. With neither argument, the first patient's
                Q-values are averaged over the contexts, so the best of them may be below `value`.

        Raises:
            ValueError: If the history is longer than the horizon, or the prior rules it out.
        """
        problem = self.problem
        if problem.change:
            beliefs = problem.beliefs(history=history)
            return np.array(self._tables.q(beliefs)[0] if beliefs.clock[0] else self._tables.first)
        if problem.contexts is not None or contexts is not None:
            beliefs = problem.beliefs(history=history, contexts=contexts)
            return np.array(self._tables.first if contexts is None else self._tables.q(beliefs)[0])
        outcomes, waiting = read_history(history, problem.model, problem.timing)
        made = outcomes.arms.size + np.count_nonzero(waiting.arms >= 0)
        if not made:
            return np.array(self._tables.first)
        outcomes = outcomes._replace(times=problem.model.admit(outcomes, 0.0))
        if made == problem.horizon:
            return np.zeros(problem.n_arms)
        tabulated = self._tables.for_acting or (made == 1 and not self._solver.by_likelihood)
        if tabulated and (not outcomes.arms.size or self.model.holds(outcomes)):
            counts = np.ones((1, outcomes.arms.size), np.int64)
            beliefs = Beliefs.having_seen(self.model, outcomes, counts, problem.timing, waiting)
            return np.asarray(self._read(self._tables, beliefs)[0])
        return self._off_the_tables(outcomes, waiting, 0)

    def q_values(self, beliefs: Beliefs) -> Floats:
        """`q` for a batch of beliefs about this problem. Continuous times are rounded to the solver's grid."""
        return self._read(self.tabulate(), beliefs)

    def losses(self, beliefs: Beliefs) -> Floats:
        """V - Q for each episode and action: what the action gives up. It is 0 for each optimal one."""
        return losses_of(self.q_values(beliefs))

    def _read(self, tables: Tables, beliefs: Beliefs) -> Floats:
        if self.problem.model.by_patient:
            return tables.q(beliefs)
        model = self.model
        same_stats = beliefs.model is model or model.matches(beliefs.model)
        if same_stats and (model.reach == np.inf or (beliefs.model is model and not self._solver.staggered)):
            q = tables.q(beliefs)
        else:
            q = self._read_within_reach(tables, beliefs)
        if np.isnan(q.sum()):
            outcomes, counts = beliefs.final()
            waiting = beliefs.waiting()
            for row in np.flatnonzero(np.isnan(q[:, 0])).tolist():
                q[row] = self._off_the_tables(pick_history(outcomes, counts, row), waiting, row)
        return q

    def _read_within_reach(self, tables: Tables, beliefs: Beliefs) -> Floats:
        """For beliefs under another table of the same priors. NaN where a patient has passed the solver's cut."""
        reach = self.model.reach
        outcomes, counts = beliefs.final()
        waiting = beliefs.waiting()
        far = ((counts > 0) & (outcomes.times > reach)).any(axis=1) | (waiting.ages > reach).any(axis=1)
        outcomes = outcomes._replace(times=np.minimum(outcomes.times, reach))
        waiting = waiting._replace(ages=np.minimum(waiting.ages, reach))
        q = tables.q(Beliefs.having_seen(self.model, outcomes, counts, beliefs.timing, waiting))
        q[far] = np.nan
        last = beliefs.clock + 1 >= self._discounts.size
        q[last] = np.append(self.problem.discounts, 0.0)[beliefs.clock[last], None] * beliefs.mean[last]
        return q

    def _off_the_tables(self, final: Outcomes, waiting: Waiting, row: int) -> Floats:
        """Q-values by solving what is left of the problem, after these outcomes and with a row's awaited patients."""
        pulls = list(zip(*(column.tolist() for column in final), strict=True))
        backs = np.flatnonzero(waiting.arms[row] >= 0)[::-1].tolist()
        made = len(pulls) + len(backs)
        awaited = []
        for back in backs:
            arm = int(waiting.arms[row, back])
            if waiting.ages[row, back] > self.model.reach:
                # Nothing more is learnt past the cut.
                pulls.append((arm, float(waiting.ages[row, back]), True))
            else:
                awaited.append((made - 1 - back, arm))
        return self._solve_rest(tuple(sorted(pulls)), tuple(awaited)).copy()

    def break_even(self, arm: int, censored: bool = False, history: Iterable[Any] = ()) -> BreakEven:
        """How good an arm's next observation must be for the arm to keep its advantage, or to stay the best.

        Args:
            arm: 0 or 1.
            censored: Whether that observation is a censoring.
            history: The pulls made before it.

        Raises:
            ValueError: Unless there are two arms and two pulls left, and each outcome is seen before the next pull.
                A mixture has none.
        """
        require_two_arms(self.problem, "a break-even")
        if self.problem.contexts is not None:
            raise ValueError(
                "where patients differ, the next one's context decides too, so there is no break-even; use q"
            )
        if self._solver.staggered:
            raise ValueError("under accrual a pull shows nothing final before the next, so it has no break-even; use q")
        if self.problem.arms.components:
            raise ValueError("in a mixture a better outcome can point to a worse prior, so it has no break-even; use q")
        outcomes = as_outcomes(history, self.problem.n_arms)
        left = self.problem.horizon - outcomes.arms.size
        if left < 2:
            raise ValueError(f"a break-even needs two pulls left, and there are {max(left, 0)}")
        if outcomes.arms.size:
            rest = Solution(self._solver.problem.after(outcomes), self._solver.budget, False, self._progress)
            return rest.break_even(arm, censored)
        key = whole("arm", arm, 0, 1), bool(flags(censored, 1)[0])
        if key not in self._break_evens:
            with progress("Finding the break-even", 1, self._progress) as work, work.part(1):
                self._break_evens[key] = self._find_break_even(*key)
        return self._break_evens[key]

    def break_evens(self) -> dict[tuple[int, bool], BreakEven]:
        """The first pull's, by arm and flag, for each kind of observation that can be made. Empty if there are none."""
        problem = self.problem
        if problem.n_arms != 2 or problem.horizon < 2 or self._solver.by_likelihood or problem.contexts is not None:
            return {}
        possible = []
        for arm, study in enumerate(problem.study.by_arm):
            kinds = (False, True) if study.censoring or problem.follow_up else (False,)
            possible += [(arm, censored) for censored in kinds if problem.model.candidates(arm, censored).times.size]
        fresh = [key for key in possible if key not in self._break_evens]
        with progress("Finding the break-evens", len(fresh), self._progress) as work:
            for key in fresh:
                with work.part(1):
                    self._break_evens[key] = self._find_break_even(*key)
        return {key: self._break_evens[key] for key in possible}

    def _find_break_even(self, arm: int, censored: bool) -> BreakEven:
        problem = self._solver.problem
        points = self._points
        if points is None:
            return find_break_even(problem, self.q, arm, censored)
        # In continuous time each of some thirty tries is a solve, so a slow one is made on half the points.
        coarser = 2 if self._solver.cost(self.model, max(self._discounts.size - 1, 1))[1] > 0.05 else 1

        def q(history: list[Pull]) -> Floats:
            return _solve_rest(self._solver, points // coarser, tuple(history), ()) if history else self.q()

        return find_break_even(problem, q, arm, censored, self.error * coarser**2)


def _solve_rest(solver: Solver, points: int | None, final: tuple[Any, ...], awaited: Pattern) -> Floats:
    """The Q-values after some final outcomes. Continuous arms are put on one grid of so many `points`."""
    problem = solver.problem
    if solver.staggered:
        made = len(final) + len(awaited)
        if made >= paying_discounts(problem).size:
            return np.zeros(problem.n_arms)
        # The calendar goes on, so the problem keeps its length and is solved from this patient.
        rest = problem.replace(arms=problem.arms.after(as_outcomes(final, problem.n_arms)))
        solver = Solver(rest, solver.budget, made, awaited)
    else:
        solver = Solver(problem.after(final), solver.budget)
    points = points or solver.budget.points(solver.problem, solver.cost)
    q = solver.sweep(solver.problem.model.finite(points)).first
    if not np.isfinite(q).all():
        raise ValueError("the prior rules out that these patients are still pending; check their times")
    return q


class _Recent:
    """The solutions whose tables were built last, so that policies and scores of equal problems share them.

    It holds the latest whatever its size, and earlier ones up to 256 MB in all.
    """

    _BYTES = 2**28

    def __init__(self) -> None:
        self._solutions: dict[tuple[Problem, Budget], Solution] = {}
        self._lock = threading.RLock()

    def find(self, problem: Problem, budget: Budget) -> Solution | None:
        return self._solutions.get((problem, budget))

    def for_acting(self, problem: Problem, budget: Budget, progress: bool) -> Solution:
        with self._lock:
            solution = self._solutions.pop((problem, budget), None)
            while (
                sum(one.tabulate().nbytes for one in self._solutions.values()) > self._BYTES
                or len(self._solutions) > 16
            ):
                del self._solutions[next(iter(self._solutions))]
            self._solutions[problem, budget] = solution or Solution(problem, budget, True, progress)
            return self._solutions[problem, budget]


_RECENT = _Recent()


def _solution(problem: Problem, budget: Budget, for_acting: bool, progress: bool) -> Solution:
    if for_acting:
        return _RECENT.for_acting(problem, budget, progress)
    return _RECENT.find(problem, budget) or Solution(problem, budget, False, progress)


def solve(
    problem: ProblemLike,
    *,
    tolerance: float | None = None,
    max_gb: float = MAX_GB,
    max_seconds: float = MAX_SECONDS,
    progress: bool = True,
) -> Solution:
    """Find the Bayes optimum of a problem, by backward induction over every state that can be reached.

    Args:
        problem: A `Problem`, or anything that `Problem.load` takes.
        tolerance: The largest `error` to accept where a support must be cut or put on a grid. By default it is as small
            as about a second of work allows, and about 1e-5 of the value at worst.
        max_gb: Work that is estimated to need more memory is refused.
        max_seconds: The same for time on two cores.
        progress: Whether long work shows a progress bar.

    Returns:
        The optimal value, with the Q-values and the break-evens.

    Raises:
        TooLargeError: If the work is past the limits; or if patients can be pending, and either arrive at random or
            have continuous lifetimes; or if arms that change or patients who differ have accrual or continuous
            lifetimes; or if contexts are linear.

    Example:
        >>> solution = solve(Problem.named("trial", horizon=5))
        >>> round(solution.value, 4), round(solution.delta, 4)
        (13.5748, 0.0554)
    """
    return _solution(Problem.load(problem), Budget(tolerance, max_gb, max_seconds), False, progress)


def solve_to_act(problem: Problem) -> Solution:
    """A solution with its tables built. Policies of equal problems share one."""
    return _solution(problem, Budget(), True, True)


def acting_seconds(problem: Problem) -> float | None:
    """Roughly what `solve_to_act` will take; None if it will refuse the problem."""
    try:
        require_summable(problem)
    except TooLargeError:
        return None
    if _RECENT.find(problem, Budget()):
        return 0.0
    solver = Solver(problem, Budget())
    model = finite_model(problem, solver.budget.points(problem, solver.cost))
    cost = solver.cost(model, paying_discounts(problem).size, True)
    return cost[1] if solver.budget.fits(cost) else None
