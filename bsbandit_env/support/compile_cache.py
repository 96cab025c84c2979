"""Where compiled kernels are stored: a folder for each kernel and signature, named by all that its code depends on.

numba's own cache checks only the kernel's file, so it would run stale helpers and constants after an upgrade. It also
numbers a kernel's signatures 1, 2, ..., and two processes that compile at once can take the same number.
"""

import dis
import hashlib
import inspect
import os
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from enum import EnumType
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from platformdirs import user_cache_path

# What the decorators know of a function and its code does not show.
OPTIONS: dict[Callable[..., Any], dict[str, Any]] = {}
IMPLEMENTATIONS: defaultdict[type, list[tuple[Callable[..., Any], Callable[..., Any]]]] = defaultdict(list)


def cache_root() -> Path:
    """The folder for all that can be computed again: `BSBANDIT_CACHE`, or else the user's cache folder."""
    return Path(os.environ.get("BSBANDIT_CACHE") or user_cache_path("bsbandit-env")).expanduser()


def cache_folder(function: Callable[..., Any], signature: tuple[Any, ...], processor: object) -> Path:
    """Make the folder for one kernel's machine code.

    Args:
        function: The kernel, as Python.
        signature: numba's types of its arguments.
        processor: What the machine code is for, since computers may share a home folder.

    Raises:
        OSError: The folder cannot be written.
        RuntimeError: The user has no home folder.
    """
    compiler = (numba.__version__, np.__version__, str(processor), str(numba.config.OPT), numba.config.BOUNDSCHECK)
    folder = cache_root() / f"{function.__name__.strip('_')}-{fingerprint((function, signature, compiler))}"
    folder.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=folder).close()
    return folder


def fingerprint(value: object) -> str:
    """A hash of a value that a kernel uses, and of every function, constant and kind of tuple that it leads to."""
    return hashlib.sha256("\n".join(_describe(value, set())).encode()).hexdigest()[:20]


def _describe(value: Any, seen: set[object]) -> Iterator[str]:
    """Lines that change whenever the machine code made from `value` would."""
    if isinstance(value, FunctionType | type) or hasattr(value, "__wrapped__"):
        yield f"{value.__module__}.{value.__qualname__}"
        if value in seen:
            return
        seen.add(value)
    else:
        yield _label(value)
    for part in _parts(value):
        yield from _describe(part, seen)


def _label(value: Any) -> str:
    """A value without its parts."""
    if isinstance(value, np.ndarray):
        return f"{value.dtype} {value.shape} {hashlib.sha256(value.tobytes()).hexdigest()}"
    if isinstance(value, CodeType):
        return f"{value.co_code.hex()} {value.co_names} {value.co_varnames}"
    if isinstance(value, ModuleType):
        return value.__name__
    if isinstance(value, tuple | list | dict | set | frozenset):
        return f"{type(value).__name__} of {len(value)}"
    return repr(value)


def _parts(value: Any) -> list[Any]:
    """The values that `value` holds or refers to."""
    if hasattr(value, "__wrapped__"):
        return [value.__wrapped__]
    if isinstance(value, FunctionType):
        enclosed = [variable.cell_contents for variable in value.__closure__ or ()]
        return [value.__code__, value.__defaults__, OPTIONS.get(value), enclosed, _globals_used(value)]
    if isinstance(value, CodeType):
        return list(value.co_consts)
    if isinstance(value, EnumType):
        return [dict(value.__members__)]
    if isinstance(value, type):
        return [getattr(value, "_fields", None), getattr(value, "_field_defaults", None), IMPLEMENTATIONS.get(value)]
    if isinstance(value, numba.types.BaseTuple):
        return [getattr(value, "instance_class", None), *value.types]
    if isinstance(value, tuple | list):
        return [type(value), *value]
    if isinstance(value, dict):
        return list(value.items())
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    return []


def _globals_used(function: FunctionType) -> list[Any]:
    """The global values that a function reads, with `module.name` followed to its value. Libraries' are left out."""
    if function.__module__.partition(".")[0] in ("numba", "numpy"):
        return []
    values = []
    for first, *attributes in _dotted_names(function.__code__):
        value = function.__globals__.get(first)
        for attribute in attributes:
            if inspect.ismodule(value):
                value = getattr(value, attribute, None)
        values.append(value)
    return values


@cache
def _dotted_names(code: CodeType) -> list[list[str]]:
    """Each global name in the code, with the attributes that follow it: `np.linalg.norm` gives three words."""
    names: list[list[str]] = []
    latest: list[str] = []
    for instruction in dis.get_instructions(code):
        if instruction.opname == "LOAD_GLOBAL":
            latest = [instruction.argval]
            names.append(latest)
        elif instruction.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            latest.append(instruction.argval)
        elif instruction.opname != "EXTENDED_ARG":
            latest = []
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            names += _dotted_names(constant)
    return names
