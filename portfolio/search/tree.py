"""PUCT (Rosin 2011; Schrittwieser et al. 2020), with or without a Gumbel root (Danihelka et al. 2022).

Each tree is walked in plain Python, which for a few choices is faster than NumPy. The costly part, evaluating
the new leaves, is done for all trees at once. No tree's result depends on the other trees.
"""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

_MAX_CONSIDERED, _VISIT_OFFSET, _VALUE_WEIGHT, _MIN_VALUE_RANGE = 16, 50, 0.1, 0.15
_DIRICHLET_SHARE, _DIRICHLET_TOTAL = 0.25, 2.0
# Below 1, so that a preference which the values no longer support fades from the policy targets.
_PRIOR_WEIGHT = 0.7
# Subtracted from a choice's logit for each time that the episode has already visited the state it leads to.
_REVISIT_PENALTY = 4.0


class Leaf(NamedTuple):
    """The result of a choice. A forbidden choice has the logit -inf. Without a `state`, the search ends here.

    Leaves with an equal `key` are the same position.
    """

    state: Any
    logits: list[float]
    value: float
    reward: float = 0.0
    discount: float = 1.0
    key: Hashable = None


# Maps pairs of a state and a choice to their results.
Expand = Callable[[list[tuple[Any, int]]], list[Leaf]]


@dataclass(frozen=True)
class SearchOptions:
    """A search that `explores` adds noise at its root, and samples its choice.

    A node's value lies `optimism` of the way from the mean of the values below it to the best. Differences
    in value below the `resolution` get little weight, since they may be a network's noise.
    """

    simulations: int = 16
    root: str = "gumbel"
    exploration: float = 1.25
    optimism: float = 0.0
    resolution: float = 0.0
    skip_repeats: bool = False
    explores: bool = True


class Outcome(NamedTuple):
    """`policy` has a probability for each choice, and improves on the prior. `value` is its value."""

    choice: int
    policy: list[float]
    value: float


def _softmax(logits: list[float]) -> list[float]:
    top = max(logits)
    weights = [math.exp(each - top) for each in logits]
    total = sum(weights)
    return [each / total for each in weights]


class _Node:
    """A node `is_solved` once all paths below it have been searched to their ends, so its value is exact.

    `lower_bound` is the return of the best complete path found so far. A complete path gets no more
    simulations, so without this bound, a longer search would average a win away with the worse paths beside
    it.
    """

    __slots__ = (
        "children",
        "choices",
        "is_solved",
        "leaf",
        "lower_bound",
        "priors",
        "q",
        "total",
        "value",
        "visits",
    )

    def __init__(self, leaf: Leaf) -> None:
        self.leaf, self.visits, self.total = leaf, 0, 0.0
        self.choices = [choice for choice, logit in enumerate(leaf.logits) if logit != -math.inf]
        self.priors = _softmax(leaf.logits)
        self.children: dict[int, _Node] = {}
        self.is_solved = leaf.state is None
        self.lower_bound = leaf.value if self.is_solved else -math.inf
        # The value of the node itself, and the action value of the choice that leads to it.
        self.value = self.q = leaf.value


