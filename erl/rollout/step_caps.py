"""Where an environment declares no time limit, the step cap is a guess. It gives way to episodes that end."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from erl.envs.task import Task
from erl.rollout.jobs import Episode, Job, Runner

# An episode that is still going after this many estimated milliseconds, and steps, is taken to be endless.
_PATIENCE, _FEWEST_STEPS = 10_000, 5000


def longest_episode(frame_cost: float) -> int:
    return max(int(_PATIENCE / max(frame_cost, 0.1)), _FEWEST_STEPS)


def play_to_completion(
    play: Callable[[list[Job]], list[Episode]], jobs: list[Job], longest: int
) -> tuple[list[Episode], int]:
    """The jobs' episodes, and their cap, which rises as long as those that it cuts end within `longest`."""
    episodes, cap = play(jobs), jobs[0].step_cap
    cut = next((job for job, episode in zip(jobs, episodes, strict=True) if episode.capped), None)
    while cut and cap < longest:
        (whole,) = play([replace(cut, step_cap=longest)])
        if whole.capped:
            break
        # All are played again, since an environment with history plays them in turn.
        cap = min(2 * max(whole.length, cap), longest)
        episodes = play([replace(job, step_cap=cap) for job in jobs])
        cut = next((job for job, episode in zip(jobs, episodes, strict=True) if episode.capped), None)
    return episodes, cap


class StepCap:
    """Training's cap. It rises to a limit that the environment keeps by itself.

    An episode that merely ends late does not raise it, or stuck policies would take ever more frames.
    """

    def __init__(self, task: Task, frame_cost: float) -> None:
        self.steps, self.is_endless = task.step_cap, False
        self._longest = longest_episode(frame_cost) if task.cap_is_guessed else 0
        self._has_ended, self._next_trial, self._last_end = False, 0, 0

    def review(self, runner: Runner, episodes: Sequence[Episode], capped: Job | None, frames: int) -> int:
        """Follow a job that the cap cut, at most once per doubling of the frames. Returns its steps."""
        self._has_ended |= any(not (each.capped or each.fault) for each in episodes)
        if not capped or self.is_endless or frames < self._next_trial or self.steps >= self._longest:
            return 0
        trial = replace(capped, step_cap=self._longest, record=False, stream="validation")
        (whole,) = runner.start([trial])()
        self.is_endless, self._next_trial = whole.capped, 2 * frames
        if not (whole.capped or whole.fault):
            # A limit may also be given as a terminal state, and then comes at the same step each time.
            if not whole.terminated or whole.length == self._last_end:
                self.steps = max(self.steps, whole.length)
            self._has_ended, self._last_end = True, whole.length
        return whole.length

    def longest_test(self) -> int:
        """How far a test is followed. Not at all, in a task whose episodes never end."""
        return 0 if self.is_endless and not self._has_ended else self._longest

    def state(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_longest"}

    def restore(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
