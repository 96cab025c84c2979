"""The result of a comparison."""

from dataclasses import dataclass

import pandas as pd

from bsbandit_env.problem import Problem


@dataclass(frozen=True, eq=False)
class Comparison:
    problem: Problem
    episodes: int
    seed: int
    #: A row for each policy: payoff, gap and regret, each with its standard error. Without an optimum there is no gap.
    table: pd.DataFrame
    #: The Bayes-optimal value and its error, where there is one.
    optimum: float | None
    optimum_error: float | None
