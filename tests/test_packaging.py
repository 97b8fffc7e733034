"""The package trains from outside the checkout, however it was installed."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib

import pytest

from erl.extras import REQUIREMENTS
from tests.runs import ROOT, log

PACKAGED = ["erl", "populations", "portfolio", "trackers", "pyproject.toml", "README.md", "LICENSE"]


def call(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_trains_with_a_worker(tmp_path, source):
    project, site = tmp_path / "project", tmp_path / "site"
    project.mkdir()
    for name in PACKAGED:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, project / name)
    pip = [sys.executable, "-m", "pip"]
    offline = ["--no-deps", "--no-build-isolation", "--no-index"]
    if source == "wheel":
        call(*pip, "wheel", *offline, "--wheel-dir", tmp_path, project)
        package = next(tmp_path.glob("erl_engine-*.whl"))
    else:
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        for step in (["init"], ["add", "."], [*identity, "commit", "-m", "Copy"]):
            call("git", *step, cwd=project)
        package = f"git+{project.as_uri()}"
    call(*pip, "install", *offline, "--no-compile", "--target", site, package)
    shutil.rmtree(project)

    # -S leaves out the checkout's editable install, which would hide a module missing from the package.
    paths = os.pathsep.join([str(site), sysconfig.get_path("purelib")])
    flags = ["--env", "Pendulum-v1", "--frames", "300", "--workers", "1", "--out", "run"]
    flags += ["--max-episode-steps", "10", "--warmup-frames", "20"]
    # With no PATH there is no compiler of the system's, and an empty cache makes it build the kernel.
    environment = os.environ | {"PYTHONPATH": paths, "PATH": "", "XDG_CACHE_HOME": str(tmp_path / "cache")}
    installed = set(site.rglob("*"))
    call(sys.executable, "-S", site / "bin/erl", *flags, cwd=tmp_path, env=environment)
    assert all("__pycache__" in path.parts for path in set(site.rglob("*")) - installed)
    assert len(list((tmp_path / "cache" / "erl-engine").iterdir())) == 1
    assert log(tmp_path / "run").updates.iloc[-1] > 0
    assert log(tmp_path / "run").frames.iloc[-1] == 300
    if source == "wheel":
        flags = ["--env", "erl/Pendulum-v1", "--frames", "300", "--learners", "none", "--out", "in-c"]
        call(sys.executable, "-S", site / "bin/erl", *flags, cwd=tmp_path, env=environment)


def test_messages_name_the_packages_of_each_extra():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    named_by_the_users_own_import = {"pettingzoo"}
    features = {name for name in extras if not name.startswith(("bench", "dev"))}
    assert {name: extras[name] for name in features - named_by_the_users_own_import} == REQUIREMENTS
