"""Playing one episode at a time, with the kernel's actions, which are too cheap to gain by a batch."""

from collections.abc import Callable
from typing import Any

import numpy as np

from erl.envs.results import step_parts
from erl.envs.task import Task
from erl.rollout.episode_buffer import LARGEST_REWARD, EpisodeBuffer, episode_error, unusable, write_last
from erl.rollout.jobs import TEST, Job, Monitor
from populations.networks.mlp import Mlp
from portfolio.kernel.player import BAD_OBSERVATION, Player


def acts_in_kernel(task: Task, job: Job) -> bool:
    """Tests stay in NumPy, as a saved policy does, so that it repeats them to the bit."""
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
        # From the kernel's answer and the row of the block. The common kinds of action skip the codec.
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

    def step(self, plays: list[EpisodeBuffer], observations: np.ndarray, monitor: Monitor | None) -> None:
        """As `step_together`, for one play."""
        (play,), player = plays, self._player
        player.begin(play.job.actor, play.job.noise_seed)
        player.observations[0] = observations[0]
        while not (play.ended or play.fault):
            player.next_block()
            steps = self._play_block(play, monitor if self._task.slow else None)
            if monitor and not self._task.slow:
                monitor.count(play.job, steps)
                monitor.check()
            if play.job.record:
                play.observations.append(player.observations[1 : steps + 1].copy())
                play.actions.append(player.actions[:steps].copy())
            player.observations[0] = player.observations[steps]

    def _play_block(self, play: EpisodeBuffer, monitor: Monitor | None) -> int:
        """Returns the number of steps taken."""
        task, rewards, observations = self._task, play.rewards, self._player.observations
        act, decode, step, write = self._player.act, self._decode, play.env.step, task.observations.write
        before, tracks = len(rewards), bool(task.tracked)
        last_row = play.job.step_cap - before - 1
        for row in range(self._player.block):
            if (choice := act()) < 0:
                what, when = ("an observation", 0) if choice == BAD_OBSERVATION else ("an action", 1)
                play.note_fault(f"{what} is NaN or infinite", before + row + when)
                break
            try:
                observation, reward, terminated, truncated, info = step_parts(step(decode(choice, row)))
                if terminated or truncated or row == last_row:
                    play.terminated, play.truncated, play.ended = bool(terminated), bool(truncated), True
                    write_last(task, play, observation, observations, row + 1)
                else:
                    write(observation, observations, row + 1)
                if tracks:
                    play.tracked_info.add(info)
            except (Exception, SystemExit) as error:
                raise episode_error(task, play.job, f"at step {before + row + 1}", error) from error
            rewards.append(reward)
            if monitor:
                monitor.count(play.job, 1)
                monitor.check()
            if not abs(reward) < LARGEST_REWARD:
                play.note_fault(unusable(reward), len(rewards))
                break
            if play.ended:
                break
        return len(rewards) - before
