import json
import re

import numpy as np
import pandas as pd
import pytest
from lifelines.statistics import logrank_test
from scipy import stats

from bsbandit_env import Problem, read_trial
from bsbandit_env.benchmarks import advise, design
from bsbandit_env.benchmarks.advice import remembered
from bsbandit_env.benchmarks.protocols.simulator import Calibration
from bsbandit_env.policies import Planner
from tests.data.shared import COLUMNS, DATES, EXAMPLES, frame, simulated, trial

ARM = {"prior": "discrete", "alpha": [0.1] * 60, "beta": list(np.linspace(1, 0.5, 60))}
DESIGN = {"labels": ["a", "b"], "horizon": 200, "unit": "days", "follow_up": 60, "payoff": "restricted"}
DESIGN["arms"] = [ARM, ARM]
COINS = {"labels": ["a", "b"], "horizon": 40, "arms": [{"prior": "bernoulli", "a": 1, "b": 1}] * 2}
START = pd.Timestamp("2024-01-01")


def dated(means=(20, 40), rows=120):
    """One patient a day, in no order, with whole days to the event."""
    rng = np.random.default_rng(3)
    arms = np.arange(rows) % len(means)
    entered = START + pd.to_timedelta(np.arange(rows), "D")
    died = entered + pd.to_timedelta(rng.geometric(1 / np.array(means)[arms]), "D")
    table = pd.DataFrame({"arm": np.array(list("abc"))[arms], "entered": entered, "seen": died, "died": died})
    return table.sample(frac=1, random_state=0)


def at(day, rows=None, **options):
    return read_trial(dated() if rows is None else rows, **DATES, cutoff=START + pd.Timedelta(days=day), **options)


def with_protocol(base=DESIGN, **protocol):
    return base | {"protocol": {"calibrate": False, **protocol}}


def test_a_design_gives_each_prior_and_what_is_left():
    arms = [{"prior": "bernoulli", "a": a, "b": 1} for a in (1, 4, 2)]
    three = {"labels": ["b", "a", "c"], "horizon": 9, "discount": 0.5, "arms": arms}
    advice = advise(trial(a="1 0 0", b="1"), design=three, policy="thompson(power=0.5)")
    assert advice.table.restricted_mean.to_dict() == pytest.approx({"b": 2 / 3, "a": 5 / 8, "c": 2 / 3})
    assert (advice.remaining, advice.control, advice.table.n["c"]) == (5, "b", 0)
    np.testing.assert_allclose(advice.problem.discounts, 0.5 ** np.arange(4, 9))
    laws = [stats.beta(2, 1), stats.beta(5, 3), stats.beta(2, 1)]
    best = laws[1].expect(lambda x: laws[0].cdf(x) ** 2)
    weights = np.sqrt([(1 - best) / 2, best, (1 - best) / 2])
    np.testing.assert_allclose(advice.table.allocation, weights / weights.sum(), atol=1e-3)
    assert advice.against_control.chance_better["a"] == pytest.approx(laws[1].expect(laws[0].cdf), abs=0.01)
    assert advise(trial(a="1 0 0", b="1"), design=three, remaining=30).problem.horizon == 30


def test_a_full_trial_has_its_last_look_and_no_next_patient():
    advice = advise(trial(a="0 " * 15 + "1 " * 5, b="0 " * 4 + "1 " * 16), design=with_protocol(COINS))
    assert (advice.next_arm, advice.remaining, advice.monitoring.stop) == (None, 0, True)
    assert advice.monitoring.looks[0].better == ("b",)
    assert advice.to_dict()["arms"]["a"]["allocation"] is None
    assert "No patient is left" in advice.to_html()


def test_dates_are_turned_into_the_designs_unit():
    weeks = {**DESIGN, "unit": "weeks", "follow_up": 60 / 7, "arms": [ARM | {"times": list(np.arange(1, 61) / 7)}] * 2}
    one, other = (advise(at(100), design=own, policy="myopic") for own in (DESIGN, weeks))
    np.testing.assert_allclose(one.table.restricted_mean, 7 * other.table.restricted_mean)
    assert one.monitoring.statistic == pytest.approx(other.monitoring.statistic)


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"unit": None, "follow_up": 3}, {}, "may not both be in days; give the design its unit"),
        ({"unit": "cycles"}, {}, "cannot be converted"),
        ({"labels": ["a", "z"]}, {}, "the problem's labels are"),
        ({}, {"follow_up": 30}, "the design settles that"),
        ({}, {"median": 30}, "the design settles that"),
        ({}, {"control": "b"}, "the design settles that"),
        ({}, {"cohort": 100}, "99 patients are left"),
        ({}, {"policy": "guarded(thompson-waiting)"}, "without waiting"),
        ({}, {"policy": "discounted-thompson"}, "without discounted"),
        ({"change": 0.01}, {}, "remove change"),
        ({}, {"policy": "vdbe"}, "does not state its chances"),
    ],
)
def test_what_does_not_fit_the_design_is_refused(changes, options, message):
    with pytest.raises(ValueError, match=message):
        advise(at(100), design=DESIGN | changes, **options)


