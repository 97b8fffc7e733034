"""Encoding observations as flat float32 vectors. A codec is built from JSON, so a policy file can hold it."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from erl.envs.pictures import is_image, picture_format
from erl.errors import InputError
from populations.networks.protocol import ActionHead

MAX_OBSERVATION_SIZE, MAX_SIZE_WITH_PICTURES = 100_000, 2_000_000
# The keys of an observation to which a separate action mask was added.
OBSERVATION, MASK = "observation", "action_mask"
_SUPPORTED = "Supported: Box, Discrete, MultiDiscrete, MultiBinary, Dict or Tuple of those, and Graph."


def integer_space(space: "spaces.Discrete[Any] | spaces.MultiDiscrete") -> dict[str, Any]:
    counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
    return {
        "shape": list(space.shape or ()),
        "choices": np.ravel(counts).tolist(),
        "start": np.ravel(space.start).tolist(),
    }


def _leaves(space: spaces.Space[Any], path: list[Any]) -> Iterator[tuple[dict[str, Any], spaces.Space[Any]]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
        for key, part in parts:
            yield from _leaves(part, [*path, key])
    elif isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        yield {"kind": "one_hot", "path": path, **integer_space(space)}, space
    elif isinstance(space, spaces.MultiBinary):
        yield {"kind": "binary", "path": path, "shape": list(space.shape)}, space
    elif isinstance(space, spaces.Box):
        leaf = {"kind": "box", "path": path, "shape": list(space.shape)}
        yield leaf | ({"picture": picture_format(space)} if is_image(space) else {}), space
    else:
        where = f" of the entry {path[-1]!r}" if path else ""
        remedy = (
            """Keep the others with --wrapper 'FilterObservation,filter_keys=["a","b"]'."""
            if path
            else "Convert it with a --wrapper."
        )
        raise InputError(
            f"The observation space {type(space).__name__}{where} is not supported. {_SUPPORTED} {remedy}"
        )


def _layout(leaf: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in leaf.items() if key not in ("picture", "offsets")}


def _width(leaf: dict[str, Any]) -> int:
    return int(sum(leaf["choices"]) if leaf["kind"] == "one_hot" else math.prod(leaf["shape"]))


def fits_bytes(leaf: dict[str, Any]) -> bool:
    return bool(leaf["picture"]["bytes"] if "picture" in leaf else leaf["kind"] != "box")


class ObservationCodec:
    """`leaves` describes the observation's parts, in the order in which they are concatenated.

    `network_kind` names the network that suits them. `resizable` says that such a network also plays
    observations of other sizes, and `constant` that the observation never changes. `small_pictures` has, by
    leaf, the format of small boards that only a torch module sees as pictures. A leaf's `offsets` are
    subtracted from its values before those are rounded to float32.
    """

    network_kind, resizable, constant = "mlp", False, False

    def __init__(self, leaves: list[dict[str, Any]], small_pictures: dict[int, Any] | None = None) -> None:
        self.leaves, self._small_pictures = leaves, small_pictures or {}
        stops = np.cumsum([_width(leaf) for leaf in leaves]).tolist()
        self.slices = [slice(start, stop) for start, stop in zip([0, *stops], stops, strict=False)]
        self.size: int = stops[-1] if stops else 0
        # Each picture's entries, and the peak value that they are divided by.
        self.pictures = [
            (columns, leaf["picture"]["peak"])
            for leaf, columns in zip(leaves, self.slices, strict=True)
            if "picture" in leaf
        ]
        # An episode's observations are kept in this type.
        self.recorded_type = np.uint8 if self.pictures and all(map(fits_bytes, leaves)) else np.float32
        if not 0 < self.size <= (most := MAX_SIZE_WITH_PICTURES if self.pictures else MAX_OBSERVATION_SIZE):
            raise InputError(
                f"The observation has {self.size:,} entries when flattened; it must have 1 to "
                f"{most:,}. Reduce it with an observation wrapper."
            )
        first = leaves[0]
        self.is_vector = not first["path"] and first["kind"] != "one_hot" and len(first["shape"]) == 1
        self.offsets: np.ndarray | None = None
        if any("offsets" in leaf for leaf in leaves):
            self.offsets = np.concatenate([leaf.get("offsets", np.zeros(_width(leaf))) for leaf in leaves])
        self._is_copied = self.is_vector and self.offsets is None
        masked = [columns for leaf, columns in zip(leaves, self.slices, strict=True) if "mask" in leaf]
        self.mask = slice(masked[0].start, masked[-1].stop) if masked else slice(0, 0)
        self.has_separate_mask = leaves[-1].get("mask") == "beside"
        # Whether it is a single Discrete value, apart from any mask.
        self.is_state = len(first["path"]) == self.has_separate_mask and len(first.get("choices", ())) == 1
        self.states: int | None = self.size if self.is_state and not self.has_separate_mask else None

    @classmethod
    def of(cls, space: spaces.Space[Any]) -> "ObservationCodec":
        parts = list(_leaves(space, []))
        extras = {index: extra for index, (_, part) in enumerate(parts) if (extra := picture_format(part))}
        return cls([leaf for leaf, _ in parts], extras)

    def with_small_pictures(self) -> "ObservationCodec":
        extras = {index: {"picture": extra} for index, extra in self._small_pictures.items()}
        leaves = [
            leaf if "mask" in leaf else leaf | extras.get(index, {}) for index, leaf in enumerate(self.leaves)
        ]
        return ObservationCodec(leaves) if extras else self

    def without_pictures(self) -> "ObservationCodec":
        return ObservationCodec([*map(_layout, self.leaves)]) if self.pictures else self

    def with_mask(self, path: list[str], place: str) -> "ObservationCodec":
        """The entry at `path` is marked as the mask, and is never standardised."""
        extras = [
            {"kind": "binary", "mask": place} if leaf["path"][: len(path)] == path else {}
            for leaf in self.leaves
        ]
        leaves = [leaf | extra for leaf, extra in zip(self.leaves, extras, strict=True)]
        return ObservationCodec(leaves, self._small_pictures)

    def with_offsets(self, offsets: Sequence[tuple[int, float]]) -> "ObservationCodec":
        """From (entry, offset) pairs."""
        if not offsets:
            return self
        values, continuous = np.zeros(self.size), self.continuous()
        for entry, offset in offsets:
            if not (entry < self.size and continuous[entry]):
                raise InputError(
                    f"--observation-offsets names the entry {entry}, which is not among the flat "
                    "observation's entries from a Box. They count from 0."
                )
            values[entry] = offset
        extras = ({"offsets": values[each].tolist()} if values[each].any() else {} for each in self.slices)
        return ObservationCodec([leaf | extra for leaf, extra in zip(self.leaves, extras, strict=True)])

    def with_offsets_added(self, encoded: np.ndarray) -> np.ndarray:
        """A copy of encoded observations, with their offsets added back."""
        return encoded.copy() if self.offsets is None else encoded + self.offsets

    def mismatch(self, head: ActionHead, policy: "ObservationCodec", policy_head: ActionHead) -> str:
        """Why a policy for other spaces cannot play these, or nothing. Equal Dicts may differ in order."""
        own = [*map(_layout, self.leaves)]
        # A policy that reads a part as a Box can also read it if it is discrete or binary.
        as_boxes = [{"kind": "box", "path": leaf["path"], "shape": leaf["shape"]} for leaf in own]
        same = len(own) == len(policy.leaves) and all(
            _layout(leaf) in own + as_boxes for leaf in policy.leaves
        )
        if same and (head.size, head.choices) == (policy_head.size, policy_head.choices):
            return ""
        return (
            f"it has {self.size} observation entries and {head.outputs} action outputs, laid out differently "
            f"from the policy's {policy.size} and {policy_head.outputs}. Use one with the same spaces."
        )

    def resized_from(self, other: "ObservationCodec") -> bool:
        """Whether a table for the other's observations would be meaningless here."""
        return False

    def all_observations(self) -> np.ndarray | None:
        """Every possible observation, encoded, if there are few enough to list."""
        return np.eye(self.states, dtype=np.float32) if self.states else None

    def typical(self, shift: np.ndarray) -> np.ndarray:
        """An ordinary flat observation in the environment's units, given the normaliser's shift."""
        return self.with_offsets_added(shift)

    def continuous(self) -> np.ndarray:
        """Which entries are real-valued, and so worth normalising."""
        return np.concatenate(
            [np.full(_width(leaf), leaf["kind"] == "box" and "picture" not in leaf) for leaf in self.leaves]
        )

    def write(self, observation: Any, out: np.ndarray, row: int) -> None:
        """Encode one observation into a row of `out`, `[N, size]`."""
        if self._is_copied and getattr(observation, "shape", None) == (self.size,):
            out[row] = observation
        else:
            out[row] = self.encode(observation, batched=False)[0]

    def is_batch(self, observations: Any) -> bool:
        return _numbers(observations, self.leaves[0]).ndim > len(self.leaves[0]["shape"])

    def encode(self, observations: Any, batched: bool, dtype: Any = np.float32) -> np.ndarray:
        """`[N, size]` for a batch as vector environments make it, or `[1, size]` for one observation."""
        return self.encode_parts(self.parts(observations), batched, dtype)

    def parts(self, observations: Any) -> list[np.ndarray]:
        """An array for each leaf."""
        return [_numbers(observations, leaf) for leaf in self.leaves]

    def encode_parts(self, parts: list[np.ndarray], batched: bool, dtype: Any = np.float32) -> np.ndarray:
        """The same, from one array per leaf."""
        pieces = []
        for leaf, values in zip(self.leaves, parts, strict=True):
            count = len(values) if batched else 1
            if not _fits(values.shape[batched:], leaf["shape"]):
                raise InputError(
                    f"An observation has the shape {values.shape}; its space says {tuple(leaf['shape'])}."
                )
            values = values.reshape(count, -1)
            if "picture" in leaf and leaf["picture"]["bytes"] and values.dtype not in (np.uint8, np.bool_):
                _require_bytes(values)
            pieces.append(_one_hot(values, leaf) if leaf["kind"] == "one_hot" else values)
        if self.offsets is None:
            return np.concatenate(pieces, axis=1, dtype=dtype)
        return (np.concatenate(pieces, axis=1) - self.offsets).astype(dtype)


def _require_bytes(values: np.ndarray) -> None:
    if not np.array_equal(values, np.rint(values.clip(0, 255)), equal_nan=True):
        raise InputError(
            f"A picture has values such as {values[values != np.rint(values.clip(0, 255))][0]:g}, and its "
            "space says whole numbers from 0 to 255. Give the space the picture's real dtype and bounds."
        )


def _fits(given: Sequence[int], declared: Sequence[int]) -> bool:
    """Axes of one may come or go, and either side may be flat. Swapped axes would be misread."""
    axes = [[length for length in shape if length != 1] for shape in (given, declared)]
    return math.prod(given) == math.prod(declared) and (axes[0] == axes[1] or min(map(len, axes)) < 2)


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
