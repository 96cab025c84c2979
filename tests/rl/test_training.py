import json
import runpy
import shutil
import signal
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from stable_baselines3 import PPO
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from bsbandit_env import Accrual, Problem, priors
from bsbandit_env.benchmarks import evaluate
from bsbandit_env.benchmarks.cli import main
from bsbandit_env.benchmarks.harness.simulation import Block
from bsbandit_env.benchmarks.rl import BanditVecEnv, GapCallback, plot_curves, score, train
from bsbandit_env.policies import Agent, Myopic, Solution
from tests.rl.conftest import MYOPIC, OPTIMUM, SHORT, STAGGERED

TINY = ["train", "trial", "--horizon", "5", "--steps", "100"]


@pytest.fixture
def bsbandit(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["bsbandit", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code or 0, *capsys.readouterr()

    return run


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_small_ppo_beats_myopic(trained):
    run, _ = trained
    for seed, agent in run.agents.items():
        gap = OPTIMUM - evaluate(SHORT, agent).value
        assert 0 <= gap < (OPTIMUM - MYOPIC) / 2
        assert (run.scores[seed].method, run.scores[seed].gap) == ("exact", pytest.approx(gap))


def test_under_accrual_ppo_beats_myopic_and_every_output_states_the_timing(tmp_path, bsbandit):
    timing = ["--horizon", 5, "--rate", 1, "--spacing", "even"]
    printed = bsbandit("train", "trial", *timing, "--steps", 50_000, "--out", tmp_path)[1]
    agent = Agent.load(tmp_path)
    assert agent.problem.accrual == STAGGERED.accrual
    exact = score(agent.problem, agent)
    assert exact.method == "exact"
    assert exact.gap < score(agent.problem, Myopic(agent.problem)).gap
    diagnosed = json.loads(bsbandit("diagnose", tmp_path, "--episodes", 20_000, "--json")[1])
    steps = pd.DataFrame(diagnosed["steps"])
    assert steps["loss"].sum() == pytest.approx(exact.gap, abs=4 * steps["loss_se"].sum() + 1e-4)
    for result in (diagnosed, json.loads((tmp_path / "run.json").read_text())):
        assert result["timing"]["accrual"] == {"rate": 1, "spacing": "even"}
    for text in (printed, bsbandit("diagnose", tmp_path, "--episodes", 100)[1]):
        assert "evenly spaced" in text
    with pytest.raises(ValueError, match="differ in accrual"):
        Agent.load(tmp_path, SHORT)


@pytest.mark.parametrize(("algo", "observation"), [("ppo", "counts"), ("dqn", "belief"), ("recurrent-ppo", "last")])
def test_each_observation_mode_trains_and_loads_under_accrual(algo, observation, tmp_path):
    run = train(STAGGERED, algo, observation, steps=600, episodes=500, out=tmp_path, progress=False)
    assert score(STAGGERED, Agent.load(tmp_path), 500).gap == pytest.approx(run.score.gap)


@pytest.mark.parametrize(("algo", "steps"), [("a2c", 60_000), ("dqn", 30_000), ("recurrent-ppo", 24_000)])
def test_the_other_algorithms_learn(algo, steps):
    coins = Problem([priors.bernoulli(1, 1)] * 2, np.ones(3))
    run = train(coins, algo, steps=steps, progress=False)
    # Any rule that ignores the outcomes earns 3/2, and the optimum is 5/3.
    assert run.score.gap < (5 / 3 - 3 / 2) / 3


def test_the_folder_holds_the_run(trained):
    run, out = trained
    summary = json.loads((out / "run.json").read_text())
    assert [(one["seed"], one["gap"]) for one in summary["seeds"]] == [(k, run.scores[k].gap) for k in (0, 1)]
    assert score(SHORT, Agent.load(out, SHORT)).gap == max(one.gap for one in run.scores.values())
    curve = pd.read_csv(out / "curves.csv").query("seed == 1")
    assert curve["steps"].iloc[[0, -1]].tolist() == [0, run.steps]
    assert run.steps <= 50_000
    logged = EventAccumulator(str(out / "seed-1")).Reload().Scalars("gap/percent")
    assert {event.step: event.value for event in logged} == pytest.approx(dict(curve[["steps", "percent"]].to_numpy()))
    assert (out / "learning-curves.png").read_bytes().startswith(b"\x89PNG")


def test_the_seed_decides_the_agent_and_the_solvers_answers_do_not(monkeypatch):
    def weights(seed):
        return train(SHORT, steps=1000, seed=seed, progress=False).agent.model.policy.parameters_to_vector()

    first = weights(0)
    assert not np.array_equal(first, weights(1))
    monkeypatch.setattr(Solution, "q_values", lambda _, beliefs: -beliefs.mean)
    assert np.array_equal(first, weights(0))


def test_scoring_episodes_are_not_training_ones():
    env = BanditVecEnv(SHORT, 64, seed=0)
    env.reset()
    assert not np.isin(env.envs.episodes.true_means()[:, 1], Block(SHORT, None, 0, 0, 64).true_means).any()


def test_the_callback_follows_a_users_own_loop_and_leaves_it_unchanged(tmp_path):
    def learn(callback):
        env = gym.make("BetaStacyBandit-v0", problem="bernoulli", horizon=4, observation="last")
        return PPO("MlpPolicy", env, n_steps=64, n_epochs=1, seed=0).learn(128, callback)

    callback = GapCallback(every=50, episodes=500, deterministic=False)
    np.testing.assert_array_equal(*(learn(one).policy.parameters_to_vector() for one in (callback, None)))
    assert callback.curve["steps"].tolist() == [0, 50, 100, 128]
    assert callback.agent.observation == "last"
    # An untrained actor tosses a coin, which earns 2 of the optimal 41/18.
    assert callback.scores[0].gap == pytest.approx(41 / 18 - 2, abs=4 * callback.scores[0].gap_se)
    plot_curves(callback.agent.problem, [callback.curve], tmp_path / "curve.svg", name="my $agent$")
    for line in ("Thompson", "planner"):
        assert line in (tmp_path / "curve.svg").read_text()


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (lambda: gym.make("CartPole-v1"), "this package's envs"),
        (lambda: gym.wrappers.NormalizeObservation(gym.make("BetaStacyBandit-v0")), "changes the env's observations"),
    ],
)
def test_the_callback_refuses_an_env_that_it_cannot_score(env, message):
    with pytest.raises(ValueError, match=message):
        PPO("MlpPolicy", env()).learn(1, GapCallback())


