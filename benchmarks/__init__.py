"""Measuring policies: exactly with `evaluate`, and by simulation with `compare`."""

from typing import TYPE_CHECKING

from bsbandit_env.lazy import lazy_names

if TYPE_CHECKING:
    from bsbandit_env.benchmarks.comparison import compare
    from bsbandit_env.benchmarks.evaluation import Evaluation, evaluate
    from bsbandit_env.benchmarks.result import Comparison

__all__ = ["Comparison", "Evaluation", "compare", "evaluate"]

__getattr__ = lazy_names(
    __name__, Comparison="result", Evaluation="evaluation", compare="comparison", evaluate="evaluation"
)
