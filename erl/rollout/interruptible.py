"""Wraps a runner, so that progress, Ctrl-C and the time limit work during a long episode.

If a stop cannot wait for the generation to end, the generation is abandoned. On a slow simulator its finished
episodes are saved in a file. An episode is a pure function of its job, so the resumed run can reuse them.
"""

import hashlib
import math
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from erl import storage
from erl.rollout.jobs import TRAIN, Episode, Job, Monitor, Runner, episode_from_tree, episode_tree

# Progress is reported step by step once a generation has taken this long.
_QUIET_SECONDS = 5


class EpisodesInterrupted(BaseException):
    """It is not an Exception, so that no handler mistakes it for a failure of the environment."""


class InterruptibleRunner:
    """It is both a runner and the monitor of the runner that it wraps.

    Once `should_stop()` has been true for `patience` seconds, it raises `EpisodesInterrupted`. Finished
    episodes are saved only if there is a `file`. `on_steps` gets the generation's training steps and
    evaluation steps.
    """

    def __init__(
        self,
        runner: Runner,
        should_stop: Callable[[], bool],
        patience: float,
        file: Path | None,
        on_steps: Callable[[int, int], None] | None,
    ) -> None:
        self._should_stop, self._file, self._on_steps = should_stop, file, on_steps
        self._patience, self._deadline, self._began = patience, math.inf, time.monotonic()
        self._lock, self._steps = threading.Lock(), [0, 0]
        self._played: dict[str, Episode] = {}
        self._stored = _read(file) if file else {}
        self.monitor: Monitor | None = None
        self.set_runner(runner)

    def set_runner(self, runner: Runner) -> None:
        self._runner, runner.monitor = runner, self

    def start(self, jobs: Sequence[Job]) -> Callable[[], list[Episode]]:
        if not self._stored:
            return self._runner.start(jobs)
        known = [self._stored.get(_key(job)) for job in jobs]
        waiting = self._runner.start(
            [job for job, episode in zip(jobs, known, strict=True) if episode is None]
        )
        for job, episode in zip(jobs, known, strict=True):
            if episode:
                self.count(job, episode.length)

        def collect() -> list[Episode]:
            played = iter(waiting())
            return [episode or next(played) for episode in known]

        return collect

    def count(self, job: Job, steps: int) -> None:
        with self._lock:
            self._steps[job.stream != TRAIN] += steps

    def finish(self, job: Job, episode: Episode) -> None:
        if self._file and not episode.fault:  # the environment may be fixed before the run goes on
            with self._lock:
                self._played[_key(job)] = episode

    def check(self) -> None:
        now = time.monotonic()
        if self._on_steps and (self._file or now > self._began + _QUIET_SECONDS):
            self._on_steps(*self._steps)
        if self._should_stop():
            self._deadline = min(self._deadline, now + self._patience)
            if now >= self._deadline:
                raise EpisodesInterrupted

    def next_generation(self, is_checkpointed: bool) -> None:
        self._steps, self._began = [0, 0], time.monotonic()
        if self._file and is_checkpointed:
            self._played, self._stored = {}, {}
            self._file.unlink(missing_ok=True)

    def save(self) -> None:
        if not self._file:
            return
        with self._lock:
            episodes = self._stored | self._played
        storage.save(self._file, "episodes", {key: episode_tree(each) for key, each in episodes.items()})

    def close(self) -> None:
        self._runner.close()


def _read(file: Path) -> dict[str, Episode]:
    try:
        trees = storage.load(file, "episodes")
    except storage.DamagedFile:
        return {}  # they are played again
    return {key: episode_from_tree(tree) for key, tree in trees.items()}


def _key(job: Job) -> str:
    actor = job.actor
    parts: list[Any] = [
        job.task,
        job.stream,
        job.seed,
        job.noise_seed,
        job.step_cap,
        job.record,
        actor.weights,
    ]
    parts += [*vars(actor.scaling).values(), *(vars(actor.exploration).values() if actor.exploration else ())]
    parts += ["search"] * bool(actor.planner)
    digest = hashlib.blake2b(digest_size=16)
    for part in parts:
        digest.update(part.tobytes() if isinstance(part, np.ndarray) else f"{part!r},".encode())
    return digest.hexdigest()
