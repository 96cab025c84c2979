"""From scores to action probabilities, and from those to actions. Arrays are by episode and arm."""

import numpy as np
from numpy.typing import ArrayLike

from bsbandit_env.support.arrays import Bools, Floats, Ints
from bsbandit_env.support.compiled import inline, kernel
from bsbandit_env.support.streams import Key, new_key, uniform_at

TIE = 1e-12  # scores this close, relative to the best, differ by rounding alone


@inline
def _ties(scores: Floats, row: int) -> tuple[float, int]:
    """The least score within `TIE` of a row's highest, and how many reach it; 0 if a score is NaN."""
    top = -np.inf
    valid = True
    for arm in range(scores.shape[1]):
        valid &= not np.isnan(scores[row, arm])
        top = max(top, scores[row, arm])
    bar = top - TIE * abs(top) if top < np.inf else top
    tied = 0
    for arm in range(scores.shape[1]):
        tied += scores[row, arm] >= bar
    return bar, tied if valid else 0


@kernel
def _split_ties(scores: Floats, out: Floats) -> bool:
    """Give 1 / m to each of a row's m tied scores. Returns False if a score is NaN."""
    for row in range(scores.shape[0]):
        bar, tied = _ties(scores, row)
        if not tied:
            return False
        for arm in range(scores.shape[1]):
            out[row, arm] = (scores[row, arm] >= bar) / tied
    return True


@kernel
def _choose_best(scores: Floats, key: Key, out: Ints) -> bool:
    """Of a row's m tied scores, the one that has floor(m U) before it. Returns False if a score is NaN."""
    for row in range(scores.shape[0]):
        bar, tied = _ties(scores, row)
        if not tied:
            return False
        before = int(tied * uniform_at(key, row)) if tied > 1 else 0
        passed = 0
        chosen = 0
        for arm in range(scores.shape[1]):
            passed += scores[row, arm] >= bar
            chosen += passed <= before
        out[row] = chosen
    return True


@kernel
def _choose(chances: Floats, key: Key, out: Ints) -> bool:
    """The first arm k with p_0 + ... + p_k >= U, for a uniform U. Returns whether every row is a distribution."""
    valid = True
    for row in range(chances.shape[0]):
        u = uniform_at(key, row)
        total = 0.0
        arm = 0
        for k in range(chances.shape[1]):
            total += chances[row, k]
            arm += total < u
            valid &= chances[row, k] >= 0
        valid &= abs(total - 1) < 1e-6
        # Rounding can leave the total below U.
        while arm == chances.shape[1] or (valid and chances[row, arm] == 0):
            arm -= 1
        out[row] = arm
    return valid


def best(scores: ArrayLike) -> Floats:
    """Action probabilities that split each row evenly between its highest scores.

    Args:
        scores: A row for each episode and a column for each arm. Those that differ by rounding alone are tied.

    Returns:
        The probabilities, in the same shape.

    Raises:
        ValueError: If the scores are no such table, or one is NaN.

    Example:
        >>> best([[1, 3, 3], [2, 0, 1]]).tolist()
        [[0.0, 0.5, 0.5], [1.0, 0.0, 0.0]]
    """
    table = np.ascontiguousarray(scores, dtype=np.float64)
    out = np.empty(table.shape)
    if table.ndim != 2 or not _split_ties(table, out):
        raise _bad_scores(table)
    return out


def _bad_scores(table: Floats) -> ValueError:
    return ValueError(f"scores must be numbers, a row for each episode and a column for each arm: {table!r:.80}")


def choose_best(scores: Floats, rng: np.random.Generator) -> Ints:
    """`choose(best(scores), rng)`, in one pass."""
    out = np.empty(len(scores), np.int64)
    if not _choose_best(scores, new_key(rng), out):
        raise _bad_scores(scores)
    return out


def best_open(scores: ArrayLike, closed: Bools) -> Floats:
    """As `best`, among the arms that are not closed."""
    if not np.count_nonzero(closed):
        return best(scores)
    return best(np.where(closed, -np.inf, np.maximum(scores, -1e300)))


def in_proportion(weights: Floats | Ints) -> Floats:
    """Action probabilities in proportion to each row's weights."""
    # A product is several times quicker than a sum along short rows.
    return np.asarray(weights / (weights @ np.ones(weights.shape[1]))[:, None])


def evenly(closed: Bools) -> Floats:
    """The same probability for each arm that is not closed."""
    if not np.count_nonzero(closed):
        return np.full(closed.shape, 1 / closed.shape[1])
    return in_proportion(1.0 - closed)


def mix(usual: ArrayLike, other: Floats, share: float | Floats) -> Floats:
    """(1 - share) * usual + share * other, where `share` is a number or one for each row."""
    column = np.reshape(share, (-1, 1))
    return np.asarray((1 - column) * np.asarray(usual, dtype=np.float64) + column * other)


def choose(probabilities: ArrayLike, rng: np.random.Generator) -> Ints:
    """One action drawn from each row of probabilities.

    Raises:
        ValueError: If a row has a negative entry or does not sum to 1.
    """
    chances = np.ascontiguousarray(probabilities, dtype=np.float64)
    out = np.empty(len(chances), dtype=np.int64)
    if chances.ndim != 2 or not chances.shape[1] or not _choose(chances, new_key(rng), out):
        raise ValueError(f"each row of action probabilities must be nonnegative and sum to 1: {chances!r:.80}")
    return out
