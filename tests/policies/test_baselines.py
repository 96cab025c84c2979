import numpy as np
import pytest
from scipy import stats

from bsbandit_env import Problem, priors
from bsbandit_env.benchmarks import compare, evaluate
from bsbandit_env.policies import (
    VDBE,
    BayesUCB,
    EpsilonDecreasing,
    EpsilonFirst,
    EpsilonGreedy,
    IgnoringCensoring,
    KnowledgeGradient,
    Myopic,
    Optimal,
    StayWithWinner,
    ThompsonSampling,
    best,
)
from bsbandit_env.policies.choice import choose, choose_best
from tests.cases import assert_mean, beliefs_after


def coins(*shapes, horizon=50, **options):
    return Problem([priors.bernoulli(*shape) for shape in shapes], np.ones(horizon), **options)


def test_ties_are_split_evenly_even_at_the_level_of_rounding():
    scores = [[0.1 + 0.2, 0.3, 0.29], [-1, -1, -1], [0, np.inf, 1], [-np.inf, -np.inf, 0]]
    assert best(scores).tolist() == [[0.5, 0.5, 0], [1 / 3] * 3, [0, 1, 0], [0, 0, 1]]
    with pytest.raises(ValueError, match="scores must be numbers"):
        best([[np.nan, 1]])


def test_thompson_pulls_an_arm_as_often_as_it_is_the_best():
    problem = coins((1, 1), (1, 1))
    beliefs = beliefs_after(problem, [(0, 1), (1, 0)], 20_000)
    assert_mean(ThompsonSampling(problem).act(beliefs, np.random.default_rng(0))[0] == 0, 5 / 6)


def test_epsilon_first_explores_for_its_share_of_the_horizon():
    problem = coins((9, 1), (1, 9), horizon=10)
    chances = [EpsilonFirst(problem, 0.3).probabilities(beliefs_after(problem, [(0, 1)] * t))[0, 1] for t in range(5)]
    assert chances == [0.5, 0.5, 0.5, 0, 0]


def test_vdbe_follows_tokics_update_and_starts_again_with_each_episode():
    problem, rng = coins((1, 1), (1, 1)), np.random.default_rng(0)
    policy, state, epsilon = VDBE(problem, sigma=0.5), None, 1.0
    for wins in range(4):
        actions, state = policy.act(beliefs_after(problem, [(0, 1)] * wins, 10_000), rng, state)
        if wins:
            boltzmann = np.exp(-((wins + 1) / (wins + 2) - wins / (wins + 1)) / (0.5 * problem.scale))
            epsilon = (1 - boltzmann) / (1 + boltzmann) / 2 + epsilon / 2
        assert state[1] == pytest.approx(np.full(10_000, epsilon))
        assert_mean(actions, epsilon / 2)
    assert (policy.act(problem.beliefs(10_000), rng, state)[1][1] == 1).all()


@pytest.mark.parametrize("policy", [VDBE, lambda problem: StayWithWinner(problem, as_printed=True)])
def test_a_policy_with_a_state_refuses_to_go_on_without_it(policy):
    problem, rng = Problem.named("trial", 3), np.random.default_rng(0)
    with pytest.raises(ValueError, match="pass back the state"):
        policy(problem).act(beliefs_after(problem, [(0, 1)]), rng)
    with pytest.raises(ValueError, match="state is for 3 episodes"):
        policy(problem).act(problem.beliefs(2), rng, policy(problem).act(problem.beliefs(3), rng)[1])


@pytest.mark.parametrize("better", ["longer", "shorter"])
def test_bayes_ucb_uses_the_exact_quantiles_of_bernoulli_arms(better):
    problem = coins((1, 1), (0.2, 7), (300, 2), better=better)
    found = BayesUCB(problem).indices(beliefs_after(problem, [(0, 1)] * 6 + [(0, 0)] * 3))[0]
    posterior = stats.beta([7, 0.2, 300], [4, 7, 2])
    assert found == pytest.approx(posterior.ppf(0.9) if better == "longer" else -posterior.ppf(0.1), rel=1e-9)


@pytest.mark.parametrize("name", ["trial", "long-trial", "paper-uniform", "paper-geometric", "paper-exponential"])
def test_bayes_ucb_is_near_the_quantiles_of_other_arms(name):
    problem = Problem.named(name, 12)
    beliefs = beliefs_after(problem, [(k % 2, 19 + k % 3 if "uniform" in name else 1 + k % 5) for k in range(9)], 4000)
    below = beliefs.sample_means(np.random.default_rng(0)) <= BayesUCB(problem).indices(beliefs)
    assert below.mean(axis=0) == pytest.approx([0.9, 0.9], abs=0.04)


