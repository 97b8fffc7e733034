"""Searching for better settings with Optuna, and testing the best against the default on fresh seeds."""

from typing import TYPE_CHECKING, Any

from rich.console import Console

from erl.errors import require_extra

if TYPE_CHECKING:
    from erl.studies.tuning.running import Tuning


def tune(*, jobs: int | None = None, **settings: Any) -> "Tuning":
    """Run `erl tune` without printing. `settings` has training settings, trials, seeds, ranges and out."""
    require_extra("tune", "Tuning", "optuna")
    from erl.studies.tuning.running import run_tuning  # a study's workers must not pay for Optuna and SciPy

    return run_tuning({}, settings, jobs, Console(quiet=True))
