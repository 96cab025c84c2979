"""Scores on the suite, as tables, reports and a picture."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bsbandit_env.benchmarks.report import wording
from bsbandit_env.benchmarks.report.formats import FORMAT_VERSION, Reportable, records
from bsbandit_env.benchmarks.report.outline import UNDEFINED, Z95, Code, Picture, Section, Table
from bsbandit_env.benchmarks.report.text import strict_json
from bsbandit_env.benchmarks.rl.tracks import TRACKS
from bsbandit_env.benchmarks.tasks.catalogue import TASKS, VERSION

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LEFTMOST = -0.55  # a lower score is drawn at the edge of the picture
_MARKERS = "osD^vP*Xph"
_SCALE = (
    "A score is (V - V_blind) / (V* - V_blind): 0 is the value of always pulling the arm that is best beforehand, and "
    "1 is the Bayes optimum. Intervals are at 95%, and cover simulation and the brackets around optima. They do not "
    "cover an agent's training seed."
)


@dataclass(frozen=True)
class MeanScore:
    """The mean of some tasks' scores. It is NaN if a task was refused.

    Attributes:
        value: The mean.
        se: Its standard error, from simulation.
        lower: The low end of a 95% interval, which also covers the brackets around optima.
        upper: The high end.
    """

    value: float
    se: float
    lower: float
    upper: float

    @classmethod
    def of(cls, rows: pd.DataFrame) -> "MeanScore":
        """The mean over these rows of `SuiteResult.table`. Each task has its own seed, so they are independent."""
        value, low, high = map(float, rows[["score", "score_low", "score_high"]].to_numpy().mean(axis=0))
        se = float(np.linalg.norm(rows["score_se"])) / len(rows)
        return cls(value, se, low - Z95 * se, high + Z95 * se)

    def __float__(self) -> float:
        return self.value

    def __str__(self) -> str:
        if math.isnan(self.value):
            return UNDEFINED
        if self.lower == self.upper:
            return f"{self.value:z.3f}"
        ends = math.floor(1000 * self.lower) / 1000, math.ceil(1000 * self.upper) / 1000
        return f"{self.value:z.3f} ({ends[0]:z.3f} to {ends[1]:z.3f})"


@dataclass(frozen=True, repr=False, eq=False)
class SuiteResult(Reportable):
    """One policy's scores. It prints as a table, and `save` writes a report.

    Attributes:
        name: The policy's.
        track: "raw", "counts" or "assisted".
        table: A row for each task. `score` and `score_se`; `score_low` and `score_high`, at the two ends of a bracketed
            optimum, of which `score` is the middle; `optimum`, "exact" or "bracketed"; `method`, "exact", "simulated"
            or "refused"; `episodes`; the policy's `value`, with `blind`, `optimum_low` and `optimum_high`; `refusal`.
        version: That of the suite.
    """

    name: str
    track: str
    table: pd.DataFrame
    version: int = VERSION

    @property
    def score(self) -> MeanScore:
        """The mean of the tasks' scores, with an interval."""
        return MeanScore.of(self.table)

    @property
    def by_task(self) -> dict[str, MeanScore]:
        """Each task's score, with an interval."""
        return {task: MeanScore.of(self.table.loc[[task]]) for task in self.table.index}

    @property
    def title(self) -> str:
        return SuiteTable([self]).title

    def sections(self, whole: bool) -> list[Section]:
        return SuiteTable([self]).sections(whole)

    def to_dict(self) -> dict[str, Any]:
        return SuiteTable([self]).to_dict()

    def to_frame(self) -> pd.DataFrame:
        return SuiteTable([self]).to_frame()

    def plot(self) -> "Figure":
        return SuiteTable([self]).plot()


