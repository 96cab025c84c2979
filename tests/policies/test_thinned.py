"""Tables that keep only some layers give the Q-values of whole ones."""

import numpy as np
import pytest
from scipy import stats

from bsbandit_env import Problem, priors
from bsbandit_env.beliefs.batch import Beliefs
from bsbandit_env.policies.exact.sweep import Values
from bsbandit_env.policies.exact.thinned import ThinnedValues, kept_layers

UNEQUAL = [priors.bernoulli(2, 1), priors.dirichlet(stats.geom(0.5), 2), priors.discrete([1], [0], [1.2])]


@pytest.mark.parametrize(
    "problem",
    [Problem.named("bernoulli", 14), Problem(UNEQUAL, 0.9 ** np.arange(9), stats.geom(0.2), 3, better="shorter")],
)
def test_thinned_tables_give_the_same_q_values(problem):
    model = problem.model
    kept = np.isin(np.arange(problem.horizon - 1), [2, 3, problem.horizon - 2])
    whole = Values(model, problem.discounts, True)
    thinned = ThinnedValues(model, problem.discounts, kept)
    assert thinned.first == pytest.approx(whole.first, rel=1e-12)
    rng = np.random.default_rng(0)
    kinds = model.outcomes.arms.size
    for depths in (np.arange(500) % (problem.horizon + 1), np.full(33, 4)):
        beliefs = Beliefs.having_seen(model, model.outcomes, rng.multinomial(depths, np.full(kinds, 1 / kinds)))
        for _ in range(2):
            assert thinned.q(beliefs) == pytest.approx(whole.q(beliefs), rel=1e-12)


def test_only_large_tables_are_thinned():
    assert kept_layers(Problem.named("bernoulli").model, 100) is None
    kept = kept_layers(Problem.named("bernoulli").model, 300)
    assert 8 * sum((t + 1) * (t + 2) * (t + 3) // 6 for t in np.flatnonzero(kept)) < 0.42e9
