"""Options and output that the subcommands share."""

import json
import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from bsbandit_env.problem import Problem

Source = Annotated[str, typer.Argument(metavar="PROBLEM", help="A scenario's name or a TOML file.")]
Horizon = Annotated[int | None, typer.Option(help="Another number of pulls.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Seed = Annotated[int, typer.Option(help="The same seed gives the same numbers.")]


def announce_compiling() -> None:
    """Say so, once, if numba starts to compile: the first run after installing takes longer."""
    from numba.core import event

    from bsbandit_env.progress import console

    class Notice(event.Listener):  # type: ignore[misc]
        said = False

        def on_start(self, _: Any) -> None:
            if not self.said:
                self.said = True
                console().print("Compiling the fast paths; later runs reuse them.")

        def on_end(self, _: Any) -> None:
            """Nothing to say."""

    event.register("numba:compile", Notice())


def load_problem(source: str, horizon: int | None) -> "Problem":
    from bsbandit_env.problem import Problem

    announce_compiling()
    return Problem.load(source, horizon)


def plain(text: object) -> str:
    """Users' text with its control characters spelled out, so that it cannot drive the terminal."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in str(text))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], left: Sequence[int] = (0,)) -> None:
    """Columns are aligned to the right, but for those in `left`. Nothing is cut to fit the terminal."""
    from rich.cells import cell_len

    cells = [[plain(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        pads = (" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        print("  ".join(c + p if i in left else p + c for i, (c, p) in enumerate(zip(row, pads, strict=True))).rstrip())


def strict_json(data: Any) -> Any:
    """Data that every JSON reader takes: NaN becomes null, and an infinity the string "inf" or "-inf"."""
    if hasattr(data, "tolist"):
        data = data.tolist()
    if isinstance(data, dict):
        return {key: strict_json(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [strict_json(value) for value in data]
    if isinstance(data, float) and not math.isfinite(data):
        return None if math.isnan(data) else str(data)
    return data


def print_json(data: Any) -> None:
    print(json.dumps(strict_json(data), indent=2))


def heading(problem: "Problem") -> str:
    return (
        f"{plain(problem.name or 'problem')}: {problem.n_arms} arms, {problem.horizon} pulls, {problem.payoff} payoff"
    )
