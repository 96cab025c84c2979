"""The tests against lifelines and plain sums, on exported patients and on one data set."""

import numpy as np
import pytest
from lifelines import KaplanMeierFitter
from lifelines.statistics import logrank_test
from lifelines.utils import restricted_mean_survival_time
from scipy import stats

from bsbandit_env import Problem
from bsbandit_env.benchmarks.protocols.plan import Plan
from bsbandit_env.benchmarks.protocols.review import review, snapshot_of
from bsbandit_env.distributions.history import Outcomes
from tests.trials.cases import medians, run, small

ONE_PERIOD = np.zeros(1, np.int64)


def patients(tied, size=40):
    rng = np.random.default_rng(tied)
    times = rng.integers(0, 6, size).astype(float) if tied else rng.exponential(3, size)
    return Outcomes(rng.integers(3, size=size), times, rng.random(size) < 0.3)


def lifelines_z(arms, times, censored, arm, control):
    own, other = arms == arm, arms == control
    return np.sqrt(logrank_test(times[own], times[other], ~censored[own], ~censored[other]).test_statistic)


def area(times, censored, upto):
    """The restricted mean by lifelines, and Greenwood's variance term by term."""
    curve = KaplanMeierFitter().fit(times, ~censored)
    whole = restricted_mean_survival_time(curve, upto)
    table = curve.event_table.query("observed > 0 and at_risk > observed and event_at <= @upto")
    later = whole - np.array([restricted_mean_survival_time(curve, time) if time else 0 for time in table.index])
    return whole, float((later**2 * table.observed / (table.at_risk * (table.at_risk - table.observed))).sum())


def score(arms, times, censored, arm, control):
    """Expected less observed events on the arm, and the hypergeometric variance."""
    kept = (arms == arm) | (arms == control)
    total = np.zeros(2)
    for time in np.unique(times[kept & ~censored]):
        at_risk, ended = kept & (times >= time), kept & (times == time) & ~censored
        law = stats.hypergeom(at_risk.sum(), (at_risk & (arms == arm)).sum(), ended.sum())
        if at_risk.sum() > 1 and 0 < (at_risk & (arms == arm)).sum() < at_risk.sum() > ended.sum():
            total += law.mean() - (ended & (arms == arm)).sum(), law.var()
    return total


@pytest.mark.parametrize("tied", [True, False])
def test_one_data_sets_tests_are_lifelines(tied):
    data = patients(tied)
    snapshot = snapshot_of(data, 3, 1)
    found = snapshot.differences(4.0)
    for arm in (0, 2):
        assert abs(snapshot.log_rank(ONE_PERIOD)[0, arm]) == pytest.approx(lifelines_z(*data, arm, 1), rel=1e-9)
        own, other = (area(data.times[data.arms == k], data.censored[data.arms == k], 4.0) for k in (arm, 1))
        assert [part[0, arm] for part in found] == pytest.approx([own[0] - other[0], own[1] + other[1], 4.0], rel=1e-9)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("tied", [True, False])
def test_a_stratified_test_sums_over_the_periods(tied):
    data = patients(tied, 60)
    periods = [Outcomes(*(column[part] for column in data)) for part in (slice(25), slice(25, None))]
    snapshot = snapshot_of(data, 3, 0)
    total, variance = sum(score(*period, 2, 0) for period in periods)
    assert snapshot.log_rank(np.array([0, 25, 70]))[0, 2] == pytest.approx(total / np.sqrt(variance))
    parts = []
    for arms, times, censored in periods:
        own, other = (area(times[arms == k], censored[arms == k], 2.0) for k in (2, 0))
        weight = 1 / (1 / np.sum(arms == 2) + 1 / np.sum(arms == 0))
        parts.append([weight * (own[0] - other[0]), weight**2 * (own[1] + other[1])])
    total, variance = np.sum(parts, axis=0)
    assert snapshot.restricted_mean(np.array([0, 25]), 2.0)[0, 2] == pytest.approx(total / np.sqrt(variance))


