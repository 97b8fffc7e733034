"""Making, reusing and closing an environment's instances, as its play mode requires."""

import gc
from collections.abc import Mapping
from typing import Any

from erl.envs import generators
from erl.envs.play_modes import PERSISTENT_MODES
from erl.envs.task import Task
from erl.envs.wrappers import Env
from erl.rollout.jobs import TEST, Job

# A larger batch is no faster, and holds more simulators in memory.
MAX_CONCURRENT_EPISODES = 32


def constructor_seed(task: Task, seed: int) -> int:
    """A constructor may draw the task at random. In modes with one instance, all processes draw the same."""
    return 0 if task.play in ("serial", "single", "plain") else seed + 1


class Instances:
    def __init__(self, tasks: Mapping[str, Task]) -> None:
        self._tasks = tasks
        self._idle: dict[tuple[str, str], list[Env]] = {}

    def max_concurrent(self, name: str) -> int:
        """A slow simulator gains nothing from a batch, and single episodes finish and are saved sooner."""
        task = self._tasks[name]
        return MAX_CONCURRENT_EPISODES if task.play == "together" and not task.slow else 1

    def _pool_key(self, job: Job) -> tuple[str, str]:
        return job.task, job.stream if self._tasks[job.task].play == "sequence" else ""

    def begin(self, job: Job) -> tuple[Env, Any]:
        """An instance for the job, and the result of resetting it."""
        task, idle = self._tasks[job.task], self._idle.get(self._pool_key(job))
        if not idle and task.play in ("serial", "single", "plain"):
            self.close()  # another task's instance may hold a lock or a port that this one needs
            if task.play != "serial":
                gc.collect()  # an instance without close() releases those only when it is collected
        if not idle and "/" in job.stream:
            group = job.stream.partition("/")[0] + "/"
            for _, stream in [
                each for each in self._idle if "/" in each[1] and not each[1].startswith(group)
            ]:
                self.close(stream)
        if not idle and task.play != "together":
            generators.seed_all(constructor_seed(task, job.seed))
        continues_sequence = bool(idle) and task.play in ("sequence", "plain")
        env = idle.pop() if idle else task.source.make()
        try:
            if task.play != "together":
                generators.seed_all(job.seed, env)
            # A seed may rewind the history, so only the first reset of a sequence is seeded.
            return env, env.reset() if continues_sequence else env.reset(seed=job.seed)
        except BaseException:
            env.close()
            raise

    def end(self, job: Job, env: Env, is_valid: bool) -> None:
        task = self._tasks[job.task]
        if task.play in PERSISTENT_MODES or (task.reusable and is_valid):
            self._idle.setdefault(self._pool_key(job), []).append(env)
        else:
            env.close()

    def close(self, stream: str | None = None) -> None:
        for key in [each for each in self._idle if stream in (None, each[1])]:
            for env in self._idle.pop(key):
                env.close()

    def end_tests(self) -> None:
        """In the mode `sequence` each test starts on a new instance, so that `evaluate` can repeat it."""
        self.close(TEST)
