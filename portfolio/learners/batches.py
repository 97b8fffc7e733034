"""An agent's batches: rows or windows from replay, scaled, and on the learner's device."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from populations.networks.normaliser import Scaling
from portfolio.backend import TorchBackend
from portfolio.learners.agent import Batch, Episode
from portfolio.learners.networks import Windows
from portfolio.replay.sampling import Sampler
from portfolio.replay.store import Replay, Trajectory
from portfolio.replay.windows import sample_runs

# Updates whose rows are chosen at a time. A device is waited for once per chunk, and only for priorities.
_CHUNK, _CHUNK_ENTRIES = 64, 1 << 20


class Batches:
    def __init__(self, replay: Replay, xp: TorchBackend, scaling: Scaling) -> None:
        self._replay, self._xp = replay, xp
        self._shift, self._scale, self._limit = map(
            self.floats, (scaling.shift, scaling.scale, scaling.limit)
        )
        self._is_scaled_only = not scaling.shift.any() and scaling.limit.min() == np.finfo(np.float32).max

    def _tensor(self, values: Any) -> Tensor:
        return values.to(self._xp.name) if isinstance(values, Tensor) else self._xp.array(values)

    def floats(self, values: Any) -> Tensor:
        return self._tensor(values).float()

    def _observations(self, rows: np.ndarray, after: bool = False) -> Tensor:
        parts = [self.floats(part) for part in self._replay.observations(rows, after)]
        return torch.cat(parts, dim=-1) if len(parts) > 1 else parts[0]

    def _scaled(self, observations: Tensor) -> Tensor:
        """In place."""
        if self._is_scaled_only:  # as pictures are, on which each pass counts
            return observations.mul_(self._scale)
        return observations.sub_(self._shift).mul_(self._scale).clamp_(-self._limit, self._limit)

    def of_rows(
        self, sampler: Sampler, updates: int, size: int, rng: np.random.Generator
    ) -> Iterator[tuple[np.ndarray, list[Batch]]]:
        """Chunks of batches, each with the rows behind it."""
        chunk = min(_CHUNK, max(1, _CHUNK_ENTRIES // (size * len(self._shift))))
        for start in range(0, updates, chunk):
            samples, new_goals = sampler.sample(min(chunk, updates - start), size, rng)
            now, later = self._observations(samples.rows), self._observations(samples.last_rows, after=True)
            for observations in (now, later):
                if new_goals:
                    update, sample = map(self._tensor, new_goals.places)
                    observations[update, sample, new_goals.desired] = self.floats(new_goals.goals)
                self._scaled(observations)
            columns = self._replay.actions(samples.rows), samples.returns, samples.discounts, samples.weights
            actions, returns, discounts, weights = map(self.floats, columns)
            fields = zip(now, actions, returns, discounts, later, weights, strict=True)
            yield samples.rows, [Batch(*each) for each in fields]

    def of_windows(
        self, sampler: Sampler, updates: int, size: int, rng: np.random.Generator
    ) -> Iterator[tuple[np.ndarray, list[Batch]]]:
        for _ in range(updates):
            rows, samples, *indices = sample_runs(self._replay, sampler, size, rng)
            steps = torch.cat([self._observations(rows[:, :1]), self._observations(rows, after=True)], dim=1)
            run, place, next_place = map(self._tensor, indices)
            # What only the targets look at is left out of the pass that is trained.
            now = Windows(self._scaled(steps)[:, : indices[1].max() + 1], run, place)
            columns = self._replay.actions(samples.rows), samples.returns, samples.discounts, samples.weights
            actions, returns, discounts, weights = map(self.floats, columns)
            yield (
                samples.rows,
                [Batch(now, actions, returns, discounts, Windows(steps, run, next_place), weights)],
            )

    def episode(self, played: Trajectory) -> Episode:
        observations, actions, rewards = map(self.floats, played[:3])
        notes = {name: self.floats(each) for name, each in played.notes.items()}
        return Episode(
            self._scaled(observations),
            actions,
            rewards,
            bool(played.terminated),
            notes,
            torch.stack([self._shift, self._scale]),
        )
