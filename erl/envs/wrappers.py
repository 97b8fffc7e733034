"""The wrappers of a run: the user's own, then the action mask, frame skipping and frame stacking."""

import copy
import numbers
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np
from gymnasium.wrappers import (
    FrameStackObservation,
    NormalizeObservation,
    NormalizeReward,
    OrderEnforcing,
    PassiveEnvChecker,
    TimeLimit,
)

from erl.envs.maps import REWARD_MAP
from erl.envs.masks import AddMaskToObservation, MaskReader, mask_reader
from erl.envs.results import step_parts
from erl.envs.stacking import stacked, stacked_space
from erl.errors import InputError, suggestion
from erl.settings.specs import Spec, parse_spec, with_switches

Env = gymnasium.Env[Any, Any]
# Under this key, the summed info of a skipped frame also has the info of its last step.
LAST_INFO = "erl/last"


@dataclass(frozen=True)
class WrapperConfig:
    """`lift_limits` disables any TimeLimit, for a run in which the user gave the step cap.

    `raw_units` removes a NormalizeObservation or a NormalizeReward that still updates its statistics.
    """

    wrappers: tuple[Any, ...] = ()
    frame_skip: int = 1
    frame_stack: int = 1
    action_mask: str = "none"
    lift_limits: bool = False
    raw_units: bool = False

    def names(self) -> list[Any]:
        """Each wrapper's reference, or the callable itself."""
        return [wrapper_spec(each).name if isinstance(each, str) else each for each in self.wrappers]

    def applied(self, env: Env, load: Callable[[Any], Any]) -> Env:
        if self.lift_limits:
            for layer in layers(env):
                if isinstance(layer, TimeLimit):
                    layer._max_episode_steps = sys.maxsize
        for wrapper, name in zip(self.wrappers, self.names(), strict=True):
            env = wrapped(
                env, load(name), name, parse_spec(wrapper).options if isinstance(wrapper, str) else {}
            )
        if self.raw_units:
            env = without_normaliser(without_normaliser(env, NormalizeReward), NormalizeObservation)
        reader = mask_reader(env, self.action_mask)
        env = reader or env
        if self.frame_skip > 1:
            env = FrameSkip(env, self.frame_skip, reader)
        if self.frame_stack > 1:
            env = stacked(env, self.frame_stack)
        for layer in layers(env):
            if (
                isinstance(layer, FrameStackObservation)
                and layer.observation_space is env.observation_space
                and not isinstance(layer.env.observation_space, gymnasium.spaces.Box)
            ):
                layer.observation_space = stacked_space(layer.env.observation_space, layer.stack_size)
        if reader and (reader.entry is None or self.frame_stack > 1):
            env = AddMaskToObservation(env, reader)
        return env


def wrapper_spec(text: str) -> Spec:
    """A name without a module is one of Gymnasium's."""
    spec = parse_spec(text)
    if ":" in spec.name:
        return spec
    name = spec.name.removeprefix("gymnasium.wrappers.")
    if name not in gymnasium.wrappers.__all__:
        hint = suggestion(name, gymnasium.wrappers.__all__)
        raise InputError(f"Gymnasium has no wrapper {name!r}.{hint} Name your own as my_file.py:MyWrapper.")
    return Spec(f"gymnasium.wrappers:{name}", spec.options)


def wrapped(env: Any, wrapper: Any, name: Any, options: dict[str, Any], kind: type = gymnasium.Env) -> Any:
    name = getattr(name, "__name__", name)
    try:
        result = wrapper(env, **with_switches(f"wrapper {name}", wrapper, options))
    except Exception as error:
        env.close()
        if isinstance(error, InputError):
            raise
        raise InputError(
            f"The wrapper {name} failed with {type(error).__name__}: "
            f"{str(error).rstrip('.')}. "
            "It gets the environment, and its options as in --wrapper NAME,key=value."
        ) from error
    if not isinstance(result, kind):
        raise InputError(
            f"The wrapper {name} made a {type(result).__name__}. It must return a "
            f"{'gymnasium.Env' if kind is gymnasium.Env else kind.__name__}."
        )
    return result


def layers(env: Env) -> Iterator[Env]:
    """The wrappers from the outside in, then the environment itself."""
    yield env
    if isinstance(env, gymnasium.Wrapper):
        yield from layers(env.env)


def has_normaliser(env: Env, kind: Any = (NormalizeObservation, NormalizeReward)) -> bool:
    """Whether it has one that still updates its statistics."""
    return any(isinstance(layer, kind) and layer.update_running_mean for layer in layers(env))


def without_normaliser(env: Env, kind: type[Any]) -> Env:
    """Running statistics belong to one instance, so neither a score nor a saved policy may depend on them.

    Wrappers further out that only change the values, as a clip at 10 does, expect the normalised unit and
    are removed too. The remaining layers are relinked in place.
    """
    if not isinstance(env, gymnasium.Wrapper) or not has_normaliser(env, kind):
        return env
    if kind is NormalizeReward:
        changes_values = isinstance(env, gymnasium.RewardWrapper)
    else:
        keeps_shape = env.observation_space.shape == env.env.observation_space.shape
        changes_values = keeps_shape and isinstance(env, gymnasium.ObservationWrapper)
    inner = without_normaliser(env.env, kind)
    if changes_values or isinstance(env, kind):
        return inner
    env.env = inner
    return env


class FrameSkip(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Repeats each action, while any mask allows it. Rewards and numeric info entries are summed."""

    def __init__(self, env: Env, repeats: int, mask: MaskReader | None = None) -> None:
        super().__init__(env)
        self._repeats, self._mask = repeats, mask

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        total, sums = 0.0, dict[str, Any]()
        for _ in range(self._repeats):
            observation, reward, terminated, truncated, info = step_parts(self.env.step(copy.copy(action)))
            total += reward
            for key, value in info.items():
                entry = value.item() if isinstance(value, np.ndarray) and value.size == 1 else value
                if key == REWARD_MAP:
                    sums[key] = np.add(sums.get(key, 0), value)
                elif isinstance(entry, numbers.Real | np.bool_):
                    sums[key] = (sums.get(key) or 0) + entry
                elif entry is not None:
                    sums[key] = entry
            if terminated or truncated or (self._mask and not self._mask.allows(action)):
                break
        return observation, total, terminated, truncated, sums | {LAST_INFO: info}


_STATELESS_LAYERS = (
    TimeLimit,
    OrderEnforcing,
    PassiveEnvChecker,
    FrameStackObservation,
    FrameSkip,
    MaskReader,
    AddMaskToObservation,
)


def outermost_stateful_layer(env: Env) -> Env:
    """The outermost layer that may carry state from one episode to the next."""
    return next(layer for layer in layers(env) if type(layer) not in _STATELESS_LAYERS)
