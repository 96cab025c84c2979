"""The envs in calendar time, against a plain account of what the data show at each step."""

import copy
import math

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from scipy import stats

from bsbandit_env import Accrual, Patient, Problem, priors
from bsbandit_env.benchmarks import compare
from bsbandit_env.benchmarks.harness.simulation import Block
from bsbandit_env.distributions.history import as_outcomes
from bsbandit_env.policies import IgnoringCensoring, Myopic, Policy, WaitingForOutcomes
from tests.cases import decode

ENV = "BetaStacyBandit-v0"
DISCOUNTS = 0.9 ** np.arange(14)
DROPOUT = [stats.geom(0.3), None]
TENTHS = [priors.discrete([1, 1, 1, 1], [3, 2, 1, 0], [0.1, 0.3, 0.7, 1.1])] * 2
CONTINUOUS = [priors.dirichlet(stats.expon(scale=3), 1), priors.homogeneous(stats.geom(0.3), 2)]
PROBLEMS = {
    "grid": lambda: Problem(Problem.named("trial").arms, DISCOUNTS, DROPOUT, 5, "restricted", better="shorter"),
    "unbounded grid": lambda: Problem.named("paper-geometric", 14),
    "tenths": lambda: Problem(TENTHS, DISCOUNTS),
    "continuous": lambda: Problem(CONTINUOUS, DISCOUNTS, stats.expon(scale=8), 6),
    "dependent": lambda: Problem.named("kelley", 14),
}
ACCRUALS = [
    Accrual(1, "even"),
    Accrual(10, "even", lag=0.2),
    Accrual({0: 3, 1: 0, 2.5: 0.7}, "even", cohort=3),
    Accrual(2, "even", lag=0.5, update_every=1.5),
    Accrual(1.5, "poisson", lag=0.4),
    Accrual({0: 1, 2: 4}, "poisson", update_every=0.7),
]


def reading_time(accrual, entries, n):
    if n == len(entries):
        return math.inf
    if accrual.update_every:
        return math.floor(entries[n] / accrual.update_every + 1e-9) * accrual.update_every
    return entries[n - n % accrual.cohort]


def shown(accrual, final, n):
    """The first n patients as the data show them to the next, from how they all ended."""
    read_at = reading_time(accrual, [patient.entry for patient in final], n)
    patients = []
    for patient in final[:n]:
        age = round(read_at - patient.entry - accrual.lag, 11)
        if age < 0 or patient.entry > read_at - 1e-9:
            patient = patient._replace(time=None, censored=True, pending=True)
        elif patient.time > age:
            patient = patient._replace(time=age, censored=True, pending=True)
        patients.append(patient)
    return patients


def posterior_means(problem, patients):
    pulls = [patient[:3] for patient in patients if patient.time is not None]
    arms = problem.arms.after(as_outcomes(pulls, problem.n_arms))
    return problem.replace(arms=arms, accrual=None).beliefs().mean[0]


def time_seen(problem, patients):
    return problem.study.sign * sum(d * (one.time or 0) for d, one in zip(problem.discounts, patients, strict=False))


def play(env, seed):
    """Each step's observation, reward, info and history."""
    env.reset(seed=seed)
    actions = np.random.default_rng(seed).integers(2, size=env.unwrapped.problem.horizon)
    return [(*env.step(action), env.unwrapped.history) for action in actions]


def as_numbers(patients):
    return [-1 if part is None else float(part) for patient in patients for part in patient]


