"""A quicker way to compile the pieces of kernels.

numba optimises every function and turns it into machine code, and then does both again in each caller, at each level
of calls. Python never calls a piece, so here it is only translated, and its kernel does the rest once.
"""

from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _NoEngine:
    """Stands for numba's code generator, which would note the piece's Python globals in its machine code."""

    def set_env(self, *_: Any) -> None:
        """Pieces use no Python objects."""


class _Unoptimised(JITCodeLibrary):  # type: ignore[misc]
    """Code that can be linked into other code, and cannot be run by itself."""

    codegen = _NoEngine()

    def _optimize_final_module(self) -> None:
        """Left to the kernel."""

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0


class PieceCompiler(Compiler):  # type: ignore[misc]
    """numba's usual pipeline, with the result left as unoptimised code."""

    def compile_extra(self, function: Any) -> Any:
        self.state.library = _Unoptimised(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)
