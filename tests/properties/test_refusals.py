"""A mix that is not supported, a value past a limit and a damaged key are each refused with the cause."""

import copy
import random
import tomllib

import pytest

from bsbandit_env import Problem, TooLargeError
from bsbandit_env.benchmarks import design
from bsbandit_env.policies import solve
from tests.data.test_fuzz import VALUES, places, survives
from tests.properties.cases import Draw
from tests.properties.files import FILES, PATIENTS, use

CONTEXTS = {"shares": [0.5, 0.5], "hazard_ratios": [[1, 2], [1, 2]]}


def clean(name):
    return tomllib.loads(FILES[name])


def with_protocol(**changes):
    return clean("calendar") | {"protocol": {"calibrate": True} | changes}


def with_truths(count=1, **changes):
    return clean("calendar") | {"truths": [{"arms": [{"median": 3}] * 2} | changes] * count}


def with_accrual(**accrual):
    return clean("calendar") | {"accrual": {"rate": 1} | accrual}


@pytest.mark.parametrize(
    ("kind", "added", "cause"),
    [
        ("change", {"contexts": CONTEXTS}, "both change and contexts"),
        ("mixture", {"change": 0.1}, "leave change out"),
        ("joint", {"change": 0.1}, "leave change out"),
        ("mixture", {"contexts": CONTEXTS}, "independent"),
        ("joint", {"contexts": CONTEXTS}, "independent"),
    ],
)
def test_priors_that_do_not_mix(kind, added, cause):
    draw = Draw(kind, True, 0)
    draw.n_arms = 2
    with pytest.raises(ValueError, match=cause):
        Problem.from_dict(draw.problem() | added)


@pytest.mark.parametrize("kind", ["continuous", "continuous mixture", "change", "strata", "covariates"])
def test_pending_patients_that_have_no_exact_value(kind):
    draw = Draw(kind, False, 1)
    with pytest.raises(ValueError, match="use compare"):
        solve(draw.problem(4) | {"discount": 1, "accrual": {"rate": 1, "spacing": "even", "lag": 2.5}})


@pytest.mark.parametrize(
    ("data", "kind", "cause"),
    [
        (with_accrual(rate=1e101), ValueError, "the accrual rate is 1e[+]101; use a unit"),
        (with_accrual(rate=1e-101), ValueError, "the accrual rate is 1e-101"),
        (with_accrual(lag=1e101), ValueError, "lag is 1e[+]101"),
        (with_accrual(update_every=1e-101), ValueError, "update_every is 1e-101"),
        (with_accrual(cohort=2**31 + 1), ValueError, "cohort is"),
        (with_accrual(rate={0: 1, 1: 0, 1e13: 1}), TooLargeError, "differ by less than their rounding"),
        (with_accrual(rate={time: 1 + time % 2 for time in range(1001)}), TooLargeError, "1,001 rates"),
        (with_protocol(alpha=1e-5), TooLargeError, "calibration would take 10,000,000 trials"),
        (with_protocol(alpha=1e-13, calibrate=False), ValueError, "at least 1e-12"),
        (with_protocol(hazards=[1e7]), ValueError, "protocol.hazards is 1e[+]07"),
        (with_protocol(hazards=list(range(1, 22))), TooLargeError, "the limit is 20"),
        (with_protocol(looks={"times": list(range(1, 52))}), TooLargeError, "the limit is 50"),
        (with_protocol(looks={"times": [1e101]}), ValueError, "looks.times is 1e[+]101"),
        (with_protocol(periods=101), ValueError, "from 1 to 100"),
        (with_truths(trend=1e-7), ValueError, "trend is 1e-07"),
        (with_truths(101), TooLargeError, "101 truths"),
        (clean("calendar") | {"arms": [{}] * 1001}, TooLargeError, "1,001 arms"),
        (clean("change") | {"truths": [{"arms": [0.5, 0.5]}]}, ValueError, "leave out change"),
    ],
)
def test_a_design_past_a_limit(data, kind, cause):
    with pytest.raises(kind, match=cause):
        design(data, ["permuted-blocks"], progress=False)


@pytest.mark.parametrize("name", FILES)
def test_a_file_with_any_value_at_a_new_key(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "patients.csv").write_text(PATIENTS)
    sound = clean(name)
    use(sound)
    rng = random.Random(name)
    for _ in range(40):
        data = copy.deepcopy(sound)
        holder, key = rng.choice(list(places(data)))
        holder[key] = rng.choice(VALUES)
        survives(use, data)
