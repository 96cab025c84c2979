from functools import cache

import numpy as np
import pytest
from scipy import optimize, stats

from bsbandit_env import Accrual, Problem, priors
from bsbandit_env.beliefs.batch import Beliefs
from bsbandit_env.benchmarks import compare, evaluate
from bsbandit_env.benchmarks.harness.hard_problems import hard_problem, random_numbers
from bsbandit_env.policies import Myopic, Planner, ThompsonSampling, solve
from bsbandit_env.policies.planning import coarse
from bsbandit_env.policies.planning.horizons import later_pulls
from tests.cases import as_problem, beliefs_after, random_bandit

COINS = [priors.bernoulli(1, 1), priors.bernoulli(6, 4)]
LIVES = [priors.dirichlet(stats.geom(0.1), 2), priors.dirichlet(stats.geom(0.08), 10)]


def relative_gap(problem, policy):
    optimum = solve(problem).value
    return (optimum - evaluate(problem, policy).value) / abs(optimum)


def naive_index(a, b, horizon):
    def gain(sure):
        @cache
        def pull(wins, losses):
            if wins + losses == horizon:
                return 0.0
            p = (a + wins) / (a + b + wins + losses)
            return p - sure + p * max(0, pull(wins + 1, losses)) + (1 - p) * max(0, pull(wins, losses + 1))

        return pull(0, 0)

    return optimize.brentq(gain, 0, 1)


@pytest.mark.parametrize(("a", "b"), [(1, 1), (0.3, 0.5), (9, 2), (2, 30), (60, 45)])
@pytest.mark.parametrize("horizon", [11, 61])
def test_a_coins_index_is_that_of_the_one_armed_problem(a, b, horizon):
    problem = Problem([priors.bernoulli(a, b)] * 2, np.ones(horizon))
    beliefs = problem.beliefs()
    expected = naive_index(a, b, horizon)
    assert Planner(problem).indices(beliefs)[0, 0] == pytest.approx(expected, abs=0.015 * beliefs.sd[0, 0])


def test_tables_for_long_horizons_approach_the_gittins_index():
    problem = Problem([priors.bernoulli(1, 1)] * 2, 0.99 ** np.arange(3000))
    assert Planner(problem).indices(problem.beliefs())[0, 0] == pytest.approx(0.8699, abs=0.003)


def test_later_pulls_match_their_definition():
    rng = np.random.default_rng(0)
    for discounts in np.ones(9), 0.7 ** np.arange(30), np.sort(rng.random(40).round(1))[::-1], 1 / np.arange(1, 30):
        a = np.append(discounts, 0)
        spans = ([a[t:u].sum() / (a[t] - a[u]) for u in range(t, a.size) if a[u] < a[t]] for t in range(a.size))
        least = np.array([min(span, default=1) - 1 for span in spans])
        left = [a[t + 1 :].sum() / a[t] if a[t] else 0 for t in range(a.size)]
        assert later_pulls(discounts) == pytest.approx(np.minimum(1.2 * least, left))


def test_the_gap_on_trial_is_under_five_thousandths_of_a_percent():
    assert 0 <= 1 - evaluate("trial", Planner("trial")).value / 31.221272847052 < 5e-5


def test_random_problems_are_played_within_a_fifth_of_a_percent():
    problems = [hard_problem(random_numbers(seed), beliefs=5_000) for seed in range(40)]
    assert np.quantile([relative_gap(problem, Planner(problem)) for problem in problems], 0.95) < 2e-3
    assert np.quantile([relative_gap(problem, Myopic(problem)) for problem in problems], 0.95) > 2e-2


@pytest.mark.parametrize(
    "problem",
    [
        pytest.param(Problem.named("bernoulli", 40), id="coins"),
        pytest.param(Problem(COINS, 1 / np.arange(1, 41)), id="discounts that level off"),
        pytest.param(Problem(LIVES, np.ones(40), follow_up=1, payoff="lifetime"), id="mostly never seen"),
        pytest.param(Problem(LIVES, np.ones(14), follow_up=3, better="shorter"), id="shorter is better"),
        pytest.param(Problem.named("kelley"), id="dependent"),
        pytest.param(Problem.named("paper-exponential"), id="continuous"),
    ],
)
def test_hard_cases_are_played_within_a_fiftieth_of_a_percent(problem):
    assert relative_gap(problem, Planner(problem)) < 2e-4


