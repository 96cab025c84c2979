import json

import numpy as np
import pandas as pd
import pytest
from lifelines import KaplanMeierFitter
from lifelines.utils import restricted_mean_survival_time
from scipy import stats

from bsbandit_env import read_trial
from bsbandit_env.benchmarks import advise
from bsbandit_env.policies import solve
from tests.data.shared import COLUMNS, EXAMPLES, TRIALS, frame, simulated, trial


def lifelines_mean(times, censored, limit):
    return restricted_mean_survival_time(KaplanMeierFitter().fit(times, ~censored), limit)


@pytest.mark.skipif(not TRIALS.is_dir(), reason="the real trials are not here")
@pytest.mark.parametrize(
    ("name", "columns", "limit", "expected"),
    [
        ("gehan", {"arm": "treat", "event": "cens=1"}, 23, {"6-MP": (21, 9, 17.9092), "control": (21, 21, 8.6667)}),
        ("veteran", {"arm": "trt", "event": "status=1"}, 365, {"1": (69, 64, 118.9715), "2": (68, 64, 112.4041)}),
        (
            "colon",
            {"arm": "rx", "event": "status=1", "where": "etype=2"},
            1826,
            {"Obs": (315, 168, 1339.0746), "Lev": (310, 161, 1322.9457), "Lev+5FU": (304, 123, 1450.5145)},
        ),
        ("cancer", {"arm": "sex", "censored": "status=1"}, 365, {"1": (138, 112, 241.4951), "2": (90, 53, 297.4654)}),
    ],
)
def test_real_trials_give_their_known_counts_and_means(name, columns, limit, expected):
    advice = advise(TRIALS / f"{name}.csv", time="time", **columns, remaining=50, follow_up=limit, sample_size=1e-9)
    assert set(advice.table.index) == set(expected)
    for k, (label, row) in enumerate(advice.table.iterrows()):
        assert (row.n, row.events, row.restricted_mean) == pytest.approx(expected[label], abs=5e-5)
        assert row.restricted_mean == pytest.approx(lifelines_mean(*advice.data.arm(k), limit), rel=1e-8)


@pytest.mark.parametrize("digits", [0, 1, None])
def test_as_the_prior_vanishes_the_means_are_those_of_lifelines(digits):
    advice = advise(simulated(120, digits=digits), **COLUMNS, remaining=30, follow_up=15.5, sample_size=1e-10)
    expected = [lifelines_mean(*advice.data.arm(k), 15.5) for k in range(2)]
    np.testing.assert_allclose(advice.table[["restricted_mean", "kaplan_meier"]].T, [expected] * 2, rtol=1e-9)
    assert not any("grouped" in note for note in advice.notes)


def test_without_censoring_the_mean_is_the_dirichlet_mixture_of_prior_and_data():
    advice = advise(trial(a="0.5 2.5 30", b="4.25"), remaining=9, follow_up=10, sample_size=2, median=6)
    # The prior is the exponential rounded to the grid, which moves its mean by about 0.01.
    prior = 6 / np.log(2) * (1 - 2 ** (-10 / 6))
    np.testing.assert_allclose(advice.table.restricted_mean, [(2 * prior + 13) / 5, (2 * prior + 4.25) / 3], atol=0.01)


def test_intervals_and_chances_are_those_of_the_beta_posteriors():
    # With times of 0 and 1 alone, an arm's restricted mean is its chance of a 1.
    table = advise(trial(a="0 0 0 1 1 1 1 1", b="0 0 1 1"), remaining=5, follow_up=1, sample_size=1e-9).table
    a, b = stats.beta(5, 3), stats.beta(2, 2)
    np.testing.assert_allclose(table[["lower", "upper"]], [a.interval(0.95), b.interval(0.95)], atol=0.006)
    np.testing.assert_allclose(table.sd, [a.std(), b.std()], rtol=1e-6)
    np.testing.assert_allclose(table.chance_best, [a.expect(b.cdf), b.expect(a.cdf)], atol=0.01)


