"""The env among the tools that people use it with."""

import multiprocessing
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import gymnasium as gym
import minari
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.utils.env_checker import data_equivalence

from bsbandit_env import Problem
from bsbandit_env.policies import Optimal, solve

ID = "BetaStacyBandit-v0"

# Python warns of any fork once a library has started a thread.
forking = pytest.mark.filterwarnings("ignore:.*is multi-threaded:DeprecationWarning")
START_METHODS = [method for method in ("fork", "spawn") if method in multiprocessing.get_all_start_methods()]


def rewards_of(env, actions=1):
    env.reset(seed=0)
    steps = [env.step(actions) for _ in range(12)]
    assert all(step[0] in env.observation_space for step in steps)
    return np.array([step[1] for step in steps]), steps[-1][4]


@pytest.mark.parametrize(
    "wrap",
    [
        wrappers.Autoreset,
        wrappers.FlattenObservation,
        wrappers.NormalizeObservation,
        wrappers.RecordEpisodeStatistics,
        lambda env: wrappers.FrameStackObservation(env, 3),
        lambda env: wrappers.RescaleObservation(env, np.float32(-1), np.float32(1)),
        lambda env: wrappers.TimeAwareObservation(wrappers.TimeLimit(env, 12)),
        wrappers.RenderCollection,
    ],
)
def test_gymnasiums_wrappers(wrap):
    rewards, _ = rewards_of(wrap(gym.make(ID, render_mode="ansi")))
    assert (rewards == rewards_of(gym.make(ID))[0]).all()


@pytest.mark.parametrize(
    "wrap",
    [
        wrappers.vector.DictInfoToList,
        wrappers.vector.FlattenObservation,
        pytest.param(
            wrappers.vector.NormalizeObservation,
            marks=pytest.mark.xfail(
                gym.__version__.startswith("1.2."), reason="the wrapper declares the unnormalised space", strict=True
            ),
        ),
        lambda envs: wrappers.vector.ClipReward(envs, 0, 5),
    ],
)
def test_gymnasiums_vector_wrappers(wrap):
    rewards, _ = rewards_of(wrap(gym.make_vec(ID, 3)), [1, 1, 1])
    assert (rewards[:, 0] == rewards_of(gym.make(ID))[0]).all()


def test_recorded_statistics_are_the_discounted_payoff():
    rewards, info = rewards_of(wrappers.vector.RecordEpisodeStatistics(gym.make_vec(ID, 3)), [1, 0, 1])
    assert info["episode"]["r"] == pytest.approx(rewards.sum(axis=0))
    assert info["episode"]["l"].tolist() == [12] * 3


@pytest.mark.filterwarnings("ignore:.* is set to None:UserWarning", "ignore:Implicitly cleaning:ResourceWarning")
def test_minari_collects_episodes_and_recovers_the_env(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    env = minari.DataCollector(gym.make(ID), record_infos=True)
    rewards, _ = rewards_of(env)
    times = [0, *(pull.time for pull in env.unwrapped.history)]
    env.reset()
    for _ in range(12):
        env.step(0)
    dataset = env.create_dataset("trial/fixed-v0")
    env.close()
    assert (dataset.total_episodes, dataset.total_steps) == (2, 24)
    assert dataset[0].infos["time"].tolist() == times
    assert (dataset[0].rewards == rewards).all()
    assert (rewards_of(dataset.recover_environment())[0] == rewards).all()


def work(policy):
    """Steps an env, acts on it, and solves a problem that is large enough to use threads."""
    env = gym.make(f"bsbandit_env:{ID}", horizon=5)
    env.reset(seed=0)
    return policy.predict(env.step(0)[0])[0], solve(Problem.named("trial", 11)).value


@forking
@pytest.mark.parametrize("method", START_METHODS)
def test_workers_after_the_solver_has_run(method):
    policy = Optimal(Problem.named("trial", 5))
    expected = work(policy)
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
        assert pool.submit(work, policy).result(timeout=600) == expected


def test_threads_at_once():
    policy = Optimal(Problem.named("trial", 5))
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(work, [policy] * 3)) == [work(policy)] * 3


@forking
def test_gymnasiums_subprocess_envs():
    workers, native = gym.make_vec(f"bsbandit_env:{ID}", 2, "async"), gym.make_vec(ID, 2)
    runs = [[envs.reset(seed=[4, 5]), *(envs.step([0, 1]) for _ in range(15))] for envs in (workers, native)]
    workers.close()
    assert data_equivalence(*runs, exact=True)


def test_importing_the_package_and_the_command_loads_nothing_heavy():
    heavy = "{'numba', 'scipy', 'pandas', 'matplotlib', 'torch'}"
    code = f"import sys, bsbandit_env.benchmarks.cli; print(*{heavy} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"
