"""Where a task is one decision on one observation, any action tried is a policy, however it came about."""

from typing import Any

import numpy as np

from erl.champion.racing import Candidate
from erl.envs.task import Task
from erl.rollout.jobs import Episode
from populations.networks.acting import Actor
from populations.networks.normaliser import Scaling
from populations.networks.table import Table


class BestAction:
    """Remembers the best action since the last evaluation, so that a lucky sample can become the champion."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._reward, self._action = 0.0, np.zeros(0, np.int64)

    def consider(self, episodes: list[Episode]) -> None:
        for episode in episodes if self._task.is_one_decision else ():
            if episode.steps and (not len(self._action) or episode.total > self._reward):
                self._reward, self._action = episode.total, episode.steps.actions[0].astype(np.int64)

    def take(self, scaling: Scaling) -> list[Candidate]:
        """A table that always plays that action. It is then forgotten, in case its reward was noise."""
        head, action, self._action = self._task.actions.head, self._action, self._action[:0]
        logits = np.eye(head.widest, dtype=np.float32)[action].ravel()
        table = Actor(Table(1, head), logits, scaling)
        return [Candidate("the best action", "best action", table)] if len(action) else []

    def state(self) -> dict[str, Any]:
        return {"reward": self._reward, "action": self._action}

    def restore(self, state: dict[str, Any]) -> None:
        self._reward, self._action = state["reward"], state["action"]
