"""Choosing the codecs for an environment's spaces. Other code asks the codecs, and never tests for spaces."""

from typing import Any

from gymnasium import spaces

from erl.envs.actions import ActionCodec
from erl.envs.graphs import GraphCodec
from erl.envs.masks import AddMaskToObservation, MaskReader
from erl.envs.spaces import MASK, ObservationCodec
from erl.envs.wrappers import Env, layers
from erl.errors import InputError


def codecs_of(env: Env) -> tuple[ObservationCodec, ActionCodec]:
    if isinstance(space := env.observation_space, spaces.Graph):
        return GraphCodec.of_env(env, space), ActionCodec.of(env.action_space)
    observations, actions = ObservationCodec.of(space), ActionCodec.of(env.action_space)
    reader = next((layer for layer in layers(env) if isinstance(layer, MaskReader)), None)
    if reader is None:
        return observations, actions
    place, path = (
        ("beside", [MASK]) if isinstance(env, AddMaskToObservation) else ("entry", reader.entry or [])
    )
    observations = observations.with_mask(path, place)
    if (size := observations.mask.stop - observations.mask.start) != len(reader.mask):
        raise InputError(
            f"The entry {reader.name} has {size} values, and the actions have {len(reader.mask)} choices. "
            "Give it a 0 or 1 for each choice or, if it is no mask, use --action-mask none."
        )
    return observations, ActionCodec(actions.description | {"mask_at": observations.mask.start})


def described_codec(leaves: list[dict[str, Any]]) -> ObservationCodec:
    return GraphCodec(leaves) if "graph" in leaves[0] else ObservationCodec(leaves)
