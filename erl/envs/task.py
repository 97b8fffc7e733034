"""An environment as the engine sees it: how to make it, its codecs, its step cap and its play mode."""

import contextlib
import gc
import math
import numbers
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from gymnasium.wrappers import TimeLimit

from erl.envs import generators
from erl.envs.actions import ActionCodec
from erl.envs.codecs import codecs_of
from erl.envs.making import EnvSource, open_files
from erl.envs.maps import map_picture
from erl.envs.masks import MaskReader
from erl.envs.play_modes import SINGLE_PROCESS_MODES
from erl.envs.spaces import ObservationCodec
from erl.envs.tracking import TrackedInfo
from erl.envs.wrappers import Env, WrapperConfig, has_normaliser, layers, outermost_stateful_layer
from erl.errors import InputError
from erl.settings.config import Config

DEFAULT_STEP_CAP = 1000
# From this many milliseconds a frame, a simulator counts as slow.
SLOW_FRAME_COST = 2.0
# Gymnasium's own families in which a seeded reset erases all history. In Box2D it does not.
FULLY_RESET_FAMILIES = tuple(
    f"gymnasium.envs.{family}." for family in ("classic_control", "mujoco", "toy_text")
)
_STANDARD_MODULES = ("gymnasium.envs.", "ale_py.", "erl.envs.")


@dataclass(frozen=True)
class Task:
    source: EnvSource
    observations: ObservationCodec
    actions: ActionCodec
    # The most frames in an episode. It is a guess if neither the user nor the environment set it.
    step_cap: int
    cap_is_guessed: bool
    # A seeded reset erases all history, so one instance may play many episodes.
    reusable: bool
    tracked: tuple[TrackedInfo, ...]
    # It is an unmodified task of Gymnasium's, Atari's or the engine's own, and so needs no probes.
    is_standard: bool
    # A time limit that it enforces without declaring it, as Atari does.
    known_step_limit: int = 0
    # For how many steps `evaluate` follows an episode that a guessed cap cuts, to see whether it ends.
    longest_episode: int = 0
    # It is written in C, and has no wrapper that needs Python.
    is_native: bool = False
    # The number of sub-environments of a vector environment, and otherwise 0.
    lanes: int = 0
    # The number of possible agents of a PettingZoo environment, and otherwise 0.
    agents: int = 0
    # A key of PLAY_MODES. If the user gave it, the probes only measure episodes.
    play: str = "together"
    play_is_given: bool = False
    # A slow task reports its progress, and can be stopped, at every step.
    slow: bool = False
    # The C kernel chooses the actions of plain networks.
    compiled: bool = False
    # Where a torch module chooses actions.
    acting_device: str = "cpu"
    # If the action can be read as a map with one choice per pixel: the observation's format as a picture.
    map_picture: dict[str, Any] | None = None
    # The user's controller, or a reference to it, for the jobs that it plays.
    controller: Any = None

    @property
    def is_one_decision(self) -> bool:
        """Whether every episode is one action on the same observation."""
        return self.step_cap == 1 and self.observations.constant

    @property
    def plays_in_c(self) -> bool:
        """Whether whole episodes of plain networks play in C. That keeps no history between episodes."""
        return self.is_native and self.play not in SINGLE_PROCESS_MODES

    @property
    def normaliser_rows(self) -> int | None:
        """How many observations of a batch a normaliser counts. In C, a step costs less than counting it."""
        return 1024 if self.plays_in_c else None

    def with_settings(self, config: Config) -> "Task":
        """This task with the settings that the probes or the user chose for it."""
        pairs = (text.split("=") for text in config.observation_offsets)
        return replace(
            self,
            observations=self.observations.with_offsets(
                [(int(entry), float(value)) for entry, value in pairs]
            ),
            step_cap=config.endless_cap if self.cap_is_guessed else self.step_cap,
            reusable=self.reusable or config.reuse_envs,
            play=config.play,
            slow=config.frame_cost >= SLOW_FRAME_COST,
            compiled=config.kernel == "compiled",
            acting_device=config.acting_device,
        )

    def as_map(self) -> "Task":
        observations = ObservationCodec([self.observations.leaves[0] | {"picture": self.map_picture}])
        return replace(
            self, observations=observations, actions=ActionCodec(self.actions.description | {"map": True})
        )

    def as_seen_by(self, observations: ObservationCodec, actions: ActionCodec) -> "Task":
        """This task for a policy that was made for those spaces.

        Actions are clipped to this task's bounds.
        """
        mismatch = self.observations.mismatch(self.actions.head, observations, actions.head)
        if not mismatch and observations.resizable:
            return self
        if not mismatch and actions.description.get("start") != self.actions.description.get("start"):
            mismatch = "its actions are numbered from another start. Use one with the same spaces."
        if mismatch:
            raise InputError(f"{self.source.name} does not fit the policy: {mismatch}")
        return replace(self, observations=observations, actions=actions.within(self.actions))


def open_task(
    target: Any,
    kwargs: dict[str, Any],
    wrapper_config: WrapperConfig = WrapperConfig(),  # noqa: B008  (it is frozen)
    *,
    max_episode_steps: int | str = "auto",
    track_info: tuple[str, ...] = (),
) -> Task:
    """Make one instance and describe it. Only a vector environment takes any steps.

    `lift_limits` and `raw_units` stay set in the task only if the environment has such wrappers to remove.
    """
    files = open_files()
    with generators.preserved():
        task = _described(target, kwargs, wrapper_config, max_episode_steps, track_info)
    if open_files() > files:
        gc.collect()  # an instance that has no close() holds its lock or port until it is collected
    return task


