import json
import pickle
from fractions import Fraction

import numpy as np
import pytest
from scipy import stats

from bsbandit_env import Problem, Pull, TooLargeError
from bsbandit_env.policies import Myopic, ThompsonSampling
from tests.dependent import naive

POINTS = [(0.2, 0.6), (0.9, 0.5)]


def having_seen(problem, history):
    beliefs = problem.beliefs()
    for arm, time in history:
        beliefs.update([arm], [time])
    return beliefs


@pytest.mark.parametrize("seed", range(10))
def test_moments_match_bayes_rule(seed):
    rng = np.random.default_rng(seed)
    points, weights = naive.random_prior(rng, 2 + seed % 3, 6)
    problem = Problem.dependent_bernoulli(points, weights, np.ones(12))
    history = [(arm, int(rng.random() < points[0, arm])) for arm in rng.integers(0, points.shape[1], seed)]
    for arm, won in history:
        weights = weights * (points[:, arm] if won else 1 - points[:, arm])
    weights = weights / weights.sum()
    mean, beliefs = weights @ points, having_seen(problem, history)
    news = sum(
        (weights @ (chance * points) - (weights @ chance) * mean) ** 2 / np.maximum(weights @ chance, 1e-300)
        for chance in (points, 1 - points)
    )
    assert beliefs.mean[0] == pytest.approx(mean, abs=1e-14)
    assert beliefs.sd[0] == pytest.approx(np.sqrt(weights @ (points - mean) ** 2), abs=1e-14)
    assert beliefs.news[0] == pytest.approx(news, abs=1e-14)
    rest = problem.after(history)
    assert rest.arms.weights == pytest.approx(weights, abs=1e-14)
    assert [arm.mean() for arm in rest.arms] == pytest.approx(mean, abs=1e-14)
    assert rest.beliefs().ledger.moments == pytest.approx(beliefs.ledger.moments, abs=1e-14)


def test_a_weight_below_the_smallest_float_comes_back():
    problem = Problem.dependent_bernoulli(POINTS, [0.52, 0.48], np.ones(2000))
    against, back = [Pull(0, 0)] * 600, [Pull(0, 1)] * 829
    odds = Fraction(48, 52) * Fraction(1, 8) ** 600 * Fraction(9, 2) ** 829
    xi = float(odds / (1 + odds))
    assert 0.1 < xi < 0.9
    halfway = Problem.from_dict(problem.after(against).to_dict())
    assert halfway.arms.weights.tolist() == [1, 0]
    assert halfway.after(back).arms.weights[1] == pytest.approx(xi, abs=1e-11)
    means = [0.2 + 0.7 * xi, 0.6 - 0.1 * xi]
    assert having_seen(problem, [pull[:2] for pull in against + back]).mean[0] == pytest.approx(means, abs=1e-11)
    assert having_seen(halfway, [pull[:2] for pull in back]).mean[0] == pytest.approx(means, abs=1e-11)


def test_one_impossible_outcome_outweighs_any_number_of_unlikely_ones():
    problem = Problem.dependent_bernoulli([(1, 0.9), (1e-30, 0.1)], [1, 1e-300], np.ones(500))
    history = [(0, 1)] * 498 + [(0, 0)]
    assert having_seen(problem, history).mean[0].tolist() == [1e-30, 0.1]
    assert problem.after(history).arms.weights.tolist() == [0, 1]


def test_a_wrong_prior_that_is_ruled_out_follows_its_least_contradicted_point():
    problem = Problem.dependent_bernoulli([(0, 1), (1, 0)], [0.9, 0.1], np.ones(5))
    assert having_seen(problem, [(0, 1), (0, 1), (0, 0)]).mean[0].tolist() == [1, 0]


