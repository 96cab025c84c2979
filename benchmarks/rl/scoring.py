"""A policy's gap to the optimum, by the best method that it allows."""

import math
import re
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any, Literal

from bsbandit_env.benchmarks.comparison.effort import default_episodes
from bsbandit_env.benchmarks.comparison.run import compare
from bsbandit_env.benchmarks.harness.evaluation import evaluate
from bsbandit_env.benchmarks.harness.reference import Optimum, reference_for
from bsbandit_env.benchmarks.report.outline import NO_INTERVAL, Z95
from bsbandit_env.benchmarks.rl.argument import PolicyLike, as_policy
from bsbandit_env.policies import MeanPlusSD, Myopic, Planner, ThompsonSampling
from bsbandit_env.policies.base import Policy
from bsbandit_env.problems.problem import Problem, ProblemLike
from bsbandit_env.support import progress as bars
from bsbandit_env.support.limits import TooLargeError

_EXACT_SECONDS = 60.0  # estimated for a policy that reaches every belief; a greedy one reaches few
_BASELINE_EPISODES = 16_384


@dataclass(frozen=True)
class Score:
    """A policy's gap to the optimum.

    Attributes:
        gap: The optimum less the policy's value. In a bracket, the high end: the upper bound less the policy's value.
        gap_se: Its standard error; NaN where the payoffs' tails are too heavy for an interval.
        optimum: The optimal value or, in a bracket, the upper bound on it.
        method: "exact" sums over beliefs; "simulated" averages V(s) - Q(s, action); "bracket" is past the
            solver's reach.
        error: What a cut or a grid may have cost the optimum or the exact value.
        gap_low: In a bracket, the low end: the planner's value less the policy's.
        gap_low_se: Its standard error.
    """

    gap: float
    gap_se: float
    optimum: float
    method: Literal["exact", "simulated", "bracket"]
    error: float = 0.0
    gap_low: float | None = None
    gap_low_se: float | None = None

    def share(self, amount: float) -> float:
        """An amount of payoff as a percentage of the optimum; of 1 if that is 0."""
        return 100 * amount / (abs(self.optimum) or 1.0)

    @property
    def percent(self) -> float:
        """The gap as a percentage of the optimum."""
        return self.share(self.gap)

    def to_dict(self) -> dict[str, Any]:
        """The attributes and `percent`, as JSON data."""
        return asdict(self) | {"percent": self.percent}

    def __str__(self) -> str:
        """With 95% intervals, as in a comparison."""
        if self.gap_low is not None:
            low = self._interval(self.gap_low, self.gap_low_se or 0.0)
            return f"between {low} and {self._interval(self.gap, self.gap_se)}"
        gap = f"{self.percent:.3g}%" if self.method == "exact" else self._interval(self.gap, self.gap_se)
        error = f"; grid or cut error {self.share(self.error):.1g}%" if self.share(self.error) > 1e-7 else ""
        return f"{gap} ({self.method}{error})"

    def _interval(self, gap: float, se: float) -> str:
        half_width = NO_INTERVAL if math.isnan(se) else f"± {self.share(Z95 * se):.2g}"
        return f"{self.share(gap):.3g}% {half_width}"


def exact_optimum(problem: Problem, user: str) -> Optimum:
    """The optimum, for a `user` that cannot do without it and takes none of the solver's options.

    Raises:
        TooLargeError: The problem is past the solver's reach.
    """
    try:
        return Optimum(problem)
    except TooLargeError as error:
        cause = re.split(r"\. |; use ", str(error))[0]
        raise TooLargeError(
            f"{user} needs the exact optimum, but {cause}. Use a smaller problem, or score, which brackets any gap"
        ) from None


def score(
    problem: ProblemLike,
    policy: PolicyLike,
    episodes: int | None = None,
    seed: int = 0,
    *,
    exact: bool = True,
    progress: bool = True,
) -> Score:
    """The gap of an agent or any policy: summed exactly where that is quick, and otherwise simulated.

    Args:
        problem: A `Problem`, or anything that `Problem.load` takes.
        policy: The policy to score, its class or its name.
        episodes: To simulate; by default as many as `compare` takes. No env ever plays them, whatever its seed.
        seed: Selects the episodes.
        exact: False always simulates.
        progress: Whether long work shows its progress.

    Returns:
        The gap, and how it was found.

    Raises:
        ValueError: If it is no policy, or was built for other arms, pulls or accrual.

    Example:
        >>> from bsbandit_env.policies import Myopic
        >>> problem = Problem.named("trial", horizon=5)
        >>> print(score(problem, Myopic(problem)))
        1.18% (exact)
    """
    problem = Problem.load(problem)
    policy = as_policy("policy", policy, problem)
    optimum = reference_for(problem)
    # On a grid the sum has an error of its own, which can be larger than a good agent's gap.
    summable = optimum is not None and not optimum.solution.model.discretised
    if exact and optimum and summable and policy.states_probabilities:
        # The sum is refused if it is too large, or if a model that was called greedy turns out to be random.
        with suppress(ValueError):
            own = evaluate(problem, policy, max_seconds=_EXACT_SECONDS, progress=progress)
            return Score(max(optimum.value - own.value, 0.0), 0.0, optimum.value, "exact", optimum.error + own.error)
    result = compare(problem, {"policy": policy}, episodes, seed, progress=progress)
    row = result.table.loc["policy"]
    if optimum:
        return Score(float(row["gap"]), float(row["gap_se"]), optimum.value, "simulated", optimum.error)
    assert result.bound is not None
    high, high_se, low, low_se = map(float, row[["gap_high", "gap_high_se", "gap_low", "gap_low_se"]])
    return Score(high, high_se, result.bound.value, "bracket", 0.0, low, low_se)


def baselines(problem: Problem, episodes: int | None = None) -> dict[str, Score]:
    """The gaps that an agent is held against: those of rules that need no training, by name."""
    rules: dict[str, type[Policy]] = {
        "myopic": Myopic,
        "Thompson": ThompsonSampling,
        "mean + sd": MeanPlusSD,
        "planner": Planner,
    }
    episodes = episodes or min(default_episodes(problem), _BASELINE_EPISODES)
    scores = {}
    with bars.progress("Scoring the rules that need no training", len(rules)) as advance:
        for name, rule in rules.items():
            with advance.part(1):
                # A greedy rule reaches few beliefs, so its sum is quick.
                scores[name] = score(problem, rule, episodes, exact=rule.traits.greedy, progress=False)
    return scores
