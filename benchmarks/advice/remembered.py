"""Remembering a design's calibration, which every call of `advise` needs again once a look is due."""

import hashlib
import json
import re
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path

import numpy as np

from bsbandit_env.benchmarks.protocols.files import StatedTruth
from bsbandit_env.benchmarks.protocols.plan import Plan
from bsbandit_env.benchmarks.protocols.simulator import EPISODES, Calibration, Simulator
from bsbandit_env.benchmarks.report.files import replacing
from bsbandit_env.policies.registry import make_policy
from bsbandit_env.support.compile_cache import cache_root

_PACKAGES = ("bsbandit_env", "bsbandit_env.policies", "bsbandit_env.benchmarks")
#: As in module:Class. The colon of a ratio, such as 2:1, has a digit after it.
_USERS_OWN = re.compile(r":\s*[^\d\s]")


@cache
def _source() -> str:
    """A hash of this package's code, so that no other version's result is ever used."""
    files = (file for name in _PACKAGES for file in Path(import_module(name).__path__[0]).rglob("*.py"))
    digests = {hashlib.sha256(file.read_bytes()).digest() for file in files}
    return hashlib.sha256(b"".join(sorted(digests))).hexdigest()


def _file_for(plan: Plan, policy: str, truth: StatedTruth) -> Path | None:
    """It is named by a hash of all that the result depends on. None if some of that could change unseen."""
    if _USERS_OWN.search(policy):
        return None
    try:
        inputs = json.dumps([plan.problem.to_dict(), plan.protocol.to_dict(), policy, truth.arms])
        name = hashlib.sha256(f"{_source()} {np.__version__} {inputs}".encode()).hexdigest()
        return cache_root() / "calibrations" / f"{name}.json"
    except (TypeError, ValueError, RuntimeError):
        # A law or a precision is a Python object, or the user has no home folder.
        return None


def calibration_for(plan: Plan, policy: str, truth: StatedTruth) -> Calibration:
    """What `design` finds with its default seed and episodes. It is simulated once, and then read from the cache.

    Args:
        plan: The design's problem and protocol.
        policy: The rule's name. That of a user's own class is simulated each time, since its code may have changed.
        truth: The design's first.
    """
    file = _file_for(plan, policy, truth)
    if file is not None:
        with suppress(OSError, TypeError, ValueError):
            return Calibration(**json.loads(file.read_bytes()))
    rule = make_policy(policy, plan.problem, control=plan.control)
    (found,) = Simulator(progress=True).calibrate([rule], truth.under(plan), EPISODES)
    if file is not None:
        with suppress(OSError), replacing(file) as draft:
            draft.write_text(json.dumps(found._asdict()), encoding="utf-8")
    return found
