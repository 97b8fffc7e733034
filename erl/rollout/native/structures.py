"""The structs of `source/structures.h`, which explains their fields."""

import struct
from ctypes import Structure, c_int64, c_void_p

import numpy as np

ROW_BYTES = 256
WAITING, DONE = 0, -1
TERMINATED, TRUNCATED, BAD_OBSERVATION, BAD_ACTION, BAD_REWARD, BAD_LAST_OBSERVATION = 1, 2, 4, 8, 16, 32

# The batch's header, as indices of 64-bit integers.
NEXT_JOB, JOB_COUNT, WIDEST_LAYER, STOP, HEADER_LENGTH = 0, 1, 2, 8, 16
HEADER_BYTES = 8 * HEADER_LENGTH

# A job is written by the first and read back by the second.
JOB = struct.Struct("=6q2d2Q3q40x")
RESULT = np.dtype(
    {
        "names": ["steps", "info", "status", "length", "flags", "total", "last_reward"],
        "formats": [np.int64] * 5 + [np.float64] * 2,
        "offsets": range(88, JOB.size, 8),
        "itemsize": JOB.size,
    }
)


class Simulator(Structure):
    _fields_ = (
        *((name, c_void_p) for name in ("reset", "step", "initial")),
        *((name, c_int64) for name in ("env_rows", "observation_size", "action_size", "max_choices")),
        *((name, c_int64) for name in ("time_limit", "tracked_count", "records_info")),
        *((name, c_void_p) for name in ("choices", "middle", "half_range", "low", "high")),
        *((name, c_void_p) for name in ("offsets", "tracked")),
    )
