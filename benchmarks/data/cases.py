"""Each case gives, for a seed, a row of figures for each of its arms."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch._dynamo  # noqa: F401  (the first optimiser imports it, which takes seconds)

from benchmarks import by_case
from benchmarks.data import ensembles, gans, pixels

SEEDS = range(501, 506)
CASES: dict[str, Callable[[int, Path, dict[str, list[Any]]], dict[str, dict[str, Any]]]] = {
    "ring": partial(gans.gaussians, "ring"),
    "grid": partial(gans.gaussians, "grid"),
    "table": gans.table,
    "digits": ensembles.digits,
    "diabetes": ensembles.diabetes,
    "cheetah": ensembles.cheetah,
    "denoise": pixels.denoise,
    "colouring": pixels.colouring,
}


def measure_case(name: str) -> dict[str, Any]:
    runs: dict[str, list[dict[str, Any]]] = {}
    for seed in SEEDS:
        with tempfile.TemporaryDirectory() as folder:
            for arm, row in CASES[name](seed, Path(folder), runs).items():
                runs.setdefault(arm, []).append({"seed": seed} | row)
                print(name, arm, runs[arm][-1], flush=True)
    return by_case.store("data", name, {"runs": runs})
