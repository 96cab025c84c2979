"""What a kind of model must supply, so that nothing else branches on the kind.

A `Model` makes two batches of plain arrays: a *world* of hidden truths and the sufficient *stats* of what has been
seen, one row an episode. Kernels work on a row through the generic functions below, which each model implements for
its own tuples with `compiled.implements`.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, overload

import numpy as np

from bsbandit_env.arrays import Floats, Ints
from bsbandit_env.compiled import inline
from bsbandit_env.curves import Curve
from bsbandit_env.history import Outcomes
from bsbandit_env.laws import Law
from bsbandit_env.streams import Key
from bsbandit_env.study import Study

#: The last axis of a table of moments: the posterior mean and standard deviation of an arm's mean payoff, and the
#: variance of the change that one more pull of the arm makes to that mean.
MEAN, SD, NEWS = range(3)

_GENERIC = "a generic function runs only inside kernels"


def begin(world: Any, row: int, episode: Key) -> None:
    """Give the row the truths that the key `episode` selects."""
    raise NotImplementedError(_GENERIC)


def lifetime(world: Any, row: int, arm: int, key: Key, nth: int) -> float:
    """The lifetime behind the arm's `nth` pull.

    `key` is `derive(episode, arm)`. Number 3n of its stream is for the n-th lifetime, 3n + 1 for the n-th censoring
    time, and 3j + 2 for the j-th part of the truth.
    """
    raise NotImplementedError(_GENERIC)


def true_mean(world: Any, row: int, arm: int, key: Key) -> float:
    """The mean payoff of the arm's hidden truth."""
    raise NotImplementedError(_GENERIC)


def clear(stats: Any, row: int) -> None:
    """Forget every observation."""
    raise NotImplementedError(_GENERIC)


def record(stats: Any, row: int, arm: int, time: float, censored: bool, count: int) -> None:
    """Add `count` copies of an observation."""
    raise NotImplementedError(_GENERIC)


def refresh(stats: Any, row: int, arm: int, moments: Floats) -> None:
    """Rewrite `moments[row, k]` for every arm k whose posterior an observation of `arm` changes."""
    raise NotImplementedError(_GENERIC)


def encode(stats: Any, row: int, out: Any, at: int, horizon: int) -> None:
    """Write the sufficient statistic to `out[row, at:]`, laid out as `Model.counted` says."""
    raise NotImplementedError(_GENERIC)


def draw_means(stats: Any, row: int, key: Key, out: Floats) -> None:
    """Draw the truths from the posterior, and write their mean payoffs to `out[row]`."""
    raise NotImplementedError(_GENERIC)


def forecast(stats: Any, row: int, arm: int, chances: Floats, after: Floats) -> float:
    """Write each outcome's probability and the arm's posterior mean after it; return its mean now.

    Only the stats of a `FiniteModel` need this.
    """
    raise NotImplementedError(_GENERIC)


@inline
def write_pull(out: Any, row: int, at: int, arm: int, arms: int, time: float, censored: bool) -> int:
    """Write one entry of a sorted history, and return the place of the next."""
    out[row, at] = (arm + 1) / arms
    out[row, at + 1] = time
    out[row, at + 2] = censored
    return at + 3


class Candidates(NamedTuple):
    """Times in increasing order."""

    times: Floats
    #: The spacing of those not listed, which lie between the listed ones and beyond; 0 if they are a continuum.
    step: float
    #: The last that there is.
    end: float


