"""Measuring policies: exactly with `evaluate`, and by simulation with `compare`."""

from typing import TYPE_CHECKING

from bsbandit_env.lazy import lazy_names

if TYPE_CHECKING:
    from bsbandit_env.benchmarks.advice import Advice, advise
    from bsbandit_env.benchmarks.comparison import compare
    from bsbandit_env.benchmarks.evaluation import Evaluation, evaluate
    from bsbandit_env.benchmarks.papers.myopia import MyopicCheck, check_myopic
    from bsbandit_env.benchmarks.papers.two_point import TwoPoint
    from bsbandit_env.benchmarks.result import Comparison
    from bsbandit_env.benchmarks.sweeps import Sweep, sweep

__all__ = [
    "Advice",
    "Comparison",
    "Evaluation",
    "MyopicCheck",
    "Sweep",
    "TwoPoint",
    "advise",
    "check_myopic",
    "compare",
    "evaluate",
    "sweep",
]

__getattr__ = lazy_names(
    __name__,
    Advice="advice",
    advise="advice",
    Comparison="result",
    Evaluation="evaluation",
    MyopicCheck="papers.myopia",
    check_myopic="papers.myopia",
    TwoPoint="papers.two_point",
    compare="comparison",
    evaluate="evaluation",
    Sweep="sweeps",
    sweep="sweeps",
)
