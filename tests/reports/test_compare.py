"""The numbers of a comparison."""

import time
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from bsbandit_env import Accrual, Problem, priors
from bsbandit_env.benchmarks import compare, evaluate
from bsbandit_env.benchmarks.comparison.bands import survival_bands
from bsbandit_env.benchmarks.comparison.effort import default_episodes
from bsbandit_env.benchmarks.harness.moments import Moments
from bsbandit_env.benchmarks.harness.reference import Bracket
from bsbandit_env.policies import Agent, Guarded, Myopic, Planner, Policy, ThompsonSampling, best
from bsbandit_env.policies.registry import lineup

OPTIMUM = 13.574751147473
VALUES = {"myopic": 13.414467611882, "epsilon-greedy": 13.374533813528, "stay-as-printed": 13.060981843500}


@pytest.fixture(scope="module")
def result(short):
    return compare(short, lineup(short), 30_000, exact=True)


def within(row, column, expected):
    return abs(row[column] - expected) <= 4 * row[f"{column}_se"]


@pytest.mark.parametrize("name", VALUES)
def test_simulated_and_summed_figures_agree_with_the_reference(result, name):
    row = result.table.loc[name]
    assert row["exact"] == pytest.approx(VALUES[name], abs=1e-9)
    assert within(row, "payoff", VALUES[name])
    assert within(row, "gap", OPTIMUM - VALUES[name])
    assert within(result.differences.loc[name, "switch-on-loser"], "difference", VALUES[name] - OPTIMUM)
    assert within(result.differences.loc["switch-on-loser", name], "difference", OPTIMUM - VALUES[name])


def test_the_optimal_rules_have_no_gap_and_share_the_first_rank(result):
    assert result.optimum == pytest.approx(OPTIMUM, abs=1e-9)
    top = result.ranking.loc[["switch-on-loser", "stay-with-winner"]]
    assert top[["gap", "gap_se", "rank"]].to_numpy().tolist() == [[0, 0, 1]] * 2
    assert result.ranking.index[-1] == "stay-as-printed"
    assert np.isnan(result.table.loc["thompson", "exact"])


def test_the_gap_is_far_less_noisy_than_the_payoff(result):
    myopic = result.table.loc["myopic"]
    assert myopic["payoff_se"] ** 2 > 100 * myopic["gap_se"] ** 2


def test_regret_has_its_closed_form():
    # The better of two uniform coins has mean 2/3, and either one 1/2.
    problem = Problem.named("bernoulli", 6)
    found = compare(problem, lineup(problem, ["equal-randomisation"]), 20_000, gaps=False)
    assert within(found.table.iloc[0], "regret", 6 * (2 / 3 - 1 / 2))
    assert found.table["gap"].isna().all()


@pytest.mark.parametrize(("horizon", "episodes"), [(5, 4500), (450, 7)])
def test_every_table_follows_from_the_patients(horizon, episodes):
    problem = Problem.named("trial", horizon)
    found = compare(problem, lineup(problem, ["thompson", "epsilon-greedy"]), episodes, gaps=False)
    everyone = found.patients(episodes)
    # Between them, these policies try both arms in nearly every episode.
    top = everyone.groupby("episode")["true_mean"].transform("max")
    assert everyone.groupby("policy")["censored"].mean().to_dict() == pytest.approx(found.table["censored"].to_dict())
    for name, rows in everyone.assign(top=top).groupby("policy"):
        payoffs = rows.groupby("episode")["reward"].sum()
        assert found.table.loc[name, ["payoff", "payoff_se"]].tolist() == pytest.approx([payoffs.mean(), payoffs.sem()])
        assert rows["reward"].to_numpy() == pytest.approx((rows["time"] * 0.98 ** (rows["patient"] - 1)).to_numpy())
        ends = found.allocation.loc[name].index.to_numpy()
        shares = (rows["arm"] == "arm 0").groupby(np.searchsorted(ends, rows["patient"])).mean()
        assert found.allocation.loc[name, "arm 0"].to_numpy() == pytest.approx(shares.to_numpy())
        assert (len(ends), ends[-1]) == (min(horizon, 200), horizon)
        last = found.over_time.loc[name].iloc[-1]
        assert last[["regret", "regret_se"]].tolist() == pytest.approx(found.table.loc[name, ["regret", "regret_se"]])
    expected = everyone.assign(mean=everyone["true_mean"] * 0.98 ** (everyone["patient"] - 1))
    values = expected.groupby(["policy", "episode"])["mean"].sum()
    paired = values["thompson"] - values["epsilon-greedy"]
    assert found.differences.loc["thompson", "epsilon-greedy"].tolist() == pytest.approx([paired.mean(), paired.sem()])


