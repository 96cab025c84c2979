"""Learning curves, and where a policy errs."""

import os
import textwrap
from collections.abc import Mapping, Sequence

import pandas as pd
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter, StrMethodFormatter

from bsbandit_env.benchmarks.report.files import PICTURES, require_writable
from bsbandit_env.benchmarks.report.outline import Z95
from bsbandit_env.benchmarks.report.plotting import label, line_style, panels, save
from bsbandit_env.benchmarks.report.text import heading
from bsbandit_env.benchmarks.rl.scoring import Score, baselines
from bsbandit_env.problems.problem import Problem, ProblemLike


def plot_curves(
    problem: ProblemLike,
    curves: Sequence[pd.DataFrame],
    path: str | os.PathLike[str],
    name: str = "agent",
    lines: Mapping[str, Score] | None = None,
) -> None:
    """Draw the gap against the training steps.

    Args:
        problem: The problem that the agents were trained on.
        curves: Each seed's `GapCallback.curve`. Several are drawn faintly, under their median.
        path: A .png, .svg or .pdf file.
        name: The agent's name in the legend.
        lines: Gaps to draw as levels, by name; by default those of myopic, Thompson, mean + sd and the planner.

    Raises:
        ValueError: There is no curve, or the file cannot be written.
    """
    problem = Problem.load(problem)
    require_writable(path, PICTURES)
    if not len(curves) or any(curve.empty for curve in curves):
        raise ValueError("there is no curve to draw; give a list with the curve of each GapCallback, after training")
    lines = baselines(problem) if lines is None else lines
    table = pd.concat([curve.set_index("steps")["percent"] for curve in curves], axis=1).sort_index()
    figure, (axes,) = panels(size=(7.6, 4.4))
    legend = label(name)
    if len(curves) > 1:
        legend += f", median of {len(curves)} seeds"
        for _, percent in table.items():
            axes.plot(percent.dropna(), **line_style(0), alpha=0.3, linewidth=1)
    median = table.interpolate("index", limit_area="inside").median(axis=1)
    axes.plot(median, **line_style(0), linewidth=2, label=legend)

    levels = {title: one.percent for title, one in lines.items()}
    last = curves[0].iloc[-1]
    bracket = last["method"] == "bracket"
    if bracket and "planner" not in levels:
        levels["planner"] = 100 * (last["gap"] - last["gap_low"]) / (abs(last["optimum"]) or 1.0)
    for index, (title, level) in enumerate(levels.items(), 1):
        axes.axhline(level, **line_style(index) | {"linestyle": "--"}, label=label(f"{title}, {level:.2g}%"))
    top = "upper bound" if bracket else "optimum"
    # Underneath, or it would hide a planner that is all but optimal.
    axes.axhline(0, color="black", linewidth=1, label=top, zorder=1.9)

    # Gaps span decades and reach 0, so the scale is linear near 0 alone.
    linear = 0.1 if bracket else 0.01
    axes.set_yscale("symlog", linthresh=linear, linscale=0.5)
    axes.set_ylim(min(-linear / 5, 2 * table.min(axis=None)), 2 * max(table.max(axis=None), *levels.values(), linear))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:g}%"))
    axes.set(xlabel="training steps", ylabel=f"gap to the {top}")
    axes.set_title(_title(problem), fontsize="medium")
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    save(figure, path)


def _title(problem: Problem) -> str:
    """The heading, with its timing on a line of its own."""
    parts = label(heading(problem)).split("; ", 1)
    return "\n".join(textwrap.fill(part, 80) for part in parts)


def plot_steps(problem: Problem, steps: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Draw `Diagnosis.steps`, with 95% bands."""
    figure, (shares, losses) = panels(1, 2, size=(4.8, 3.6))
    for axes, column, title in ((shares, "optimal", "decisions that are optimal"), (losses, "loss", "mean loss")):
        mean = steps[column]
        band = Z95 * steps[f"{column}_se"]
        axes.plot(mean, **line_style(0), marker="o" if len(steps) <= 30 else "")
        axes.fill_between(steps.index, mean - band, mean + band, **line_style(0), alpha=0.2, linewidth=0)
        axes.set(xlabel="pull", title=title)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    shares.yaxis.set_major_formatter(PercentFormatter(1))
    losses.set_ylabel("V(s) - Q(s, action)")
    figure.suptitle(_title(problem), fontsize="medium")
    save(figure, path)
