import numpy as np
import pytest

from bsbandit_env import Accrual, Problem, Pull
from bsbandit_env.beliefs.batch import Beliefs
from bsbandit_env.beliefs.retelling import follow
from bsbandit_env.models.changing.model import MERGING_ERROR, ChangingModel
from bsbandit_env.simulation.episodes import Episodes, derive_keys
from tests.changes import naive
from tests.changes.cases import ARMS, COINS, MIXES, on_grid


def begun(problem, size, seed=0, **options):
    episodes = Episodes(problem, size, None, **options)
    episodes.seed(derive_keys(np.uint64(seed), size))
    episodes.restart()
    return episodes


@pytest.mark.parametrize("accrual", [None, Accrual(1.5, "even", lag=0.5), Accrual(2, cohort=3)], ids=str)
@pytest.mark.parametrize("change", [0.01, 0.4])
def test_it_is_the_sum_over_the_times_of_the_changes(change, accrual):
    episodes = begun(on_grid(12, change, accrual=accrual), 2, history=True)
    rng = np.random.default_rng(0)
    for now in range(1, 13):
        episodes.step(rng.integers(2, size=2))
        history = episodes.beliefs.history(1)
        for k, arm in enumerate(ARMS):
            own = {
                n: (one.time, one.censored) for n, one in enumerate(history) if one.arm == k and one.time is not None
            }
            found = episodes.beliefs.mean[1, k], episodes.beliefs.sd[1, k]
            np.testing.assert_allclose(found, naive.posterior(arm, change, own, now)[:2], rtol=1e-10)


def test_an_event_at_the_end_of_follow_up_is_evidence_of_a_change():
    problem = Problem(ARMS, np.ones(5), follow_up=3, change=0.2)
    same = problem.beliefs(history=[(0, 1), (0, 3), (0, 3)]).mean[0, 0]
    other = problem.beliefs(history=[(0, 1), (0, 3), (0, 3, True)]).mean[0, 0]
    assert abs(same - other) > 1e-3


def test_news_is_the_variance_of_the_change_that_an_outcome_makes():
    problem = Problem(ARMS, np.ones(9), change=0.1)
    history = [(0, 4), (1, 1), (0, 1), (1, 5), (1, 2)]
    own = {0: (4, False), 2: (1, False)}
    mean, _, before = naive.posterior(ARMS[0], 0.1, own, 5)
    prior = ARMS[0].mean()
    news = 0.0
    for time in ARMS[0].times:
        later, _, after = naive.posterior(ARMS[0], 0.1, own | {5: (time, False)}, 6)
        news += np.exp(after - before) * ((later - 0.1 * prior) / 0.9 - mean) ** 2
    assert problem.beliefs(history=history).news[0, 0] == pytest.approx(news, rel=1e-9)


def test_its_limits_are_no_change_and_no_learning():
    history = [Pull(0, 4), Pull(1, 1, True), Pull(0, 2), Pull(1, 5)]
    steady = on_grid(9, None).beliefs(history=history).ledger.moments
    np.testing.assert_allclose(on_grid(9, 1e-13).beliefs(history=history).ledger.moments, steady, rtol=1e-10)
    np.testing.assert_array_equal(
        on_grid(9, 1).beliefs(history=history).ledger.moments, on_grid(9).beliefs().ledger.moments
    )


def test_draws_have_its_mean_and_deviation():
    beliefs = on_grid(9).beliefs(40_000, [(0, 4), (0, 4), (1, 1), (0, 1), (1, 2, True)])
    draws = beliefs.sample_means(np.random.default_rng(0))
    np.testing.assert_allclose(draws.mean(axis=0), beliefs.mean[0], atol=4 * beliefs.sd[0].max() / 200)
    np.testing.assert_allclose(draws.std(axis=0), beliefs.sd[0], rtol=0.02)


@pytest.mark.parametrize("name", ["grid", "grid, Poisson cohorts", "long coins", "continuous"])
def test_it_is_calibrated_against_the_true_arms(name):
    problem = MIXES[name]
    episodes = begun(problem, 3000)
    for _ in range(problem.horizon - 1):
        episodes.step(episodes.beliefs.mean.argmax(axis=1))
    errors = (episodes.true_means() - episodes.beliefs.mean) / episodes.beliefs.sd
    assert abs(errors.mean()) < 0.05
    assert errors.std() == pytest.approx(1, abs=0.06)


@pytest.mark.parametrize("truth", [None, [0.7, 0.4], {0: [0.9, 0.2], 200: [0.3, 0.6]}], ids=str)
@pytest.mark.parametrize("change", [0.001, 0.03])
def test_merging_stays_within_its_stated_error(change, truth):
    problem = Problem(COINS, np.ones(400), change=change)
    episodes = begun(problem, 8, truth=truth)
    exact = Beliefs(ChangingModel(problem.model.unchanging, change, 0, components=400), 8)
    rng = np.random.default_rng(0)
    errors = []
    for _ in range(400):
        episodes.step((rng.random(8) < 0.2).astype(int))
        follow(exact, episodes.beliefs)
        errors.append(np.abs(episodes.beliefs.mean - exact.mean) / problem.beliefs().sd)
    assert 0 < np.mean(errors) < MERGING_ERROR
    assert np.max(errors) < 10 * MERGING_ERROR


def test_updates_equal_the_history():
    history = [(0, 4, False), (1, 1, True), (0, 2, False), (1, 5, False)]
    beliefs = on_grid(9).beliefs()
    for arm, time, censored in history:
        beliefs.update([arm], [time], [censored])
    np.testing.assert_array_equal(beliefs.ledger.moments, on_grid(9).beliefs(history=history).ledger.moments)
