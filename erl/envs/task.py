"""An environment as the engine sees it: a recipe, codecs and a step cap."""

import contextlib
import math
from dataclasses import dataclass, replace
from typing import Any

from erl.envs.codecs import codec_of
from erl.envs.making import EnvSource, forgets_on_reset, own_step_limit
from erl.envs.spaces import ActionCodec, ObservationCodec
from erl.errors import InputError

DEFAULT_STEP_CAP = 1000


@dataclass(frozen=True)
class Task:
    """`step_cap` is in frames. `guessed_cap` says that neither the user nor the environment set it."""

    source: EnvSource
    observations: ObservationCodec
    actions: ActionCodec
    step_cap: int
    guessed_cap: bool
    reusable: bool
    info_keys: tuple[str, ...]

    @property
    def is_one_decision(self) -> bool:
        """Whether every episode is one action on the same observation."""
        return self.step_cap == 1 and self.observations.constant

    def as_seen_by(self, observations: ObservationCodec, actions: ActionCodec) -> "Task":
        """This task for a policy that was made for those spaces."""
        if misfit := self.observations.misfit(self.actions.head, observations, actions.head):
            raise InputError(f"{self.source.name} does not fit the policy: {misfit}")
        return self if observations.resizable else replace(self, observations=observations, actions=actions)


def open_task(
    target: Any,
    kwargs: dict[str, Any],
    *,
    max_episode_steps: int | str = "auto",
    frame_skip: int = 1,
    reuse: bool = False,
    track_info: tuple[str, ...] = (),
) -> Task:
    """Make one instance, take no step in it, and describe it."""
    source, env = EnvSource(target, kwargs, frame_skip).probe()
    try:
        with contextlib.closing(source.make()) if callable(target) else contextlib.nullcontext() as other:
            if other is not None and other.unwrapped is env.unwrapped:
                raise InputError(
                    f"{source.name} returned the same object twice. Episodes play side by side, so it must "
                    "make a new environment each time it is called."
                )
        if not all(hasattr(env, name) for name in ("observation_space", "action_space")):
            raise InputError(f"{source.name} must set observation_space and action_space when it is made.")
        own_limit = own_step_limit(env)
        cap = math.ceil(own_limit / frame_skip) if own_limit else DEFAULT_STEP_CAP
        if isinstance(max_episode_steps, int):
            cap = max_episode_steps
            if own_limit and source.registered is not None:
                # The user's cap replaces the registered limit, in either direction.
                source = replace(source, registered=replace(source.registered, max_episode_steps=None))
        return Task(
            source,
            codec_of(env),
            ActionCodec.of(env.action_space),
            step_cap=cap,
            guessed_cap=own_limit is None and not isinstance(max_episode_steps, int),
            reusable=reuse or forgets_on_reset(env),
            info_keys=tuple(dict.fromkeys([*env.metadata.get("track_info", ()), *track_info])),
        )
    finally:
        env.close()
