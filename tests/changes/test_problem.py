import numpy as np
import pandas as pd
import pytest

from bsbandit_env import Problem, TooLargeError, priors
from bsbandit_env.benchmarks import advise, design
from bsbandit_env.policies.registry import make_policy
from bsbandit_env.simulation.episodes import fixed_truth
from tests.changes.cases import COINS, on_grid


def test_it_is_stored_only_where_arms_change(tmp_path):
    assert Problem.from_dict(on_grid(5, 0.02).to_dict()) == on_grid(5, 0.02) != on_grid(5, 0.03)
    assert on_grid(5, 0) == on_grid(5, None)
    assert "change" not in on_grid(5, 0).to_dict()
    path = tmp_path / "problem.toml"
    coin = '{ prior = "bernoulli", a = 1, b = 1 }'
    path.write_text(f"horizon = 60\nchange = 0.02\narms = [{coin}, {coin}]")
    assert Problem.load(path) == Problem.named("bernoulli").replace(change=0.02)


@pytest.mark.parametrize("change", [-0.1, 2, float("nan"), "2%", True, [0.1, 0.2]])
def test_a_bad_chance_is_named(change):
    with pytest.raises(ValueError, match="from 0 to 1, such as") as error:
        on_grid(5, change)
    assert f"change is {change!r}" in str(error.value)


def test_mixes_that_have_no_meaning_are_refused():
    with pytest.raises(ValueError, match="give each arm its own prior"):
        Problem.named("kelley").replace(change=0.1)
    with pytest.raises(ValueError, match="give each arm its own prior"):
        Problem.mixture([Problem(arms, [1, 1], change=0.1) for arms in (COINS, COINS[::-1])])
    with pytest.raises(ValueError, match="leave out change"):
        design(on_grid(20))
    with pytest.raises(ValueError, match="remove change"):
        advise(
            pd.DataFrame({"k": [0, 1], "t": [1, 2], "e": [1, 1]}), arm="k", time="t", event="e=1", design=on_grid(20)
        )
    with pytest.raises(ValueError, match="cannot change at stated patients"):
        design("bernoulli", truths=[{"arms": {0: [0.3, 0.5], 9: [0.5, 0.3]}}])
    with pytest.raises(ValueError, match=r"q\(history\)"):
        on_grid(5).after([(0, 1)])
    with pytest.raises(TooLargeError, match="coarser unit"):
        Problem([priors.discrete(np.ones(300), np.arange(300)[::-1])] * 400, [1, 1], change=0.1)


@pytest.mark.parametrize(
    ("truth", "message"),
    [
        ({2: [0.1, 0.2]}, "add the key 0"),
        ({0: [0.1, 0.2], 5: [0.3, 0.2]}, "at patient 5, but the patients are 0 to 4"),
        ({0: [0.1, 0.2], 2.5: [0.3, 0.2]}, "the key 2.5"),
        ({"name": "geom"}, "the key 'name'; give a list"),
        ({0: [0.1, 0.2], 2: [0.3]}, "from patient 2, truth has 1 distributions"),
        ({0: [0.1, 0.2], 2: [0.3, 1.2]}, "from patient 2, true arm 1 is 1.2"),
    ],
)
def test_a_bad_schedule_is_named(truth, message):
    with pytest.raises(ValueError, match=message):
        fixed_truth(Problem(COINS, np.ones(5)), truth)


@pytest.mark.parametrize(
    ("name", "message"),
    [("sliding-window-thompson(window=0)", "window is 0"), ("discounted-thompson(1.5)", "discount is 1.5")],
)
def test_a_bad_setting_is_named(name, message):
    with pytest.raises(ValueError, match=message):
        make_policy(name, on_grid(5))
