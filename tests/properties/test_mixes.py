"""Extreme but legal values of every field, mixed at random: each answer is finite and agrees with the others.

Each kind of prior compiles kernels for each calendar, so the checks take only pairs that other tests compile too.
"""

import itertools

import pytest

from tests.properties import checks
from tests.properties.cases import KINDS, Draw

SEEDS = range(3)


def both(*kinds):
    return list(itertools.product(kinds, [False, True]))


PLAYED = [*both("grid", "continuous", "mixture", "change", "strata", "covariates"), ("joint", False)]
SOLVED = [*both("grid", "mixture"), ("joint", False), ("change", False), ("strata", False)]
CHECKS = {
    checks.envs_agree: PLAYED,
    checks.values_agree: SOLVED,
    checks.every_policy_plays: both("grid", "mixture"),
    checks.fixed_envs_agree: both("grid"),
    checks.fixed_values_agree: both("grid"),
    checks.design_holds: [("grid", False), ("continuous", True)],
}


@pytest.mark.parametrize(("kind", "staggered"), both(*KINDS))
def test_a_problem_comes_back_from_its_file(kind, staggered, tmp_path):
    checks.round_trip(Draw(kind, staggered, 1), tmp_path)


@pytest.mark.parametrize(
    ("check", "kind", "staggered"), [(check, *pair) for check, pairs in CHECKS.items() for pair in pairs]
)
def test_a_property_holds(check, kind, staggered):
    for seed in SEEDS:
        check(Draw(kind, staggered, seed))


def test_a_gittins_index_far_past_its_table_does_not_overflow():
    checks.every_policy_plays(Draw("grid", False, 24))
