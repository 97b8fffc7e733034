"""What a second core gives a run on a task in C. The wall times mean something only on an idle machine."""

import os
import shutil
import statistics
import tempfile
import time
import timeit
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest import mock

import erl
from benchmarks.c_environments import EXAMPLES, random_generation
from benchmarks.peers import machine
from benchmarks.scoring import REPORT_SEEDS
from erl.envs.task import open_task
from erl.rollout.jobs import TRAIN
from erl.rollout.local import LocalRunner
from erl.rollout.native.library import NativeTask
from erl.rollout.native.runner import open_native_runner

# The probes of a user's file are left out, since their number grows only with the logarithm of the frames.
_SHARED = {"learners": "none", "population": 64, "seed": REPORT_SEEDS[0], "recheck_play": False}
_QUADROTOR = {"env": str(EXAMPLES / "quadrotor.c"), "evolution": "es,linear=true", "fitness_episodes": 4}
CASES: dict[str, dict[str, Any]] = {
    "erl/CartPole-v1": {"env": "erl/CartPole-v1", "frames": 2_000_000},
    "erl/Acrobot-v1": {"env": "erl/Acrobot-v1", "frames": 700_000},
    "erl/Pendulum-v1": {"env": "erl/Pendulum-v1", "frames": 1_000_000},
    "erl/CartPole-v1, 8 episodes": {"env": "erl/CartPole-v1", "fitness_episodes": 8, "frames": 4_000_000},
    "quadrotor.c": _QUADROTOR | {"frames": 3_000_000},
}
_REPEATS = 2


@contextmanager
def _on_cores(count: int) -> Iterator[None]:
    """Threads and processes that start meanwhile inherit the limit."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[:count])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def _train(settings: dict[str, Any], workers: int, clock: Any) -> tuple[list[Any], bytes]:
    """The clock at each generation but the last, which has the final evaluation, and what the run wrote."""
    folder, times = Path(tempfile.mkdtemp()), []
    config = erl.Config(**_SHARED | settings, workers=workers, out=folder)
    erl.train(config, on_generation=lambda row: times.append(clock()))
    written = b"".join((folder / name).read_bytes() for name in ("population.csv", "policy.safetensors"))
    shutil.rmtree(folder)
    return times[:-1], written


def parallel_share(settings: dict[str, Any]) -> float:
    """Of the generations' CPU time, the share that the episodes take in C. Only that can be spread."""
    play, in_c = NativeTask.play, 0.0

    def timed_play(*arguments: Any) -> int:
        nonlocal in_c
        before = time.process_time()
        steps = play(*arguments)
        in_c += time.process_time() - before
        return steps

    with mock.patch.object(NativeTask, "play", timed_play):
        (first, *_, last), _ = _train(settings, 0, lambda: (in_c, time.process_time()))
    return (last[0] - first[0]) / (last[1] - first[1])


def whole_run(settings: dict[str, Any]) -> dict[str, Any]:
    """Seconds from the end of the first generation, with a worker for each core."""
    share, seconds, written = parallel_share(settings), {1: [], 2: []}, set()
    for cores in (1, 2) * _REPEATS:
        with _on_cores(cores):
            times, files = _train(settings, cores, time.perf_counter)
        seconds[cores].append(times[-1] - times[0])
        written.add(files)
    one, two = min(seconds[1]), min(seconds[2])
    measured = {"one": one, "two": two, "ratio": one / two, "same_bytes": len(written) == 1}
    return measured | {"parallel_share": share, "highest_possible_ratio": 1 / (1 - share / 2)}


def runner_alone(is_built_in: bool) -> dict[str, float]:
    """Frames per second on Pendulum, without breeding or logs. As a user's file, it plays in processes."""
    task = replace(open_task("erl/Pendulum-v1", {}), is_standard=is_built_in)
    jobs, rates = random_generation(task), {}
    for cores in (1, 2):
        with (
            _on_cores(cores),
            closing(open_native_runner({TRAIN: task}, cores, 600, lambda: LocalRunner({}))) as runner,
        ):
            seconds = timeit.repeat(lambda runner=runner: runner.start(jobs)(), number=1, repeat=200)
        rates[cores] = len(jobs) * task.step_cap / statistics.median(seconds)
    return {"one": rates[1], "two": rates[2], "ratio": rates[2] / rates[1]}


def measure() -> dict[str, Any]:
    if len(os.sched_getaffinity(0)) < 2:
        raise SystemExit("This benchmark needs two cores.")
    return machine.describe() | {
        "load_before": os.getloadavg()[0],
        "whole_runs": {name: whole_run(settings) for name, settings in CASES.items()},
        "runner_alone": {"threads": runner_alone(True), "processes": runner_alone(False)},
    }
