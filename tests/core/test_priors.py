import pickle

import numpy as np
import pytest
from lifelines import KaplanMeierFitter
from scipy import stats

from bsbandit_env import priors
from tests.cases import assert_mean, random_bandit, random_history


def test_a_posterior_worked_by_hand():
    prior = priors.discrete([1, 1, 1, 1], [3, 2, 1, 0])
    posterior = prior.update([2, 2, 3], censored=[False, True, True])
    assert (posterior.alpha.tolist(), posterior.beta.tolist()) == ([1, 2, 1, 1], [6, 4, 2, 0])
    assert posterior.mean() == pytest.approx(59 / 21)
    assert prior.mean() == pytest.approx(2.5)


@pytest.mark.parametrize("seed", range(30))
def test_updates_agree_with_the_naive_ones(seed):
    bandit = random_bandit(seed, arms=2)
    history = random_history(bandit, 12, seed)
    first, expected = bandit.arms[0], bandit.posterior(history)[0]
    own = [pull[1:] for pull in history if pull[0] == 0]
    arm = priors.discrete(first.alpha, first.beta, first.times).update(*zip(*own, strict=True))
    assert [arm.alpha, arm.beta] == [pytest.approx(expected.alpha), pytest.approx(expected.beta)]
    times, law = np.arange(-1, 18) / 4, expected.law()
    assert arm.survival(times) == pytest.approx([sum(p for x, p in law.items() if x > t) for t in times])
    assert arm.mean(0.8) == pytest.approx(sum(p * min(x, 0.8) for x, p in law.items()))


BASES = [stats.geom(0.2), stats.poisson(4), stats.randint(19, 22), stats.nbinom(2, 0.18, loc=1), stats.binom(9, 0.3)]


@pytest.mark.parametrize("base", BASES, ids=lambda base: base.dist.name)
def test_every_prior_is_centred_on_its_base(base):
    times = np.arange(-1, 60) / 2
    for arm in (
        priors.dirichlet(base, 3),
        priors.homogeneous(base, 0.5),
        priors.beta_stacy(base, lambda t: 1 + t),
        priors.beta_stacy(base, {0: 5, 3: 1}),
    ):
        assert arm.survival(times) == pytest.approx(base.sf(np.floor(times)), rel=1e-9)
        assert arm.mean() == pytest.approx(base.mean())


def test_the_parameters_of_each_prior():
    base, times = stats.geom(0.2), np.arange(1, 6)
    arm = priors.beta_stacy(base, lambda t: 1 + t)
    assert arm.alpha[:5] == pytest.approx((1 + times) * base.pmf(times))
    assert arm.beta[:5] == pytest.approx((1 + times) * base.sf(times))
    assert priors.homogeneous(stats.randint(1, 5), 2).beta.tolist() == [2, 2, 2, 0]
    assert priors.beta_stacy(stats.randint(1, 3), [2, 6]).alpha == pytest.approx([1, 3])
    assert priors.bernoulli(2, 3).update([1, 1, 0]).mean() == pytest.approx(4 / 8)


def test_a_vanishing_precision_gives_kaplan_meier():
    rng = np.random.default_rng(0)
    lives, stops = rng.geometric(0.15, 60), rng.geometric(0.1, 60)
    times, grid = np.minimum(lives, stops), np.arange(np.minimum(lives, stops).max())
    expected = KaplanMeierFitter().fit(times, lives <= stops).survival_function_at_times(grid).to_numpy()
    posterior = priors.dirichlet(stats.geom(0.5), 1e-9).update(times, lives > stops)
    assert posterior.survival(grid) == pytest.approx(expected)


@pytest.mark.parametrize("time", [50, 3000, 200_000])
@pytest.mark.parametrize("precision", [1e-8, 1, 1e8])
def test_a_posterior_stays_right_however_far_out_an_observation_falls(time, precision):
    arm, weight = priors.dirichlet(stats.geom(0.3), precision), 1 / (precision + 1)
    prior = precision * weight / 0.3
    assert arm.update([time]).mean() == pytest.approx(prior + weight * time, rel=1e-9)
    assert arm.update([time], [True]).mean() == pytest.approx(prior + weight * (time + 1 / 0.3), rel=1e-9)
    tail = precision * weight * 0.7 ** (time + 2) + weight * 0.49
    assert arm.update([time], [True]).survival(time + 2) == pytest.approx(tail, rel=1e-8)


def test_a_heavy_tail_keeps_its_mean():
    base = stats.zipf(2.5)
    assert priors.dirichlet(base, 1).update([7]).mean() == pytest.approx((base.mean() + 7) / 2, rel=1e-6)


@pytest.mark.parametrize("precision", [1e-8, 0.5, 40])
def test_sampled_distributions_have_the_dirichlet_moments(precision):
    base, rng = stats.binom(6, 0.4), np.random.default_rng(0)
    arm = priors.dirichlet(base, precision)
    draws = np.array([[truth.mean(), truth.survival(2)] for truth in (arm.sample(rng) for _ in range(3000))])
    means, variances = [base.mean(), base.sf(2)], np.array([base.var(), base.sf(2) * base.cdf(2)])
    assert_mean(draws, means)
    assert_mean((draws - means) ** 2, variances / (precision + 1))


def test_arms_are_immutable_and_survive_pickling():
    alpha = np.ones(2)
    arm = priors.discrete(alpha, [1, 0]).update([1])
    alpha[0] = arm.alpha[0] = 9
    assert arm.alpha.tolist() == pickle.loads(pickle.dumps(arm)).alpha.tolist() == [2, 1]
    with pytest.raises(AttributeError):
        arm.events = np.zeros(1)
