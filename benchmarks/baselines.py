"""The baselines of evolutionary computation, against theory, pycma, SciPy, pymoo and DEAP."""

import json
import math
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import erl
from benchmarks.peers import machine

ROOT = Path(__file__).parents[1]
TARGET, GENES = 1e-8, 5
SEEDS = range(101, 112)


@contextmanager
def _run(**settings: Any) -> Iterator[erl.Run]:
    with tempfile.TemporaryDirectory() as folder:
        yield erl.train(erl.Config(**settings, out=folder))


def _hitting_time(target: float, **settings: Any) -> tuple[int, bool]:
    """The evaluations until the error is within `target`, or all of them, and whether it got there."""
    with _run(**settings, stop_at=-target) as run:
        hits = run.log("improvements").query(f"fitness >= {-target}").frames
        return (int(hits.iloc[0]), True) if len(hits) else (run.frames, False)


def theory(runs: int = 200) -> dict[str, Any]:
    """OneMax by Hwang et al. 2018, and LeadingOnes by Böttcher et al. 2010, with the first evaluation."""
    n, m = 30, 15
    expected = {
        f"onemax,genes={n}": math.e * (n + 0.5) * math.log(n) - 1.89254 * n + 0.59790 + 1,
        f"leadingones,genes={m}": m**2 / 2 * ((1 - 1 / m) ** (1 - m) - (1 - 1 / m)) + 1,
    }
    results = {}
    for objective, mean in expected.items():
        settings = {"objective": objective, "evolution": "plus,mu=1,lambda=1"}
        times = [_hitting_time(0, **settings, seed=1000 + seed)[0] for seed in range(runs)]
        error = float(np.std(times, ddof=1)) / runs**0.5
        results[objective] = {"theory": mean, "mean": float(np.mean(times)), "standard_error": error}
    return results


class _Finished(Exception):
    pass


def _peers_hitting_time(
    search: Callable[..., Any], function: int, seed: int, frames: int
) -> tuple[int, bool]:
    import ioh

    problem = ioh.get_problem(function, seed + 1, GENES)

    def cost(genome: np.ndarray) -> float:
        error = problem(genome.tolist()) - problem.optimum.y
        if error <= TARGET or problem.state.evaluations == frames:
            raise _Finished(problem.state.evaluations, error <= TARGET)
        return error

    try:
        while True:
            search(
                cost,
                rng := np.random.default_rng([seed, problem.state.evaluations]),
                rng.uniform(-5, 5, GENES),
            )
    except _Finished as finished:
        return finished.args


def _pycma(cost: Callable[..., float], rng: np.random.Generator, start: np.ndarray) -> None:
    import cma

    options = {"bounds": [-5, 5], "verbose": -9, "seed": int(rng.integers(1, 2**31))}
    cma.CMAEvolutionStrategy(start, 2, options).optimize(cost)


def _scipy(cost: Callable[..., float], rng: np.random.Generator, start: np.ndarray) -> None:
    from scipy.optimize import differential_evolution

    textbook = {"strategy": "rand1bin", "mutation": 0.5, "recombination": 0.9, "updating": "deferred"}
    differential_evolution(cost, [(-5, 5)] * GENES, popsize=10, init="random", tol=0, seed=rng, **textbook)


def running_times(
    evolution: str, peer: Callable[..., Any], functions: list[int], frames: int
) -> dict[str, Any]:
    """Expected running times to BBOB's last target."""
    results: dict[str, Any] = {}
    for function in functions:
        settings = {"objective": f"bbob,function={function},genes={GENES}", "evolution": evolution}
        ours = [_hitting_time(TARGET, **settings, seed=seed, frames=frames) for seed in SEEDS]
        theirs = [_peers_hitting_time(peer, function, seed, frames) for seed in SEEDS]
        (our_time, our_hits), (their_time, their_hits) = (
            np.sum(each, axis=0).tolist() for each in (ours, theirs)
        )
        results[f"f{function}"] = {
            "engine": our_time / our_hits,
            "peer": their_time / their_hits,
            "ratio": our_time * their_hits / (our_hits * their_time),
            "hits": [our_hits, their_hits],
        }
    return results


