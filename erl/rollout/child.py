"""A child process that runs one module's `serve(requests, reply)`, and never outlives its parent.

It is a new interpreter, started neither by a fork nor by `multiprocessing`. So it is safe after torch has
started threads, and the user's script is not imported a second time.
"""

import contextlib
import ctypes
import importlib
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NoReturn

SECONDS_TO_STOP = 5
_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
# The user's code may print or read, and a library may print on import, so the pipes are first moved off
# standard input and output.
_BOOTSTRAP = (
    "import os, sys; sys.path[:] = sys.argv[2:]; pipes = os.dup(0), os.dup(1); "
    "os.dup2(os.open(os.devnull, os.O_RDONLY), 0); os.dup2(2, 1); sys.stdout = sys.stderr; "
    "from erl.rollout.child import run; run(sys.argv[1], *pipes)"
)
_PR_SET_PDEATHSIG = 1


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class ChildProcess:
    """The parent's handle on the child, which has its own process group so that Ctrl-C does not reach it."""

    def __init__(self, service: str) -> None:
        path = [*(entry or os.getcwd() for entry in sys.path), Path(__file__).parents[2]]
        self._process = subprocess.Popen(
            [sys.executable, "-c", _BOOTSTRAP, service, *map(str, path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | _ONE_THREAD,
            process_group=None if sys.platform == "win32" else 0,
        )
        assert self._process.stdin and self._process.stdout
        self._requests, self._replies = self._process.stdin, self._process.stdout

    def send(self, request: bytes) -> None:
        with contextlib.suppress(OSError, ValueError):  # `receive` reports a dead child
            _write(self._requests, request)

    def receive(self) -> Any:
        """The next reply. Raises EOFError once the child has ended."""
        return pickle.loads(_read(self._replies))

    def request_stop(self) -> None:
        """Close the pipe of requests, which tells the child to stop. So does the death of this process."""
        with contextlib.suppress(OSError):
            self._requests.close()

    def kill(self) -> None:
        """End the child, and any process that an environment started in it."""
        if sys.platform != "win32" and self._process.returncode is None:
            with contextlib.suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()

    def end(self, patience: float = 0) -> str:
        """Give the child `patience` seconds to exit, then kill it. Returns a description of how it ended."""
        self.request_stop()
        try:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(patience)
        finally:
            self.kill()
            code = self._process.wait()
            self._replies.close()
        if code < 0:
            return f"died from signal {-code} ({signal.strsignal(-code)})"
        return f"exited with code {code}"


def _write(stream: IO[bytes], message: bytes) -> None:
    stream.write(len(message).to_bytes(8) + message)
    stream.flush()


def _read(stream: IO[bytes]) -> bytes:
    with contextlib.suppress(OSError, ValueError):
        size = int.from_bytes(stream.read(8))
        if size and len(message := stream.read(size)) == size:
            return message
    raise EOFError


def run(service: str, requests_pipe: int, replies_pipe: int) -> NoReturn:
    """The child's main function. If it is told to stop while it works on a request, it raises SIGINT."""
    if sys.platform == "linux":
        # This also ends a simulator that hangs without releasing the interpreter's lock.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if sys.platform != "win32":
        # However this process ends, the pipe closes, and the shell ends the simulators that it started.
        cleanup_shell = subprocess.Popen("read _; kill -s KILL 0", shell=True, stdin=subprocess.PIPE)  # noqa: F841
    incoming, replies = os.fdopen(requests_pipe, "rb"), os.fdopen(replies_pipe, "wb")
    inbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    busy = threading.Event()

    def listen() -> None:
        with contextlib.suppress(EOFError):
            while True:
                inbox.put(_read(incoming))
        inbox.put(b"")
        if busy.is_set():
            signal.raise_signal(signal.SIGINT)
        time.sleep(SECONDS_TO_STOP)
        _exit()

    def requests() -> Iterator[bytes]:
        while request := inbox.get():
            busy.set()
            yield request
            busy.clear()

    threading.Thread(target=listen, daemon=True).start()
    with contextlib.suppress(KeyboardInterrupt, BrokenPipeError):
        serve = importlib.import_module(service).serve
        serve(requests(), lambda reply: _write(replies, pickle.dumps(reply, pickle.HIGHEST_PROTOCOL)))
    _exit()


def _exit() -> NoReturn:
    """Exit, and kill any thread or process that an environment left behind."""
    sys.stderr.flush()
    if sys.platform != "win32":
        os.killpg(os.getpid(), signal.SIGKILL)
    os._exit(0)
