"""Evolutionary reinforcement learning: a mixed population beside a portfolio of gradient learners."""

import importlib
import os
import sys
from typing import TYPE_CHECKING, Any

# Accelerate, macOS's BLAS, takes its number of threads only from here, and before NumPy loads.
if sys.platform == "darwin":
    os.environ.setdefault("VECLIB_MAXIMUM_THREADS", "1")

import erl.envs  # noqa: F401  (registers the built-in tasks)
from erl.errors import InputError, RunError, Stop
from erl.version import __version__ as __version__

if TYPE_CHECKING:
    from erl.data.loading import load_model
    from erl.deploy.scoring import evaluate
    from erl.envs.native.env import make_c_env
    from erl.policies.archive import load_archive
    from erl.policies.policy import Policy, load_policy
    from erl.runs.diagnosing import diagnose
    from erl.runs.evolution import Evolution
    from erl.runs.training import Run, resume, train
    from erl.settings.config import Config

__all__ = [
    "Config",
    "Evolution",
    "InputError",
    "Policy",
    "Run",
    "RunError",
    "Stop",
    "diagnose",
    "evaluate",
    "load_archive",
    "load_model",
    "load_policy",
    "make_c_env",
    "resume",
    "train",
]

# Loaded on first use, so that a worker or a saved policy imports only what it needs.
_HOMES = {"Config": "settings.config", "evaluate": "deploy.scoring", "load_model": "data.loading"}
_HOMES |= {"Evolution": "runs.evolution", "load_archive": "policies.archive"}
_HOMES |= {"make_c_env": "envs.native.env", "diagnose": "runs.diagnosing"}
_HOMES |= dict.fromkeys(["Policy", "load_policy"], "policies.policy")
_HOMES |= dict.fromkeys(["Run", "resume", "train"], "runs.training")


def __getattr__(name: str) -> Any:
    if name in ("studies", "learners"):
        return importlib.import_module(f"erl.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'erl' has no attribute {name!r}")
    return getattr(importlib.import_module(f"erl.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
