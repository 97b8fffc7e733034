"""Which codec an observation needs. Everything else asks that codec what it offers."""

from typing import Any

from gymnasium import Env, spaces

from erl.envs.graphs import GraphCodec
from erl.envs.spaces import ObservationCodec


def codec_of(env: Env[Any, Any]) -> ObservationCodec:
    space = env.observation_space
    return GraphCodec.of_env(env, space) if isinstance(space, spaces.Graph) else ObservationCodec.of(space)


def described_codec(leaves: list[dict[str, Any]]) -> ObservationCodec:
    return GraphCodec(leaves) if "graph" in leaves[0] else ObservationCodec(leaves)
