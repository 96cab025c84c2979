import gymnasium as gym
import numpy as np
import pytest
from scipy import stats

from bsbandit_env import Problem, priors
from bsbandit_env.policies import Myopic
from tests.continuous.naive import Naive

TIMES = [0.8, 1.0, 2.7, 3.1, 5.4, 7.0, 9.2, 12.1]
FLAGS = [False, True, True, False, False, True, False, True]
BASES = [
    stats.expon(scale=10),
    stats.weibull_min(0.5, scale=6),
    stats.weibull_min(3, scale=9),
    stats.lognorm(1.2, scale=5),
    stats.gamma(0.7, scale=8),
    stats.uniform(0.5, 20),
]
each_base = pytest.mark.parametrize("base", BASES, ids=lambda base: f"{base.dist.name}{base.args}")


def test_kaplan_and_meiers_example():
    arm = priors.dirichlet(stats.expon(scale=10), 1).update(TIMES, FLAGS)
    expected = [0.878315, 0.706579, 0.521948, 0.292381, 0.271408, 0.123177]
    assert arm.survival([1, 3.1, 7, 9.2, 12.1, 20]) == pytest.approx(expected, abs=5e-7)


def test_a_vanishing_precision_gives_kaplan_meier():
    arm = priors.dirichlet(stats.expon(scale=10), 1e-6).update(TIMES, FLAGS)
    assert arm.survival([0.5, 0.8, 3.1, 6, 12]) == pytest.approx([1, 7 / 8, 0.7, 0.525, 0.2625], abs=1e-6)


@each_base
@pytest.mark.parametrize("precision", [1e-6, 2.0, 1e6])
def test_a_dirichlet_posterior_after_events_is_the_mixture(base, precision):
    events, t = np.array([1.0, 4.0, 4.0, 15.0]), np.array([0.7, 1.0, 5.0, 15.0, 18.0])
    arm = priors.dirichlet(base, precision).update(events)
    mixture = (precision * base.sf(t) + (events > t[:, None]).sum(axis=1)) / (precision + 4)
    assert arm.survival(t) == pytest.approx(mixture, rel=1e-8)
    assert arm.mean() == pytest.approx((precision * base.mean() + events.sum()) / (precision + 4), rel=1e-9)


@pytest.mark.parametrize("base", [BASES[0], BASES[2], BASES[5]], ids=["expon", "weibull", "uniform"])
@pytest.mark.parametrize("kind", ["homogeneous", "table", "function"])
def test_other_processes_match_quadrature(base, kind):
    def stepped(t):
        return 6.0 if t < 4.4 else 0.5

    if kind == "homogeneous":
        arm, beta = priors.homogeneous(base, 1.5), lambda t: 1.5
    else:
        arm = priors.beta_stacy(base, stepped if kind == "function" else {0: 6.0, 4.4: 0.5})
        beta = lambda t: stepped(t) * base.sf(t)  # noqa: E731
    arm, naive = arm.update(TIMES[3:], FLAGS[3:]), Naive(base, beta, TIMES[3:], FLAGS[3:], [4.4])
    assert arm.survival([2, 5.4, 14]) == pytest.approx([naive.moment(t) for t in (2, 5.4, 14)], rel=1e-8)
    assert arm.mean(6) == pytest.approx(naive.mean(6), rel=1e-8)


@pytest.mark.parametrize("far", [400.0, 1e5])
def test_an_observation_far_in_the_tail(far):
    arm = priors.dirichlet(stats.expon(scale=10), 1)
    assert arm.update([far]).mean() == pytest.approx((10 + far) / 2, rel=1e-9)
    censored = arm.update([far], [True])
    assert censored.mean() == pytest.approx((10 + far + 10) / 2, rel=1e-9)
    assert censored.survival(far + 10) == pytest.approx(0.5 / np.e, rel=1e-8)
    beliefs = Problem([arm, arm], [1, 1], payoff="lifetime").beliefs(2)
    beliefs.update([0, 1], [far, far], [False, True])
    assert beliefs.mean == pytest.approx(np.array([[5 + far / 2, 10], [10, 10 + far / 2]]), rel=1e-7)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_the_unit_of_time_does_not_matter(unit):
    def mean(unit):
        arm = priors.homogeneous(stats.gamma(0.7, scale=8 * unit), 2)
        return arm.update(np.array(TIMES) * unit, FLAGS).mean() / unit

    assert mean(unit) == pytest.approx(mean(1.0), rel=1e-9)


@each_base
@pytest.mark.parametrize("precision", [1e-6, 3.0, 1e6])
def test_dirichlet_moments_have_their_closed_forms(base, precision):
    arm = priors.dirichlet(base, precision)
    beliefs = Problem([arm, arm], np.ones(3), payoff="lifetime").beliefs()
    beliefs.update([0], [2.0])
    total = precision + 1
    mean = (precision * base.mean() + 2) / total
    spread = (precision * base.moment(2) + 4) / total - mean**2
    assert beliefs.mean[0] == pytest.approx([mean, base.mean()], rel=1e-7)
    assert beliefs.sd[0] ** 2 == pytest.approx([spread / (total + 1), base.var() / total], rel=1e-5, abs=1e-9)
    assert beliefs.news[0] == pytest.approx([spread / (total + 1) ** 2, base.var() / total**2], rel=1e-5, abs=1e-9)


