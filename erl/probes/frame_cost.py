"""The price of a frame: the one setting that is taken from a clock, once, when a run starts."""

import contextlib
import hashlib
import math
import re
import statistics
import time
from contextlib import closing

from erl.envs.task import Task
from erl.errors import RunError
from erl.masking import masked
from erl.plugins.trust import state_folder
from erl.probes.execution import probe_environment
from erl.probes.worker_consistency import random_actor
from erl.rollout.jobs import TRAIN, Job
from erl.rollout.runners import open_runner
from erl.settings.config import Config

# Prices are powers of this many milliseconds, and a remembered price stands while it is within this factor.
_FACTOR = 4.0
# Milliseconds that the engine adds to a step: to act, and to record it.
_OVERHEAD, _LANE_OVERHEAD = 0.01, 0.0005
_STEPS, _SECONDS = 32, 0.05
_C_EPISODES, _C_STEPS, _C_TRIES = 16, 200, 4


def price(task: Task, milliseconds: float) -> float:
    """The nearest power of four, unless this machine remembers one for the task that is near enough.

    A timing near a boundary would otherwise give other settings on a busy core than on an idle one.
    """
    source = task.source
    identity = re.sub(r"0x\w+", "", masked(f"{source.name} {source.kwargs!r} {source.wrapper_config!r}"))
    level = _FACTOR ** round(math.log(milliseconds, _FACTOR))
    with contextlib.suppress(OSError, RuntimeError):  # then the timing alone decides
        file = state_folder() / "frame-costs" / hashlib.sha256(identity.encode(errors="replace")).hexdigest()
        with contextlib.suppress(FileNotFoundError, ValueError):
            if 1 / _FACTOR < (remembered := float(file.read_text())) / milliseconds < _FACTOR:
                return remembered
        file.parent.mkdir(0o700, parents=True, exist_ok=True)
        file.write_text(repr(level))
    return level


def frame_milliseconds(task: Task, config: Config, step_ms: float) -> tuple[float, int]:
    """What a frame takes, and the steps taken to find out. `step_ms` is the probes' timing, or 0."""
    steps = 0
    if not step_ms and task.lanes:
        step_ms = probe_environment(task, config.episode_timeout).step_ms
    elif not step_ms:
        step_ms, steps = _time_steps(task)
    # Python takes longer to call a fast step in C than the step itself does.
    if task.plays_in_c and step_ms < 5 * _OVERHEAD:
        with contextlib.suppress(RunError):  # training reports a failure, if it lasts
            milliseconds, more = _time_episodes_in_c(task, config)
            return milliseconds, steps + more
    return step_ms + (_LANE_OVERHEAD if task.lanes else _OVERHEAD), steps


def _time_steps(task: Task) -> tuple[float, int]:
    """For a task that needs no probes. The median is not swayed by the steps that lost their core."""
    seconds: list[float] = []
    with closing(task.source.make()) as env:
        env.action_space.seed(0)
        is_over = True
        while len(seconds) < 3 or (len(seconds) < _STEPS and sum(seconds) < _SECONDS):
            if is_over:
                env.reset(seed=len(seconds))
            action, start = env.action_space.sample(), time.perf_counter()
            is_over = any(env.step(action)[2:4])
            seconds.append(time.perf_counter() - start)
    return 1000 * statistics.median(seconds), len(seconds)


def _time_episodes_in_c(task: Task, config: Config) -> tuple[float, int]:
    """With the policy, the breeding and the logs, a frame takes at least the microsecond that this allows."""
    actor, cap = random_actor(task), min(_C_STEPS, task.step_cap)
    jobs = [Job("a random policy", actor, seed, cap) for seed in range(_C_EPISODES)]
    fastest, steps = math.inf, 0
    alone = config.replace(ray="", workers=int(not task.is_standard), play="together")
    with closing(open_runner(alone, {TRAIN: task})) as runner:
        for _ in range(_C_TRIES):
            start = time.perf_counter()
            frames = sum(episode.length for episode in runner.start(jobs)())
            fastest, steps = (
                min(fastest, 1000 * (time.perf_counter() - start) / max(frames, 1)),
                steps + frames,
            )
    return max(fastest, 0.001), steps
