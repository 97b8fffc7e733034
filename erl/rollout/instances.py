"""Which instance plays an episode, for each way of playing an environment."""

import gc
from collections.abc import Mapping
from typing import Any

from erl.envs import generators
from erl.envs.play_modes import PERSISTENT_MODES
from erl.envs.task import Task
from erl.envs.wrappers import Env
from erl.rollout.jobs import TEST, Job

# More live episodes than this gain nothing and hold more simulators in memory.
MOST_LIVE = 32


def making_seed(task: Task, seed: int) -> int:
    """A constructor may draw the task. If one instance plays everything, each process makes the same."""
    return 0 if task.play in ("serial", "single", "plain") else seed + 1


class Instances:
    def __init__(self, tasks: Mapping[str, Task]) -> None:
        self._tasks = tasks
        self._idle: dict[tuple[str, str], list[Env]] = {}

    def most_live(self, name: str) -> int:
        """Slow episodes gain nothing from lock-step, and one at a time they end, and are kept, sooner."""
        task = self._tasks[name]
        return MOST_LIVE if task.play == "together" and not task.slow else 1

    def _shelf(self, job: Job) -> tuple[str, str]:
        return job.task, job.stream if self._tasks[job.task].play == "sequence" else ""

    def begin(self, job: Job) -> tuple[Env, Any]:
        """An instance, and the result of its reset."""
        task, idle = self._tasks[job.task], self._idle.get(self._shelf(job))
        if not idle and task.play in ("serial", "single", "plain"):
            self.close()  # another task's instance may hold what this one needs
            if task.play != "serial":
                gc.collect()  # and one that has no close() holds it until it is collected
        if not idle and "/" in job.stream:
            group = job.stream.partition("/")[0] + "/"
            for _, stream in [
                each for each in self._idle if "/" in each[1] and not each[1].startswith(group)
            ]:
                self.close(stream)
        if not idle and task.play != "together":
            generators.seed_all(making_seed(task, job.seed))
        goes_on = bool(idle) and task.play in ("sequence", "plain")
        env = idle.pop() if idle else task.source.make()
        try:
            if task.play != "together":
                generators.seed_all(job.seed, env)
            # A seed may rewind the history, so a sequence is seeded once, as a plain loop is.
            return env, env.reset() if goes_on else env.reset(seed=job.seed)
        except BaseException:
            env.close()
            raise

    def end(self, job: Job, env: Env, is_sound: bool) -> None:
        task = self._tasks[job.task]
        if task.play in PERSISTENT_MODES or (task.reusable and is_sound):
            self._idle.setdefault(self._shelf(job), []).append(env)
        else:
            env.close()

    def close(self, stream: str | None = None) -> None:
        for shelf in [each for each in self._idle if stream in (None, each[1])]:
            for env in self._idle.pop(shelf):
                env.close()

    def end_tests(self) -> None:
        """Each test of a sequence starts on a new instance, so that `evaluate` repeats it."""
        self.close(TEST)
