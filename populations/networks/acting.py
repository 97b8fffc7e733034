"""Choosing actions for many policies at once.

Every product here is `(P, 1, in) @ (P, in, out)`, so an actor's results do not depend, even in their
last bits, on the other actors in the batch.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from populations.networks.normaliser import Scaling
from populations.networks.protocol import ActionHead, Network

LOG_STD_MIN, LOG_STD_MAX = -5.0, 2.0
_BLOCK_STEPS = 64


@dataclass(frozen=True)
class Exploration:
    """Noise of two kinds, which may be combined.

    `exp(log_spread + features @ spread_weights)` is, for each entry of the action, the standard deviation
    of a Gaussian before tanh, or the temperature of a softmax. `action_noise` is the standard deviation of a
    Gaussian after tanh, or the epsilon of epsilon-greedy choices. `correlation` is that of Gaussian noise
    from step to step (AR(1)); for choices, it is the chance that the last step's draw is used again.
    """

    log_spread: np.ndarray | None = None
    spread_weights: np.ndarray | None = None
    action_noise: float = 0.0
    correlation: float = 0.0


# It is never changed, but a frozen dataclass is slow to make, and each generation makes one for each member.
@dataclass
class Actor:
    """All that is needed to turn observations into actions in the engine's units.

    With a `planner`, its search chooses the actions, and the network only guides that.
    """

    network: Network
    weights: np.ndarray
    scaling: Scaling
    exploration: Exploration | None = None
    planner: Any = None

    def greedy(self) -> "Actor":
        return replace(self, exploration=None, planner=None)

    def with_policy_noise_only(self) -> "Actor":
        """Keeps the policy's own standard deviation or temperature, and drops added noise and epsilon."""
        noise = self.exploration
        if noise is None or noise.log_spread is None:
            return replace(self, exploration=None)
        return replace(self, exploration=Exploration(noise.log_spread, noise.spread_weights))


def greedy_actions(
    head: ActionHead, outputs: np.ndarray, observations: np.ndarray | None = None
) -> np.ndarray:
    """Actions `[N, size]` for outputs `[N, outputs]`. A head with a mask needs the observations too."""
    if not head.discrete:
        return np.tanh(outputs)
    logits = outputs.reshape(len(outputs), head.size, -1) + head.padding
    if head.mask_at is not None:
        assert observations is not None
        logits = np.where(allowed_choices(head, observations), np.nan_to_num(logits), -np.inf)
    return logits.argmax(axis=2)


def allowed_choices(head: ActionHead, observations: np.ndarray) -> np.ndarray:
    """Booleans `[N, factors, widest]`, from the mask in observations `[N, inputs]`."""
    assert head.mask_at is not None
    present = head.padding == 0
    allowed = np.zeros((len(observations), *present.shape), bool)
    allowed[:, present] = observations[:, head.mask_at : head.mask_at + sum(head.choices)] != 0
    return allowed | (present & ~allowed.any(axis=2, keepdims=True))


@lru_cache
def _ar1_matrix(correlation: float, steps: int) -> np.ndarray:
    """Maps (the previous value, `steps` white draws) to `steps` values of unit variance."""
    lags = np.arange(1, steps + 1)[:, None] - np.arange(steps + 1)
    matrix = np.where(lags >= 0, correlation ** np.abs(lags), 0)
    matrix[:, 1:] *= np.sqrt(1 - correlation**2)
    return matrix.astype(np.float32)


