"""Who can be awaited when each patient is allocated, and what each reading of the data can do to them.

Under even arrivals a patient's number fixes every age. So a state is a belief of the lattice, which holds the final
outcomes, and a *pattern*, which says which patients are awaited and on which arms.
"""

import math
from collections.abc import Iterator, Mapping
from itertools import product
from typing import NamedTuple, TypeAlias

import numpy as np

from bsbandit_env.beliefs.timing import ROUNDING, Timing, ages_at, schedule
from bsbandit_env.models.finite import FiniteModel, Progress
from bsbandit_env.policies.exact.lattice import is_vast, layer_size

#: The number and the arm of each awaited patient, in order.
Pattern: TypeAlias = tuple[tuple[int, int], ...]
#: For each patient who can be awaited, the arms that this can be on, and FINAL if the outcome can be final instead.
Options: TypeAlias = Mapping[int, tuple[int, ...]]

FINAL = -1

_UNSEEN = -1.0
_MOST_PATTERNS = 1e9
# Likelihoods are held as they are, and that of n outcomes of w kinds can be as small as w^-n.
_LOG_SMALLEST = 600


class Move(NamedTuple):
    """One patient's part of a reading of the data.

    Attributes:
        patient: The patient's number.
        before: Everyone's options, once the reading has dealt with the earlier patients alone.
        progress: By arm, what can become of this one.
    """

    patient: int
    before: Options
    progress: Mapping[int, Progress]


class Stage(NamedTuple):
    """The allocation of one patient.

    Attributes:
        patient: The patient's number.
        options: Those of the earlier patients.
        counts_as: By awaited patient and arm, the outcome that the posterior holds meanwhile; -1 for none.
        moves: The reading that led here from the allocation before.
    """

    patient: int
    options: Options
    counts_as: Mapping[tuple[int, int], int]
    moves: list[Move]


class Size(NamedTuple):
    """How much there is to sum: in all the stages, and for `largest` in any one of them or its moves."""

    states: float
    largest: float
    terms: float
    patterns: float


def patterns(options: Options) -> Iterator[Pattern]:
    """Every pattern, in the order in which the last patient's option changes fastest."""
    for choices in product(*options.values()):
        yield tuple((patient, arm) for patient, arm in zip(options, choices, strict=True) if arm != FINAL)


def without(pattern: Pattern, patient: int) -> Pattern:
    """The pattern once this patient is no longer awaited."""
    return tuple(pair for pair in pattern if pair[0] != patient)


class Course:
    """The stages of a trial on a finite model.

    Args:
        model: The model.
        timing: An even calendar.
        settle: Whether a patient counts as final as soon as there is nothing more to learn. That leaves the optimum as
            it is, but another policy may tell the two apart.
        first: The patient to start from. The model's prior must hold the final outcomes before that.
        awaited: Who is awaited then.
    """

    def __init__(self, model: FiniteModel, timing: Timing, settle: bool, first: int = 0, awaited: Pattern = ()) -> None:
        self.model = model
        self.timing = timing
        self.first = first
        self.schedule = schedule(timing, model.horizon)
        self._settle = settle
        self._awaited = awaited
        self._known: dict[tuple[int, str], Progress] = {}

    def depth(self, allocated: int, pattern: Pattern) -> int:
        """The number of final outcomes, which is the layer of the lattice, once so many patients are allocated."""
        return allocated - self.first + len(self._awaited) - len(pattern)

    def _age(self, patient: int, stage: int) -> float:
        """The age that the stage's reading shows, with its allowance for rounding."""
        read_at = self.schedule.readings[stage]
        age = float(ages_at(self.timing, self.schedule.entries[patient], read_at)) + ROUNDING * read_at
        return _UNSEEN if math.isnan(age) else age

    def _progress(self, arm: int, before: float, after: float) -> Progress:
        # The same ages come again at every stage, and asking scipy is slow.
        key = arm, f"{before:.9g} {after:.9g}"
        if key not in self._known:
            found = self.model.progress(arm, before, after)
            if self._settle and found.outcome == found.final.size - 1:
                found.final[-1] += found.pending
                found = found._replace(pending=0.0)
            self._known[key] = found
        return self._known[key]

    def _start(self) -> Stage:
        counts_as = {}
        for patient, arm in self._awaited:
            age = self._age(patient, self.first)
            counts_as[patient, arm] = self.model.progress(arm, _UNSEEN, age).outcome if age >= 0 else -1
        return Stage(self.first, {patient: (arm,) for patient, arm in self._awaited}, counts_as, [])

    def _next(self, stage: Stage) -> Stage:
        arms = range(self.model.n_arms)
        options = {**stage.options, stage.patient: tuple(arms)}
        counts_as = {**stage.counts_as, **{(stage.patient, arm): -1 for arm in arms}}
        moves = []
        for patient, choices in list(options.items()):
            before = self._age(patient, stage.patient)
            after = self._age(patient, stage.patient + 1)
            if after == before:
                continue
            progress = {arm: self._progress(arm, before, after) for arm in choices if arm != FINAL}
            counts_as |= {(patient, arm): one.outcome for arm, one in progress.items()}
            if not any(one.final.any() for one in progress.values()):
                continue
            moves.append(Move(patient, dict(options), progress))
            still = tuple(arm for arm, one in progress.items() if one.pending > 0)
            if still:
                options[patient] = (FINAL, *still)
            else:
                del options[patient]
        return Stage(stage.patient + 1, options, {key: o for key, o in counts_as.items() if key[0] in options}, moves)

    def stages(self, horizon: int) -> Iterator[Stage]:
        """Each allocation, up to that of patient `horizon - 1`."""
        stage = self._start()
        yield stage
        while stage.patient + 1 < horizon:
            stage = self._next(stage)
            yield stage

    def count(self, allocated: int, options: Options) -> float:
        """The number of states with these options."""
        # The coefficient of x^j counts the patterns in which j patients are awaited.
        polynomial = np.ones(1)
        for choices in options.values():
            polynomial = np.convolve(polynomial, [FINAL in choices, len(choices) - (FINAL in choices)])
        outcomes = int(self.model.widths.sum())
        deepest = self.depth(allocated, ())
        return float(sum(number * layer_size(outcomes, deepest - j) for j, number in enumerate(polynomial) if number))

    def size(self, horizon: int) -> Size | None:
        """None where it is beyond any machine."""
        deepest = self.depth(horizon - 1, ())
        if (
            is_vast(int(self.model.widths.sum()), deepest)
            or deepest * math.log(self.model.widths.max()) > _LOG_SMALLEST
        ):
            return None
        states = 0.0
        largest = 0.0
        terms = 0.0
        visited = 0.0
        for stage in self.stages(horizon):
            number = math.prod(map(len, stage.options.values()))
            if number > _MOST_PATTERNS:
                return None
            count = self.count(stage.patient, stage.options)
            states += count
            largest = max(largest, count)
            visited += number * (1 + len(stage.moves))
            for move in stage.moves:
                count = self.count(stage.patient, move.before)
                largest = max(largest, count)
                terms += count * (1 + max(np.count_nonzero(one.final) for one in move.progress.values()))
        return Size(states, largest, terms, visited)
