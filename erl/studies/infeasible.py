"""The record of a run that used all its frames and found nothing feasible.

To a study that is a result, the worst there is. As a failure it would be left out, and tried again.
"""

import json
from pathlib import Path

from erl import storage

_FILE = "infeasible.json"


def record_infeasible(run: Path, frames: int, violation: float) -> None:
    storage.write_atomically(
        run / _FILE, json.dumps({"frames": frames, "violation": float(violation)}).encode()
    )


def least_violation(run: Path, frames: int) -> float | None:
    """None unless the run ended so under this limit."""
    try:
        record = json.loads((run / _FILE).read_bytes())
        return float(record["violation"]) if record["frames"] == frames else None
    except (OSError, ValueError, LookupError, TypeError):
        return None
