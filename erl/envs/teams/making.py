"""Putting a PettingZoo environment inside a run's wrappers, and refusing one that a policy cannot share."""

from collections.abc import Callable
from typing import Any

import gymnasium
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils.conversions import aec_to_parallel

from erl.envs.teams.views import AgentViews
from erl.envs.wrappers import WrapperConfig, wrapped
from erl.errors import InputError
from erl.settings.specs import parse_spec

_PADDING = {"observation": "supersuit:pad_observations_v0", "action": "supersuit:pad_action_space_v0"}


def with_wrappers(name: str, env: Any, config: WrapperConfig, load: Callable[[Any], Any]) -> AgentViews:
    """The environment as the policy sees it. If it is refused, it is closed."""
    try:
        env = _parallel(name, env)
        for wrapper, reference in zip(config.wrappers, config.names(), strict=True):
            options = parse_spec(wrapper).options if isinstance(wrapper, str) else {}
            env = wrapped(env, _for_teams(load(reference)), reference, options, ParallelEnv)
        _require_playable(name, env, config)
        return AgentViews(env, config, load)
    except InputError:
        env.close()
        raise


def _parallel(name: str, env: Any) -> Any:
    if not isinstance(env, AECEnv):
        return env
    if not getattr(env, "metadata", {}).get("is_parallelizable"):
        raise InputError(
            f"{name} is an AEC environment, whose agents take turns, and the engine needs them to act at "
            """once. If its state changes only after all have acted, set metadata["is_parallelizable"] to """
            "True. Otherwise write a gymnasium.Env for one agent, whose step() also plays the others' turns."
        )
    return aec_to_parallel(env)


def _for_teams(wrapper: Any) -> Any:
    if isinstance(wrapper, type) and issubclass(wrapper, gymnasium.Wrapper):
        raise InputError(
            f"The wrapper {wrapper.__name__} is Gymnasium's kind, and this is a PettingZoo environment. Give "
            "a wrapper that takes a ParallelEnv and returns one, as those of the package supersuit do."
        )
    return wrapper


def _require_playable(name: str, env: Any, config: WrapperConfig) -> None:
    if not getattr(env, "possible_agents", None):
        raise InputError(f"{name} must list every agent that can appear in possible_agents, when it is made.")
    first, *others = env.possible_agents
    for kind, space_of in (("observation", env.observation_space), ("action", env.action_space)):
        for other in others:
            if space_of(other) != space_of(first):
                raise InputError(
                    f"One policy plays all agents of {name}, so they need the same {kind} space. But {first} "
                    f"has {space_of(first)}, and {other} has {space_of(other)}. If they work towards the "
                    f"same goal, install supersuit and add {_PADDING[kind]} to --wrapper. If they are "
                    "opponents, write a wrapper that plays one side and shows only the other."
                )
    if isinstance(env.observation_space(first), gymnasium.spaces.Graph):
        raise InputError(f"{name} is a PettingZoo environment, in which a Graph is not supported. Use a Box.")
    if config.frame_skip > 1:
        raise InputError(
            f"{name} is a PettingZoo environment, to which --frame-skip does not apply. Install supersuit, "
            f"and use --wrapper supersuit:frame_skip_v0,num_frames={config.frame_skip}."
        )
