"""Many runs, compared: variants x environments x seeds. Tuning is built on the same runs."""

from erl.studies.running import compare
from erl.studies.tuning import tune

__all__ = ["compare", "tune"]
