"""probes.csv. Unlike the other logs it is never rewound, since a resumed run takes some steps again."""

import contextlib
from collections import Counter
from pathlib import Path

from trackers.files import write_atomically
from trackers.reading import LogError, read_rows

PROBES_FILE = "probes.csv"
_HEADER = ["generation", "frames", "probe", "steps"]


def move_to_file(steps: Counter[str], folder: Path, generation: int, frames: int) -> None:
    """The counts stay for a later call if a spreadsheet has locked the file, or has left it unreadable."""
    path = folder / PROBES_FILE
    if not steps and path.exists():
        return
    with contextlib.suppress(PermissionError, LogError):
        rows = read_rows(path) if path.exists() else [_HEADER]
        rows += [[str(generation), str(frames), probe, str(count)] for probe, count in steps.items()]
        write_atomically(path, "".join(",".join(row) + "\n" for row in rows).encode())
        steps.clear()
