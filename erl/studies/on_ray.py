"""Executes whole runs on a Ray cluster, and keeps a copy of each run's folder on this machine.

The copy follows the run's checkpoints, so a run whose node is lost goes on from one of them elsewhere.
"""

import math
import queue
import shutil
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium

from erl.demonstrations.sources import files_of, with_full_path
from erl.envs.making import EnvSource
from erl.errors import InputError, RunError
from erl.hybrid.build.learners import moved_learners
from erl.policies.policy import policy_file
from erl.rollout.cluster.code_bundle import MAX_BYTES, pack
from erl.rollout.cluster.slots import ATTEMPTS, Slot, SlotLost, SlotResources, Slots, open_slots
from erl.runs.folder import RunFolder
from erl.settings.config import AUTO, Config
from erl.settings.specs import parse_spec
from erl.settings.stored import data_file, map_files
from erl.studies.execution import Event, Failed, Finished, Progressed, complete_run, on_machine
from erl.studies.folder_sync import Changes, File, Listing
from erl.studies.local import checked_jobs, registered_ids

_SECONDS_BETWEEN_REPORTS = 0.5
# Logs are copied whole, so a copy at every checkpoint would cost long runs too much.
_SECONDS_BETWEEN_COPIES = 30


class OnRay:
    """An `Executor` that keeps `jobs` runs going at a time; by default, as many as the free CPUs allow."""

    def __init__(self, jobs: int | None = None) -> None:
        self._jobs = checked_jobs(jobs)

    def __call__(self, configs: Sequence[Config], report: Callable[[int, Event], None]) -> None:
        portable = [_portable(config) for config in configs]
        registered = {name: spec for config in configs for name, spec in registered_ids(config).items()}
        files = [*{policy_file(config.init_policy) for config in portable if config.init_policy}]
        # Larger data must be on every node already.
        data = {data_file(config.objective) for config in portable}
        data |= {file for config in portable for file in files_of(config.demonstrations)}
        files += [file for file in data if file and file.stat().st_size <= MAX_BYTES // 2]
        bundle = pack(partial(_Runs, portable, registered), files)
        needs = SlotResources(
            cpus=max(
                max(config.data_parallel, int(config.workers) if config.env else 0) for config in portable
            ),
            gpus=max(
                config.data_parallel if config.device == "cuda" else int(_uses_gpu(config))
                for config in configs
            ),
        )
        address, patience, runs = configs[0].ray, configs[0].ray_wait, len(configs)
        count = self._jobs and min(self._jobs, runs)
        with open_slots(address, bundle, needs, count=count, most_useful=runs, patience=patience) as slots:
            _run_all(slots, configs, report)


def _has_learner_on_gpu(config: Config) -> bool:
    specs = (parse_spec(each) for each in config.learners if isinstance(each, str))
    return any(str(spec.options.get("device")).startswith("cuda") for spec in specs)


def _uses_gpu(config: Config) -> bool:
    return _has_learner_on_gpu(config) or any(
        each.startswith("cuda") for each in (config.device, config.acting_device)
    )


def _portable(config: Config) -> Config:
    """The config as a slot runs it: with its files' full paths, and only the CPUs that it reserves."""
    changes: dict[str, Any] = {"ray": "", "workers": 0 if config.workers == AUTO else config.workers}
    # Ray shows a slot only the GPUs that it reserved.
    changes |= {
        name: "cuda" for name in ("device", "acting_device") if getattr(config, name).startswith("cuda")
    }
    if _has_learner_on_gpu(config):
        changes["learners"] = moved_learners(config, "cuda")
    if config.init_policy:
        changes["init_policy"] = Path(config.init_policy).resolve()
    return on_machine(with_full_path(map_files(config, Path.resolve)), **changes)


def _run_all(slots: Slots, configs: Sequence[Config], report: Callable[[int, Event], None]) -> None:
    progress: queue.SimpleQueue[tuple[int, Event]] = queue.SimpleQueue()
    work = [partial(_follow, index, config, progress.put) for index, config in enumerate(configs)]
    pending, losses = {slots.submit(each): index for index, each in enumerate(work)}, [0] * len(configs)
    while pending:
        finished = slots.finished(pending)
        while not progress.empty():
            report(*progress.get())
        for future in finished:
            index = pending.pop(future)
            try:
                ending = future.result()
            except (InputError, RunError) as error:
                ending = Failed(str(error))
            except SlotLost as lost:
                losses[index] += 1
                if losses[index] < ATTEMPTS:
                    pending[slots.submit(work[index], is_retry=True)] = index
                    continue
                ending = Failed(f"It was lost {ATTEMPTS} times: {lost}. If memory ran out, use fewer --jobs.")
            report(index, ending)


def _follow(index: int, config: Config, report: Callable[[tuple[int, Event]], None], slot: Slot) -> Event:
    """Hand the slot what the run's folder holds so far, then copy back what the run adds."""
    assert config.out is not None
    with RunFolder(config.out).locked():
        slot.call("clear")
        for change in Changes(config.out, known=False).take():
            slot.call("receive", change)
        slot.call("begin", index)
        while not isinstance(next_message := slot.call("next_message"), Finished | Failed):
            if isinstance(next_message, Progressed):
                report((index, next_message))
            elif next_message is not None:
                next_message.apply(config.out)
    return next_message


class _Runs:
    """The service in each slot. A run has its own thread, so that the slot can answer meanwhile."""

    def __init__(self, configs: Sequence[Config], registered: dict[str, Any], scratch: Path) -> None:
        gymnasium.registry.update(registered)
        # A package that this node lacks stops the study now, instead of failing its runs one by one.
        for config in {repr(config.env): config for config in configs if config.env}.values():
            EnvSource(config.env, config.env_kwargs).resolve_and_make()[1].close()
        self._configs, self._folder = configs, scratch / "run"
        self._outbox: queue.Queue[Event | File | Listing] = queue.Queue(maxsize=2)
        self._thread: threading.Thread | None = None
        self._abandoned = threading.Event()

    def clear(self) -> None:
        """Forget the last run, and stop it if nobody waited for its end."""
        self._abandoned.set()
        while self._thread and (self._thread.is_alive() or not self._outbox.empty()):
            self.next_message(0.01)
        self._abandoned.clear()
        shutil.rmtree(self._folder, ignore_errors=True)

    def receive(self, change: File | Listing) -> None:
        change.apply(self._folder)

    def begin(self, index: int) -> None:
        config = self._configs[index].replace(out=self._folder)
        self._thread = threading.Thread(target=self._run, args=(config,), daemon=True)
        self._thread.start()

    def next_message(self, seconds: float = 1) -> Event | File | Listing | None:
        try:
            return self._outbox.get(timeout=seconds)
        except queue.Empty:
            return None

    def _run(self, config: Config) -> None:
        changes, reported, copied = Changes(self._folder, known=True), -math.inf, -math.inf

        def relay(event: Event) -> None:
            nonlocal reported, copied
            if self._abandoned.is_set():
                raise SystemExit
            is_last, now = not isinstance(event, Progressed), time.monotonic()
            # Between generations nothing writes to the folder, so the copy is consistent.
            if is_last or (now - copied > _SECONDS_BETWEEN_COPIES and changes.has_checkpoint()):
                for change in changes.take():
                    self._outbox.put(change)
                copied = time.monotonic()
            if is_last or now - reported > _SECONDS_BETWEEN_REPORTS:
                self._outbox.put(event)
                reported = now

        try:
            complete_run(config, relay)
        except Exception as error:
            self._outbox.put(Failed(f"Its folder could not be copied from the node: {error!r}."))

    def close(self) -> None:
        self._abandoned.set()
