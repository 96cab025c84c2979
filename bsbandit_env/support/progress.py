"""The terminal: notes and progress bars on standard error, and text that is safe to show there."""

import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

_PATIENCE = 2.0  # seconds of work before anything is shown
_INNER_PATIENCE = 1.0  # and before a piece of that work gets a bar of its own
_REDRAW = 0.1
_REMINDER = 30.0  # seconds between lines in a notebook, which has no terminal for a bar

_ENCLOSING: ContextVar["Work | None"] = ContextVar("work", default=None)
_SCREEN = threading.Lock()


def plain(text: object) -> str:
    """Users' text with its control characters spelled out, so that it cannot drive the terminal."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in str(text))


@cache
def console() -> Any:
    """The one console for notes and bars, so that they do not overwrite each other."""
    from rich.console import Console

    return Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


class Work:
    """Work under way, as `progress` yields it. Call it, from any thread, with each amount that is done.

    Attributes:
        title: What the work is; None if it has no bar of its own.
        total: Its whole amount.
        shown: Whether it, and the work inside it, may be shown.
        began: When it did, by `time.monotonic`.
        inner: The work that is under way inside it, if any.
        on_display: Whether a thread is there to show it, or the work around it.
    """

    def __init__(self, title: str | None, total: float, shown: bool) -> None:
        self.title = title
        self.total = total
        self.shown = shown
        self.began = time.monotonic()
        self.inner: Work | None = None
        self.on_display = False
        self._lock = threading.Lock()
        self._done = 0.0
        self._part = 0.0
        self._share = 0.0

    def __call__(self, amount: float) -> None:
        with self._lock:
            self._done += amount

    @contextmanager
    def part(self, amount: float) -> Iterator[None]:
        """Count the block as this amount. A `progress` that is opened in it moves this work along with its own."""
        self._part = amount
        try:
            yield
        finally:
            self._part = 0.0
        self(amount)

    @property
    def share(self) -> float:
        """How much is done, from 0 to 1. It never falls."""
        inner = self.inner
        done = self._done + (self._part * inner.share if inner else 0.0)
        self._share = max(self._share, min(done / self.total, 1.0) if self.total else 0.0)
        return self._share


def _due(outermost: Work) -> list[Work]:
    """The work that has gone on long enough to have a bar, from the outside in."""
    due: list[Work] = []
    work: Work | None = outermost
    while work and work.shown:
        if work.title and (not due or time.monotonic() - work.began > _INNER_PATIENCE):
            due.append(work)
        work = work.inner
    return due


def _draw_bars(outermost: Work, finished: threading.Event) -> None:
    from rich.markup import escape
    from rich.progress import Progress

    tasks: dict[Work, Any] = {}
    options: dict[str, Any] = {"auto_refresh": False, "redirect_stdout": False, "redirect_stderr": False}
    with Progress(console=console(), transient=True, **options) as bars:
        while not finished.wait(_REDRAW):
            due = _due(outermost)
            for work in tasks.keys() - due:
                bars.remove_task(tasks.pop(work))
            for work in due:
                if work not in tasks:
                    tasks[work] = bars.add_task(escape(plain(work.title)), total=1.0, visible=False)
                bars.update(tasks[work], completed=work.share, visible=True)
            bars.refresh()


def _write_lines(outermost: Work, finished: threading.Event) -> None:
    while not finished.is_set():
        console().print("; ".join(f"{plain(work.title)}: {work.share:.0%} done" for work in _due(outermost)))
        finished.wait(_REMINDER)


def _show_if_slow(outermost: Work, finished: threading.Event) -> None:
    # One display at a time, whatever the user's own threads are doing.
    if finished.wait(_PATIENCE) or not _SCREEN.acquire(blocking=False):
        return
    try:
        (_write_lines if console().is_jupyter else _draw_bars)(outermost, finished)
    finally:
        _SCREEN.release()


@contextmanager
def _display(outermost: Work) -> Iterator[None]:
    """A thread of its own draws, so a bar appears on time however seldom the work reports."""
    finished = threading.Event()
    thread = threading.Thread(target=_show_if_slow, args=(outermost, finished), daemon=True)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()


@contextmanager
def progress(title: str | None, total: float, show: bool = True) -> Iterator[Work]:
    """Show a bar on a terminal once the block has run for two seconds. Quick work, and a pipe, get nothing.

    These nest. Work inside other work has a second bar while it lasts, and `Work.part` lets it move the first too.

    Args:
        title: What the work is. With None it has no bar, and only moves that of the work around it.
        total: Its whole amount, in any unit that is in proportion to time.
        show: False shows nothing of this work or of any inside it. It still moves the work around it.

    Yields:
        The work, which takes each amount that is done.

    Example:
        >>> with progress("Both halves", 10) as outer:
        ...     outer(5)
        ...     with outer.part(5), progress("The second half", 200) as inner:
        ...         inner(100)
        ...         print(outer.share)
        0.75
    """
    enclosing = _ENCLOSING.get()
    work = Work(title, total, show and (enclosing is None or enclosing.shown))
    with ExitStack() as afterwards:
        afterwards.callback(_ENCLOSING.reset, _ENCLOSING.set(work))
        if enclosing:
            enclosing.inner = work
            afterwards.callback(setattr, enclosing, "inner", None)
            work.on_display = enclosing.on_display
        if title and work.shown and not work.on_display and (console().is_jupyter or console().is_interactive):
            work.on_display = True
            afterwards.enter_context(_display(work))
        yield work
