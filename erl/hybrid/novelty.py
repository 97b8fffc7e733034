"""Selecting for novelty while the returns give no direction, as before a sparse reward is first found."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from erl.rollout.jobs import Episode, by_agent
from populations.context import Scores

_ARCHIVE_SIZE, _NEIGHBOURS = 500, 10


class Novelty:
    """Novelty search (Lehman and Stanley 2011) for one lineage.

    An episode's behaviour is the lowest and the highest value of each entry of its observations. Its novelty
    is the mean distance to its nearest neighbours among the latest behaviours.
    """

    def __init__(self) -> None:
        self._worst_return = math.inf
        self._archive = np.zeros((0, 0), np.float32)
        # Those of the generation under way. None once one of its episodes has earned more than the worst.
        self._behaviours: list[np.ndarray] | None = []

    def record(self, episodes: Sequence[Episode]) -> None:
        totals = [each.total for each in episodes]
        self._worst_return = min([self._worst_return, *totals])
        has_steps = all(each.steps for each in by_agent(episodes))
        if self._behaviours is not None and has_steps and all(each == self._worst_return for each in totals):
            self._behaviours += map(_behaviour, episodes)
        else:
            self._behaviours = None

    def with_tie_broken(self, scores: Scores) -> Scores:
        """Ends a generation. No fitness is raised, so novelty never outranks a better return later on."""
        behaviours, self._behaviours = self._behaviours, []
        if not behaviours or np.ptp(scores.fitness) != 0:
            return scores
        new = np.array(behaviours)
        self._archive = np.concatenate([self._archive.reshape(-1, new.shape[1]), new])[-_ARCHIVE_SIZE:]
        std = self._archive.std(axis=0)
        unit = np.where(std > 0, std, 1)
        archive = self._archive / unit
        distances = np.sort([np.linalg.norm(archive - each, axis=1) for each in new / unit], axis=1)
        novelty = distances[:, : 1 + _NEIGHBOURS].mean(axis=1).reshape(len(scores.fitness), -1).mean(axis=1)
        return replace(scores, fitness=scores.fitness + (novelty - novelty.max()), returns=None)

    def state(self) -> dict[str, Any]:
        return {"worst_return": self._worst_return, "archive": self._archive, "behaviours": self._behaviours}

    def restore(self, state: dict[str, Any]) -> None:
        self._worst_return, self._archive = state["worst_return"], state["archive"]
        self._behaviours = state["behaviours"]


def _behaviour(episode: Episode) -> np.ndarray:
    observations = np.concatenate([each.steps.observations for each in by_agent([episode]) if each.steps])
    return np.concatenate([observations.min(axis=0), observations.max(axis=0)])
