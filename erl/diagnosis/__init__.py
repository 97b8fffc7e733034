"""Why a run is not learning, and what to try next. It reads a run's files, and runs none of its code."""
