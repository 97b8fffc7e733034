"""Compiling RLtools for one learner and task. It uses -O3, -march=native and -ffast-math by itself."""

import re
import resource
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import scipy_openblas32

from benchmarks.peers import settings
from benchmarks.peers.installs import CACHE
from benchmarks.peers.settings import Shape

# It keeps its builds under the temporary folder that it sees on import.
with mock.patch.object(tempfile, "tempdir", str(CACHE / "peers")):
    import rltools

# A current OpenBLAS, whose names have a prefix. On AMD's processors it is much faster than MKL.
_LIBRARY = scipy_openblas32.get_lib_dir()
rltools.src.training.acceleration_flags = lambda _: [
    "-DRL_TOOLS_BACKEND_ENABLE_OPENBLAS",
    "-DRL_TOOLS_DISABLE_UNALIGNED_MEMORY_ALLOCATIONS",
    *(f"-Dcblas_{name}=scipy_cblas_{name}" for name in ("sgemm", "dgemm")),
    f"-L{_LIBRARY} -Wl,-rpath,{_LIBRARY} -lscipy_openblas",
]


def _compiler_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def build(
    name: str, make_env: Callable[[], Any], shape: Shape, interval: int, **options: Any
) -> tuple[Any, float]:
    """A module that updates at every `interval`-th frame, and the CPU seconds of its compilation."""
    delayed = ["ACTOR_TRAINING_INTERVAL", "CRITIC_TARGET_UPDATE_INTERVAL"]
    if shape.algorithm == "td3":
        delayed.append("ACTOR_TARGET_UPDATE_INTERVAL")
        # Its TD3 has no options for these two, so they enter the C++ declaration of the one that it has.
        warmup = "{0}, N_WARMUP_STEPS_CRITIC = {0}, N_WARMUP_STEPS_ACTOR = {0}"
        options["N_WARMUP_STEPS"] = warmup.format(options["N_WARMUP_STEPS"])
    name = re.sub(r"\W", "_", f"{name}_{shape.algorithm}_{shape.width}_{shape.batch}_{shape.delay}")
    before = _compiler_seconds()
    module = getattr(rltools, shape.algorithm.upper())(
        make_env,
        interface_name=name,
        enable_evaluation=False,
        STEP_LIMIT=10**9,
        COLLECT_EPISODE_STATS=False,
        GAMMA=settings.GAMMA,
        ACTOR_HIDDEN_DIM=shape.width,
        CRITIC_HIDDEN_DIM=shape.width,
        ACTOR_BATCH_SIZE=shape.batch,
        CRITIC_BATCH_SIZE=shape.batch,
        CRITIC_TRAINING_INTERVAL=interval,
        **dict.fromkeys(delayed, interval * shape.delay),
        **options,
    )
    note = Path(rltools.CACHE_PATH) / f"{name}.seconds"
    if seconds := _compiler_seconds() - before:
        note.write_text(str(seconds))
    return module, float(note.read_text())
