"""Problem files with contexts, and bad input."""

import json

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from bsbandit_env import Contexts, Problem, read_trial
from bsbandit_env.benchmarks import compare
from bsbandit_env.policies import Myopic
from bsbandit_env.policies.registry import make_policy
from bsbandit_env.problems.sharing import holds_patients
from tests.contexts.cases import KNOWN, SHARES, UNKNOWN, linear, trial

HEAD = "horizon = 5\nfollow_up = 24\narms = [{ median = 12, sample_size = 1 }, { median = 12, sample_size = 1 }]\n"
CSV = "site,age,sex,stage\nNorth,61.5,f,1\nSouth,70,m,2\nnorth ,55,F,2\nSouth,48,f,3\n"
COLUMNS = 'file = "patients.csv"\ncovariates = ["age", "sex", "stage"]\nstrata = "site"\n'


def load(folder, table, csv=CSV):
    (folder / "patients.csv").write_text(csv, encoding="utf-8")
    (folder / "problem.toml").write_text(f"{HEAD}[contexts]\n{table}")
    return Problem.load(folder / "problem.toml")


def test_a_file_gives_a_finite_prior(tmp_path):
    problem = load(tmp_path, f"shares = {{ low = 0.6, high = 0.4 }}\nHazard-Ratios = {UNKNOWN}\nweights = [1, 3]")
    assert problem.contexts == Contexts(SHARES, UNKNOWN, [1, 3])
    assert problem.contexts.weights.tolist() == [0.25, 0.75]


@pytest.mark.parametrize("csv", [CSV, "\ufeff" + CSV.replace(",", ";").replace(".", ",").replace("\n", "\r\n")])
def test_a_real_files_covariates_are_the_contexts(tmp_path, csv):
    contexts = load(tmp_path, COLUMNS + "sd = 0.3", csv).contexts
    assert contexts.columns == ("stratum=South", "age", "sex=m", "stage")
    assert contexts.table[:, -3:].tolist() == [[61.5, 0, 1], [70, 1, 2], [55, 0, 2], [48, 0, 3]]
    assert [contexts.strata_labels[stratum] for stratum in contexts.strata] == ["North", "South", "North", "South"]


@pytest.mark.parametrize("make", [lambda: trial(3), lambda: linear(3), lambda: Problem.named("covariates", 3)])
def test_a_dict_gives_the_same_problem_in_any_order_of_keys(make):
    problem = make()
    assert Problem.from_dict(json.loads(json.dumps(problem.to_dict(), sort_keys=True))) == problem
    assert "contexts" not in problem.replace(contexts=None).to_dict()


def test_a_table_of_covariates_is_not_shared():
    assert holds_patients(linear(3))
    assert not holds_patients(trial(3))


def test_the_units_of_a_covariate_change_nothing():
    ages = np.array([50.0, 64, 71, 58])
    first, second = (trial(3).replace(contexts=Contexts.linear({"age": own})) for own in (ages, 12 * ages + 1000))
    assert first.model.prior == pytest.approx(second.model.prior)


FRAME = pd.DataFrame({"arm": [0, 1, 0], "time": [1, 2, 3], "age": [50, None, 60]})
REFUSED = {
    r"sum to 0\.9, not 1; divide": lambda: Contexts({"low": 0.5, "high": 0.4}, KNOWN),
    r"share of 'high' is -0\.5": lambda: Contexts({"low": 1.5, "high": -0.5}, KNOWN),
    r"hazard_ratios\[0\]\[1\]\[0\] is 0; use a ratio above 0": lambda: Contexts(SHARES, [[[1, 2], [0, 2]]]),
    r"hazard_ratios\[0\]\[1\] is nan": lambda: Contexts(SHARES, [[1, np.nan], [1, 2]]),
    r"shape \(1, 2, 3\); give \(tables, arms, 2\)": lambda: Contexts(SHARES, [[[1, 2, 3], [1, 2, 3]]]),
    "same length for every arm": lambda: Contexts(SHARES, [[[1, 2], [1]]]),
    r"shape \(1, 3, 2\), and there are 2 arms": lambda: trial(3, [[[1, 2]] * 3]),
    "one for each of the 2 tables": lambda: Contexts(SHARES, UNKNOWN, [1]),
    r"weights\[1\] is -1": lambda: Contexts(SHARES, UNKNOWN, [2, -1]),
    "'age' is None in row 1, counting from 0; fill in": lambda: Contexts.linear(FRAME[["age"]]),
    "'x1' is nan in row 0": lambda: Contexts.linear([[1, np.nan], [2, 3]]),
    "holds numbers, but 'old' in row 1": lambda: Contexts.linear({"age": [50, "old", 60]}),
    "'age' is 50 in every row": lambda: Contexts.linear({"age": [50, 50]}),
    "give each the same two or more rows": lambda: Contexts.linear({"age": [50, 60], "sex": [0]}),
    "array with a row for each patient": lambda: Contexts.linear([1, 2, 3]),
    "21 covariates, and the limit is 20": lambda: Contexts.linear(np.eye(21)),
    "sd is 0": lambda: Contexts.linear(np.eye(2), sd=0),
    "no column 'site'": lambda: Contexts.linear(np.eye(2), strata="site"),
    "row 1: age is 'nan', and every patient needs a value": lambda: read_trial(
        FRAME, arm="arm", time="time", all_events=True, covariates="age"
    ),
    "holds the arm or the outcome": lambda: read_trial(FRAME, arm="arm", time="time", all_events=True, strata="arm"),
    "both change and contexts": lambda: trial(3, change=0.1),
    "independent priors": lambda: Problem.named("kelley").replace(contexts=Contexts(SHARES, KNOWN)),
    "set follow_up": lambda: trial(3, follow_up=None),
    "1 patients in the history and 0 contexts": lambda: trial(3).beliefs(history=[(0, 1)]),
    "no context 'mid'": lambda: trial(3).beliefs(contexts=["mid"]),
    "a whole number from 0 to 1": lambda: trial(3).beliefs().greet([2]),
    "all alike": lambda: Problem.named("trial").beliefs(contexts=[0]),
    "not a prior that a problem can hold": lambda: trial(3).after([(0, 1)]),
    "one for each of the strata low, high": lambda: gym.make(
        "BetaStacyBandit-v0", problem=trial(3), truth={"arms": [stats.geom(0.2)] * 2, "hazard_ratios": [1, 2, 3]}
    ),
    "built for other contexts": lambda: compare(Problem.named("trial", 3), {"myopic": Myopic(trial(3))}),
    "counts of outcomes, which are not enough": lambda: make_policy("ignoring-censoring(myopic)", trial(3)),
}


@pytest.mark.parametrize("message", REFUSED)
def test_bad_input_is_named(message):
    with pytest.raises(ValueError, match=message):
        REFUSED[message]()


@pytest.mark.parametrize(
    ("table", "csv", "message"),
    [
        ("shares = { low = 0.6, high = 0.4 }", CSV, "problem.toml: contexts has .*give shares, hazard_ratios"),
        (COLUMNS.replace("stage", "grade"), CSV, "patients.csv: there is no column 'grade'; the columns are"),
        (COLUMNS, CSV.replace("70", "NA"), "row 3: age is 'NA', and every patient needs a value"),
        (COLUMNS, CSV.replace("48", "4O"), "row 5: age '4O' is not a number"),
        (COLUMNS, CSV.splitlines()[0], "a header but no rows"),
    ],
)
def test_a_bad_file_is_named(tmp_path, table, csv, message):
    with pytest.raises(ValueError, match=message):
        load(tmp_path, table, csv)
