"""The checks of `Problem`'s arguments. Each returns its argument in the form that the problem keeps."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bsbandit_env.arms.base import Arm
from bsbandit_env.beliefs.timing import ROUNDING
from bsbandit_env.data.units import in_range
from bsbandit_env.distributions.accrual import Accrual
from bsbandit_env.models.independent import IndependentArms
from bsbandit_env.models.prior import Arms
from bsbandit_env.support.arrays import Floats, nonnegative, probability, whole
from bsbandit_env.support.limits import MAX_ARMS, MAX_HORIZON, TooLargeError

_MOST_RATES = 1_000  # each patient's date is looked up among them


def require_few_arms(count: int) -> None:
    """Refuse a number of arms that is past the limit."""
    if count > MAX_ARMS:
        raise TooLargeError(f"the problem has {count:,} arms, and the limit is {MAX_ARMS:,}")


def as_arms(given: Iterable[Arm[Any]] | Arms) -> Arms:
    """Two or more arms."""
    arms = given if isinstance(given, Arms) else IndependentArms(given)
    if len(arms) < 2:
        raise ValueError(f"a problem needs at least 2 arms, and this has {len(arms)}")
    require_few_arms(len(arms))
    return arms


def as_horizon(horizon: Any) -> int:
    """`horizon` as a number of pulls within the limit."""
    if whole("horizon", horizon, 1) > MAX_HORIZON:
        raise TooLargeError(f"the horizon is {horizon:,}, and the limit is {MAX_HORIZON:,}")
    return int(horizon)


def as_discounts(discounts: ArrayLike) -> Floats:
    """A read-only array that does not rise."""
    if np.isscalar(discounts):
        raise ValueError(f"discounts is {discounts!r}; give a list with one for each pull, such as [1, 0.9, 0.8]")
    weights = nonnegative("discounts", discounts)
    if not weights.size:
        raise ValueError("discounts is empty; give one for each pull")
    as_horizon(weights.size)
    rises = np.diff(weights) > 0
    if rises.any():
        t = np.argmax(rises)
        raise ValueError(f"discounts rise from {weights[t]:g} to {weights[t + 1]:g} at index {t + 1}; they must not")
    weights.flags.writeable = False
    return weights


def default_labels(count: int) -> tuple[str, ...]:
    """The labels of arms that were given none."""
    return tuple(f"arm {k}" for k in range(count))


def as_labels(given: Sequence[str] | None, count: int) -> tuple[str, ...]:
    """A different name for each of `count` arms."""
    if given is not None and not isinstance(given, Iterable):
        raise ValueError(f"labels is {given!r:.80}; give a list with a name for each of the {count} arms")
    labels = default_labels(count) if given is None else tuple(map(str, given))
    if not len(set(labels)) == len(labels) == count:
        raise ValueError(f"labels are {labels!r:.80}; give each of the {count} arms a different one")
    return labels


def as_unit(unit: str | None) -> str | None:
    """A name without stray spaces."""
    if unit is not None and not (isinstance(unit, str) and unit.strip() and unit.isprintable()):
        raise ValueError(f"unit is {unit!r:.80}; give the name of a unit of time, such as 'months'")
    return unit and unit.strip()


def as_accrual(given: Accrual | Mapping[str, Any] | None) -> Accrual | None:
    """A calendar whose dates can be worked out and told apart, or None."""
    if given is None:
        return None
    accrual = Accrual.load(given)
    rates = accrual.rates
    if len(rates) > _MOST_RATES:
        raise TooLargeError(f"the accrual has {len(rates):,} rates, and the limit is {_MOST_RATES:,}; merge some")
    numbers: dict[str, list[Any]] = {
        "lag": [accrual.lag],
        "update_every": [accrual.update_every],
        "a time of the accrual rate": list(rates),
        "the accrual rate": list(rates.values()),
    }
    for name, values in numbers.items():
        for value in filter(None, values):
            in_range(name, value)
    for time, rate in rates.items():
        if time * rate * ROUNDING > 1:
            raise TooLargeError(
                f"at the rate {rate:g} from time {time:g}, patients' dates would differ by less than their rounding; "
                f"keep that time times that rate below {1 / ROUNDING:g}"
            )
    return accrual


def as_change(change: float | None) -> float | None:
    """A chance above 0, or None."""
    if change is None:
        return None
    try:
        return probability("change", change) or None
    except ValueError:
        raise ValueError(
            f"change is {change!r:.80}; give each arm's chance of changing between two patients, from 0 to 1, "
            "such as 0.02 for once in 50 patients"
        ) from None
