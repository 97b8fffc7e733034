"""Joining the cluster that the user names. Nothing here may start one."""

import contextlib
import logging
import os
import re
import signal
import socket
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future, wait
from typing import Any

from erl.errors import InputError, RunError, require_extra

_AUTO = "auto"
_HOST_AND_PORT = re.compile(r"(?P<host>[\w.-]+|\[[\da-fA-F:]+\]):(?P<port>\d{1,5})")
_HOW_TO_JOIN = "ray start --address=HOST:PORT --num-cpus=0"


@contextlib.contextmanager
def joined(address: str, patience: float) -> Iterator[None]:
    """Be connected for the block. A connection that the user's script made is used, and left open."""
    # Ray would read this variable itself, and start a cluster if it said `local`.
    target = (os.environ.get("RAY_ADDRESS") or _AUTO) if address == _AUTO else address
    endpoint = None if target == _AUTO else _endpoint(target)
    require_extra("ray", "--ray", "ray")
    import ray

    if ray.is_initialized():
        if address not in (_AUTO, current := ray.get_runtime_context().gcs_address):
            raise InputError(
                f"This process is connected to the Ray cluster at {current}, so it cannot join {address}. "
                "Use ray='auto', or call ray.shutdown() first."
            )
        yield
        return
    if endpoint:
        _await_listener(endpoint, target, patience)
    _connect(ray, target, patience)
    try:
        yield
    finally:
        ray.shutdown()


def connected_ray() -> Any:
    """The `ray` module. Every use goes through here, as Ray starts a cluster when called without one."""
    import ray

    if not ray.is_initialized():
        raise RunError("The connection to the Ray cluster was closed. Call ray.shutdown() after the run.")
    return ray


def _endpoint(address: str) -> tuple[str, int]:
    if "://" in address:
        raise InputError(
            f"{address} is not the HOST:PORT of a Ray head; Ray Client and dashboard addresses do not work. "
            f"Make this machine a node with `{_HOW_TO_JOIN}`, then give --ray that HOST:PORT."
        )
    match = _HOST_AND_PORT.fullmatch(address)
    if not match or not 0 < int(match["port"]) < 2**16:
        raise InputError(
            f"{address!r} is not the address of a Ray cluster. --ray joins a running cluster and never "
            "starts one: give its head's HOST:PORT, or auto. For this machine's cores, use --workers."
        )
    return match["host"].strip("[]"), int(match["port"])


def _await_listener(endpoint: tuple[str, int], address: str, patience: float) -> None:
    """Ray's own attempts go on for minutes, and do not say why they fail."""
    deadline = time.monotonic() + patience
    while True:
        try:
            socket.create_connection(endpoint, timeout=max(deadline - time.monotonic(), 1)).close()
            return
        except (OSError, UnicodeError) as error:
            if time.monotonic() >= deadline or isinstance(error, socket.gaierror | UnicodeError):
                raise RunError(
                    f"Cannot reach a Ray cluster at {address}: {error}. Check the address, and that the head "
                    "is running. --ray-wait sets how long to try."
                ) from None
        time.sleep(0.25)


def _connect(ray: Any, address: str, patience: float) -> None:
    outcome: Future[None] = Future()

    def attempt() -> None:
        try:
            ray.init(address=address, logging_level=logging.ERROR)
            outcome.set_result(None)
        except Exception as error:
            outcome.set_exception(error)

    # `ray.init` has no time limit, so it runs on a thread that can be left behind.
    threading.Thread(target=attempt, daemon=True).start()
    if not wait([outcome], patience).done:
        reason = f"no answer within {patience:g} s (--ray-wait)"
    elif error := outcome.exception():
        reason = " ".join(f"{error} {error.__cause__ or ''}".split()).rstrip(".")
    else:
        # Ray's native code has taken SIGTERM, which must go on stopping a run at a checkpoint.
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, signal.getsignal(signal.SIGTERM) or signal.SIG_DFL)
        return
    raise RunError(
        f"Cannot join the Ray cluster at {address}: {reason}. Check that this is the head's address, and "
        f"that this machine has the cluster's token and is one of its nodes (`{_HOW_TO_JOIN}` makes it one)."
    )
