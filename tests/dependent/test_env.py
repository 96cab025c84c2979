import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from bsbandit_env import Problem
from bsbandit_env.benchmarks import compare
from bsbandit_env.policies import Myopic, Optimal, ThompsonSampling

ID = "DependentBernoulliBandit-v0"


@pytest.mark.parametrize("observation", ["belief", "counts", "last"])
def test_gymnasium_accepts_it(observation):
    env = gym.make(ID, observation=observation).unwrapped
    assert env.problem == Problem.named("feldman")
    check_env(env, skip_render_check=True)


def test_the_vector_env_pays_the_optimal_value():
    envs, policy = gym.make_vec(ID, num_envs=40_000, problem="kelley"), Optimal("kelley")
    observations, returns = envs.reset(seed=0)[0], 0
    for _ in range(10):
        observations, rewards, ended, _, _ = envs.step(policy.predict(observations)[0])
        returns += rewards
    assert ended.all()
    assert returns.mean() == pytest.approx(6.916948407744, abs=4 * returns.std() / 200)


def test_the_truth_is_the_point_that_the_pulls_come_from():
    problem = Problem.dependent_bernoulli([(0, 1, 1), (1, 1, 1), (1, 0, 0), (0, 0, 1)], [1, 0, 2, 1], np.ones(3))
    env, seen = gym.make(ID, problem=problem), []
    for seed in range(400):
        env.reset(seed=seed)
        steps = [env.step(arm) for arm in range(3)]
        seen.append([step[1] for step in steps])
        assert seen[-1] == [arm.mean() for arm in env.unwrapped.truth]
        assert steps[-1][0] in env.observation_space
    points, counts = np.unique(seen, axis=0, return_counts=True)
    assert points.tolist() == [[0, 0, 1], [0, 1, 1], [1, 0, 0]]
    assert counts == pytest.approx([100, 100, 200], abs=35)


def test_a_pull_moves_the_other_arms_entries():
    env = gym.make(ID, truth=[1, 0.5])
    env.reset(seed=0)
    xi, scale = 0.48 * 0.7 / (0.48 * 0.7 + 0.52 * 0.3), 0.508
    sd = 0.4 * np.sqrt(xi * (1 - xi)) / scale
    expected = [0.9, (0.3 + 0.4 * xi) / scale, sd, 0.1, (0.7 - 0.4 * xi) / scale, sd, 0, 0, 0.1, 0, 0]
    assert env.step(0)[0] == pytest.approx(expected)


def test_truths_that_could_contradict_every_point_are_refused():
    problem = Problem.dependent_bernoulli([(0, 0.5), (0.5, 0)], [1, 1], np.ones(3))
    assert gym.make(ID, problem=problem, truth=[0, 0.9]).unwrapped.truth[1].mean() == 0.9
    with pytest.raises(ValueError, match="no one point allows together"):
        gym.make(ID, problem=problem, truth=[0.3, 0.9])


def test_compare_finds_myopics_gap():
    policies = {"myopic": Myopic("kelley"), "optimal": Optimal("kelley"), "thompson": ThompsonSampling("kelley")}
    table = compare(Problem.named("kelley"), policies, episodes=20_000, seed=0).table
    assert table.gap["myopic"] == pytest.approx(0.543376637952, abs=4 * table.gap_se["myopic"] + 1e-9)
    assert table.gap["optimal"] == pytest.approx(0, abs=1e-12)
    clairvoyant = 10 * (0.52 * 0.6 + 0.48 * 0.9)
    assert table.regret["thompson"] - table.gap["thompson"] == pytest.approx(clairvoyant - 6.916948407744, abs=0.03)


def test_rendering_shows_the_posterior_points():
    text, picture = (gym.make(ID, problem="kelley", truth=[1, 0], render_mode=mode) for mode in ("ansi", "rgb_array"))
    text.reset(seed=0)
    text.step(0)
    assert "point (0.9, 0.5): weight 0.806\npoint (0.2, 0.6): weight 0.194\n" in text.render()
    picture.reset(seed=0)
    before = picture.render()
    picture.step(0)
    assert (picture.render() != before)[:, : before.shape[1] // 2].any()
