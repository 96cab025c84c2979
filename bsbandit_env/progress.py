"""A progress bar for long work, on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any


@cache
def console() -> Any:
    """The one console for notes and bars, so that they do not overwrite each other."""
    from rich.console import Console

    return Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


@contextmanager
def progress(title: str, total: float, show: bool) -> Iterator[Callable[[float], None]]:
    """Yields a function that takes the amount of work just done. Where there is no terminal, the title is printed."""
    if not show or not console().is_terminal:
        if show:
            console().print(f"{title} ...")
        yield lambda done: None
        return
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=console(), transient=True) as bar:
        yield partial(bar.advance, bar.add_task(escape(title), total=total))
