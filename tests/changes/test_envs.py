import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from scipy import stats

from bsbandit_env import Problem, priors
from tests.cases import decode
from tests.changes.cases import COINS, MIXES, on_grid

ENV = "BetaStacyBandit-v0"


@pytest.mark.parametrize("mode", ["belief", "counts", "last"])
@pytest.mark.parametrize("name", ["grid", "grid, staggered", "long coins"])
def test_the_single_env_is_valid_and_is_the_first_of_a_vector(name, mode):
    single = gym.make(ENV, problem=MIXES[name], observation=mode).unwrapped
    check_env(single, skip_render_check=True)
    envs = gym.make_vec(ENV, 3, problem=MIXES[name], observation=mode)
    np.testing.assert_array_equal(single.reset(seed=4)[0], envs.reset(seed=4)[0][0])
    for actions in np.random.default_rng(0).integers(2, size=(single.problem.horizon, 3)):
        seen, reward, *_ = single.step(actions[0])
        batch, rewards, *_ = envs.step(actions)
        assert batch in envs.observation_space
        np.testing.assert_array_equal(seen, batch[0])
        assert reward == rewards[0]


@pytest.mark.parametrize("name", MIXES)
def test_observations_are_sufficient(name):
    problem = MIXES[name]
    envs = gym.make_vec(ENV, 5, problem=problem, observation="counts")
    seen, _ = envs.reset(seed=0)
    true = envs.unwrapped.episodes.beliefs
    for actions in np.random.default_rng(0).integers(2, size=(problem.horizon + 3, 5)):
        read = decode(problem, seen)
        np.testing.assert_allclose(read.ledger.moments, true.ledger.moments, rtol=1e-5)
        np.testing.assert_array_equal(read.pulls, true.pulls)
        np.testing.assert_array_equal(read.tally().events, true.tally().events)
        seen = envs.step(actions)[0]


def test_long_horizons_do_not_widen_observations():
    short, long = (gym.make(ENV, problem=Problem(COINS, np.ones(n), change=0.01)) for n in (1000, 10_000))
    assert short.observation_space.shape == long.observation_space.shape


@pytest.mark.parametrize("name", ["grid", "long coins"])
def test_a_rescaled_observation_is_refused(name):
    env = gym.make(ENV, problem=MIXES[name], observation="counts")
    env.reset(seed=0)
    seen = [env.step(action)[0] for action in (0, 1, 1)][-1]
    with pytest.raises(ValueError, match="unscaled"):
        decode(MIXES[name], seen * np.append(1, np.full(seen.size - 1, 0.1)))


def test_a_time_past_the_priors_tables_is_still_learnt_from():
    problem = MIXES["unbounded, shorter"]
    env = gym.make(ENV, problem=problem, truth=[stats.randint(900, 901), stats.geom(0.5)]).unwrapped
    env.reset(seed=0)
    seen = env.step(0)[0]
    assert seen[1] * problem.scale < -200
    assert decode(problem, seen).mean[0, 0] == pytest.approx(seen[1] * problem.scale, rel=1e-6)


def test_arms_change_as_often_as_stated_whether_pulled_or_not():
    problem = on_grid(50, 0.1)
    means = []
    for arm in (0, 1):
        envs = gym.make_vec(ENV, 400, problem=problem)
        envs.reset(seed=0)
        episodes = envs.unwrapped.episodes
        means.append([episodes.true_means()])
        for _ in range(49):
            envs.step(np.full(400, arm))
            means[-1].append(episodes.true_means())
    np.testing.assert_array_equal(*means)
    np.testing.assert_array_equal(means[0], episodes.patient_means())
    changed = np.diff(means[0], axis=0) != 0
    np.testing.assert_allclose(changed.mean(axis=(0, 1)), 0.1, atol=0.008)
    assert changed.all(axis=2).mean() == pytest.approx(0.01, abs=0.003)
    np.testing.assert_allclose(np.mean(means[0], axis=(0, 1)), problem.beliefs().mean[0], rtol=0.02)


def test_the_envs_truth_is_that_of_its_next_patient():
    env = gym.make(ENV, problem=on_grid(20, 0.3)).unwrapped
    env.reset(seed=1)
    for _ in range(10):
        np.testing.assert_allclose([arm.mean() for arm in env.truth], env.episodes.true_means()[0])
        env.step(0)
    twin = pickle.loads(pickle.dumps(env))
    np.testing.assert_array_equal(twin.step(1)[0], env.step(1)[0])


@pytest.mark.parametrize("change", [None, 0.1])
def test_a_fixed_truth_changes_at_the_stated_patients(change):
    problem = Problem(COINS, np.ones(6), change=change)
    env = gym.make(ENV, problem=problem, truth={0: [1, 0], 2: [0, None], 5: [1, 1]}).unwrapped
    for _ in range(2):
        env.reset()
        assert [(env.truth[0].mean(), env.step(0)[1]) for _ in range(6)] == [(x, x) for x in (1, 1, 0, 0, 0, 1)]


def test_it_draws_the_posterior_that_it_has():
    problem = Problem([priors.dirichlet(stats.geom(0.3), 1)] * 2, np.ones(9), None, 6, change=0.2)
    env = gym.make(ENV, problem=problem, render_mode="ansi").unwrapped
    env.reset(seed=0)
    for action in (0, 0, 1, 0):
        env.step(action)
    beliefs = env.episodes.beliefs
    curve = beliefs.model.survival(beliefs.stats, 0, 0, problem.arms[0].survival(np.arange(6) + 0.5))
    assert curve.sum() == pytest.approx(beliefs.mean[0, 0])
    assert f"mean payoff {beliefs.mean[0, 0]:.4g}" in env.render()
