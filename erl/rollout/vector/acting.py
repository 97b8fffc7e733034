"""Choosing the actions of all lanes, with one call for each kind of network."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from erl.envs.task import Task
from erl.rollout.jobs import TEST, Job
from erl.rollout.kernel_stepping import acts_in_kernel
from populations.networks.acting import ActorBatch
from portfolio.kernel.lane_players import LanePlayers


class _Batch:
    """Actors outside the kernel, which have one network and began together."""

    def __init__(self, lanes: list[int], jobs: list[Job], device: str) -> None:
        self._actors = ActorBatch([job.actor for job in jobs], [job.noise_seed for job in jobs], device)
        self._lanes, self._is_playing = np.array(lanes), np.ones(len(lanes), bool)
        self._rows = {lane: row for row, lane in enumerate(lanes)}
        self.playing = len(lanes)

    def end(self, lane: int) -> None:
        self._is_playing[self._rows[lane]] = False
        self.playing -= 1

    def act(self, observations: np.ndarray, actions: np.ndarray) -> list[int]:
        # Dropping an actor copies the weights of all the others, so it waits until many have ended.
        if 4 * self.playing <= 3 * len(self._lanes):
            self._actors.keep(np.flatnonzero(self._is_playing).tolist())
            self._lanes, self._is_playing = self._lanes[self._is_playing], np.ones(self.playing, bool)
            self._rows = {lane: row for row, lane in enumerate(self._lanes.tolist())}
        seen, rows = observations[self._lanes], self._is_playing
        if self.playing < len(rows):
            seen[~rows] = 0  # an idle lane may hold anything
        chosen, outputs = self._actors.act(seen)
        actions[self._lanes[rows]] = chosen[rows]
        if math.isfinite(outputs.sum()):
            return []
        faulty: list[int] = self._lanes[rows & ~np.isfinite(outputs).all(axis=1)].tolist()
        return faulty


class LaneActors:
    """It is kept from one batch of jobs to the next, with the kernel's memory for their weights."""

    def __init__(self, task: Task, count: int) -> None:
        self._task, self._count = task, count
        self._players: dict[Any, LanePlayers] = {}
        self._groups: list[LanePlayers | _Batch] = []
        self._group_of: dict[int, LanePlayers | _Batch] = {}

    def can_begin_later(self, job: Job) -> bool:
        """Only the kernel takes a new actor while others play. Elsewhere it would need its own call."""
        return acts_in_kernel(self._task, job)

    def load(self, jobs: Sequence[Job]) -> None:
        """Prepare for these jobs, and forget all others."""
        actors: dict[Any, list[Any]] = {}
        for job in filter(self.can_begin_later, jobs):
            actors.setdefault(job.actor.network, []).append(job.actor)
        for network, own in actors.items():
            if network not in self._players:
                self._players[network] = LanePlayers(network, self._count)
            self._players[network].load(own)
        self._groups, self._group_of = [self._players[network] for network in actors], {}

    def begin(self, lanes: list[int], jobs: list[Job]) -> None:
        others: dict[Any, list[tuple[int, Job]]] = {}
        for lane, job in zip(lanes, jobs, strict=True):
            if self.can_begin_later(job):
                players = self._group_of[lane] = self._players[job.actor.network]
                players.begin(lane, job.actor, job.noise_seed)
            else:
                # A saved policy acts on the CPU, so tests do too. It then repeats them exactly.
                device = "cpu" if job.stream == TEST else self._task.acting_device
                others.setdefault((job.actor.network, device), []).append((lane, job))
        if others:
            self._groups = [each for each in self._groups if each.playing or isinstance(each, LanePlayers)]
        for (_, device), pairs in others.items():
            own_lanes, own_jobs = [lane for lane, _ in pairs], [job for _, job in pairs]
            self._groups.append(batch := _Batch(own_lanes, own_jobs, device))
            self._group_of |= dict.fromkeys(own_lanes, batch)

    def end(self, lane: int) -> None:
        self._group_of.pop(lane).end(lane)

    def act(self, observations: np.ndarray, actions: np.ndarray) -> list[int]:
        """Fills the rows of `actions` that are playing. Returns the lanes whose action is not finite."""
        return [lane for group in self._groups if group.playing for lane in group.act(observations, actions)]