def block_steps(head: ActionHead) -> int:
    """How many steps' noise is drawn at once."""
    return max(1, min(_BLOCK_STEPS, 1024 // head.outputs))


class NoiseStream:
    """One episode's noise, drawn a block of steps at a time."""

    def __init__(self, head: ActionHead, exploration: Exploration, seed: int) -> None:
        self._head, self._exploration = head, exploration
        self._rng = np.random.default_rng(seed)
        self._carried: dict[tuple[int, ...], np.ndarray] = {}
        self._last = (
            self._rng.standard_normal((1, head.outputs), np.float32) if exploration.correlation else None
        )

    def block(self, steps: int) -> tuple[np.ndarray | float, np.ndarray | float]:
        """Noise that the standard deviation scales, and noise that is added as is. `[steps, outputs]`."""
        exploration, head = self._exploration, self._head
        if head.discrete:
            sampled = exploration.log_spread is not None
            gumbel = self._with_repeats(self._rng.gumbel(size=(steps, head.outputs))) if sampled else 0.0
            return gumbel, self._random_choices(steps) if exploration.action_noise else 0.0
        noise = self._rng.standard_normal((steps, head.outputs), np.float32)
        if self._last is not None:
            noise = _ar1_matrix(exploration.correlation, steps) @ np.concatenate([self._last, noise])
            self._last = noise[-1:]
        return (0.0 if exploration.log_spread is None else noise), exploration.action_noise * noise

    def _random_choices(self, steps: int) -> np.ndarray:
        """A bonus that outweighs any logit, on a random choice of the factors that explore."""
        head = self._head
        if head.mask_at is not None:
            # Every choice gets a random bonus, so that the allowed ones have equal chances.
            explores = self._rng.random((steps, head.size, 1)) < self._exploration.action_noise
            bonuses = explores * (1 + self._rng.random((steps, head.size, head.widest)))
            return 1e20 * self._with_repeats(bonuses).reshape(steps, -1)
        chosen = self._rng.integers(head.choices, size=(steps, head.size))
        chosen[self._rng.random(chosen.shape) >= self._exploration.action_noise] = -1
        return 1e20 * (self._with_repeats(chosen)[..., None] == np.arange(head.widest)).reshape(steps, -1)

    def _with_repeats(self, draws: np.ndarray) -> np.ndarray:
        """Each step's draw, or with the chance `correlation` that of the step before."""
        if not self._exploration.correlation:
            return draws
        fresh = self._rng.random(len(draws)) >= self._exploration.correlation
        sources = np.maximum.accumulate(np.arange(1, len(draws) + 1) * fresh)
        # Wide heads have short blocks, across which a draw must last. A full block starts afresh.
        carried = self._carried.get(draws.shape, draws[:1]) if len(draws) < _BLOCK_STEPS else draws[:1]
        kept = np.concatenate([carried, draws])[sources]
        self._carried[draws.shape] = kept[-1:]
        return kept


class ActorBatch:
    """Actors of one network that take their steps together. `memory` has a row of state for each."""

    def __init__(self, actors: Sequence[Actor], noise_seeds: Sequence[int], device: str = "cpu") -> None:
        network = actors[0].network
        self._head = head = network.head
        self._passes = network.passes([actor.weights for actor in actors], device)
        self.memory = np.zeros((len(actors), network.memory), np.float32)
        scalings = [(actor.scaling.shift, actor.scaling.scale, actor.scaling.limit) for actor in actors]
        self._scaling = Scaling(*(np.stack(arrays) for arrays in zip(*scalings, strict=True)))
        explorations = [actor.exploration or Exploration() for actor in actors]
        self._streams = [
            actor.exploration and NoiseStream(head, actor.exploration, seed)
            for actor, seed in zip(actors, noise_seeds, strict=True)
        ]
        self._noisy = any(self._streams)
        self._adds_noise = any(each.action_noise for each in explorations)
        self._log_spread = _stack_or_zeros([each.log_spread for each in explorations])
        self._spread_weights = _stack_or_zeros([each.spread_weights for each in explorations])
        self._block = block_steps(head)
        self._noise = np.zeros((2, self._block, len(actors), head.outputs), np.float32)
        self._step = 0

    def act(self, observations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Actions `[P, size]`, and the network's outputs, which show a NaN that an argmax would hide."""
        outputs, features = self._passes(self._scaling(observations), self.memory)
        if not self._noisy:
            return greedy_actions(self._head, outputs, observations), outputs
        policy_noise, added_noise = self._next_noise()
        if self._spread_weights is not None:
            policy_noise = policy_noise * self._std(
                self._log_spread + (features @ self._spread_weights)[:, 0]
            )
        outputs += policy_noise
        if not self._adds_noise:
            return greedy_actions(self._head, outputs, observations), outputs
        if self._head.discrete:
            return greedy_actions(self._head, outputs + added_noise, observations), outputs
        actions = np.tanh(outputs)
        actions += added_noise
        np.minimum(actions, 1, out=actions)
        return np.maximum(actions, -1, out=actions), outputs

    def _std(self, log_spread: np.ndarray) -> np.ndarray:
        std = np.exp(np.minimum(np.maximum(log_spread, LOG_STD_MIN), LOG_STD_MAX))
        return std.repeat(self._head.widest, axis=1) if self._head.discrete else std

    def _next_noise(self) -> tuple[np.ndarray, np.ndarray]:
        position = self._step % self._block
        self._step += 1
        if position == 0:
            for row, stream in enumerate(self._streams):
                if stream:
                    self._noise[0, :, row], self._noise[1, :, row] = stream.block(self._block)
            if self._log_spread is not None and self._spread_weights is None:
                self._noise[0] *= self._std(self._log_spread)
        return self._noise[0, position], self._noise[1, position]

    def keep(self, rows: list[int]) -> None:
        """Drop every actor but these."""
        scaling = self._scaling
        self._passes.keep(rows)
        self.memory = self.memory[rows]
        self._scaling = Scaling(scaling.shift[rows], scaling.scale[rows], scaling.limit[rows])
        self._streams = [self._streams[row] for row in rows]
        self._noisy = any(self._streams)
        self._noise = self._noise[:, :, rows]
        if self._log_spread is not None:
            self._log_spread = self._log_spread[rows]
        if self._spread_weights is not None:
            self._spread_weights = self._spread_weights[rows]


def _stack_or_zeros(arrays: list[np.ndarray | None]) -> np.ndarray | None:
    present = next((array for array in arrays if array is not None), None)
    if present is None:
        return None
    return np.stack([np.zeros_like(present) if array is None else array for array in arrays])
