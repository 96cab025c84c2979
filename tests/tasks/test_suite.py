import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from bsbandit_env.benchmarks import SuiteTable, evaluate, suite
from bsbandit_env.benchmarks.cli import app
from bsbandit_env.benchmarks.harness.evaluation import visits
from bsbandit_env.benchmarks.harness.tails import Tails
from bsbandit_env.benchmarks.report.outline import Z95
from bsbandit_env.benchmarks.tasks import TASKS, PPOBaseline
from bsbandit_env.benchmarks.tasks.brackets import measure_bracket
from bsbandit_env.benchmarks.tasks.catalogue import Bracket
from bsbandit_env.benchmarks.tasks.run import scored
from bsbandit_env.policies import Agent, MeanPlusSD, Myopic, Optimal, Policy, solve
from bsbandit_env.problems.sharing import fingerprint

STORED = Path(__file__).parents[1] / "stored" / "suite-v1"
EXACT = [name for name, task in TASKS.items() if task.known_as == "exact"]
BRACKETED = [name for name in TASKS if name not in EXACT]
HARD = ["decoy", "linked-arms", "which-task"]


class Blind(Policy):
    def probabilities(self, beliefs):
        return np.eye(self.problem.n_arms)[np.full(len(beliefs), self.problem.beliefs().mean.argmax())]


class Drawn(MeanPlusSD):
    """The same rule, which does not state its probabilities and so must be simulated."""

    def act(self, beliefs, rng, state=None):
        return super().act(beliefs, rng, state)


class FirstArm:
    def predict(self, observations, **_):
        return np.zeros(len(observations), int), None


def test_version_1_has_not_changed():
    now = {
        name: [fingerprint(task.problem), fingerprint(task.told), task.optimum, task.episodes, task.seed]
        for name, task in TASKS.items()
    }
    assert json.loads(json.dumps(now)) == json.loads((STORED / "tasks.json").read_text())
    assert len({task.seed for task in TASKS.values()}) == len(TASKS)


@pytest.mark.parametrize("name", EXACT)
def test_the_stored_optimum_is_the_solvers(name):
    assert TASKS[name].optimum == pytest.approx(solve(TASKS[name].problem).value, abs=1e-9)


def test_brackets_are_narrow_and_every_task_has_enough_episodes_for_an_interval():
    for name in BRACKETED:
        low, high, clairvoyant = TASKS[name].optimum
        assert 0 < high - low <= 0.1 * (low - TASKS[name].blind)
        assert high < clairvoyant
    assert all(Tails(task.problem).allow_intervals(task.episodes) for task in TASKS.values())
    # The best of ten uniform chances has the mean 10 / 11.
    assert TASKS["many-arms"].optimum.clairvoyant == pytest.approx(1000 / 11, abs=0.02)


def test_a_measured_bracket_holds_a_known_optimum():
    task = TASKS["exploration"]
    low, high, _ = measure_bracket(task, effort=0.05)
    assert task.blind < low < task.optimum < high


def test_learning_nothing_scores_0_and_the_optimum_1():
    blind = suite(Blind, tasks=[*HARD, "wrong-prior", "many-arms"])
    assert blind.table["score"].drop("many-arms").tolist() == pytest.approx([0] * 4, abs=1e-9)
    assert blind.by_task["many-arms"].lower < 0 < blind.by_task["many-arms"].upper
    assert suite(Optimal, tasks=HARD).score.value == pytest.approx(1)


def test_a_simulated_score_holds_the_exact_one_in_its_interval_on_any_number_of_workers():
    tasks = ["decoy", "censoring", "wrong-prior"]
    exact = suite(MeanPlusSD, tasks=tasks)
    drawn = suite(Drawn, tasks=tasks, workers=1)
    assert set(exact.table["method"]) == {"exact"}
    assert set(drawn.table["method"]) == {"simulated"}
    assert (abs(drawn.table["score"] - exact.table["score"]) < 3 * drawn.table["score_se"]).all()
    assert drawn.score.lower < exact.score.value < drawn.score.upper
    assert drawn.table.equals(suite(Drawn, tasks=tasks, workers=2).table)


@pytest.mark.parametrize("bracketed", [False, True], ids=["by losses", "by regrets"])
def test_intervals_hold_the_exact_score_95_times_in_100(bracketed):
    task = TASKS["linked-arms"]
    exact = suite(MeanPlusSD, tasks=[task.name]).score.value
    if bracketed:
        points, weights = task.problem.arms.mixture
        clairvoyant = task.problem.horizon * weights @ points.max(axis=1)
        task = replace(task, optimum=Bracket(task.optimum, task.optimum, clairvoyant))
    rows = [scored(replace(task, seed=seed, episodes=1000), Drawn(task.problem), workers=1) for seed in range(100)]
    errors = pd.DataFrame(rows).eval(f"(score - {exact}) / score_se")
    assert 0.89 <= (errors.abs() < Z95).mean() < 1
    assert errors.std() == pytest.approx(1, abs=0.2)


def test_a_policy_is_built_for_the_wrong_prior_and_scored_on_the_true_one():
    task = TASKS["wrong-prior"]
    result = suite(Optimal, tasks=["Wrong_Prior"])
    assert result.table["value"].item() == pytest.approx(evaluate(task.problem, Optimal(task.told)).value)
    assert result.score.value < 0.7