@pytest.mark.parametrize("precision", [0.2, 1])
def test_a_rare_long_time_does_not_hide_a_likely_short_one(precision):
    base = stats.rv_discrete(values=([1, 50, 500], [0.75, 0.23, 0.02]))
    problem = Problem(
        [priors.dirichlet(base, precision), priors.discrete([1], [0], [8])], np.ones(100), better="shorter"
    )
    assert relative_gap(problem, Planner(problem)) < 1e-3


def test_a_heavy_tail_in_continuous_time_is_played_better_than_by_thompson():
    arms = [priors.dirichlet(stats.lognorm(2, scale=3), 1), priors.discrete([1], [0], [5])]
    problem = Problem(arms, np.ones(100), better="shorter")
    table = compare(
        problem, {"planner": Planner(problem), "thompson": ThompsonSampling(problem)}, 1000, gaps=False
    ).table
    assert table.regret["planner"] < table.regret["thompson"]


@pytest.mark.parametrize(
    ("points", "horizon", "better"),
    [
        ([(0.14, 0.11, 0.99), (0, 0.45, 0.12), (0.83, 0, 0.07)], 8, "shorter"),
        ([(0, 0.05, 0.6), (0.75, 0.4, 0.8), (0, 0.85, 0.65)], 14, "longer"),
    ],
)
def test_what_one_arm_teaches_about_another_is_valued(points, horizon, better):
    problem = Problem.dependent_bernoulli(points, [1, 1, 1], np.ones(horizon), better=better)
    assert relative_gap(problem, Planner(problem)) < 2e-4


def test_the_choice_is_that_of_the_highest_index_and_leaves_the_beliefs_alone():
    problem = Problem.named("many-arms")
    planner = Planner(problem)
    rng = np.random.default_rng(0)
    beliefs = problem.beliefs(300)
    for _ in range(30):
        beliefs.update(rng.integers(5, size=300), rng.integers(1, 24, size=300), rng.random(300) < 0.2)
        counts = beliefs.seen()[1]
        assert (planner.probabilities(beliefs).argmax(axis=1) == planner.indices(beliefs).argmax(axis=1)).all()
        assert (beliefs.seen()[1] == counts).all()


@pytest.mark.parametrize(
    ("name", "horizon", "accrual", "optimum"),
    [
        ("trial", 7, Accrual(1, "even"), 18.6978812331),
        ("trial", 5, Accrual(2, "even"), 13.3764641664),
        ("bernoulli", 15, Accrual(1, "even", lag=3), 8.9595777899),
    ],
)
def test_delay_is_played_within_a_tenth_of_a_percent(name, horizon, accrual, optimum):
    problem = Problem.named(name, horizon).replace(accrual=accrual)
    assert 1 - evaluate(problem, Planner(problem)).value / optimum < 1e-3


def test_three_cohorts_of_two_are_played_better_than_by_myopic():
    problem = Problem.named("trial", 6).replace(accrual=Accrual(1, "even", cohort=2))
    assert evaluate(problem, Planner(problem)).value > 15.9279117654


@pytest.mark.parametrize("name", ["long-trial", "kelley"])
def test_news_that_comes_after_the_last_pull_earns_no_bonus(name):
    problem = Problem.named(name, 10).replace(accrual=Accrual(1, "even", lag=10))
    assert Planner(problem).indices(problem.beliefs()) == pytest.approx(problem.beliefs().mean)


def test_pending_patients_lower_the_bonus_by_what_they_have_yet_to_teach():
    problem = Problem.named("long-staggered")
    beliefs = problem.beliefs()
    cases = [[], [(0, 30.0)] * 3, [(0, 20.0)] * 3, [(0, None)] * 3, [(0, None)] * 10]
    indices = [Planner(problem, pending=pending).indices(beliefs)[0, 0] for pending in cases]
    assert indices[0] == indices[1] > indices[2] > indices[3] > indices[4] > beliefs.mean[0, 0]


