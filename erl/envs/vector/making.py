"""Making a vector environment from an id, and checking and wrapping one that was made."""

import inspect
import numbers
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv, VectorWrapper
from gymnasium.wrappers import vector as vector_wrappers

from erl.envs.wrappers import WrapperConfig, wrapped
from erl.errors import InputError
from erl.settings.specs import parse_spec

MOST_LANES, DEFAULT_LANES = 65_536, 64
# envpool declares the largest 32-bit number where a task has no limit.
_NO_TIME_LIMIT = 10**9
_NORMALISERS = (vector_wrappers.NormalizeObservation, vector_wrappers.NormalizeReward)


def require_lane_count(name: str, count: Any) -> None:
    if (
        isinstance(count, bool)
        or not isinstance(count, numbers.Integral)
        or not 1 <= int(count) <= MOST_LANES
    ):
        raise InputError(
            f"num_envs of {name} must be a whole number from 1 to {MOST_LANES:,}, not {count!r}."
        )


def make_registered(spec: EnvSpec, maker: Any, kwargs: dict[str, Any]) -> Any:
    """`make_vec`, unless `num_envs` is a parameter of the id's ordinary environment, the `maker`."""
    parameter = inspect.signature(maker).parameters.get("num_envs")
    if parameter and spec.vector_entry_point is None:
        return gymnasium.make(spec, disable_env_checker=True, **kwargs)
    own_default = parameter.default if parameter and type(parameter.default) is int else 1
    count = kwargs.pop(
        "num_envs", spec.kwargs.get("num_envs", own_default if own_default > 1 else DEFAULT_LANES)
    )
    count = int(count) if isinstance(count, str) and count.strip().isdecimal() else count
    require_lane_count(spec.id, count)
    # `make_vec` prefers the number in the spec to its argument.
    spec = replace(spec, kwargs=spec.kwargs | {"num_envs": count}, disable_env_checker=True)
    return gymnasium.make_vec(spec, **kwargs)


def prepared(name: str, env: VectorEnv, config: WrapperConfig, load: Callable[[Any], Any]) -> VectorEnv:
    """The environment inside the run's wrappers. If the engine cannot play it, it is closed and refused."""
    for wrapper, reference in zip(config.wrappers, config.names(), strict=True):
        options = parse_spec(wrapper).options if isinstance(wrapper, str) else {}
        env = wrapped(env, _vector_form(env, reference, load), reference, options, VectorEnv)
    try:
        _require_playable(name, env, config)
    except InputError:
        env.close()
        raise
    return env


def _vector_form(env: VectorEnv, reference: Any, load: Callable[[Any], Any]) -> Any:
    wrapper = load(reference)
    if not (isinstance(wrapper, type) and issubclass(wrapper, gymnasium.Wrapper)):
        return wrapper
    if wrapper.__module__.startswith("gymnasium.") and wrapper.__name__ in vector_wrappers.__all__:
        return getattr(vector_wrappers, wrapper.__name__)
    env.close()
    raise InputError(
        f"The wrapper {wrapper.__name__} is for one environment, and this is a vector environment. Give a "
        "gymnasium.vector.VectorWrapper, or wrap each lane in a factory, as "
        "make_vec(..., wrappers=[...]) does."
    )


def _require_playable(name: str, env: VectorEnv, config: WrapperConfig) -> None:
    if not all(
        hasattr(env, each) for each in ("num_envs", "single_observation_space", "single_action_space")
    ):
        raise InputError(
            f"{name} must set num_envs, single_observation_space and single_action_space when it is made."
        )
    require_lane_count(name, env.num_envs)
    autoreset_mode(name, env)
    if isinstance(env.single_observation_space, gymnasium.spaces.Graph):
        raise InputError(
            f"{name} is a vector environment, in which a Graph is not supported. Give a single one."
        )
    if config.frame_skip > 1:
        raise InputError(
            f"{name} is a vector environment, and --frame-skip cannot hold a lane whose episode has ended. "
            "Repeat the action inside the environment instead."
        )
    if normaliser := _running_normaliser(env):
        raise InputError(
            f"{name} has {normaliser}, whose running statistics no saved policy would have. Leave it out: "
            "the engine normalises observations and rewards by itself."
        )


def _running_normaliser(env: VectorEnv) -> str:
    for layer in _layers(env):
        if isinstance(layer, _NORMALISERS) and layer.update_running_mean:
            return f"the wrapper {type(layer).__name__}"
    core: Any = env.unwrapped
    has_switch = has_separate_envs(env) and all(core.call("has_wrapper_attr", "update_running_mean"))
    if has_switch and any(core.get_attr("update_running_mean")):
        return "NormalizeObservation or NormalizeReward in its lanes"
    return ""


def _layers(env: VectorEnv) -> Iterator[VectorEnv]:
    yield env
    if isinstance(env, VectorWrapper):
        yield from _layers(env.env)


def autoreset_mode(name: str, env: VectorEnv) -> AutoresetMode:
    """It is not guessed, since a wrong guess would silently pair actions with other episodes' steps."""
    declared = env.metadata.get("autoreset_mode")
    if has_separate_envs(env):  # its metadata may be shared with other vectors of the same class
        declared = getattr(env.unwrapped, "autoreset_mode", declared)
    try:
        return AutoresetMode(declared)
    except ValueError:
        raise InputError(
            f"""{name} must say when its lanes are reset. Set metadata["autoreset_mode"] to NEXT_STEP, """
            f"SAME_STEP or DISABLED of gymnasium.vector.AutoresetMode. It is {declared!r}."
        ) from None


def has_separate_envs(env: VectorEnv) -> bool:
    """Whether each lane is an ordinary environment, which `call` reaches."""
    return isinstance(env.unwrapped, SyncVectorEnv | AsyncVectorEnv)


def time_limit(env: VectorEnv) -> int | None:
    """The limit that it declares on its episodes, if any."""
    core: Any = env.unwrapped
    if has_separate_envs(env):
        has_limit = all(core.call("has_wrapper_attr", "_max_episode_steps"))
        return max(core.get_attr("_max_episode_steps")) if has_limit else None
    places = [{"max_episode_steps": getattr(core, "max_episode_steps", None)}, getattr(core, "config", None)]
    if isinstance(core.spec, EnvSpec):
        places += [core.spec.kwargs, vars(core.spec)]
    limits = (place.get("max_episode_steps") for place in places if isinstance(place, dict))
    limit = next((int(each) for each in limits if isinstance(each, numbers.Integral)), 0)
    return limit if 0 < limit < _NO_TIME_LIMIT else None
