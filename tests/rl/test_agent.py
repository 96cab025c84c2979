import base64
import json
import shutil
import subprocess
import sys
import zipfile

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.wrappers import NormalizeObservation
from sb3_contrib import RecurrentPPO
from scipy import stats
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecNormalize

from bsbandit_env import Problem, priors
from bsbandit_env.benchmarks import compare, evaluate
from bsbandit_env.benchmarks.rl import BanditVecEnv, save_agent, score
from bsbandit_env.policies import Agent, StayWithWinner, ThompsonSampling
from tests.data.shared import trial
from tests.rl.conftest import MYOPIC, OPTIMUM, SHORT


class Foreign:
    """A model from another library."""

    def __init__(self, rule):
        self.rule = rule

    def predict(self, observation, state=None, episode_start=None, deterministic=False):
        return self.rule(observation), None


BY_MEAN = Foreign(lambda seen: seen[:, [1, 4]].argmax(axis=1))


def untrained(kind=PPO, policy="MlpPolicy", observation="belief", **network):
    return kind(policy, BanditVecEnv(SHORT, 4, observation=observation), seed=1, policy_kwargs=network)


def actions(agent):
    """What it does along 200 episodes of random pulls."""
    env, state, taken = BanditVecEnv(SHORT, 200, observation=agent.observation, seed=0), None, []
    seen = env.reset()
    for pulls in np.random.default_rng(0).integers(0, 2, (SHORT.horizon, 200)):
        chosen, state = agent.predict(seen, state)
        taken.append(chosen)
        seen = env.step(pulls)[0]
    return np.array(taken)


def test_a_greedy_foreign_model_gets_its_exact_value():
    agent = Agent(BY_MEAN, SHORT)
    assert evaluate(SHORT, agent).value == pytest.approx(MYOPIC, abs=1e-10)
    exact, simulated = score(SHORT, agent), score(SHORT, agent, 20_000, exact=False)
    assert (exact.method, exact.gap) == ("exact", pytest.approx(OPTIMUM - MYOPIC))
    assert simulated.gap == pytest.approx(exact.gap, abs=4 * simulated.gap_se)


def test_all_that_reset_returned_is_no_observation():
    with pytest.raises(ValueError, match="pass the observation alone"):
        Agent(BY_MEAN, SHORT).predict(gym.make("BetaStacyBandit-v0", problem=SHORT).reset())


def test_a_models_memory_is_carried_and_rules_out_the_sum():
    agent = Agent(StayWithWinner(SHORT, as_printed=True, seed=0), SHORT, "counts")
    found = score(SHORT, agent, 20_000)
    assert (agent.recurrent, found.method) == (True, "simulated")
    assert found.gap == pytest.approx(OPTIMUM - 13.060981843500, abs=4 * found.gap_se)


@pytest.mark.parametrize(
    "agent",
    [
        lambda: Agent(BY_MEAN, SHORT, deterministic=False),
        lambda: Agent(Foreign(lambda seen: seen[:, 1].astype(int)), SHORT, "last"),
        lambda: Agent(ThompsonSampling(SHORT, seed=0), SHORT),
    ],
    ids=["sampling", "last", "random though called greedy"],
)
def test_no_exact_value_unless_the_belief_decides(agent):
    with pytest.raises(ValueError, match="compare"):
        evaluate(SHORT, agent())
    assert score(SHORT, agent(), 100).method == "simulated"


def test_a_sampling_agent_draws_from_its_own_probabilities_and_the_callers_seed():
    model = untrained()
    with torch.no_grad():
        model.policy.action_net.weight[:], model.policy.action_net.bias[:] = 0, torch.tensor([0.2, 0.8]).log()
    assert actions(Agent(model, SHORT, deterministic=False, seed=0)).mean() == pytest.approx(0.8, abs=0.05)
    tables = [compare(SHORT, {"a": Agent(model, SHORT, deterministic=False)}, 10_000).table for _ in range(2)]
    assert tables[0].equals(tables[1])


def test_a_recurrent_agent_plays_as_sb3_plays_its_model():
    model = untrained(RecurrentPPO, "MlpLstmPolicy", "last", lstm_hidden_size=8)
    rewards = [
        evaluate_policy(player, BanditVecEnv(SHORT, 50, observation="last", seed=0), 200, return_episode_rewards=True)
        for player in (model, Agent(model, SHORT, "last"))
    ]
    assert rewards[0] == rewards[1]


