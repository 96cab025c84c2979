import numpy as np
import pytest
from scipy import stats

from bsbandit_env import Problem, priors
from bsbandit_env.policies import solve


def value(prior, horizon):
    return solve(Problem.dependent_bernoulli(prior.points, prior.weights, np.ones(horizon))).value


@pytest.mark.parametrize("shapes", [((1, 1), (1, 1)), ((0.1, 0.11), (2.5, 0.5)), ((500, 480), (30, 40))])
def test_a_product_of_beta_densities_acts_as_independent_arms(shapes):
    prior = priors.on_square(lambda x, y: 7 * stats.beta.pdf(x, *shapes[0]) * stats.beta.pdf(y, *shapes[1]), 15)
    expected = solve(Problem([priors.bernoulli(*shape) for shape in shapes], np.ones(15))).value
    assert value(prior, 15) == pytest.approx(expected, abs=1e-9)
    assert prior.error < 1e-9


def test_a_density_on_the_line_has_its_moments():
    law = stats.beta(0.3, 2)
    prior = priors.on_line(law.pdf, 12)
    assert prior.points.sum(axis=1) == pytest.approx(1)
    assert prior.weights @ prior.points[:, :1] ** np.arange(13) == pytest.approx([law.moment(n) for n in range(13)])


@pytest.mark.parametrize(
    ("density", "mean"),
    [
        (lambda x, y: y <= x, 2 / 3),
        (lambda x, y: (x > 0.55) & (x < 0.8) & (y < 0.5), 0.675),
        (lambda x, y: (y < x) & ((x < 0.2) | (x > 0.7)), (0.2**3 + 1 - 0.7**3) / 3 / 0.275),
    ],
)
def test_the_error_covers_a_density_that_jumps(density, mean):
    prior = priors.on_square(density, 8)
    assert (prior.points[:, 1] <= prior.points[:, 0]).all()
    assert abs(value(prior, 8) / 8 - mean) < prior.error < 0.02


@pytest.mark.parametrize(
    ("density", "options", "message"),
    [
        (lambda x, y: x - y, {}, "the density is -"),
        (lambda x, y: 0, {}, "0 wherever it was tried"),
        (lambda x, y: 1 / y, {}, "end of theta_1 to have a finite total"),
        (lambda x, y: max(x, y), {}, "numpy.vectorize"),
        (stats.beta(1, 1), {}, "function of two arrays"),
        (lambda x, y: x < 0.3, {"tolerance": 1e-9}, "above the tolerance"),
    ],
)
def test_bad_densities_are_refused(density, options, message):
    with pytest.raises(ValueError, match=message):
        priors.on_square(density, 3, **options)
