"""The work of a comparison that is done block by block, on any worker."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from bsbandit_env.benchmarks.comparison.operating import Examiner
from bsbandit_env.benchmarks.harness.moments import Moments
from bsbandit_env.benchmarks.harness.reference import Bracket, Optimum
from bsbandit_env.benchmarks.harness.scoring import GAP, REGRET, sum_by_stratum, sum_up
from bsbandit_env.benchmarks.harness.simulation import Block
from bsbandit_env.policies import Policy
from bsbandit_env.problems.problem import Problem


@dataclass(frozen=True)
class Job:
    """All that a worker needs to play any block.

    Attributes:
        problem: The problem.
        policies: Those compared, and any baseline that was added.
        seed: That of the episodes.
        optimum: What gaps are measured against, where the solver reaches.
        bracket: The same where it does not.
        examiner: Under fixed true arms.
        baseline: The place among the policies of the bracket's planner, or of the examiner's equal randomisation.
        on_played: Called with the episodes, or parts of them, just played by a policy. It cannot go to a cluster.
    """

    problem: Problem
    policies: list[Policy]
    seed: int
    optimum: Optimum | None
    bracket: Bracket | None
    examiner: Examiner | None
    baseline: int
    on_played: Callable[[float], None] | None = None

    def _report(self, episodes: float) -> None:
        if self.on_played:
            self.on_played(episodes)

    def __call__(self, start: int, size: int) -> dict[str, Any]:
        """Play episodes `start` to `start + size - 1` with every policy, and return tallies that add up over blocks."""
        examiner = self.examiner
        block = Block(self.problem, examiner.truth if examiner else None, self.seed, start, size)
        totals = []
        findings = []
        strata = []
        # An examiner plays each episode again, under the null.
        playing = 0.5 if examiner else 1.0
        for place, policy in enumerate(self.policies):
            trace = block.play(policy, self.optimum, partial(self._report, playing * size / self.problem.horizon))
            totals.append(sum_up(block, trace))
            if self.problem.contexts is not None:
                strata.append(sum_by_stratum(block, trace, self.problem.contexts.strata))
            if examiner:
                findings.append(examiner.examine(block, trace, policy, place))
            self._report((1 - playing) * size)
        figures = np.array([one.by_episode for one in totals])
        # On average two policies' gaps, and their regrets, differ by just what their payoffs do, with far less noise.
        loss = figures[:, GAP if self.optimum else REGRET]
        first, second = np.triu_indices(len(figures), 1)
        tallies = {
            "table": Moments.of(figures),
            "pairs": Moments.of((loss[second] - loss[first])[:, None]),
            "stretches": np.array([one.by_stretch for one in totals]),
        }
        if strata:
            tallies["strata"] = Moments.of(np.array(strata))
        if self.bracket:
            tallies["bracket"] = Moments.of(np.stack(self.bracket.gaps(loss, loss[self.baseline]), axis=1))
        if examiner:
            tallies |= examiner.tally(findings, self.baseline)
        return tallies
