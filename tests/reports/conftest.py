import shlex
import sys

import pytest

from bsbandit_env import Problem
from bsbandit_env.benchmarks.cli import main


@pytest.fixture(scope="session")
def short():
    return Problem.named("trial", horizon=5)


@pytest.fixture
def bsbandit(monkeypatch, capsys, tmp_path):
    """Runs a command line in an empty folder. It returns the output or, if `status` is not 0, the complaint."""
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        monkeypatch.setattr(sys, "argv", ["bsbandit", *shlex.split(line)])
        with pytest.raises(SystemExit) as end:
            main()
        printed = capsys.readouterr()
        assert (end.value.code or 0) == status, printed.err
        return printed.err if status else printed.out

    return run
