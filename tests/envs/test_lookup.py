"""The step by tables against the general step, which the rest of the tests hold to independent references."""

import numpy as np
import pytest
from scipy import stats

from bsbandit_env import Problem
from bsbandit_env.beliefs.ledger import draw_all
from bsbandit_env.priors import bernoulli, dirichlet
from bsbandit_env.simulation.episodes import Episodes, derive_keys

SIZE = 1100  # more rows than go through a pass together
GEOMETRIC = [dirichlet(stats.geom(0.3), 1), dirichlet(stats.geom(0.2), 30)]
UNEQUAL = [dirichlet(stats.randint(1, 3), 0.01), dirichlet(stats.randint(1, 12), 5), bernoulli(2, 0.5)]

PROBLEMS = {
    "trial": lambda: Problem.named("trial"),
    "bernoulli": lambda: Problem.named("bernoulli", 20),
    "unequal arms": lambda: Problem(UNEQUAL, np.ones(7), follow_up=4),
    "a sure arm": lambda: Problem([bernoulli(1, 1), dirichlet(stats.randint(1, 2), 1)], np.ones(5)),
    "drop-out by arm": lambda: Problem(GEOMETRIC, np.ones(6), censoring=[None, stats.geom(0.3)], follow_up=3),
    "restricted, shorter": lambda: Problem(
        GEOMETRIC, np.ones(6), censoring=stats.geom(0.2), follow_up=3.5, payoff="restricted", better="shorter"
    ),
    "lifetime": lambda: Problem(UNEQUAL, np.ones(4), censoring=stats.randint(0, 3), payoff="lifetime"),
}


def state(episodes):
    beliefs = episodes.beliefs
    histories = [np.array(beliefs.history(row), dtype=float) for row in (0, SIZE - 1)]
    observed = episodes.observer(beliefs)
    return [
        beliefs.clock,
        beliefs.pulls,
        beliefs.mean,
        beliefs.sd,
        beliefs.news,
        beliefs.seen()[1],
        observed,
        *histories,
    ]


@pytest.mark.parametrize("mode", ["belief", "counts", "last", None])
@pytest.mark.parametrize("name", PROBLEMS)
def test_tables_play_the_episodes_of_the_general_step_to_the_last_bit(name, mode):
    problem = PROBLEMS[name]()
    tables, general = pair = [Episodes(problem, SIZE, mode, history=True, look_up=way) for way in (True, False)]
    assert tables.lookup
    assert not general.lookup
    rng = np.random.default_rng(0)
    for one in pair:
        one.seed(derive_keys(3, SIZE))
    assert np.array_equal(tables.restart(), general.restart())
    for t in range(3 * problem.horizon):
        if t == problem.horizon + 2:  # from here on, the rows end at different steps
            some = rng.random(SIZE) < 0.3
            assert np.array_equal(tables.restart(some), general.restart(some))
        actions = rng.integers(0, problem.n_arms, SIZE)
        looked_up, computed = ([*one.step(actions, True), *state(one), one.true_means()] for one in pair)
        assert all(map(np.array_equal, looked_up, computed))


@pytest.mark.parametrize(
    "changes",
    [{"discounts": np.ones(40)}, {"follow_up": 30}, {"censoring": stats.expon(scale=4)}],
    ids=lambda one: str(*one),
)
def test_problems_past_the_tables_take_the_general_step(changes):
    assert not Episodes(Problem.named("trial").replace(**changes), 4, "belief").lookup


STRONG = [dirichlet(stats.geom(0.3), 12), dirichlet(stats.geom(0.2), 30), bernoulli(2, 1)]


@pytest.mark.parametrize("arms", [[bernoulli(1, 1)] * 2, STRONG], ids=["coins", "lifetimes"])
def test_posterior_draws_made_a_point_at_a_time_are_those_made_a_row_at_a_time(arms):
    problem = Problem(arms, np.ones(10), censoring=stats.geom(0.1), follow_up=4)
    episodes = Episodes(problem, SIZE, None)
    episodes.seed(derive_keys(3, SIZE))
    episodes.restart()
    by_point, by_row = np.empty((2, SIZE, problem.n_arms))
    for key in derive_keys(4, problem.horizon):
        assert problem.model.draw_quickly(episodes.beliefs.stats, key, by_point)
        draw_all(episodes.beliefs.stats, key, by_row)
        assert np.array_equal(by_point, by_row)
        episodes.step(by_row.argmax(axis=1))
