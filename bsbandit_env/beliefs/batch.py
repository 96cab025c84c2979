"""What has been learnt, for a batch of episodes. Policies decide from this."""

import copy
import math
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from bsbandit_env.beliefs.by_patient import Timeline, greet_all, load_in_order, refresh_all
from bsbandit_env.beliefs.calendar import (
    Staggered,
    Waiting,
    add_waiting,
    list_waiting,
    log_all_ages,
    new_calendar,
    new_waiting,
)
from bsbandit_env.beliefs.chances import Chances
from bsbandit_env.beliefs.ledger import Ledger, as_rows, draw_all, learn_all, load
from bsbandit_env.beliefs.log import EVENT, PENDING, UNSEEN, new_log, place
from bsbandit_env.beliefs.sizes import latest_needed, row_bytes
from bsbandit_env.beliefs.tallies import Tally, tally_of, tally_of_patients
from bsbandit_env.beliefs.timing import Timing
from bsbandit_env.distributions.history import Outcomes, Patient, Pull
from bsbandit_env.models.posterior import MEAN, NEWS, SD, PosteriorModel, Stats
from bsbandit_env.support.arrays import Bools, Floats, Ints, by_index, flags, nonnegative, whole
from bsbandit_env.support.limits import MAX_BATCH_BYTES, TooLargeError
from bsbandit_env.support.streams import new_key


@lru_cache(maxsize=8)
def _grown(model: PosteriorModel, power: int) -> PosteriorModel:
    return model.covering(2.0 ** min(power, 1023))


def covering_model(model: PosteriorModel, time: float) -> PosteriorModel:
    """A model that reaches `time`. Growing one takes milliseconds, and `predict` would need it again at each step."""
    return model if time <= model.reach else _grown(model, math.frexp(time)[1])