def test_the_knowledge_gradient_is_optimal_with_two_pulls():
    problem = Problem.named("trial", 2)
    beliefs = problem.beliefs()
    q, indices = Optimal(problem).solution.q(), KnowledgeGradient(problem).indices(beliefs)[0]
    assert indices + 0.98 * beliefs.mean.max() == pytest.approx(q)


def test_in_continuous_time_the_knowledge_gradient_takes_the_next_mean_as_normal():
    problem = Problem.named("paper-exponential").replace(censoring=None)
    # One pull moves a Dirichlet(1) mean half way to the lifetime, whose deviation is its mean.
    gains = [stats.norm(0, step).expect(lambda x: x - 2, lb=2) for step in (5, 6)]
    assert KnowledgeGradient(problem).indices(problem.beliefs())[0] == pytest.approx([10, 12] + 1.7 * np.array(gains))


@pytest.mark.parametrize(
    ("payoff", "seen", "told"),
    [
        ("observed", (0, 2, True), (0, 2)),
        ("observed", (1, 2.5, True), (1, 2)),
        ("observed", (0, 0.5, True), (0, 1)),
        ("observed", (0, 3, False), (0, 3)),
        ("observed", (0, 5, True), (0, 5)),
        ("observed", (0, 5, False), (0, 5)),
        ("lifetime", (0, 4, True), (0, 4)),
        ("lifetime", (0, 5, True), (0, 5)),
    ],
)
def test_ignoring_censoring_reads_a_censoring_as_an_event(payoff, seen, told):
    problem = Problem.named("trial").replace(payoff=payoff, censoring=stats.expon(scale=9))
    shown = IgnoringCensoring(Myopic(problem)).shown(beliefs_after(problem, [seen]))
    assert shown.mean == pytest.approx(beliefs_after(problem, [told]).mean)


def test_ignoring_censoring_in_continuous_time():
    problem = Problem([priors.dirichlet(stats.uniform(2, 6), 1)] * 2, [1, 1], stats.expon(scale=5), payoff="lifetime")
    shown = IgnoringCensoring(Myopic(problem)).shown(beliefs_after(problem, [(0, 3.5, True), (1, 0.5, True)]))
    assert shown.mean[0] == pytest.approx([(5 + 3.5) / 2, (5 + 2) / 2])


@pytest.mark.parametrize("options", [{}, {"follow_up": 7}, {"censoring": stats.geom(0.5), "payoff": "lifetime"}])
def test_ignoring_censoring_changes_nothing_where_nothing_is_censored(options):
    problem = coins((1, 1), (2, 3), horizon=6, **options)
    assert evaluate(problem, IgnoringCensoring(Myopic(problem))) == evaluate(problem, Myopic(problem))


def test_ignoring_censoring_costs_the_optimal_policy():
    problem = Problem.named("trial", 5)
    policy = IgnoringCensoring(StayWithWinner(problem))
    row = compare(problem, {"misled": policy}, episodes=20_000).table.iloc[0]
    assert 13.574751147473 - evaluate(problem, policy).value == pytest.approx(row.gap, abs=4 * row.gap_se)
    assert row.gap > 10 * row.gap_se


@pytest.mark.parametrize(
    ("policy", "options"),
    [
        (EpsilonGreedy, {"epsilon": 1.5}),
        (EpsilonGreedy, {"epsilon": float("nan")}),
        (EpsilonFirst, {"epsilon": 10}),
        (EpsilonDecreasing, {"epsilon": -1}),
        (VDBE, {"sigma": 0}),
        (VDBE, {"delta": 2}),
        (Myopic, {"seed": -1}),
        (Myopic, {"seed": 0.5}),
    ],
)
def test_a_bad_parameter_is_named(policy, options):
    ((name, value),) = options.items()
    with pytest.raises(ValueError, match=f"{name} is {value}; use"):
        policy("trial", **options)


def test_choosing_the_best_in_one_pass_splits_ties_as_two_passes_do():
    scores = np.random.default_rng(0).choice([-np.inf, 0.0, 1.0, 1.0 + 1e-15], (5000, 4))
    one, two = np.random.default_rng(1), np.random.default_rng(1)
    assert np.array_equal(choose_best(scores, one), choose(best(scores), two))
    with pytest.raises(ValueError, match="scores must be numbers"):
        choose_best(np.array([[1.0, np.nan]]), one)
