"""Run benchmarks, and write what each measured to benchmarks/results/NAME.json."""

import argparse
import importlib
import json
import os
from pathlib import Path

NAMES = (
    "updates",
    "whole_runs",
    "pendulum",
    "rollouts",
    "c_environments",
    "c_evolution",
    "two_cores",
    "cheap_frames",
    "vector",
    "teams",
    "studies",
    "function_study",
    "significance",
    "tuning",
    "compiled_study",
    "evolution",
    "baselines",
    "robustness",
    "scaling",
    "units",
    "discrete",
    "placement",
    "modules",
    "data",
    "planning",
    "demonstrations",
    "suite",
    "million_frames",
    "presets",
    "sample_efficiency",
    "constraints",
)
WITH_A_GPU = ("devices",)


def save(name: str, result: object) -> Path:
    path = Path(__file__).parent / "results" / f"{name}.json"
    path.write_text(json.dumps(result, indent=1) + "\n")
    return path


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    text = f"Any of: {', '.join(NAMES)}; by default all of these. With a GPU, also: {', '.join(WITH_A_GPU)}."
    parser.add_argument("names", nargs="*", metavar="NAME", help=text)
    names = parser.parse_args().names or NAMES
    if unknown := set(names) - {*NAMES, *WITH_A_GPU}:
        parser.error(f"there is no benchmark called {min(unknown)}")
    # Before NumPy and torch load, so that both sides of a comparison have one thread.
    os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"))
    for name in names:
        print(f"Wrote {save(name, importlib.import_module(f'benchmarks.{name}').measure())}", flush=True)


if __name__ == "__main__":
    main()
