"""The quick ways of long trials, against the plain ones and against closed forms."""

import math

import numpy as np
import pytest
from scipy import stats

from bsbandit_env import Accrual, Problem, priors
from bsbandit_env.beliefs.batch import Beliefs
from bsbandit_env.benchmarks.report.wording import remarks
from bsbandit_env.policies import ThompsonSampling, best
from bsbandit_env.simulation.episodes import Episodes, derive_keys
from tests.continuous.test_paths import assert_mean

BASE = stats.weibull_min(1.2, scale=2000)
RESTRICTED = {"follow_up": 1826, "payoff": "restricted"}
EARLIER = np.ceil(BASE.rvs(300, random_state=0)), np.arange(300) % 3 == 0
PROBLEMS = {
    "strong": ([priors.dirichlet(BASE, 1000), priors.dirichlet(BASE, 3).update(*EARLIER)], RESTRICTED),
    "drop-out": (
        [priors.homogeneous(BASE, 50), priors.beta_stacy(BASE, {0: 400, 700: 20})],
        {"censoring": [stats.expon(scale=3000), stats.geom(0.001)], "better": "shorter"},
    ),
    "bounded and discrete": (
        [priors.dirichlet(stats.uniform(0, 30), 200), priors.dirichlet(stats.geom(0.2), 30)],
        {"censoring": stats.geom(0.05), "payoff": "lifetime"},
    ),
}


def begun(problem, size):
    episodes = Episodes(problem, size, None)
    episodes.seed(derive_keys(np.uint64(5), size))
    episodes.restart()
    return episodes


@pytest.mark.parametrize("name", PROBLEMS)
def test_moments_by_blocks_are_those_of_the_posterior_arms(name):
    arms, options = PROBLEMS[name]
    problem = Problem(arms, np.ones(600), **options)
    episodes = begun(problem, 1)
    for _ in range(2):
        history = []
        for t in range(599):
            step = episodes.step(np.array([t % 3 % 2]))
            history.append((t % 3 % 2, step.times[0], bool(step.censored[0])))
        assert episodes.beliefs.stats.blocks.counts[0] > 10
        expected = problem.after(history).model.prior
        assert episodes.beliefs.mean[0] == pytest.approx(expected[:, 0], rel=2e-7)
        assert episodes.beliefs.ledger.moments[0] == pytest.approx(expected, rel=1e-5)
        episodes.restart()


def test_the_coarse_grid_follows_pending_patients():
    problem = Problem([priors.dirichlet(BASE, 30)] * 2, np.ones(80), accrual=Accrual(0.02), **RESTRICTED)
    episodes = begun(problem, 4)
    for t in range(70):
        episodes.step(np.full(4, t % 2))
    grid, counted = problem.model.on_coarse_grid(episodes.beliefs.stats)
    assert np.array_equal(counted.counts, Beliefs.having_seen(grid, *episodes.beliefs.seen()).stats.counts)


@pytest.mark.parametrize("precision", [2.0, 100.0])
def test_lifetimes_in_batches_are_a_polya_urn(precision):
    """Under a Dirichlet prior, lifetime n is a new draw from the base with the chance c / (c + n)."""
    problem = Problem([priors.dirichlet(BASE, precision)] * 2, np.ones(700))
    episodes = begun(problem, 200)
    times = np.array([episodes.step(np.zeros(200, np.int64)).times for _ in range(700)]).T
    firsts = [np.unique(row, return_index=True)[1] for row in times]
    chances = precision / (precision + np.arange(700))
    for start, end in ((0, 20), (20, 340), (340, 700)):
        new = np.array([np.count_nonzero((first >= start) & (first < end)) for first in firsts])
        assert_mean(new, chances[start:end].sum())
    assert stats.kstest(times[:, -1], BASE.cdf).pvalue > 1e-3
    assert_mean((times.mean(axis=1) - episodes.true_means()[:, 0]) ** 2, BASE.var() * precision / (precision + 1) / 700)


def dirichlet_means(values, weights, count, rng):
    gammas = rng.gamma(weights, size=(count, len(weights)))
    return gammas @ values / gammas.sum(axis=1)


def test_draws_on_the_coarse_grid_have_the_law_of_a_dirichlet_mean():
    base = stats.expon(scale=10)
    rng = np.random.default_rng(0)
    events = base.rvs(25, random_state=rng)
    problem = Problem([priors.dirichlet(base, 5).update(events)] * 2, np.ones(40), follow_up=40, payoff="restricted")
    drawn = problem.beliefs(10_000).sample_means(rng).ravel()
    values = np.minimum(np.append(base.ppf((np.arange(300) + 0.5) / 300), events), 40)
    expected = dirichlet_means(values, np.append(np.full(300, 5 / 300), np.ones(25)), 20_000, rng)
    assert stats.ks_2samp(drawn, expected).pvalue > 1e-3
    assert stats.skew(drawn) == pytest.approx(stats.skew(expected), abs=4 * math.sqrt(12 / 20_000))


