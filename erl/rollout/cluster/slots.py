"""A pool of Ray actors, called slots, that take work from one queue and are replaced when they are lost.

A replacement may wait long for a CPU, so work is not assigned in advance: whichever slot is free takes it.
"""

import contextlib
import logging
import math
import queue
import threading
import time
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from typing import Any

from erl.errors import RunError
from erl.rollout.cluster.code_bundle import CodeBundle
from erl.rollout.cluster.connection import connected_ray, joined
from erl.rollout.cluster.node import PermanentFailure, SlotActor
from erl.rollout.jobs import ATTEMPTS
from erl.version import installed_versions

_POLL_SECONDS = 0.2
_CLOSING_SECONDS = 5
_STRAGGLER_SECONDS = 20
_log = logging.getLogger("erl")


class SlotLost(Exception):
    """A slot's process or node died, or it ran out of time. Its work may be given to another."""


class SlotTimedOut(SlotLost):
    pass


class _Closed(Exception):
    pass


@dataclass(frozen=True)
class SlotResources:
    """What one slot reserves."""

    cpus: int = 1
    gpus: int = 0

    def slots_in(self, resources: dict[str, float]) -> int:
        """How many slots these resources hold."""
        wanted = {"CPU": self.cpus, "GPU": self.gpus}
        return int(min(resources.get(name, 0) // amount for name, amount in wanted.items() if amount))

    def __str__(self) -> str:
        return f"{self.cpus} CPU{'s' * (self.cpus > 1)}" + (f" and {self.gpus} GPU" if self.gpus else "")


class Slot:
    def __init__(self, needs: SlotResources, closing: threading.Event) -> None:
        self._closing, self.node = closing, ""
        self.versions: dict[str, str] = {}
        self.uses_torch = False
        self._actor = (
            connected_ray().remote(SlotActor).options(num_cpus=needs.cpus, num_gpus=needs.gpus).remote()
        )

    def call(self, method: str, *arguments: Any, timeout: float = math.inf) -> Any:
        """Call a method of the service. Object references among the arguments arrive as their values."""
        reply, self.uses_torch = self.ask("call", method, *arguments, timeout=timeout)
        if isinstance(reply, PermanentFailure):
            raise RunError(reply.message)
        return reply

    def ask(self, method: str, *arguments: Any, timeout: float = math.inf) -> Any:
        """Call a method of the `SlotActor` itself."""
        ray, deadline = connected_ray(), time.monotonic() + timeout
        reply = getattr(self._actor, method).remote(*arguments)
        while not self._closing.is_set():
            try:
                return connected_ray().get(reply, timeout=_POLL_SECONDS)
            except ray.exceptions.GetTimeoutError:
                if time.monotonic() > deadline:
                    raise SlotTimedOut(f"its slot on {self.node} did not answer in time") from None
            except ray.exceptions.RayError as error:
                if getattr(error, "actor_init_failed", False) or isinstance(error, ImportError):
                    raise RunError(
                        f"A node of the Ray cluster cannot load erl-engine ({_last_error(error)}). "
                        "Install it and its dependencies on every node."
                    ) from None
                raise SlotLost(f"its slot on {self.node or 'a node'} died ({type(error).__name__})") from None
        raise _Closed

    def stop(self, gracefully: bool) -> None:
        with contextlib.suppress(RunError):
            if gracefully:  # lets the environments close, and removes the scratch folder
                connected_ray().wait([self._actor.close.remote()], timeout=_CLOSING_SECONDS)
            connected_ray().kill(self._actor)


def _last_error(error: Exception) -> str:
    lines = str(error).strip().splitlines()
    return next((line for line in reversed(lines) if "Error" in line), lines[-1]).strip()


@dataclass(frozen=True)
class _Request:
    work: Callable[[Slot], Any]
    result: Future[Any]
    is_retry: bool


class Slots:
    """`count` slots that each run the service in `bundle`. Each has a thread here, so no call blocks."""

    def __init__(self, bundle: CodeBundle, count: int, needs: SlotResources, patience: float) -> None:
        self._bundle, self._needs, self._patience = connected_ray().put(bundle), needs, patience
        self._versions, self._warnings = installed_versions(), set[str]()
        self._requests: queue.SimpleQueue[_Request] = queue.SimpleQueue()
        self._closing, self._lock = threading.Event(), threading.Lock()
        self._failure: Future[None] = Future()
        self._last_ready = time.monotonic()
        self.ready = 0
        self._threads = [threading.Thread(target=self._keep_slot_running, daemon=True) for _ in range(count)]
        for thread in self._threads:
            thread.start()

    def await_ready(self, expected: int) -> None:
        """Wait for that many slots, so that a node that cannot work is found before any work begins."""
        # Another job may have taken a CPU that looked free, so the wait ends when slots stop arriving.
        longest_gap = min(self._patience, _STRAGGLER_SECONDS)
        while not self.ready or (self.ready < expected and time.monotonic() - self._last_ready < longest_gap):
            self.finished([])
        if self.ready < len(self._threads):
            self._warn(f"Starting with {self.ready} of {len(self._threads)} Ray slots; more may join later.")

    def submit(self, work: Callable[[Slot], Any], is_retry: bool = False) -> Future[Any]:
        """The future fails with `SlotLost` if the slot is lost. That slot's work is then discarded."""
        request = _Request(work, Future(), is_retry)
        self._requests.put(request)
        return request.result

    def finished(self, futures: Collection[Future[Any]]) -> set[Future[Any]]:
        """The futures that finish within a short wait. Raises if the pool cannot go on."""
        done = wait([*futures, self._failure], _POLL_SECONDS, FIRST_COMPLETED).done
        if self._failure.done():
            self._failure.result()
        if not done and not self.ready and time.monotonic() - self._last_ready > self._patience:
            ray = connected_ray()
            free, total = (
                each.get("CPU", 0) for each in (ray.available_resources(), ray.cluster_resources())
            )
            raise RunError(
                f"The Ray cluster gave no slot within {self._patience:g} s. A slot needs {self._needs} on "
                f"one node, and {free:g} of the cluster's {total:g} CPUs are free. Add nodes or stop other "
                "jobs; if nodes or simulators are slow to start, raise --ray-wait."
            )
        return done

    def _keep_slot_running(self) -> None:
        failed_starts = 0
        try:
            while not self._closing.is_set():
                slot, opened, lost = Slot(self._needs, self._closing), False, False
                try:
                    self._open(slot)
                    opened, failed_starts = True, 0
                    self._serve(slot)
                except SlotLost as error:
                    lost, failed_starts = True, failed_starts + (not opened)
                    if failed_starts == ATTEMPTS:
                        raise RunError(
                            f"Loading the environment failed {ATTEMPTS} times: {error}. Try it on that node."
                        ) from None
                    self._warn(f"Work is being repeated, because {error}.")
                finally:
                    slot.stop(gracefully=bool(slot.node) and not lost)
        except _Closed:
            pass
        except Exception as error:
            with self._lock:
                if not self._failure.done():
                    self._failure.set_exception(error)

    def _open(self, slot: Slot) -> None:
        slot.node, slot.versions = slot.ask("identify")
        self._compare_versions(slot)
        if failure := slot.ask("open", self._bundle):
            raise RunError(f"The Ray node {slot.node} cannot load the environment: {failure.message}")

    def _compare_versions(self, slot: Slot) -> None:
        """Most episodes need no torch, so its version counts only once the slot has used it."""
        for package, version in self._versions.items():
            if (found := slot.versions.get(package, version)) == version:
                continue
            difference = f"The Ray node {slot.node} has {package} {found}, not {version}"
            if package == "erl-engine":
                raise RunError(f"{difference}. Install the same version on every node.")
            if package != "torch" or slot.uses_torch:
                self._warn(f"{difference}, so results may differ from a local run's.")

    def _serve(self, slot: Slot) -> None:
        self._count(+1)
        try:
            while not self._closing.is_set():
                with contextlib.suppress(queue.Empty):
                    self._execute(self._requests.get(timeout=_POLL_SECONDS), slot)
        finally:
            self._count(-1)

    def _execute(self, request: _Request, slot: Slot) -> None:
        if request.is_retry:
            # A lost node's idle slots look alive until they are called, and must not use up the attempts.
            try:
                slot.ask("identify", timeout=self._patience)
            except SlotLost:
                self._requests.put(request)
                raise
        try:
            result = request.work(slot)
            self._compare_versions(slot)
            request.result.set_result(result)
        except Exception as error:
            request.result.set_exception(error)
            if isinstance(error, SlotLost):
                raise

    def _count(self, change: int) -> None:
        with self._lock:
            self._last_ready = time.monotonic()
            self.ready += change

    def _warn(self, message: str) -> None:
        with self._lock:
            if message not in self._warnings:
                self._warnings.add(message)
                _log.warning("%s", message)

    def close(self) -> None:
        self._closing.set()
        for thread in self._threads:
            thread.join()


@contextlib.contextmanager
def open_slots(
    address: str,
    bundle: CodeBundle,
    needs: SlotResources,
    *,
    count: int | None,
    most_useful: int,
    patience: float,
) -> Iterator[Slots]:
    """Join the cluster and hold `count` slots: by default as many as are free, up to `most_useful`."""
    with joined(address, patience):
        ray = connected_ray()
        free, total = needs.slots_in(ray.available_resources()), needs.slots_in(ray.cluster_resources())
        # A full cluster may free some CPUs, and an empty one may grow.
        count = count or min(free or total or most_useful, most_useful)
        with contextlib.closing(Slots(bundle, count, needs, patience)) as slots:
            slots.await_ready(min(count, free))
            yield slots