class Model(ABC):
    """A problem's arms, tabulated for kernels."""

    n_arms: int
    horizon: int
    #: The moments before any pull, by arm.
    prior: Floats
    #: If the statistic is count / horizon for each of some outcomes, those; else it is the sorted history.
    counted: Outcomes | None = None
    #: The tables hold for observations up to this time. `covering` goes further.
    reach: float = math.inf
    #: No lifetime that a prior truth gives is finite and longer than this.
    longest: float
    #: Roughly what one row of a world and of stats take together.
    row_bytes: int
    #: Whether a pull teaches about the pulled arm alone.
    independent: bool = True
    #: What one `refresh` or `forecast` takes beyond the few nanoseconds an outcome that every model needs.
    posterior_seconds: float = 0.0

    @abstractmethod
    def stats(self, rows: int) -> Any:
        """The stats of `rows` episodes that have seen nothing."""

    @abstractmethod
    def world(self, rows: int) -> Any:
        """Room for the truths of `rows` episodes."""

    @abstractmethod
    def truths(self, episode: Key, keys: Sequence[Key]) -> tuple[Curve | Law, ...]:
        """The truths of a world begun with `episode`. `keys` are those of its arms."""

    @abstractmethod
    def admit(self, outcomes: Outcomes, rounding: float) -> Floats:
        """The times, moved onto a support point within relative `rounding`. Refuses events where there is no mass."""

    def require_together(self, outcomes: Outcomes) -> None:  # noqa: B027
        """Refuse fixed truths that can show these admitted events, if the prior rules out seeing them all."""

    def covering(self, time: float) -> "Model":
        """The same model with a `reach` of at least `time`."""
        return self

    @abstractmethod
    def candidates(self, arm: int, censored: bool) -> "Candidates":
        """The times that a pull of the arm can show with this flag."""

    @abstractmethod
    def finite(self, cells: int) -> "FiniteModel":
        """The model that the solver works on, with about `cells` cells an arm."""

    @abstractmethod
    def cells_for(self, tolerance: float) -> int:
        """The cells at which `finite` should be within `tolerance` of this model, as a share of the value."""


class FiniteModel(Model):
    """A model with finitely many outcomes.

    Its stats have `counts[row, arm, code]`, and `codes[arm, o]` is the code of the arm's o-th outcome.
    """

    #: Every outcome that can happen and teaches something of its own, in order of arm.
    outcomes: Outcomes
    #: How many of them each arm has.
    widths: Ints
    #: Whether it stands for a continuous model, so that its error shows only under refinement.
    discretised: bool = False

    def cut_error(self, discounts: Floats) -> float:
        """A bound on what learning nothing past `reach` changes in any policy's value."""
        return 0.0

    @abstractmethod
    def holds(self, outcomes: Outcomes) -> bool:
        """Whether each of these admitted observations is, with nothing lost, one of `self.outcomes`."""

    def matches(self, other: Model) -> bool:
        """Whether the stats of `other` mean what its own do: so for the model of an equal problem."""
        return (
            isinstance(other, type(self))
            and np.array_equal(other.prior, self.prior)
            and all(map(np.array_equal, other.outcomes, self.outcomes))
        )


class Arms(Sequence[Any], ABC):
    """A prior over all the arms of a problem. Each item has `.survival(t)` and `.mean()`."""

    #: The id of the Gymnasium env for such arms.
    env_id = "BetaStacyBandit-v0"

    def __init__(self, items: Iterable[Any]) -> None:
        self._items = tuple(items)

    @overload
    def __getitem__(self, index: int) -> Any: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Any]: ...
    def __getitem__(self, index: int | slice) -> Any:
        return self._items[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __repr__(self) -> str:
        return repr(list(self._items))

    @abstractmethod
    def model(self, study: Study, horizon: int) -> Model: ...

    @abstractmethod
    def after(self, outcomes: Outcomes) -> "Arms":
        """The posterior."""

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """The keys that these arms add to a problem's dict."""


def admit_by_arm(arms: Sequence[Any], outcomes: Outcomes, rounding: float) -> Floats:
    """`Model.admit`, for arms that each know their own support."""
    times = outcomes.times.astype(np.float64)
    for k in np.unique(outcomes.arms):
        own = outcomes.arms == k
        times[own] = arms[k].admit(times[own], outcomes.censored[own], rounding)
    return times
