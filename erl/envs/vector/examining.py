"""What a task needs to know of a vector environment: its lanes, its time limit and how it is seeded."""

import contextlib
from dataclasses import replace

from erl.envs.codecs import codecs_of
from erl.envs.results import failure
from erl.envs.vector.first_lane import FirstLane
from erl.envs.vector.lanes import VectorLanes
from erl.envs.vector.making import time_limit
from erl.envs.vector.seeding import find_traits
from erl.envs.vector.simulator import Simulator, Source, VectorTraits
from erl.envs.wrappers import Env
from erl.errors import InputError


def examine(source: Source, env: Env, step_cap: int | None) -> tuple[VectorTraits, int, int | None]:
    """Its traits, its number of lanes and its own time limit. `env` is its first lane."""
    lane = env.unwrapped
    assert isinstance(lane, FirstLane)
    simulator, codecs = lane.simulator, codecs_of(env)
    simulator.source, limit = source, time_limit(simulator.env)
    try:
        traits = find_traits(VectorLanes(simulator, *codecs))
    except (Exception, SystemExit) as error:
        raise failure(source.name, "when it was examined", error) from error
    if limit and step_cap and step_cap > limit:
        traits = replace(traits, keywords={"max_episode_steps": step_cap})
    return traits, simulator.count, limit


def require_time_limit(source: Source, wanted: int, own: int) -> None:
    """A lane cannot be played past its simulator's limit, so the simulator has to take the higher one."""
    with contextlib.suppress(Exception), contextlib.closing(Simulator(source)) as longer:
        if (time_limit(longer.env) or wanted) >= wanted:
            return
    raise InputError(
        f"{source.name} ends its episodes after {own:,} steps, so they cannot last {wanted:,}. Raise the "
        "limit in the environment, let it take the keyword max_episode_steps, or lower --max-episode-steps."
    )
