"""The state of the user's classes as a tree that a checkpoint can hold, and that comes back exactly."""

from collections import deque
from typing import Any

import numpy as np

from erl.errors import InputError

_HOLDS = "numbers, text, None, numeric arrays, NumPy generators, and lists, tuples, deques and dicts of those"


def packed(node: Any, place: str = "state()") -> Any:
    """Raises TypeError, with the place of whatever cannot be stored."""
    if isinstance(node, np.ndarray | np.generic) and node.dtype.kind in "biuf" and node.itemsize <= 8:
        return {"array" if isinstance(node, np.ndarray) else "scalar": np.array(node, order="C")}
    if node is None or isinstance(node, bool | int | float | str):
        return node
    if isinstance(node, np.random.Generator) and isinstance(node.bit_generator, np.random.PCG64):
        return {"generator": node.bit_generator.state}
    if isinstance(node, dict):
        return {"dict": [[packed(key, place), packed(node[key], f"{place}[{key!r}]")] for key in node]}
    if type(node) in (list, tuple, deque):
        items = [packed(each, f"{place}[{index}]") for index, each in enumerate(node)]
        return {type(node).__name__: items} | ({"maxlen": node.maxlen} if isinstance(node, deque) else {})
    kind = f"an array of {node.dtype}" if isinstance(node, np.ndarray) else f"a {type(node).__name__}"
    raise TypeError(f"{place} is {kind}")


def unpacked(node: Any) -> Any:
    match node:
        case {"array": array}:
            return array
        case {"scalar": array}:
            return array[()]
        case {"generator": state}:
            generator = np.random.default_rng(0)
            generator.bit_generator.state = state
            return generator
        case {"dict": items}:
            return {unpacked(key): unpacked(value) for key, value in items}
        case {"list": items}:
            return [unpacked(each) for each in items]
        case {"tuple": items}:
            return tuple(unpacked(each) for each in items)
        case {"deque": items, "maxlen": maxlen}:
            return deque(map(unpacked, items), maxlen)
    return node


def stored_state(owner: str, state: Any) -> Any:
    try:
        return packed(state)
    except TypeError as error:
        raise InputError(
            f"The {owner} has state that a checkpoint cannot hold: {error}. Return only {_HOLDS}."
        ) from None
    except RecursionError:
        raise InputError(f"The {owner} has state that contains itself. Return only {_HOLDS}.") from None
