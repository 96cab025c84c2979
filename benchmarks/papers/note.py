"""Theorems 1 to 3 and Cases 1 to 4 of Kim, Cha and Lee's note on dependent Bernoulli arms."""

from collections.abc import Iterator
from itertools import combinations, product
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from bsbandit_env.benchmarks.papers.exhibits import Exhibit
from bsbandit_env.benchmarks.papers.myopia import check_myopic
from bsbandit_env.benchmarks.papers.two_point import TwoPoint
from bsbandit_env.benchmarks.report.plotting import line_style, panels
from bsbandit_env.models.mixture.densities import FinitePrior, on_line, on_square
from bsbandit_env.policies import solve
from bsbandit_env.problems.problem import Problem

_NOTE = "Kim, Cha and Lee"
_HORIZON = 10
_FELDMAN = ((0.3, 0.7), (0.7, 0.3))
_LINE = ((0.2, 0.8), (0.6, 0.4))
_KELLEY = ((0.2, 0.6), (0.9, 0.5))


def _two_point(points: Any, horizon: int = _HORIZON, xi: float = 0.5) -> TwoPoint:
    return TwoPoint(Problem.dependent_bernoulli(points, [1 - xi, xi], np.ones(horizon)))


def _name(points: Any) -> str:
    return " or ".join(map(str, points))


def _myopic(problem: Problem) -> dict[str, Any]:
    check = check_myopic(problem)
    return {"optimal": solve(problem).value, "myopic": check.value, "myopic is optimal": check.optimal}


def _theorem_1() -> Exhibit:
    rows = []
    for phi in (0.1, 0.3, 0.48, 0.5, 0.52, 0.7, 0.9):
        two = _two_point(_FELDMAN, xi=1 - phi)
        mistakes = dict(zip(("m^X", "m^Y"), two.mistakes().tolist(), strict=True))
        rows.append({"phi": str(phi), **mistakes, **_myopic(two.problem)})
    note = (
        f"The prior is {_name(_FELDMAN)}, phi is the weight of the first, and there are {_HORIZON} pulls. m^X and m^Y "
        "are the fewest expected mistakes if the first pull is of X (arm 0) or of Y (arm 1). The theorem says that X "
        "is right where phi < 1/2 and Y where phi > 1/2, which is the myopic rule."
    )
    return Exhibit("theorem-1", f"{_NOTE}, Theorem 1", "Feldman's problem", note, pd.DataFrame(rows), decimals=6)


def _theorem_2() -> Exhibit:
    steps = range(1, _HORIZON + 1)
    grid = np.linspace(0, 1, 101)
    kelley = _two_point(_KELLEY)
    thresholds = {_name(points): _two_point(points).thresholds() for points in (_KELLEY, _FELDMAN, _LINE)}
    advantages = np.array([[kelley.advantage(xi, n) for xi in grid] for n in steps])
    table = pd.DataFrame({"n": steps, **thresholds, "D_n(0)": advantages[:, 0], "D_n(1)": advantages[:, -1]})
    table["D_n rises"] = (np.diff(advantages) > 0).all(axis=1)
    figure, (left, right) = panels(1, 2, (5.4, 4.0))
    for index, (name, alphas) in enumerate(thresholds.items()):
        left.plot(steps, alphas, marker="o", label=name, **line_style(index))
    left.set(xlabel="$n$, the pulls left", ylabel=r"$\alpha_n$", ylim=(0, 1), xticks=steps)
    left.set_title(r"Arm 0 is best where $\xi > \alpha_n$")
    for index, n in enumerate((1, 2, 3, 5, _HORIZON)):
        right.plot(grid, advantages[n - 1], label=f"$n$ = {n}", **line_style(index))
        right.plot(thresholds[_name(_KELLEY)][n - 1], 0, marker="o", **line_style(index))
    right.axhline(0, color="grey", linewidth=0.8)
    right.set(xlabel=r"$\xi$, the weight of the second point", ylabel=r"$D_n(\xi)$", title=_name(_KELLEY))
    left.legend(loc="upper right", fontsize="small")
    right.legend()
    note = (
        f"The thresholds alpha_n of three priors and, for the first, the advantage D_n of arm 0 at {grid.size} values "
        "of xi. The theorem says that D_n rises from below 0 to above it, so that it has one root. Myopic uses alpha_1 "
        "throughout."
    )
    return Exhibit("theorem-2", f"{_NOTE}, Theorem 2", "Kelley's thresholds", note, table, figure, decimals=9)


