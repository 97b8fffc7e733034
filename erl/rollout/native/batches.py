"""Writing jobs into a block of memory for the episode loop, and reading their episodes from it."""

import struct
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from erl.envs.tracking import InfoAccumulator
from erl.rollout.episode_buffer import EpisodeBuffer, invalid_reward_message
from erl.rollout.jobs import Episode, Job, Monitor, Steps
from erl.rollout.native import structures as c
from erl.rollout.native.library import NativeTask

# A longer list of jobs is played as several batches, so that its memory does not grow with its length.
_MOST_BYTES, _MOST_JOBS = 32 << 20, 4096
_LOW_64_BITS = 2**64 - 1
_ENDS = c.TERMINATED | c.TRUNCATED
_FAULTS = c.BAD_OBSERVATION | c.BAD_ACTION | c.BAD_REWARD


class Batch:
    """The first of `jobs`, as many as fit, written into the bytes that `reserve(size)` gives."""

    def __init__(self, task: NativeTask, jobs: Sequence[Job], reserve: Callable[[int], np.ndarray]) -> None:
        self.task, jobs = task, jobs[:_MOST_JOBS]
        self._size = c.HEADER_BYTES + len(jobs) * c.JOB.size
        self._size += -self._size % 64
        self._inputs: list[tuple[slice, np.ndarray]] = []
        self.widest_layer = self._reported_steps = 0
        rows = self._lay_out(jobs)
        self.jobs = jobs[: len(rows)]
        self.longest_cap = min(max([job.step_cap for job in self.jobs]), task.time_limit)

        self.memory = memory = reserve(self._size + c.ROW_BYTES)  # the loop may read a Row past an array
        self.address: int = memory.ctypes.data
        table, floats = b"".join(rows), memory[: self._size].view(np.float32)
        self.header = memory[: c.HEADER_BYTES].view(np.int64)
        self.header[:] = 0
        self.header[c.JOB_COUNT], self.header[c.WIDEST_LAYER] = len(rows), self.widest_layer
        table_memory = memory[c.HEADER_BYTES : c.HEADER_BYTES + len(table)]
        table_memory[:] = np.frombuffer(table, np.uint8)
        self.results = table_memory.view(c.RESULT)
        for place, values in self._inputs:
            floats[place] = values

    def _allocate(self, size: int) -> int:
        offset = self._size
        self._size += size + -size % 64
        return offset

    def _add_input(self, values: np.ndarray) -> int:
        offset = self._allocate(4 * len(values))
        self._inputs.append((slice(offset // 4, offset // 4 + len(values)), values))
        return offset

    def _lay_out(self, jobs: Sequence[Job]) -> list[bytes]:
        """Jobs often share a network, a scaling or a whole actor, which is then written only once."""
        task, rows, pack = self.task, list[bytes](), c.JOB.pack
        observation_bytes, info_bytes = 4 * task.task.observations.size, 24 * task.tracked_count
        step_bytes = 8 + observation_bytes + 4 * task.task.actions.head.size
        note_bytes = 8 * task.tracked_count * bool(task.notes)
        actors: dict[int, tuple[Any, ...]] = {}
        shared: dict[int, int] = {}
        for job in jobs:
            if (actor := actors.get(id(job.actor))) is None:
                actor = actors[id(job.actor)] = self._add_actor(job.actor, shared)
            cap = job.step_cap if job.step_cap < task.time_limit else task.time_limit
            steps = self._allocate(cap * step_bytes + observation_bytes) if job.record else 0
            info = self._allocate(info_bytes + cap * note_bytes * job.record) if info_bytes else 0
            rows.append(
                pack(*actor, job.seed & _LOW_64_BITS, job.noise_seed & _LOW_64_BITS, cap, steps, info)
            )
            if self._size > _MOST_BYTES:
                break
        return rows

    def _add_actor(self, actor: Any, shared: dict[int, int]) -> tuple[Any, ...]:
        network, scaling, noise = actor.network, actor.scaling, actor.exploration
        if id(network) not in shared:
            widths = [network.inputs, *network.hidden, network.head.outputs]
            shared[id(network)] = self._add_input(np.array(widths, np.int64).view(np.float32))
            self.widest_layer = max(self.widest_layer, *widths)
        if id(scaling) not in shared:
            shared[id(scaling)] = self._add_input(
                np.concatenate([scaling.shift, scaling.scale, scaling.limit])
            )
        policy = (
            len(network.hidden) + 1,
            shared[id(network)],
            self._add_input(actor.weights),
            shared[id(scaling)],
        )
        if noise is None:
            return *policy, 0, 0, 0.0, 0.0
        log_std, log_std_inputs = 0, 0
        if noise.spread_weights is not None:
            log_std = self._add_input(np.concatenate([noise.spread_weights.ravel(), noise.log_spread]))
            log_std_inputs = len(noise.spread_weights)
        elif noise.log_spread is not None:
            log_std = self._add_input(noise.log_spread)
        return *policy, log_std, log_std_inputs, noise.action_noise, noise.correlation

    def steps_done(self) -> int:
        return int(self.results["length"].sum())

    def report(self, monitor: Monitor | None) -> None:
        """Count the steps of the episodes that ended since the last report, and allow an interruption."""
        if monitor:
            before, self._reported_steps = self._reported_steps, self.steps_done()
            monitor.count(self.jobs[0], self._reported_steps - before)
            monitor.check()

    def episodes(self) -> list[Episode]:
        """Once all jobs are done. The recorded steps of a batch are views of three arrays of their own."""
        results, task = self.results, self.task
        if (recorded := results["length"][results["steps"] != 0]).size:
            observations, actions, rewards = task.gather_steps(self.address, len(recorded), recorded.sum())
        episodes, first_step, first_observation = [], 0, 0
        for job, (has_steps, info_at, _, length, flags, total, last_reward) in zip(
            self.jobs, results.tolist(), strict=True
        ):
            steps = None
            if has_steps:
                stop, last = first_step + length, first_observation + length + 1
                steps = Steps(
                    observations[first_observation:last], actions[first_step:stop], rewards[first_step:stop]
                )
                first_step, first_observation = stop, last
                if task.notes:
                    steps.notes = self._notes(info_at, length)
            info = self._info(info_at, length) if info_at and length else {}
            terminated, capped = bool(flags & c.TERMINATED), not flags & _ENDS
            episode = Episode(total, length, terminated, capped, "", steps, info, last_reward)
            episodes.append(episode if flags <= _ENDS else _irregular(job, episode, flags, last_reward))
        return episodes

    def _notes(self, offset: int, length: int) -> dict[str, np.ndarray]:
        count = self.task.tracked_count
        rows = np.ndarray((length, count), np.float64, self.memory, offset + 24 * count)
        return {name: rows[:, column].astype(np.float32) for name, column in self.task.notes.items()}

    def _info(self, offset: int, length: int) -> dict[str, float]:
        values = struct.unpack_from(f"{3 * self.task.tracked_count}d", self.memory.data, offset)
        return {
            name: values[index] / length if is_mean else values[index]
            for name, index, is_mean in self.task.info_values
        }


def _irregular(job: Job, episode: Episode, flags: int, last_reward: float) -> Episode:
    """An episode in which a number was not finite, by the same rules as in the other runners."""
    buffer = EpisodeBuffer(job, None, InfoAccumulator(()))  # type: ignore[arg-type]
    buffer.terminated, buffer.lacks_last_observation = (
        episode.terminated,
        bool(flags & c.BAD_LAST_OBSERVATION),
    )
    if flags & c.BAD_REWARD:
        buffer.record_fault(invalid_reward_message(last_reward), episode.length)
    if flags & c.BAD_OBSERVATION:
        buffer.record_fault("an observation is NaN or infinite", episode.length)
    if flags & c.BAD_ACTION:
        buffer.record_fault("an action is NaN or infinite", episode.length + 1)
    if steps := episode.steps:
        buffer.observations, buffer.actions = [steps.observations], [steps.actions]
        buffer.rewards, buffer.notes = steps.rewards.tolist(), steps.notes
    if flags & _FAULTS:
        return replace(buffer.episode(), length=episode.length, earned=episode.total)
    return replace(episode, steps=buffer.episode().steps if steps else None)
