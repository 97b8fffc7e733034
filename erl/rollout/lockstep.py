"""Playing a batch of episodes with one NumPy call per layer and step for all of them."""

import math
from typing import Any

import numpy as np

from erl.envs.maps import REWARD_MAP, reward_map
from erl.envs.results import step_parts
from erl.envs.task import Task
from erl.rollout.episode_buffer import LARGEST_REWARD, EpisodeBuffer, episode_error, unusable, write_last
from erl.rollout.jobs import TEST, Monitor
from populations.networks.acting import ActorBatch


def _choosers(task: Task, plays: list[EpisodeBuffer]) -> Any:
    if plays[0].job.actor.planner:
        from erl.rollout.planning import PlanningBatch

        return PlanningBatch(task, plays)
    # Tests stay on the CPU, as a saved policy does, so that it repeats them to the bit.
    device = "cpu" if plays[0].job.stream == TEST else task.acting_device
    return ActorBatch([play.job.actor for play in plays], [play.job.noise_seed for play in plays], device)


def step_together(
    task: Task, plays: list[EpisodeBuffer], observations: np.ndarray, monitor: Monitor | None
) -> None:
    actors = _choosers(task, plays)
    write, decode, tracks = task.observations.write, task.actions.each, bool(task.tracked)
    step, live, recording = 0, plays, any(play.job.record for play in plays)
    grid = task.actions.head.grid
    unfiled: list[tuple[np.ndarray, np.ndarray]] = []
    _note_faults(live, observations, "an observation", step)
    while True:
        step += 1
        actions, outputs = actors.act(observations)
        _note_faults(live, outputs, "an action", step)
        observations = np.zeros(observations.shape, np.float32)
        decoded, going = decode(actions), []
        for row, play in enumerate(live):
            if play.fault:
                continue
            try:
                observation, reward, terminated, truncated, info = step_parts(play.env.step(decoded[row]))
                if terminated or truncated or step >= play.job.step_cap:
                    play.terminated, play.truncated, play.ended = bool(terminated), bool(truncated), True
                    write_last(task, play, observation, observations, row)
                else:
                    write(observation, observations, row)
                if tracks:
                    play.tracked_info.add(info)
                if grid:
                    play.note(REWARD_MAP, rewards := reward_map(info, reward, grid))
                    reward = reward if np.isfinite(rewards).all() else math.nan
            except (Exception, SystemExit) as error:
                raise episode_error(task, play.job, f"at step {step}", error) from error
            play.rewards.append(reward)
            if not abs(reward) < LARGEST_REWARD:
                play.note_fault(unusable(reward), step)
            elif not play.ended:
                going.append(row)
        _note_faults(live, observations, "an observation", step)
        if monitor:
            monitor.count(live[0].job, len(live))
            monitor.check()
        if recording:
            unfiled.append((observations.astype(task.observations.recorded_type, copy=False), actions))
        if len(going) < len(live):
            if recording:
                _file_steps(live, unfiled)
            if not going:
                return
            live, observations, unfiled = [live[row] for row in going], observations[going], []
            actors.keep(going)


def _file_steps(live: list[EpisodeBuffer], steps: list[tuple[np.ndarray, np.ndarray]]) -> None:
    """Give each play its column of the batch's (observations, actions), which is cheaper than row by row."""
    observations, actions = map(np.array, zip(*steps, strict=True))
    for row, play in enumerate(live):
        play.observations.append(observations[:, row])
        play.actions.append(actions[:, row])


def _note_faults(live: list[EpisodeBuffer], values: np.ndarray, what: str, step: int) -> None:
    flat = values.ravel()
    if not math.isfinite(flat.dot(flat)):
        for play, row in zip(live, values, strict=True):
            if not np.isfinite(row).all():
                play.note_fault(f"{what} is NaN or infinite", step)
