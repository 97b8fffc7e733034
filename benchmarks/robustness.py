"""What checkpoints cost with a full buffer, and whether a long run stays flat. Linux only: it reads /proc."""

import multiprocessing
import os
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

import erl
from erl.hybrid.build.engine import assemble
from erl.hybrid.loop import HybridLoop
from erl.runs.folder import RunFolder
from erl.runs.session import Session
from erl.runs.stopping import Stopper
from erl.settings.stored import stored_settings

BUFFER_STEPS, SECONDS = 1_000_000, 90
USUAL_FRAMES = 30_000


class _TimedSession(Session):
    saves: list[float]

    def _save(self, held_row: Any = None) -> None:
        start = time.perf_counter()
        super()._save(held_row)
        self.saves.append(time.perf_counter() - start)


def _checkpoint_cost() -> dict[str, Any]:
    """HalfCheetah with the default settings. Random steps fill the buffer and are saved before the timing."""
    config = erl.Config(env="HalfCheetah-v5", frames=10**9, buffer_size=BUFFER_STEPS, workers=0)
    engine, rng = assemble(config), np.random.default_rng(0)
    assert engine.portfolio
    replay, settings = engine.portfolio.replay, stored_settings(engine.config)
    while len(replay) < BUFFER_STEPS:
        observations = rng.normal(size=(1001, replay.observation_size))
        replay.add(
            observations, rng.uniform(-1, 1, (1000, replay.action_size)), rng.normal(size=1000), False, -1
        )
    with tempfile.TemporaryDirectory() as path:
        loop, stopper = HybridLoop(engine), Stopper(SECONDS)
        session = _TimedSession(loop, RunFolder(Path(path)), settings)
        session.saves = []
        session.rewind()
        session._save()
        start, cpu_start = time.perf_counter(), time.process_time()
        with loop.opened(Path(path), stopper, None):
            session.run(stopper, None)
        seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
        resumed, start = (
            Session(HybridLoop(assemble(config)), RunFolder(Path(path)), settings),
            time.process_time(),
        )
        resumed.load()
        load_seconds = time.process_time() - start
        size = sum(file.stat().st_size for file in Path(path, "checkpoints").iterdir())
    whole_buffer, *saves = session.saves
    return {
        "env": config.env,
        "seconds": seconds,
        "cpu_seconds": cpu_seconds,
        "frames": engine.budget.frames,
        "generations": engine.counters.generation,
        "checkpoint_seconds": saves,
        "share": sum(saves) / seconds,
        "whole_buffer_write_seconds": whole_buffer,
        "load_cpu_seconds": load_seconds,
        "megabytes_on_disk": size / 1e6,
    }


def _usage() -> dict[str, float]:
    """Of this process and its workers together."""
    lists = Path("/proc/self/task").glob("*/children")
    folders = [
        Path("/proc", pid) for pid in ["self", *(pid for each in lists for pid in each.read_text().split())]
    ]
    stats = [(folder / "stat").read_text().rpartition(")")[2].split() for folder in folders]
    return {
        "megabytes": sum(int(stat[21]) for stat in stats) * os.sysconf("SC_PAGE_SIZE") / 1e6,
        "open_files": sum(len(os.listdir(folder / "fd")) for folder in folders),
        "cpu_seconds": sum(int(stat[11]) + int(stat[12]) for stat in stats) / os.sysconf("SC_CLK_TCK"),
    }


def _yardstick() -> float:
    """CPU seconds of a fixed piece of work, which show how the machine's own speed drifts."""
    start, values = time.process_time(), np.ones((64, 64), np.float32)
    for _ in range(1000):
        np.tanh(values @ values)
    return time.process_time() - start


def _long_run() -> dict[str, Any]:
    """The fixed split makes every generation the same work, so a change in its time is a leak."""
    samples: list[dict[str, float]] = []
    settings = {"env": "Pendulum-v1", "frames": 10 * USUAL_FRAMES, "buffer_size": 20_000, "split": "fixed"}
    settings |= {"updates_per_frame": 0.1, "eval_every": USUAL_FRAMES // 2, "workers": 2}
    with tempfile.TemporaryDirectory() as path:

        def sample(row: dict[str, Any]) -> None:
            size = sum(file.stat().st_size for file in Path(path, "checkpoints").glob("*.safetensors"))
            more = {"frames": row["frames"], "checkpoint_megabytes": size / 1e6, "yardstick": _yardstick()}
            samples.append(_usage() | more)

        erl.train(erl.Config(out=path, **settings), on_generation=sample)
    tenths = []
    for stop in range(USUAL_FRAMES, 11 * USUAL_FRAMES, USUAL_FRAMES):
        part = [each for each in samples if stop - USUAL_FRAMES < each["frames"] <= stop]
        peaks = {
            name: max(each[name] for each in part)
            for name in ("megabytes", "open_files", "checkpoint_megabytes")
        }
        yardstick = statistics.median(each["yardstick"] for each in part)
        pace = statistics.median(np.diff([each["cpu_seconds"] for each in part]).tolist()) - yardstick
        peaks["yardstick_seconds"] = round(yardstick, 4)
        tenths.append({"frames": stop, **peaks, "cpu_seconds_per_generation": round(pace, 3)})
    return {"settings": settings, "generations": len(samples), "tenths": tenths}


def measure() -> dict[str, Any]:
    """Each part has a new process, so that nothing else is counted in its memory."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        results = {
            "checkpoints": pool.submit(_checkpoint_cost).result(),
            "long_run": pool.submit(_long_run).result(),
        }
    return results | {"load_average": os.getloadavg()[0]}
