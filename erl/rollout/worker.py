"""A rollout process. It reads tasks, then batches of jobs, from its parent and writes back episodes.

It is started as a module, not through `multiprocessing`, so the user's script is never run again.
"""

import ctypes
import os
import pickle
import queue
import signal
import sys
import threading
import traceback
from typing import IO

from erl.errors import RunError
from erl.rollout.lockstep import LocalRunner
from erl.user_code import import_source

_PR_SET_PDEATHSIG = 1


def send(stream: IO[bytes], message: bytes) -> None:
    stream.write(len(message).to_bytes(8) + message)
    stream.flush()


def receive(stream: IO[bytes]) -> bytes:
    size = int.from_bytes(stream.read(8))
    message = stream.read(size)
    if not size or len(message) < size:
        raise EOFError
    return message


def _listen(stream: IO[bytes], inbox: "queue.SimpleQueue[bytes]") -> None:
    """The pipe closes however the parent ends, and this process must not outlive it."""
    try:
        while True:
            if (message := receive(stream)) == b"stop":
                break
            inbox.put(message)
        inbox.put(b"")
        stream.read()
    finally:
        _end()


def _end() -> None:
    """Leave, with any process that an environment started: the parent made this one their group's leader."""
    if sys.platform != "win32" and os.getpgrp() == os.getpid():
        os.killpg(os.getpid(), signal.SIGKILL)
    os._exit(0)


def _runner_for(greeting: bytes) -> LocalRunner:
    """The user's files come as the parent read them, since they may have been edited by now."""
    code, tasks = pickle.loads(greeting)
    for path, source in code:
        import_source(path, source)
    return LocalRunner(pickle.loads(tasks))


def main() -> None:
    if sys.platform == "linux":
        # This also ends a simulator that hangs without releasing the interpreter's lock.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if sys.platform != "win32":
        os.nice(5)  # the parent's updates are the longer path
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)  # the parent decides when to stop
    # The pipes move aside, so that an environment may print.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    inbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests, inbox), daemon=True).start()

    greeting, runner = inbox.get(), None
    while message := inbox.get():
        reply: object
        try:
            runner = runner or _runner_for(greeting)
            reply = runner.play(pickle.loads(message))
        except RunError as error:
            reply = RunError(str(error))
        except Exception:
            reply = RunError(
                f"A worker failed; --workers 0 plays without one.\n{traceback.format_exc().rstrip()}"
            )
        send(replies, pickle.dumps(reply, pickle.HIGHEST_PROTOCOL))
    if runner:
        runner.close()
    sys.stdout.flush()
    _end()


if __name__ == "__main__":
    main()
