"""How soon a study on a function answers: three pressures, 30 seeds each, from the command to the report."""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import pandas as pd

SCRIPT = Path(__file__).parents[1] / "run_erl.py"
STUDY = (
    "--selection random tournament,size=2 tournament,size=8 --seeds 30 --population 50 --frames 2500 --jobs 2"
)


def timed_study(*words: object) -> dict[str, float]:
    def cpu_seconds() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    start, cpu_start = time.perf_counter(), cpu_seconds()
    subprocess.run([sys.executable, SCRIPT, "compare", *map(str, words)], check=True, capture_output=True)
    return {
        "seconds": round(time.perf_counter() - start, 2),
        "cpu_seconds": round(cpu_seconds() - cpu_start, 2),
    }


def _study(objective: str) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        words = ("--objective", objective, *STUDY.split(), "--out", folder)
        # With every run finished, only the start, the statistics and the report are left.
        whole, report_alone = timed_study(*words), timed_study(*words)
        pairs = pd.read_csv(Path(folder, "pairs.csv"))[["a", "b", "difference", "p", "verdict"]]
    return {"whole": whole, "report_alone": report_alone, "pairs": pairs.to_dict("records")}


def measure() -> dict[str, Any]:
    return {"study": STUDY} | {name: _study(name) for name in ("sphere,genes=20", "rastrigin,genes=20")}
