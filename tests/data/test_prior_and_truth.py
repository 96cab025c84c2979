import gymnasium as gym
import numpy as np
import pytest
from scipy import stats

from bsbandit_env import Problem, priors, read_trial
from bsbandit_env.benchmarks import compare, evaluate
from bsbandit_env.policies import EqualRandomisation, Myopic, Optimal, Planner, ThompsonSampling, solve
from tests.data.shared import COLUMNS, EXAMPLES, simulated, trial

DATA = trial(a="0 1.5 2.2+ 3.7 6+", b="0.4 1.5 2.6 5")


def own(base, **options):
    return Problem([priors.dirichlet(base, 2)] * 2, [1, 1, 1], follow_up=5, payoff="restricted", **options)


def test_the_default_prior_is_the_same_for_every_arm_and_scaled_to_the_data():
    problem = DATA.problem(4, 5, as_prior=False)
    assert problem.arms[0].to_dict() == problem.arms[1].to_dict()
    # 7 events in 21.9 units of time at risk.
    median = np.log(2) * 21.9 / 7
    assert problem.arms[0].survival(5) == pytest.approx(stats.weibull_min(0.25, scale=median / np.log(2) ** 4).sf(5))
    assert Problem.from_dict(problem.to_dict()) == problem


@pytest.mark.parametrize("as_prior", [True, False])
@pytest.mark.parametrize("data", [DATA, read_trial(simulated(4000), **COLUMNS)], ids=["exact", "grouped"])
def test_equal_randomisation_on_the_data_as_truth_earns_their_kaplan_meier_means(data, as_prior):
    problem = data.problem(10, 5, as_prior=as_prior)
    row = compare(problem, {"equal": EqualRandomisation(problem)}, 4000, truth=data).table.loc["equal"]
    expected = 10 * np.mean([data.kaplan_meier(k).mean(5) for k in range(2)])
    assert row.payoff == pytest.approx(expected, abs=4 * row.payoff_se)


def test_the_env_shows_only_the_datas_own_events_and_a_policy_can_read_them():
    problem = DATA.problem(60, 5, as_prior=False)
    env, policy = gym.make("BetaStacyBandit-v0", problem=problem, truth=DATA), ThompsonSampling(problem, seed=0)
    observation, _ = env.reset(seed=0)
    for _ in range(60):
        observation, *_ = env.step(policy.predict(observation)[0])
    events = {(pull.arm, pull.time) for pull in env.unwrapped.history if not pull.censored}
    assert {(0, 0), (0, 3.7)} <= events <= {(0, 0), (0, 1.5), (0, 3.7), (1, 0.4), (1, 1.5), (1, 2.6), (1, 5)}


def test_a_truth_moves_onto_a_discrete_prior_and_says_what_that_changes():
    truth = gym.make("BetaStacyBandit-v0", problem=own(stats.geom(0.3)), truth=DATA).unwrapped.episodes.fixed.arms
    assert truth[1].mean(5) == (1 + 2 + 3 + 5) / 4
    assert "patients on 'b', moved to the prior's grid, which changes its mean by +0.38" in repr(truth[1])


def test_one_trial_can_be_the_truth_under_the_prior_of_another():
    problem = trial(a="0.2 0.21 4.4", b="1 5.5").problem(3, 5)
    fixed = gym.make("BetaStacyBandit-v0", problem=problem, truth=DATA).unwrapped.episodes.fixed
    assert fixed.means == pytest.approx([DATA.kaplan_meier(k).mean(5) for k in range(2)], abs=0.1)


def test_a_truth_that_the_data_or_the_prior_cannot_give_is_refused():
    with pytest.raises(ValueError, match="the data on 'a' end at 6 with patients still at risk"):
        DATA.truth(DATA.problem(3, 7))
    with pytest.raises(ValueError, match="outside its prior's support"):
        gym.make("BetaStacyBandit-v0", problem=own(stats.randint(3, 9)), truth=DATA)
    with pytest.raises(ValueError, match="the problem's labels are 'x', 'b'"):
        DATA.truth(own(stats.geom(0.3), labels=["x", "b"]))
    with pytest.raises(ValueError, match="the problem has 5 arms"):
        DATA.truth("many-arms")


def test_arms_are_matched_by_their_labels():
    data = trial(a="1 1", b="2 9", c="3 4+ 5")
    problem = Problem([priors.dirichlet(stats.geom(0.5), 1e-9)] * 3, [1], follow_up=5, labels=["C", "a", "b"])
    posterior = data.update(problem)
    assert (posterior.labels, posterior.horizon) == (("c", "a", "b"), 1)
    assert [arm.mean(5) for arm in posterior.arms] == pytest.approx([13 / 3, 1, 3.5])
    assert [curve.mean(5) for curve in data.truth(problem)] == pytest.approx([13 / 3, 1, 3.5])


