"""What must hold of any problem. Each check takes a `Draw`."""

import json
import pickle

import gymnasium as gym
import numpy as np
import pytest

from bsbandit_env import Problem
from bsbandit_env.benchmarks import compare, design, evaluate
from bsbandit_env.policies import EqualRandomisation, Myopic, Optimal, Planner, solve, upper_bound
from bsbandit_env.policies.registry import POLICIES, make_policy
from bsbandit_env.simulation.observations import MODES
from tests.properties.cases import as_toml

EPISODES = 2000
UNSUITED = ("needs two arms", "needs independent arms", "counts of outcomes", "there are no exact values")
WRAPPED = (
    "guarded(thompson, burn_in=1, floor=0.1)",
    "control-share(myopic, share=matched)",
    "forward-looking(myopic, cohort=2)",
)


def most_paid(problem):
    """No episode's payoff is farther from 0."""
    return problem.discounts.sum() * min(problem.study.limit, problem.truth_model.longest)


def assert_near(found, se, expected, problem):
    """An outcome too rare to have been simulated is in no standard error, but can move a mean only so far."""
    assert abs(found - expected) <= 5 * se + 10 * most_paid(problem) / EPISODES


def round_trip(draw, folder):
    data = draw.problem()
    problem = Problem.from_dict(data)
    path = folder / "problem.toml"
    for written in (data, problem.to_dict()):
        path.write_text(as_toml(written))
        assert Problem.load(path) == problem
    for copy in (Problem.from_dict(json.loads(json.dumps(problem.to_dict()))), pickle.loads(pickle.dumps(problem))):
        assert copy == problem
        np.testing.assert_allclose(copy.beliefs().mean, problem.beliefs().mean, rtol=1e-12)


def envs_agree(draw, fixed=False):
    problem = Problem.from_dict(draw.problem(draw.pick([1, 5, 40])))
    options = {"problem": problem, "truth": draw.truth() if fixed else None}
    for observation in MODES:
        envs = gym.make_vec(problem.arms.env_id, 30, observation=observation, **options)
        env = gym.make(problem.arms.env_id, observation=observation, render_mode="ansi", **options)
        envs.action_space.seed(0)
        np.testing.assert_array_equal(envs.reset(seed=0)[0][0], env.reset(seed=0)[0])
        paid = 0.0
        for _ in range(problem.horizon):
            actions = envs.action_space.sample()
            observations, rewards, *_ = envs.step(actions)
            alone, reward, *_ = env.step(actions[0])
            assert observations in envs.observation_space
            assert np.isfinite(rewards).all()
            np.testing.assert_array_equal(observations[0], alone)
            assert rewards[0] == reward
            paid += reward
            beliefs = envs.episodes.beliefs
            assert np.isfinite([beliefs.mean, beliefs.sd, beliefs.news, beliefs.chance_best]).all()
            assert np.abs(beliefs.mean).max() <= problem.study.limit * (1 + 1e-9)
        assert "nan" not in env.render()
        seen = problem.study.sign * problem.discounts @ [patient.time for patient in env.unwrapped.history]
        if problem.payoff == "observed":
            assert paid == pytest.approx(seen, rel=0, abs=1e-6 * most_paid(problem))


def fixed_envs_agree(draw):
    envs_agree(draw, fixed=True)


def solved(problem):
    """The solution, or None where the manual says that there is none."""
    try:
        return solve(problem, max_seconds=0.3, progress=False)
    except ValueError as error:
        if "compare" in str(error) or "planner" in str(error).lower():
            return None
        raise


def values_agree(draw):
    problem = Problem.from_dict(draw.problem())
    rules = {"random": EqualRandomisation(problem), "myopic": Myopic(problem), "planner": Planner(problem)}
    table = compare(problem, rules, EPISODES, gaps=False, progress=False).table
    # Skewed payoffs are given no standard error, so the largest that is possible stands in.
    se = table.payoff_se.fillna(most_paid(problem) / 2 / EPISODES**0.5)
    bound = upper_bound(problem, effort=0.02)
    ceiling = bound.value + 5 * bound.se + 10 * most_paid(problem) / EPISODES
    assert (table.payoff - 5 * se <= ceiling).all()
    solution = solved(problem)
    if solution is None:
        return
    slack = solution.error + 1e-9 * most_paid(problem)
    assert solution.value - slack <= ceiling
    if not draw.continuous:
        assert evaluate(problem, Optimal(problem)).value == pytest.approx(solution.value, rel=0, abs=slack)
        for name in ("random", "myopic"):
            exact = evaluate(problem, rules[name]).value
            assert exact <= solution.value + slack
            assert_near(table.payoff[name], se[name], exact, problem)


def fixed_values_agree(draw):
    problem = Problem.from_dict(draw.problem(5))
    truth = draw.truth()
    envs = gym.make_vec(problem.arms.env_id, EPISODES, problem=problem, truth=truth, observation="last")
    envs.reset(seed=0)
    envs.action_space.seed(0)
    surprises = np.zeros(EPISODES)
    for discount in problem.discounts:
        actions = envs.action_space.sample()
        surprises -= discount * envs.true_means[np.arange(EPISODES), actions]
        surprises += envs.step(actions)[1]
    assert_near(surprises.mean(), surprises.std() / EPISODES**0.5, 0.0, problem)


def every_policy_plays(draw):
    problem = Problem.from_dict(draw.problem(draw.pick([1, 3, 12])))
    rules = {}
    for name in (*POLICIES, *WRAPPED):
        if name in ("optimal", "switch-on-loser", "stay-with-winner", "stay-as-printed") and problem.horizon > 2:
            continue
        try:
            rules[name] = make_policy(name, problem)
        except ValueError as error:
            if not any(reason in str(error) for reason in UNSUITED):
                raise
    table = compare(problem, rules, 20, gaps=False, progress=False).table
    assert np.isfinite(table[["payoff", "regret"]].to_numpy()).all()
    assert (table.regret >= 0).all()
    assert (table.payoff.abs() <= most_paid(problem) * (1 + 1e-9)).all()


def design_holds(draw):
    data = draw.design()
    result = design(data, ["permuted-blocks", "thall-wathen"], 200, workers=1, progress=False)
    table = result.table
    assert np.isfinite(table[["power", "type_1_error", "patients", "events", "time_gained"]].to_numpy()).all()
    assert (table.events <= table.patients).all()
    assert (table.patients <= result.problem.horizon).all()
    by_case = {"level": ["truth", "policy"], "sort": False}
    np.testing.assert_allclose(result.arms.patients.groupby(**by_case).sum(), table.patients)
    np.testing.assert_allclose(result.looks.stops.groupby(**by_case).sum(), 1)
    if result.plan.protocol.calibrate:
        assert (result.errors.type_1_error <= data["protocol"]["alpha"] + 0.15).all()
    assert "nan" not in str(result).split()
    json.dumps(result.to_dict(), allow_nan=False)