def test_myopic_and_thompson_learn_about_one_arm_from_the_other():
    problem = Problem.dependent_bernoulli([(0.1, 0.0), (0.5, 0.9), (0.9, 0.7)], [5, 2, 3], np.ones(5))
    beliefs = problem.beliefs(20_000)
    assert Myopic(problem).probabilities(beliefs)[0].tolist() == [1, 0]
    beliefs.update(np.zeros(20_000, int), np.ones(20_000))
    drawn = beliefs.sample_means(np.random.default_rng(0))
    assert np.unique(drawn, axis=0).tolist() == problem.arms.points.tolist()
    actions = ThompsonSampling(problem).act(beliefs, np.random.default_rng(1))[0]
    assert stats.binomtest(actions.sum(), actions.size, 1.0 / 4.2).pvalue > 1e-3
    assert having_seen(problem, [(0, 1)]).mean[0, 1] == pytest.approx((0.9 + 2.7 * 0.7) / 4.2)


@pytest.mark.parametrize("seed", range(8))
def test_a_problem_equals_the_one_read_from_its_dict(seed):
    points, weights = naive.random_prior(np.random.default_rng(seed), 3, 7)
    problem = Problem.dependent_bernoulli(points, weights, [1, 0.9, 0.5], labels="abc", better="shorter")
    for one in (problem, problem.after([Pull(1, 1)])):
        assert Problem.from_dict(json.loads(json.dumps(one.to_dict()))) == one == pickle.loads(pickle.dumps(one))
    assert problem.after([Pull(1, 1)]) != problem.after([Pull(1, 0)])


def test_a_toml_file(tmp_path):
    path = tmp_path / "coins.toml"
    path.write_text("Points = [[0.2, 0.6], [0.9, 0.5]]\nweights = [0.52, 0.48]\nhorizon = 10\n")
    assert Problem.load(path) == Problem.named("kelley")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"weights": [1, -0.5]}, r"weights\[1\] is -0.5"),
        ({"weights": [0, 0]}, "all zero"),
        ({"weights": [1, np.nan]}, r"weights\[1\] is nan"),
        ({"weights": [1]}, "2 points but 1 weights"),
        ({"points": [[0.2, 0.6], [1.2, 0.5]]}, r"points\[1\]\[0\] is 1.2, outside the unit square"),
        ({"points": [[0.2, np.nan], [0.2, 0.5]]}, r"points\[0\]\[1\] is nan"),
        ({"points": [[0.2, 0.6], [0.5]]}, "rows of one length"),
        ({"points": []}, "rows of one length"),
        ({"points": [[0.2], [0.5]]}, "at least 2 arms"),
        ({"weights": None}, "either arms"),
        ({"arms": [{"prior": "bernoulli", "a": 1, "b": 1}] * 2}, "either arms"),
        ({"follow_up": 3}, "never censored"),
        ({"successes": [1.5, 0]}, "a whole number"),
        ({"points": [[0, 0.5], [0, 0.6]], "successes": [1, 0]}, "no point of the prior allows"),
    ],
)
def test_bad_priors_are_refused(changes, message):
    with pytest.raises(ValueError, match=message):
        Problem.from_dict({"points": POINTS, "weights": [1, 1], "horizon": 3} | changes)


def test_too_many_points_are_refused():
    with pytest.raises(TooLargeError, match="use fewer points"):
        Problem.dependent_bernoulli(np.zeros((500_001, 2)), np.ones(500_001), [1])


def test_huge_weights_do_not_overflow():
    assert Problem.dependent_bernoulli(POINTS, [1e308, 1e308], [1]).arms.weights.tolist() == [0.5, 0.5]


@pytest.mark.parametrize(
    ("pull", "message"),
    [(Pull(0, 2), "an event at 2"), (Pull(1, 1, True), "a censoring at 1"), (Pull(0, 1), "success of arm 0")],
)
def test_impossible_outcomes_are_refused(pull, message):
    beliefs = Problem.dependent_bernoulli([(0, 0.6), (0, 0.5)], [1, 1], [1, 1]).beliefs()
    with pytest.raises(ValueError, match=message):
        beliefs.update([pull.arm], [pull.time], [pull.censored])