def test_a_design_that_holds_the_same_file_is_refused():
    with pytest.raises(ValueError, match="would count twice"):
        advise(
            EXAMPLES / "remission.csv",
            arm="treatment",
            time="months",
            event="status=relapsed",
            design=EXAMPLES / "remission.toml",
        )


@pytest.mark.parametrize(("day", "rates"), [(10, {0: 1, 10: 0, 20: 3}), (25, {0: 3})])
def test_the_accrual_goes_on_from_the_cutoff(day, rates):
    paused = DESIGN | {"accrual": {"rate": {0: 1, 20: 0, 30: 3}, "spacing": "even"}}
    assert advise(at(day), design=paused, policy="myopic").problem.accrual.rates == rates


def test_the_planner_leaves_an_arm_whose_news_is_on_its_way():
    rows = dated((5, 5), 60).assign(arm="a")
    waiting = pd.DataFrame({"arm": ["b"] * 60, "entered": START + pd.Timedelta(days=99)})
    base = {"prior": "discrete", "alpha": [0.25] * 60, "beta": [0.7] * 60}
    advice = advise(at(99, pd.concat([rows, waiting])), design=DESIGN | {"arms": [ARM, base], "horizon": 1000})
    assert (advice.next_arm, advice.table.pending["b"]) == ("a", 60)
    assert Planner(advice.problem).probabilities(advice.problem.beliefs()).tolist() == [[0, 1]]


@pytest.mark.parametrize(("so_far", "first"), [("1 2 3", [0, 1]), ("1 " * 9, [0.5, 0.5])])
def test_a_cohort_fills_the_open_block_or_starts_a_new_one(so_far, first):
    for seed in range(4):
        advice = advise(trial(a=so_far, b="2 2"), remaining=9, policy="permuted-blocks(block=2)", cohort=7, seed=seed)
        assert advice.table.allocation.tolist() == first
        pairs = advice.assignments[1:] if first[0] == 0 else advice.assignments[:6]
        assert [set(pairs[k : k + 2]) for k in (0, 2, 4)] == [{"a", "b"}] * 3
        assert advice.assignments[0] == advice.next_arm


def test_a_rule_that_reads_data_counts_those_whom_it_has_assigned():
    advice = advise(trial(a="1 1", b="5 5"), remaining=40, follow_up=5, policy="biased-coin(start=4)", cohort=4)
    assert sorted(advice.assignments) == ["a", "a", "b", "b"]


def test_one_seed_gives_each_patient_a_draw_of_their_own():
    options = {"remaining": 500, "follow_up": 2, "policy": "permuted-blocks(ratio=[3, 1], block=40000)"}
    listed = advise(trial(a="1", b="2"), **options, cohort=400).assignments
    assert listed.count("a") == pytest.approx(300, abs=30)
    later = advise(trial(a="1 1", b="2 2"), **options, cohort=20).assignments
    assert later == listed[2:22] != advise(trial(a="1 1", b="2 2"), **options, cohort=20, seed=1).assignments


def test_the_difference_from_the_data_alone_is_that_of_two_sample_means_without_censoring():
    rng = np.random.default_rng(0)
    a, b = rng.integers(1, 30, (2, 50))
    data = trial(a=" ".join(map(str, a)), placebo=" ".join(map(str, b)))
    advice = advise(data, remaining=1, follow_up=40, better="shorter")
    row = advice.against_control.loc["a"]
    half = 1.96 * np.sqrt((a.var() + b.var()) / 50)
    assert [row.kaplan_meier_lower, row.kaplan_meier_upper] == pytest.approx(
        a.mean() - b.mean() + np.array([-half, half]), abs=1e-3
    )
    assert row.lower < row.difference < row.upper
    assert (row.chance_better > 0.5) == (row.difference < 0)
    few = advise(simulated(20), **COLUMNS, remaining=1, control="b").against_control
    assert np.isnan(few.kaplan_meier_lower["a"])


def test_a_look_tests_the_data_of_its_own_date_whatever_the_cutoff():
    planned = with_protocol(looks={"events": [30, 150]})
    assert not advise(at(20), design=planned, policy="myopic").monitoring.due
    soon, late = (advise(at(day), design=planned, policy="myopic").monitoring for day in (80, 110))
    assert soon.looks == late.looks
    assert soon.statistic != late.statistic
    (look,) = soon.looks
    then = read_trial(dated(), **DATES, cutoff=look.date)
    (a, a_cut), (b, b_cut) = then.arm(0), then.arm(1)
    assert look.statistic["b"] ** 2 == pytest.approx(logrank_test(a, b, ~a_cut, ~b_cut).test_statistic)
    assert look.events >= 30 > (dated().died < look.date).sum()
    assert (soon.next_look, soon.stop) == (2, False)


