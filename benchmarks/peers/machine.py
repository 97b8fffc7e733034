"""The conditions under which every side is measured."""

import os
import re
import subprocess
from pathlib import Path
from typing import Any

from benchmarks.peers.installs import ROOT, commit

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
# These would hold OpenBLAS below what the processor can do, or make every start compile Python again.
_HANDICAPS = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "PYTHONDONTWRITEBYTECODE")


def start(command: list[Any], code: Path, variables: dict[str, str], **options: Any) -> subprocess.Popen:
    """A Python process that is held to one core, and takes the engine's packages from `code`."""
    inherited = {name: value for name, value in os.environ.items() if name not in _HANDICAPS}
    paths = {"PYTHONPATH": f"{code}{os.pathsep}{ROOT}", "PYTHONSAFEPATH": "1"}
    core = max(os.sched_getaffinity(0))
    return subprocess.Popen(
        command,
        env=inherited | _ONE_THREAD | paths | variables,
        preexec_fn=lambda: os.sched_setaffinity(0, {core}),
        **options,
    )


def describe() -> dict[str, Any]:
    facts = dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    return {
        "commit": commit(),
        "processor": facts.get("model name"),
        "family": facts.get("cpu family"),
        "avx512": "avx512f" in facts.get("flags", ""),
    }
