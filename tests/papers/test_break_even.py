import math

import numpy as np
import pytest
from scipy import stats

from bsbandit_env import Problem, Pull, priors
from bsbandit_env.policies import solve


def by_trying_all(problem, arm, censored, times, history=()):
    """b and d from a new solve after every time."""

    def advantage(pulls):
        return solve(problem.after(pulls) if pulls else problem).delta * (1 - 2 * arm)

    sign = problem.study.sign
    times = np.array(times, dtype=float)[:: int(sign)]
    after = np.array([advantage([*history, Pull(arm, time, censored)]) for time in times])
    reached = [after >= bar - 1e-10 for bar in (advantage(history), 0)]
    return tuple(-sign * math.inf if r.all() else times[r.argmax()] if r.any() else sign * math.inf for r in reached)


def test_the_trials_curves():
    solution = solve(Problem.named("trial", horizon=5))
    event, censoring = solution.break_even(0), solution.break_even(0, censored=True)
    assert event.advantages == pytest.approx([-1.043979, -0.573368, -0.134111, 0.256362, 0.528138], abs=1e-6)
    assert censoring.advantages == pytest.approx([0.210465, 0.303185, 0.442298, 0.528138, 0.528138], abs=1e-6)
    assert (event.stay, event.switch, event.monotone) == (4, 4, True)
    assert (censoring.stay, censoring.switch) == (-math.inf, -math.inf)


@pytest.mark.parametrize("better", ["longer", "shorter"])
@pytest.mark.parametrize("history", [[], [Pull(0, 2, True), Pull(1, 4)]])
def test_either_arm_and_flag_against_trying_every_time(better, history):
    problem = Problem.named("trial", horizon=5).replace(better=better)
    solution = solve(problem)
    for arm in (0, 1):
        for censored in (False, True):
            found = solution.break_even(arm, censored, history)
            assert (found.stay, found.switch) == by_trying_all(problem, arm, censored, range(1, 6), history)


def test_tables_that_were_not_kept_still_give_the_second_pull(monkeypatch):
    problem = Problem.named("trial", horizon=7).replace(follow_up=4)
    expected = solve(problem.after([Pull(1, 2)])).q()
    monkeypatch.setattr("bsbandit_env.policies.exact.refinement._SMALL_BYTES", 0)
    monkeypatch.setattr(Problem, "after", None)
    assert solve(problem).q([Pull(1, 2)]) == pytest.approx(expected, abs=1e-12)


def test_a_break_even_far_beyond_the_grid():
    # With one pull left after it, d is where the posterior mean (2000 * 2 + x) / 2001 reaches 1 / 0.3.
    arms = [priors.dirichlet(stats.geom(0.5), 2000), priors.dirichlet(stats.geom(0.3), 1)]
    assert solve(Problem(arms, [1, 1])).break_even(0).switch == math.ceil(2001 / 0.3 - 4000 - 1e-9)


def test_a_homogeneous_arm_may_have_no_break_even():
    arms = [priors.homogeneous(stats.geom(0.5), 1), priors.dirichlet(stats.geom(0.1), 1)]
    found = solve(Problem(arms, [1, 1])).break_even(0)
    assert found.switch == math.inf
    assert found.times[-1] > 1e5


def test_a_dip_after_the_first_crossing_is_reported():
    dips = priors.discrete([1, 0.1, 0.01, 0.1], [10, 0.11, 0.1, 0])
    first, second = dips.update([1]).mean(), dips.update([2]).mean()
    assert second < first
    known = priors.discrete([1], [0], [(first + second) / 2])
    found = solve(Problem([dips, known], [1, 1])).break_even(0)
    assert (found.switch, found.monotone) == (1, False)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("trial", (2,), "arm is 2"),
        ("trial", (0, 1), "True or False"),
        ("trial", (0, False, [(0, 1), (1, 1)]), "two pulls left, and there are 1"),
        ("trial", (0, False, [(0, 1.5)]), "impossible"),
        ("many-arms", (0,), "needs two arms"),
    ],
)
def test_refusals(name, arguments, message):
    with pytest.raises(ValueError, match=message):
        solve(Problem.named(name, horizon=3)).break_even(*arguments)
