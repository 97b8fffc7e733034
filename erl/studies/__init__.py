"""Many runs, compared: variants x environments x seeds."""

from erl.studies.running import compare

__all__ = ["compare"]
