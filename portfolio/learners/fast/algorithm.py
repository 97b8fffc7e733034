"""What a hand-written algorithm is: named arrays with a leading learner axis, and an update."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np

from populations.networks.acting import Exploration
from portfolio.backend import Array, Backend
from portfolio.learner import Settings
from portfolio.learners.fast.blueprints import Blueprint, Blueprints, Pass
from portfolio.learners.fast.optimiser import Adam


class Batch(NamedTuple):
    """One update's data, which the update may overwrite.

    `inputs` is `[L, 1, 1 + observation + action, B]`; `next_inputs` has room for an action. The
    rest are `[L, 1, 1, B]`. A loss is the sum of its terms times `weights`, which are 1 / B each
    for uniform samples. An on-policy learner gets whole episodes in order, and `continues` is 1
    where the next sample belongs to the same one.
    """

    inputs: Array
    next_inputs: Array
    returns: Array
    discounts: Array
    weights: Array
    continues: Array = None


@dataclass(frozen=True)
class Part:
    """A trainable part of a learner: a network, or a vector that starts at the values given."""

    shape: Blueprint | np.ndarray
    copies: int = 1
    has_target: bool = False


S = TypeVar("S", bound=Settings)


class Algorithm(ABC, Generic[S]):
    """Learners of one algorithm and shape, working in place on rows of a stack's state.

    An instance is a short-lived view: its stack makes one for each burst of updates. The part
    named `actor` is the policy. Rows never mix, so one learner's NaN cannot reach another. An
    `on_policy` learner takes one update on each round of its own episodes, and none from replay.
    """

    on_policy: ClassVar[bool] = False

    def __init__(
        self, xp: Backend, settings: Sequence[S], blueprints: Blueprints, state: dict[str, Array], batch: int
    ) -> None:
        self.xp, self.settings, self.state, self.batch = xp, settings, state, batch
        self.head = blueprints.head
        self._parts = self.parts(settings[0], blueprints)

    @classmethod
    @abstractmethod
    def parts(cls, settings: S, blueprints: Blueprints) -> dict[str, Part]:
        """The trainable parts, by name."""

    @classmethod
    @abstractmethod
    def passes(cls, settings: S) -> dict[str, float]:
        """Forward passes per update through each network, a backward pass counting as two."""

    @classmethod
    @abstractmethod
    def exploration(cls, settings: S, blueprints: Blueprints, row: dict[str, np.ndarray]) -> Exploration:
        """The noise for this learner's rollouts. `row` is its state, on the host."""

    @classmethod
    def rollout_weights(
        cls, settings: S, blueprints: Blueprints, row: dict[str, np.ndarray], rng: np.random.Generator
    ) -> np.ndarray:
        """The actor's weights for one rollout, for a learner that explores by perturbing them."""
        return row["actor"][0]

    @classmethod
    def cycle(cls, settings: S) -> int:
        """Updates come in multiples of this number, so that delayed steps keep their rhythm."""
        return getattr(settings, "policy_delay", 1)

    def noise(self, updates: int, rngs: Sequence[np.random.Generator]) -> Sequence[Any]:
        """The random input of each of the next updates, with each row's from its own generator."""
        return [None] * updates

    @abstractmethod
    def update(self, batch: Batch, noise: Any, step: int) -> dict[str, Array]:
        """One gradient step. Returns per-sample `critic_loss`, and any of `policy_q` and `entropy`.

        The root of `critic_loss` is the error by which priorities are set.
        """

    @abstractmethod
    def value(self, inputs: Array) -> Array:
        """The critic's opinion `[L, 1, 1, B]` of the observations and actions in `inputs`."""

    @classmethod
    def initial_state(
        cls, settings: S, blueprints: Blueprints, rng: np.random.Generator
    ) -> dict[str, np.ndarray]:
        """One learner's arrays, without the learner axis. Integer arrays stay on the host."""
        state = {}
        for name, part in cls.parts(settings, blueprints).items():
            shape = part.shape
            copies = [
                shape if isinstance(shape, np.ndarray) else shape.initial(rng) for _ in range(part.copies)
            ]
            state[name] = weights = np.array(copies, np.float32)
            state[f"{name}_mean"], state[f"{name}_square"] = np.zeros_like(weights), np.zeros_like(weights)
            state[f"{name}_steps"] = np.zeros((), np.int64)
            if part.has_target:
                state[f"{name}_target"] = weights.copy()
        return state

    def column(self, option: str, axes: int = 4) -> Array:
        """An option's value per learner, shaped to broadcast against arrays of `axes` axes."""
        values = np.array([getattr(each, option) for each in self.settings], np.float32)
        return self.xp.array(values.reshape(-1, *[1] * (axes - 1)))

    def optimiser(self, name: str, rate_option: str = "learning_rate") -> Adam:
        arrays = [self.state[name + suffix] for suffix in ("", "_mean", "_square", "_steps")]
        rates = np.array([getattr(each, rate_option) for each in self.settings])
        max_norms = np.array([each.max_grad_norm for each in self.settings])
        return Adam(self.xp, arrays[0], arrays[1], arrays[2], arrays[3], rates, max_norms)

    def bind(self, name: str, weights: Array, gradient: Array = None, share: Pass | None = None) -> Pass:
        shape = self._parts[name].shape
        assert not isinstance(shape, np.ndarray)
        return shape.bind(self.xp, weights, gradient, self.batch, share)

    def normal(self, updates: int, rngs: Sequence[np.random.Generator], count: int) -> Array:
        """Standard normal noise, `[updates, L, 1, count, B]`."""
        shape = (updates, 1, count, self.batch)
        return self.xp.array(np.stack([rng.standard_normal(shape, np.float32) for rng in rngs], axis=1))
