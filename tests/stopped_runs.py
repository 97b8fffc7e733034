"""Runs that were stopped part of the way, and the processes behind them."""

import contextlib
import json
import subprocess
import sys
import time
from pathlib import Path

import pytest

import erl
from erl.hybrid import scheduler
from tests.runs import ROOT

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs POSIX signals, fork and /proc")


class Crash(Exception):
    pass


def crash_after(frames):
    """An `on_generation` that ends the run with no chance to save anything."""

    def on_generation(row):
        if row["frames"] >= frames:
            raise Crash

    return on_generation


def crashed(settings, frames=600):
    with pytest.raises(Crash):
        erl.train(erl.Config(**settings), on_generation=crash_after(frames))
    return Path(settings["out"])


def killed_runs(folder, count, settings):
    """The runs of `kill_at` that got as far as a config, and how many of them have a checkpoint."""
    arguments = [sys.executable, "-m", "tests.erl.runs.kill_at", folder, str(count), json.dumps(settings)]
    arguments.append(str(scheduler.TRIAL_FRAMES))
    subprocess.run(arguments, cwd=ROOT, check=True)
    begun = [each for each in folder.glob("killed-*") if (each / "config.toml").exists()]
    return begun, sum(bool(checkpoints(each)) for each in begun)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != ".lock"}


def checkpoints(folder):
    return sorted(folder.glob("checkpoints/generation-*.safetensors"))


def flags(settings):
    words = []
    for name, value in settings.items():
        values = (
            value if isinstance(value, tuple) else [json.dumps(value) if isinstance(value, dict) else value]
        )
        words += ["--" + name.replace("_", "-"), *map(str, values)]
    return words


@contextlib.contextmanager
def command(*words, **options):
    """The command line in a process of its own, which does not outlive the block."""
    arguments = [sys.executable, ROOT / "run_erl.py", *map(str, words)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(arguments, **pipes, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
    return result


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def children(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for each in lists for child in each.read_text().split()]
