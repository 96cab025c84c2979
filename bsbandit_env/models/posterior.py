"""The posterior: what has been learnt about the arms.

A `PosteriorModel` makes `Stats`, a tuple of plain arrays with each episode's sufficient statistic in a row. Kernels
reach it through the generic functions below, which each kind of stats implements with `compiled.implements`.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from bsbandit_env.distributions.history import Outcomes
from bsbandit_env.distributions.study import Study
from bsbandit_env.support.arrays import Bools, Floats, Ints
from bsbandit_env.support.compiled import GENERIC, inline, with_default
from bsbandit_env.support.streams import Key

if TYPE_CHECKING:
    from bsbandit_env.models.finite import FiniteModel

#: The last axis of a table of moments: the posterior mean and standard deviation of an arm's mean payoff, and the
#: variance of the change that one more outcome of the arm makes to that mean (the preposterior variance).
MEAN, SD, NEWS = range(3)
#: The mark of a patient whom the posterior does not hold yet.
UNCOUNTED = -1.0
#: The points of the grid on which a policy looks ahead for a continuous arm.
COARSE_POINTS = 32
#: From so many patients on, a model uses the methods that pay in a long trial.
LONG_HORIZON = 32


class Stats(Protocol):
    """The sufficient statistics of a batch of episodes. Only the model that made them reads their fields."""

    @property
    def n_arms(self) -> int: ...


def clear(stats: Stats, row: int) -> None:
    """Forget every observation."""
    raise NotImplementedError(GENERIC)


def record(stats: Stats, row: int, arm: int, time: float, censored: bool, count: int) -> None:
    """Add `count` copies of an observation."""
    raise NotImplementedError(GENERIC)


def amend(stats: Stats, row: int, arm: int, mark: float, time: float, censored: bool) -> tuple[float, float]:
    """Take back a pending patient's censoring, and count this later observation of the patient instead.

    `mark` is what the call before returned for the patient, or `UNCOUNTED`. Returns the new mark, and the age before
    which a longer censoring would teach nothing more.
    """
    raise NotImplementedError(GENERIC)


def refresh(stats: Stats, row: int, arm: int, moments: Floats) -> None:
    """Rewrite `moments[row, k]` for every arm k whose posterior an observation of `arm` changes."""
    raise NotImplementedError(GENERIC)


def encode(stats: Stats, row: int, out: Floats, at: int, horizon: int) -> None:
    """Write the sufficient statistic to `out[row, at:]`, laid out as `PosteriorModel.counted` says."""
    raise NotImplementedError(GENERIC)


def draw_means(stats: Stats, row: int, key: Key, out: Floats) -> None:
    """Draw the true arms from the posterior, and write their mean payoffs to `out[row]`."""
    raise NotImplementedError(GENERIC)


class Who(NamedTuple):
    """A patient's number in the episode, from 0, and the patient's context."""

    number: int
    context: int


@with_default
def welcome(stats: Stats, row: int, who: Who) -> None:
    """Learn who is next. The numbers run from 0 to the horizon, and one may come twice."""


@with_default
def arriving(stats: Stats, row: int) -> int:
    """The context that `welcome` was last given."""
    return 0


@with_default
def record_patient(stats: Stats, row: int, who: Who, arm: int, time: float, censored: bool) -> None:
    """`record` the final outcome of a patient who has been welcomed. Under accrual these come in any order."""
    record(stats, row, arm, time, censored, 1)


@with_default
def amend_patient(
    stats: Stats, row: int, who: Who, arm: int, mark: float, shown: tuple[float, bool, bool]
) -> tuple[float, float]:
    """`amend` the observation of a patient. `shown` is its time, whether it is censored, and whether it is final."""
    return amend(stats, row, arm, mark, shown[0], shown[1])


@with_default
def refresh_arriving(stats: Stats, row: int, moments: Floats) -> None:
    """Rewrite `moments[row]` for the patient just welcomed. Each arm with new data has had its `refresh`."""


@with_default
def encode_context(stats: Stats, row: int, out: Floats, at: int) -> None:
    """Write the arriving patient's context to `out[row, at:]`, as `PosteriorModel.context_bounds` says."""


@inline
def write_pull(out: Floats, row: int, at: int, arm: int, arms: int, time: float, censored: bool) -> int:
    """Write one entry of a sorted history, and return the place of the next."""
    out[row, at] = (arm + 1) / arms
    out[row, at + 1] = time
    out[row, at + 2] = censored
    return at + 3


class Candidates(NamedTuple):
    """The times that a pull can show.

    Attributes:
        times: Some or all of them, in increasing order.
        step: The spacing of those not listed, which lie between the listed ones and beyond; 0 for a continuum.
        end: The last that there is.
    """

    times: Floats
    step: float
    end: float


class Support(NamedTuple):
    """Times of one arm that `admit` is sure to accept, so that a kernel can do without asking it.

    Attributes:
        marks: Increasing times onto which it moves those that are within rounding.
        low: With `high`, an open interval in which it leaves any other time as it is, to within rounding.
        high: See `low`.
    """

    marks: Floats
    low: float = 0.0
    high: float = 0.0


class Setting(NamedTuple):
    """What a model needs to know of a problem beside its priors.

    Attributes:
        studies: How each arm's lifetimes are censored and paid.
        horizon: The most observations that an episode makes.
        youngest: The least age at which a pending patient can be seen; infinite where none ever is.
    """

    studies: Sequence[Study]
    horizon: int
    youngest: float = math.inf

    @property
    def sign(self) -> float:
        """1 where longer is better, and -1 where shorter is."""
        return self.studies[0].sign

    def of_arm(self, arm: int) -> "Setting":
        """The setting of one arm alone."""
        return self._replace(studies=[self.studies[arm]])