def test_a_policys_row_depends_on_the_seed_and_not_on_the_workers_or_the_others(short):
    policies = lineup(short, ["myopic", "thompson"])
    one, three = (compare(short, policies, 13_000, seed=3, workers=workers) for workers in (1, 3))
    assert one.to_dict() == three.to_dict()
    alone = compare(short, {"thompson": ThompsonSampling(short, seed=9)}, 13_000, seed=3)
    pd.testing.assert_frame_equal(alone.table, one.table.loc[["thompson"]], check_exact=True)
    assert (compare(short, policies, 13_000, seed=4).table["payoff"] != one.table["payoff"]).all()


class Diary(Policy):
    """Keeps its episodes' state on itself and draws from its own generator, as a user's policy may."""

    def act(self, beliefs, rng, state=None):
        if not beliefs.clock.any():
            self.favourite = self.rng.integers(2, size=len(beliefs))
        time.sleep(0.001)
        return self.favourite, None


@pytest.mark.parametrize("wrap", [lambda policy: policy, lambda policy: Guarded(policy, burn_in=1)])
def test_a_users_policy_need_not_be_thread_safe(short, wrap):
    policy = Diary(short)
    own = policy.rng
    one, four = (compare(short, {"mine": wrap(policy)}, 17_000, workers=workers) for workers in (1, 4))
    assert one.to_dict() == four.to_dict()
    assert policy.rng is own


def test_random_probabilities_give_no_exact_value(short):
    class Drawn(Policy):
        def probabilities(self, beliefs):
            return best(beliefs.sample_means(self.rng))

    assert compare(short, {"drawn": Drawn(short)}, 10, exact=True).table["exact"].isna().all()


@pytest.mark.parametrize("greedy", [True, False])
def test_the_summary_says_how_an_agent_acted(short, greedy):
    class First:
        def predict(self, observations, **_):
            return np.zeros(len(observations), int), None

    found = compare(short, {"mine": Agent(First(), short, deterministic=greedy)}, 10)
    assert ("acts greedily" if greedy else "samples its actions") in str(found)


def test_past_the_solver_the_gap_is_a_labelled_bracket():
    problem = Problem.named("trial", 30)
    alone = compare(problem, {"myopic": Myopic(problem)}, 1500)
    both = compare(problem, {"myopic": Myopic(problem), "index": Planner(problem)}, 1500)
    assert alone.optimum is None
    pd.testing.assert_frame_equal(alone.table, both.table.loc[["myopic"]])
    row = alone.table.iloc[0]
    assert np.isnan(row["gap"])
    assert 4 * row["gap_low_se"] < row["gap_low"] < row["gap_high"] <= row["regret"] + 4 * row["gap_high_se"]
    assert row["gap_low"] == pytest.approx(both.differences.loc[("index", "myopic"), "difference"])
    assert "bracket" in str(alone)
    assert "bracket" in alone.plot().axes[0].get_xlabel()


@pytest.mark.parametrize(("name", "optimum"), [("kelley", 6.916948407744), ("paper-exponential", 34.3553)])
def test_other_kinds_of_arms_are_compared_and_reported(name, optimum):
    problem = Problem.named(name)
    found = compare(problem, lineup(problem, ["optimal", "myopic"]), 3000)
    assert found.optimum == pytest.approx(optimum, abs=found.optimum_error + 1e-4)
    for _, row in found.table.iterrows():
        assert within(row, "payoff", optimum - row["gap"])
    bands = survival_bands(problem)
    assert bands.means[1] == pytest.approx(problem.arms[1].survival(bands.times))
    assert bands.means[1, -1] < 0.02