@pytest.mark.parametrize("accrual", ACCRUALS, ids=str)
@pytest.mark.parametrize("kind", PROBLEMS)
def test_each_step_shows_and_pays_what_the_calendar_allows_and_no_more(kind, accrual):
    problem = PROBLEMS[kind]().replace(accrual=accrual)
    env = gym.make(ENV, problem=problem)
    steps = play(env, seed=3)
    final = steps[-1][-1]
    assert not any(patient.pending for patient in final)
    for n, (observation, reward, _, _, info, history) in enumerate(steps[:-1], 1):
        expected = shown(accrual, final, n)
        assert as_numbers(history) == pytest.approx(as_numbers(expected), abs=1e-9)
        assert reward == pytest.approx(
            time_seen(problem, expected) - time_seen(problem, shown(accrual, final, n - 1)), abs=1e-9
        )
        assert (info["now"], info["pending"]) == (final[n].entry, expected[-1].pending)
        assert env.observation_space.contains(observation)
        beliefs = decode(problem, observation)
        assert beliefs.pending.sum() == sum(patient.pending for patient in expected)
        assert beliefs.pulls[0, 1] == sum(patient.arm for patient in expected)
        assert beliefs.mean[0] == pytest.approx(observation[[1, 4]] * problem.scale, rel=1e-5)
        if n % 4 == 1:
            assert beliefs.mean[0] == pytest.approx(posterior_means(problem, expected), rel=1e-5)
        if accrual.spacing == "even":
            for told in (history, [patient[:3] for patient in final[:n]]):
                assert problem.beliefs(history=told).mean[0] == pytest.approx(beliefs.mean[0], rel=1e-5)


@pytest.mark.parametrize("accrual", ACCRUALS, ids=str)
@pytest.mark.parametrize("kind", PROBLEMS)
def test_the_return_and_the_outcomes_are_those_without_a_calendar(kind, accrual):
    plain = PROBLEMS[kind]()
    at_once, later = (play(gym.make(ENV, problem=one), 5) for one in (plain, plain.replace(accrual=accrual)))
    assert [patient[:3] for patient in later[-1][-1]] == at_once[-1][-1]
    assert sum(step[1] for step in later) == pytest.approx(sum(step[1] for step in at_once))


@pytest.mark.parametrize("mode", ["belief", "counts", "last"])
@pytest.mark.parametrize("accrual", ACCRUALS[2:], ids=str)
def test_nothing_changes_with_an_outcome_that_is_not_yet_visible(accrual, mode):
    problem = PROBLEMS["grid"]().replace(accrual=accrual)
    env = gym.make(ENV, problem=problem, observation=mode).unwrapped
    env.reset(seed=1)
    altered = 0
    for n in range(problem.horizon - 2):
        env.step(n % 2)
        twin = copy.deepcopy(env)
        ours = env.step(0)
        for number, patient in enumerate(env.history[:-1]):
            if patient.pending:
                # Any lifetime and drop-out past the present age would have shown the same so far.
                twin.episodes.simulation.hidden[number] = (5 + n, 5)
                altered += 1
        theirs = twin.step(0)
        assert np.array_equal(ours[0], theirs[0])
        assert ours[1:] == theirs[1:]
        if env.episodes.beliefs.left[0] <= 2:
            break
    assert altered > 3


def test_the_last_mode_shows_what_the_latest_reading_added():
    problem = Problem.named("staggered", 8).replace(censoring=None)
    env = gym.make(ENV, problem=problem, observation="last", truth=[stats.randint(2, 3), stats.randint(4, 5)])
    env.reset(seed=0)
    for arm in (0, 1, 0):
        observation, reward, *_ = env.step(arm)
    one = 1 / problem.scale
    assert observation[:5] == pytest.approx([5 / 8, 1, 0, 3 / 8, 0])
    # Patient 2 is pending at age 1 and patient 1 at age 2. Patient 0's event was shown a step ago.
    assert observation[5:] == pytest.approx([0.5, one, 1, 1, 1, 2 * one, 1, 1] + [0] * 12)
    assert reward == pytest.approx(0.98 + 0.98**2)
    assert env.unwrapped.history[:2] == [Patient(0, 2, False, 0, False), Patient(1, 2, True, 1, True)]