def _theorem_3() -> Exhibit:
    rows = []
    for points in combinations(product((0, 0.25, 0.5, 0.75, 1), repeat=2), 2):
        two = _two_point(points, 3)
        if two.best_above is None:
            spread = np.nan
            myopic = check_myopic(two.problem).optimal
        else:
            spread = float(np.ptp(two.thresholds()))
            myopic = spread < 1e-9
        first_met = next((name for name, holds in two.conditions.items() if holds), "none")
        rows.append((first_met, myopic, spread))
    table = (
        pd.DataFrame(rows, columns=["first condition met", "myopic", "spread"])
        .groupby("first condition met", as_index=False)
        .agg(
            **{"priors": ("myopic", "size"), "myopic is optimal for": ("myopic", "sum")},
            **{"least spread": ("spread", "min"), "most spread": ("spread", "max")},
        )
    )
    note = (
        "Every pair of points with coordinates 0, 0.25, ..., 1, at three pulls. The spread is the range of alpha_1, "
        "alpha_2 and alpha_3, and myopic is optimal at every xi when it is 0. Where one arm is at least as good at "
        "both points there are no thresholds, and myopic is checked at xi = 1/2. The theorem is about every xi at "
        "once: at a given one, myopic is often optimal without the conditions. Where a >= b and c >= d the better arm "
        "is the first, not the second as printed."
    )
    return Exhibit("theorem-3", f"{_NOTE}, Theorem 3", "When myopic is optimal", note, table, decimals=6)


def _against_uniform(a: float, b: float) -> FinitePrior:
    return on_square(lambda x, _: stats.beta.pdf(x, a, b), 2)


def _cases() -> Exhibit:
    uniform = on_line(stats.uniform.pdf, _HORIZON)
    skewed = on_line(stats.beta(3, 2).pdf, _HORIZON)
    u_shaped = on_line(stats.beta(0.4, 0.5).pdf, _HORIZON)
    cases = [
        (
            "1",
            "theta_0 = 0, theta_1 uniform",
            _HORIZON,
            FinitePrior(uniform.points * [0, 1], uniform.weights, uniform.error),
        ),
        ("2", "uniform on theta_1 <= theta_0", _HORIZON, on_square(lambda x, y: y <= x, _HORIZON)),
        ("3", "Beta(3, 2) on the line", 2, skewed),
        ("3", "Beta(3, 2) on the line", _HORIZON, skewed),
        ("3", "Beta(0.4, 0.5) on the line", _HORIZON, u_shaped),
        *(
            ("4, as printed", f"Beta({1 - e:g}, {1 - e / 2:g}) and uniform", 2, _against_uniform(1 - e, 1 - e / 2))
            for e in (0.1, 0.5, 0.9)
        ),
        ("4, mended", "Beta(0.1, 0.11) and uniform", 2, _against_uniform(0.1, 0.11)),
    ]
    rows = []
    for case, name, horizon, prior in cases:
        problem = Problem.dependent_bernoulli(prior.points, prior.weights, np.ones(horizon))
        row = {"case": case, "prior": name, "pulls": horizon, "Delta": solve(problem).delta}
        rows.append(row | _myopic(problem) | {"error": f"{horizon * prior.error:.0e}"})
    note = (
        "Priors with a density, each put on finitely many points; the error is a conservative estimate of what that "
        "cost the values. The note finds myopic optimal in Cases 1 and 2, and in Case 3, the line theta_0 + theta_1 = "
        "1, for two pulls. Case 4 is meant to show that it can fail, but with Beta(1 - e, 1 - e/2) against a uniform "
        "arm, Delta is E[theta_0^2] - 1/3 < 0 and myopic is optimal. The claim is true all the same, as the last row "
        "shows."
    )
    return Exhibit("cases", f"{_NOTE}, Cases 1 to 4", "Beyond two points", note, pd.DataFrame(rows), decimals=9)


def exhibits() -> Iterator[Exhibit]:
    """The three theorems, and the cases."""
    for make in (_theorem_1, _theorem_2, _theorem_3, _cases):
        yield make()
