"""A search with all that it needs to choose actions. It is plain data, so it can be sent and stored."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
from scipy.special import expit

from populations.networks.acting import Actor, allowed_choices
from populations.networks.protocol import ArrayNetwork
from portfolio.search.tree import EpisodeSearch, Leaf, Outcome, SearchOptions, search

# Weights `[inputs, outputs]` and biases in turn, with ReLU between them.
Layers = list[np.ndarray]
_HUGE = 1e15


class Simulator(Protocol):
    """Real environments, of which a search takes copies."""

    def roots(self) -> list[Any]:
        """The state of each episode that is being played."""

    def steps(self, moves: list[tuple[Any, int]]) -> tuple[list[Any], np.ndarray, list[float], list[bool]]:
        """For each choice: a state, or None at an end; its observation; the reward; and `terminated`."""


def squashed(values: Any) -> Any:
    """The value transform of Pohlen et al. 2018, which networks predict in place of values and rewards."""
    return values / (1 + (1 + abs(values)) ** 0.5)


def unsquashed(outputs: Any) -> Any:
    return outputs * (abs(outputs) + 2)


def _forward(layers: Layers, rows: np.ndarray) -> np.ndarray:
    """A product for each row, so that its bits do not depend on the others."""
    values = rows[:, None]
    for index in range(0, len(layers), 2):
        values = (np.maximum(values, 0) if index else values) @ layers[index] + layers[index + 1]
    return values[:, 0]


def _key(observation: np.ndarray) -> bytes:
    return hashlib.blake2b(observation.data, digest_size=12).digest()


def _finite(values: np.ndarray) -> np.ndarray:
    """A diverged network must not stop the search. The episode's fault is found in the actor's outputs."""
    return values if np.isfinite(values).all() else np.nan_to_num(values, posinf=_HUGE, neginf=-_HUGE)


@dataclass(frozen=True)
class Planner:
    """The actor gives the root's prior. Values are in multiples of the reward `unit`.

    With a `value_head` on the actor's features it searches the real environment. Otherwise it searches the
    `model`: a representation, dynamics and a prediction.
    """

    rules: SearchOptions
    gamma: float
    unit: float = 1.0
    value_head: Layers | None = None
    model: Sequence[Layers] = ()

    @property
    def copies(self) -> bool:
        return self.value_head is not None

    def greedy(self, simulations: int | None = None) -> "Planner":
        rules = replace(self.rules, explores=False, simulations=simulations or self.rules.simulations)
        return replace(self, rules=rules)

    def plan(
        self, actor: Actor, observations: np.ndarray, simulator: Simulator, searches: Sequence[EpisodeSearch]
    ) -> tuple[list[Outcome], np.ndarray]:
        """For unscaled observations. Also returns the actor's outputs."""
        outputs, logits, values = self._evaluate_actor(actor, observations)
        if not self.copies:
            return self.search_model(actor.scaling(observations), logits, searches), outputs

        def expand(moves: list[tuple[Any, int]]) -> list[Leaf]:
            states, observed, rewards, ends = simulator.steps(moves)
            scaled_rewards, discounts = (
                [each / self.unit for each in rewards],
                [self.gamma * (not each) for each in ends],
            )
            return [
                *map(
                    Leaf,
                    states,
                    *self._evaluate_actor(actor, observed)[1:],
                    scaled_rewards,
                    discounts,
                    map(_key, observed),
                )
            ]

        fields = zip(simulator.roots(), logits, values, observations, strict=True)
        roots = [Leaf(state, prior, value, key=_key(observed)) for state, prior, value, observed in fields]
        return search(roots, expand, self.rules, searches), outputs

    def _evaluate_actor(
        self, actor: Actor, observations: np.ndarray
    ) -> tuple[np.ndarray, list[list[float]], list[float]]:
        network, count = actor.network, len(observations)
        scaled = actor.scaling(observations)
        if isinstance(network, ArrayNetwork):  # which need not copy its weights for each row
            outputs, features = network.forward(network.layout.views(actor.weights[None]), scaled[:, None])
            outputs = outputs[:, 0]
        else:
            outputs, features = network.passes([actor.weights] * count)(
                scaled, np.zeros((count, 0), np.float32)
            )
        logits = _finite(outputs)
        if network.head.mask_at is not None:
            logits = np.where(allowed_choices(network.head, observations)[:, 0], logits, -np.inf)
        values = _forward(self.value_head, features[:, 0])[:, 0] if self.value_head else np.zeros(0)
        return outputs, logits.tolist(), _finite(unsquashed(values)).tolist()

    def search_model(
        self, scaled: np.ndarray, logits: list[list[float]], searches: Sequence[EpisodeSearch]
    ) -> list[Outcome]:
        """The search on the model. Below the root, no mask is known."""
        (representation, dynamics, prediction), one_hot = self.model, np.eye(len(logits[0]), dtype=np.float32)

        def expand(moves: list[tuple[Any, int]]) -> list[Leaf]:
            states, choices = zip(*moves, strict=True)
            changes = _forward(
                dynamics, np.concatenate([before := np.array(states), one_hot[[*choices]]], axis=1)
            )
            after = np.tanh(before + changes[:, 2:])
            predictions, changes = _finite(_forward(prediction, after)), _finite(changes)
            values, rewards = unsquashed(predictions[:, -1]).tolist(), unsquashed(changes[:, 0]).tolist()
            discounts = (self.gamma * expit(changes[:, 1])).tolist()
            return [*map(Leaf, after, predictions[:, :-1].tolist(), values, rewards, discounts)]

        states = np.tanh(_forward(representation, scaled))
        values = unsquashed(_finite(_forward(prediction, states)[:, -1])).tolist()
        return search([*map(Leaf, states, logits, values)], expand, self.rules, searches)

    def tree(self) -> dict[str, Any]:
        return vars(self) | {"rules": vars(self.rules)}

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> "Planner":
        return replace(cls(**tree), rules=SearchOptions(**tree["rules"]))
