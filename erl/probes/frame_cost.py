"""The price of a frame: a step, its share of a reset, and what the engine adds to them."""

import contextlib
import itertools
import math
import time
from dataclasses import replace

from erl.envs import generators, probe_steps
from erl.envs.prices import steady_price
from erl.envs.task import Task
from erl.envs.timing import Timing
from erl.errors import RunError
from erl.probes.findings import Findings
from erl.probes.traces import Trace, Tracer
from erl.probes.worker_consistency import random_actor
from erl.rollout.jobs import TRAIN, Job
from erl.rollout.local import LocalRunner

# Milliseconds that the engine adds to a step: to act, and to record it.
_OVERHEAD, _LANE_OVERHEAD = 0.01, 0.0005
# With the policy, the breeding and the logs, a frame in C takes at least this long.
_FASTEST_FRAME = 0.001
_STEPS, _MILLISECONDS = 32, 64
_C_EPISODES, _C_STEPS, _C_TRIES = 16, 200, 3


def price(task: Task, milliseconds: float, wall: float = 0.0) -> float:
    """What a run takes a frame to cost. That depends on the cap, which spreads a reset over the steps."""
    return steady_price(task.source.identity, milliseconds, wall, f"one of {task.step_cap} frames")


def with_timing(task: Task, found: Findings, step: Timing, reset: Timing, length: float) -> Findings:
    """`length` is that of an episode. Of a vector environment, the timings are for all its lanes."""
    own, wall = (
        (each + share / length) / max(task.lanes, 1) for each, share in zip(step, reset, strict=True)
    )
    overhead = _LANE_OVERHEAD if task.lanes else _OVERHEAD
    return replace(found, step_ms=own, frame=Timing(own + overhead, wall + overhead))


def likely_length(task: Task, steps: int) -> float:
    """Of an episode that has not ended after `steps`. A guessed cap says little about where it will."""
    longest = max(task.step_cap, steps)
    return math.sqrt(steps * longest) if task.cap_is_guessed else longest


def with_timing_of_traces(task: Task, found: Findings, *traces: Trace) -> Findings:
    """The traces are of the same episode. Each step counts with its fastest, least noisy timing."""
    rows = itertools.zip_longest(*(trace.timings for trace in traces), fillvalue=Timing(float("inf")))
    reset, *steps = map(min, rows)
    step = Timing(*(sum(column) / len(steps) for column in zip(*steps, strict=True)))
    length = len(steps) if any(trace.ended for trace in traces) else likely_length(task, len(steps))
    return with_timing(task, found, step, reset, length)


def needs_timing_in_c(task: Task, found: Findings) -> bool:
    """Python takes longer to call a fast step in C than the step itself does."""
    play = task.play if task.play_is_given else found.play
    return replace(task, play=play).plays_in_c and 0 < found.step_ms < 5 * _OVERHEAD


def with_timing_in_c(tracer: Tracer, found: Findings) -> Findings:
    task = replace(tracer.task, play="together")
    actor, cap, timings = random_actor(task), min(_C_STEPS, task.step_cap), []
    jobs = [Job("a random policy", actor, seed, cap) for seed in range(_C_EPISODES)]
    # Training reports a failure, if it lasts.
    with contextlib.suppress(RunError), contextlib.closing(LocalRunner({TRAIN: task})) as runner:
        for _ in range(_C_TRIES):
            start, used = time.perf_counter(), time.process_time()
            frames = sum(episode.length for episode in runner.play(jobs))
            wall, used = time.perf_counter() - start, time.process_time() - used
            tracer.steps += frames
            # Windows counts processor time in ticks that are longer than all this.
            timings.append(max(1000 * min(used or wall, wall) / max(frames, 1), _FASTEST_FRAME))
    return replace(found, frame=Timing(min(timings), min(timings))) if timings else found


def with_price(task: Task, found: Findings) -> Findings:
    return replace(found, frame_cost=price(task, *found.frame)) if found.step_ms else found


def time_standard_task(task: Task) -> Findings:
    """It needs no probes, so it only plays the start of an episode twice."""
    tracer, found = Tracer(task), Findings(repeats=True, shares_state=False)
    # Training reports a failure, and says in which episode it came.
    with contextlib.suppress(Exception), generators.preserved(), task.source.make() as env:
        first = tracer.time_episode(env, min(_STEPS, task.step_cap), _MILLISECONDS)
        found = with_timing_of_traces(task, found, first, tracer.time_episode(env, len(first.rows) - 1))
    if needs_timing_in_c(task, found):
        found = with_timing_in_c(tracer, found)
    probe_steps.count("start", tracer.steps)
    return with_price(task, replace(found, steps=tracer.steps))
