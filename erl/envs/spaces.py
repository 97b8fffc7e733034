"""Observations to flat float32 vectors, and the engine's actions to an environment's.

Both codecs are built from plain JSON descriptions, which is how a saved policy carries them.
"""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from erl.errors import InputError
from populations.networks.protocol import ActionHead

MAX_OBSERVATION_SIZE = 100_000
_SUPPORTED = (
    "Supported: Box vectors, Discrete, MultiDiscrete, MultiBinary, Dict or Tuple of those, and Graph."
)


def integer_space(space: spaces.Discrete[Any] | spaces.MultiDiscrete) -> dict[str, Any]:
    counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
    return {
        "shape": list(space.shape or ()),
        "choices": np.ravel(counts).tolist(),
        "start": np.ravel(space.start).tolist(),
    }


def _leaves(space: spaces.Space[Any], path: list[Any]) -> Iterator[dict[str, Any]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
        for key, part in parts:
            yield from _leaves(part, [*path, key])
    elif isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        yield {"kind": "one_hot", "path": path, **integer_space(space)}
    elif isinstance(space, spaces.MultiBinary):
        yield {"kind": "binary", "path": path, "shape": list(space.shape)}
    elif isinstance(space, spaces.Box):
        pixels = space.dtype == np.uint8 and (len(space.shape) == 3 or space.low.size >= 1024)
        if len(space.shape) >= 2 and (pixels or space.low.size >= 4096):
            raise InputError(
                f"The observation is an image of shape {space.shape}, "
                f"and images are not supported. {_SUPPORTED} "
                """For Atari, use the RAM: --env-kwargs '{"obs_type": "ram"}'."""
            )
        yield {"kind": "box", "path": path, "shape": list(space.shape)}
    else:
        raise InputError(
            f"The observation space {type(space).__name__} is not supported. {_SUPPORTED} "
            "Convert it with gymnasium.wrappers.TransformObservation."
        )


def _width(leaf: dict[str, Any]) -> int:
    return int(sum(leaf["choices"]) if leaf["kind"] == "one_hot" else math.prod(leaf["shape"]))


class ObservationCodec:
    """`leaves` lists the parts in the order in which they are laid side by side.

    `network_kind` names the network that suits them. `resizable` says that such a network also plays
    observations of other sizes, and `constant` that the observation never changes.
    """

    network_kind, resizable, constant = "mlp", False, False

    def __init__(self, leaves: list[dict[str, Any]]) -> None:
        self.leaves = leaves
        stops = np.cumsum([_width(leaf) for leaf in leaves]).tolist()
        self.slices = [slice(start, stop) for start, stop in zip([0, *stops], stops, strict=False)]
        self.size: int = stops[-1] if stops else 0
        if not 0 < self.size <= MAX_OBSERVATION_SIZE:
            raise InputError(
                f"The observation has {self.size:,} entries when flattened; it must have 1 to "
                f"{MAX_OBSERVATION_SIZE:,}. Reduce it with an observation wrapper."
            )
        first = leaves[0]
        self.is_vector = not first["path"] and first["kind"] != "one_hot" and len(first["shape"]) == 1
        self.states: int | None = (
            self.size if not first["path"] and first.get("choices") == [self.size] else None
        )

    @classmethod
    def of(cls, space: spaces.Space[Any]) -> "ObservationCodec":
        return cls(list(_leaves(space, [])))

    def misfit(self, head: ActionHead, policy: "ObservationCodec", policy_head: ActionHead) -> str:
        """Why a policy for other spaces cannot play these, if so. Equal Dicts may differ in order."""
        same = len(self.leaves) == len(policy.leaves) and all(leaf in self.leaves for leaf in policy.leaves)
        if same and head == policy_head:
            return ""
        return (
            f"it has {self.size} observation entries and {head.outputs} action outputs, laid out differently "
            f"from the policy's {policy.size} and {policy_head.outputs}. Use one with the same spaces."
        )

    def resized_from(self, other: "ObservationCodec") -> bool:
        """Whether a table for the other's observations would be meaningless here."""
        return False

    def listed(self) -> np.ndarray | None:
        """Every observation that there can be, encoded, if they can be listed."""
        return np.eye(self.states, dtype=np.float32) if self.states else None

    def typical(self, shift: np.ndarray) -> np.ndarray:
        """An ordinary encoded observation, given the normaliser's shift."""
        return shift

    def continuous(self) -> np.ndarray:
        """Which entries are real-valued, and so worth normalising."""
        return np.concatenate([np.full(_width(leaf), leaf["kind"] == "box") for leaf in self.leaves])

    def write(self, observation: Any, out: np.ndarray, row: int) -> None:
        """Encode one observation into a row of `out`, `[N, size]`."""
        if self.is_vector and len(observation) == self.size:
            out[row] = observation
        else:
            out[row] = self.encode(observation, batched=False)[0]

    def is_batch(self, observations: Any) -> bool:
        return _numbers(observations, self.leaves[0]).ndim > len(self.leaves[0]["shape"])

    def encode(self, observations: Any, batched: bool) -> np.ndarray:
        """`[N, size]` for a batch as vector environments make it, or `[1, size]` for one observation."""
        return self.encode_parts([_numbers(observations, leaf) for leaf in self.leaves], batched)

    def encode_parts(self, parts: list[np.ndarray], batched: bool) -> np.ndarray:
        """The same, from one array per leaf."""
        pieces = []
        for leaf, values in zip(self.leaves, parts, strict=True):
            count = len(values) if batched else 1
            if values.size != count * math.prod(leaf["shape"]):
                raise InputError(
                    f"An observation has the shape {values.shape}; its space says {tuple(leaf['shape'])}."
                )
            values = values.reshape(count, -1)
            pieces.append(_one_hot(values, leaf) if leaf["kind"] == "one_hot" else values)
        return np.concatenate(pieces, axis=1, dtype=np.float32)


def _part(observation: Any, leaf: dict[str, Any]) -> Any:
    try:
        for key in leaf["path"]:
            observation = observation[key]
    except (LookupError, TypeError):
        raise InputError(f"An observation lacks the entry {leaf['path']} that its space declares.") from None
    return observation


def _numbers(observation: Any, leaf: dict[str, Any]) -> np.ndarray:
    part = _part(observation, leaf)
    with contextlib.suppress(ValueError, TypeError):
        if (values := np.asarray(part)).dtype.kind in "biuf":
            return values
        if values.dtype.kind == "O" and part is not None:
            return values.astype(np.float64)
    is_reset = isinstance(part, tuple) and len(part) == 2 and isinstance(part[1], dict)
    remedy = (
        "env.reset() returns (observation, info): pass the first." if is_reset else f"It is {part!r:.60}."
    )
    raise InputError(f"An observation must be numbers of the shape {tuple(leaf['shape'])}. {remedy}")


def _one_hot(values: np.ndarray, leaf: dict[str, Any]) -> np.ndarray:
    encoded = np.zeros((len(values), _width(leaf)), np.float32)
    for row, numbers in enumerate(values.tolist()):
        offset = 0
        for number, start, choices in zip(numbers, leaf["start"], leaf["choices"], strict=True):
            if not start <= number < start + choices:
                raise InputError(
                    f"The observation {number} is outside its space, {start} to {start + choices - 1}."
                )
            encoded[row, offset + int(number) - start] = 1
            offset += choices
    return encoded


class ActionCodec:
    """The engine's actions are in [-1, 1], or choice numbers from 0."""

    def __init__(self, description: dict[str, Any]) -> None:
        self.description = description
        self.shape, self.dtype = tuple(description["shape"]), np.dtype(description["dtype"])
        self.head = ActionHead(math.prod(self.shape), tuple(description.get("choices", ())))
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
