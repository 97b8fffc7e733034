"""Cutting the learners' early rollouts short, where frames are scarce."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from erl.hybrid.learners import RolloutRules
from erl.hybrid.record import Result
from erl.rollout.jobs import Episode, Job, by_agent

# A short rollout lasts this share of the learners' horizon. It grows with the frames, until all are whole.
_HORIZON_SHARE, _FRAME_SHARE = 0.5, 0.02
# Rewards are only a cost of acting if the actions explain all but this share of their variance.
_UNEXPLAINED_SHARE = 0.01


class ShortRollouts(RolloutRules):
    """An untrained policy that falls over spends the rest of a long episode there, and learns to stay there.

    Starting again sooner fills replay with the states that matter, and lets updates take effect sooner. Each
    series of short rollouts is followed by whole ones, which score the learners and find what is paid late.
    """

    def __init__(self, series_frames: int, discount: float) -> None:
        self._series_frames = series_frames
        self._shortest = _HORIZON_SHARE / (1 - discount) if discount < 1 else series_frames + 1
        self._frames = 0
        # The frames that remain of the present series. The run's first rollouts are short, as a trial.
        self._left = 0

    @property
    def _length(self) -> int:
        return round(max(self._shortest, 1, _FRAME_SHARE * self._frames))

    def jobs(self, learners: Sequence[int], jobs: list[Job]) -> list[Job]:
        if (self._frames and not self._left) or self._length > self._series_frames:
            return jobs
        return [replace(job, step_cap=min(job.step_cap, self._length)) for job in jobs]

    def record(self, learners: Sequence[int], rollouts: list[Result]) -> None:
        episodes = [each.episode for each in rollouts]
        frames = sum(max(each.length, 1) for each in episodes)  # a fault may end an episode before any frame
        if self._left:
            self._left = max(self._left - frames, 0)
        elif any(is_worth_cutting(each, self._length) for each in by_agent(episodes)):
            self._left = self._series_frames
        self._frames += frames

    def state(self) -> dict[str, Any]:
        return {"frames": self._frames, "left": self._left}

    def restore(self, state: dict[str, Any]) -> None:
        self._frames, self._left = state["frames"], state["left"]


def is_worth_cutting(episode: Episode, length: int) -> bool:
    """Whether it went on until it was stopped, and its first `length` rewards tell good states from bad."""
    if episode.terminated or (steps := episode.steps) is None:
        return False
    early, late = np.split(steps.rewards.astype(np.float64), [length])
    if len(early) < length or not np.ptp(early) or np.abs(late).max(initial=0) > np.abs(early).sum():
        return False
    actions = steps.actions[:length].astype(np.float64)
    terms = np.column_stack([np.ones(length), actions, actions**2, np.abs(actions)])
    unexplained = early - terms @ np.linalg.lstsq(terms, early, rcond=None)[0]
    return bool(unexplained.var() > _UNEXPLAINED_SHARE * early.var())
