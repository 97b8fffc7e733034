"""Whole strategies: es on Swimmer, and map-elites against pyribs."""

import statistics
import tempfile
import time
from typing import Any

import numpy as np

import erl
from benchmarks.parallel import each
from benchmarks.peers import machine
from benchmarks.suite.engine_arm import engine_run
from erl.functions.problems.classic import halves, rastrigin

SEEDS = range(101, 106)
GENES, REACH, SHIFT, BATCH, EVALUATIONS = 20, 5.12, 2.0, 50, 100_000
# Below every value of the function in its range, so that a new cell always raises the QD-score.
OFFSET = -GENES * ((REACH + SHIFT) ** 2 + 20)


def swimmer(seed: int) -> dict[str, Any]:
    settings = {"learners": "none", "evolution": "es,linear=true"}
    return {"seed": seed} | engine_run("Swimmer-v5", settings, seed, 60, 10)


def _our_archive(seed: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        config = erl.Config(
            objective=f"rastrigin,genes={GENES},shift={SHIFT}",
            evolution=f"map-elites,cells=32,offset={OFFSET}",
            population=BATCH,
            frames=EVALUATIONS,
            seed=seed,
            out=folder,
        )
        erl.train(config)
        return float((erl.load_archive(folder).fitness - OFFSET).sum())


def _pyribs_archive(seed: int) -> float:
    """With the same grid, founders' range and bounds, and the middle of our mutation's sizes. No logs."""
    from ribs.archives import GridArchive
    from ribs.emitters import IsoLineEmitter
    from ribs.schedulers import Scheduler

    rng, ends = np.random.default_rng(seed), (-REACH, REACH)
    archive = GridArchive(
        solution_dim=GENES, dims=(32, 32), ranges=[ends] * 2, qd_score_offset=OFFSET, seed=seed
    )
    emitter = IsoLineEmitter(
        archive,
        iso_sigma=0.05 * 2 * REACH,
        line_sigma=0.2,
        initial_solutions=rng.uniform(*ends, (BATCH, GENES)),
        bounds=[ends] * GENES,
        batch_size=BATCH,
        seed=seed,
    )
    scheduler = Scheduler(archive, [emitter])
    for _ in range(EVALUATIONS // BATCH):
        genomes = scheduler.ask()
        scheduler.tell(rastrigin(genomes, rng, shift=SHIFT)["fitness"], halves(genomes))
    return float(archive.stats.qd_score)


def archives() -> dict[str, Any]:
    arms, runs = {"engine": _our_archive, "pyribs": _pyribs_archive}, []
    for fill in arms.values():
        fill(0)  # imports and compiles
    for seed in SEEDS:
        runs.append({"seed": seed})
        for arm, fill in arms.items():
            start = time.process_time()
            runs[-1] |= {f"{arm}_score": fill(seed), f"{arm}_seconds": time.process_time() - start}
    return {"runs": runs} | {
        f"{name}_ratio": statistics.median(run[f"engine_{name}"] / run[f"pyribs_{name}"] for run in runs)
        for name in ("score", "seconds")
    }


def measure() -> dict[str, Any]:
    return machine.describe() | {
        "archives": archives(),
        "swimmer": each(swimmer, [(seed,) for seed in SEEDS]),
    }
