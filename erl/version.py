"""The versions of the engine, and of the packages that decide a run's bits."""

import contextlib
import functools
import importlib.metadata

__version__ = "0.2.0"


@functools.cache  # a study starts many runs in one process, and each look-up parses a file
def installed_versions() -> dict[str, str]:
    found = {"erl-engine": __version__}
    for package in ("numpy", "gymnasium", "mujoco", "box2d", "ale-py", "torch"):
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            found[package] = importlib.metadata.version(package)
    return found