@pytest.mark.parametrize(
    ("precision", "earlier", "follow_up"), [(1.25, 0, 150), (0.01, 0, 150), (40, 0, 150), (2, 30, 150), (1, 0, None)]
)
@pytest.mark.parametrize("patients", [0, 3, 40])
def test_draws_on_a_long_grid_have_the_law_of_beta_hazards(precision, earlier, follow_up, patients):
    rng = np.random.default_rng(1)
    base = stats.geom(0.01) if follow_up else stats.binom(200, 0.4)
    times = np.minimum(base.rvs(earlier + patients, random_state=rng), 150.0)
    censored = (rng.random(times.size) < 0.3) | (times == 150)
    arm = priors.dirichlet(base, precision).update(times[:earlier], censored[:earlier])
    problem = Problem([arm, arm], np.ones(50), follow_up=follow_up, payoff="restricted" if follow_up else "lifetime")
    beliefs = problem.beliefs(5000)
    for time, flag in zip(times[earlier:], censored[earlier:], strict=True):
        beliefs.update(np.zeros(5000, np.int64), np.full(5000, time), np.full(5000, flag))
    assert beliefs.model.draw_quickly(beliefs.stats, np.uint64(0), np.empty((5000, 2)))
    drawn = beliefs.sample_means(rng)[:, 0]

    table = arm.update(times[earlier:], censored[earlier:]).hazards(149)
    levels = np.cumprod(rng.beta(table.beta, table.alpha, size=(5000, 149)), axis=1)
    expected = table.times[0] + levels.sum(axis=1)
    assert stats.ks_2samp(drawn.round(4), expected.round(4)).pvalue > 1e-3
    assert_mean(drawn, beliefs.mean[0, 0])


def test_a_study_that_censors_everyone_at_once_pays_nothing():
    problem = Problem([priors.homogeneous(stats.expon(scale=3), 1)] * 2, [1, 1], stats.randint(0, 1), 5)
    assert problem.model.prior[:, 0].tolist() == [0, 0]


@pytest.mark.parametrize(("precision", "horizon", "in_prior"), [(1, 5, True), (0.1, 5, True), (1, 99, False)])
@pytest.mark.parametrize("counts", [(4, 9), (25, 60)])
def test_arms_without_events_are_drawn_in_the_right_order(precision, horizon, in_prior, counts):
    """Most such draws are nearly the follow-up itself, so the least bias would decide between them."""
    base = stats.expon(scale=100)
    rng = np.random.default_rng(0)
    times = [np.minimum(rng.uniform(1, 30, count), 12) for count in counts]
    edges = np.linspace(0, 12, 49)
    lost = []
    for own in times:
        at_risk = (own[:, None] >= edges[1:]).sum(axis=0)
        hazards = rng.beta(precision * np.diff(base.cdf(edges)), precision * base.sf(edges[1:]) + at_risk, (8000, 48))
        lost.append(-np.expm1(np.cumsum(np.log1p(-hazards), axis=1)).sum(axis=1))

    arm = priors.dirichlet(base, precision)
    arms = [arm.update(own, np.ones(own.size, bool)) if in_prior else arm for own in times]
    history = [] if in_prior else [(k, time, True) for k, own in enumerate(times) for time in own]
    problem = Problem(arms, np.ones(horizon), follow_up=12, payoff="restricted")
    drawn = problem.beliefs(8000, history=history).sample_means(rng)
    assert best(drawn)[:, 0].mean() == pytest.approx(np.mean(np.sign(lost[1] - lost[0]) + 1) / 2, abs=0.03)


def test_the_coarse_grid_does_not_decide_between_arms_without_events():
    """With so little weight on events, most draws tie to within rounding."""
    rng = np.random.default_rng(0)
    dropout = stats.expon(scale=20)
    times = np.minimum(dropout.rvs(110, random_state=rng), 12)
    problem = Problem([priors.dirichlet(stats.expon(scale=100), 0.1)] * 2, np.ones(150), dropout, 12)
    beliefs = problem.beliefs(4000, history=[(int(i >= 40), time, True) for i, time in enumerate(times)])
    assert best(beliefs.sample_means(rng))[:, 0].mean() == pytest.approx(0.5, abs=0.04)


def test_blocks_differ_only_where_the_deviation_is_negligible():
    """An event before time 2 has the chance 1e-12, which a mesh holds to an absolute error and not a relative one."""
    arm = priors.homogeneous(stats.weibull_min(30, scale=5), 1000)
    problem = Problem([arm, arm], np.ones(260), stats.randint(0, 3))
    episodes = begun(problem, 1)
    steps = [episodes.step(np.array([0])) for _ in range(100)]
    expected = problem.with_horizon(31).replace(arms=[arm.update([one.times[0] for one in steps], [True] * 100), arm])
    assert episodes.beliefs.stats.blocks.counts[0]
    assert episodes.beliefs.sd[0] == pytest.approx(expected.beliefs().sd[0], abs=1e-9)


def test_reports_label_draws_on_the_coarse_grid():
    problem = Problem([priors.dirichlet(BASE, 30)] * 2, np.ones(32), **RESTRICTED)
    assert "approximate" in remarks({"thompson": ThompsonSampling(problem)})[0]
    assert ThompsonSampling(problem).describe().startswith(ThompsonSampling("bernoulli").describe() + " Draws")
    assert not remarks({"short": ThompsonSampling(problem.with_horizon(31)), "tempered": ThompsonSampling(problem, 1)})
