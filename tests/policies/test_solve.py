import pickle

import numpy as np
import pytest
from scipy import stats

from bsbandit_env import Problem, Pull, TooLargeError, priors
from bsbandit_env.policies import solve
from tests import naive
from tests.cases import as_problem, beliefs_after, random_bandit, random_history


@pytest.mark.parametrize("seed", range(120))
def test_the_solver_agrees_with_a_recursion_over_histories(seed):
    bandit = random_bandit(seed, decades=8 if seed % 3 == 0 else 1)
    problem = as_problem(bandit)
    solution = solve(problem)
    assert solution.value == pytest.approx(max(naive.q(bandit)), rel=1e-10)
    assert solution.error == 0
    for length in range(problem.horizon):
        history = random_history(bandit, length, seed)
        expected = pytest.approx(naive.q(bandit, history), rel=1e-10)
        assert solution.q(history) == expected
        assert solution.q_values(beliefs_after(problem, history))[0] == expected


@pytest.mark.parametrize("seed", range(10))
def test_a_history_may_hold_censorings_that_the_law_never_gives(seed):
    bandit = random_bandit(seed, arms=2, horizon=4)
    history = [(k, 0.9 * arm.times[-1], True) for k, arm in enumerate(bandit.arms) if arm.times[-1]]
    assert solve(as_problem(bandit)).q(history) == pytest.approx(naive.q(bandit, history), rel=1e-10)


@pytest.mark.parametrize(
    ("name", "horizon", "value", "delta"),
    [
        ("trial", 5, 13.574751147473, 0.055416731499),
        ("trial", 12, 31.221272847052, 0.149186641378),
        ("paper-geometric", 3, 35.3712238374, -2.5017273666),
        ("paper-uniform", 3, 54.3990311040, -0.1702239460),
        ("bernoulli", 60, 38.562343246635564, 0),  # Jacko's BinaryBandit.jl, as are the next two
        ("bernoulli", 100, 64.91842065102297, 0),
        ("bernoulli", 200, 131.0940810131155, 0),
    ],
)
def test_reference_values(name, horizon, value, delta):
    solution = solve(Problem.named(name, horizon))
    assert solution.error < 1e-6
    assert (solution.value, solution.delta) == pytest.approx((value, delta), abs=solution.error + 1e-10)


@pytest.mark.parametrize(("arms", "horizon", "value"), [(3, 30, 20.65885519093328), (4, 20, 13.994438047824525)])
def test_reference_values_for_more_arms(arms, horizon, value):
    assert solve(Problem([priors.bernoulli(1, 1)] * arms, np.ones(horizon))).value == pytest.approx(value, rel=1e-12)


@pytest.mark.parametrize(
    ("censored", "deltas", "stay", "switch"),
    [
        (False, [-1.043979, -0.573368, -0.134111, 0.256362, 0.528138], 4, 4),
        (True, [0.210465, 0.303185, 0.442298, 0.528138, 0.528138], -np.inf, -np.inf),
    ],
)
def test_delta_after_one_pull_of_the_trial(censored, deltas, stay, switch):
    solution = solve(Problem.named("trial", 5))
    found = [np.subtract(*solution.q([Pull(0, time, censored)])) for time in range(1, 6)]
    assert found == pytest.approx(deltas, abs=1e-6)
    even = solution.break_even(0, censored)
    assert (even.stay, even.switch, even.monotone) == (stay, switch, True)


@pytest.mark.parametrize("seed", range(15))
def test_the_papers_recursion_for_delta(seed):
    """Equation (2) of Peluso et al.: Delta from the Deltas of the problems that are left after one pull."""
    bandit = random_bandit(seed, arms=2, horizon=4)
    problem = as_problem(bandit)

    def later(history):
        return solve(problem.after(history)).delta

    first, second = map(bandit.mean, bandit.arms)
    expected = (bandit.discounts[0] - bandit.discounts[1]) * (first - second)
    expected += bandit.expect((), 0, lambda history: max(later(history), 0))
    expected -= bandit.expect((), 1, lambda history: max(-later(history), 0))
    assert solve(problem).delta == pytest.approx(expected, abs=1e-11)


