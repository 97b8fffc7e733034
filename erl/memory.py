"""Refusing what cannot fit in this machine's memory, before it is allocated."""

import os
from pathlib import Path

from erl.errors import InputError

# The most rows in a batch, times the units that each passes through.
MOST_BATCH_UNITS = 250_000_000


def require_memory(what: str, size: int, remedy: str) -> None:
    if not hasattr(os, "sysconf"):
        return
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    container_limit = Path("/sys/fs/cgroup/memory.max")
    if container_limit.is_file() and (text := container_limit.read_text().strip()).isdecimal():
        memory = min(memory, int(text))
    if size > 0.9 * memory:
        raise InputError(
            f"{what} needs {size / 1e9:,.1f} GB of memory, and this machine has "
            f"{memory / 1e9:,.1f} GB. Lower {remedy}."
        )
