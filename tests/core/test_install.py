"""The package as users get it: a wheel built from the source distribution."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from bsbandit_env.benchmarks.tasks import TASKS

ROOT = Path(__file__).parents[2]

OWN_POLICY = """
import bsbandit_env
from bsbandit_env.policies import Policy, best

assert "site" in bsbandit_env.__file__, bsbandit_env.__file__

class Mine(Policy):
    def probabilities(self, beliefs):
        return best(-beliefs.mean)
"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("build")
    litter = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "dist")
    shutil.copytree(ROOT, folder / "source", symlinks=True, ignore=litter)
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, folder / "source")
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_every_module_and_template_under_one_name(wheel):
    sources = {
        (Path(folder) / name).relative_to(ROOT).as_posix()
        for folder, _, names in os.walk(ROOT / "bsbandit_env", followlinks=True)
        for name in names
        if "__pycache__" not in folder and not name.startswith(".")
    }
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == sources
    assert {"bsbandit_env/py.typed", "bsbandit_env/policies/base.py"} <= sources
    assert {task.path.name for task in TASKS.values()} <= {Path(name).name for name in sources}


def test_a_read_only_install_runs_in_a_folder_with_its_own_policies(wheel, tmp_path):
    site, project = tmp_path / "site", tmp_path / "project"
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--no-compile", "--target", site, wheel)
    for name in ("policies", "benchmarks"):
        (project / name).mkdir(parents=True)
        (project / name / "__init__.py").touch()
    (project / "policies" / "mine.py").write_text(OWN_POLICY)
    installed = set(site.rglob("*"))
    for path in installed:
        path.chmod(0o555)
    # Nobody, not even root, can make a folder below a file.
    settings = {"PYTHONPATH": str(site), "PYTHONDONTWRITEBYTECODE": "1", "BSBANDIT_CACHE": str(wheel / "cache")}
    arguments = ["compare", "--horizon", "1", "--episodes", "100", "--policy", "policies.mine:Mine", "--json"]
    try:
        done = run(site / "bin" / "bsbandit", *arguments, cwd=project, env=os.environ | settings)
    finally:
        for path in installed:
            path.chmod(0o755)
    gap = (1 - 0.702**5) / 0.298 - (1 - 0.63**5) / 0.37
    assert json.loads(done.stdout)["table"]["policies.mine:Mine"]["gap"] == pytest.approx(gap)
    assert "Compiling" in done.stderr
    assert set(site.rglob("*")) == installed