@pytest.mark.parametrize("seed", range(25))
def test_delta_rises_with_the_observation_under_the_papers_condition(seed):
    """Proposition 3.1, whose condition is beta[j] <= alpha[j + 1] + beta[j + 1]."""
    rng, arms = np.random.default_rng(seed), []
    for _ in range(2):
        alpha, beta = 10 ** rng.uniform(-1, 1, 4), np.zeros(4)
        for j in (2, 1, 0):
            beta[j] = rng.uniform(0.2, 1) * (alpha[j + 1] + beta[j + 1])
        arms.append(priors.discrete(alpha, beta))
    solution = solve(Problem(arms, np.sort(rng.random(5))[::-1], stats.geom(rng.uniform(0.05, 0.5)), payoff="lifetime"))
    for censored, times in [(False, [1, 2, 3, 4]), (True, [1, 2, 3])]:
        deltas = [np.subtract(*solution.q([(0, time, censored)])) for time in times]
        assert np.diff(deltas).min() > -1e-12


def test_without_that_condition_a_longer_life_can_be_worse_news():
    arm = priors.discrete([1, 0.1, 0.01, 0.1], [10, 0.11, 0.1, 0])
    after = [arm.update([time]).mean() for time in (1, 2)]
    assert after[1] < after[0]
    rival = priors.discrete([1], [0], [np.mean(after)])
    assert not solve(Problem([arm, rival], [1, 1])).break_even(0).monotone


@pytest.mark.parametrize("seed", range(30))
def test_break_evens_are_the_first_events_that_reach_their_bars(seed):
    bandit = random_bandit(seed, arms=2, horizon=3)
    arm, sign = seed % 2, bandit.sign

    def advantage(history):
        values = naive.q(bandit, history)
        return values[arm] - values[1 - arm]

    times = sorted((t for t, censored in bandit.outcomes(bandit.arms[arm]) if not censored), reverse=sign < 0)
    solution = solve(as_problem(bandit))
    if not times:
        with pytest.raises(ValueError, match="can show no event"):
            solution.break_even(arm)
        return
    even = solution.break_even(arm)
    for found, bar in [(even.stay, advantage([])), (even.switch, 0)]:
        reach = [time for time in times if advantage([(arm, time, False)]) >= bar - 1e-12]
        assert found == (-sign * np.inf if reach == times else reach[0] if reach else sign * np.inf)


def test_the_error_covers_a_cut():
    solution = solve("paper-geometric", tolerance=0.01)
    assert 0 < abs(solution.value - 35.3712238374) <= solution.error <= 0.01


@pytest.mark.parametrize("time", [400, 20_000])
def test_q_after_an_observation_far_past_the_cut(time):
    """With one pull left Q is the discounted posterior mean, and Dirichlet's has a closed form."""
    solution = solve("paper-geometric")
    assert solution.q([(0, time), (1, time, True)]) == pytest.approx([0.4 * (10 + time), 0.4 * (25 + time)], rel=1e-9)
    assert solution.q([(0, time)])[0] == pytest.approx(1.7 * (10 + time) / 2, rel=1e-6)


def test_a_refusal_names_the_largest_horizon_that_fits():
    with pytest.raises(TooLargeError, match=r"largest horizon that fits is \d+") as refusal:
        solve(Problem.named("trial", 100), max_gb=0.001)
    largest = int(str(refusal.value).split("fits is ")[1].split(".")[0])
    assert solve(Problem.named("trial", largest), max_gb=0.001).value > 0
    with pytest.raises(TooLargeError):
        solve(Problem.named("trial", largest + 1), max_gb=0.001)


def test_a_solution_survives_pickling():
    solution = solve(Problem.named("trial", 5))
    data, expected = pickle.dumps(solution), solution.q([(0, 2)])
    del solution
    assert (pickle.loads(data).q([(0, 2)]) == expected).all()
