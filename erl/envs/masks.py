"""Reading which actions are allowed: from an observation's entry, an info key or a method."""

import itertools
from collections.abc import Collection
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from erl.envs.actions import ActionCodec
from erl.envs.results import first_observation, step_parts
from erl.envs.spaces import MASK, OBSERVATION
from erl.errors import InputError

_USUAL_NAMES = (MASK, "action_masks")


def mask_reader(env: gymnasium.Env[Any, Any], name: str) -> "MaskReader | None":
    """`auto` looks under the usual names, which may need a reset."""
    if name == "auto":
        name = _usual_mask(env) if _can_have_mask(env) else "none"
    return None if name == "none" else MaskReader(env, name)


def _can_have_mask(env: gymnasium.Env[Any, Any]) -> bool:
    return not isinstance(env.action_space, spaces.Box) and not isinstance(
        env.observation_space, spaces.Graph
    )


def _usual_mask(env: gymnasium.Env[Any, Any]) -> str:
    if entry := next((name for name in _USUAL_NAMES if entry_path(env.observation_space, name)), None):
        return entry
    try:
        keys = set(env.reset(seed=0)[1])
    except Exception:  # the first episode reports it, with its traceback
        keys = set()
    return offered_mask(env, keys) or "none"


def offered_mask(env: gymnasium.Env[Any, Any], info_keys: Collection[str]) -> str:
    """The info key or the method that has a mask under a usual name, if any."""
    if not _can_have_mask(env):
        return ""
    keys = (name for name in _USUAL_NAMES if name in info_keys)
    methods = (f"{name}()" for name in reversed(_USUAL_NAMES) if env.has_wrapper_attr(name))
    return next(itertools.chain(keys, methods), "")


def entry_path(space: spaces.Space[Any], name: str) -> list[str] | None:
    """The keys that lead to the entry, where dots may join nested ones."""
    path = [name] if isinstance(space, spaces.Dict) and name in space.spaces else name.split(".")
    for key in path:
        if not isinstance(space, spaces.Dict) or key not in space.spaces:
            return None
        space = space[key]
    return path


class MaskReader(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Keeps `mask`, a 1 for each allowed choice, factor after factor. It leaves observations as they are."""

    def __init__(self, env: gymnasium.Env[Any, Any], name: str) -> None:
        super().__init__(env)
        self.name, self.entry = name, entry_path(env.observation_space, name)
        actions = ActionCodec.of(env.action_space)
        if not actions.head.discrete or isinstance(env.observation_space, spaces.Graph):
            raise InputError(
                "A mask needs discrete actions, and no Graph observation. Leave --action-mask out."
            )
        self._firsts = np.cumsum([0, *actions.head.choices[:-1]])
        self._offsets = self._firsts - actions.start
        self.mask = np.ones(sum(actions.head.choices), np.int8)

    def allows(self, action: Any) -> bool:
        return bool(self.mask[self._offsets + np.ravel(action)].all())

    def first_allowed(self) -> np.ndarray:
        """A choice for each factor, numbered as the environment does."""
        factors = np.split(self.mask, self._firsts[1:])
        return np.asarray(self._firsts - self._offsets + [each.argmax() for each in factors])

    def reset(self, **options: Any) -> Any:
        result = self.env.reset(**options)
        self._read(first_observation(result), result[1])
        return result

    def step(self, action: Any) -> Any:
        result = observation, _, terminated, truncated, info = step_parts(self.env.step(action))
        if terminated:
            self.mask = np.ones_like(self.mask)
        else:
            self._read(observation, info, is_last=truncated)
        return result

    def _read(self, observation: Any, info: dict[str, Any], is_last: bool = False) -> None:
        try:
            self.mask = flat_mask(self._offered(observation, info), len(self.mask))
        except InputError:
            if not is_last:
                raise
            self.mask = np.ones_like(self.mask)  # nothing acts on it
        if not is_last and not np.maximum.reduceat(self.mask, self._firsts).all():
            raise InputError(
                f"The mask {self.name} allows no action, though the episode goes on. End the episode there, "
                "or allow an action that does nothing."
            )

    def _offered(self, observation: Any, info: dict[str, Any]) -> Any:
        if self.entry:
            for key in self.entry:
                observation = observation[key]
            return observation
        if self.name in info:
            return info[self.name]
        if self.env.has_wrapper_attr(method := self.name.removesuffix("()")):
            found = self.env.get_wrapper_attr(method)
            return found() if callable(found) else found
        raise InputError(
            f"The action mask is {self.name!r}, which is no observation entry, method or info key (it has: "
            f"{', '.join(map(str, info)) or 'none'}). An info key must come with every reset and step. "
            "To play without a mask, use --action-mask none."
        )


def flat_mask(offered: Any, size: int) -> np.ndarray:
    """A mask may be flat, or have an array for each factor."""
    has_factors = isinstance(offered, tuple | list) and len(offered) and np.ndim(offered[0])
    values = np.concatenate([np.ravel(part) for part in offered]) if has_factors else np.ravel(offered)
    if len(values) != size or not ((values == 0) | (values == 1)).all():
        raise InputError(
            f"An action mask must have {size} entries, 1 for an allowed choice and 0 for a forbidden one, "
            f"not {offered!r:.60}. If it is no mask, use --action-mask none."
        )
    return values.astype(np.int8)


class AddMaskToObservation(gymnasium.ObservationWrapper[Any, Any, Any]):
    """Observes `{"observation": ..., "action_mask": ...}`."""

    def __init__(self, env: gymnasium.Env[Any, Any], reader: MaskReader) -> None:
        super().__init__(env)
        self._reader = reader
        self.observation_space = spaces.Dict(
            [(OBSERVATION, env.observation_space), (MASK, spaces.MultiBinary(len(reader.mask)))]
        )

    def observation(self, observation: Any) -> dict[str, Any]:
        return {OBSERVATION: observation, MASK: self._reader.mask}