class _Tree:
    def __init__(self, leaf: Leaf, rules: SearchOptions, rng: np.random.Generator) -> None:
        self._root, self._rules = _Node(leaf), rules
        self._root.visits, self._root.total = 1, leaf.value
        self._low = self._high = leaf.value
        self._reached = {leaf.key: (0, 0.0)}
        choices, count = self._root.choices, len(leaf.logits)
        self._noise = rng.gumbel(size=count).tolist() if rules.explores else [0.0] * count
        self._root_choices = self._sequential_halving() if rules.root == "gumbel" else None
        if rules.explores and rules.root != "gumbel":
            for choice, share in zip(
                choices, rng.dirichlet([_DIRICHLET_TOTAL / len(choices)] * len(choices)), strict=True
            ):
                self._root.priors[choice] += _DIRICHLET_SHARE * (float(share) - self._root.priors[choice])

    def _scaled(self, q: float) -> float:
        return (q - self._low) / (self._high - self._low or 1.0)

    def _select_by_puct(self, node: _Node) -> int:
        bonus_scale, default_q = self._rules.exploration * math.sqrt(node.visits), node.value
        best, highest = node.choices[0], -math.inf
        for choice in node.choices:
            child = node.children.get(choice)
            if child and child.is_solved:
                continue
            q, visits = (child.q, child.visits) if child else (default_q, 0)
            if (score := self._scaled(q) + bonus_scale * node.priors[choice] / (1 + visits)) > highest:
                best, highest = choice, score
        return best

    def _q_values(self) -> list[float]:
        """For the root's choices. One that was not tried has the root's value."""
        root = self._root
        known = {choice: child.q for choice, child in root.children.items()}
        return [known.get(choice, root.value) for choice in range(len(root.priors))]

    def _improved_logits(self) -> list[float]:
        most = max((child.visits for child in self._root.children.values()), default=0)
        q_values = self._q_values()
        # Scale by the range among the root's choices, so that a small advantage still counts.
        value_range = (
            max(
                max(q_values) - min(q_values),
                _MIN_VALUE_RANGE * (self._high - self._low),
                self._rules.resolution,
            )
            or 1.0
        )
        weight, best = (_VISIT_OFFSET + most) * _VALUE_WEIGHT / value_range, max(q_values)
        return [
            _PRIOR_WEIGHT * logit + weight * (q - best)
            for logit, q in zip(self._root.leaf.logits, q_values, strict=True)
        ]

    def _ranked(self, choices: list[int]) -> list[int]:
        logits = self._improved_logits()
        return sorted(choices, key=lambda choice: -logits[choice] - self._noise[choice])

    def _sequential_halving(self) -> Iterator[int]:
        """The root's choices to simulate. Those still considered take turns, and each phase drops half."""
        simulations = self._rules.simulations
        self._considered = self._ranked(self._root.choices)[: min(_MAX_CONSIDERED, simulations)]
        phases = math.ceil(math.log2(len(self._considered))) or 1
        while True:
            yield from self._considered * max(1, simulations // (phases * len(self._considered)))
            self._considered = self._ranked(self._considered)[: max(2, -(-len(self._considered) // 2))]

    def select(self) -> tuple[list[_Node], int] | None:
        """A path, and the choice to expand at its end. None if that part of the tree is solved."""
        path = [node := self._root]
        choice = next(self._root_choices) if self._root_choices else self._select_by_puct(node)
        while choice in node.children:
            path.append(node := node.children[choice])
            if node.is_solved:
                return None
            choice = self._select_by_puct(node)
        return path, choice

    def expand(self, path: list[_Node], choice: int, leaf: Leaf) -> None:
        if self._rules.skip_repeats and leaf.state is not None and self._is_repeat(path, leaf):
            # Remove the choice, and each choice that led only to it. The root keeps all its choices.
            while len(path) > 1 and len(path[-1].choices) == 1:
                emptied = path.pop()
                choice = next(each for each, child in path[-1].children.items() if child is emptied)
                leaf = emptied.leaf
            if len(path) > 1:
                path[-1].choices.remove(choice)
                path[-1].children.pop(choice, None)
                if all(
                    each in path[-1].children and path[-1].children[each].is_solved
                    for each in path[-1].choices
                ):
                    self._back_up(path)
                return
            # At the root it stays, with the lowest value, as a last resort.
            leaf = leaf._replace(state=None, value=min(leaf.value, self._low))
        path[-1].children[choice] = child = _Node(leaf)
        self._back_up([*path, child])

    def _is_repeat(self, path: list[_Node], leaf: Leaf) -> bool:
        """Whether the tree has reached this position in as few steps, and with as much reward on the way."""
        path_reward = leaf.reward + sum(node.leaf.reward for node in path)
        depth, most = self._reached.get(leaf.key, (math.inf, 0.0))
        if depth <= len(path) and most >= path_reward:
            return True
        self._reached[leaf.key] = len(path), path_reward
        return False

    def _back_up(self, path: list[_Node]) -> None:
        value, lower_bound, optimism = path[-1].leaf.value, -math.inf, self._rules.optimism
        for node in reversed(path):
            node.lower_bound = max(node.lower_bound, lower_bound)
            value = max(value, node.lower_bound)
            leaf, node.visits, node.total = node.leaf, node.visits + 1, node.total + value
            node.value = max(node.total / node.visits, node.lower_bound)
            if node.children:
                children, is_fully_expanded = node.children.values(), len(node.children) == len(node.choices)
                node.is_solved = is_fully_expanded and all(child.is_solved for child in children)
                if weight_of_best := 1.0 if node.is_solved else optimism:
                    best = max(
                        *(child.q for child in children), -math.inf if is_fully_expanded else leaf.value
                    )
                    node.value += weight_of_best * (best - node.value)
            value, node.q = leaf.reward + leaf.discount * value, leaf.reward + leaf.discount * node.value
            if node.lower_bound > -math.inf:
                lower_bound = leaf.reward + leaf.discount * node.lower_bound
            self._low, self._high = min(self._low, node.q), max(self._high, node.q)

    def outcome(self, visited: Mapping[Hashable, int]) -> Outcome:
        root, q_values, logits = self._root, self._q_values(), self._improved_logits()
        tried = [
            each
            for each in (self._considered if self._root_choices else root.choices)
            if each in root.children
        ]
        # Each search is new, so without this two of them could move an episode back and forth for ever.
        repeats = {
            each: visited.get(root.children[each].leaf.key, 0) * self._rules.skip_repeats for each in tried
        }
        choice = max(
            tried, key=lambda each: logits[each] + self._noise[each] - _REVISIT_PENALTY * repeats[each]
        )
        # Few visits say little, so the choice and the policy target always follow the action values.
        policy = _softmax(logits)
        return Outcome(
            choice, policy, sum(probability * q for probability, q in zip(policy, q_values, strict=True))
        )


class EpisodeSearch:
    """What one episode's searches share: their generator, and how often each position was a root."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng, self.visited = rng, Counter[Hashable]()


def search(
    roots: Sequence[Leaf], expand: Expand, rules: SearchOptions, searches: Sequence[EpisodeSearch]
) -> list[Outcome]:
    trees = [_Tree(root, rules, each.rng) for root, each in zip(roots, searches, strict=True)]
    for root, episode_search in zip(roots, searches, strict=True):
        episode_search.visited[root.key] += 1
    for _ in range(rules.simulations):
        selected = [(tree, *selection) for tree in trees if (selection := tree.select())]
        leaves = expand([(path[-1].leaf.state, choice) for _, path, choice in selected]) if selected else []
        for (tree, path, choice), leaf in zip(selected, leaves, strict=True):
            tree.expand(path, choice, leaf)
    return [tree.outcome(each.visited) for tree, each in zip(trees, searches, strict=True)]
