"""Playing a batch of episodes in this process, with one network call per step for all of them."""

import math
import traceback
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from erl.envs.making import Env
from erl.envs.results import first_observation, number, step_parts
from erl.envs.task import Task
from erl.errors import InputError, RunError
from erl.rollout.jobs import Episode, Job, Steps
from populations.networks.acting import ActorBatch

# More live episodes than this gain nothing and hold more simulators in memory.
MOST_LIVE = 32


class _Play:
    """One episode under way. Its observations and actions are kept as runs of steps, `[steps, size]`."""

    def __init__(self, job: Job, env: Env) -> None:
        self.job, self.env = job, env
        self.observations: list[np.ndarray] = []
        self.actions: list[np.ndarray] = []
        self.rewards: list[float] = []
        self.info: dict[str, float] = {}
        self.terminated = self.truncated = False
        self.fault = ""

    def note_fault(self, what: str, step: int) -> None:
        self.fault = (
            self.fault
            or f"{what} is NaN or infinite at step {step} of {self.job.policy}, seed {self.job.seed}"
        )

    def episode(self) -> Episode:
        length = len(self.rewards)
        if self.fault:
            return Episode(math.nan, length, fault=self.fault)
        steps = None
        if self.job.record:
            actions = np.concatenate(self.actions, dtype=np.float32)
            steps = Steps(np.concatenate(self.observations), actions, np.array(self.rewards))
        capped = not (self.terminated or self.truncated)
        return Episode(math.fsum(self.rewards), length, self.terminated, capped, "", steps, self.info)


class LocalRunner:
    """The runner for `--workers 0`, and the heart of every other."""

    def __init__(self, tasks: Mapping[str, Task]) -> None:
        self._tasks = tasks
        self._idle: dict[str, list[Env]] = {name: [] for name in tasks}

    def start(self, jobs: Sequence[Job]) -> Callable[[], list[Episode]]:
        return lambda: self.play(jobs)

    def play(self, jobs: Sequence[Job]) -> list[Episode]:
        groups: dict[Any, list[int]] = {}
        for index, job in enumerate(jobs):
            groups.setdefault((job.task, job.actor.network), []).append(index)
        episodes: dict[int, Episode] = {}
        for (task, _), indices in groups.items():
            for start in range(0, len(indices), MOST_LIVE):
                batch = indices[start : start + MOST_LIVE]
                episodes.update(
                    zip(batch, self._play_batch(task, [jobs[index] for index in batch]), strict=True)
                )
        return [episodes[index] for index in range(len(jobs))]

    def _play_batch(self, name: str, jobs: list[Job]) -> list[Episode]:
        task, idle = self._tasks[name], self._idle[name]
        plays: list[_Play] = []
        try:
            observations = np.empty((len(jobs), task.observations.size), np.float32)
            for row, job in enumerate(jobs):
                try:
                    plays.append(_Play(job, idle.pop() if idle else task.source.make()))
                    first = first_observation(plays[-1].env.reset(seed=job.seed))
                    task.observations.write(first, observations, row)
                except Exception as error:
                    raise _blame(task, job, "at its reset", error) from error
                plays[-1].observations.append(observations[row : row + 1])
            # Non-finite numbers are looked for, so NumPy need not warn of them.
            with np.errstate(all="ignore"):
                _step_together(task, plays, observations)
        except BaseException:
            _close([play.env for play in plays])
            raise
        idle += [play.env for play in plays if task.reusable and not play.fault]
        _close([play.env for play in plays if not task.reusable or play.fault])
        return [play.episode() for play in plays]

    def close(self) -> None:
        for idle in self._idle.values():
            _close(idle)
            idle.clear()


def _step_together(task: Task, plays: list[_Play], observations: np.ndarray) -> None:
    actors = ActorBatch([play.job.actor for play in plays], [play.job.noise_seed for play in plays])
    write, decode, info_keys = task.observations.write, task.actions.each, task.info_keys
    step, live, recording = 0, plays, any(play.job.record for play in plays)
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
                write(observation, observations, row)
                for key in info_keys:
                    if key in info:
                        play.info[key] = play.info.get(key, 0.0) + number(info[key], f"info[{key!r}]")
            except Exception as error:
                raise _blame(task, play.job, f"at step {step}", error) from error
            play.rewards.append(reward)
            if not abs(reward) < 1e38:
                play.note_fault("a reward", step)
            elif terminated or truncated:
                play.terminated, play.truncated = bool(terminated), bool(truncated)
            elif step < play.job.step_cap:
                going.append(row)
        _note_faults(live, observations, "an observation", step)
        if recording:
            unfiled.append((observations, actions))
        if len(going) < len(live):
            if recording:
                _file_steps(live, unfiled)
            if not going:
                return
            live, observations, unfiled = [live[row] for row in going], observations[going], []
            actors.keep(going)


def _file_steps(live: list[_Play], steps: list[tuple[np.ndarray, np.ndarray]]) -> None:
    """Give each play its column of the batch's (observations, actions), which is cheaper than row by row."""
    observations, actions = map(np.array, zip(*steps, strict=True))
    for row, play in enumerate(live):
        play.observations.append(observations[:, row])
        play.actions.append(actions[:, row])


def _note_faults(live: list[_Play], values: np.ndarray, what: str, step: int) -> None:
    flat = values.ravel()
    if not math.isfinite(flat.dot(flat)):
        for play, row in zip(live, values, strict=True):
            if not np.isfinite(row).all():
                play.note_fault(what, step)


def _blame(task: Task, job: Job, when: str, error: Exception) -> RunError:
    if isinstance(error, InputError):  # it names the cause, and its traceback shows only the engine
        return RunError(
            f"The environment {task.source.name} failed {when}, playing {job.policy} "
            f"with seed {job.seed}. {error}"
        )
    return RunError(
        f"The environment {task.source.name} raised {when}, playing {job.policy} with seed {job.seed}:\n"
        f"{traceback.format_exc().rstrip()}"
    )


def _close(envs: list[Env]) -> None:
    for env in envs:
        env.close()
