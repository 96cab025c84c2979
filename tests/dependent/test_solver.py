import numpy as np
import pytest
from scipy import special

from bsbandit_env import Problem, Pull, TooLargeError, priors
from bsbandit_env.benchmarks import evaluate
from bsbandit_env.policies import KnowledgeGradient, Myopic, Optimal, StayWithWinner, SwitchOnLoser, solve
from tests.dependent import naive


@pytest.mark.parametrize(
    ("name", "optimal", "myopic"), [("feldman", 6.1324313896, 6.1324313896), ("kelley", 6.916948407744, 6.373571769792)]
)
def test_reference_values(name, optimal, myopic):
    problem = Problem.named(name)
    solution = solve(problem)
    assert (solution.value, solution.error) == (pytest.approx(optimal, abs=1e-9), 0)
    assert evaluate(problem, Myopic(problem)).value == pytest.approx(myopic, abs=1e-9)
    for policy in (Optimal, SwitchOnLoser, StayWithWinner):
        assert evaluate(problem, policy(problem)).value == pytest.approx(optimal, abs=1e-9)


@pytest.mark.parametrize("seed", range(24))
def test_random_priors_match_plain_recursion(seed):
    rng = np.random.default_rng(seed)
    arms, sign = 2 + seed % 3, -1 if seed % 4 == 0 else 1
    points, weights = naive.random_prior(rng, arms, 1 + seed % 5)
    discounts = np.sort(rng.random(rng.integers(1, 10 - arms)))[::-1]
    problem = Problem.dependent_bernoulli(points, weights, discounts, better="longer" if sign > 0 else "shorter")
    expected = naive.q_values(points, weights, discounts, sign)
    assert solve(problem).q() == pytest.approx(expected, abs=1e-12)
    assert evaluate(problem, Optimal(problem)).value == pytest.approx(expected.max(), abs=1e-12)
    means = sign * weights @ points
    myopic = naive.q_values(points, weights, discounts, sign, myopic=True)[means >= means.max() - 1e-12].mean()
    assert evaluate(problem, Myopic(problem)).value == pytest.approx(myopic, abs=1e-12)


def test_a_product_prior_gives_the_published_value_of_independent_arms():
    # 31 Gauss points have the uniform distribution's first 61 moments.
    nodes, masses = special.roots_sh_legendre(31)
    points = np.stack(np.meshgrid(nodes, nodes), axis=-1).reshape(-1, 2)
    problem = Problem.dependent_bernoulli(points, np.outer(masses, masses).ravel(), np.ones(60))
    assert solve(problem).value == pytest.approx(38.562343246635564, abs=1e-9)


def test_q_where_the_arms_tell_opposite_stories_beyond_the_range_of_floats():
    points, weights = [(1e-100, 1e-100), (0.9, 0.5), (0.4, 1e-100)], [1, 1, 1]
    solution = solve(Problem.dependent_bernoulli([(1e-100, 0.5), (0.5, 1e-100)], [0.4, 0.6], np.ones(12)))
    even = [Pull(0, 1), Pull(1, 1)] * 4
    assert solution.q(even) == pytest.approx(naive.q_values([(0, 0.5), (0.5, 0)], [0.4, 0.6], np.ones(4)), abs=1e-12)
    solution = solve(Problem.dependent_bernoulli(points, weights, np.ones(12)))
    assert solution.q(even) == pytest.approx([3.6, 3.2], abs=1e-12)


def test_one_pull_settles_a_prior_of_zeros_and_ones():
    solution = solve(Problem.dependent_bernoulli([(0, 1), (1, 0)], [0.7, 0.3], np.ones(80)))
    assert solution.q() == pytest.approx([79.3, 79.7], abs=1e-12)
    assert solution.q([Pull(1, 0)]) == pytest.approx([79, 78], abs=1e-12)
    with pytest.raises(ValueError, match="no point of the prior allows"):
        solution.q([Pull(1, 0), Pull(0, 0)])


def test_break_evens_are_among_the_possible_outcomes():
    found = solve("feldman").break_even(1)
    assert (found.stay, found.switch, found.monotone) == (1, 1, True)
    with pytest.raises(ValueError, match="can show no censoring"):
        solve("feldman").break_even(1, censored=True)


def test_policies_can_be_evaluated_under_the_other_kind_of_prior():
    joint, apart = Problem.named("feldman", 2), Problem([priors.bernoulli(1, 1)] * 2, [1, 1])
    # Both stay on a success and switch on a failure. The first starts at random, the second with arm 1.
    assert evaluate(joint, Myopic(apart)).value == pytest.approx(0.5 + 0.58)
    assert evaluate(apart, Myopic(joint)).value == pytest.approx(0.5 + 1 / 3 + 1 / 4)


def test_many_points_count_towards_the_limits():
    points = np.random.default_rng(0).random((50_000, 2))
    problem = Problem.dependent_bernoulli(points, np.ones(50_000), np.ones(200))
    with pytest.raises(TooLargeError, match="largest horizon that fits"):
        solve(problem)
    shorter = problem.with_horizon(80)
    with pytest.raises(TooLargeError, match="Use compare"):
        evaluate(shorter, Myopic(shorter))


@pytest.mark.parametrize("seed", range(6))
def test_the_knowledge_gradient_is_optimal_with_two_pulls_left(seed):
    points, weights = naive.random_prior(np.random.default_rng(seed), 2 + seed % 2, 4)
    better, sign = (("longer", 1), ("shorter", -1))[seed // 3]
    problem = Problem.dependent_bernoulli(points, weights, [1, 0.7]).replace(better=better)
    beliefs = problem.beliefs()
    indices = KnowledgeGradient(problem).indices(beliefs)[0]
    assert indices + 0.7 * beliefs.mean.max() == pytest.approx(
        naive.q_values(points, weights, [1, 0.7], sign), abs=1e-12
    )
