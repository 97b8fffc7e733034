"""Describing a vector environment as a task."""

import contextlib
from dataclasses import replace

from erl.envs.codecs import codecs_of
from erl.envs.making import EnvSource
from erl.envs.masks import MaskReader
from erl.envs.results import failure
from erl.envs.task import DEFAULT_STEP_CAP, Task
from erl.envs.tracking import TrackedInfo
from erl.envs.vector.first_lane import FirstLane
from erl.envs.vector.making import time_limit
from erl.envs.vector.seeding import find_traits
from erl.envs.vector.simulator import Simulator, VectorTraits
from erl.envs.wrappers import Env, layers
from erl.errors import InputError


def vector_task(
    source: EnvSource, env: Env, max_episode_steps: int | str, track_info: tuple[str, ...]
) -> Task:
    """`env` is the first lane of an instance that the source made. It takes a few steps, and is closed."""
    with contextlib.closing(env):
        lane = env.unwrapped
        assert isinstance(lane, FirstLane)
        mask = next((layer.name for layer in layers(env) if isinstance(layer, MaskReader)), "none")
        source = replace(source, wrapper_config=replace(source.wrapper_config, action_mask=mask))
        limit, tracked = time_limit(lane.simulator.env), [*env.metadata.get("track_info", ()), *track_info]
        given = max_episode_steps if isinstance(max_episode_steps, int) else None
        task = Task(
            source,
            *codecs_of(env),
            step_cap=given or limit or DEFAULT_STEP_CAP,
            cap_is_guessed=not (given or limit),
            reusable=True,
            tracked=tuple(dict.fromkeys(map(TrackedInfo.parse, tracked))),
            is_standard=False,
            lanes=lane.simulator.count,
        )
        try:
            traits = find_traits(task, lane.simulator)
        except (Exception, SystemExit) as error:
            raise failure(source.name, "when it was examined", error) from error
    if limit and task.step_cap > limit:
        traits = _with_time_limit(source, traits, task.step_cap, limit)
    return replace(task, source=replace(source, vector=traits))


def _with_time_limit(source: EnvSource, traits: VectorTraits, wanted: int, own: int) -> VectorTraits:
    """A lane cannot be played past its simulator's limit, so the simulator has to be given the higher one."""
    traits = replace(traits, keywords={"max_episode_steps": wanted})
    with (
        contextlib.suppress(Exception),
        contextlib.closing(Simulator(replace(source, vector=traits))) as longer,
    ):
        if (time_limit(longer.env) or wanted) >= wanted:
            return traits
    raise InputError(
        f"{source.name} ends its episodes after {own:,} steps, so they cannot last {wanted:,}. Raise the "
        "limit in the environment, let it take the keyword max_episode_steps, or lower --max-episode-steps."
    )
