"""Playing a batch of episodes in this process, with one network call per step for all of them."""

import contextlib
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from erl.envs import generators
from erl.envs.results import failure, first_observation, step_parts
from erl.envs.task import Task
from erl.envs.tracking import Tally
from erl.envs.wrappers import Env
from erl.errors import InputError, RunError
from erl.rollout.instances import Instances
from erl.rollout.jobs import Episode, Job, Steps, Watch
from populations.networks.acting import ActorBatch

_LARGEST_REWARD = 1e38


class _Play:
    """One episode under way. Its observations and actions are kept as runs of steps, `[steps, size]`."""

    def __init__(self, job: Job, env: Env, tally: Tally) -> None:
        self.job, self.env, self.tally = job, env, tally
        self.observations: list[np.ndarray] = []
        self.actions: list[np.ndarray] = []
        self.rewards: list[float] = []
        self.terminated = self.truncated = self.ended = self.ended_unseen = False
        self.fault = ""

    def note_fault(self, what: str, step: int) -> None:
        self.fault = self.fault or f"{what} at step {step} of {self.job.policy}, seed {self.job.seed}"

    def episode(self) -> Episode:
        length = len(self.rewards)
        if self.fault:
            return Episode(math.nan, length, fault=self.fault)
        steps = self._steps() if self.job.record else None
        capped = not (self.terminated or self.truncated)
        return Episode(
            math.fsum(self.rewards), length, self.terminated, capped, "", steps, self.tally.results()
        )

    def _steps(self) -> Steps | None:
        observations, actions = (
            np.concatenate(self.observations),
            np.concatenate(self.actions, dtype=np.float32),
        )
        if self.ended_unseen and not self.terminated:
            # Learners would bootstrap from the last observation, so they do without the last step.
            return (
                Steps(observations[:-1], actions[:-1], np.array(self.rewards[:-1]))
                if len(actions) > 1
                else None
            )
        if self.ended_unseen:
            observations[-1] = observations[-2]
        return Steps(observations, actions, np.array(self.rewards))


class LocalRunner:
    """The runner for `--workers 0`, and the heart of every other."""

    def __init__(self, tasks: Mapping[str, Task]) -> None:
        self._tasks, self._instances = tasks, Instances(tasks)
        self._seeds_generators = any(task.play != "together" for task in tasks.values())
        self.watch: Watch | None = None

    def start(self, jobs: Sequence[Job]) -> Callable[[], list[Episode]]:
        return lambda: self.play(jobs)

    def play(self, jobs: Sequence[Job]) -> list[Episode]:
        groups: dict[Any, list[int]] = {}
        for index, job in enumerate(jobs):
            groups.setdefault((job.task, job.actor.network), []).append(index)
        episodes: dict[int, Episode] = {}
        with generators.preserved() if self._seeds_generators else contextlib.nullcontext():
            for (task, _), indices in groups.items():
                live = self._instances.most_live(task)
                for start in range(0, len(indices), live):
                    batch = indices[start : start + live]
                    episodes.update(
                        zip(batch, self._play_batch([jobs[index] for index in batch]), strict=True)
                    )
        self._instances.end_tests()
        return [episodes[index] for index in range(len(jobs))]

    def _play_batch(self, jobs: list[Job]) -> list[Episode]:
        task = self._tasks[jobs[0].task]
        plays: list[_Play] = []
        try:
            observations = np.empty((len(jobs), task.observations.size), np.float32)
            for row, job in enumerate(jobs):
                try:
                    env, first = self._instances.begin(job)
                    plays.append(_Play(job, env, Tally(task.tracked)))
                    task.observations.write(first_observation(first), observations, row)
                except (Exception, SystemExit) as error:
                    raise _blame(task, job, "at its reset", error) from error
                plays[-1].observations.append(observations[row : row + 1])
            # Non-finite numbers are looked for, so NumPy need not warn of them.
            with np.errstate(all="ignore"):
                _step_together(task, plays, observations, self.watch)
        except BaseException:
            for play in plays:
                play.env.close()
            raise
        episodes = [play.episode() for play in plays]
        for play, episode in zip(plays, episodes, strict=True):
            self._instances.end(play.job, play.env, not play.fault)
            if self.watch:
                self.watch.finish(play.job, episode)
        return episodes

    def close(self) -> None:
        self._instances.close()


def _step_together(task: Task, plays: list[_Play], observations: np.ndarray, watch: Watch | None) -> None:
    actors = ActorBatch([play.job.actor for play in plays], [play.job.noise_seed for play in plays])
    write, decode, tracks = task.observations.write, task.actions.each, bool(task.tracked)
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
                if terminated or truncated or step >= play.job.step_cap:
                    play.terminated, play.truncated, play.ended = bool(terminated), bool(truncated), True
                    _write_last(task, play, observation, observations, row)
                else:
                    write(observation, observations, row)
                if tracks:
                    play.tally.add(info)
            except (Exception, SystemExit) as error:
                raise _blame(task, play.job, f"at step {step}", error) from error
            play.rewards.append(reward)
            if not abs(reward) < _LARGEST_REWARD:
                play.note_fault(_unusable(reward), step)
            elif not play.ended:
                going.append(row)
        _note_faults(live, observations, "an observation", step)
        if watch:
            watch.count(live[0].job, len(live))
            watch.check()
        if recording:
            unfiled.append((observations, actions))
        if len(going) < len(live):
            if recording:
                _file_steps(live, unfiled)
            if not going:
                return
            live, observations, unfiled = [live[row] for row in going], observations[going], []
            actors.keep(going)


def _write_last(task: Task, play: _Play, observation: Any, observations: np.ndarray, row: int) -> None:
    """Nothing acts on the last observation, so the return is sound even if that is NaN, or None."""
    try:
        task.observations.write(observation, observations, row)
    except InputError:
        observations[row] = np.nan
    if not np.isfinite(observations[row]).all():
        observations[row], play.ended_unseen = 0, True


def _unusable(reward: float) -> str:
    if math.isfinite(reward):
        return f"a reward of {reward:.3g} is too large for float32 (scale it down in the environment)"
    return "a reward is NaN or infinite"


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
                play.note_fault(f"{what} is NaN or infinite", step)


def _blame(task: Task, job: Job, when: str, error: BaseException) -> RunError:
    return failure(task.source.name, f"{when}, playing {job.policy} with seed {job.seed}", error)
