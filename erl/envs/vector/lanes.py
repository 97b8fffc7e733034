"""Lanes that step together, in the engine's units, and alike in every autoreset mode."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol

import numpy as np
from gymnasium.vector import AutoresetMode

from erl.envs.actions import ActionCodec
from erl.envs.spaces import ObservationCodec
from erl.envs.tracking import TrackedInfo
from erl.envs.vector.infos import LaneTracker
from erl.envs.vector.masks import LaneMasks
from erl.envs.vector.observations import LaneObservations, lane_of
from erl.envs.vector.simulator import EACH_LANE, Simulator
from erl.errors import InputError


class LaneStep(NamedTuple):
    """A row for each lane. Where an episode ended it has the true last observation, or else NaN."""

    observations: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    notes: Mapping[str, np.ndarray] = MappingProxyType({})
    """The values of the info entries that are tracked at each step."""


class Lanes(Protocol):
    """All that a runner knows of a batched simulator. Observations and actions are in the engine's form."""

    count: int

    def reset(self, seeds: Sequence[int]) -> np.ndarray:
        """Begins an episode in every lane, and returns the observations. `seeds` are for the first lanes."""

    def step(self, actions: np.ndarray, is_playing: np.ndarray) -> LaneStep:
        """The rows of lanes that are not playing mean nothing, in the actions and in the result."""

    def restart(self, idle: np.ndarray, seeds: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """Those of the `idle` lanes in which an episode can begin now, and their observations.

        They take the `seeds` in order, so there are no more of them than seeds.
        """

    def observation(self, lane: int) -> Any:
        """A playing lane's newest observation, before it is encoded."""

    def tracked_info(self, lane: int) -> dict[str, float]:
        """Of the lane's episode so far."""

    def close(self) -> None: ...


class VectorLanes:
    """The lanes of a Gymnasium vector environment. Observations are encoded as `dtype`."""

    def __init__(
        self,
        simulator: Simulator,
        observations: ObservationCodec,
        actions: ActionCodec,
        tracked: Sequence[TrackedInfo] = (),
        dtype: Any = np.float32,
    ) -> None:
        self.simulator, self.count, self.head = simulator, simulator.count, actions.head
        self._decode, config = actions.decode, simulator.source.wrapper_config
        self.encoder = LaneObservations(observations, self.count, config.frame_stack, dtype)
        self._tracker = LaneTracker(tracked, self.count) if tracked else None
        has_mask = self.head.mask_at is not None
        self._mask_reader = LaneMasks(simulator.env, config.action_mask, self.head) if has_mask else None
        self._masks: np.ndarray | None = None
        self._no_lanes = np.zeros(self.count, bool)
        # The lanes whose episode ended in the latest step, and those that the simulator reset in it.
        self._ended = self._was_reset = self._no_lanes

    def reset(self, seeds: Sequence[int]) -> np.ndarray:
        self._ended = self._was_reset = self._no_lanes
        self._masks, lanes = None, np.arange(self.count)
        self._read_reset(lanes, *self.simulator.reset(seeds))
        return self._begin(lanes)

    def _read_reset(self, lanes: np.ndarray, observations: Any, info: Any) -> None:
        self._observations, self.parts = observations, self.encoder.parts(observations)
        if self._mask_reader:
            masks = self._mask_reader.read(self.simulator.env, observations, info)
            self._masks = masks if self._masks is None else self._masks
            self._masks[lanes] = masks[lanes]
        self._ended = self._ended.copy()
        self._ended[lanes] = False

    def _begin(self, lanes: np.ndarray) -> np.ndarray:
        if self._tracker:
            self._tracker.clear(lanes)
        if self._mask_reader and self._masks is not None:
            self._mask_reader.completed(self._masks, self._no_lanes, lanes)
        return self.encoder.first(self.parts, self._masks, lanes)

    def restart(self, idle: np.ndarray, seeds: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        simulator = self.simulator
        # An autoreset would not use the job's seed.
        if simulator.traits.seeding == EACH_LANE or simulator.mode is AutoresetMode.DISABLED:
            lanes = idle[: len(seeds) * simulator.traits.takes_reset_mask]
            if len(lanes):
                self._read_reset(lanes, *simulator.reset_lanes(lanes, seeds[: len(lanes)]))
        else:
            lanes = idle[self._was_reset[idle]][: len(seeds)]
        return lanes, self._begin(lanes) if len(lanes) else np.zeros(0)

    def step(self, actions: np.ndarray, is_playing: np.ndarray) -> LaneStep:
        simulator, mode, reader = self.simulator, self.simulator.mode, self._mask_reader
        # Such a simulator may refuse to step a lane whose episode has ended.
        if mode is AutoresetMode.DISABLED and simulator.traits.takes_reset_mask and self._ended.any():
            lanes = np.flatnonzero(self._ended)
            self._read_reset(lanes, *simulator.reset_lanes(lanes))
        if reader and self._masks is not None:
            actions = np.where(is_playing[:, None], actions, reader.first_allowed(self._masks))
        observations, rewards, terminated, truncated, info = self._checked(
            simulator.env.step(self._decode(actions))
        )
        ended = terminated | truncated
        if mode is not AutoresetMode.DISABLED:
            self._was_reset = ended if mode is AutoresetMode.SAME_STEP else self._ended
        self._ended = ended
        parts = self.parts = self.encoder.parts(observations)
        self._observations = observations
        masks = self._masks = reader.read(simulator.env, observations, info) if reader else None

        # The lanes whose last step is hidden behind their reset.
        hidden = ended & is_playing if mode is AutoresetMode.SAME_STEP and ended.any() else None
        missing: list[int] = []
        if hidden is not None:
            last = {lane: _last_observation(info, lane) for lane in np.flatnonzero(hidden).tolist()}
            parts, missing = self.encoder.with_last(parts, last)
            if reader and masks is not None:
                masks = reader.of_last_steps(masks, last | dict.fromkeys(missing), info)
        if reader and masks is not None:
            masks = reader.completed(masks, terminated, is_playing & ~ended)
        notes = self._tracker.add(info, hidden) if self._tracker else {}
        encoded = self.encoder.next(parts, masks, ended | ~is_playing)
        if missing:
            encoded[missing] = np.nan
        return LaneStep(encoded, rewards, terminated, truncated, notes)

    def _checked(self, result: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, Any]:
        if not isinstance(result, tuple | list) or len(result) != 5:
            got = f"{len(result)} values" if isinstance(result, tuple | list) else f"{result!r:.60}"
            raise InputError(
                f"step() must return (observations, rewards, terminated, truncated, info), not {got}."
            )
        observations, rewards, terminated, truncated, info = result
        return (
            observations,
            self._column("rewards", rewards, np.float64),
            self._column("terminated", terminated, bool),
            self._column("truncated", truncated, bool),
            info or {},
        )

    def _column(self, name: str, values: Any, dtype: Any) -> np.ndarray:
        column = np.asarray(values, dtype)
        if column.size != self.count:
            raise InputError(
                f"step() must return {name} with one value for each of the {self.count} lanes, not with the "
                f"shape {column.shape}."
            )
        return column.ravel()

    def observation(self, lane: int) -> Any:
        return lane_of(self._observations, lane)

    def tracked_info(self, lane: int) -> dict[str, float]:
        return self._tracker.results(lane) if self._tracker else {}

    def close(self) -> None:
        self.simulator.close()


def _last_observation(info: Any, lane: int) -> Any:
    """`final_obs` has an object for each lane, or else is a batch like the observations."""
    final = info.get("final_obs")
    if final is None:
        return None
    return final[lane] if isinstance(final, list) else lane_of(final, lane)
