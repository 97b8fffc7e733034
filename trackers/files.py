"""Replacing a file so that a crash cannot tear it."""

import os
from pathlib import Path


def write_atomically(path: Path, data: bytes, synced: bool = True) -> None:
    """After any crash, `path` holds its old contents or all of `data`. A power cut needs `synced`."""
    scratch = path.with_name(path.name + ".partial")
    try:
        with open(scratch, "wb") as file:
            file.write(data)
            if synced:
                file.flush()
                os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)
