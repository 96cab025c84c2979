import copy
import multiprocessing

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.error import ResetNeeded

import bsbandit_env  # noqa: F401

SIZE = 33_001  # enough for threads


@pytest.mark.parametrize("problem", ["trial", "long-trial"], ids=["by tables", "general"])
def test_a_batch_on_threads_plays_what_a_small_one_does_and_a_bad_action_changes_nothing(problem):
    large, small = (gym.make_vec("BetaStacyBandit-v0", size, problem=problem, horizon=3) for size in (SIZE, 8000))
    large.reset(seed=0), small.reset(seed=0)
    for step, actions in enumerate(np.random.default_rng(0).integers(0, 2, (6, SIZE))):
        if step != 3:  # that step resets the envs, and ignores its actions
            with pytest.raises(ValueError, match="action is 2"):
                large.step(np.append(actions[:-1], 2))
        many, few = large.step(actions), small.step(actions[:8000])
        assert all(np.array_equal(a[:8000], b) for a, b in zip(many[:4], few[:4], strict=True))
        assert np.all(many[0][:, 0] == many[0][0, 0])


def test_a_batch_on_threads_refuses_a_step_after_the_end():
    envs = gym.make_vec("BetaStacyBandit-v0", SIZE, horizon=1, autoreset_mode="Disabled")
    envs.reset(seed=0)
    envs.step(np.zeros(SIZE, dtype=int))
    with pytest.raises(ResetNeeded):
        envs.step(np.zeros(SIZE, dtype=int))


@pytest.mark.filterwarnings("ignore:.*(is multi-threaded|os.fork):")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_a_batch_on_threads_goes_on_in_a_copy_and_in_a_forked_process():
    envs, actions = gym.make_vec("BetaStacyBandit-v0", SIZE), np.ones(SIZE, dtype=int)
    envs.reset(seed=0)
    envs.step(actions)
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=lambda: sender.send(envs.step(actions)[1].sum()), daemon=True)
    child.start()
    assert receiver.poll(60)
    assert receiver.recv() == copy.deepcopy(envs).step(actions)[1].sum() == envs.step(actions)[1].sum()
    child.join()