@pytest.mark.parametrize("censoring", [stats.weibull_min(0.8, scale=15), stats.geom(0.1)], ids=["weibull", "geom"])
def test_beliefs_agree_with_a_posterior_arm_and_with_quadrature(censoring):
    base = stats.weibull_min(2, scale=9)
    arm = priors.homogeneous(base, 1.5)
    problem = Problem([arm, priors.dirichlet(stats.geom(0.2), 3)], np.ones(12), censoring, follow_up=12.1)
    history = [(0, time, flag) for time, flag in zip([*TIMES, 3.1], [*FLAGS, True], strict=True)] + [(1, 3.0, True)]
    beliefs = problem.beliefs()
    for pull in history[::-1]:
        beliefs.update(*([part] for part in pull))
    assert beliefs.ledger.moments[0] == pytest.approx(problem.after(history).model.prior, rel=1e-6)
    naive = Naive(base, lambda t: 1.5, [*TIMES, 3.1], [*FLAGS, True], [1e-4, 1e-2, 0.1, *range(1, 13)])
    assert beliefs.mean[0, 0] == pytest.approx(naive.mean(12.1, censoring.sf), rel=1e-7)
    discrete = problem.replace(arms=[problem.arms[1]] * 2).after(history[-1:])
    assert beliefs.ledger.moments[0, 1] == pytest.approx(discrete.model.prior[1], rel=1e-7)


def test_a_heavy_tail_keeps_its_mean_and_gets_a_finite_spread():
    arm = priors.dirichlet(stats.pareto(1.1), 1)
    assert arm.update([3.0]).mean() == pytest.approx(7, rel=1e-7)
    assert 0 < Problem([arm, arm], [1], payoff="lifetime").beliefs().sd[0, 0] < 1e4
    assert priors.dirichlet(stats.pareto(0.9), 1).mean() == np.inf


def test_what_is_impossible_or_undefined_is_refused():
    arm = priors.dirichlet(stats.uniform(2, 3), 1)
    for time in (1.0, 5.5):
        with pytest.raises(ValueError, match=f"event at {time:g} is impossible"):
            arm.update([time])
    with pytest.raises(ValueError, match="undefined"):
        arm.update([6.0], [True]).mean()
    assert arm.update([6.0], [True]).mean(5) == pytest.approx((3.5 + 5) / 2)
    heavy = priors.dirichlet(stats.pareto(0.9), 1)
    with pytest.raises(ValueError, match="infinite"):
        Problem([heavy, arm], [1])


def test_an_event_at_time_zero():
    arm = priors.dirichlet(stats.weibull_min(2), 1).update([0.0])
    assert arm.survival([-1, 0, 1]) == pytest.approx([1, 0.5, 0.5 / np.e])


@pytest.mark.parametrize(
    ("law", "censoring"),
    [
        (stats.lomax(0.4), stats.lomax(0.5)),
        (stats.levy(), stats.levy(scale=30)),
        (stats.zipf(1.4), stats.lomax(0.5)),
        (stats.lomax(0.4), stats.zipf(1.5)),
    ],
)
def test_censoring_too_heavy_tailed_to_make_the_mean_payoff_finite_is_refused(law, censoring):
    with pytest.raises(ValueError, match="is infinite; set follow_up"):
        Problem([priors.dirichlet(law, 1)] * 2, [1], censoring=censoring)


def test_a_truth_whose_censored_mean_is_infinite_is_refused():
    problem = Problem([priors.dirichlet(stats.expon(), 1)] * 2, [1], censoring=stats.lomax(0.5))
    with pytest.raises(ValueError, match="true arm 1 is infinite"):
        gym.make("BetaStacyBandit-v0", problem=problem, truth=[stats.expon(), stats.lomax(0.4)])


@pytest.mark.parametrize("power", [0.52, 0.9])
def test_a_barely_finite_censored_mean_keeps_its_whole_tail(power):
    beliefs = Problem([priors.dirichlet(stats.lomax(power), 1)] * 2, [1], censoring=stats.lomax(0.5)).beliefs()
    assert beliefs.mean == pytest.approx(1 / (power - 0.5), rel=1e-6)
    assert np.all(beliefs.sd < 1e6)


def test_arms_with_one_mean_tie_whatever_their_meshes():
    base, equal = stats.weibull_min(0.7, scale=5), stats.expon(scale=stats.weibull_min(0.7, scale=5).mean())
    arms = [
        priors.dirichlet(base, 1),
        priors.dirichlet(stats.expon(), 1),
        priors.homogeneous(base, 40),
        priors.dirichlet(equal, 2),
    ]
    problem = Problem(arms, [1, 1])
    assert Myopic(problem).probabilities(problem.beliefs())[0] == pytest.approx([1 / 3, 0, 1 / 3, 1 / 3])


def test_the_stated_support_stops_at_a_gap_in_the_base():
    gap = priors.dirichlet({"name": "histogram", "times": [1, 2, 3, 4], "probabilities": [0.5, 0, 0.5]}, 2)
    model = Problem([gap.update([1.5, 2.5], [False, True]), priors.dirichlet(stats.expon(), 1)], [1], None, 9).model
    marks, low, high = model.support(0)
    assert (marks.tolist(), low, high) == ([1, 1.5], 1, 2)
    assert model.support(1).marks.tolist() == [0, 9]
