"""A design's tables, laid out for its report."""

import math
from typing import Any

import numpy as np

from bsbandit_env.benchmarks.protocols.plan import Plan
from bsbandit_env.benchmarks.report.outline import Table


def with_index(table: Any, columns: dict[str, Any]) -> Table:
    """These columns after the table's index, in which a name that repeats the row above is left out."""
    keys = {}
    for level, name in enumerate(table.index.names):
        written = table.index.get_level_values(level).astype(str)
        is_last = level == table.index.nlevels - 1
        keys["rule" if name == "policy" else name] = only_where(list(written), is_last | ~written.duplicated())
    return Table.of(keys | columns, range(table.index.nlevels))


def by_truth(table: Any, columns: dict[str, Any]) -> list[str | Table]:
    """A table for each truth, without the columns that are empty for it."""
    parts: list[str | Table] = []
    truths = table.index.get_level_values("truth")
    for truth in truths.unique():
        own = {title: np.array(list(entries))[truths == truth] for title, entries in columns.items()}
        filled = {title: entries for title, entries in own.items() if any(entries)}
        parts += [f"Under “{truth}”:", with_index(table.xs(truth), filled)]
    return parts


def only_where(written: list[str], applies: Any) -> list[str]:
    """Some figures, with blanks for those that do not apply."""
    return [text if wanted else "" for text, wanted in zip(written, applies, strict=True)]


def written_bounds(plan: Plan, values: Any) -> list[str]:
    """Bounds on the scale on which the protocol states them."""
    places = 5 if plan.protocol.test == "posterior" else 3
    return [f"{value:.{places}f}" if math.isfinite(value) else "none" for value in values]
