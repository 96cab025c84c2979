import gymnasium as gym
import numpy as np
import pytest
from scipy import stats
from scipy.integrate import quad

from bsbandit_env import Problem, priors
from bsbandit_env.simulation.episodes import Episodes, derive_keys
from tests.continuous.naive import Naive

BASE = stats.weibull_min(1.5, scale=10)
DATA = [3.0, 6.0, 6.0, 9.0], [False, True, False, True]
PROCESSES = {
    "dirichlet": (priors.dirichlet(BASE, 2), lambda t: 2 * BASE.sf(t)),
    "homogeneous": (priors.homogeneous(BASE, 0.7), lambda t: 0.7),
    "rising": (priors.beta_stacy(BASE, lambda t: 1 + t), lambda t: (1 + t) * BASE.sf(t)),
}


def assert_mean(draws, expected):
    assert np.all(np.abs(draws.mean(axis=0) - expected) < 4.5 * draws.std(axis=0) / np.sqrt(len(draws)))


@pytest.mark.parametrize("name", PROCESSES)
@pytest.mark.parametrize("data", [((), ()), DATA], ids=["prior", "posterior"])
def test_paths_have_the_mean_and_variance_of_the_process(name, data):
    arm, naive = PROCESSES[name][0], Naive(BASE, PROCESSES[name][1], *data)
    arm, rng, times = arm.update(data[0], np.array(data[1], bool)), np.random.default_rng(0), [2.0, 6.0, 13.0]
    levels = np.array([arm.sample(rng).survival(times) for _ in range(3000)])
    means = np.array([naive.moment(t) for t in times])
    assert_mean(levels, means)
    assert_mean((levels - means) ** 2, [naive.moment(t, 2) for t in times] - means**2)


@pytest.mark.parametrize("precision", [1e-6, 1e6])
def test_paths_at_extreme_precisions(precision):
    arm, rng = priors.dirichlet(BASE, precision), np.random.default_rng(1)
    deviations = np.array([arm.sample(rng).survival(6.0) for _ in range(150)]) - BASE.sf(6.0)
    assert_mean(deviations, 0)
    assert_mean(deviations**2, BASE.sf(6.0) * BASE.cdf(6.0) / (precision + 1))


def play(problem, size, pulls):
    episodes = Episodes(problem, size, None)
    episodes.seed(derive_keys(np.uint64(5), size))
    episodes.restart()
    return episodes, np.array([episodes.step(np.zeros(size, np.int64)).times for _ in range(pulls)]).T


@pytest.mark.parametrize(("name", "tie"), [("dirichlet", 1 / 3), ("homogeneous", 1 / (2 * 0.7 + 1))])
def test_two_draws_tie_as_often_as_they_should(name, tie):
    arm, rng = PROCESSES[name][0], np.random.default_rng(2)
    assert_mean(np.array([(np.diff(arm.sample(rng).levels) ** 2).sum() for _ in range(3000)]), tie)
    _, times = play(Problem([arm, arm], np.ones(6)), 50_000, 6)
    assert_mean(times[:, [0, 1, 4]] == times[:, [1, 5, 5]], tie)
    assert stats.kstest(times[:, 5], BASE.cdf).pvalue > 1e-3


def test_ties_under_a_varying_precision():
    arm, beta = PROCESSES["rising"]
    t = np.linspace(1e-9, 80, 80_001)
    rate, k = BASE.pdf(t) / BASE.sf(t), 1 / (beta(t) + 1)
    both_alive = np.exp(-np.cumsum(rate * (2 - k)) * (t[1] - t[0]))
    _, times = play(Problem([arm, arm], np.ones(3)), 100_000, 3)
    assert_mean(times[:, 0] == times[:, 2], np.trapezoid(both_alive * rate * k, t))


@pytest.mark.parametrize("precision", [0.5, 30.0])
def test_the_lifetimes_come_from_the_truth(precision):
    arm = priors.homogeneous(BASE, precision).update(*DATA)
    problem = Problem([arm, priors.dirichlet(stats.geom(0.2), 3)], np.ones(8))
    episodes, times = play(problem, 10_000, 8)
    means, (mean, sd, _) = episodes.true_means(), problem.model.prior.T
    assert_mean(means, mean)
    assert_mean((means - mean) ** 2, sd**2)
    assert_mean((times - means[:, :1]) * (means[:, :1] - mean[0]), 0)
    assert [truth.mean() for truth in episodes.truth(7)] == pytest.approx(means[7], rel=1e-6)


@pytest.mark.parametrize("precision", [1e-3, 2.0, 1e4])
def test_posterior_draws_of_the_mean_payoff(precision):
    arm = priors.homogeneous(BASE, precision)
    size = 20_000 if precision < 100 else 2000
    beliefs = Problem([arm, arm], np.ones(6), stats.expon(scale=30), 20, better="shorter").beliefs(size)
    for time, flag in zip([*DATA[0], 20.0], [*DATA[1], True], strict=True):
        beliefs.update(np.zeros(size, np.int64), np.full(size, time), np.full(size, flag))
    draws = beliefs.sample_means(np.random.default_rng(3))
    assert beliefs.mean[0, 1] == pytest.approx(-quad(lambda t: BASE.sf(t) * np.exp(-t / 30), 0, 20)[0], rel=1e-7)
    assert_mean(draws, beliefs.mean[0])
    assert_mean((draws - beliefs.mean) ** 2, beliefs.sd[0] ** 2)


def test_the_posterior_mean_is_a_martingale_with_the_stated_news():
    arm = PROCESSES["rising"][0].update(*DATA)
    problem = Problem([arm, arm], np.ones(2), stats.uniform(0, 25), payoff="lifetime")
    episodes, _ = play(problem, 100_000, 1)
    mean, _, news = problem.model.prior[0]
    assert_mean(episodes.beliefs.mean[:, 0], mean)
    assert_mean((episodes.beliefs.mean[:, 0] - mean) ** 2, news)


def test_the_env_shows_real_times_and_policies_read_them_back():
    from tests.cases import decode

    env = gym.make("BetaStacyBandit-v0", problem="paper-exponential", horizon=10)
    env.reset(seed=0)
    steps = [env.step(t % 2) for t in range(10)]
    assert all(step[4]["time"] % 1 and step[0] in env.observation_space for step in steps)
    read = decode(env.unwrapped.problem, steps[-1][0])
    assert read.mean == pytest.approx(env.unwrapped.episodes.beliefs.mean, rel=1e-6)
