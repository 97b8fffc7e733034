"""Playing and counting the episodes of evaluations."""

from collections.abc import Mapping
from dataclasses import dataclass

from erl.envs.task import Task
from erl.rollout.jobs import Episode, Job, Runner


@dataclass
class EvaluationEpisodes:
    tasks: Mapping[str, Task]
    frames: int = 0
    faults: int = 0
    last_fault: str = ""
    idle_steps: int = 0
    """Of a vector environment's lanes that had no episode to play."""

    def play(self, runner: Runner, jobs: list[Job]) -> list[Episode]:
        episodes = runner.start(jobs)()
        lengths = [episode.length for episode in episodes]
        self.frames += sum(lengths)
        if jobs:
            self.idle_steps += max(0, self.tasks[jobs[0].task].lanes * max(lengths) - sum(lengths))
        for episode in episodes:
            self.faults += bool(episode.fault)
            self.last_fault = episode.fault or self.last_fault
        return episodes
