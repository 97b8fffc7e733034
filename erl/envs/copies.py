"""Copies of an environment in the middle of an episode, and the check that they are faithful."""

import contextlib
import copy
import copyreg
from functools import cache
from typing import Any

import gymnasium
import numpy as np

from erl.envs import generators
from erl.envs.results import first_observation, step_parts
from erl.envs.task import Task
from erl.envs.wrappers import Env, layers
from erl.probes.variables import variables
from populations.networks.acting import greedy_actions

_CONSTANT = ("observation_space", "action_space", "metadata", "spec", "cached_spec", "saved_kwargs")
_IMMUTABLE = frozenset({bool, bytes, float, int, str, type(None)})
_COPYING_HOOKS = ("__deepcopy__", "__getstate__", "__new__", "__reduce__", "__reduce_ex__", "__setstate__")
_EPISODES, _STRETCHES, _STEPS = 3, 4, 8


def constants_of(env: Env) -> dict[int, Any]:
    """What copies share, since it is most of what a small environment holds."""
    held = (
        value for layer in layers(env) for name, value in vars(layer).items() if name.lstrip("_") in _CONSTANT
    )
    return {id(value): value for value in held}


def copied(env: Env, constants: dict[int, Any]) -> Env:
    """What `copy.deepcopy` gives, in a quarter of its time: it spends most of that on plain numbers."""
    twin: Env = _copied(env, constants.copy())
    return twin


def copied_with_other_luck(env: Env, constants: dict[int, Any], rng: np.random.Generator) -> Env:
    """A copy whose random generators, wherever it keeps them, no longer follow the original's."""
    memo = constants.copy()
    twin: Env = _copied(env, memo)
    parts = [part for key, part in memo.items() if key not in constants]
    if not all(_is_ordinary_layer(type(layer)) for layer in layers(twin)):
        # Its own `__deepcopy__` may leave the memo out.
        parts += [each.value for each in variables(twin).values() if not each.is_shared]
    generators.seed_among((part for part in parts if part is not rng), rng)
    twin.unwrapped.np_random = rng
    return twin


def _copied(value: Any, memo: dict[int, Any]) -> Any:
    if id(value) in memo:
        return memo[id(value)]
    kind: Any = type(value)
    if not _is_ordinary_layer(kind):
        return copy.deepcopy(value, memo)
    twin = memo[id(value)] = object.__new__(kind)
    vars(twin).update(
        {
            name: each if type(each) in _IMMUTABLE else _copied(each, memo)
            for name, each in vars(value).items()
        }
    )
    return twin


@cache
def _is_ordinary_layer(kind: type) -> bool:
    """Whether it is an environment or a wrapper that is all in its `vars`, and has no say in its copying."""
    return (
        issubclass(kind, gymnasium.Env)
        and kind not in copyreg.dispatch_table
        and all(getattr(kind, name, None) is getattr(object, name, None) for name in _COPYING_HOOKS)
        and not any(vars(each).get("__slots__") for each in kind.__mro__)
    )


def copy_fault(task: Task) -> str:
    """Why a search cannot use copies of it, if so. A copy plays ahead, and the original must follow."""
    with generators.preserved(), contextlib.closing(task.source.make()) as env:
        for seed in range(_EPISODES):
            generators.seed_all(seed, env)
            observation = task.observations.encode(first_observation(env.reset(seed=seed)), batched=False)
            for stretch in range(_STRETCHES):
                try:
                    foreseen = _stretch(task, copied(env, constants_of(env)), observation, stretch)
                except Exception as error:
                    return f"copying it, or a step of the copy, raised {type(error).__name__}: {error}"
                try:
                    actual = _stretch(task, env, observation, stretch)
                except Exception as error:
                    return f"after a copy had played, the original raised {type(error).__name__}: {error}"
                if not np.array_equal(foreseen, actual, equal_nan=True):
                    return "a copy went on otherwise than the original"
                if actual[-1, -2:].any():
                    break
                observation = actual[-1:, :-3]
    return ""


def _stretch(task: Task, env: Env, observation: np.ndarray, seed: int) -> np.ndarray:
    """A row for each step: the observation, the reward and the two ends."""
    rng, head, rows = np.random.default_rng(seed), task.actions.head, []
    for _ in range(_STEPS):
        action = greedy_actions(head, rng.standard_normal((1, head.outputs), np.float32), observation)
        seen, reward, *ends, _ = step_parts(env.step(task.actions.each(action)[0]))
        observation = observation if any(ends) else task.observations.encode(seen, batched=False)
        rows.append([*observation[0], reward, *map(bool, ends)])
        if any(ends):
            break
    return np.array(rows)
