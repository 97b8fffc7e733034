"""Replacing a file so that a crash cannot leave it half written."""

import os
import sys
from contextlib import suppress
from pathlib import Path


def sync(descriptor: int) -> None:
    """Make what was written to an open file outlast a power cut."""
    os.fsync(descriptor)
    if sys.platform == "darwin":
        import fcntl

        # There, fsync leaves the data in the drive's cache. Network file systems offer nothing more.
        with suppress(OSError):
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)


def sync_folder(folder: Path) -> None:
    """Make the renames in `folder` outlast a power cut."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            sync(descriptor)
        finally:
            os.close(descriptor)


def write_atomically(path: Path, data: bytes, synced: bool = True) -> None:
    """After any crash, `path` holds its old contents or all of `data`. A power cut needs `synced`."""
    scratch = path.with_name(path.name + ".partial")
    try:
        with open(scratch, "wb") as file:
            file.write(data)
            if synced:
                file.flush()
                sync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)
