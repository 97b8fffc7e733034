"""The state of operators, breeders, allocators and torch learners.

Format 1 wrapped every container and array of such a state in a tag without a dollar sign. Format 2 leaves
dicts, lists and arrays as they are, and tags the rest as it tags keywords.
"""

from typing import Any

import numpy as np


def migrate(kind: str, tree: Any) -> Any:
    if kind == "checkpoint":
        return tree | {"engine": _retagged(tree["engine"])}
    if kind == "population":
        return tree | {"population": _retagged(tree["population"])}
    return tree


def _retagged(node: Any) -> Any:
    if isinstance(node, list):
        return [_retagged(each) for each in node]
    if not isinstance(node, dict):
        return node
    # A policy's info holds the user's keywords, which may have any keys.
    node = {key: value if key == "info" else _retagged(value) for key, value in node.items()}
    match node:
        case {"array": np.ndarray() as plain, **rest} | {"list": list() as plain, **rest} if not rest:
            return plain
        case {"dict": list() as items, **rest} if not rest:
            is_plain = all(isinstance(key, str) and not key.startswith("$") for key, _ in items)
            return dict(items) if is_plain else {"$items": items}
        case {"scalar": np.ndarray() as scalar, **rest} if not rest:
            return {"$scalar": [scalar.dtype.name, scalar.item()]}
        case {"deque": items, "maxlen": maxlen}:
            return {"$deque": [items, maxlen]}
        case {"tensor": array, "dtype": dtype, "on_host": on_host}:
            return {"$tensor": [array, dtype, on_host]}
        case {"episode": {"$tuple": fields}}:
            return {"$episode": fields}
        case {"generator": {"bit_generator": _} as state, **rest} if not rest:
            return {"$generator": state}
        case {**entries} if len(entries) == 1 and entries.keys() & {"tuple", "state_dict", "torch_generator"}:
            return {f"${key}": value for key, value in entries.items()}
    return node
