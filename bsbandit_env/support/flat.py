"""Contiguous arrays inside kernels. numba's own `a[:] = b` may allocate, which kernels cannot."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from bsbandit_env.support.compiled import subroutine


@subroutine
def copy(source: NDArray[Any], target: NDArray[Any]) -> None:
    """Copy all of `source` to the start of `target`."""
    for i in range(source.size):
        target.flat[i] = source.flat[i]


@subroutine
def zero(array: NDArray[Any]) -> None:
    """Set every entry to 0."""
    for i in range(array.size):
        array.flat[i] = 0


@subroutine
def tile(row: NDArray[Any], target: NDArray[Any]) -> None:
    """Copy `row` to each row of `target`, by doubling what is written."""
    for i in range(row.size):
        target.flat[i] = row.flat[i]
    done = 1
    while done < len(target):
        copy(target[: min(done, len(target) - done)], target[done:])
        done *= 2


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(_: Any, array: Any) -> Any:
    """`prefetch(array)` asks the processor to bring the start of the array into its cache, and does not wait."""

    def call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start = builder.bitcast(context.make_array(array)(context, builder, arguments[0]).data, cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind)
        # For reading, into every level of the cache of data.
        builder.call(hint, [start, *map(cgutils.int32_t, (0, 3, 1))])
        return context.get_dummy_value()

    return types.none(array), call
