import re

import pytest
from scipy import stats

from bsbandit_env import Accrual, Problem, TooLargeError, priors, read_trial
from bsbandit_env.support.limits import MAX_FILE_BYTES
from tests.data.shared import CLEAN, COLUMNS, EXAMPLES, PROBLEM, WITH_DATA


@pytest.fixture
def load(tmp_path):
    def load(content):
        (tmp_path / "trial.csv").write_text(CLEAN)
        (tmp_path / "study.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return Problem.load(tmp_path / "study.toml")

    return load


SAME = {
    "clean": PROBLEM,
    "byte-order mark": "\ufeff" + PROBLEM,
    "windows lines": PROBLEM.replace("\n", "\r\n\r\n"),
    "capitals": PROBLEM.upper().replace('"OLD", "NEW", "LISTED", "COIN"', '"old", "new", "listed", "coin"'),
    "spaces and hyphens": PROBLEM.replace('"shorter"', '" shorter "').replace("follow_up", "  follow-up"),
    "spaces in a key": PROBLEM.replace("follow_up", '"Follow up"'),
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_a_file_as_people_type_it_is_the_problem_that_python_builds(load, content):
    arms = [
        priors.dirichlet(stats.geom(0.3), 2).update([1, 3, 2], [False, False, True]),
        priors.beta_stacy(stats.poisson(3), {0: 5, 2: 1}),
        priors.discrete([1, 2], [3, 0], [0.5, 4]),
        priors.bernoulli(1, 2),
    ]
    labels = ["old", "new", "listed", "coin"]
    expected = Problem(arms, [1, 0.5, 0.25], stats.geom(0.1), 6, "restricted", better="shorter", labels=labels)
    assert (load(content), load(content).name) == (expected, "study")
    assert Problem.from_dict(expected.to_dict()) == expected


REFUSED = {
    "in 'discount = 0,5'; write decimals with a point": PROBLEM.replace("discount = 0.5", "discount = 0,5"),
    "in 'My trial'; a line is key = value": "My trial\n" + PROBLEM,
    r"in 'horizon =\xa03'": PROBLEM.replace("horizon = 3", "horizon =\u00a03"),
    "the key 'horizons' is unknown here; did you mean horizon?": PROBLEM.replace("horizon", "horizons"),
    "the key 'patients' is unknown here; did you mean horizon?": PROBLEM.replace("horizon", "patients"),
    "write each of its tables under [[truths]]": PROBLEM + "[truths]\nname = 'one'",
    "the key 'horizon' is given twice": "Horizon = 4\n" + PROBLEM,
    "arms[3]: the key 'follow_up' is unknown here": PROBLEM + "follow_up = 3",
    "follow_up is '6'": PROBLEM.replace("follow_up = 6", 'follow_up = "6"'),
    "format version 2, not 1": PROBLEM.replace("version = 1", "Version = 2"),
    "arms[0]: a dirichlet prior needs base and precision": PROBLEM.replace("precision = 2", ""),
    "precision is a whole number of over 18 digits": PROBLEM.replace("precision = 2", "precision = " + "9" * 400),
    "not UTF-8 text": PROBLEM.encode("utf-16"),
    "give either arms": "horizon = 3",
    "trial.csv: there is no column 'days'": WITH_DATA.replace('"time"', '"days"'),
    "data.arm is missing": WITH_DATA.replace('arm = "arm"', ""),
    "the data name the arms; remove labels": 'labels = ["a", "b"]\n' + WITH_DATA,
}


@pytest.mark.parametrize(("message", "content"), REFUSED.items(), ids=range(len(REFUSED)))
def test_a_bad_file_is_refused_with_its_name_and_the_cause(load, message, content):
    with pytest.raises(ValueError, match=r"study\.toml.*" + re.escape(message)):
        load(content)


def test_a_large_file_is_refused(tmp_path):
    with (tmp_path / "large.toml").open("wb") as sparse:
        sparse.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(TooLargeError, match="the limit for a problem file"):
        Problem.load(tmp_path / "large.toml")


def test_a_median_and_a_sample_size_mean_what_they_say():
    arm = Problem.load(EXAMPLES / "design.toml").arms[0]
    assert arm.survival(8) == pytest.approx(0.5)
    # It is worth 20 patients, of whom 10 outlive the median.
    assert arm.update([1, 2, 9]).survival(8) == pytest.approx(11 / 23)


def test_data_update_the_arms_of_the_file(load):
    arms = "[[arms]]\nmedian = 8\nsample_size = 2\n" * 2
    content = WITH_DATA.replace("sample_size = 2\n", "")
    problem = load(content + arms)
    assert problem.labels == ("drug", "placebo")
    assert problem.arms[0].survival(8) == pytest.approx(3 / 5)
    assert problem.arms[1].survival(0) == pytest.approx(3 / 4)
    with pytest.raises(ValueError, match="belongs to the default prior"):
        load(WITH_DATA + arms)


def test_the_file_overrides_what_the_data_would_set(load, tmp_path):
    problem = load('payoff = "observed"\ncensoring = { name = "geom", p = 0.5 }\nbetter = "shorter"\n' + WITH_DATA)
    assert (problem.payoff, problem.censoring.mean(), problem.better, problem.name) == (
        "observed",
        2,
        "shorter",
        "study",
    )
    data = read_trial(tmp_path / "trial.csv", **COLUMNS)
    assert load(WITH_DATA + "median = 4") == data.problem(3, 10, sample_size=2, median=4)


TIMED = """\
horizon = 4
unit = "months"
follow_up = 6
censoring = [{ name = "geom", p = 0.1 }, "None"]
accrual = { Rate = RATE, spacing = "Even", lag = 0.5, update-every = 2 }
arms = [{ median = 3, sample_size = 1 }, { median = 4, sample_size = 2 }]
"""


@pytest.mark.parametrize("rate", ["{ Times = [0, 1.5], Values = [2, 5] }", '{ "1.5" = 5, 0 = 2 }'])
def test_a_file_gives_the_accrual_the_unit_and_each_arms_drop_out(load, rate):
    problem = load(TIMED.replace("RATE", rate))
    assert (problem.accrual, problem.unit) == (Accrual({0: 2, 1.5: 5}, "even", 0.5, update_every=2), "months")
    assert (problem.censoring[0].mean(), problem.censoring[1]) == (10, None)
    assert Problem.from_dict(problem.to_dict()) == problem


@pytest.mark.parametrize(
    ("rate", "message"),
    [
        ("{ 0 = 2, 1.5 = 5 }", "TOML reads as two keys"),
        ('{ 0 = 2, "0.0" = 5 }', "one time twice"),
        ("{ times = [0, 1], values = [2] }", "2 times and 1 values"),
        ("{ times = [0] }", "values is missing"),
        ("{ soon = 2 }", "has the key 'soon'"),
        ('"5"', "the accrual rate is '5'"),
    ],
)
def test_a_bad_rate_is_refused(load, rate, message):
    with pytest.raises(ValueError, match=message):
        load(TIMED.replace("RATE", rate))


def test_a_protocol_is_left_to_the_harness_and_makes_the_payoff_restricted(load):
    content = TIMED.replace("RATE", "2")
    designed = load(content + '[protocol]\ntest = "log-rank"\n[[truths]]\nname = "hoped for"\n')
    assert designed == load(content).replace(payoff="restricted")


def test_drop_out_can_be_a_share_by_a_time(load):
    content = TIMED.replace("RATE", "2").replace('{ name = "geom", p = 0.1 }', "{ share = 0.05, by = 12 }")
    assert load(content).censoring[0].cdf([12, 24]) == pytest.approx([0.05, 1 - 0.95**2])