@pytest.mark.parametrize("base", [stats.geom(0.5), stats.expon(), stats.randint(1, 9)])
def test_a_longer_follow_up_still_sees_the_data(base):
    data = trial(a="1 6 20", b="2 7+ 8")
    short = Problem([priors.dirichlet(base, 1e-9)] * 2, [1], follow_up=3)
    longer = data.update(short).replace(follow_up=8)
    assert longer.beliefs().mean[0] == pytest.approx([5, 6])


def test_a_problem_file_names_data_as_the_prior_and_says_how_they_were_read(caplog):
    data = read_trial(EXAMPLES / "remission.csv", arm="treatment", time="months", event="status=relapsed")
    path = EXAMPLES / "remission.toml"
    assert Problem.load(path) == data.problem(40, 24)
    assert "remission.csv: Events: 44 with status = relapsed." in caplog.text
    envs = gym.make_vec("BetaStacyBandit-v0", num_envs=2, problem=str(path), truth=data)
    envs.reset(seed=0)
    assert [curve.mean(24) for curve in envs.unwrapped.truth[1]] == [data.kaplan_meier(k).mean(24) for k in range(2)]


def mirrored():
    """To want short times on 0..3 is to want long ones of 3 less them, and the payoffs differ by 3 a pull."""
    weights = [np.array([1.0, 2, 1, 1]), np.array([2.0, 1, 3, 1])]

    def problem(order, better):
        arms = [priors.discrete(w[::order], w.sum() - np.cumsum(w[::order]), range(4)) for w in weights]
        return Problem(arms, np.ones(5), better=better)

    return problem(1, "shorter"), problem(-1, "longer")


def test_shorter_is_solved_as_the_mirror_image_of_longer():
    shorter, longer = mirrored()
    np.testing.assert_allclose(solve(shorter).q(), solve(longer).q() - 15)
    for policy in (Optimal, Myopic):
        assert evaluate(shorter, policy(shorter)).value == pytest.approx(evaluate(longer, policy(longer)).value - 15)


def test_shorter_is_honoured_by_the_policies_and_compare():
    tables = [
        compare(problem, {kind.__name__: kind(problem) for kind in (Optimal, Planner, ThompsonSampling)}, 8000).table
        for problem in mirrored()
    ]
    for column, shift in (("payoff", 15), ("gap", 0), ("regret", 0)):
        error = np.hypot(*(table[f"{column}_se"] for table in tables))
        assert (abs(tables[0][column] + shift - tables[1][column]) <= 4 * error + 1e-3).all()


@pytest.mark.parametrize("payoff", ["observed", "restricted", "lifetime"])
def test_the_env_pays_minus_the_time_where_shorter_is_better(payoff):
    returns = []
    for better in ("longer", "shorter"):
        env = gym.make("BetaStacyBandit-v0", problem=Problem.named("trial").replace(payoff=payoff, better=better))
        env.reset(seed=1)
        returns.append(np.array([env.step(t % 2)[1] for t in range(12)]))
    assert returns[0].sum() > 0
    np.testing.assert_allclose(returns[1], -returns[0])


def test_the_data_are_a_truth_as_they_stand_for_priors_stated_as_medians():
    arms = [{"median": 3, "sample_size": 2}] * 2
    problem = Problem.from_dict({"horizon": 6, "follow_up": 5, "payoff": "restricted", "arms": arms})
    row = compare(problem, {"equal": EqualRandomisation(problem)}, 2000, truth=DATA).table.loc["equal"]
    assert row.payoff == pytest.approx(3 * sum(DATA.kaplan_meier(k).mean(5) for k in range(2)), abs=4 * row.payoff_se)


def test_data_reach_a_mixture_as_they_reach_its_components():
    arm = priors.discrete([1, 1, 1], [2, 1, 1])
    plain = Problem([arm, arm], [1, 1], follow_up=3, payoff="restricted")
    twice = Problem.mixture([plain, plain])
    past_the_grid = trial(a="1 9", b="2 3")
    np.testing.assert_allclose(past_the_grid.update(twice).beliefs().mean, past_the_grid.update(plain).beliefs().mean)
    off_the_grid = trial(a="1.2 3", b="2 2.9")
    assert [curve.mean() for curve in off_the_grid.truth(twice)] == pytest.approx([2, 2.5])