def test_a_gap_has_no_negative_upper_bound(monkeypatch):
    problem = Problem.named("trial", 30)
    monkeypatch.setattr(Bracket, "gaps", lambda _, own, planners: (own - planners - 50, own - planners - 40))
    row = compare(problem, {"myopic": Myopic(problem)}, 1500).table.iloc[0]
    assert row["gap_low"] < row["gap_high"] == 0


def test_shorter_is_better_turns_the_best_arm_round():
    arms = [priors.dirichlet(stats.geom(0.3), 1)] * 2
    problem = Problem(arms, np.ones(10), follow_up=5, better="shorter")
    found = compare(problem, {"myopic": Myopic(problem)}, 1000, truth=[stats.geom(0.8), stats.geom(0.1)])
    assert found.table.loc["myopic", "payoff"] < 0
    assert found.allocation.loc[("myopic", 10), "arm 0"] == found.over_time.loc[("myopic", 10), "best_arm"] > 0.8
    assert "Shorter is better" in found.to_markdown()


def test_memory_does_not_grow_with_the_episodes(short):
    def peak(episodes):
        tracemalloc.start()
        compare(short, {"myopic": Myopic(short)}, episodes, gaps=False, workers=1)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(10)
    assert peak(300_000) < 1.1 * peak(10_000)


def test_moments_add_up_and_leave_out_nan():
    values = 1e9 + np.random.default_rng(0).normal(size=(2, 50))
    values[1, :30] = np.nan
    total = Moments.of(values[:, :7]) + Moments.of(values[:, 7:20]) + Moments.of(values[:, 20:])
    assert total.mean == pytest.approx(np.nanmean(values, axis=1), abs=1e-5)
    assert total.se == pytest.approx([stats.sem(values[0]), stats.sem(values[1, 30:])], rel=1e-5)


def test_long_problems_get_fewer_episodes_but_enough_for_an_interval():
    problems = Problem.named("trial"), Problem.named("long-trial"), Problem.named("bernoulli", 100_000)
    assert list(map(default_episodes, problems)) == [100_000, 10_000, 400]
    rare = Problem.named("bernoulli", 600)
    assert [default_episodes(rare, [chance] * 2) for chance in (0.1, 1e-5)] == [2_000, 10_000]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"policies": {}}, "dict from names to policies"),
        ({"policies": {"class": Myopic}}, "give an instance"),
        ({"policies": {"other": Myopic("trial")}}, "horizon 12"),
        ({"episodes": 1}, "episodes is 1"),
        ({"seed": -1}, "seed is -1"),
        ({"alpha": 0}, "alpha is 0"),
        ({"workers": 0}, "workers is 0"),
        ({"scheduler": 8786}, "give an address"),
        ({"truth": [stats.geom(0.5)]}, "1 distributions for 2 arms"),
    ],
)
def test_bad_arguments_are_named(short, change, message):
    with pytest.raises(ValueError, match=message):
        compare(short, **{"policies": {"myopic": Myopic(short)}, "episodes": 10} | change)


def test_fewer_episodes_are_played_by_default_where_each_is_slow():
    arms = [priors.dirichlet(stats.weibull_min(1.2, scale=2000), 300)] * 2
    problem = Problem(arms, np.ones(2000), follow_up=1826, payoff="restricted")
    assert 100 <= default_episodes(problem.replace(accrual=Accrual(1))) < default_episodes(problem) <= 2000
    truth = [stats.expon(scale=2000)] * 2
    assert default_episodes(problem, truth, calibrate=False) < default_episodes(problem, truth) == 2000


def test_policies_may_be_named():
    problem = Problem.named("trial", 3)
    by_name = compare(problem, ["myopic"], 50, exact=True).table
    assert by_name.equals(compare(problem, {"myopic": Myopic(problem)}, 50, exact=True).table)
    assert evaluate(problem, "myopic").value == by_name.loc["myopic", "exact"]