def _described(
    target: Any,
    kwargs: dict[str, Any],
    wrapper_config: WrapperConfig,
    max_episode_steps: int | str,
    track_info: tuple[str, ...],
) -> Task:
    entropy = generators.ENTROPY.getstate()
    source, env = EnvSource(
        target, kwargs, replace(wrapper_config, lift_limits=False, raw_units=False)
    ).resolve_and_make()
    if type(env.unwrapped).__module__.startswith("erl.envs.vector."):
        return _described_vector(source, env, max_episode_steps, track_info)
    if type(env).__module__.startswith("erl.envs.teams."):
        return _described_team(source, env, max_episode_steps, track_info)
    if raw := wrapper_config.raw_units and has_normaliser(env):
        env.close()
        source, env = replace(
            source, wrapper_config=replace(source.wrapper_config, raw_units=True)
        ).resolve_and_make()
    with contextlib.closing(env):
        limits = [layer._max_episode_steps for layer in layers(env) if isinstance(layer, TimeLimit)]
        cap = math.ceil(min(limits) / wrapper_config.frame_skip) if limits else DEFAULT_STEP_CAP
        lift = False
        if isinstance(max_episode_steps, int):
            # The user's cap replaces the environment's limit, in either direction.
            cap = max_episode_steps
            if source.registered is not None and source.registered.max_episode_steps:
                source = replace(source, registered=replace(source.registered, max_episode_steps=None))
                limits = limits[:-1] if wrapper_config.wrappers else limits[1:]
            lift = wrapper_config.lift_limits and any(
                limit < cap * wrapper_config.frame_skip for limit in limits
            )
        mask = next((layer.name for layer in layers(env) if isinstance(layer, MaskReader)), "none")
        core, tracked = outermost_stateful_layer(env), [*env.metadata.get("track_info", ()), *track_info]
        is_unmodified = core is env.unwrapped
        if (
            type(core).__module__.startswith(FULLY_RESET_FAMILIES)
            and generators.ENTROPY.getstate() != entropy
        ):
            is_unmodified = False  # its constructor draws the task, as a random map is drawn
        return Task(
            replace(
                source,
                wrapper_config=replace(wrapper_config, action_mask=mask, lift_limits=lift, raw_units=raw),
            ),
            *codecs_of(env),
            step_cap=cap,
            cap_is_guessed=not limits and not isinstance(max_episode_steps, int),
            reusable=(
                is_unmodified
                and (
                    type(core).__module__.startswith(FULLY_RESET_FAMILIES)
                    or bool(core.metadata.get("reusable"))
                )
            ),
            tracked=tuple(dict.fromkeys(map(TrackedInfo.parse, tracked))),
            is_standard=is_unmodified
            and type(core).__module__.startswith(_STANDARD_MODULES)
            and not core.metadata.get("needs_probes"),
            is_native=source.is_native(env),
            known_step_limit=math.ceil(_atari_limit(core) / wrapper_config.frame_skip),
            map_picture=None if mask != "none" else map_picture(env.observation_space, env.action_space),
        )


def _described_vector(
    source: EnvSource, env: Env, max_episode_steps: int | str, track_info: tuple[str, ...]
) -> Task:
    """`env` is the first lane of a vector environment."""
    from erl.envs.vector.examining import examine, require_time_limit

    given = max_episode_steps if isinstance(max_episode_steps, int) else None
    with contextlib.closing(env):
        mask = next((layer.name for layer in layers(env) if isinstance(layer, MaskReader)), "none")
        source = replace(source, wrapper_config=replace(source.wrapper_config, action_mask=mask))
        traits, lanes, limit = examine(source, env, given)
    source, tracked = replace(source, vector=traits), [*env.metadata.get("track_info", ()), *track_info]
    if given and limit and given > limit:
        require_time_limit(source, given, limit)
    return Task(
        source,
        *codecs_of(env),
        step_cap=given or limit or DEFAULT_STEP_CAP,
        cap_is_guessed=not (given or limit),
        reusable=True,
        tracked=tuple(dict.fromkeys(map(TrackedInfo.parse, tracked))),
        is_standard=False,
        lanes=lanes,
    )


def _described_team(
    source: EnvSource, team: Any, max_episode_steps: int | str, track_info: tuple[str, ...]
) -> Task:
    with contextlib.closing(team):
        views, tracked = team.views, [*team.metadata.get("track_info", ()), *track_info]
        limit = getattr(team.core, "max_cycles", None)  # PettingZoo's usual name, which no wrapper need obey
        return Task(
            replace(source, wrapper_config=replace(source.wrapper_config, action_mask=views.mask_name)),
            *codecs_of(views.view),
            step_cap=max_episode_steps if isinstance(max_episode_steps, int) else DEFAULT_STEP_CAP,
            cap_is_guessed=not isinstance(max_episode_steps, int),
            reusable=False,
            tracked=tuple(dict.fromkeys(map(TrackedInfo.parse, tracked))),
            is_standard=False,
            known_step_limit=int(limit) if isinstance(limit, numbers.Integral) and int(limit) > 0 else 0,
            agents=len(views.possible_agents),
        )


def _atari_limit(env: Env) -> float:
    keywords = env.unwrapped.spec.kwargs if env.unwrapped.spec else {}
    return (keywords.get("max_num_frames_per_episode") or 0) / min(np.ravel(keywords.get("frameskip", 4)))
