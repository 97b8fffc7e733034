"""A vector environment's first lane as an ordinary environment, for reading spaces and making videos."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import VectorEnv

from erl.envs.vector.masks import attribute_by_lane, has_attribute
from erl.envs.vector.observations import lane_of
from erl.envs.vector.simulator import Simulator, Source
from erl.envs.wrappers import Env
from erl.errors import InputError


class FirstLane(gymnasium.Env[Any, Any]):
    """All lanes get its action. Training and tests do not use it, since they play all lanes."""

    def __init__(self, simulator: Simulator) -> None:
        self.simulator, env = simulator, simulator.env
        self.observation_space, self.action_space = env.single_observation_space, env.single_action_space
        self.metadata = dict(env.metadata)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        observations, info = self.simulator.reset([seed or 0])
        return lane_of(observations, 0), self._own(info)

    def step(self, action: Any) -> Any:
        actions = np.array([action] * self.simulator.count, self.action_space.dtype)
        *results, info = self.simulator.env.step(actions)
        return *(lane_of(each, 0) for each in results), self._own(info)

    def _own(self, info: Any) -> dict[str, Any]:
        return {
            key: values[0]
            for key, values in (info.items() if isinstance(info, Mapping) else ())
            if getattr(values, "shape", ())[:1] == (self.simulator.count,)
        }

    def render(self) -> Any:
        frames: Any = self.simulator.env.render()
        is_one_picture = getattr(frames, "ndim", 0) == 3
        return frames if frames is None or is_one_picture else frames[0]

    def has_wrapper_attr(self, name: str) -> bool:
        return has_attribute(self.simulator.env, name)

    def get_wrapper_attr(self, name: str) -> Any:
        return attribute_by_lane(self.simulator.env, name)[0]

    def close(self) -> None:
        self.simulator.close()


def first_lane(source: Source, made: VectorEnv, more: dict[str, Any]) -> Env:
    """With the run's mask and frame stacking, so that its spaces are those that a policy sees."""
    lane = FirstLane(Simulator(source, made, **more))
    try:
        return replace(source.wrapper_config, wrappers=()).applied(lane, source.load)
    except InputError:
        lane.close()
        raise
