import json

import pytest
from typer.testing import CliRunner

from bsbandit_env import Problem, Pull
from bsbandit_env.benchmarks.cli import app
from bsbandit_env.benchmarks.cli.solve import read_history
from bsbandit_env.benchmarks.papers import plot_advantage
from bsbandit_env.policies import solve

LABELS = ("Drug 1", "placebo")


def run(*arguments):
    return CliRunner().invoke(app, ["solve", *map(str, arguments)], catch_exceptions=False).stdout


def test_json():
    data = json.loads(run("trial", "--horizon", 5, "--json"))
    assert (data["value"], data["delta"]) == pytest.approx((13.574751147473, 0.055416731499), abs=1e-11)
    assert (data["error"], data["best"]) == (0, [0])
    found = {(one["arm"], one["censored"]): (one["stay"], one["switch"]) for one in data["break_evens"]}
    assert (len(found), found[0, False], found[0, True]) == (4, (4, 4), ("-inf", "-inf"))
    assert [one["name"] for one in data["conditions"] if not one["holds"]] == ["unbounded"] * 2


def test_text_at_a_history():
    text = run("trial", "--horizon", 5, "--history", "0:3+")
    assert "1 made, 4 left" in text
    assert "Delta = Q(arm 0) - Q(arm 1) = 0.44229" in text
    assert "3.1        fails  beta is 1.343 at 3, above alpha + beta = 0.343 at 4" in text


def test_what_does_not_apply_is_left_out():
    assert "delta" not in json.loads(run("many-arms", "--horizon", 2, "--json"))
    assert "Break-evens" not in run("trial", "--horizon", 1)
    assert "censoring" not in run("bernoulli", "--horizon", 4)


@pytest.mark.parametrize(
    "text",
    ["0:3,1:5.5+", " 0 : 3 ;  1 : 5.5 + ,", "0:3 1:5.5+", "drug 1:3. Placebo:55e-1+", "Drug 1:3\n1:5.5+\n"],
)
def test_ways_of_typing_a_history(text):
    assert read_history(text, LABELS) == [Pull(0, 3), Pull(1, 5.5, True)]


@pytest.mark.parametrize("text", ["0:3,5", "0:-3", "0:3x", "0:", "3", "0:1:2", "0:3++", "0:nan", "0:1 000"])
def test_an_unreadable_history(text):
    with pytest.raises(ValueError, match="unreadable"):
        read_history(text, LABELS)


def test_an_arm_that_is_unknown_or_ambiguous():
    with pytest.raises(ValueError, match="'2' in the history names no arms"):
        read_history("2:3", LABELS)
    with pytest.raises(ValueError, match="'1' in the history names 2 arms"):
        read_history("1:3", ("1", "2"))


def test_the_plot_marks_b_and_d_on_delta():
    solution = solve(Problem.named("trial", horizon=5).replace(labels=["$a_", "_b"]))
    figure = plot_advantage(solution)
    figure.draw_without_rendering()
    for arm, panel in enumerate(figure.axes):
        found = solution.break_even(arm)
        marks = {text.get_text(): text.xy for text in panel.texts}
        for letter, time in (("b", found.stay), ("d", found.switch)):
            assert marks[letter] == pytest.approx((time, solution.q([Pull(arm, time)]) @ (1, -1)))


def test_the_plot_is_written_or_refused(tmp_path):
    path = tmp_path / "delta.svg"
    run("trial", "--horizon", 3, "--plot", path)
    drawn = path.read_text(encoding="utf-8")
    assert "<svg" in drawn
    with pytest.raises(ValueError, match="two arms and two pulls"):
        run("trial", "--horizon", 1, "--plot", path)
    assert path.read_text(encoding="utf-8") == drawn
    with pytest.raises(ValueError, match="end it in one of"):
        run("trial", "--plot", tmp_path / "delta")