@pytest.mark.parametrize("mode", ["belief", "counts", "last"])
@pytest.mark.parametrize("accrual", [ACCRUALS[0], ACCRUALS[3], ACCRUALS[4]], ids=str)
def test_the_vector_env_plays_the_single_envs_episodes(accrual, mode):
    problem = Problem.named("trial", 40).replace(accrual=accrual)
    single = gym.make(ENV, problem=problem, observation=mode)
    vector = gym.make_vec(ENV, 3, problem=problem, observation=mode, autoreset_mode="SameStep")
    single.reset(seed=9)
    vector.reset(seed=[0, 9, 1])
    for action in np.random.default_rng(0).integers(2, size=2 * problem.horizon):
        observation, reward, ended, _, info = single.step(action)
        observations, rewards, _, _, infos = vector.step([0, action, 1])
        if ended:
            assert np.array_equal(infos["final_obs"][1], observation)
            assert {key: infos["final_info"][key][1] for key in info} == info
            observation, info = single.reset()
        assert np.array_equal(observations[1], observation)
        assert rewards[1] == reward
        assert {key: infos[key][1] for key in info} == info


def test_gymnasium_accepts_the_env_and_it_renders_a_calendar():
    problem = Problem.named("staggered").replace(accrual=Accrual(1, "even", lag=1.5), censoring=None, unit="months")
    check_env(gym.make(ENV, problem=problem, render_mode="rgb_array").unwrapped)
    env = gym.make(ENV, problem=problem, render_mode="ansi", truth=[stats.randint(1, 2), stats.randint(5, 6)])
    env.reset(seed=0)
    for arm in (0, 1, 1, 0):
        env.step(arm)
    lines = env.render().splitlines()
    assert lines[2].endswith("seen: 1.5> 0.5>")
    assert "0 to 4 months" in lines[3]
    assert [line.split("|")[1].strip(" -") for line in lines[4:]] == ["x", ">", ">", "?"]


class Recorder(Policy):
    """Pulls the arms in turn, and keeps the first episode's means."""

    def act(self, beliefs, rng, state=None):
        self.means = [*(self.means if beliefs.clock[0] else []), beliefs.mean[0].copy()]
        return beliefs.clock % 2, None


@pytest.mark.parametrize("accrual", [ACCRUALS[0], ACCRUALS[2], ACCRUALS[4]], ids=str)
def test_other_priors_and_wrappers_see_what_they_should(accrual):
    problem = Problem.named("trial").replace(accrual=accrual)
    other = problem.replace(arms=[priors.dirichlet(stats.geom(0.5), 3)] * 2)
    recorders = [Recorder(other), Recorder(problem), Recorder(problem)]
    block = Block(problem, None, seed=0, start=0, size=2)
    for policy in (recorders[0], WaitingForOutcomes(recorders[1]), IgnoringCensoring(recorders[2])):
        trace = block.play(policy, None)
    columns = (trace.actions, trace.times, trace.censored, trace.entries)
    final = [Patient(*row, pending=False) for row in zip(*(column[:, 0].tolist() for column in columns), strict=True)]
    assert trace.pending[:-1, 0].tolist() == [one.pending for one in shown(accrual, final, problem.horizon - 1)]
    for n in range(problem.horizon):
        patients = shown(accrual, final, n)
        assert recorders[0].means[n] == pytest.approx(posterior_means(other, patients))
        assert recorders[1].means[n] == pytest.approx(posterior_means(problem, [p for p in patients if not p.pending]))
        misled = [
            p._replace(time=max(math.floor(p.time), 1), censored=p.time >= 4) for p in patients if p.time is not None
        ]
        assert recorders[2].means[n] == pytest.approx(posterior_means(problem, misled))


def test_a_policy_for_another_calendar_is_refused():
    with pytest.raises(ValueError, match="built for outcomes that are seen at once, but the problem has evenly"):
        compare("staggered", {"myopic": Myopic("trial")}, episodes=2, gaps=False)
