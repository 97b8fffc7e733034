"""The action masks of all lanes: from an observation's entry, an info key or a method."""

from functools import reduce
from operator import getitem
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv

from erl.envs.masks import entry_path, flat_mask
from erl.envs.vector.infos import step_entries
from erl.envs.vector.making import has_separate_envs
from erl.errors import InputError
from populations.networks.protocol import ActionHead


def has_attribute(env: VectorEnv, name: str) -> bool:
    """Whether it has it, or else each of its lanes has."""
    core: Any = env.unwrapped
    if hasattr(env, name) or hasattr(core, name):
        return True
    return has_separate_envs(env) and all(core.call("has_wrapper_attr", name))


def attribute_by_lane(env: VectorEnv, name: str) -> Any:
    """The attribute, or the result of calling it, with a row for each lane."""
    for owner in (env, env.unwrapped):
        if (found := getattr(owner, name, None)) is not None:
            return found() if callable(found) else found
    return env.unwrapped.call(name)  # type: ignore[attr-defined]


class LaneMasks:
    """Masks are `[lanes, choices]`, with a 1 for each allowed choice, factor after factor."""

    def __init__(self, env: VectorEnv, name: str, head: ActionHead) -> None:
        self._name, self._head, self._count = name, head, env.num_envs
        self._path, self._method = entry_path(env.single_observation_space, name), name.removesuffix("()")
        self._has_method = not self._path and has_attribute(env, self._method)
        self._firsts = np.cumsum([0, *head.choices[:-1]])

    def read(self, env: VectorEnv, observations: Any, info: Any) -> np.ndarray:
        """A lane that offers no mask gets zeros."""
        if self._path:
            return self._flat(reduce(getitem, self._path, observations))
        if self._has_method and self._name not in info:
            return self._flat(attribute_by_lane(env, self._method))
        return self._from_info(info, None)

    def of_last_steps(self, masks: np.ndarray, last: dict[int, Any], info: Any) -> np.ndarray:
        """`masks`, but for lanes that a step also reset. `last` has their last observations, or None."""
        masks, was_reset = masks.copy(), np.isin(np.arange(self._count), list(last))
        masks[was_reset] = self._from_info(info, was_reset)[was_reset] if "final_info" in info else 0
        for lane, observation in last.items():
            if self._path and observation is not None:
                masks[lane] = np.ravel(reduce(getitem, self._path, observation)) != 0
        return masks

    def _from_info(self, info: Any, was_reset: np.ndarray | None) -> np.ndarray:
        masks = np.zeros((self._count, sum(self._head.choices)), np.int8)
        for values, is_present in step_entries(info, self._name, was_reset, self._count):
            if is_present.any():
                masks[is_present] = self._flat(values[is_present])
        return masks

    def _flat(self, rows: Any) -> np.ndarray:
        size = sum(self._head.choices)
        is_array = not isinstance(rows, tuple | list) and (values := np.asarray(rows)).dtype != object
        if is_array and values[0].size == size and ((values == 0) | (values == 1)).all():
            return values.reshape(-1, size).astype(np.int8)
        return np.array([flat_mask(row, size) for row in rows])

    def completed(self, masks: np.ndarray, terminated: np.ndarray, acts_next: np.ndarray) -> np.ndarray:
        """As the policy sees them: all is allowed in a terminal state, and where a last step has no mask."""
        if not np.maximum.reduceat(masks[acts_next], self._firsts, axis=1).all():
            raise InputError(
                f"The mask {self._name} is missing or allows no action in a lane, though the episode goes "
                "on. Give it with every reset and step. To play without a mask, use --action-mask none."
            )
        return np.where((terminated | ~masks.any(axis=1))[:, None], np.int8(1), masks)

    def first_allowed(self, masks: np.ndarray) -> np.ndarray:
        """An action for each lane, `[lanes, factors]`."""
        return np.stack(
            [factor.argmax(axis=1) for factor in np.split(masks, self._firsts[1:], axis=1)], axis=1
        )
