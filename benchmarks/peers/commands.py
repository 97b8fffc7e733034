"""What `erl train` costs as a command, from its start to its exit."""

import csv
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from benchmarks.peers import machine


def _peaks(process: int) -> list[float]:
    """Peak resident MB of a process and its descendants. `ru_maxrss` would start from this process's."""
    folder, peaks = Path(f"/proc/{process}"), []
    with suppress(OSError):
        peaks += [
            int(kb) * 1024 / 1e6 for kb in re.findall(r"VmHWM:\s*(\d+)", (folder / "status").read_text())
        ]
        for children in folder.glob("task/*/children"):
            for child in children.read_text().split():
                peaks += _peaks(int(child))
    return peaks


def train(code: Path, flags: list[Any], **variables: str) -> dict[str, Any]:
    """CPU seconds include those of child processes, such as a compiler."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as log:
        command = [sys.executable, "-m", "erl", "train", *map(str, flags), "--out", "run"]
        process = machine.start(command, code, variables, cwd=folder, stdout=log, stderr=subprocess.STDOUT)
        peaks: list[float] = []
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            peaks = max(peaks, _peaks(process.pid), key=sum)
            time.sleep(0.02)
        process.returncode = os.waitstatus_to_exitcode(ended[1])
        if process.returncode:
            log.seek(0)
            raise RuntimeError(f"{' '.join(command)} failed:\n{log.read()}")
        *_, last = csv.DictReader(Path(folder, "run", "progress.csv").read_text().splitlines())
    return {
        "seconds": ended[2].ru_utime + ended[2].ru_stime,
        "frames": int(last["frames"]),
        "updates": int(last["updates"]),
        "peak_mb_by_process": peaks,
    }
