"""The step cap of an environment that declares no time limit. It is a guess, and is raised if too low."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from erl.envs.task import Task
from erl.rollout.jobs import Episode, Job, Runner

# An episode that is still going after this many estimated milliseconds, and steps, is taken to be endless.
_ENDLESS_MILLISECONDS, _FEWEST_STEPS = 10_000, 5000
# On a slow simulator those steps take longer, so a run waits until they are this share of its frames.
_FRAME_SHARE = 0.05


def longest_episode(frame_cost: float) -> int:
    """How many steps an episode is followed for before it counts as endless."""
    return max(_affordable_steps(frame_cost), _FEWEST_STEPS)


def _affordable_steps(frame_cost: float) -> int:
    return int(_ENDLESS_MILLISECONDS / max(frame_cost, 0.1))


def play_to_completion(
    play: Callable[[list[Job]], list[Episode]], jobs: list[Job], longest: int
) -> tuple[list[Episode], int]:
    """Play the jobs, and raise their step cap while it cuts episodes that end within `longest` steps.

    Returns the episodes and the final cap.
    """
    episodes, cap = play(jobs), jobs[0].step_cap
    cut = next((job for job, episode in zip(jobs, episodes, strict=True) if episode.capped), None)
    while cut and cap < longest:
        (uncapped,) = play([replace(cut, step_cap=longest)])
        if uncapped.capped:
            break
        # All are played again, because in an environment with history each depends on those before it.
        cap = min(2 * max(uncapped.length, cap), longest)
        episodes = play([replace(job, step_cap=cap) for job in jobs])
        cut = next((job for job, episode in zip(jobs, episodes, strict=True) if episode.capped), None)
    return episodes, cap


class StepCap:
    """The step cap of training episodes. It rises to any time limit that the environment itself enforces.

    An episode that merely ends late does not raise it, because stuck policies would take ever more frames.
    """

    def __init__(self, task: Task, frame_cost: float) -> None:
        self.steps, self.is_endless = task.step_cap, False
        self._longest = _affordable_steps(frame_cost) if task.cap_is_guessed else 0
        self._is_guessed = task.cap_is_guessed
        self._has_ended, self._next_trial, self._last_end = False, 0, 0
        self._longest_truncated = 0

    @property
    def time_limit(self) -> int:
        """How long an episode can last: the cap, unless the environment always truncates them sooner."""
        return (self._is_guessed and self._longest_truncated) or self.steps

    def longest_of(self, episodes: Sequence[Episode]) -> int:
        """An episode that was cut short might have lasted until the cap."""
        return max(self.steps if each.capped else each.length for each in episodes)

    def review(self, runner: Runner, episodes: Sequence[Episode], capped: Job | None, frames: int) -> int:
        """Play a job that was `capped` again with a far higher cap, to see how its episode ends.

        This happens at most once per doubling of the frames. Returns the number of steps that it took.
        """
        self._has_ended |= any(not (each.capped or each.fault) for each in episodes)
        truncated = [each.length for each in episodes if not (each.capped or each.fault or each.terminated)]
        self._longest_truncated = max(self._longest_truncated, self.steps if capped else 0, *truncated)
        if self._is_guessed and self._longest < _FEWEST_STEPS:
            if _FRAME_SHARE * frames < _FEWEST_STEPS:
                self.is_endless |= bool(capped) and self.steps >= self._longest
            else:
                self._longest, self.is_endless = _FEWEST_STEPS, False
        if not capped or self.is_endless or frames < self._next_trial or self.steps >= self._longest:
            return 0
        trial = replace(capped, step_cap=self._longest, record=False, stream="validation")
        (uncapped,) = runner.start([trial])()
        self.is_endless, self._next_trial = uncapped.capped, 2 * frames
        if not (uncapped.capped or uncapped.fault):
            # A time limit may also be reported as a terminal state, which then comes at the same step twice.
            if not uncapped.terminated or uncapped.length == self._last_end:
                self.steps = self._longest_truncated = max(self.steps, uncapped.length)
            self._has_ended, self._last_end = True, uncapped.length
        return uncapped.length

    def longest_test(self, is_last: bool) -> int:
        """For how many steps a capped test episode is followed.

        Once an episode was seen to be endless, this would mostly be wasted on stuck policies. Then only the
        run's last test is followed, and only if some episode has ever ended.
        """
        return 0 if self.is_endless and not (self._has_ended and is_last) else self._longest

    def state(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_is_guessed"}

    def restore(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