class Beliefs:
    """The posteriors of a batch of episodes. Make them with `Problem.beliefs`.

    Arrays have a row for each episode and a column for each arm. They are views of live state: read them, and copy
    what you keep. Under accrual, a pending patient counts as censored at the present age.

    Args:
        model: The problem's posterior model.
        size: The number of episodes.
        timing: The problem's calendar, if it has one.
        history: Whether to log every patient, and not only those who may still be awaited.

    Attributes:
        closed: Whether each arm is closed to new patients. None is, unless the caller marks it; one must stay open.
        earlier: The patients given to `count_earlier`, or None.

    Raises:
        TooLargeError: If the batch would take more than 8 GB.

    Example:
        >>> from bsbandit_env import Problem
        >>> beliefs = Problem.named("bernoulli").beliefs()
        >>> beliefs.update([0], [1.0])
        >>> beliefs.mean.round(3).tolist(), beliefs.left.tolist()
        ([[0.667, 0.5]], [59])
    """

    def __init__(self, model: PosteriorModel, size: int, timing: Timing | None = None, history: bool = False) -> None:
        each = row_bytes(model, timing, history)
        if size * each > MAX_BATCH_BYTES:
            raise TooLargeError(
                f"{size:,} episodes at once would take {size * each / 2**30:,.0f} GB; "
                f"run at most {MAX_BATCH_BYTES // each:,} at a time"
            )
        self.model = model
        self.timing = timing
        self.stats = model.stats(size)
        moments = np.empty((size, model.n_arms, 3))
        moments[:] = model.prior
        log = new_log(size, model.horizon, latest_needed(model, timing, history), by_episode=timing is not None)
        self.ledger = Ledger(
            np.zeros(size, np.int64), np.zeros((size, model.n_arms), np.int64), moments, model.prior, log
        )
        self.calendar = new_calendar(model, timing, log, size)
        self.closed = np.zeros((size, model.n_arms), np.bool_)
        self.earlier: Tally | None = None
        self._chances = Chances()

    @classmethod
    def having_seen(
        cls,
        model: PosteriorModel,
        outcomes: Outcomes,
        counts: Ints,
        timing: Timing | None = None,
        waiting: Waiting | None = None,
    ) -> "Beliefs":
        """The beliefs after some final outcomes, which must be possible under the model and fit its horizon.

        Args:
            model: The problem's posterior model.
            outcomes: One list for all the episodes, or a row for each.
            counts: A row for each episode, which says how often it saw each of the outcomes.
            timing: The problem's calendar, if it has one.
            waiting: With a calendar, the patients who are still awaited.
        """
        if model.by_patient:
            raise ValueError("in this problem it matters whose outcome is whose, so counts of them are not enough")
        # A model holds its own outcomes even past `reach`, the least of its arms'; a lattice needs these very stats.
        if not (model.enumerated and outcomes is model.enumerated.outcomes):
            oldest = 0.0 if waiting is None else np.fmax.reduce(waiting.ages, axis=None, initial=0.0)
            model = covering_model(model, max(outcomes.times.max(initial=0), oldest))
        beliefs = cls(model, len(counts), timing)
        table = as_rows(outcomes)
        counts = np.ascontiguousarray(counts)
        load(beliefs.ledger, beliefs.stats, table, counts)
        if isinstance(beliefs.calendar, Staggered):
            load(cls(model, len(counts)).ledger, beliefs.calendar.final, table, counts)
            if waiting is not None:
                waiting = Waiting(*map(np.ascontiguousarray, waiting))  # type: ignore[arg-type]
                add_waiting(beliefs.calendar, beliefs.ledger, beliefs.stats, waiting)
        return beliefs

    @classmethod
    def in_order(
        cls, model: PosteriorModel, size: int, timeline: Timeline, timing: Timing | None, waiting: Waiting
    ) -> "Beliefs":
        """As `having_seen` for a model that goes `by_patient`, with one `timeline` for all `size` episodes."""
        oldest = np.fmax.reduce(waiting.ages, axis=None, initial=0.0)
        beliefs = cls(covering_model(model, max(timeline.times.max(initial=0), oldest)), size, timing)
        load_in_order(beliefs.ledger, beliefs.stats, timeline)
        if isinstance(beliefs.calendar, Staggered):
            load_in_order(cls(beliefs.model, size).ledger, beliefs.calendar.final, timeline)
        beliefs.complete(waiting)
        return beliefs

    def complete(self, waiting: Waiting | None) -> None:
        """Add any `waiting` patients to new stats that go `by_patient` and hold the rest, and compute the moments."""
        if waiting is not None and isinstance(self.calendar, Staggered):
            add_waiting(self.calendar, self.ledger, self.stats, Waiting(*map(np.ascontiguousarray, waiting)))  # type: ignore[arg-type]
        refresh_all(self.ledger, self.stats)
        self.greet(self.context)

    def greet(self, contexts: ArrayLike) -> None:
        """Learn who each episode's next patient is, so that `mean` is that patient's. A second call corrects it.

        Args:
            contexts: The number of each one's context. Where patients do not differ it is ignored.

        Raises:
            ValueError: If one is not a context of the problem.
        """
        if not self.model.by_patient:
            return
        numbers = np.array(contexts, ndmin=1) if self.model.context_bounds else self.context
        last = self.model.n_contexts - 1
        if numbers.dtype.kind not in "iu" or numbers.shape != (len(self),) or ((numbers < 0) | (numbers > last)).any():
            raise ValueError(
                f"contexts are {contexts!r:.80}; give a whole number from 0 to {last} for each of {len(self)} episodes"
            )
        greet_all(self.calendar, self.ledger, self.stats, numbers.astype(np.int64))

    @property
    def context(self) -> Ints:
        """The context of each episode's next patient; 0 where patients do not differ."""
        contexts = self.model.arriving_contexts(self.stats)
        return np.zeros(len(self), np.int64) if contexts is None else contexts.astype(np.int64)

    def __len__(self) -> int:
        return self.ledger.clock.size

    @property
    def clock(self) -> Ints:
        """The pulls made so far in each episode."""
        return self.ledger.clock

    @property
    def left(self) -> Ints:
        """The pulls left in each episode."""
        return self.model.horizon - self.ledger.clock

    @property
    def pulls(self) -> Ints:
        """The pulls of each arm so far, whether or not their outcomes are known."""
        return self.ledger.pulls

    @property
    def mean(self) -> Floats:
        """The posterior mean of each arm's mean payoff. Higher is better, also where shorter times are."""
        return self.ledger.moments[:, :, MEAN]

    @property
    def sd(self) -> Floats:
        """The posterior standard deviation of each arm's mean payoff."""
        return self.ledger.moments[:, :, SD]

    @property
    def news(self) -> Floats:
        """The variance of the change that the final outcome of one more pull of an arm would make to its `mean`."""
        return self.ledger.moments[:, :, NEWS]

    @property
    def now(self) -> Floats:
        """The calendar time at which each episode's next patient enters; 0 without accrual."""
        return self.calendar.dates["now"] if isinstance(self.calendar, Staggered) else np.zeros(len(self))

    @property
    def read_at(self) -> Floats:
        """The calendar time at which each episode's data were last read, as a copy; 0 without accrual."""
        return self.calendar.dates["read_at"].copy() if isinstance(self.calendar, Staggered) else np.zeros(len(self))

    @property
    def pending(self) -> Ints:
        """How many of each arm's patients have no final outcome yet."""
        arms = self.waiting().arms
        rows, columns = np.nonzero(arms >= 0)
        places = rows * self.model.n_arms + arms[rows, columns]
        return np.bincount(places, minlength=self.pulls.size).reshape(self.pulls.shape)

    def sample_means(self, rng: np.random.Generator) -> Floats:
        """The mean payoffs of one set of whole distributions, drawn with `rng`; -inf for a closed arm."""
        out = np.empty(self.pulls.shape)
        key = new_key(rng)
        if not self.model.draw_quickly(self.stats, key, out):
            draw_all(self.stats, key, out)
        if np.count_nonzero(self.closed):
            out[self.closed] = -np.inf
        return out

    @property
    def chance_best(self) -> Floats:
        """The posterior chance that each arm has the best mean payoff of the open arms. Ties are shared.

        It is exact for a joint prior. Otherwise each mean payoff is given the beta law with its posterior mean and
        standard deviation, which is the posterior itself for a Bernoulli arm.
        """
        return self._chances.among(self.model, self.stats, self.ledger.moments, self.closed, "best")

    def chance_better(self, control: int = 0) -> Floats:
        """As `chance_best`, the chance that each arm, open or closed, has a better mean payoff than one other.

        Args:
            control: The other arm. A tie counts half, so its own column holds 0.5.
        """
        control = whole("control", control, 0, self.model.n_arms - 1)
        return self._chances.against(self.model, self.stats, self.ledger.moments, control)

    def closing(self, closed: Bools) -> "Beliefs":
        """A view of the same live state, in which these arms are the closed ones."""
        view = copy.copy(self)
        view.closed = closed
        return view

    def count_earlier(self, arms: ArrayLike, times: ArrayLike, censored: ArrayLike | None = None) -> None:
        """Name the trial's patients who came before these episodes, and whose data the priors already hold.

        The posteriors stay as they are. `patients`, `enrolled`, `progress` and `tally` count these patients too, in
        place of any that were named before.

        Args:
            arms: The number of each patient's arm.
            times: The time that each has shown so far.
            censored: Whether each is censored or pending; by default none is.

        Raises:
            ValueError: If an arm or a time is not valid, or the lists differ in length.
        """
        self.earlier = tally_of_patients(arms, times, censored, self.model.n_arms)

    @property
    def patients(self) -> Ints:
        """`pulls`, and any `earlier` patients."""
        return self.pulls if self.earlier is None else self.pulls + self.earlier.patients

    @property
    def enrolled(self) -> Ints:
        """`clock`, and any `earlier` patients."""
        return self.clock if self.earlier is None else self.clock + self.earlier.patients.sum()

    @property
    def progress(self) -> Floats:
        """The share of each episode's whole trial that is `enrolled`."""
        return self.enrolled / (self.enrolled + self.left)

    def tally(self) -> Tally:
        """The patients, events and time at risk in `seen`, and those of any `earlier` patients."""
        own = tally_of(*self.seen(), self.model.n_arms)
        if self.earlier is None:
            return own
        return Tally(*map(np.add, own, self.earlier))

    def seen(self) -> tuple[Outcomes, Ints]:
        """What the posteriors hold, pending patients included, in the form that `having_seen` takes."""
        return self.model.seen(self.stats)

    @property
    def final_stats(self) -> Stats:
        """The stats of the final outcomes alone."""
        return self.calendar.final if isinstance(self.calendar, Staggered) else self.stats

    def final(self) -> tuple[Outcomes, Ints]:
        """As `seen`, for the final outcomes alone."""
        return self.model.seen(self.final_stats)

    def _log_ages(self) -> None:
        if isinstance(self.calendar, Staggered):
            log_all_ages(self.calendar, self.ledger.log)

    def latest(self, count: int) -> tuple[Ints, Bools]:
        """The places in the log of each episode's latest patients, the latest first, and which of them there are."""
        self._log_ages()
        patients = self.clock[:, None] - 1 - np.arange(count)
        return place(self.ledger.log, np.arange(len(self))[:, None], np.maximum(patients, 0)), patients >= 0

    def waiting(self) -> Waiting:
        """The patients whose outcomes are not final. Without accrual there are none."""
        waiting = new_waiting(len(self), self.calendar.window)
        if isinstance(self.calendar, Staggered):
            list_waiting(self.calendar, self.ledger, waiting)
        return waiting

    def history(self, row: int) -> list[Pull] | list[Patient]:
        """An episode's patients as the data show them. The beliefs must have been made with `history=True`."""
        self._log_ages()
        places = place(self.ledger.log, row, np.arange(self.clock[row]))
        logged = self.ledger.log.patients[places][["arm", "status", "time"]].tolist()
        if not isinstance(self.calendar, Staggered):
            return [Pull(arm, time, status != EVENT) for arm, status, time in logged]
        entries = self.calendar.followed["entry"][places].tolist()
        return [
            Patient(arm, None if status == UNSEEN else time, status != EVENT, entry, status >= PENDING)
            for (arm, status, time), entry in zip(logged, entries, strict=True)
        ]

    def update(self, arms: ArrayLike, times: ArrayLike, censored: ArrayLike | None = None) -> None:
        """Add one patient with a final outcome to each episode, in place. The context stays until `greet` changes it.

        Args:
            arms: The arm of each episode's patient.
            times: The time that each showed.
            censored: Whether each was censored; by default none was.

        Raises:
            ValueError: If the prior rules an outcome out, the horizon is used up, or the problem has a calendar.
        """
        if self.timing is not None:
            raise ValueError("under accrual an outcome comes later than its pull; use problem.beliefs(history=...)")
        arms, times, censored = by_index(arms=arms, times=times, censored=censored)
        pulled = np.array(arms, ndmin=1)
        seen = nonnegative("times", times)
        if pulled.dtype.kind not in "iu" or pulled.min() < 0 or pulled.max() >= self.model.n_arms:
            raise ValueError(f"arms are {pulled!r:.80}; use whole numbers from 0 to {self.model.n_arms - 1}")
        if not pulled.shape == seen.shape == (len(self),):
            raise ValueError(f"there are {len(self)} beliefs, {pulled.size} arms and {seen.size} times; give one each")
        if self.left.min() <= 0:
            raise ValueError(f"the horizon of {self.model.horizon} pulls is used up; start new beliefs")
        outcomes = Outcomes(pulled.astype(np.int64), seen, flags(censored, seen.size))
        outcomes = admitted(self.model, outcomes)
        if outcomes.times.max() > self.model.reach:
            if self.model.by_patient:
                raise ValueError(
                    f"the time {outcomes.times.max():g} is past these beliefs' tables; use problem.beliefs(history=...)"
                )
            wider = self.having_seen(covering_model(self.model, outcomes.times.max()), *self.seen())
            vars(self).update(vars(wider), closed=self.closed, earlier=self.earlier)
        learn_all(self.ledger, self.stats, outcomes)
        self.greet(self.context)


def admitted(model: PosteriorModel, outcomes: Outcomes) -> Outcomes:
    """The outcomes, with their times on the model's support. Refuses those that its stats cannot hold."""
    outcomes = outcomes._replace(times=model.admit(outcomes, 0.0))
    late = model.past_last_seen(outcomes)
    if late.any():
        raise ValueError(
            f"the time {outcomes.times[late][0]:g} is longer than a pull of this problem can show; to learn from it, "
            "update the prior with problem.after"
        )
    return outcomes


def pick_history(outcomes: Outcomes, counts: Ints, row: int) -> Outcomes:
    """One row of `Beliefs.seen`, with each observation repeated as often as it was made."""
    own = (column if column.ndim == 1 else column[row] for column in outcomes)
    return Outcomes(*(np.repeat(column, counts[row]) for column in own))
