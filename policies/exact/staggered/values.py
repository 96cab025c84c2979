"""Backward induction under even accrual, and Q-values read from the result."""

from collections.abc import Callable
from functools import partial

import numpy as np

from bsbandit_env.beliefs.batch import Beliefs
from bsbandit_env.beliefs.calendar import Waiting
from bsbandit_env.policies.exact.lattice import starts_of
from bsbandit_env.policies.exact.staggered.course import FINAL, Course, Move, Pattern, Stage, patterns, without
from bsbandit_env.policies.exact.staggered.layers import Layers
from bsbandit_env.support import costs
from bsbandit_env.support.arrays import Bools, Floats, Ints
from bsbandit_env.support.compiled import Threads
from bsbandit_env.support.progress import progress

_WORTH_THREADS = 20_000  # beliefs in a layer


def staggered_cost(course: Course, horizon: int, for_acting: bool) -> tuple[float, float]:
    """The bytes and seconds that a sweep takes."""
    model = course.model
    horizon = max(horizon, course.first + 1)
    size = course.size(horizon)
    if size is None:
        return np.inf, np.inf
    # The last patient's Q-values are the posterior means, and need no table.
    earlier = course.size(horizon - 1) if for_acting and horizon > course.first + 1 else None
    values = 2 * size.largest + (model.n_arms * earlier.states if earlier else 0)
    tables = Layers.nbytes(model, course.depth(horizon - 1, ())) + 200 * size.patterns
    seconds = costs.staggered_sweep_seconds(size.states, size.terms, size.patterns, model.components.size, model.n_arms)
    return 8 * values + tables, seconds + costs.storing_seconds(tables)