@pytest.mark.parametrize("kind", [PPO, DQN])
def test_vec_normalize_is_applied_saved_and_missed(kind, tmp_path):
    env = VecNormalize(BanditVecEnv(SHORT, 64))
    model = kind("MlpPolicy", env, seed=0, **({"n_steps": 5, "n_epochs": 1} if kind is PPO else {})).learn(640)
    agent = Agent(model, SHORT)
    wanted = actions(agent)
    assert (wanted != actions(Agent(model.policy, SHORT))).any()
    save_agent(agent, tmp_path)
    np.testing.assert_array_equal(actions(Agent.load(tmp_path)), wanted)
    np.testing.assert_array_equal(actions(Agent(kind.load(tmp_path / "agent.zip"), SHORT)), wanted)

    model.save(tmp_path / "model.zip")
    env.save(tmp_path / "statistics")
    for plain in [None, BanditVecEnv(SHORT, 64)] if kind is PPO else [None]:
        with pytest.raises(ValueError, match=r"lost the scaling.*VecNormalize\.load"):
            Agent(kind.load(tmp_path / "model.zip", env=plain), SHORT)
    restored = kind.load(tmp_path / "model.zip", env=VecNormalize.load(tmp_path / "statistics", BanditVecEnv(SHORT)))
    np.testing.assert_array_equal(actions(Agent(restored, SHORT)), wanted)


@pytest.mark.parametrize("observation", ["belief", "counts", "last"])
@pytest.mark.parametrize("kind", [PPO, DQN])
def test_normalised_rewards_alone_need_no_statistics(kind, observation, tmp_path):
    env = VecNormalize(BanditVecEnv(SHORT, 8, observation=observation), norm_obs=False)
    model = kind("MlpPolicy", env, seed=0, **({"n_steps": 8, "n_epochs": 1} if kind is PPO else {})).learn(64)
    model.save(tmp_path / "model.zip")
    loaded = Agent(kind.load(tmp_path / "model.zip"), SHORT, observation)
    np.testing.assert_array_equal(actions(loaded), actions(Agent(model, SHORT, observation)))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda: "runs/ppo", "Agent.load"),
        (lambda: untrained(observation="counts"), "give observation='counts'"),
        (lambda: Foreign(lambda seen: seen[:, 0]), "whole number"),
        (lambda: Foreign(lambda seen: np.full(len(seen), -1)), "from 0 to 1"),
        (lambda: Foreign(lambda seen: 0), "a batch of 2 observations"),
        (lambda: PPO("MlpPolicy", NormalizeObservation(gym.make("BetaStacyBandit-v0", horizon=5))), "a wrapper"),
    ],
)
def test_a_model_that_does_not_fit_is_refused(model, message):
    with pytest.raises(ValueError, match=message):
        Agent(model(), SHORT)


@pytest.mark.parametrize(
    ("kind", "policy", "observation", "network"),
    [
        (PPO, "MlpPolicy", "counts", {"activation_fn": torch.nn.ELU, "net_arch": {"pi": [9], "vf": [3]}}),
        (DQN, "MlpPolicy", "belief", {}),
        (RecurrentPPO, "MlpLstmPolicy", "last", {"lstm_hidden_size": 8}),
    ],
)
def test_a_saved_agent_acts_as_before(kind, policy, observation, network, tmp_path):
    agent = Agent(untrained(kind, policy, observation, **network), SHORT, observation)
    save_agent(agent, tmp_path)
    loaded = Agent.load(tmp_path)
    assert (loaded.problem, loaded.observation) == (SHORT, observation)
    np.testing.assert_array_equal(actions(loaded), actions(agent))
    with pytest.raises(ValueError, match="already holds an agent"):
        save_agent(agent, tmp_path)


def from_data(time):
    return trial(a=f"1 {time}", b="3 9+").problem(4, 9)


def from_an_updated_arm(time):
    arm = priors.dirichlet(stats.expon(scale=5), 0.01)
    return Problem([arm.update([time]), arm], np.ones(4))


