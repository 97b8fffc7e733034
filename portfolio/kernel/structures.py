"""The kernel's C structures, field for field. The C source in `source/` explains each field."""

from ctypes import Structure, c_double, c_int64, c_uint64, c_void_p
from typing import Any

import numpy as np

# The number of samples that the kernel processes together.
PANEL = 64
_CACHE_LINE_FLOATS = 16


def _fields(*groups: tuple[Any, str]) -> list[tuple[str, Any]]:
    return [(name, kind) for kind, names in groups for name in names.split()]


class Part(Structure):
    _fields_ = _fields(
        (c_int64, "layers"),
        (c_void_p, "widths"),
        (c_int64, "size copies norm"),
        (c_void_p, "weights target first_moment second_moment gradient steps"),
        (c_double, "learning_rate max_norm"),
    )


class Sizes(Structure):
    _fields_ = _fields((c_int64, "observation_size action_size batch"))


class Head(Structure):
    _fields_ = _fields((c_void_p, "choices"), (c_int64, "max_choices mask_at"))


class Player(Structure):
    _fields_ = _fields(
        (c_int64, "layers"),
        (c_void_p, "widths"),
        (c_int64, "action_size"),
        (Head, "head"),
        (c_void_p, "weights shift scale limit log_std"),
        (c_int64, "log_std_inputs adds_noise"),
        (c_void_p, "std_noise action_noise observations actions middle half_range low high decoded"),
        (c_void_p * 3, "units"),
        (c_int64, "step"),
    )


class Options(Structure):
    """The fields are named after the learners' options."""

    _fields_ = _fields(
        (c_double, "tau target_entropy entropy_share target_noise target_noise_clip"),
        (c_int64, "policy_delay double dueling"),
    )


class Replay(Structure):
    _fields_ = _fields(
        (c_void_p, "steps rewards steps_left terminal producer"),
        (c_int64, "capacity written"),
        (c_void_p, "shift scale limit"),
        (c_double, "reward_shift reward_scale terminal_reward"),
        (c_int64, "n_step"),
        (c_void_p, "powers"),
        (c_int64, "recent recent_steps own_producer"),
        (c_void_p, "own_rows"),
        (c_int64, "own_count"),
    )


class Prepared(Structure):
    _fields_ = _fields((c_void_p, "inputs next_inputs returns discounts weights losses"))


class Arena(Structure):
    _fields_ = _fields((c_void_p, "next end"))


class Training(Structure):
    _fields_ = _fields(
        (Part, "actor critic log_alpha"),
        (c_void_p, "support"),
        (Sizes, "sizes"),
        (Head, "head"),
        (Options, "options"),
        (Replay, "replay"),
        (Prepared, "prepared"),
        (Arena, "arena"),
        (c_uint64, "seed"),
        (c_int64, "start stop"),
        (c_double, "critic_loss policy_q entropy"),
        (c_int64 * PANEL, "next_rows"),
    )


def aligned_zeros(count: int) -> np.ndarray:
    """`count` floats that start on a cache line, as the kernel's vector instructions require."""
    floats = np.zeros(count + _CACHE_LINE_FLOATS, np.float32)
    start = -floats.ctypes.data // floats.itemsize % _CACHE_LINE_FLOATS
    return floats[start : start + count]
