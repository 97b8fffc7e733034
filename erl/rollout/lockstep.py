"""Playing a batch of episodes in lock-step, so that one forward pass per step serves them all."""

import math
from typing import Any

import numpy as np

from erl.envs.maps import REWARD_MAP, reward_map
from erl.envs.results import step_parts
from erl.envs.task import Task
from erl.rollout.episode_buffer import LARGEST_REWARD, EpisodeBuffer, episode_error, invalid_reward_message
from erl.rollout.jobs import TEST, Monitor
from populations.networks.acting import ActorBatch


def _action_selector(task: Task, buffers: list[EpisodeBuffer]) -> Any:
    if buffers[0].job.actor.planner:
        from erl.rollout.planning import PlanningBatch

        return PlanningBatch(task, buffers)
    # A saved policy acts on the CPU, so tests do too. It then repeats them exactly.
    device = "cpu" if buffers[0].job.stream == TEST else task.acting_device
    return ActorBatch(
        [buffer.job.actor for buffer in buffers], [buffer.job.noise_seed for buffer in buffers], device
    )


def step_together(
    task: Task,
    buffers: list[EpisodeBuffer],
    observations: np.ndarray,
    monitor: Monitor | None,
    actors: Any = None,
) -> None:
    actors = actors or _action_selector(task, buffers)
    write, decode, tracks = task.observations.write, task.actions.each, bool(task.tracked)
    step, live, recording = 0, buffers, any(buffer.job.record for buffer in buffers)
    grid = task.actions.head.grid
    unstored: list[tuple[np.ndarray, np.ndarray]] = []
    _record_non_finite(live, observations, "an observation", step)
    while True:
        step += 1
        actions, outputs = actors.act(observations)
        _record_non_finite(live, outputs, "an action", step)
        observations = np.zeros(observations.shape, np.float32)
        decoded, continuing = decode(actions), []
        for row, buffer in enumerate(live):
            if buffer.fault:
                continue
            try:
                observation, reward, terminated, truncated, info = step_parts(buffer.env.step(decoded[row]))
                if terminated or truncated or step >= buffer.job.step_cap:
                    buffer.terminated, buffer.truncated = bool(terminated), bool(truncated)
                    buffer.write_last_observation(task, observation, observations, row)
                else:
                    write(observation, observations, row)
                    buffer.latest = observation
                if tracks:
                    buffer.tracked_info.add(info)
                if grid:
                    buffer.note(REWARD_MAP, rewards := reward_map(info, reward, grid))
                    reward = reward if np.isfinite(rewards).all() else math.nan
            except (Exception, SystemExit) as error:
                raise episode_error(task, buffer.job, f"at step {step}", error) from error
            buffer.rewards.append(reward)
            if not abs(reward) < LARGEST_REWARD:
                buffer.record_fault(invalid_reward_message(reward), step)
            elif not buffer.ended:
                continuing.append(row)
        _record_non_finite(live, observations, "an observation", step)
        if monitor:
            monitor.count(live[0].job, len(live))
            monitor.check()
        if recording:
            unstored.append((observations.astype(task.observations.recorded_type, copy=False), actions))
        if len(continuing) < len(live):
            if recording:
                _store_steps(live, unstored)
            if not continuing:
                return
            live, observations, unstored = [live[row] for row in continuing], observations[continuing], []
            actors.keep(continuing)


def _store_steps(live: list[EpisodeBuffer], steps: list[tuple[np.ndarray, np.ndarray]]) -> None:
    """Give each buffer its column of the batch's steps. That is faster than appending step by step."""
    observations, actions = map(np.array, zip(*steps, strict=True))
    for row, buffer in enumerate(live):
        buffer.observations.append(observations[:, row])
        buffer.actions.append(actions[:, row])


def _record_non_finite(live: list[EpisodeBuffer], values: np.ndarray, what: str, step: int) -> None:
    flat = values.ravel()
    if not math.isfinite(flat.dot(flat)):
        for buffer, row in zip(live, values, strict=True):
            if not np.isfinite(row).all():
                buffer.record_fault(f"{what} is NaN or infinite", step)
