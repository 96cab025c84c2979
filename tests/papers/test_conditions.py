import numpy as np
import pytest
from scipy import stats

from bsbandit_env import Problem, priors
from bsbandit_env.benchmarks.papers import check_conditions
from bsbandit_env.policies import solve

GEOM, EXPON = stats.geom(0.3), stats.expon(scale=10)


def verdicts(arm, discounts=(1,), rival=None, **study):
    problem = Problem([arm, rival or arm], discounts, **study)
    return {one.name: one.holds for one in check_conditions(solve(problem)) if one.arm == 0}


@pytest.mark.parametrize(
    ("arm", "ordered", "escapes"),
    [
        (priors.dirichlet(GEOM, 2), True, True),
        (priors.dirichlet(GEOM, 1e-6).update([3, 900]), True, True),
        (priors.dirichlet(GEOM, 2).update([3], [True]), False, True),
        (priors.homogeneous(GEOM, 2), True, False),
        (priors.beta_stacy(GEOM, {0: 1, 4: 5}), True, True),
        (priors.beta_stacy(GEOM, {0: 5, 4: 1}), False, True),
        (priors.beta_stacy(GEOM, {0: 5, 900: 1}), False, True),
        (priors.beta_stacy(GEOM, lambda t: 1 + t), True, True),
        (priors.beta_stacy(GEOM, lambda t: 0.7**-t), True, False),
        (priors.discrete([1, 0.1, 0.01, 0.1], [10, 0.11, 0.1, 0]), False, True),
        (priors.bernoulli(5, 1), True, True),
    ],
    ids=str,
)
def test_discrete_priors(arm, ordered, escapes):
    found = verdicts(arm)
    assert (found["3.1"], found["(5)"]) == (ordered, escapes)


@pytest.mark.parametrize(
    ("arm", "ordered", "escapes"),
    [
        (priors.dirichlet(EXPON, 2).update([3.5]), True, True),
        (priors.dirichlet(EXPON, 2).update([3.5], [True]), False, True),
        (priors.homogeneous(EXPON, 0.5), True, False),
        (priors.dirichlet(stats.uniform(1, 5), 2), True, True),
        (priors.beta_stacy(EXPON, {0: 1, 3.5: 5}), True, True),
        (priors.beta_stacy(EXPON, {0: 5, 3.5: 1}), False, True),
        (priors.beta_stacy(EXPON, lambda t: 0.1 + 20 * np.exp(-(t**4) / 150)), False, True),
    ],
    ids=str,
)
def test_continuous_priors(arm, ordered, escapes):
    found = verdicts(arm)
    assert (found["4.1"], found["(5)"]) == (ordered, escapes)
    assert (arm.update([3.0]).mean() < arm.update([4.5]).mean()) == ordered


def test_a_fall_after_follow_up_does_not_count():
    assert verdicts(priors.beta_stacy(GEOM, {0: 5, 9: 1}), follow_up=5)["3.1"]


@pytest.mark.parametrize(
    ("study", "unbounded"),
    [
        ({}, True),
        ({"censoring": stats.geom(0.1), "payoff": "lifetime"}, True),
        ({"censoring": stats.geom(0.1)}, False),
        ({"follow_up": 9, "payoff": "lifetime"}, False),
    ],
)
def test_caps(study, unbounded):
    assert verdicts(priors.dirichlet(GEOM, 1), **study)["unbounded"] == unbounded


def test_delta_rises_with_the_observation_wherever_3_1_holds():
    rng, outcomes = np.random.default_rng(0), set()
    for _ in range(60):
        arms = [priors.discrete(rng.exponential(size=4), [*rng.exponential(size=3), 0]) for _ in range(2)]
        solution = solve(Problem(arms, [1, 0.9, 0.7, 0.7], censoring=stats.randint(1, 9), payoff="lifetime"))
        for one in check_conditions(solution):
            if one.name == "3.1":
                outcomes.add((one.holds, bool(np.diff(solution.break_even(one.arm).advantages).min() > -1e-12)))
    assert outcomes == {(True, True), (False, True), (False, False)}


@pytest.mark.parametrize(
    ("rival", "expected"),
    [(0.3, (True, True)), (0.9, (True, False)), (0.1, (False, True))],
)
def test_the_worst_event(rival, expected):
    # After an event at 1 the mean is 3.1 against the rival's 1 / p. Discounting shrinks a large deficit towards 0.
    found = verdicts(priors.dirichlet(GEOM, 9), [1, 0.5], priors.dirichlet(stats.geom(rival), 1e6))
    assert (found["(7)"], found["(8)"]) == expected