def test_many_different_times_are_grouped_within_the_stated_error():
    advice = advise(simulated(20_000), **COLUMNS, remaining=100, follow_up=20, sample_size=1e-9)
    (note,) = (note for note in advice.notes if "grouped" in note)
    error = max(abs(advice.table.restricted_mean.iloc[k] - lifelines_mean(*advice.data.arm(k), 20)) for k in range(2))
    assert error == pytest.approx(float(note.split()[-1].rstrip(".")), rel=0.5)
    assert error < 0.01 * advice.table.sd.min()


def test_the_exact_advice_explores_when_enough_patients_remain():
    data = trial(known="0 " * 45 + "1 " * 55, unknown="0 1")
    last, early = advise(data, remaining=1), advise(data, remaining=30)
    assert (last.method, last.next_arm, early.method, early.next_arm) == ("exact", "known", "exact", "unknown")
    assert solve(early.problem).delta < 0
    assert "exact Bayes optimum" in str(early)


def test_past_the_solver_the_advice_is_called_the_planners():
    advice = advise(simulated(400), **COLUMNS, remaining=200)
    assert (advice.method, advice.next_arm) == ("planner", "b")
    assert "exact" not in str(advice)


@pytest.mark.parametrize("remaining", [1, 200])
def test_shorter_turns_the_choice_and_the_chances_but_not_the_means(remaining):
    longer, shorter = (advise(simulated(400), **COLUMNS, remaining=remaining, better=x) for x in ("longer", "shorter"))
    assert (longer.next_arm, shorter.next_arm) == ("b", "a")
    same = ["restricted_mean", "lower", "upper"]
    np.testing.assert_allclose(shorter.table[same], longer.table[same])
    np.testing.assert_allclose(shorter.table.chance_best, 1 - longer.table.chance_best, atol=1e-12)
    assert "shorter is taken as better" in str(shorter)


@pytest.mark.parametrize("unit", [1e-9, 86400.5])
def test_the_unit_of_time_does_not_matter(unit):
    rows = simulated(40)
    one, other = (advise(rows.assign(time=rows.time * x), **COLUMNS, remaining=20) for x in (1, unit))
    np.testing.assert_allclose(other.table.restricted_mean, unit * one.table.restricted_mean, rtol=1e-9)
    assert one.next_arm == other.next_arm


def test_a_tie_is_said_and_drawn_by_the_seed():
    advices = [advise(trial(a="1 2", b="1 2"), remaining=2, seed=seed) for seed in range(6)]
    assert {advice.next_arm for advice in advices} == {"a", "b"}
    assert "tie between a, b" in advices[0].verdict


@pytest.mark.parametrize(
    ("arms", "options"),
    [
        ({"a": "3+ 5+", "b": "4+"}, {}),
        ({"a": "0 0", "b": "0+"}, {"follow_up": 5}),
        ({"a": "0", "b": "7"}, {}),
        ({"a": "1 2 3+", "b": "2 2"}, {"follow_up": 1e9}),
        ({"a": "1 2 3+", "b": "2 2"}, {"follow_up": 1e-9}),
        ({"a": "1e-15 1e15", "b": "1 1.0000000000000002"}, {}),
        ({"a": "1 2 3+", "b": "2 2"}, {"sample_size": 1e8, "median": 1e-8}),
        ({"a": "1 2 3+", "b": "2 2"}, {"sample_size": 1e-8, "median": 1e8, "follow_up": 9}),
    ],
)
@pytest.mark.parametrize("remaining", [2, 100_000])
def test_extreme_data_give_finite_advice(arms, options, remaining):
    advice = advise(trial(**arms), remaining=remaining, **options)
    means = advice.table[["restricted_mean", "lower", "upper"]].to_numpy()
    assert np.isfinite(advice.table.drop(columns="kaplan_meier").to_numpy()).all()
    assert ((means >= 0) & (means <= advice.problem.follow_up * (1 + 1e-12))).all()
    assert advice.table.chance_best.sum() == pytest.approx(1)


