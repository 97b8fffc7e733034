"""The runner for vector environments."""

from collections import deque
from collections.abc import Mapping, Sequence

import numpy as np

from erl.envs import generators
from erl.envs.results import failure
from erl.envs.task import Task
from erl.envs.vector.lanes import Lanes, VectorLanes
from erl.envs.vector.simulator import EACH_LANE, Simulator
from erl.errors import InputError
from erl.rollout.controller import controlling, is_controller
from erl.rollout.jobs import Episode, Job
from erl.rollout.local import LocalRunner
from erl.rollout.vector.acting import LaneActors
from erl.rollout.vector.controller import ControlledLanes
from erl.rollout.vector.stepping import LaneStepper


class VectorRunner(LocalRunner):
    """Plays in this process, with one instance for each vector task. Other tasks play as in any local runner.

    Unless each lane takes a seed, an episode depends on its place among the jobs that are started together.
    The same jobs still give the same episodes, since every call begins with a seeded reset of all lanes.
    """

    def __init__(self, tasks: Mapping[str, Task]) -> None:
        super().__init__(tasks)
        self._opened: dict[str, tuple[Lanes, LaneActors]] = {}

    def play(self, jobs: Sequence[Job]) -> list[Episode]:
        by_task: dict[str, list[int]] = {}
        episodes: dict[int, Episode] = {}
        for index, job in enumerate(jobs):
            if is_controller(job.actor.network) and self._tasks[job.task].lanes:
                episodes[index] = self._play_controller(job)
            else:
                by_task.setdefault(job.task, []).append(index)
        for name, indices in by_task.items():
            own = [jobs[index] for index in indices]
            played = self._play_in_lanes(name, own) if self._tasks[name].lanes else super().play(own)
            episodes.update(zip(indices, played, strict=True))
        return [episodes[index] for index in range(len(jobs))]

    def _play_in_lanes(self, name: str, jobs: list[Job]) -> list[Episode]:
        task, played = self._tasks[name], list[Episode]()
        if searching := next((job for job in jobs if job.actor.planner), None):
            raise InputError(
                f"{task.source.name} is a vector environment, in which {searching.policy} cannot search. "
                "Give a single environment."
            )
        # NaN and infinity are recorded as faults, so NumPy need not warn of them.
        with generators.preserved(), np.errstate(all="ignore"):
            lanes, actors = self._opened.get(name) or self._open(name)
            actors.load(jobs)
            # Jobs that need all lanes to be reset come first, so that the others can follow them in a lane.
            order = sorted(range(len(jobs)), key=lambda index: actors.can_begin_later(jobs[index]))
            waiting, is_recording = deque(jobs[index] for index in order), any(job.record for job in jobs)
            while waiting:
                episodes = LaneStepper(task, lanes, actors, waiting, is_recording).play(self.monitor)
                indices = order[len(played) : len(played) + len(episodes)]
                self._report(task, [jobs[index] for index in indices], episodes)
                played += episodes
        return [played[place] for place in np.argsort(order).tolist()]

    def _play_controller(self, job: Job) -> Episode:
        """It may keep state, so it plays in the first lane alone."""
        task = self._tasks[job.task]
        with generators.preserved(), np.errstate(all="ignore"):
            lanes, _ = self._opened.get(job.task) or self._open(job.task)
            with controlling(task, job.seed) as new_episode:
                actors = ControlledLanes(new_episode, lanes.observation)
                (episode,) = LaneStepper(task, lanes, actors, deque([job]), job.record).play(self.monitor)
        self._report(task, [job], [episode])
        return episode

    def _open(self, name: str) -> tuple[Lanes, LaneActors]:
        task = self._tasks[name]
        try:
            lanes = VectorLanes(Simulator(task.source), task.observations, task.actions, task.tracked)
        except (Exception, SystemExit) as error:
            raise failure(task.source.name, "when it was made", error) from error
        self._opened[name] = lanes, LaneActors(task, lanes.count)
        return self._opened[name]

    def _report(self, task: Task, jobs: list[Job], episodes: list[Episode]) -> None:
        """The monitor may store an episode for a resumed run, so its job alone must determine it."""
        if self.monitor and task.slow and task.source.vector and task.source.vector.seeding == EACH_LANE:
            for job, episode in zip(jobs, episodes, strict=True):
                self.monitor.finish(job, episode)

    def close(self) -> None:
        while self._opened:
            self._opened.popitem()[1][0].close()
        super().close()