class OwnStatistic(Protocol):
    """The layout of a sufficient statistic that is neither counts of outcomes nor their sorted list."""

    #: The least and the greatest value of each entry.
    bounds: Sequence[tuple[float, float]]

    def restore(self, stats: Stats, statistic: Floats, contexts: Floats, clock: Ints) -> Ints:
        """Undo `encode` and `encode_context` into new stats, whose rows have had `clock` patients.

        Returns each row's final outcomes by arm. Raises ValueError for entries that `encode` cannot have written.
        """


class PosteriorModel(ABC):
    """A problem's priors, tabulated so that kernels can update them."""

    setting: Setting
    #: The moments before any pull, by arm.
    prior: Floats
    #: If the statistic is count / horizon for each of some outcomes, those; else it is the sorted history.
    counted: Outcomes | None = None
    #: The tables hold for observations up to this time. `covering` goes further.
    reach: float = math.inf
    #: No lifetime that the prior allows is finite and longer than this.
    longest: float
    #: Roughly what one row of a world and of stats take together.
    row_bytes: int
    #: Whether a pull teaches about the pulled arm alone.
    independent: bool = True
    #: What one `refresh` or `forecast` takes beyond the few nanoseconds an outcome that every model needs.
    posterior_seconds: float = 0.0
    #: For reports: the shortcut that `draw_means` takes, with its error.
    draws_remark: str | None = None
    #: None where patients are exchangeable. Otherwise it matters whose outcome is whose: the stats implement `welcome`
    #: and the `_patient` functions in place of `record` and `amend`, and cannot be made from counts of outcomes.
    by_patient: OwnStatistic | None = None
    #: The bounds of the entries that end every observation and show the arriving patient's context.
    context_bounds: Sequence[tuple[float, float]] = ()
    #: Contexts are numbered from 0 to one less than this.
    n_contexts: int = 1

    @property
    def n_arms(self) -> int:
        return len(self.setting.studies)

    @property
    def horizon(self) -> int:
        return self.setting.horizon

    @property
    def enumerated(self) -> "FiniteModel | None":
        """Itself if it lists every outcome that a pull can have, and None in continuous time."""
        return None

    @abstractmethod
    def stats(self, rows: int) -> Stats:
        """The stats of `rows` episodes that have seen nothing."""

    @abstractmethod
    def seen(self, stats: Stats) -> tuple[Outcomes, Ints]:
        """The observations in the stats, listed for all rows or for each, and how often each row made each."""

    def past_last_seen(self, outcomes: Outcomes) -> Bools:
        """Which observations outlast every pull, though later time is paid: the stats cannot hold them whole."""
        ends = [study.last_seen if study.last_seen < study.limit else math.inf for study in self.setting.studies]
        return np.asarray(outcomes.times > np.array(ends)[outcomes.arms])

    @abstractmethod
    def admit(self, outcomes: Outcomes, rounding: float) -> Floats:
        """The times, moved onto a support point within relative `rounding`. Refuses events where there is no mass."""

    def support(self, arm: int) -> Support:
        """As much of an arm's support as is quick to state."""
        return Support(np.empty(0))

    def require_together(self, outcomes: Outcomes) -> None:  # noqa: B027
        """Refuse fixed truths that can show these admitted events, if the prior rules out seeing them all."""

    def exact_chance_best(self, stats: Stats, closed: Bools) -> Floats | None:
        """By row, each arm's chance of being the best that is not closed; None where only moments are known."""
        return None

    def draw_quickly(self, stats: Stats, key: Key, out: Floats) -> bool:
        """`draw_means` for every row, if the model has a quicker way to do that. Returns whether it has."""
        return False

    def on_coarse_grid(self, stats: Stats) -> "tuple[FiniteModel, Stats] | None":
        """`finite(COARSE_POINTS)` and the same observations counted on it, if the stats hold those."""
        return None

    def by_component(self, stats: Stats) -> tuple[Floats, Floats] | None:
        """For a mixture of priors: the weights by row and component, and the moments by component, row and arm."""
        return None

    def arriving_contexts(self, stats: Stats) -> Ints | None:
        """A live view of the context of each row's next patient; None where patients are alike."""
        return None

    def covering_statistic(self, statistic: Floats) -> "PosteriorModel":
        """For a model that goes by patient: the same, with a `reach` that lets it restore these rows."""
        return self

    def covering(self, time: float) -> "PosteriorModel":
        """The same model with a `reach` of at least `time`."""
        return self

    @abstractmethod
    def candidates(self, arm: int, censored: bool) -> Candidates:
        """The times that a pull of the arm can show with this flag."""

    @abstractmethod
    def finite(self, points: int) -> "FiniteModel":
        """The model that the solver works on, with about this many grid points an arm."""

    @abstractmethod
    def points_for(self, tolerance: float) -> int:
        """The grid points at which `finite` should be within `tolerance` of this model, as a share of the value."""


def admit_by_arm(arms: Sequence[Any], outcomes: Outcomes, rounding: float) -> Floats:
    """`PosteriorModel.admit`, for arms that each know their own support."""
    times = outcomes.times.astype(np.float64)
    for k in np.unique(outcomes.arms):
        own = outcomes.arms == k
        times[own] = arms[k].admit(times[own], outcomes.censored[own], rounding)
    return times