class StaggeredValues:
    """The optimal values of a trial under positive discounts.

    Args:
        course: Its stages, on which patients settle.
        discounts: One for each patient, from patient 0.
        for_acting: Whether to store the Q-values of every stage, which `q` needs.

    Attributes:
        first: The Q-values of the course's first patient.
        nbytes: The size of the tables.
    """

    def __init__(self, course: Course, discounts: Floats, for_acting: bool) -> None:
        self.model = course.model
        self.for_acting = for_acting
        self._course = course
        self._discounts = discounts
        self._stages = {stage.patient: stage for stage in course.stages(discounts.size)}
        self._layers = Layers(self.model, course.depth(discounts.size - 1, ()))
        #: By stage: every pattern's Q-values, as a row for each arm, end to end; and where each pattern's start.
        self._tables: dict[int, tuple[Floats, Ints]] = {}
        self._sweep()
        self.first: Floats = self._tables[course.first][0]
        self.nbytes = sum(table.nbytes for table, _ in self._tables.values())

    def _layer_size(self, allocated: int, pattern: Pattern) -> int:
        return self._layers.lattice.sizes[self._course.depth(allocated, pattern)]

    def _sweep(self) -> None:
        counts = {n: self._course.count(n, stage.options) for n, stage in self._stages.items()}
        values: dict[Pattern, Floats] = {}
        with Threads() as threads, progress(None, sum(counts.values())) as advance:
            for stage in reversed(self._stages.values()):
                each_pass = counts[stage.patient] / (1 + len(stage.moves))
                with advance.part(each_pass):
                    values = self._allocate(stage, values, threads)
                for move in reversed(stage.moves):
                    before = partial(self._before_move, stage, move, values)
                    with advance.part(each_pass):
                        values = self._each(before, stage, list(patterns(move.before)), threads)

    def _each(
        self, work: Callable[[Pattern], Floats], stage: Stage, listed: list[Pattern], threads: Threads
    ) -> dict[Pattern, Floats]:
        if self._layer_size(stage.patient, listed[0]) < _WORTH_THREADS:
            return {pattern: work(pattern) for pattern in listed}

        def counted(pattern: Pattern) -> Floats:
            values = work(pattern)
            advance(values.size)
            return values

        with progress(None, sum(self._layer_size(stage.patient, pattern) for pattern in listed)) as advance:
            return dict(zip(listed, threads.run(counted, [(pattern,) for pattern in listed]), strict=True))

    def _before_move(self, stage: Stage, move: Move, after: dict[Pattern, Floats], pattern: Pattern) -> Floats:
        """U(s) = w_pending * U(s, still awaited) + the sum over outcomes o of w_o * U(s + o, no longer awaited)."""
        arm = dict(pattern).get(move.patient)
        if arm is None:
            return after[pattern]
        final, pending, _ = move.progress[arm]
        values = pending * after[pattern] if pending else np.zeros(self._layer_size(stage.patient, pattern))
        if final.any():
            depth = self._course.depth(stage.patient, pattern)
            self._layers.gather(depth, arm, final, values, after[without(pattern, move.patient)])
        return values

    def _allocate(self, stage: Stage, after: dict[Pattern, Floats], threads: Threads) -> dict[Pattern, Floats]:
        """U before a patient is allocated, from U after it, which is used up. That is empty for the last patient."""
        arms = self.model.n_arms
        listed = list(patterns(stage.options))
        is_last = not after
        stored = stage.patient == self._course.first or (self.for_acting and not is_last)
        sizes = np.array([arms * self._layer_size(stage.patient, pattern) for pattern in listed])
        starts = dict(zip(listed, starts_of(sizes).tolist(), strict=True))
        if stored:
            self._tables[stage.patient] = np.zeros(sizes.sum()), starts_of(sizes)

        def before(pattern: Pattern) -> Floats:
            size = self._layer_size(stage.patient, pattern)
            if stored:
                later = self._tables[stage.patient][0][starts[pattern] :][: arms * size].reshape(arms, size)
            else:
                later = np.empty((arms, 0 if is_last else size))
            if not is_last:
                for arm in range(arms):
                    later[arm] = after.pop((*pattern, (stage.patient, arm)))
            pending = [(pair[1], stage.counts_as[pair]) for pair in pattern if stage.counts_as[pair] >= 0]
            depth = self._course.depth(stage.patient, pattern)
            return self._layers.choose(depth, pending, self._discounts[stage.patient], later, stored)

        return self._each(before, stage, listed, threads)

    def q(self, beliefs: Beliefs) -> Floats:
        """The Q-values at beliefs under the model; NaN in a state that has no place in the tables."""
        counts = self.model.outcome_counts(beliefs.final_stats)
        waiting = beliefs.waiting()
        q: Floats = (
            np.append(self._discounts, 0.0)[np.minimum(beliefs.clock, self._discounts.size), None] * beliefs.mean
        )
        for patient in np.unique(beliefs.clock[beliefs.clock + 1 < self._discounts.size]).tolist():
            rows = beliefs.clock == patient
            q[rows] = self._look_up(self._stages[patient], counts[rows], waiting, rows)
        return q

    def _look_up(self, stage: Stage, counts: Ints, waiting: Waiting, rows: Bools) -> Floats:
        arms = self.model.n_arms
        last_outcomes = np.cumsum(self.model.widths) - 1
        number = np.zeros(len(counts), np.int64)
        awaited = np.zeros(len(counts), np.int64)
        listed = np.ones(len(counts), np.bool_)
        for back in range(min(stage.patient, waiting.arms.shape[1]) - 1, -1, -1):
            choices = stage.options.get(stage.patient - 1 - back, (FINAL,))
            # By arm, and at the end for FINAL: the place among the choices, or -1.
            digits = np.array([choices.index(arm) if arm in choices else -1 for arm in (*range(arms), FINAL)])
            on = waiting.arms[rows, back]
            settled = np.flatnonzero((on != FINAL) & (digits[on] < 0))
            counts[settled, last_outcomes[on[settled]]] += 1
            on[settled] = FINAL
            number = number * len(choices) + digits[on]
            awaited += on != FINAL
            listed &= digits[on] >= 0
        depths = counts.sum(axis=1)
        listed &= depths + awaited == stage.patient
        table, starts = self._tables[stage.patient]
        places = starts[number[listed]] + self._layers.lattice.places(counts[listed])
        sizes = np.array(self._layers.lattice.sizes)[depths[listed]]
        q = np.full((len(counts), arms), np.nan)
        q[listed] = table[places[:, None] + sizes[:, None] * np.arange(arms)]
        return np.where(np.isfinite(q), q, np.nan)
