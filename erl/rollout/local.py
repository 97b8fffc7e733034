"""Playing jobs in this process."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from erl.envs import generators
from erl.envs.results import first_observation
from erl.envs.task import Task
from erl.envs.tracking import InfoAccumulator
from erl.rollout.controller import is_controller, step_controller
from erl.rollout.episode_buffer import EpisodeBuffer, episode_error
from erl.rollout.instances import Instances
from erl.rollout.jobs import Episode, Job, Monitor
from erl.rollout.kernel_stepping import KernelStepper, acts_in_kernel
from erl.rollout.lockstep import step_together


class LocalRunner:
    """The runner for `--workers 0`. The other runners use one in each of their processes."""

    def __init__(self, tasks: Mapping[str, Task]) -> None:
        self._tasks, self._instances = tasks, Instances(tasks)
        self._seeds_generators = any(task.play != "together" for task in tasks.values())
        self._kernel_steppers: dict[Any, KernelStepper] = {}
        self._team_players: dict[str, Any] = {}
        self.monitor: Monitor | None = None
        self._in_c = None
        if any(task.plays_in_c for task in tasks.values()):
            from erl.rollout.native.runner import EpisodesInC

            self._in_c = EpisodesInC(tasks)

    def start(self, jobs: Sequence[Job]) -> Callable[[], list[Episode]]:
        return lambda: self.play(jobs)

    def play(self, jobs: Sequence[Job]) -> list[Episode]:
        episodes = self._in_c.start(jobs, self.monitor)() if self._in_c else {}
        groups: dict[Any, list[int]] = {}
        for index, job in enumerate(jobs):
            if self._tasks[job.task].agents:
                episodes[index] = self._play_team(job)
            if index in episodes:
                continue
            uses_kernel = acts_in_kernel(self._tasks[job.task], job)
            searcher = job.policy if job.actor.planner else ""
            groups.setdefault((job.task, job.actor.network, uses_kernel, searcher), []).append(index)
        with generators.preserved() if self._seeds_generators else contextlib.nullcontext():
            for (task, network, uses_kernel, _), indices in groups.items():
                step, live = self._stepper(task, network, uses_kernel)
                for start in range(0, len(indices), live):
                    batch = indices[start : start + live]
                    played = self._play_batch([jobs[index] for index in batch], step)
                    episodes.update(zip(batch, played, strict=True))
        self._instances.end_tests()
        return [episodes[index] for index in range(len(jobs))]

    def _stepper(self, task: str, network: Any, uses_kernel: bool) -> tuple[Callable[..., None], int]:
        """What plays a batch of episodes, and how many it plays at once."""
        if uses_kernel:
            return self._kernel_stepper(task, network).step, 1
        if is_controller(network):
            return partial(step_controller, self._tasks[task]), 1
        return partial(step_together, self._tasks[task]), self._instances.max_concurrent(task)

    def _kernel_stepper(self, task: str, network: Any) -> KernelStepper:
        if (task, network) not in self._kernel_steppers:
            self._kernel_steppers[task, network] = KernelStepper(self._tasks[task], network)
        return self._kernel_steppers[task, network]

    def _play_batch(self, jobs: list[Job], step: Callable[..., None]) -> list[Episode]:
        task = self._tasks[jobs[0].task]
        buffers: list[EpisodeBuffer] = []
        try:
            observations = np.empty((len(jobs), task.observations.size), np.float32)
            for row, job in enumerate(jobs):
                try:
                    env, first = self._instances.begin(job)
                    buffers.append(EpisodeBuffer(job, env, InfoAccumulator(task.tracked)))
                    buffers[-1].latest = first_observation(first)
                    task.observations.write(buffers[-1].latest, observations, row)
                except (Exception, SystemExit) as error:
                    raise episode_error(task, job, "at its reset", error) from error
                buffers[-1].observations.append(
                    observations[row : row + 1].astype(task.observations.recorded_type)
                )
            # NaN and infinity are recorded as faults, so NumPy need not warn of them.
            with np.errstate(all="ignore"):
                step(buffers, observations, self.monitor)
        except BaseException:
            for buffer in buffers:
                buffer.env.close()
            raise
        episodes = [buffer.episode() for buffer in buffers]
        for buffer, episode in zip(buffers, episodes, strict=True):
            self._instances.end(buffer.job, buffer.env, not buffer.fault)
            if self.monitor:
                self.monitor.finish(buffer.job, episode)
        return episodes

    def _play_team(self, job: Job) -> Episode:
        from erl.rollout.vector.team import TeamPlayer

        task = self._tasks[job.task]
        if job.task not in self._team_players:
            self._team_players[job.task] = TeamPlayer(task)
        with generators.preserved() if self._seeds_generators else contextlib.nullcontext():
            try:
                env, _ = self._instances.begin(job)
            except (Exception, SystemExit) as error:
                raise episode_error(task, job, "at its reset", error) from error
            try:
                episode: Episode = self._team_players[job.task].play(job, env, self.monitor)
            except BaseException:
                env.close()
                raise
            self._instances.end(job, env, not episode.fault)
        if self.monitor:
            self.monitor.finish(job, episode)
        return episode

    def close(self) -> None:
        self._instances.close()
        if self._in_c:
            self._in_c.close()