class SuiteTable(Reportable):
    """Several policies' scores on the same tasks, side by side.

    Args:
        results: What `suite` returned for each.
        command: The command that makes it again, for the report.

    Attributes:
        table: The rows of every result's table, by policy and task, with the policy's `track`.

    Raises:
        ValueError: If two results have one name, or they are not of the same tasks and version.
    """

    def __init__(self, results: Sequence[SuiteResult], command: str | None = None) -> None:
        self.results = list(results)
        self.command = command
        if len({(result.version, *result.table.index) for result in self.results}) != 1:
            raise ValueError("give one or more results, all of the same tasks and the same version of the suite")
        tables = {result.name: result.table.assign(track=result.track) for result in self.results}
        if len(tables) < len(self.results):
            raise ValueError("two results have the same name; give each its own with suite(..., name=...)")
        self.table = pd.concat(tables, names=["policy"])
        self._tasks: list[str] = list(self.results[0].table.index)

    @property
    def title(self) -> str:
        count = len(self._tasks)
        tasks = f"all {count} tasks" if count == len(TASKS) else f"only {count} of its {len(TASKS)} tasks"
        return f"The bsbandit suite, version {self.results[0].version}: {tasks}"

    def _means(self) -> list[str | Table]:
        rows = [[result.name, result.track, str(result.score)] for result in self.results]
        used = {result.track for result in self.results}
        tracks = [f"On the {name} track a policy {track.summary}." for name, track in TRACKS.items() if name in used]
        return [Table(["policy", "track", "mean score"], rows, (0, 1, 2)), _SCALE, " ".join(tracks)]

    def _details(self, result: SuiteResult) -> Table:
        table = result.table
        methods = [f"{count:,} episodes" if count else how for how, count in table[["method", "episodes"]].to_numpy()]
        columns = {
            "task": self._tasks,
            "score": result.by_task.values(),
            "value": methods,
            "optimum": table["optimum"],
            "tests": [TASKS[task].tests for task in self._tasks],
        }
        return Table.of(columns, range(len(columns)))

    def _side_by_side(self) -> list[str | Table]:
        # The space keeps a policy that is called "task" apart from the first column.
        columns = {
            f"{result.name} ": [UNDEFINED if math.isnan(score) else f"{score:z.2f}" for score in result.table["score"]]
            for result in self.results
        }
        widest = (Z95 * self.table["score_se"] + (self.table["score_high"] - self.table["score_low"]) / 2).max()
        note = f"No interval reaches more than {math.ceil(100 * widest) / 100:.2f} to either side of its score."
        return [Table.of({"task": self._tasks} | columns), note if widest else "Every score is exact."]

    def _refusals(self) -> list[str]:
        reasons = self.table["refusal"].dropna()
        return [f"{policy} was not scored on {task}: {reason}" for (policy, task), reason in reasons.items()]

    def sections(self, whole: bool) -> list[Section]:
        several = len(self.results) > 1
        by_task = self._side_by_side() if several else [self._details(self.results[0])]
        picture = Picture("Each task's score, with its interval.", partial(_draw, self.results))
        sections = [Section("Mean score", self._means()), Section("By task", [*by_task, *self._refusals()], [picture])]
        if whole and several:
            details = [part for one in self.results for part in (one.name, self._details(one))]
            sections.append(Section("In detail", details))
        if whole and self.command:
            sections.append(Section("To make it again", [Code(self.command)]))
        return sections

    def to_dict(self) -> dict[str, Any]:
        results = [
            {"policy": one.name, "track": one.track, "score": asdict(one.score), "table": records(one.table)}
            for one in self.results
        ]
        data = {
            "version": FORMAT_VERSION,
            "kind": "suite",
            "title": self.title,
            "suite_version": self.results[0].version,
            "complete": len(self._tasks) == len(TASKS),
            "command": self.command,
            "results": results,
            "versions": wording.versions(),
        }
        return dict(strict_json(data))

    def to_frame(self) -> pd.DataFrame:
        return self.table.reset_index().assign(suite_version=self.results[0].version)

    def plot(self) -> "Figure":
        from bsbandit_env.benchmarks.report.plotting import panels

        figure, (axes,) = panels(size=(8.0, 1.6 + len(self._tasks) * min(0.25 + 0.03 * len(self.results), 0.6)))
        _draw(self.results, axes)
        axes.set_title(self.title, fontsize="medium")
        return figure


def _draw(results: Sequence[SuiteResult], axes: Any) -> None:
    """A row for each task and one for the mean, and a marker for each policy."""
    from bsbandit_env.benchmarks.report.plotting import label, line_style

    names = [*results[0].table.index, "mean"]
    for place, result in enumerate(results):
        scores = [*result.by_task.values(), result.score]
        values, lower, upper = np.array([(one.value, one.lower, one.upper) for one in scores]).T
        rows = np.arange(len(names)) + 0.8 * ((place + 0.5) / len(results) - 0.5)
        colour = line_style(place)["color"]
        shown = values >= _LEFTMOST
        axes.hlines(rows[shown], lower[shown], upper[shown], color=colour, linewidth=1)
        marker = _MARKERS[place % len(_MARKERS)]
        legend = label(f"{result.name:.40} ({result.track})")
        # A colour that has been used already comes back hollow.
        used = any(line_style(earlier)["color"] == colour for earlier in range(place))
        style = {"color": colour, "markerfacecolor": "white" if used else colour, "markersize": 6 if used else 4.5}
        axes.plot(values[shown], rows[shown], marker, **style, label=legend)
        beyond = rows[values < _LEFTMOST]
        axes.plot(np.full(beyond.size, _LEFTMOST), beyond, "<", color=colour, markersize=5, markerfacecolor="none")
    for row in range(0, len(names), 2):
        axes.axhspan(row - 0.5, row + 0.5, color="grey", alpha=0.08, linewidth=0)
    for score in (0, 1):
        axes.axvline(score, color="grey", linewidth=0.8, zorder=0)
    axes.grid(False, axis="y")
    axes.set_yticks(range(len(names)), names)
    axes.get_yticklabels()[-1].set_fontweight("bold")
    axes.set(xlim=(_LEFTMOST - 0.04, 1.08), ylim=(len(names) - 0.5, -0.5))
    axes.set_xlabel("score (0 learns nothing, 1 is optimal, ◁ is off the scale)")
    columns = max(1, int(axes.figure.get_figwidth() / 2.4))
    axes.figure.legend(loc="outside lower center", ncols=columns, fontsize="small", frameon=False)
