from functools import cache

import numpy as np
import pytest

from bsbandit_env import Problem, TooLargeError
from bsbandit_env.benchmarks import TwoPoint, check_myopic
from bsbandit_env.policies import solve
from tests.dependent import naive


def two_point(points, discounts=(1, 1, 1), xi=0.5, **options):
    return TwoPoint(Problem.dependent_bernoulli(points, [1 - xi, xi], discounts, **options))


def crossing(rng):
    """A prior with b > a and c > d."""
    (a, b), (d, c) = np.sort(rng.random((2, 2)))
    return np.array([(a, b), (c, d)])


@pytest.mark.parametrize(
    ("points", "expected"),
    [
        ([(0.3, 0.7), (0.7, 0.3)], [0.5] * 5),
        ([(0.2, 0.8), (0.6, 0.4)], [0.75] * 5),
        ([(0.2, 0.6), (0.9, 0.5)], [0.5, 0.387096774, 0.313924051, 0.234047563, 0.148905829]),
    ],
)
def test_reference_thresholds(points, expected):
    two = two_point(points, np.ones(10))
    assert two.thresholds()[[0, 1, 2, 4, 9]] == pytest.approx(expected, abs=1e-9)
    assert two.thresholds([10, 2]) == pytest.approx([expected[4], expected[1]], abs=1e-9)
    assert two.best_above == 0
    swapped = two_point(points[::-1], np.ones(10))
    assert (swapped.thresholds([10])[0], swapped.best_above) == (pytest.approx(1 - expected[4], abs=1e-9), 1)


@pytest.mark.parametrize("seed", range(15))
def test_kelleys_conditions_hold_exactly_when_the_thresholds_coincide(seed):
    rng = np.random.default_rng(seed)
    (a, b), (c, d) = anywhere = crossing(rng)
    low, high = rng.uniform(0.02, 0.45), rng.uniform(0.55, 0.98)
    meeting = {"a + b = c + d = 1": [(low, 1 - low), (high, 1 - high)], "(c, d) = (b, a)": [(a, b), (b, a)]}
    for name, points in meeting.items():
        two = two_point(points, np.ones(6), rng.random())
        assert [key for key, holds in two.conditions.items() if holds] == [name]
        assert np.ptp(two.thresholds()) < 1e-11
        assert check_myopic(two.problem).optimal
    nudged = [np.multiply(points, [(1 - 1e-4, 1), (1, 1)]) for points in meeting.values()]
    for points in (anywhere, *nudged, [(0, b), (c, d)], [(a, 1), (c, 0)]):
        two = two_point(points)
        first, *later = two.thresholds()
        assert not any(two.conditions.values())
        assert np.ptp([first, *later]) > 1e-9
        n = 2 + np.argmax(np.abs(np.array(later) - first))
        assert not check_myopic(two_point(points, np.ones(n), (first + later[n - 2]) / 2).problem).optimal


@pytest.mark.parametrize("seed", range(6))
def test_an_arm_that_is_better_at_both_points_is_always_pulled(seed):
    rng = np.random.default_rng(seed)
    better = seed % 2
    points = np.sort(rng.random((2, 2)))[:, :: 1 if better else -1]
    two = two_point(points, np.ones(6), rng.random())
    assert list(two.conditions.values()) == [better == 1, better == 0, False, False]
    assert two.advantage() == pytest.approx(two.problem.arms.weights @ points @ [1, -1])
    assert two.mistakes() == pytest.approx([better, 1 - better])
    assert check_myopic(two.problem).optimal
    with pytest.raises(ValueError, match="no thresholds"):
        two.thresholds()


@pytest.mark.parametrize("seed", range(6))
def test_advantages_and_thresholds_take_the_last_discounts_that_pay(seed):
    rng = np.random.default_rng(seed)
    points, discounts, sign = crossing(rng), np.sort(rng.random(5))[::-1], (-1) ** seed
    two = two_point(points, [*discounts, 0], better="longer" if sign > 0 else "shorter")
    assert two.best_above == (sign < 0)
    for left, alpha in enumerate(two.thresholds(), 1):
        for xi in (alpha, rng.random()):
            q = naive.q_values(points, [1 - xi, xi], discounts[-left:], sign)
            assert two.advantage(xi, left) == pytest.approx(q[0] - q[1], abs=1e-13)
        assert two.advantage(alpha, left) == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("seed", range(5))
def test_mistakes_match_a_recursion_that_counts_them(seed):
    rng = np.random.default_rng(seed)
    points, xi = crossing(rng), rng.random()

    @cache
    def fewest(first, second, left):
        """By arm, for weights that are not normalised."""
        if not left:
            return [0]
        return [
            (first, second)[arm] + sum(min(fewest(first * p, second * q, left - 1)) for p, q in (theta, 1 - theta))
            for arm, theta in enumerate(points.T)
        ]

    assert two_point(points, 0.9 ** np.arange(6), xi).mistakes() == pytest.approx(fewest(1 - xi, xi, 6), abs=1e-11)


def test_feldmans_fewest_mistakes_are_the_most_successes():
    assert 7 - 0.4 * TwoPoint("feldman").mistakes() == pytest.approx(solve("feldman").q(), abs=1e-12)


def test_probabilities_that_differ_by_rounding_count_as_equal():
    two = two_point([(0.1 + 0.2, 0.3), (0.2, 0.6)])
    assert two.conditions["a <= b and c <= d"]
    assert two.mistakes().tolist() == [0.5, 0]


def test_refusals():
    with pytest.raises(ValueError, match="joint prior on two points"):
        TwoPoint("bernoulli")
    with pytest.raises(ValueError, match="left is 11"):
        TwoPoint("kelley").advantage(0.5, 11)
    with pytest.raises(ValueError, match=r"xi is 1\.5"):
        TwoPoint("kelley").advantage(1.5)
    with pytest.raises(TooLargeError, match="Ask for fewer"):
        TwoPoint(Problem.named("kelley", 600)).thresholds()