def test_the_default_follow_up_rests_on_patients_at_risk():
    few = " ".join(map(str, range(1, 41)))
    many = " ".join(map(str, range(1, 301)))
    assert trial(a=f"{few} 999", b=few).follow_up() == 32
    assert trial(a=many, b=many).follow_up() == 271
    assert trial(a="1 2 9+", b="3 4 20+").follow_up() == 4
    # An arm with as much data as the other is not taken past its end.
    assert trial(a=few, b="20+ " * 40).follow_up() == 20


@pytest.mark.parametrize("new", ["0.1+", "0.1", "500", "400+ 500 600", "0.5+ " * 50])
def test_an_arm_with_little_data_does_not_move_the_default_follow_up(new):
    rows = simulated(80)
    before, after = (read_trial(x, **COLUMNS) for x in (rows, pd.concat([rows, frame(new=new)])))
    assert after.follow_up() == before.follow_up()


def test_a_default_follow_up_is_said_and_so_is_a_choice_that_depends_on_it():
    crossing = trial(early="1 " * 12 + "20+ " * 18, late="11 " * 20 + "20+ " * 10)
    advice = advise(crossing, remaining=1)
    assert [advise(crossing, remaining=1, follow_up=time).next_arm for time in (20, 10)] == ["late", "late"]
    assert "restricted to 20 (a default)" in str(advice)
    assert "changes the choice" not in str(advice)
    crossing = trial(early="1 " * 8 + "20+ " * 22, late="11 " * 20 + "20+ " * 10)
    advice = advise(crossing, remaining=1)
    assert (advice.next_arm, advice.other_follow_ups) == ("early", {10: ("late",)})
    assert "The follow-up changes the choice: 10 gives late." in advice.verdict
    assert "default" not in str(advise(crossing, remaining=1, follow_up=20))


@pytest.mark.skipif(not TRIALS.is_dir(), reason="the real trials are not here")
def test_the_veterans_last_patients_do_not_decide():
    advice = advise(TRIALS / "veteran.csv", arm="trt", time="time", event="status=1", remaining=50)
    assert (advice.next_arm, 90 <= advice.follow_up <= 450) == ("1", True)


def test_a_kaplan_meier_mean_past_the_data_is_not_estimable():
    advice = advise(trial(a="0.5+", b="3 4 20+"), remaining=3)
    assert "The data on 'a' end at 0.5" in str(advice)
    assert [line[0] for line in str(advice).split("\n") if "not estimable" in line] == ["a", "b"]
    assert np.isnan(advice.against_control.kaplan_meier["b"])
    assert [arm["kaplan_meier"] for arm in advice.to_dict()["arms"].values()] == [None, pytest.approx(11 / 3)]


def test_no_drop_out_is_claimed_without_a_cutoff_but_a_rate_can_be_given():
    data = trial(a="1+ 2+ 5", b="1+ 3 5+")
    advice = advise(data, remaining=2)
    assert advice.problem.censoring is None
    assert "cannot be told from patients who are still followed" in str(advice)
    assert advise(data, remaining=2, dropout_rate=0.05).problem.censoring.mean() == pytest.approx(20)
    with pytest.raises(ValueError, match="dropout_rate is -1"):
        advise(data, remaining=2, dropout_rate=-1)


def test_one_event_against_none_is_far_from_certain():
    table = advise(trial(a="12+ " * 84, b="5 " + "12+ " * 83), remaining=1).table
    assert 0.6 < table.chance_best["a"] < 0.85


@pytest.mark.parametrize("follow_up", [1, 2])
def test_with_no_event_yet_the_unit_of_time_does_not_narrow_the_interval(follow_up):
    years, days = (advise(trial(a=f"{t}+ " * 80, b=f"{t}+"), remaining=1).table for t in (follow_up, 360))
    assert years.lower["a"] / follow_up == pytest.approx(days.lower["a"] / 360, abs=1e-3)


