"""The truth: the hidden distributions from which an episode's lifetimes are drawn.

A `TruthModel` makes a `World`, a tuple of plain arrays with a row for each episode. Kernels reach it through the
generic functions below, which each kind of world implements with `compiled.implements`.

An arm's key is `derive(episode, arm)`. Number 3n of its stream is for the arm's n-th lifetime, 3n + 1 for its n-th
drop-out time, and 3j + 2 for the j-th part of its truth.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol

from bsbandit_env.distributions.curves import Curve
from bsbandit_env.distributions.laws import Law
from bsbandit_env.support.arrays import Floats
from bsbandit_env.support.compiled import GENERIC, with_default
from bsbandit_env.support.streams import Key

if TYPE_CHECKING:
    from bsbandit_env.models.grid.model import GridModel


class World(Protocol):
    """The hidden state of a batch of episodes. Only the model that made it reads its fields."""

    @property
    def n_arms(self) -> int: ...


@with_default
def begin(world: World, row: int, episode: Key) -> None:
    """Give the row the true arms that the key `episode` selects. By default there is nothing to set up."""


@with_default
def arrive(world: World, row: int, episode: Key, patient: int) -> int:
    """Move on to the patient with this number, and return the patient's context.

    It is called for 0, 1, ..., horizon in turn, whatever the actions. `lifetime` and `true_mean` are then for that
    patient. By default every patient is alike.
    """
    return 0


@with_default
def forget_arm(world: World, row: int, arm: int) -> None:
    """Drop whatever is stored of an independent arm's truth, because it will come with another key from now on."""


def lifetime(world: World, row: int, arm: int, key: Key, nth: int) -> float:
    """The lifetime of the arm's `nth` patient. `key` is the arm's."""
    raise NotImplementedError(GENERIC)


def true_mean(world: World, row: int, arm: int, key: Key) -> float:
    """The mean payoff of the arm's true distribution."""
    raise NotImplementedError(GENERIC)


class TruthModel(ABC):
    """Where true arms come from: draws from a prior, or fixed distributions."""

    #: No lifetime that it gives is finite and longer than this.
    longest: float
    #: Whether the true means differ from patient to patient.
    varies: bool = False
    #: The prior that it draws from, if that is on grids so short that a pull's outcome can be looked up.
    short_grids: "GridModel | None" = None

    @abstractmethod
    def world(self, rows: int) -> World:
        """Room for the true arms of `rows` episodes."""

    @abstractmethod
    def distributions(self, episode: Key, keys: Sequence[Key]) -> tuple[Curve | Law, ...]:
        """The true arms of a row that was begun with `episode`. `keys` are those of its arms."""

    def hazard_ratios(self, episode: Key) -> Floats | None:
        """By arm and context, those of a row that was begun with `episode`; None where patients are alike."""
        return None

    def distributions_for(self, episode: Key, keys: Sequence[Key], patient: int) -> tuple[Curve | Law, ...]:
        """`distributions` as they are for the patient with this number."""
        return self.distributions(episode, keys)
