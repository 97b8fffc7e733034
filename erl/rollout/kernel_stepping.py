"""Playing one episode at a time while the C kernel chooses the actions. It is too fast to gain by a batch."""

from collections.abc import Callable
from typing import Any

import numpy as np

from erl.envs.results import step_parts
from erl.envs.task import Task
from erl.rollout.episode_buffer import LARGEST_REWARD, EpisodeBuffer, episode_error, invalid_reward_message
from erl.rollout.jobs import TEST, Job, Monitor
from populations.networks.mlp import Mlp
from portfolio.kernel.player import BAD_OBSERVATION, Player


def acts_in_kernel(task: Task, job: Job) -> bool:
    """A saved policy acts in NumPy, so tests do too. It then repeats them exactly."""
    return (
        task.compiled and job.stream != TEST and isinstance(job.actor.network, Mlp) and not job.actor.planner
    )


class KernelStepper:
    def __init__(self, task: Task, network: Mlp) -> None:
        self._task, codec = task, task.actions
        is_box = not codec.head.discrete and codec.dtype == np.float32
        self._player = player = Player(
            network, (codec.middle, codec.half, codec.low, codec.high) if is_box else ()
        )
        decoded = player.decoded.reshape(codec.shape)
        # Makes the environment's action from the kernel's result and the step's row in the block.
        # The common kinds of action bypass the codec, for speed.
        self._decode: Callable[[int, int], Any]
        if is_box:
            self._decode = lambda choice, row: decoded.copy()
        elif not codec.head.discrete:
            self._decode = lambda choice, row: codec.each(player.actions[row : row + 1])[0]
        elif codec.shape:
            self._decode = lambda choice, row: codec.each(player.actions[row : row + 1].astype(np.int64))[0]
        else:
            start = int(codec.start[0])
            self._decode = lambda choice, row: choice + start

    def step(self, buffers: list[EpisodeBuffer], observations: np.ndarray, monitor: Monitor | None) -> None:
        """Like `step_together`, for a single episode."""
        (buffer,), player = buffers, self._player
        player.begin(buffer.job.actor, buffer.job.noise_seed)
        player.observations[0] = observations[0]
        while not (buffer.ended or buffer.fault):
            player.next_block()
            steps = self._play_block(buffer, monitor if self._task.slow else None)
            if monitor and not self._task.slow:
                monitor.count(buffer.job, steps)
                monitor.check()
            if buffer.job.record:
                buffer.observations.append(player.observations[1 : steps + 1].copy())
                buffer.actions.append(player.actions[:steps].copy())
            player.observations[0] = player.observations[steps]

    def _play_block(self, buffer: EpisodeBuffer, monitor: Monitor | None) -> int:
        """Returns the number of steps taken."""
        task, rewards, observations = self._task, buffer.rewards, self._player.observations
        act, decode, step, write = self._player.act, self._decode, buffer.env.step, task.observations.write
        before, tracks = len(rewards), bool(task.tracked)
        last_row = buffer.job.step_cap - before - 1
        for row in range(self._player.block):
            if (choice := act()) < 0:
                what, when = ("an observation", 0) if choice == BAD_OBSERVATION else ("an action", 1)
                buffer.record_fault(f"{what} is NaN or infinite", before + row + when)
                break
            try:
                observation, reward, terminated, truncated, info = step_parts(step(decode(choice, row)))
                if terminated or truncated or row == last_row:
                    buffer.terminated, buffer.truncated = bool(terminated), bool(truncated)
                    buffer.write_last_observation(task, observation, observations, row + 1)
                else:
                    write(observation, observations, row + 1)
                if tracks:
                    buffer.tracked_info.add(info)
            except (Exception, SystemExit) as error:
                raise episode_error(task, buffer.job, f"at step {before + row + 1}", error) from error
            rewards.append(reward)
            if monitor:
                monitor.count(buffer.job, 1)
                monitor.check()
            if not abs(reward) < LARGEST_REWARD:
                buffer.record_fault(invalid_reward_message(reward), len(rewards))
                break
            if buffer.ended:
                break
        return len(rewards) - before
