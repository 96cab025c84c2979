"""Clean problem files that between them hold every key of calendars, mixtures, contexts, dated data and designs."""

import gymnasium as gym
import numpy as np

from bsbandit_env import Problem
from bsbandit_env.benchmarks import design
from bsbandit_env.benchmarks.protocols.files import read_design

PATIENTS = """\
id,arm,entered,seen,died,site,age
1,a,2024-01-02,2024-02-01,2024-02-11,north,61.5
2,b,2024-01-10,2024-02-09,,south,70
3,a,2024-01-31,2024-05-31,,north,55
4,b,2024-03-01,2024-03-20,2024-06-09,south,48
"""
_ARMS = """\
horizon = 6
follow_up = 3
arms = [{ base = { name = "geom", p = 0.3 }, precision = 1 }, { base = { name = "geom", p = 0.2 }, precision = 4 }]
"""
_ACCRUAL = "accrual = { rate = 2 }\n"
_TRUTH = """
[[truths]]
name = "hoped for"
arms = [{ name = "geom", p = 0.3 }, { name = "geom", p = 0.1 }]
"""
FILES = {
    "calendar": """\
horizon = 8
unit = "months"
follow_up = 12
censoring = [{ share = 0.1, by = 12 }, "none"]
accrual = { rate = { times = [0, 1, 2], values = [2, 0, 5] }, spacing = "poisson", lag = 0.5, update_every = 1 }
arms = [{ median = 3, sample_size = 2 }, { median = 3, sample_size = 1 }]

[protocol]
control = 0
test = "restricted-mean"
alpha = 0.3
looks = { times = [2, 9] }
spending = "pocock"
information = [0.4, 1]
calibrate = true
hazards = [2]
futility = -1
binding = false
on_success = "stop"
periods = 2
restricted_to = 6

[[truths]]
name = "late"
arms = [{ median = 3 }, { name = "piecewise", times = [0, 2], hazards = [0.3, 0.1] }]
trend = 0.5
""",
    "cohorts": f"""{_ARMS}\
labels = ["old", "new"]
accrual = {{ rate = 2, spacing = "even", cohort = 2 }}

[protocol]
control = "old"
test = "posterior"
looks = {{ events = [2, 4] }}
bounds = [0.99, 0.9]
drop_below = 0.1
calibrate = false
{_TRUTH}""",
    "change": f"{_ARMS}change = 0.1\n",
    "mixture": """\
horizon = 4

[[mixture]]
weight = 3
arms = [{ prior = "bernoulli", a = 8, b = 2 }, { prior = "bernoulli", a = 6, b = 4, events = [1] }]

[[mixture]]
weight = 1
points = [[0.2, 0.6], [0.9, 0.5]]
weights = [1, 2]
""",
    "strata": f"""{_ARMS}{_ACCRUAL}
[contexts]
shares = {{ low = 0.6, high = 0.4 }}
hazard_ratios = [[[1, 1], [1, 1]], [[1, 1], [0.5, 2]]]
weights = [1, 1]

[protocol]
looks = {{ patients = [3] }}
stratified = true
calibrate = false
{_TRUTH}hazard_ratios = {{ low = 1, high = [2, 0.5] }}
""",
    "covariates": f"""{_ARMS}{_ACCRUAL}
[contexts]
table = {{ age = [50, 61, 70], sex = ["f", "m", "f"] }}
strata = "sex"
sd = 0.5
interactions = true
standardise = true

[protocol]
calibrate = false
{_TRUTH}coefficients = {{ age = [0.01, 0.02] }}
""",
    "covariates in a file": f"""{_ARMS}
[contexts]
file = "patients.csv"
covariates = ["age"]
strata = "site"
decimal = "."
sd = 0.5
""",
    "dates": """\
horizon = 4
unit = "weeks"

[data]
file = "patients.csv"
arm = "arm"
start = "entered"
end = "seen"
event_date = "died"
cutoff = 2024-04-01
date_order = "day-first"
where = { site = ["north", "south"] }
id = "id"
new_arm = ["c"]
unit = "days"
median = 10
""",
}


def use(source):
    """Read a problem or a design, and check that it plays."""
    problem = Problem.load(source)
    assert Problem.from_dict(problem.to_dict()) == problem
    envs = gym.make_vec(problem.arms.env_id, 4, problem=problem)
    assert envs.reset(seed=0)[0] in envs.observation_space
    for patient in range(min(problem.horizon, 8)):
        observations, rewards, *_ = envs.step(np.full(4, patient % 2))
        assert observations in envs.observation_space
        assert np.isfinite(rewards).all()
    if read_design(source).truths:
        result = design(source, ["permuted-blocks"], 20, workers=1, progress=False)
        assert np.isfinite(result.table[["power", "patients", "time_gained"]].to_numpy()).all()
        assert "nan" not in str(result).split()
    return problem
