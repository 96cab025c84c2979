"""From "belief" or "counts" observations back to the beliefs behind them, which is how a policy plays an env."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bsbandit_env.beliefs.batch import Beliefs, covering_model
from bsbandit_env.beliefs.calendar import Staggered, add_waiting, new_waiting
from bsbandit_env.beliefs.sizes import statistic_width
from bsbandit_env.beliefs.timing import schedule
from bsbandit_env.distributions.history import Outcomes
from bsbandit_env.models.posterior import OwnStatistic, PosteriorModel
from bsbandit_env.problems.problem import Problem
from bsbandit_env.simulation.decoding_kernels import (
    FOREIGN,
    READ,
    Dating,
    Form,
    read_calendars,
    read_statistics,
    reopen_all,
)
from bsbandit_env.simulation.observations import UNBOUNDED, calendar_width, duration
from bsbandit_env.support.arrays import Floats
from bsbandit_env.support.compiled import typed_like
from bsbandit_env.support.times import FLOAT32_ROUNDING


def as_array(observations: ArrayLike) -> Floats:
    """One observation or several, as a new array of doubles."""
    if isinstance(observations, tuple) and any(isinstance(part, dict) for part in observations):
        raise ValueError(
            "this is all that the env's reset or step returned; pass the observation alone, "
            "as in: observation, info = env.reset()"
        )
    try:
        return np.array(observations, np.float64, order="C")
    except (TypeError, ValueError):
        raise ValueError(f"the observation is {observations!r:.80}; give the env's array, or a batch of them") from None


def _foreign() -> ValueError:
    return ValueError(
        "the observation's statistic does not fit its pulls left; policies need unscaled 'belief' or 'counts' "
        "observations from an env with the same problem and horizon"
    )


@lru_cache(maxsize=16)
def _form_of(problem: Problem) -> Form:
    model = problem.model
    listed = model.counted is None and not model.by_patient
    supports = [model.support(arm) for arm in range(model.n_arms) if listed]
    marks = [one.marks[one.marks <= model.reach] for one in supports]
    none = Outcomes(np.empty(0, np.int64), np.empty(0), np.empty(0, np.bool_))
    return Form(
        horizon=model.horizon,
        statistic=statistic_width(model),
        calendar=calendar_width(problem),
        contexts=len(model.context_bounds),
        counted=Outcomes(*map(np.array, model.counted or none)),  # type: ignore[arg-type]
        marks=np.concatenate([np.empty(0), *marks]),
        starts=np.cumsum([0, *map(len, marks)]),
        intervals=np.array([(one.low, min(one.high, model.reach)) for one in supports], np.float64).reshape(-1, 2),
    )


@lru_cache(maxsize=16)
def _dating_of(problem: Problem) -> Dating | None:
    timing = problem.timing
    if timing is None:
        return None
    return Dating(timing, schedule(timing, problem.horizon + 1), problem.n_arms, problem.scale, duration(problem))


@lru_cache(maxsize=16)
def _spare(model: PosteriorModel) -> list["Decoder"]:
    """The decoders of one observation that no one is using, for the problem that has this very model."""
    return []


class Decoder:
    """Reads a fixed number of observations at a time, into beliefs that its next reading overwrites.

    Making beliefs takes several times as long as reading one observation into them, so decoders are lent out.

    Args:
        problem: The problem, under whose own prior the beliefs are.
        size: The number of observations.
    """

    def __init__(self, problem: Problem, size: int) -> None:
        self._problem = problem
        self._size = size
        self._form = _form_of(problem)
        self._dating = _dating_of(problem)
        width = 1 + self._form.statistic + self._form.calendar + self._form.contexts
        self._widths = width, width + 3 * problem.n_arms
        self._waiting = new_waiting(size, problem.timing.window) if problem.timing else None
        self._awaited = np.zeros(size, np.int64)
        self._beliefs: Beliefs | None = None
        self._code: dict[Any, Any] | None = None

    @staticmethod
    def borrow(problem: Problem, observations: Floats) -> "Decoder":
        """A decoder for these observations that no one else holds."""
        if observations.ndim > 1:
            return Decoder(problem, len(observations))
        try:
            return _spare(problem.model).pop()
        except IndexError:
            return Decoder(problem, 1)

    def give_back(self) -> None:
        """Let a decoder of one observation be borrowed again. Nothing may still read its beliefs."""
        self._code = self._code or {}
        _spare(self._problem.model).append(self)

    def __call__(self, observations: Floats) -> Beliefs:
        """The beliefs behind what `as_array` returned.

        Raises:
            ValueError: If the observations were rescaled, or are of a problem with other outcomes or another horizon.
        """
        if not 1 <= observations.ndim <= 2 or observations.shape[-1] not in self._widths:
            raise ValueError(
                f"the observation has shape {observations.shape}, but this problem's have {self._widths[1]} entries "
                f"('belief') or {self._widths[0]} ('counts'); give the env and the policy the same problem and horizon"
            )
        flat = observations.ravel()
        if self._dating and not self._run(read_calendars, self._form, self._dating, flat, self._waiting, self._awaited):
            raise _foreign()
        model = self._problem.model
        if model.by_patient:
            return self._restore(model.by_patient, flat, observations.shape[-1])
        if self._beliefs is None:
            self._beliefs = Beliefs(model, self._size, self._problem.timing)
        if self._oldest() <= model.reach and self._read(self._beliefs, flat, False):
            return self._beliefs
        beliefs = Beliefs(self._admit(flat), self._size, self._problem.timing)
        self._read(beliefs, flat, True)
        return beliefs

    def _run(self, function: Any, *arguments: Any) -> Any:
        """Call a kernel. Once given back, spend a millisecond on doing without numba's dispatch."""
        if self._code is None:
            return function(*arguments)
        if function not in self._code:
            self._code[function] = typed_like(function, *arguments)
        return self._code[function](*arguments)

    def _read(self, beliefs: Beliefs, flat: Floats, admitted: bool) -> bool:
        """Overwrite the beliefs. Returns False if they need `_admit` first."""
        calendar = beliefs.calendar
        ledger = beliefs.ledger
        result = self._run(read_statistics, self._form, ledger, beliefs.stats, admitted, flat, self._awaited)
        if result == FOREIGN:
            raise _foreign()
        if result == READ and isinstance(calendar, Staggered):
            self._run(reopen_all, calendar, ledger)
            self._run(read_statistics, self._form, ledger, calendar.final, admitted, flat, self._awaited)
            self._run(add_waiting, calendar, ledger, beliefs.stats, self._waiting)
        return bool(result == READ)

    def _oldest(self) -> float:
        """The greatest age of a pending patient, where the model's tables could end before it; else 0."""
        if self._waiting is None or self._problem.model.reach == np.inf:
            return 0.0
        return float(np.fmax.reduce(self._waiting.ages, axis=None, where=self._waiting.arms >= 0, initial=0.0))

    def _statistics(self, flat: Floats) -> Floats:
        """A view of each observation's statistic."""
        rows = flat.reshape(self._size, -1 if self._size else self._widths[0])
        end = rows.shape[1] - self._form.calendar - self._form.contexts
        return rows[:, end - self._form.statistic : end]

    def _admit(self, flat: Floats) -> PosteriorModel:
        """Move the times of sorted histories onto the support, and return a model that reaches every time."""
        model = self._problem.model
        longest = 0.0
        if model.counted is None:
            statistics = self._statistics(flat)
            if not (0 <= statistics.min() <= statistics.max() <= UNBOUNDED and statistics[:, 0::3].max() <= 1):
                raise _foreign()
            arms = np.rint(statistics[:, 0::3] * model.n_arms).astype(np.int64) - 1
            times = statistics[:, 1::3]
            used = arms >= 0
            seen = Outcomes(arms[used], times[used], statistics[:, 2::3][used] > 0)
            times[used] = model.admit(seen, FLOAT32_ROUNDING)
            longest = times.max()
        return covering_model(model, max(longest, self._oldest()))

    def _restore(self, own: OwnStatistic, flat: Floats, width: int) -> Beliefs:
        """New beliefs, for a model that goes by patient."""
        model = self._problem.model
        rows = flat.reshape(self._size, width)
        statistics = self._statistics(flat)
        contexts = rows[:, width - self._form.contexts :]
        made = (1 - rows[:, 0]) * model.horizon
        if not (np.isfinite(rows).all() and (np.abs(made - np.clip(np.rint(made), 0, model.horizon)) < 0.02).all()):
            raise _foreign()
        clock = np.rint(made).astype(np.int64)
        beliefs = Beliefs(model.covering_statistic(statistics), self._size, self._problem.timing)
        try:
            beliefs.pulls[:] = own.restore(beliefs.stats, statistics, contexts, clock)
        except ValueError:
            raise _foreign() from None
        beliefs.clock[:] = beliefs.pulls.sum(axis=1)
        if isinstance(beliefs.calendar, Staggered):
            own.restore(beliefs.calendar.final, statistics, contexts, clock)
        if (beliefs.clock + self._awaited != clock).any():
            raise _foreign()
        beliefs.complete(self._waiting)
        return beliefs
