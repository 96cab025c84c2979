"""The envs and `compare` where patients differ, alone and with staggered entry."""

import json
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from scipy import stats

from bsbandit_env import Accrual, Contexts, Problem
from bsbandit_env.benchmarks import compare, evaluate
from bsbandit_env.policies import Agent, Myopic, solve
from bsbandit_env.policies.registry import lineup
from tests.cases import decode
from tests.contexts.cases import KNOWN, SHARES, UNKNOWN, continuous, linear, play, trial

ENV = "BetaStacyBandit-v0"
PROBLEMS = {
    "finite": lambda: trial(14),
    "finite, staggered": lambda: trial(14, accrual=Accrual(2, "even", lag=0.7)),
    "finite, continuous": lambda: continuous(8, Contexts(SHARES, UNKNOWN)),
    "linear": lambda: linear(14),
    "linear, staggered": lambda: linear(14).replace(accrual=Accrual(1.5, "even", cohort=2)),
    "linear, continuous, Poisson": lambda: continuous(14, linear(1).contexts).replace(accrual=Accrual(1)),
}


@pytest.fixture(params=PROBLEMS, scope="module")
def problem(request):
    return PROBLEMS[request.param]()


@pytest.mark.parametrize("mode", ["belief", "counts", "last"])
def test_the_vector_env_plays_the_single_envs_episodes(problem, mode):
    env = gym.make(ENV, problem=problem, observation=mode).unwrapped
    check_env(env, skip_render_check=True)
    envs = gym.make_vec(ENV, 3, problem=problem, observation=mode, autoreset_mode="SameStep")
    observation, info = env.reset(seed=3)
    observations, infos = envs.reset(seed=3)
    for action in np.random.default_rng(0).integers(2, size=2 * problem.horizon):
        assert np.array_equal(observation, observations[0])
        assert observations in envs.observation_space
        assert info["context"] == infos["context"][0] == round(observation[-1] * len(problem.contexts)) - 1
        observation, reward, over, _, info = env.step(action)
        observations, rewards, _, _, infos = envs.step([action, 0, 1])
        assert reward == rewards[0]
        if over:
            observation, info = env.reset()


def test_an_observation_and_a_history_each_hold_the_posterior(problem):
    env = gym.make(ENV, problem=problem, observation="counts").unwrapped
    for patients in range(problem.horizon):
        observation = play(env, patients, seed=patients)
        live = env.episodes.beliefs
        decoded = decode(problem, observation)
        assert np.array_equal(decoded.pulls, live.pulls)
        assert decoded.context == live.context
        assert (abs(decoded.mean - live.mean) <= (1e-9 if problem.contexts.exact else 0.15 * live.sd)).all()
        assert env.episodes.observer(decoded)[0] == pytest.approx(observation, abs=1e-5)
        if not (problem.accrual and problem.accrual.spacing == "poisson"):
            replayed = problem.beliefs(history=env.history, contexts=env.contexts)
            assert replayed.mean == pytest.approx(decoded.mean, rel=1e-4)
    with pytest.raises(ValueError, match="unscaled"):
        Myopic(problem).predict(observation * 0.77)


@pytest.mark.parametrize("name", PROBLEMS)
def test_the_posterior_is_calibrated_against_the_truth_that_pays(name):
    problem = PROBLEMS[name]()
    is_linear = name.startswith("linear")
    envs = gym.make_vec(ENV, 3000, problem=problem, observation="last").unwrapped
    envs.reset(seed=0)
    beliefs = envs.episodes.beliefs
    rows = np.arange(3000)
    excess = np.zeros(3000)
    for discount in problem.discounts:
        true = envs.episodes.true_means()
        errors = true - beliefs.mean
        variances = beliefs.sd**2
        actions = beliefs.mean.argmax(axis=1)
        excess += envs.step(actions)[1] - discount * true[rows, actions]
    assert abs(excess.mean()) < 4 * stats.sem(excess)
    # A finite prior's posterior is exact. A linear one's is not, and the manual states its bias.
    bias = 0.1 * np.sqrt(variances.mean(axis=0)) if is_linear else 0.0
    assert (abs(errors.mean(axis=0)) < bias + 4 * stats.sem(errors)).all()
    assert (errors**2).mean(axis=0) == pytest.approx(variances.mean(axis=0), rel=0.12)


def test_a_fixed_truth_has_proportional_hazards_and_the_stated_shares():
    problem = continuous(1, Contexts(SHARES, UNKNOWN)).replace(censoring=None)
    truth = {"arms": [stats.expon(scale=4)] * 2, "hazard_ratios": {"low": 0.5, "high": [3, 1]}}
    envs = gym.make_vec(ENV, 4000, problem=problem, truth=truth).unwrapped
    contexts = envs.reset(seed=0)[1]["context"]
    means = envs.episodes.true_means()[:, 0]
    times = envs.step(np.zeros(4000, int))[4]["time"]
    assert envs.hazard_ratios[0].tolist() == [[0.5, 3], [0.5, 1]]
    assert contexts.mean() == pytest.approx(0.4, abs=0.03)
    for z, scale in enumerate((8, 4 / 3)):
        assert means[contexts == z] == pytest.approx(-scale * np.expm1(-12 / scale), rel=1e-4)
        assert (
            stats.kstest(times[(contexts == z) & (times < 12)], stats.truncexpon(12 / scale, 0, scale).cdf).pvalue
            > 0.01
        )