@pytest.mark.parametrize("pending", [[(2, 1.0)], [(0, -1.0)], [(0.5, 1.0)], [0, 1]])
def test_bad_pending_patients_are_refused(pending):
    with pytest.raises(ValueError, match="pending"):
        Planner("trial", pending=pending)


def test_the_last_pull_and_those_before_zero_discounts_are_myopic():
    problem = Problem(COINS, [1, 1, 0, 0])
    planner = Planner(problem)
    assert (planner.indices(problem.beliefs()) > problem.beliefs().mean).all()
    for pulls in range(1, 5):
        beliefs = beliefs_after(problem, [(0, 1, False)] * pulls)
        assert (planner.indices(beliefs) == beliefs.mean).all()


@pytest.mark.parametrize("options", [{}, {"follow_up": 3, "payoff": "lifetime"}])
def test_equal_arms_tie(options):
    problem = Problem([LIVES[0]] * 3, np.ones(20), **options)
    assert Planner(problem).probabilities(problem.beliefs()) == pytest.approx(np.full((1, 3), 1 / 3))


@pytest.mark.parametrize("unit", [1e-100, 1e100])
def test_the_unit_of_time_changes_nothing(unit):
    def indices(unit):
        arms = [priors.discrete([1, 2, 1], [3, 1, 0], unit * np.array(times)) for times in ([1, 2, 9], [2, 3, 5])]
        problem = Problem(arms, np.ones(30))
        return Planner(problem).indices(problem.beliefs()) / unit

    assert indices(unit) == pytest.approx(indices(1))


def test_extreme_priors_give_finite_indices_of_at_least_the_mean():
    for seed in range(60):
        problem = as_problem(random_bandit(seed, decades=12))
        indices, beliefs = Planner(problem).indices(problem.beliefs()), problem.beliefs()
        assert np.isfinite(indices).all()
        assert (indices >= beliefs.mean).all()


def test_fifty_coins_earn_what_gittins_does_in_the_rl2_paper():
    problem = Problem([priors.bernoulli(1, 1)] * 50, np.ones(100))
    table = compare(problem, {"planner": Planner(problem)}, episodes=2000, gaps=False).table
    assert 100 * 50 / 51 - table.regret["planner"] > 85.2


def test_beliefs_past_the_horizon_are_refused():
    beliefs = beliefs_after(Problem(COINS, np.ones(5)), [(0, 1, False)] * 3)
    with pytest.raises(ValueError, match="horizon of 2"):
        Planner(Problem(COINS, np.ones(2))).indices(beliefs)


def test_an_untried_arm_has_the_same_index_in_a_batch_as_alone():
    problem = Problem([priors.dirichlet(stats.geom(0.2 + k / 50), 2) for k in range(6)], np.ones(20), follow_up=4)
    planner = Planner(problem)
    histories = [[(k % 3, 1 + k % 4), (k % 5, 2)][: 1 + k // 3 % 2] for k in range(12)]
    alone = [problem.beliefs(history=history) for history in histories]
    outcomes = problem.model.outcomes
    counts = np.vstack([problem.model.outcome_counts(one.stats) for one in alone])
    together = Beliefs.having_seen(problem.model, outcomes, counts)
    assert planner.indices(together) == pytest.approx(np.vstack([planner.indices(one) for one in alone]), rel=1e-12)


def test_a_long_grid_looks_ahead_on_a_coarse_one_with_nearly_the_same_bonuses(monkeypatch):
    arms = [priors.dirichlet(stats.geom(rate), 3) for rate in (0.005, 0.006)]
    problem = Problem(arms, np.ones(60), stats.geom(0.001), 400)
    beliefs = problem.beliefs(history=[(0, 30), (0, 400, True), (1, 250), (1, 90, True), (0, 170)])
    bonuses = Planner(problem).indices(beliefs) - beliefs.mean
    monkeypatch.setattr(coarse, "_LONG", 10_000)
    exact = Planner(problem).indices(beliefs) - beliefs.mean
    assert bonuses == pytest.approx(exact, rel=0.05)
    assert not np.array_equal(bonuses, exact)
