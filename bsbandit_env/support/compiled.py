"""How hot loops are compiled, cached and run on threads.

Kernels allocate nothing: callers pass every array in, which frees the loops from reference counting. A kernel may call
other kernels, but not itself.
"""

import gc
import shutil
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.core.sigutils import normalize_signature
from numba.extending import intrinsic, overload, register_jitable

from bsbandit_env.support.compile_cache import IMPLEMENTATIONS, OPTIONS, cache_folder
from bsbandit_env.support.pieces import PieceCompiler

Function = TypeVar("Function", bound=Callable[..., Any])

GENERIC = "a generic function runs only inside kernels"

# A callee inherits "forceinline" from its caller unless it is given. Nothing needs a wrapper for C.
_PLAIN = {"_nrt": False, "error_model": "numpy", "forceinline": False, "no_cfunc_wrapper": True}
_PIECE = _PLAIN | {"pipeline_class": PieceCompiler}
_INLINE = _PIECE | {"forceinline": True}
_REORDER = {"contract", "reassoc", "nsz", "nnan"}

# numba unloads machine code when the function that compiled it is collected.
_OWNERS: list[Any] = []


@contextmanager
def _numba_setting(name: str, value: object) -> Iterator[None]:
    usual = getattr(numba.config, name)
    setattr(numba.config, name, value)
    try:
        yield
    finally:
        setattr(numba.config, name, usual)


@contextmanager
def _uncollected() -> Iterator[None]:
    """Pause the garbage collector, which would take an eighth of the time to compile."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


class _Kernel(CPUDispatcher):  # type: ignore[misc]
    """A numba function that stores each signature in a folder of its own, and runs whatever is wrong with the cache."""

    def compile(self, signature: Any) -> Any:
        """numba calls this when it meets new types of arguments."""
        arguments = tuple(normalize_signature(signature)[0])
        # NUMBA_DISABLE_JIT is for the user's own code. Ours needs integers that wrap and floats that never raise.
        with global_compiler_lock, _numba_setting("DISABLE_JIT", 0), _uncollected():
            if arguments not in self.overloads:
                # A first try that finds the cache damaged clears it, so that the second can fill it again.
                owner = self._through_cache(arguments) or self._through_cache(arguments) or self._afresh(arguments)
                _OWNERS.append(owner)
                self.add_overload(owner.overloads[arguments])
            return self.overloads[arguments].entry_point

    def _afresh(self, arguments: tuple[Any, ...]) -> Any:
        return numba.jit([arguments], **self.targetoptions)(self.py_func)

    def _through_cache(self, arguments: tuple[Any, ...]) -> Any:
        """A numba function that has loaded, or compiled and stored, this signature; None if the cache is of no use."""
        try:
            folder = cache_folder(self.py_func, arguments, self.targetctx.codegen().magic_tuple())
            with _numba_setting("CACHE_DIR", str(folder)):
                owner = numba.jit(cache=True, **self.targetoptions)(self.py_func)
        except (OSError, RuntimeError):
            return None
        if not Path(owner.stats.cache_path).is_relative_to(folder):
            return None
        try:
            owner.compile(arguments)
        except numba.NumbaError:
            raise
        except Exception:
            # Unpickling a damaged file can raise anything. If it was the writing that failed, the code is ready.
            shutil.rmtree(folder, ignore_errors=True)
        return owner if owner.signatures else None


def _compile(function: Function, **options: Any) -> Function:
    OPTIONS[function] = {"nopython": True, "nogil": True, **_PLAIN, **options}
    return cast(Function, _Kernel(function, targetoptions=OPTIONS[function]))


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL."""
    return _compile(function)


def summing_kernel(function: Function) -> Function:
    """A kernel that meets no NaN and whose sums may be reordered, which lets them use vector instructions."""
    return _compile(function, fastmath=_REORDER)


def inline(function: Function) -> Function:
    """A piece of a kernel, compiled into each caller."""
    OPTIONS[function] = _INLINE
    return cast(Function, register_jitable(**_INLINE)(function))


def subroutine(function: Function) -> Function:
    """A piece of a kernel that is too long to copy into each caller."""
    OPTIONS[function] = _PIECE
    return cast(Function, register_jitable(**_PIECE)(function))


@intrinsic  # type: ignore[untyped-decorator]
def _forbid_inlining(_: Any) -> Any:
    def mark(context: Any, builder: Any, *_: Any) -> Any:
        builder.function.attributes.add("noinline")
        return context.get_dummy_value()

    return numba.types.none(), mark


def tight_loop(function: Function) -> Function:
    """A short loop that is never copied into its caller, where it would lack registers and take twice as long."""
    body = inline(function)

    def apart(*arguments: Any) -> Any:
        _forbid_inlining()
        return body(*arguments)

    # Machine code from different processes is linked by name.
    apart.__qualname__ = f"{function.__module__}.{function.__qualname__}_apart"
    return cast(Function, subroutine(apart))


def summing(function: Function) -> Function:
    """A `subroutine` with the freedoms of a `summing_kernel`."""
    OPTIONS[function] = {"fastmath": _REORDER, **_PIECE}
    return cast(Function, register_jitable(**OPTIONS[function])(function))


@inline
def natural(index: int) -> int:
    """An index that is not negative, in a form that spares numba's test for one that is at every use."""
    return index & (2**56 - 1)


def implements(generic: Callable[..., Any], state: type) -> Callable[[Function], Function]:
    """Use the decorated function wherever a kernel calls `generic` with a `state` tuple as its first argument."""

    def register(function: Function) -> Function:
        IMPLEMENTATIONS[state].append((generic, function))

        @overload(generic, jit_options=dict(_INLINE))  # type: ignore[untyped-decorator]
        @wraps(function)
        def choose(first: Any, *_: Any) -> Function | None:
            return function if getattr(first, "instance_class", None) is state else None

        return function

    return register


def with_default(generic: Function) -> Function:
    """Declare a generic function whose own body serves every kind of state that does not implement it."""

    @overload(generic, jit_options=dict(_INLINE))  # type: ignore[untyped-decorator]
    @wraps(generic)
    def choose(first: Any, *_: Any) -> Function | None:
        own = IMPLEMENTATIONS.get(first.instance_class, [])
        return None if any(implemented is generic for implemented, _ in own) else generic

    return generic


def typed_like(function: Function, *example: Any) -> Function:
    """The kernel's machine code for arguments of exactly the example's types, without a microsecond of dispatch."""
    return cast(Function, cast(Any, function).compile(tuple(numba.typeof(argument) for argument in example)))


class Threads:
    """A pool that belongs to one call or one batch. numba's `parallel=True` kills forked workers or other threads."""

    def __init__(self) -> None:
        self.count = int(numba.config.NUMBA_NUM_THREADS)
        self._pool = ThreadPoolExecutor(self.count)

    def __enter__(self) -> "Threads":
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(cancel_futures=True)

    def run(self, work: Callable[..., Any], tasks: Iterable[tuple[Any, ...]]) -> list[Any]:
        """`work(*task)` for every task, in order."""
        tasks = list(tasks)
        # Where each has a core, the caller takes one itself, which saves starting a thread.
        own = tasks[-1:] if len(tasks) <= self.count else []
        futures = [self._pool.submit(work, *task) for task in tasks[: len(tasks) - len(own)]]
        last = [work(*task) for task in own]
        return [future.result() for future in futures] + last