@pytest.mark.parametrize(
    ("problem", "method"),
    [
        (lambda: Problem.named("feldman", 4), "exact"),
        (lambda: Problem([priors.discrete([1], [0], times=[2])] * 2, [1, 1]), "exact"),
        (lambda: Problem.named("paper-exponential", 2), "simulated"),
        (lambda: Problem.named("many-arms", 10), "bracket"),
        (lambda: SHORT.replace(accrual=Accrual(2, lag=0.5)), "bracket"),
    ],
    ids=["dependent", "nothing to learn", "continuous", "many arms", "Poisson arrivals"],
)
def test_every_kind_of_problem_trains_and_loads(problem, method, tmp_path):
    run = train(problem(), steps=600, episodes=200, out=tmp_path, progress=False)
    assert run.score.method == method
    assert Agent.load(tmp_path).problem == problem()
    assert np.isfinite(run.agent.model.policy.parameters_to_vector()).all()
    assert (run.score.gap_low is None) == (method != "bracket")
    assert (run.score.gap_low or 0) <= run.score.gap


def test_without_a_folder_each_run_gets_a_new_one_and_names_its_track(tmp_path, bsbandit, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert bsbandit(*TINY, "--algo", "sac")[0] == bsbandit(*TINY, "--overwrite")[0] == 2
    assert not list(tmp_path.glob("runs/*"))
    printed = bsbandit(*TINY, "--algo", "gru", "--episodes", 100)[1]
    for words in ("Track: raw. Shaping was off", "planner", str(Path("runs/trial-gru"))):
        assert words in printed
    first = contents(tmp_path)
    printed = bsbandit(*TINY, "--algo", "gru", "--episodes", 100, "--shaped")[1]
    assert "Track: assisted. Shaping was on" in printed
    assert first.items() < contents(tmp_path).items()
    assert Agent.load("runs/trial-gru-2").shaped


def test_a_run_is_replaced_only_on_request(trained, tmp_path, bsbandit):
    out = Path(shutil.copytree(trained[1], tmp_path / "run"))
    (out / "notes.txt").write_text("mine")
    before = contents(out)
    status, _, error = bsbandit(*TINY, "--out", out)
    assert (status, "--overwrite" in error) == (2, True)
    assert bsbandit(*TINY, "--out", out, "--overwrite", "--observation", "beliefs")[0] == 2
    assert contents(out) == before
    status, printed, _ = bsbandit(*TINY, "--out", out, "--overwrite", "--json")
    assert (status, json.loads(printed)["steps"]) == (0, 100)
    kept = {"agent.zip", "curves.csv", "learning-curves.png", "notes.txt", "run.json", "seed-0/agent.zip"}
    assert set(contents(out)) == kept


def test_an_interrupted_replacement_leaves_the_earlier_run_whole(trained, tmp_path, bsbandit, monkeypatch):
    out = Path(shutil.copytree(trained[1], tmp_path / "run"))
    before = contents(out)
    with monkeypatch.context() as patch:
        patch.setattr(PPO, "train", lambda _: signal.default_int_handler(signal.SIGINT, None))
        status, _, error = bsbandit(*TINY, "--out", out, "--overwrite", "--seed", 7)
    assert (status, f"checkpoint is in {out / 'unfinished'}" in error) == (130, True)
    assert before.items() < contents(out).items()
    assert Agent.load(out / "unfinished").problem == SHORT
    assert bsbandit(*TINY, "--out", out, "--overwrite")[0] == 0
    assert {path.name for path in out.iterdir() if path.is_dir()} == {"seed-0"}


@pytest.mark.parametrize("name", ["run.json", "curves.csv", "learning-curves.png", "agent.zip", "seed-0"])
def test_a_file_of_the_users_is_never_replaced(name, tmp_path, bsbandit):
    (tmp_path / name).write_text("mine")
    status, _, error = bsbandit(*TINY, "--out", tmp_path, "--overwrite")
    assert (status, name in error) == (2, True)
    assert contents(tmp_path) == {name: b"mine"}


def test_sb3s_own_settings_for_logs_are_followed(tmp_path, capsys):
    train(SHORT, steps=100, seeds=2, settings={"tensorboard_log": tmp_path, "verbose": 1}, progress=False)
    for name in ("PPO_1", "PPO_2"):
        assert EventAccumulator(str(tmp_path / name)).Reload().Scalars("gap/percent")
    assert "ep_rew_mean" in capsys.readouterr().out


def test_ctrl_c_keeps_the_last_checkpoint(tmp_path, bsbandit, monkeypatch):
    update = PPO.train

    def interrupted(model):
        if model.num_timesteps > 15_000:
            raise KeyboardInterrupt
        update(model)

    monkeypatch.setattr(PPO, "train", interrupted)
    status, _, error = bsbandit(*TINY[:-1], 100_000, "--out", tmp_path)
    assert (status, "last checkpoint" in error) == (130, True)
    last = pd.read_csv(tmp_path / "curves.csv").iloc[-1]
    assert 10_000 <= last["steps"] <= 15_000
    assert score(SHORT, Agent.load(tmp_path), 4096, exact=False).gap == pytest.approx(last["gap"])
    assert (tmp_path / "learning-curves.png").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"algo": "sac"}, "no algorithm 'sac'"),
        ({"seeds": 0}, "seeds is 0"),
        ({"seed": 2**32}, "seed is"),
        ({"steps": -5}, "steps is -5"),
        ({"settings": {"n_steps": 0}}, "n_steps is 0"),
        ({"settings": {"learnig_rate": 1}}, "learnig_rate"),
        ({"tensorboard": True, "out": None}, "need a folder"),
        ({"out": __file__}, "is a file"),
        ({"out": f"{__file__}/run"}, "cannot be written"),
        ({"settings": {"tensorboard_log": __file__}}, "cannot be written"),
        ({"problem": Problem([priors.beta_stacy(stats.geom(0.3), lambda t: 1 + t)] * 2, [1], follow_up=3)}, "function"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(options, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        train(**{"problem": SHORT, "out": tmp_path} | options)
    assert not contents(tmp_path)


def test_the_diagnose_command(trained, tmp_path, bsbandit):
    run, out = trained
    found = json.loads(bsbandit("diagnose", out, "--episodes", 20_000, "--json", "--plot", tmp_path / "errors.png")[1])
    assert (found["greedy"], found["gap"]) == (True, run.score.gap)
    steps = pd.DataFrame(found["steps"])
    assert steps["loss"].sum() == pytest.approx(run.score.gap, abs=4 * steps["loss_se"].sum())
    assert (tmp_path / "errors.png").exists()
    printed = bsbandit("diagnose", out, "--episodes", 100, "--sample")[1]
    assert "Sampling agent's gap" in printed
    assert printed.count("censored") == 2
    assert "Track: assisted" in printed
    assert " or more" in printed
    assert "inf" not in printed


def test_the_greedy_rules_that_a_run_is_held_against_are_summed_exactly(trained):
    baselines = trained[0].baselines
    assert [name for name, one in baselines.items() if one.method != "exact"] == ["Thompson"]
    assert baselines["myopic"].gap == pytest.approx(OPTIMUM - MYOPIC)
    assert score(SHORT, "myopic") == baselines["myopic"]


def test_an_agent_trained_on_data_is_diagnosed_with_its_problem_file(tmp_path, bsbandit):
    (tmp_path / "coins.toml").write_text(
        "horizon = 9\narms = [{median = 2, sample_size = 1, events = [1.5]}, {median = 2, sample_size = 1}]"
    )
    problem = [tmp_path / "coins.toml", "--horizon", 1]
    assert bsbandit("train", *problem, "--steps", 100, "--out", tmp_path)[0] == 0
    status, _, error = bsbandit("diagnose", tmp_path)
    assert (status, "--problem" in error) == (2, True)
    assert "Greedy agent's gap" in bsbandit("diagnose", tmp_path, "--episodes", 100, "--problem", *problem)[1]


def test_the_example_trains_an_agent_that_beats_myopic():
    names = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "train_agent.py"))
    assert score(names["problem"], names["agent"]).percent < 0.5