def _pymoo_points(name: str, genes: int, seed: int, frames: int) -> np.ndarray:
    from pymoo.algorithms.moo.nsga2 import NSGA2
    from pymoo.optimize import minimize
    from pymoo.problems import get_problem

    points: list[np.ndarray] = []
    problem, limit = get_problem(name, n_var=genes), ("n_eval", frames)
    minimize(problem, NSGA2(100), limit, seed=seed, callback=lambda state: points.append(state.off.get("F")))
    return np.vstack(points)[:frames]


def fronts(frames: int = 10_000, seeds: range = SEEDS[:5]) -> dict[str, Any]:
    """The hypervolume of all that each has evaluated, with 1.1 in every objective as the reference point."""
    import moocore

    results = {}
    for suite, function, genes in (("zdt", 1, 30), ("zdt", 2, 30), ("zdt", 3, 30), ("dtlz", 2, 12)):
        ours, theirs = [], []
        for seed in seeds:
            with _run(objective=f"{suite},function={function}", frames=frames, seed=seed) as run:
                ours.append(float(run.log().hypervolume.iloc[-1]))
            points = _pymoo_points(f"{suite}{function}", genes, seed, frames)
            theirs.append(moocore.hypervolume(points, [1.1] * points.shape[1]))
        ratio = float(np.median(ours) / np.median(theirs))
        results[f"{suite}{function}"] = {"engine": ours, "pymoo": theirs, "ratio": ratio}
    return results


def _cpu_seconds(*words: object) -> tuple[float, str]:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    output = subprocess.run([sys.executable, *map(str, words)], check=True, capture_output=True, text=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, output.stdout


def study(seeds: int = 3, frames: int = 100_000) -> dict[str, Any]:
    """Whole processes. The engine's time includes its statistics and figures, which DEAP's side lacks."""
    design = {"functions": [1, 8, 15, 21], "sizes": [2, 4], "genes": 10, "seeds": seeds, "frames": frames}
    with tempfile.TemporaryDirectory() as folder:
        command = (
            *(ROOT / "run_erl.py", "compare", "--seeds", seeds, "--frames", frames, "--jobs", 1),
            *("--objective", *(f"bbob,function={each},genes=10" for each in design["functions"])),
            *("--selection", *(f"tournament,size={each}" for each in design["sizes"])),
            *("--out", Path(folder, "engine")),
        )
        # With every run finished, only the start, the statistics and the figures are left.
        (ours, _), (report_alone, _) = _cpu_seconds(*command), _cpu_seconds(*command)
        errors = -pd.read_csv(Path(folder, "engine", "runs.csv")).test_return
        script = ROOT / "benchmarks" / "peers" / "deap_study.py"
        theirs, printed = _cpu_seconds("-P", script, json.dumps(design | {"folder": folder}))
    their_errors = json.loads(printed)
    return design | {
        "cpu_seconds": {"engine": ours, "report_alone": report_alone, "deap": theirs},
        "ratio": ours / theirs,
        "ratio_without_report": (ours - report_alone) / theirs,
        "median_error": {"engine": float(np.median(errors)), "deap": float(np.median(their_errors))},
    }


def one_plus_one_microseconds(frames: int = 10_000) -> float:
    start = time.process_time()
    with _run(objective="leadingones,genes=200", evolution="plus,mu=1,lambda=1", frames=frames):
        return 1e6 * (time.process_time() - start) / frames


def measure() -> dict[str, Any]:
    return machine.describe() | {
        "theory": theory(),
        "one_plus_one_microseconds": one_plus_one_microseconds(),
        "cma": running_times("cma", _pycma, [1, 8, 10], 10_000),
        "de": running_times("de", _scipy, [1, 2], 20_000),
        "nsga2": fronts(),
        "study": study(),
    }
