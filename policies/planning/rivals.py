"""A close call between two arms, settled by looking one outcome ahead in both.

An index values an arm against a constant reward. But its rival is uncertain too and may have news on the way, which
matters most when few pulls are left to learn from.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bsbandit_env.policies.planning.changes import MOST_VALUES
from bsbandit_env.support.arrays import Floats
from bsbandit_env.support.compiled import inline, subroutine

#: What is worked out for each arm of an episode:
#:   count     how many values its next change has
#:   weight    one more than the number of pulls that what is known of it is worth
#:   awaited   how many fresh pulls its pending patients' news is worth
#:   later     how many later pulls the news of a pull comes in time for
#:   bonus     its index less its mean, if no patient were pending
#:   level     its mean, plus the part of its bonus that is due to outcomes after the next
CANDIDATE = np.dtype(
    [("count", np.int64), *((name, float) for name in ("weight", "awaited", "later", "bonus", "level"))]
)
#: What the latest assessment of an arm found. Its stamp is 1 + the pulls made if the arm was untried, and else 0.
_NOTE = np.dtype([("stamp", np.int64), ("count", np.int64), ("bonus", float), ("level", float), ("found", float)])

# A difference in value is about 1 + this many times `later` as large as the difference in index that it stands for.
_SLOPE = 0.3


class Candidates(NamedTuple):
    """Working room for the arms of one episode.

    Attributes:
        arms: A `CANDIDATE` for each.
        values: By arm, the changes that the timely part of its next outcome can make to its mean.
        masses: Their chances.
        noted: By arm, what may serve again in a later episode.
    """

    arms: NDArray[np.void]
    values: Floats
    masses: Floats
    noted: NDArray[np.void]

    @classmethod
    def of(cls, n_arms: int) -> "Candidates":
        """Room for so many arms."""
        values, masses = np.zeros((2, n_arms, MOST_VALUES))
        return cls(np.zeros(n_arms, CANDIDATE), values, masses, np.zeros(n_arms, _NOTE))


@inline
def _awaited_scale(weight: float, awaited: float) -> float:
    """How many times as much as one outcome n >= 1 of them move a mean: the root of n w / (w - 1 + n)."""
    pulls = max(awaited, 1.0)
    return math.sqrt(pulls * weight / (weight - 1 + pulls))


@inline
def _mean_of_best(candidates: Candidates, arm: int, shift: float, scale: float, bar: float) -> float:
    """E[max(shift + scale * D, bar)]."""
    total = 0.0
    for i in range(candidates.arms[arm]["count"]):
        total += candidates.masses[arm, i] * max(shift + scale * candidates.values[arm, i], bar)
    return total


@subroutine
def _gain_over(candidates: Candidates, arm: int, bar: float) -> float:
    """What one more outcome adds to E[max(X, bar)], where X is the change in the arm's mean from its awaited news.

    News worth less than one pull is taken as a whole pull's with that chance. After n pulls, as in Polya's urn, the
    next outcome repeats them with the chance 1 / w and adds X (w - 1) / (w + n); else it adds (w D - X) / (w + n).
    """
    own = candidates.arms[arm]
    chance = min(own["awaited"], 1.0)
    gain = (1 - chance) * (_mean_of_best(candidates, arm, 0.0, 1.0, bar) - max(bar, 0.0))
    if chance > 0:
        weight = own["weight"]
        total = weight + max(own["awaited"], 1.0)
        scale = _awaited_scale(weight, own["awaited"])
        for i in range(own["count"]):
            awaited = scale * candidates.values[arm, i]
            repeated = max(awaited + awaited * (weight - 1) / total, bar)
            fresh = _mean_of_best(candidates, arm, awaited - awaited / total, weight / total, bar)
            gain += chance * candidates.masses[arm, i] * (fresh + (repeated - fresh) / weight - max(awaited, bar))
    return gain


@subroutine
def _worth_of_news(candidates: Candidates, arm: int, rival: int, floor: float) -> float:
    """What one more outcome of the arm adds to the later pulls, if each takes the best of it, the rival and `floor`."""
    own = candidates.arms[arm]
    other = candidates.arms[rival]
    if not own["count"]:
        return 0.0
    chance = min(other["awaited"], 1.0) if other["count"] else 0.0
    gain = (1 - chance) * _gain_over(candidates, arm, max(other["level"], floor) - own["level"])
    if chance > 0:
        scale = _awaited_scale(other["weight"], other["awaited"])
        for j in range(other["count"]):
            bar = max(other["level"] + scale * candidates.values[rival, j], floor) - own["level"]
            gain += chance * candidates.masses[rival, j] * _gain_over(candidates, arm, bar)
    return own["later"] * gain  # type: ignore[no-any-return]


@inline
def advantage(candidates: Candidates, arm: int, rival: int) -> float:
    """How much better it is to pull the arm than the rival, by one outcome's look-ahead, in the units of an index."""
    floor = -math.inf
    for k in range(candidates.arms.size):
        if k != arm and k != rival:
            floor = max(floor, candidates.arms[k]["level"])
    own = candidates.arms[arm]
    other = candidates.arms[rival]
    news = _worth_of_news(candidates, arm, rival, floor) - _worth_of_news(candidates, rival, arm, floor)
    return (own["level"] - other["level"] + news) / (1 + _SLOPE * (own["later"] + other["later"]) / 2)  # type: ignore[no-any-return]
