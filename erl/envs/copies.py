"""Copies of an environment in the middle of an episode."""

import copy
import copyreg
from functools import cache
from typing import Any

import gymnasium
import numpy as np

from erl.envs import generators
from erl.envs.variables import variables
from erl.envs.wrappers import Env, layers

_CONSTANT = ("observation_space", "action_space", "metadata", "spec", "cached_spec", "saved_kwargs")
_IMMUTABLE = frozenset({bool, bytes, float, int, str, type(None)})
_COPYING_HOOKS = ("__deepcopy__", "__getstate__", "__new__", "__reduce__", "__reduce_ex__", "__setstate__")


def constants_of(env: Env) -> dict[int, Any]:
    """Spaces, metadata and specs, by id. Copies share them, which saves most of the copying."""
    held = (
        value for layer in layers(env) for name, value in vars(layer).items() if name.lstrip("_") in _CONSTANT
    )
    return {id(value): value for value in held}


def copied(env: Env, constants: dict[int, Any]) -> Env:
    """What `copy.deepcopy` gives, in a quarter of its time: it spends most of that on plain numbers."""
    clone: Env = _copied(env, constants.copy())
    return clone


def copied_with_new_generators(env: Env, constants: dict[int, Any], rng: np.random.Generator) -> Env:
    """A copy whose random generators, wherever it keeps them, no longer follow the original's."""
    memo = constants.copy()
    clone: Env = _copied(env, memo)
    parts = [part for key, part in memo.items() if key not in constants]
    if not all(map(_is_ordinary_layer, map(type, layers(clone)))):
        # Its own `__deepcopy__` may leave the memo out.
        parts += [each.value for each in variables(clone).values() if not each.is_shared]
    generators.seed_among((part for part in parts if part is not rng), rng)
    clone.unwrapped.np_random = rng
    return clone


def _copied(value: Any, memo: dict[int, Any]) -> Any:
    if id(value) in memo:
        return memo[id(value)]
    kind: Any = type(value)
    if not _is_ordinary_layer(kind):
        return copy.deepcopy(value, memo)
    clone = memo[id(value)] = object.__new__(kind)
    vars(clone).update(
        {
            name: each if type(each) in _IMMUTABLE else _copied(each, memo)
            for name, each in vars(value).items()
        }
    )
    return clone


@cache
def _is_ordinary_layer(kind: Any) -> bool:
    """Whether it is an environment or a wrapper whose state is all in its `vars`, with no custom copying."""
    return (
        issubclass(kind, gymnasium.Env)
        and kind not in copyreg.dispatch_table
        and all(getattr(kind, name, None) is getattr(object, name, None) for name in _COPYING_HOOKS)
        and not any(vars(each).get("__slots__") for each in kind.__mro__)
    )
