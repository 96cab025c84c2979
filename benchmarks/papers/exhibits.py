"""A regenerated table or figure, the list of them all, and the folder that they are written to."""

import math
import os
from collections.abc import Iterable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from bsbandit_env.benchmarks.report.files import replacing
from bsbandit_env.benchmarks.report.plotting import save
from bsbandit_env.benchmarks.report.text import markdown_table

#: Each is a module of this package, whose `exhibits()` yields its results.
SECTIONS = ("geometric", "uniform", "exponential", "note")


@dataclass(frozen=True, eq=False)
class Exhibit:
    """One result. It is written as `name`.csv and, if it has a figure, `name`.png."""

    name: str
    title: str
    #: What it shows, and how it compares with what was printed.
    note: str
    #: Its index is not shown, and NaN stands for a value that does not exist.
    table: pd.DataFrame
    figure: Figure | None = None
    #: The decimals shown. Files of data keep them all.
    decimals: int = 4

    def rows(self) -> list[list[str]]:
        """The table as text."""
        return [[self._cell(value) for value in row] for row in self.table.itertuples(index=False)]

    def _cell(self, value: object) -> str:
        if not isinstance(value, float):
            return str(value)
        return "" if math.isnan(value) else f"{value:z.{self.decimals}f}"

    def markdown(self) -> str:
        table = markdown_table(list(self.table.columns), self.rows(), left=())
        picture = f"![{self.title}]({self.name}.png)\n\n" if self.figure else ""
        return f"## {self.title}\n\n{self.note}\n\n{picture}{table}\n"


def regenerate(out: str | os.PathLike[str], sections: Iterable[str] = ()) -> list[Exhibit]:
    """Write the results of some sections, or of all, to the folder `out`: a Markdown page each, with its files."""
    chosen, folder = dict.fromkeys([name.strip().lower() for name in sections] or SECTIONS), Path(out)
    for name in chosen:
        if name not in SECTIONS:
            raise ValueError(f"there is no section {name!r}; use any of {', '.join(SECTIONS)}")
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"{out} is a file; give the name of a folder")
    folder.mkdir(parents=True, exist_ok=True)
    made: list[Exhibit] = []
    for name in chosen:
        exhibits = list(import_module(f"{__package__}.{name}").exhibits())
        for exhibit in exhibits:
            with replacing(folder / f"{exhibit.name}.csv") as draft:
                exhibit.table.to_csv(draft, index=False)
            if exhibit.figure:
                save(exhibit.figure, folder / f"{exhibit.name}.png")
        with replacing(folder / f"{name}.md") as draft:
            draft.write_text("\n".join(exhibit.markdown() for exhibit in exhibits), encoding="utf-8")
        made += exhibits
    return made
