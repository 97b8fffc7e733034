"""Decoding the engine's actions for an environment. A codec is built from JSON, so a policy can hold it."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from erl.envs.spaces import integer_space
from erl.errors import InputError
from populations.networks.protocol import ActionHead


class ActionCodec:
    """The engine's actions are in [-1, 1], or choice numbers from 0."""

    def __init__(self, description: dict[str, Any]) -> None:
        self.description = description
        self.shape, self.dtype = tuple(description["shape"]), np.dtype(description["dtype"])
        choices, grid = tuple(description.get("choices", ())), self.shape if description.get("map") else ()
        self.head = ActionHead(math.prod(self.shape), choices, description.get("mask_at"), grid)
        if self.head.discrete:
            self.start = np.array(description["start"])
        else:
            self.low, self.high = np.array(description["low"], float), np.array(description["high"], float)
            self.middle, self.half = (self.high + self.low) / 2, (self.high - self.low) / 2
            self._unit = bool((self.low == -1).all() and (self.high == 1).all()) and self.dtype.kind == "f"

    @classmethod
    def of(cls, space: spaces.Space[Any]) -> "ActionCodec":
        if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            described = integer_space(space)
        elif isinstance(space, spaces.MultiBinary):
            size = math.prod(space.shape)
            described = {"shape": list(space.shape), "choices": [2] * size, "start": [0] * size}
        elif isinstance(space, spaces.Box):
            low, high = space.low.ravel().tolist(), space.high.ravel().tolist()
            if not low or not all(
                abs(bound) < (1e30 if space.dtype.kind == "f" else 2**53) for bound in low + high
            ):
                raise InputError(
                    f"The action space {space} has no usable bounds: they must be finite. Give the Box the "
                    "real limits, or use gymnasium.wrappers.TransformAction with a bounded Box."
                )
            described = {"shape": list(space.shape), "low": low, "high": high}
        else:
            raise InputError(
                f"The action space {type(space).__name__} is not supported. Supported: a bounded Box, "
                "Discrete, MultiDiscrete and MultiBinary. Convert it with gymnasium.wrappers.TransformAction."
            )
        return cls(described | {"dtype": np.dtype(space.dtype).name})

    def within(self, other: "ActionCodec") -> "ActionCodec":
        """The same actions, in the other's type and clipped to its bounds."""
        if self.head.discrete or self.description == other.description:
            return self
        bounded = ActionCodec(other.description)
        bounded.middle, bounded.half, bounded._unit = self.middle, self.half, False
        return bounded

    def encode(self, actions: np.ndarray) -> np.ndarray:
        """The reverse of `decode`, for `[N, size]`, in float64. Values are clipped to a Box's bounds."""
        if self.head.discrete:
            return np.asarray(actions - self.start, float)
        return np.asarray(((actions - self.middle) / np.where(self.half, self.half, 1)).clip(-1, 1))

    def are_allowed(self, actions: np.ndarray, masks: np.ndarray) -> np.ndarray:
        """For each of the engine's choices `[N, size]`, whether the flat mask in that row allows it."""
        places = actions.astype(np.intp) + np.cumsum([0, *self.head.choices[:-1]])
        return np.asarray(np.take_along_axis(masks, places, axis=1) != 0)

    def decode(self, actions: np.ndarray) -> np.ndarray:
        """A new array `[N, *shape]` in the environment's units."""
        if self.head.discrete:
            actions = actions + self.start
        elif not self._unit:
            actions = np.minimum(np.maximum(actions * self.half + self.middle, self.low), self.high)
            if self.dtype.kind != "f":
                actions = np.rint(actions)
        return actions.astype(self.dtype).reshape(len(actions), *self.shape)

    def each(self, actions: np.ndarray) -> Any:
        """The decoded actions one by one, as `env.step` takes them. A Discrete action is a Python int."""
        decoded = self.decode(actions)
        if self.shape:
            return decoded
        return decoded.tolist() if self.head.discrete else [np.array(action) for action in decoded]
