import json

import numpy as np
import pytest
from typer.testing import CliRunner

from bsbandit_env import Problem, Pull, priors
from bsbandit_env.benchmarks import check_myopic
from bsbandit_env.benchmarks.cli import app
from bsbandit_env.benchmarks.papers import regenerate
from tests.dependent import naive


def test_the_slip_is_a_history_that_myopic_reaches_and_where_it_is_wrong():
    depths = []
    for seed in range(80):
        rng = np.random.default_rng(seed)
        points, weights = naive.random_prior(rng, 2 + (seed % 4 == 0), 3)
        check = check_myopic(Problem.dependent_bernoulli(points, weights, np.ones(6)))
        means = weights @ points
        myopic = naive.q_values(points, weights, np.ones(6), myopic=True)[means >= means.max() - 1e-12].mean()
        assert check.loss == pytest.approx(naive.q_values(points, weights, np.ones(6)).max() - myopic, abs=1e-11)
        assert check.optimal == (check.loss == 0) == (check.slip is None)
        if check.optimal:
            continue
        slip = check.slip
        for arm, won, _ in slip.history:
            assert (weights @ points).argmax() == arm
            weights = weights * (points[:, arm] if won else 1 - points[:, arm])
        q = naive.q_values(points, weights, np.ones(6 - len(slip.history)))
        assert ((weights @ points).argmax(), q.argmax()) == (slip.pulled, slip.best)
        assert slip.cost == pytest.approx(q.max() - q[slip.pulled])
        depths.append(len(slip.history))
    assert {0, 1, 2} <= set(depths)


def test_independent_arms_are_checked_too():
    check = check_myopic(Problem([priors.bernoulli(0.1, 0.11), priors.bernoulli(1, 1)], [1, 1]))
    assert (check.value + check.loss, check.value) == pytest.approx((1.170995671, 1.071428571), abs=1e-9)


def test_a_tie_that_myopic_splits_between_unequal_arms_is_a_slip():
    check = check_myopic(Problem.dependent_bernoulli([(0.2, 0.6), (0.9, 0.5)], [1, 1], [1, 1]))
    assert (check.slip.history, check.slip.pulled, check.loss) == ((), 1, pytest.approx(check.slip.cost / 2))


def run(*arguments):
    result = CliRunner().invoke(app, ["solve", *arguments], catch_exceptions=False)
    assert result.exit_code == 0
    return result.stdout


def test_solve_shows_the_notes_quantities():
    data = json.loads(run("kelley", "--json"))
    assert data["myopic"]["loss"] == pytest.approx(6.916948407744 - 6.373571769792, abs=1e-9)
    last = {"left": 10, "threshold": 0.148905829, "advantage": data["delta"]}
    assert data["two_point"]["by_pulls_left"][-1] == pytest.approx(last, abs=1e-9)
    text = run("feldman")
    assert "Myopic is optimal" in text
    assert "(c, d) = (b, a)     holds" in text
    assert "2.20892 if arm 0 is next, 2.16892 if arm 1 is next" in text


def test_solve_prints_a_slip_as_a_history_that_it_reads():
    problem, start = Problem.named("kelley"), [Pull(0, 1), Pull(0, 1)]
    slip = check_myopic(problem.after(start)).slip
    pulls = ", ".join(f"{arm}:{time:g}" for arm, time, _ in slip.history)
    assert f"after the further pulls '{pulls}'" in run("kelley", "--history", "0:1, 0:1")
    assert "errs at the next pull" in run("kelley", "--history", f"0:1, 0:1, {pulls}")


def test_solve_keeps_its_value_where_the_rest_is_past_the_limits():
    text = run("kelley", "--horizon", "100", "--max-seconds", "0.05")
    assert "optimal value" in text
    assert "Myopic was not checked" in text
    assert "The thresholds were not found" in text


def test_the_notes_results(tmp_path):
    first, second, third, cases = (exhibit.table for exhibit in regenerate(tmp_path, ["note"]))
    assert first["myopic is optimal"].all()
    assert np.sign((first["m^X"] - first["m^Y"]).round(12)).tolist() == [-1, -1, -1, 0, 1, 1, 1]
    assert second["D_n rises"].all()
    assert (third["myopic is optimal for"] == third.priors * (third["first condition met"] != "none")).all()
    assert len(third) == 5
    assert cases["myopic is optimal"].tolist() == [True] * 8 + [False]
    assert cases.iloc[-1][["optimal", "myopic"]].tolist() == pytest.approx([1.170995671, 1.071428571], abs=1e-9)
    assert (tmp_path / "theorem-2.png").stat().st_size > 10_000