def value_and_next_change(problem, c):
    """The value of mean + c sd, and the least larger c at which two arms swap places in a belief that it reaches."""
    value = 0.0
    change = np.inf
    for depth, beliefs, chances in visits(problem, MeanPlusSD(problem, c), problem.model):
        value += problem.discounts[depth] * (chances * beliefs.mean).sum()
        top = chances.argmax(axis=1)[:, None]
        behind = np.take_along_axis(beliefs.mean, top, 1) - beliefs.mean
        gaining = beliefs.sd - np.take_along_axis(beliefs.sd, top, 1)
        crossings = behind[gaining > 1e-9] / gaining[gaining > 1e-9]
        change = min(change, crossings[crossings > c].min(initial=np.inf))
    return value, change


def best_score_of_any_c(task):
    """The policy changes at finitely many c. This tries one c from each stretch between them."""
    c = -1e6
    best = -np.inf
    while c < 1e6:
        value, change = value_and_next_change(task.problem, c)
        best = max(best, value)
        c = change + 1e-7 * max(abs(change), 1)
    return (best - task.blind) / (task.optimum - task.blind)


@pytest.mark.parametrize("name", HARD)
def test_simple_rules_fail_on_the_hard_tasks(name):
    assert suite(Myopic, tasks=[name]).score.value <= 0.6
    assert suite("thompson", tasks=[name]).score.upper <= 0.6
    assert best_score_of_any_c(TASKS[name]) <= 0.6


def test_ignoring_censoring_ruins_the_planner():
    tasks = ["censoring", "pending"]
    assert (suite("planner", tasks=tasks).table["score"] > 0.9).all()
    assert (suite("ignoring-censoring(planner)", tasks=tasks).table["score"] <= 0.3).all()


def test_the_track_follows_from_what_the_policy_sees_and_cannot_be_understated():
    def agent(observation):
        return lambda problem: Agent(FirstArm(), problem, observation)

    for observation, track in [("last", "raw"), ("counts", "counts"), ("belief", "assisted")]:
        assert suite(agent(observation), tasks=["decoy"]).track == track
    assert suite(agent("last"), tasks=["decoy"], track="Assisted").track == "assisted"
    for make_policy in (Myopic, agent("counts")):
        with pytest.raises(ValueError, match="on the raw track"):
            suite(make_policy, tasks=["decoy"], track="raw")


def test_ppo_trains_on_every_track_and_shaping_counts_as_help():
    from bsbandit_env.benchmarks.rl import train

    for track in ("raw", "counts", "assisted"):
        assert suite(PPOBaseline(track, steps=300), tasks=["linked-arms"]).track == track
    shaped = suite(lambda problem: train(problem, "ppo", "counts", steps=300, episodes=100).agent, tasks=["decoy"])
    assert shaped.track == "assisted"


def test_the_command_trains_the_gru_on_the_raw_track():
    words = ["suite", "--gru", "--steps", "300", "--seed", "0", "--task", "linked-arms"]
    written = json.loads(CliRunner().invoke(app, [*words, "--json"], catch_exceptions=False).stdout)
    assert [(one["policy"], one["track"]) for one in written["results"]] == [("gru", "raw")]
    assert written["command"] == " ".join(["bsbandit", *words])


def test_a_refused_task_is_shown_and_leaves_no_mean():
    result = suite("stay-with-winner", tasks=["censoring", "decoy"])
    assert result.table["method"].tolist() == ["exact", "refused"]
    assert np.isnan(result.score.value)
    assert "not scored on decoy" in repr(result)
    assert result.to_dict()["results"][0]["score"]["value"] is None


def test_bad_input_is_refused():
    for make_policy, options, message in [
        (Myopic("trial"), {}, "function from a problem"),
        (lambda problem: FirstArm(), {}, "wrap a trained model"),
        ("myopi", {}, "myopi"),
        (Myopic, {"tasks": ["trail"]}, "no task 'trail'"),
        (Myopic, {"tasks": []}, "empty"),
        (Myopic, {"track": "hard"}, "no track"),
        ("mean-plus-sd(c=big)", {}, "finite number"),
    ]:
        with pytest.raises(ValueError, match=message):
            suite(make_policy, **options)
    with pytest.raises(ValueError, match="same tasks"):
        SuiteTable([suite(Myopic, tasks=["decoy"]), suite(Optimal, tasks=["censoring"])])


def test_the_command_names_the_track_and_a_partial_suite_in_every_format(tmp_path):
    files = [tmp_path / f"scores.{ending}" for ending in ("json", "csv", "md", "html", "png")]
    words = ["suite", "--policy", "myopic", "--policy", "thompson", "--task", "decoy"]
    for _ in range(2):
        ran = CliRunner().invoke(app, [*words, *(f"--out={file}" for file in files)], catch_exceptions=False)
    assert "only 1 of its" in ran.stdout
    assert all("assisted" in text for text in (ran.stdout, *(file.read_text() for file in files[:-1])))
    written = json.loads(files[0].read_text())
    stored = json.loads((STORED / "scores.json").read_text())
    assert not written["complete"]
    assert written.keys() >= stored.keys()
    for now, before in zip(written["results"], stored["results"], strict=True):
        assert now["score"] == pytest.approx(before["score"])
        assert now["table"][0] == pytest.approx(before["table"][0])
    assert "which-task" in CliRunner().invoke(app, ["suite", "--list"]).stdout