@pytest.mark.parametrize("looks", [{"patients": [90]}, {"times": [90, 300]}])
def test_an_arm_that_a_look_closed_gets_no_patient(looks):
    three = DESIGN | {"labels": ["a", "b", "c"], "arms": [ARM] * 3, "accrual": {"rate": 1, "spacing": "even"}}
    planned = with_protocol(three, looks=looks, futility=-2)
    advice = advise(at(110, dated((30, 30, 3))), design=planned, policy="equal-randomisation", cohort=20)
    assert (advice.monitoring.closed, advice.monitoring.looks[0].date) == (("c",), "2024-03-31")
    assert (advice.table.allocation.tolist(), set(advice.assignments)) == ([0.5, 0.5, 0], {"a", "b"})


def test_calibrated_bounds_are_those_of_design(tmp_path, monkeypatch):
    monkeypatch.setattr(remembered, "cache_root", lambda: tmp_path)
    planned = COINS | {"protocol": {"looks": {"patients": [20]}}, "truths": [{"arms": [0.3, 0.7]}]}
    data = trial(a="0 1 " * 5, b="1 " * 10)
    found = advise(data, design=planned, policy="permuted-blocks").monitoring
    designed = design(planned, ["permuted-blocks"], progress=False)
    assert found.shift == designed.errors["shift"].iloc[0] != 0
    assert found.looks[0].bound == pytest.approx(designed.plan.bounds[0] + found.shift)
    assert "name the trial's rule" in advise(data, design=planned).monitoring.note


def test_a_calibration_is_remembered_until_anything_that_it_depends_on_changes(tmp_path, monkeypatch):
    runs = []

    def calibrate(*_):
        runs.append(Calibration(len(runs) / 10, 1.0, 0.03, 1000))
        return runs[-1:]

    monkeypatch.setattr(remembered, "cache_root", lambda: tmp_path)
    monkeypatch.setattr(remembered.Simulator, "calibrate", calibrate)
    looks = {"looks": {"patients": [4]}}
    planned = COINS | {"protocol": looks, "truths": [{"arms": [0.3, 0.7]}]}

    def shift(policy="permuted-blocks", **changes):
        return advise(trial(a="0 1", b="1 1"), design=planned | changes, policy=policy).monitoring.shift

    assert [shift(), shift("permuted-blocks(ratio=2:1)"), shift(), shift("permuted-blocks(ratio=2:1)")] == [0, 0.1] * 2
    assert [shift(horizon=30), shift(truths=[{"arms": [0.4, 0.7]}])] == [0.2, 0.3]
    assert shift(protocol=looks | {"alpha": 0.1}) == 0.4
    assert [shift("bsbandit_env.policies:Myopic"), shift("bsbandit_env.policies:Myopic")] == [0.5, 0.6]
    for file in tmp_path.rglob("*.json"):
        file.write_text("{")
    assert [shift(), shift()] == [0.7, 0.7]
    monkeypatch.setattr(remembered, "_source", lambda: "another version")
    assert shift() == 0.8


def test_a_joint_prior_serves_as_a_design():
    joint = Problem.dependent_bernoulli([[0.2, 0.8], [0.8, 0.2]], [1, 1], np.ones(10), labels=["a", "b"])
    advice = advise(trial(a="1"), design=joint)
    assert advice.table.chance_best["a"] == pytest.approx(0.8, abs=0.01)
    assert advice.next_arm == "a"
    assert advice.to_html().count("<img") == 2


def test_the_numbers_at_risk_and_the_marks_are_the_datas():
    (axes,) = advise(trial(a="1 2+ 4 4", b="2 3 5"), remaining=3, follow_up=5).plot().axes
    assert " ".join(text.get_text() for text in axes.texts) == "at risk a: 4 4 3 2 2 0 b: 3 3 3 2 1 1"
    assert axes.collections[1].get_offsets().tolist() == [[2, 0.75]]


def test_names_stay_text_in_every_report(run, tmp_path):
    names = ["<script>alert(1)</script>", "=1+1|$x$"]
    frame(**dict.fromkeys(names, "1 2 3+")).to_csv(tmp_path / "t.csv", index=False)
    outs = " ".join(f"--out {tmp_path / 'r'}.{ending}" for ending in ("html", "md", "csv", "json"))
    options = "--arm arm --time time --event status=died --remaining 3 --cohort 2 --json"
    status, out, _ = run("advise", tmp_path / "t.csv", f"{options} {outs}")
    page, markdown, table, saved = ((tmp_path / f"r.{ending}").read_text() for ending in ("html", "md", "csv", "json"))
    assert (status, json.loads(out), list(json.loads(saved)["arms"])) == (0, json.loads(saved), names)
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    assert not re.search(r"(?<!\\)[<$]", markdown)
    assert "\n'=1+1" in table


@pytest.mark.parametrize("output", ["--out {0}/t.csv", "--out {0}/r.doc", "--plot {0}/t.csv/p.png"])
def test_outputs_are_checked_before_the_data_are_read(run, tmp_path, output):
    (tmp_path / "t.csv").write_text("no table")
    status, out, err = run("advise", tmp_path / "t.csv", f"--arm arm --time t --remaining 3 {output.format(tmp_path)}")
    assert (status, out, (tmp_path / "t.csv").read_text()) == (2, "", "no table")
    assert re.search("would replace|gives no format|cannot be written", err)