def test_fixed_arms_alone_keep_known_ratios_and_coefficients_are_in_the_tables_units():
    arms = [stats.geom(0.2)] * 2
    assert gym.make(ENV, problem=trial(2, KNOWN), truth=arms).unwrapped.hazard_ratios == pytest.approx(
        np.array(KNOWN[0])
    )
    problem = trial(2).replace(contexts=Contexts.linear({"age": [50, 60, 70]}))
    env = gym.make(ENV, problem=problem, truth={"arms": arms, "coefficients": {"age": [0.1, 0]}}).unwrapped
    assert np.log(env.hazard_ratios) == pytest.approx(np.array([[-1, 0, 1], [0, 0, 0]]))


def test_an_env_renders_and_pickles(problem):
    env = gym.make(ENV, problem=problem, render_mode="ansi").unwrapped
    play(env, 5, seed=0)
    assert f"next patient: {problem.contexts.labels[env.contexts[-1]]}" in env.render()
    ours, copied = (one.step(1) for one in (env, pickle.loads(pickle.dumps(env))))
    assert np.array_equal(ours[0], copied[0])
    assert ours[1:] == copied[1:]


@pytest.mark.parametrize("accrual", [None, Accrual(4, "even")])
def test_the_context_is_worth_something_and_the_bracket_holds_the_planner(accrual):
    problem = linear(60).replace(accrual=accrual)
    names = [*lineup(problem), "thompson-waiting", "thompson(power=0.5)", "knowledge-gradient", "bayes-ucb"]
    result = compare(problem, lineup(problem, names), 300, progress=False)
    table = result.table
    assert result.optimum is None
    assert result.bound.method == "clairvoyant"
    assert table.loc["planner", "gap_low"] == 0 < table.loc["planner", "gap_high"]
    assert result.bound.value == pytest.approx(table.loc["planner", ["payoff", "regret"]].sum(), rel=0.04)
    for name in ("planner", "thompson"):
        ahead = result.differences.loc[(name, f"{name}-ignoring-contexts")]
        assert ahead["difference"] > 3 * ahead["difference_se"]
    assert "approximate posterior" in str(result)
    assert "Laplace" in result.to_dict()["posterior"]


def test_a_report_under_a_fixed_truth_shows_each_stratum(tmp_path):
    problem = Problem.named("strata", 40)
    truth = {"arms": [stats.geom(0.3)] * 2, "hazard_ratios": [[1, 1], [0.3, 3]]}
    policies = lineup(problem, ["myopic", "permuted-blocks"])
    result = compare(problem, policies, 200, truth=truth, protocol={"calibrate": False}, progress=False)
    patients = result.patients(200)
    counted = patients.groupby(["policy", "stratum", "arm"]).size() / 200
    assert result.strata["patients"].to_dict() == pytest.approx(counted.to_dict())
    assert result.strata["regret"].groupby("policy").sum().to_dict() == pytest.approx(result.table["regret"].to_dict())
    worse = patients[(patients["stratum"] == "low") == (patients["arm"] == "arm 0")].groupby("policy").size() / 200
    assert result.operating.table.loc[worse.index, "worse_arm"].to_dict() == pytest.approx(worse.to_dict())
    for name in ("report.md", "report.json"):
        result.save(tmp_path / name)
    assert "By stratum" in (tmp_path / "report.md").read_text()
    assert Problem.from_dict(json.loads((tmp_path / "report.json").read_text())["problem"]) == problem


def test_shaped_rewards_keep_a_policys_value():
    problem = Problem.named("strata", 4)
    envs = gym.make_vec(ENV, 20_000, problem=problem, shaped=True).unwrapped
    envs.reset(seed=0)
    policy = Myopic(problem)
    returns = sum(envs.step(policy.act(envs.episodes.beliefs, policy.rng)[0])[1] for _ in range(4))
    values = envs.shaping.offset + envs.shaping.unit * returns
    assert values.mean() == pytest.approx(evaluate(problem, policy).value, abs=4 * stats.sem(values))


def test_a_trained_agent_is_judged_against_the_optimum_and_saved(tmp_path):
    problem = Problem.named("strata", 3)
    rl = pytest.importorskip("bsbandit_env.benchmarks.rl")
    run = rl.train(problem, steps=2000, episodes=2000, out=tmp_path / "run", progress=False)
    agent = Agent.load(tmp_path / "run")
    assert agent.problem == problem
    assert evaluate(problem, agent).value == pytest.approx(evaluate(problem, run.agent).value)
    assert evaluate(problem, agent).value <= solve(problem).value + 1e-9
