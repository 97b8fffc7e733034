"""Writing a policy as a C header, once the compiled header has been seen to act as the engine does."""

import ctypes
from functools import partial
from pathlib import Path

import numpy as np

from erl import storage
from erl.deploy.c_header import header_text
from erl.deploy.export_checks import PROBES, compare_actions, probe_observations
from erl.envs.native.program import compile_with_libc
from erl.errors import RunError
from erl.policies.policy import Policy, parts_of
from portfolio.kernel.compiler import CompilerError, library_suffix, load_uncached

_FLAGS = "-std=c99 -pedantic -Wall -Wextra -Wdouble-promotion -Werror -O1 -g0 -fno-sanitize=all"
_CALLER = """\
#include "policy.h"
#ifdef _WIN32
__declspec(dllexport)
#endif
int act_on_all(const float *observations, float *actions, int count) {
    int refused = 0;
    for (long i = 0; i < count; i++)
        refused += policy_act(observations + i * POLICY_OBSERVATION_SIZE, actions + i * POLICY_ACTION_SIZE);
    return refused;
}
"""


def write_header(policy: Policy, path: Path) -> float:
    """Returns the largest difference from the engine, as a share of the action range or of the logits."""
    text = header_text(policy)
    actor, observations, actions = parts_of(policy)
    probes = probe_observations(observations, actor.scaling, actions.head.choices)
    parts = [part.astype(np.float32) for part in probes]
    rows = np.hstack([part.reshape(PROBES, -1) for part in parts])
    exported = run_header(text, rows, actions.head.size)

    parts = [part.astype(probe.dtype) for part, probe in zip(parts, probes, strict=True)]
    inputs = actor.scaling(observations.encode_parts(parts, batched=True))
    outputs = actor.network.outputs_on(actor.weights, inputs)
    difference, tolerance = compare_actions(actor, actions, inputs, outputs, exported)
    if not difference <= tolerance:
        raise RunError(
            f"The compiled header differs from the engine by {difference:.2g} of the action range, so {path} "
            "was not written. Export to ONNX, or use erl.load_policy."
        )
    storage.write_atomically(path, text.encode())
    return difference


def run_header(text: str, observations: np.ndarray, action_size: int) -> np.ndarray:
    """The header's action for each row of `observations`, or NaN where it refuses the row."""
    observations = np.ascontiguousarray(observations, np.float32)
    actions = np.full((len(observations), action_size), np.nan, np.float32)
    try:
        library = load_uncached(partial(_build, text))
    except CompilerError as error:
        raise RunError(f"The header could not be checked, so nothing was written: {error}") from None
    library.act_on_all(*(ctypes.c_void_p(each.ctypes.data) for each in (observations, actions)), len(actions))
    return actions


def _build(text: str, folder: Path) -> Path:
    (folder / "policy.h").write_text(text)
    (folder / "caller.c").write_text(_CALLER)
    return compile_with_libc([*_FLAGS.split(), folder / "caller.c"], folder / f"policy{library_suffix()}")
