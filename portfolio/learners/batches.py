"""An agent's batches: steps or sequences from replay, scaled, and on the learner's device."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from populations.networks.normaliser import Scaling
from portfolio.learners.agent import Batch, Episode
from portfolio.learners.networks import Windows
from portfolio.replay.sampling import Sampler, Samples
from portfolio.replay.store import Replay, Trajectory
from portfolio.replay.windows import sample_sequences

# The batches of many updates are sampled and copied to the device together. Priorities are written back after
# each such chunk, which is the only time that the host waits for the device.
_CHUNK_UPDATES, _CHUNK_ENTRIES = 64, 1 << 20


def to_device(values: np.ndarray, device: str) -> Tensor:
    """A copy. float64 becomes float32, which learners work in, and beyond which Apple's GPUs do not go."""
    dtype = np.float32 if values.dtype == np.float64 else None
    tensor = torch.from_numpy(np.array(values, dtype, order="C"))
    if not device.startswith("cuda"):
        return tensor.to(device)
    # From pinned memory, the copy is queued behind the updates instead of waiting for them.
    return tensor.pin_memory().to(device, non_blocking=True)


class Batches:
    def __init__(self, replay: Replay, device: str, scaling: Scaling) -> None:
        self._replay, self._device = replay, device
        self._shift, self._scale, self._limit = map(
            self.floats, (scaling.shift, scaling.scale, scaling.limit)
        )
        self._is_scaled_only = not scaling.shift.any() and scaling.limit.min() == np.finfo(np.float32).max

    def floats(self, values: np.ndarray) -> Tensor:
        return to_device(np.asarray(values), self._device).float()

    def _observations(self, parts: list[np.ndarray]) -> Tensor:
        """Concatenated and scaled. The bytes of pictures become floats only on the device."""
        tensors = [self.floats(part) for part in parts]
        observations = torch.cat(tensors, dim=-1) if len(tensors) > 1 else tensors[0]
        if self._is_scaled_only:  # as pictures are, where each pass over the memory takes time
            return observations.mul_(self._scale)
        return observations.sub_(self._shift).mul_(self._scale).clamp_(-self._limit, self._limit)

    def _columns(self, samples: Samples) -> Iterator[Tensor]:
        actions = self._replay.actions(samples.rows)
        return map(self.floats, (actions, samples.returns, samples.discounts, samples.weights))

    def of_steps(
        self, sampler: Sampler, updates: int, size: int, rng: np.random.Generator
    ) -> Iterator[tuple[np.ndarray, list[Batch]]]:
        """Chunks of batches, each with the rows of replay that it was sampled from."""
        chunk = min(_CHUNK_UPDATES, max(1, _CHUNK_ENTRIES // (size * len(self._shift))))
        for start in range(0, updates, chunk):
            samples, parts = sampler.sample_with_observations(min(chunk, updates - start), size, rng)
            observations, next_observations = map(self._observations, parts)
            actions, returns, discounts, weights = self._columns(samples)
            fields = zip(observations, actions, returns, discounts, next_observations, weights, strict=True)
            all_terminal = not samples.discounts.any()
            yield samples.rows, [Batch(*each)._replace(all_terminal=all_terminal) for each in fields]

    def of_sequences(
        self, sampler: Sampler, updates: int, size: int, rng: np.random.Generator
    ) -> Iterator[tuple[np.ndarray, list[Batch]]]:
        """As `of_steps`, for recurrent networks. Each chunk is one batch."""
        for _ in range(updates):
            rows, samples, *indices = sample_sequences(self._replay, sampler, size, rng)
            first, later = self._replay.observations(rows[:, :1]), self._replay.observations(rows, after=True)
            steps = torch.cat([self._observations(first), self._observations(later)], dim=1)
            sequence, position, next_position = (to_device(each, self._device) for each in indices)
            # The steps that only the targets need are left out of the pass that is trained.
            observations = Windows(steps[:, : indices[1].max() + 1], sequence, position)
            next_observations = Windows(steps, sequence, next_position)
            actions, returns, discounts, weights = self._columns(samples)
            yield samples.rows, [Batch(observations, actions, returns, discounts, next_observations, weights)]

    def episode(self, trajectory: Trajectory) -> Episode:
        return Episode(
            self._observations([trajectory.observations]),
            self.floats(trajectory.actions),
            self.floats(trajectory.rewards),
            bool(trajectory.terminated),
            {name: self.floats(each) for name, each in trajectory.notes.items()},
            torch.stack([self._shift, self._scale]),
        )
