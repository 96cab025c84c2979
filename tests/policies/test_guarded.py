import numpy as np
import pytest

from bsbandit_env import Problem
from bsbandit_env.benchmarks import compare, evaluate
from bsbandit_env.policies import EpsilonGreedy, EqualRandomisation, Guarded, Myopic, StayWithWinner, ThompsonSampling


@pytest.fixture
def problem():
    return Problem.named("trial", horizon=5)


def test_equal_randomisation_earns_the_average_prior_mean(problem):
    expected = problem.discounts.sum() * problem.beliefs().mean.mean()
    assert evaluate(problem, EqualRandomisation(problem)).value == pytest.approx(expected)
    assert evaluate(problem, Guarded(Myopic(problem), burn_in=5)).value == pytest.approx(expected)
    assert evaluate(problem, Guarded(Myopic(problem), floor=0.5)).value == pytest.approx(expected)


def test_a_floor_under_myopic_is_epsilon_greedy(problem):
    value = evaluate(problem, Guarded(Myopic(problem), floor=0.05)).value
    assert value == pytest.approx(evaluate(problem, EpsilonGreedy(problem, 0.1)).value)


@pytest.mark.parametrize("inner", [Myopic, lambda problem: StayWithWinner(problem, as_printed=True)])
def test_the_stated_probabilities_are_the_ones_played(problem, inner):
    policy = Guarded(inner(problem), burn_in=2, floor=0.1)
    row = compare(problem, {"it": policy}, episodes=20_000).table.loc["it"]
    assert 13.574751147473 - evaluate(problem, policy).value == pytest.approx(row.gap, abs=4 * row.gap_se)


def test_a_policy_that_only_samples_is_guarded_too():
    problem = Problem.named("bernoulli")
    beliefs, rng = problem.beliefs(20_000), np.random.default_rng(0)
    for arm in [0, 1] * 15:
        beliefs.update(np.full(20_000, arm), np.full(20_000, arm))
    for burn_in, share in [(31, 0.5), (30, 0.1)]:
        policy = Guarded(ThompsonSampling(problem), burn_in, floor=0.1)
        assert (policy.act(beliefs, rng)[0] == 0).mean() == pytest.approx(share, abs=0.012)
    with pytest.raises(ValueError, match="use compare"):
        evaluate(problem, policy)


@pytest.mark.parametrize(
    ("options", "message"), [({"floor": 0.6}, "at most 1/2"), ({"floor": -1}, "floor is -1"), ({"burn_in": 0.2}, "0.2")]
)
def test_bad_guards_are_refused(problem, options, message):
    with pytest.raises(ValueError, match=message):
        Guarded(Myopic(problem), **options)
