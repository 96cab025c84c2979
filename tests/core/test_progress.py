"""When progress is shown, and how work inside other work counts."""

import io
import time

import pytest
from rich.console import Console

from bsbandit_env.support import progress as bars


@pytest.fixture
def screen(monkeypatch):
    """A terminal on which work counts as slow after a twentieth of a second."""
    console = Console(file=io.StringIO(), force_terminal=True, force_interactive=True, _environ={"TERM": "xterm"})
    monkeypatch.setattr(bars, "console", lambda: console)
    for name in ("_PATIENCE", "_INNER_PATIENCE", "_REDRAW"):
        monkeypatch.setattr(bars, name, 0.05)
    return console.file


def wait_for(text, screen):
    deadline = time.monotonic() + 20
    while text not in screen.getvalue():
        assert time.monotonic() < deadline, screen.getvalue()
        time.sleep(0.01)


def test_a_bar_appears_before_the_work_first_reports_and_inner_work_moves_it(screen):
    with bars.progress("Outer [red]", 10) as outer:
        wait_for("Outer [red]", screen)
        outer(2)
        with outer.part(4), bars.progress("Inner", 8) as inner:
            inner(2)
            for text in ("Inner", "25%", "30%"):
                wait_for(text, screen)
        wait_for("60%", screen)


def test_hidden_work_hides_what_is_inside_it_and_still_counts(screen):
    with (
        bars.progress("Outer", 2) as outer,
        outer.part(1),
        bars.progress("Hidden", 1, False) as hidden,
        hidden.part(1),
        bars.progress("Inside", 2) as inside,
    ):
        inside(1)
        wait_for("25%", screen)
        time.sleep(0.15)
    assert "Hidden" not in screen.getvalue()
    assert "Inside" not in screen.getvalue()


def test_quick_work_shows_nothing(screen, monkeypatch):
    monkeypatch.setattr(bars, "_PATIENCE", 60)
    with bars.progress("Quick", 1) as advance:
        advance(1)
    assert screen.getvalue() == ""


def test_a_pipe_gets_nothing(screen, monkeypatch):
    pipe = Console(file=io.StringIO(), force_terminal=False)
    monkeypatch.setattr(bars, "console", lambda: pipe)
    with bars.progress("Slow", 1):
        time.sleep(0.2)
    assert pipe.file.getvalue() == ""


def test_an_error_takes_the_bar_away_and_restores_the_cursor(screen):
    def fail():
        with bars.progress("Failing", 1):
            wait_for("Failing", screen)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fail()
    assert "\x1b[?25h" in screen.getvalue()
    with bars.progress("Next", 1):
        wait_for("Next", screen)