@pytest.mark.parametrize("make", [from_data, from_an_updated_arm])
def test_a_saved_agent_holds_no_patients_time(make, tmp_path):
    time = 4.567891
    problem = make(time)
    # It stops within an episode, so its latest observations hold times.
    model = PPO("MlpPolicy", BanditVecEnv(problem, 32), n_steps=2, n_epochs=1, seed=0).learn(64)
    save_agent(Agent(model, problem), tmp_path)
    with zipfile.ZipFile(tmp_path / "agent.zip") as archive:
        content = b"".join(map(archive.read, archive.namelist()))
        members = json.loads(archive.read("data")).values()
    content += b"".join(base64.b64decode(one[":serialized:"]) for one in members if ":serialized:" in str(one))
    for form in (b"4.5678", np.float32(time).tobytes(), np.float64(time).tobytes()):
        assert form not in content
    assert Agent.load(tmp_path, make(time).replace(labels=["new", "old"])).problem.notes == problem.notes
    with pytest.raises(ValueError, match="give that problem too"):
        Agent.load(tmp_path)
    with pytest.raises(ValueError, match="another problem"):
        Agent.load(tmp_path, make(time + 0.001))


def test_sb3_itself_loads_a_trained_agent(trained):
    run, out = trained
    np.testing.assert_array_equal(actions(Agent(PPO.load(out / "agent.zip"), SHORT)), actions(run.agent))


@pytest.mark.parametrize(
    ("other", "differing"), [(Problem.named("trial"), "discounts"), (SHORT.replace(payoff="restricted"), "payoff")]
)
def test_loading_against_another_problem_is_refused(trained, other, differing):
    with pytest.raises(ValueError, match=f"another problem.*differ in {differing};"):
        Agent.load(trained[1], other)


def test_other_labels_are_the_same_problem(trained):
    assert Agent.load(trained[1], SHORT.replace(labels=["new", "old"])).problem.labels == ("new", "old")


def rewritten(source, folder, **members):
    with zipfile.ZipFile(source / "agent.zip") as old, zipfile.ZipFile(folder / "agent.zip", "w") as new:
        for name in old.namelist():
            new.writestr(name, members.get(name.replace(".", "_"), lambda data: data)(old.read(name)))
    return folder


def test_loading_never_reads_sb3s_pickles(trained, tmp_path):
    loaded = Agent.load(rewritten(trained[1], tmp_path, data=lambda _: b""))
    np.testing.assert_array_equal(actions(loaded), actions(trained[0].agent))


@pytest.mark.parametrize("key", ["data", " Data"])
def test_loading_opens_no_file_that_the_archive_names(trained, tmp_path, key):
    (tmp_path / "private.csv").write_text("secret,header\n1,2\n")
    problem = {"horizon": 5, key: {"FILE": str(tmp_path / "private.csv"), "arm": "a", "time": "t", "all_events": True}}
    rewritten(trained[1], tmp_path, agent_json=lambda text: json.dumps(json.loads(text) | {"problem": problem}))
    with pytest.raises(ValueError, match="its problem names a file") as refusal:
        Agent.load(tmp_path)
    assert "secret" not in str(refusal.value)


def test_what_is_no_saved_agent_is_refused(trained, tmp_path):
    with pytest.raises(ValueError, match=r"no agent\.zip"):
        Agent.load(tmp_path)
    rewritten(trained[1], tmp_path, agent_json=lambda text: json.dumps(json.loads(text) | {"version": 3}))
    with pytest.raises(ValueError, match="format version 3"):
        Agent.load(tmp_path)
    for damage in (lambda data: data[: len(data) // 2], lambda _: b""):
        with pytest.raises(ValueError, match="damaged"):
            Agent.load(rewritten(trained[1], tmp_path, policy_pth=damage))
    shutil.copy(trained[1] / "run.json", tmp_path / "agent.zip")
    with pytest.raises(ValueError, match="damaged"):
        Agent.load(tmp_path)


def test_without_the_extra_only_training_is_refused(tmp_path):
    script = """
import sys
from bsbandit_env.benchmarks.cli import main
from bsbandit_env.benchmarks.rl import OptimalInfo, diagnose, score
from bsbandit_env.policies import Agent
assert 'torch' not in sys.modules
sys.modules['stable_baselines3'] = None
main()
"""
    done = subprocess.run([sys.executable, "-c", script, "train", "--out", tmp_path], capture_output=True, text=True)
    assert done.returncode == 2
    assert done.stderr == "bsbandit: this needs stable_baselines3; install it with: pip install 'bsbandit-env[rl]'\n"
