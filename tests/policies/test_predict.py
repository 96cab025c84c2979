"""Every policy through the interface that it shares with trained agents."""

import pickle

import gymnasium as gym
import numpy as np
import pytest

from bsbandit_env import Problem
from bsbandit_env.benchmarks import evaluate
from bsbandit_env.policies import EpsilonGreedy, EqualRandomisation, Myopic, Optimal, ThompsonSampling
from bsbandit_env.policies.registry import POLICIES, make_policy
from tests.cases import as_problem, assert_mean, decode, random_bandit


def returns(problem, policy, episodes, **options):
    envs = gym.make_vec("BetaStacyBandit-v0", episodes, problem=problem, **options)
    observations, state, total = envs.reset(seed=0)[0], None, 0
    policy.rng = np.random.default_rng(1)
    for _ in range(problem.horizon):
        actions, state = policy.predict(observations, state)
        observations, rewards, *_ = envs.step(actions)
        total += rewards
    assert policy.predict(observations, state)[0] in envs.action_space
    return total


@pytest.mark.parametrize("name", POLICIES)
def test_each_policy_earns_its_exact_value_in_the_env(name):
    problem = Problem.named("trial", 5)
    policy = pickle.loads(pickle.dumps(make_policy(name, problem)))
    total = returns(problem, policy, 20_000, observation="counts" if len(name) % 2 else "belief")
    if policy.states_probabilities:
        assert_mean(total, evaluate(problem, policy).value)
    else:
        assert evaluate(problem, EqualRandomisation(problem)).value < total.mean() < 13.574751147473


@pytest.mark.parametrize("seed", range(20))
def test_the_env_pays_the_optimal_value_of_random_problems(seed):
    problem = as_problem(random_bandit(seed))
    policy = Optimal(problem)
    assert_mean(returns(problem, policy, 20_000), policy.solution.value)


@pytest.mark.parametrize(("name", "value"), [("paper-geometric", 35.3712238374), ("paper-uniform", 54.3990311040)])
def test_the_env_pays_the_optimal_value_of_the_papers_problems(name, value):
    assert_mean(returns(Problem.named(name), Optimal(name), 20_000), value)


def test_jackos_successes_under_fixed_truths():
    successes = returns(Problem.named("bernoulli"), Optimal("bernoulli"), 20_000, truth=[0.3, 0.5])
    assert_mean(successes, 27.667781619675)
    assert_mean((successes - 27.667781619675) ** 2, 23.650456467947)


@pytest.mark.parametrize("name", ["trial", "many-arms", "bernoulli", "paper-geometric", "paper-uniform"])
def test_an_observation_holds_the_whole_belief(name):
    envs = gym.make_vec("BetaStacyBandit-v0", 50, problem=name)
    envs.reset(seed=0)
    envs.action_space.seed(0)
    for _ in range(min(envs.problem.horizon, 12)):
        decoded, true = decode(envs.problem, envs.step(envs.action_space.sample())[0]), envs.episodes.beliefs
        assert (decoded.pulls == true.pulls).all()
        np.testing.assert_allclose(decoded.ledger.moments, true.ledger.moments, rtol=1e-12)


def test_one_observation_gets_one_action_that_the_env_takes():
    env = gym.make("BetaStacyBandit-v0")
    observation, _ = env.reset(seed=0)
    action, state = Myopic("trial").predict(observation)
    assert (action.shape, action, state) == ((), 1, None)
    env.step(action)
    assert Myopic("trial").predict(observation[None])[0].shape == (1,)
    assert Myopic("trial").predict(np.empty((0, observation.size)))[0].shape == (0,)


@pytest.mark.parametrize("policy", [ThompsonSampling, EpsilonGreedy])
def test_deterministic_does_not_make_a_randomised_rule_myopic(policy):
    observations = gym.make_vec("BetaStacyBandit-v0", 500).reset(seed=0)[0]
    actions = policy("trial", seed=0).predict(observations, deterministic=True)[0]
    assert set(actions) == {0, 1}
    assert (actions == policy("trial", seed=0).predict(observations)[0]).all()
    assert (actions != policy("trial", seed=1).predict(observations)[0]).any()


def test_a_policy_is_independent_of_an_env_with_the_same_seed():
    env, pairs = gym.make("BetaStacyBandit-v0", problem="bernoulli"), []
    problem = env.unwrapped.problem
    for seed in range(1000):
        action = EqualRandomisation(problem, seed=seed).predict(env.reset(seed=seed)[0])[0]
        pairs.append(action == env.step(0)[1])
    assert_mean(pairs, 0.5)


@pytest.mark.parametrize("options", [{"observation": "last"}, {"horizon": 7}, {"problem": "bernoulli"}])
def test_observations_of_another_env_are_refused(options):
    env = gym.make("BetaStacyBandit-v0", **options)
    env.reset(seed=0)
    with pytest.raises(ValueError, match="same problem and horizon"):
        Myopic("trial").predict(env.step(0)[0])


@pytest.mark.parametrize("spoil", [lambda x: x * np.nan, lambda x: x - 0.5, lambda x: 2 * x])
def test_rescaled_observations_are_refused(spoil):
    with pytest.raises(ValueError, match="unscaled"):
        Myopic("trial").predict(spoil(gym.make("BetaStacyBandit-v0").reset(seed=0)[0]))


@pytest.mark.parametrize("name", ["trial", "staggered", "paper-geometric"])
def test_one_observation_is_read_alike_whatever_was_read_before(name):
    class Noting(Myopic, thread_safe=True):
        def probabilities(self, beliefs):
            read.append([beliefs.pulls.copy(), beliefs.mean.copy(), beliefs.sd.copy(), *beliefs.waiting()])
            return super().probabilities(beliefs)

    envs = gym.make_vec("BetaStacyBandit-v0", 10, problem=name)
    envs.reset(seed=0)
    envs.action_space.seed(0)
    observations = np.vstack([envs.step(envs.action_space.sample())[0] for _ in range(envs.problem.horizon)])
    np.random.default_rng(0).shuffle(observations)
    read = []
    policy = Noting(envs.problem)
    policy.predict(observations)
    for row, observation in enumerate(observations):
        with pytest.raises(ValueError, match="unscaled"):
            policy.predict(observation + 0.01)
        policy.predict(observations[row - 1])
        policy.predict(observation)
        for alone, in_batch in zip(read[-1], read[0], strict=True):
            np.testing.assert_array_equal(alone[0], in_batch[row])


def test_beliefs_that_a_policy_keeps_are_not_overwritten():
    class Hoarding(Myopic):
        def probabilities(self, beliefs):
            kept.append(beliefs)
            return super().probabilities(beliefs)

    env, kept = gym.make("BetaStacyBandit-v0"), []
    policy = Hoarding("trial")
    policy.predict(env.reset(seed=0)[0])
    policy.predict(env.step(0)[0])
    assert [beliefs.clock[0] for beliefs in kept] == [0, 1]
