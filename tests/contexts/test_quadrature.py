import numpy as np
import pytest
from scipy import special

from bsbandit_env.models.contexts.hazard import QUADRATURE_ERROR, Hazard, integrate, rule_for
from bsbandit_env.models.contexts.nodes import MOST_NODES, integrate_on, tabulate_nodes
from bsbandit_env.models.contexts.ratios import decay

# These pieces of kernels run as plain Python here.


def integrals(hazard):
    out = np.empty(1 + 2 * hazard.ratios.size)
    integrate(hazard, out)
    return out


def test_decay_is_the_exponential():
    xs = np.append(np.linspace(-3, 70, 2000), np.inf)
    found = np.array([decay(x) for x in xs])
    assert found == pytest.approx(np.exp(-xs), rel=1e-13, abs=1e-13)
    assert found.min() > 0


def test_tabulated_nodes_give_the_same_integrals_and_serve_most_hazards():
    rng = np.random.default_rng(0)
    served = 0
    for _ in range(150):
        alpha, beta = 10 ** rng.uniform(-3, 3, 2)
        ratios = 10 ** rng.uniform(-1.5, 1.5, 2)
        events, passes = rng.integers(2, size=(2, 2)) * np.minimum(rng.geometric(0.1, (2, 2)), 25)
        hazard = Hazard(alpha, beta + ratios @ passes, events.astype(float), ratios)
        nodes = tabulate_nodes(ratios, max(alpha, beta), 100)
        out = np.empty(5)
        if integrate_on(nodes, nodes.rows, hazard, np.empty(MOST_NODES), out):
            served += 1
            assert out == pytest.approx(integrals(hazard), abs=QUADRATURE_ERROR)
    assert 130 < served < 150


@pytest.mark.parametrize("alpha", [30.0, 1e3, 1e5, 1e9])
@pytest.mark.parametrize("b", [0.01, 0.3, 4.0, 50.0])
def test_a_hazard_that_is_sure_to_be_near_1_needs_few_nodes(alpha, b):
    hazard = Hazard(alpha, b, np.zeros(1), np.array([0.05]))
    survival = special.poch(b, 0.05) / special.poch(alpha + b, 0.05)
    assert 1 - integrals(hazard)[1] == pytest.approx(survival, abs=QUADRATURE_ERROR)
    assert rule_for(hazard).step > 0.01 / np.sqrt(b + 1)
