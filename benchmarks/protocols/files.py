"""The protocol and the truths of a design, from a problem file or as arguments."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from bsbandit_env.benchmarks.protocols.plan import Plan
from bsbandit_env.benchmarks.protocols.protocol import Protocol, as_hazard_ratio
from bsbandit_env.benchmarks.protocols.truths import TrueArms
from bsbandit_env.data.blame import blaming
from bsbandit_env.problems.files import read_toml
from bsbandit_env.problems.problem import ProblemLike
from bsbandit_env.problems.scenarios import names_scenario
from bsbandit_env.problems.tables import tidy
from bsbandit_env.problems.trial_data import TrialData
from bsbandit_env.simulation.episodes import fixed_truth
from bsbandit_env.support.limits import TooLargeError

NULL = "null"
MAX_TRUTHS = 100
_EFFECTS = ("hazard_ratios", "coefficients")
_KEYS = ("name", "arms", "trend", *_EFFECTS)

#: Tables with the keys of a file's `[[truths]]`; or a dict from each name to such a table, or to its arms alone.
Truths: TypeAlias = "Iterable[Mapping[str, Any] | StatedTruth] | Mapping[str, Any] | TrialData"


class StatedTruth(NamedTuple):
    """One of a design's truths, as it was given.

    Attributes:
        name: What reports call it.
        arms: A distribution for each arm, or a trial's data; with contexts, perhaps in a dict beside their effects.
        trend: The last patient's hazard over the first's, in every arm.
        key: Where it was given, for messages.
    """

    name: str
    arms: Any
    trend: float
    key: str

    def under(self, plan: Plan) -> TrueArms:
        """The true arms of a plan's problem.

        Raises:
            ValueError: If they do not suit the problem. The message names the key.
        """
        with blaming(f"{self.key}.arms ({self.name!r:.80})"):
            fixed = fixed_truth(plan.problem, self.arms)
            if fixed and len(fixed.stages) > 1:
                raise ValueError("a design's true arms cannot change at stated patients; use a trend, or use compare")
        assert fixed is not None
        return TrueArms(plan, fixed, self.trend)


def _stated(index: int, table: Any) -> StatedTruth:
    key = f"truths[{index}]"
    if isinstance(table, StatedTruth):
        return table
    if not isinstance(table, Mapping):
        raise ValueError(f"{key} is {table!r:.80}; give a table with the keys {', '.join(_KEYS)}")
    given = tidy(table)
    for word in given:
        if word not in _KEYS:
            raise ValueError(f"the key {key}.{word:.80} is unknown; use {', '.join(_KEYS)}")
    if given.get("arms") is None:
        raise ValueError(f"{key}.arms is missing; give a distribution for each arm, such as {{ median = 12 }}")
    name = given.get("name", f"truth {index + 1}")
    if not isinstance(name, str) or not name.strip():
        raise ValueError(f"{key}.name is {name!r:.80}; give some text")
    effects = {word: given[word] for word in _EFFECTS if word in given}
    arms = {"arms": given["arms"], **effects} if effects else given["arms"]
    return StatedTruth(name.strip(), arms, as_hazard_ratio(f"{key}.trend", given.get("trend", 1.0)), key)


def stated_truths(truths: Truths) -> list[StatedTruth]:
    """Truths from any way of giving them.

    Raises:
        ValueError: If one is not valid, or two have one name.
    """
    if isinstance(truths, TrialData):
        truths = {"the data": truths}
    if isinstance(truths, Mapping) and "arms" in tidy(truths):
        truths = [truths]
    if isinstance(truths, Mapping):
        truths = [
            {"name": name, **(own if isinstance(own, Mapping) else {"arms": own})} for name, own in truths.items()
        ]
    if isinstance(truths, str) or not isinstance(truths, Iterable):
        raise ValueError(f"truths is {truths!r:.80}; give a list of tables, each under [[truths]] in a file")
    found = [_stated(index, table) for index, table in enumerate(truths)]
    if len(found) > MAX_TRUTHS:
        raise TooLargeError(f"there are {len(found):,} truths, and the limit is {MAX_TRUTHS}")
    names = [truth.name for truth in found]
    for index, truth in enumerate(found):
        if truth.name in names[:index]:
            raise ValueError(f"{truth.key}.name is {truth.name!r:.80}, as an earlier truth's is; give each its own")
    return found


class Stated(NamedTuple):
    """What a problem file says beside its problem.

    Attributes:
        protocol: Its protocol, or the default one if it states none.
        truths: Its truths, of which there may be none.
    """

    protocol: Protocol
    truths: list[StatedTruth]


def _stated_in(tables: Mapping[str, Any]) -> Stated:
    return Stated(Protocol.load(tables.get("protocol")), stated_truths(tables.get("truths") or ()))


def read_design(source: ProblemLike) -> Stated:
    """The protocol and the truths of anything that `Problem.load` takes. Only a file or a dict can state any.

    Raises:
        ValueError: If one of them is not valid. `Plan` and `StatedTruth.under` check them against the problem.
    """
    if not isinstance(source, str | os.PathLike) or names_scenario(source):
        return _stated_in(tidy(source) if isinstance(source, Mapping) else {})
    tables = read_toml(source)
    with blaming(Path(source)):
        return _stated_in(tables)


def protocol_for(source: ProblemLike, given: Protocol | Mapping[str, Any] | None, **changes: Any) -> Protocol:
    """The protocol that was given or else the source's own, with those of the changes that are not None."""
    protocol = read_design(source).protocol if given is None else Protocol.load(given)
    return replace(protocol, **{key: value for key, value in changes.items() if value is not None})
