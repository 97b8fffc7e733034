"""Frame stacking that keeps discrete and binary observations discrete and binary."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space
from gymnasium.wrappers import FrameStackObservation

from erl.envs.spaces import MAX_OBSERVATION_SIZE, MAX_SIZE_WITH_PICTURES, ObservationCodec
from erl.errors import InputError


def stacked(env: gymnasium.Env[Any, Any], count: int) -> FrameStackObservation[Any, Any, Any]:
    """The size is checked first, since the wrapper allocates several whole stacks."""
    if isinstance(env.observation_space, spaces.Graph):
        raise InputError("Graph observations cannot be stacked. Leave --frame-stack out.")
    size = ObservationCodec.of(env.observation_space).size
    if size * count <= MAX_OBSERVATION_SIZE or (
        size * count <= MAX_SIZE_WITH_PICTURES
        and _is_within_limit(stacked_space(env.observation_space, count))
    ):
        return FrameStackObservation(env, count)
    raise InputError(
        f"--frame-stack {count} makes {size * count:,} entries of an observation of {size:,}. The limit is "
        f"{MAX_OBSERVATION_SIZE:,}, or {MAX_SIZE_WITH_PICTURES:,} with an image. Stack fewer frames, or "
        "reduce the observation with a --wrapper."
    )


def _is_within_limit(space: spaces.Space[Any]) -> bool:
    try:
        ObservationCodec.of(space)
    except InputError:
        return False
    return True


def stacked_space(space: spaces.Space[Any], count: int) -> spaces.Space[Any]:
    """Gymnasium stacks MultiDiscrete and MultiBinary spaces as a Box, which would be read as real numbers."""
    if isinstance(space, spaces.Dict):
        return spaces.Dict([(key, stacked_space(part, count)) for key, part in space.items()])
    if isinstance(space, spaces.Tuple):
        return spaces.Tuple(stacked_space(part, count) for part in space)
    if isinstance(space, spaces.MultiDiscrete):
        counts, starts = (np.stack([each] * count) for each in (space.nvec, space.start))
        return spaces.MultiDiscrete(counts, counts.dtype.type, start=starts)
    if isinstance(space, spaces.MultiBinary):
        return spaces.MultiBinary((count, *space.shape))
    return batch_space(space, count)
