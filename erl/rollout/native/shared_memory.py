"""Memory that worker processes open by name.

`multiprocessing.shared_memory` would start a tracking process, and lives in /dev/shm, which is small in
containers.
"""

import mmap
import os
import sys
import tempfile
import uuid

import numpy as np


class SharedMemory:
    def __init__(self, size: int) -> None:
        self._file = None
        if sys.platform == "win32":
            self.name = f"erl-{uuid.uuid4().hex}"
        elif sys.platform == "linux":
            # This file is never written to a disk, and is gone with its processes however they end.
            self._file = open(os.memfd_create("erl-episodes"), "r+b")  # noqa: SIM115
            self.name = f"/proc/{os.getpid()}/fd/{self._file.fileno()}"
        else:
            self._file = tempfile.NamedTemporaryFile(prefix="erl-episodes-")  # noqa: SIM115
            self.name = self._file.name
        if self._file:
            self._file.truncate(size)
        self.bytes = open_shared(self.name, size)

    def close(self) -> None:
        """The memory itself lasts until no array refers to it."""
        if self._file:
            self._file.close()


def open_shared(name: str, size: int) -> np.ndarray:
    if sys.platform == "win32":
        return np.frombuffer(mmap.mmap(-1, size, tagname=name), np.uint8)
    with open(name, "r+b") as file:
        return np.frombuffer(mmap.mmap(file.fileno(), size), np.uint8)