def test_an_arm_with_no_patient_keeps_its_prior_and_one_arm_is_enough():
    rows = frame(a="2+ 3+ 4+")
    alone = advise(rows, **COLUMNS, remaining=3)
    assert (alone.next_arm, alone.method, alone.table.events.tolist()) == ("a", "only-arm", [0])
    both = advise(rows, **COLUMNS, remaining=3, new_arm="b")
    assert both.table.restricted_mean["a"] == pytest.approx(alone.table.restricted_mean["a"])
    prior = both.data.problem(3, as_prior=False).arms[1]
    assert (both.table.n["b"], both.table.restricted_mean["b"]) == (0, pytest.approx(prior.mean(3)))
    assert len(both.plot().axes[0].lines) == 4


@pytest.mark.parametrize("noisy", [[0.1 + 0.2, 0.3], [0.3, 0.7 - 0.4], np.float32([0.3, 0.3])])
def test_times_that_differ_by_rounding_are_one(noisy):
    rows = frame(a="0.3 0.3+ 1 1", b="0.3 1")
    expected = advise(rows, **COLUMNS, remaining=2, follow_up=0.3)
    rows.loc[[0, 1], "time"] = np.float64(noisy)
    for follow_up in (0.3, 3 * 0.1):
        assert advise(rows, **COLUMNS, remaining=2, follow_up=follow_up).problem == expected.problem
    assert read_trial(rows, **COLUMNS).kaplan_meier(0).survival(0.5) == 0.75


def test_the_plot_shows_each_posterior_over_its_kaplan_meier_curve():
    advice = advise(trial(a="1 2+ 4 4", b="2 3 5"), remaining=3, follow_up=5)
    posterior, estimate = advice.plot().axes[0].lines[:2]
    np.testing.assert_allclose(posterior.get_ydata(), advice.problem.arms[0].survival(np.arange(6)))
    np.testing.assert_allclose(estimate.get_ydata(), [1, 0.75, 0.75, 0.75, 0, 0])


def test_the_command_gives_what_a_dataframe_does(run):
    file, columns = EXAMPLES / "remission.csv", {"arm": "treatment", "time": "months", "where": "site=north"}
    options = "--arm treatment --time months --censored status=censored --where site=north --better Shorter"
    status, out, _ = run("advise", file, f"{options} --remaining 40 --follow-up 12 --json")
    data = read_trial(pd.read_csv(file), **columns, event="status=relapsed")
    assert (status, json.loads(out)) == (0, advise(data, remaining=40, follow_up=12, better="shorter").to_dict())
    assert {"n", "events", "restricted_mean"} <= json.loads(out)["arms"]["new"].keys()


def test_the_command_keeps_labels_as_text_and_refuses_in_one_line(run, tmp_path):
    file, options = tmp_path / "t.csv", "--arm arm --time time --remaining 3"
    frame(**{"\x1b[2J$\\x$": "5 6+", "_b": "1 2"}).to_csv(file, index=False)
    status, out, _ = run("advise", file, f"{options} --event status=died --plot {tmp_path / 'curves.svg'}")
    assert status == 0
    assert r"Next patient: \x1b[2J$\x$." in out
    assert "\x1b" not in out
    assert "Events: 3 with status = died." in out
    assert "_b" in (tmp_path / "curves.svg").read_text()
    status, out, err = run("advise", file, f"{options} --event status=1")
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert "the values are 'died', 'alive'" in err


def test_approximate_draws_are_labelled():
    dates = {"start": "randomised", "end": "last_seen", "event_date": "progressed", "cutoff": "2024-12-31"}
    data = read_trial(EXAMPLES / "two-arms.csv", arm="arm", **dates)
    continuous = advise(data, design=EXAMPLES / "two-arms.toml", policy="permuted-blocks")
    assert any("approximate" in note for note in continuous.notes)
    assert not any("approximate" in note for note in advise(data, remaining=50).notes)