@pytest.mark.parametrize("test", ["log-rank", "restricted-mean"])
def test_exported_patients_give_each_trials_statistic_and_estimate(test):
    settings = small(accrual={"rate": 5, "lag": 0.5, "update_every": 1})
    found = run(
        settings, "thompson(power=0.5)", 50, medians(3, 7), test=test, looks={"events": [15, 30]}, spending="pocock"
    )
    seen = found.patients(6).query("truth == 'true'").dropna()
    trials = found.trials(6).query("truth == 'true'")
    assert set(trials["looks"]) == {1, 2}
    for trial in trials.itertuples():
        own = seen[seen["episode"] == trial.episode]
        new, times, censored = (own["arm"] == "arm 1").to_numpy(), own["time"].to_numpy(), own["censored"].to_numpy()
        assert (~censored).sum() == 15 * trial.looks
        assert own["time"][own["pending"]].to_numpy() == pytest.approx(trial.date - 0.5 - own["entry"][own["pending"]])
        ours, theirs = (area(times[rows], censored[rows], trial.restricted_to) for rows in (new, ~new))
        assert trial.difference == pytest.approx(ours[0] - theirs[0])
        assert trial.difference_se == pytest.approx(np.sqrt(ours[1] + theirs[1]))
        if test == "log-rank":
            assert abs(trial.statistic) == pytest.approx(lifelines_z(new, times, censored, True, False))
        else:
            assert trial.statistic == pytest.approx(trial.difference / trial.difference_se)
        assert trial.declared == (trial.statistic > found.plan.bounds[trial.looks - 1])


def test_the_posterior_test_is_the_chance_of_beating_control():
    found = run("bernoulli", "permuted-blocks", 20, [0.3, 0.6], test="posterior", bounds=[0.99])
    wins = found.patients(8).query("truth == 'true'").groupby(["episode", "arm"])["time"].sum().unstack()
    for trial, (control, new) in zip(
        found.trials(8).query("truth == 'true'").itertuples(), wins.to_numpy(), strict=True
    ):
        rates = np.linspace(0, 1, 2001)
        chance = np.trapezoid(
            stats.beta.pdf(rates, 1 + new, 31 - new) * stats.beta.cdf(rates, 1 + control, 31 - control), rates
        )
        assert trial.statistic == pytest.approx(chance, abs=1e-3)
        assert trial.declared == (trial.statistic > 0.99)


@pytest.mark.parametrize("test", ["log-rank", "restricted-mean", "posterior"])
@pytest.mark.parametrize("lacking", ["control patients", "events"])
def test_a_comparison_with_nothing_to_compare_declares_nothing(test, lacking):
    arms = [{"median": 1, "sample_size": 1000}, {"median": 30, "sample_size": 1000}]
    plan = Plan(Problem.from_dict(small(arms=arms)), {"test": test})
    data = Outcomes(np.ones(20, int), np.full(20, 11.0), np.arange(20) > 0)
    if lacking == "events":
        data = Outcomes(np.arange(20) % 2, 1 + 10.0 * (np.arange(20) % 2), np.ones(20, bool))
    found = plan.judge(snapshot_of(data, 2, 0), np.array([0]))
    assert np.isnan(found.z).all()
    assert not found.better.any()


def test_a_review_says_which_look_is_due():
    data = Outcomes(np.arange(30) % 2, 1 + np.arange(30) / 10 + 5 * (np.arange(30) % 2), np.arange(30) >= 24)

    def due(looks, **state):
        found = review(Plan(Problem.from_dict(small()), {"looks": looks}), data, **state)
        return found.progress, found.looks_due

    assert due({"events": [25, 50]}) == (24, 0)
    assert due({"events": [24, 50]}) == (24, 1)
    assert due({"events": [24, 50]}, finished=True) == (24, 2)
    assert due({"patients": [10, 30, 60]}) == (30, 2)
    assert due({"times": [6, 12]}, now=7.0) == (7, 1)
    assert due({"times": [6, 12]})[1] == 0
