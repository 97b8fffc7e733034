"""A module's inputs: the engine's flat, scaled observations, put back into the structure of their space."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces
from torch import Tensor

Leaf = dict[str, Any]


class Inputs:
    """`leaves` describes the parts of a row. A mask that is not part of the observation is left out."""

    def __init__(self, leaves: list[Leaf]) -> None:
        has_mask_beside = leaves[-1].get("mask") == "beside"
        self._parts, self.size = [], 0
        for leaf in leaves:
            shape = (sum(leaf["choices"]),) if leaf["kind"] == "one_hot" else tuple(leaf["shape"])
            columns = slice(self.size, self.size + math.prod(shape))
            if leaf.get("mask") != "beside":
                self._parts.append((leaf["path"][has_mask_beside:], leaf, columns, shape))
            self.size = columns.stop

    def space(self) -> spaces.Space[Any]:
        return _nested(
            [(path, _space_of(leaf)) for path, leaf, _, _ in self._parts], spaces.Dict, spaces.Tuple
        )

    def split(self, rows: Tensor) -> Any:
        """Views of `[..., size]`, each with the leading axes and then its own shape."""
        parts = [
            (path, rows[..., columns].unflatten(-1, shape) if shape else rows[..., columns.start])
            for path, _, columns, shape in self._parts
        ]
        return _nested(parts, dict, tuple)


def _space_of(leaf: Leaf) -> spaces.Space[Any]:
    shape = tuple(leaf["shape"])
    if leaf["kind"] == "one_hot":
        choices = leaf["choices"]
        return spaces.MultiDiscrete(np.reshape(choices, shape)) if shape else spaces.Discrete(choices[0])
    if "picture" in leaf:
        return spaces.Box(0, 1, shape)
    return spaces.MultiBinary(shape) if leaf["kind"] == "binary" else spaces.Box(-np.inf, np.inf, shape)


def _nested(parts: list[tuple[list[Any], Any]], named: Callable[..., Any], listed: Callable[..., Any]) -> Any:
    if not parts[0][0]:
        return parts[0][1]
    groups: dict[Any, list[tuple[list[Any], Any]]] = {}
    for (key, *rest), value in parts:
        groups.setdefault(key, []).append((rest, value))
    pairs = [(key, _nested(group, named, listed)) for key, group in groups.items()]
    return listed([value for _, value in pairs]) if list(groups) == list(range(len(groups))) else named(pairs)
