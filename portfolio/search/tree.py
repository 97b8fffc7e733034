"""PUCT (Rosin 2011; Schrittwieser et al. 2020), with or without a Gumbel root (Danihelka et al. 2022).

Each tree is walked in plain Python, which for a few choices is faster than NumPy. What is dear, judging the
new leaves, is done for all trees at once. No tree's result depends on its company.
"""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

_MOST_CONSIDERED, _VISIT_OFFSET, _VALUE_WEIGHT, _LEAST_SPAN = 16, 50, 0.1, 0.15
_NOISE_SHARE, _NOISE_TOTAL = 0.25, 2.0
# Below 1, so that a preference which the values no longer support fades, and is not taught for ever.
_PRIOR_WEIGHT = 0.7
# What a choice loses in logits for each time that the episode has been where it leads.
_BOREDOM = 4.0


class Leaf(NamedTuple):
    """Where a choice led. A forbidden choice has the logit -inf. Without a `state`, the search ends here.

    Leaves with an equal `key` are the same position.
    """

    state: Any
    logits: list[float]
    value: float
    reward: float = 0.0
    discount: float = 1.0
    key: Hashable = None


# From pairs of a state and a choice.
Expand = Callable[[list[tuple[Any, int]]], list[Leaf]]


@dataclass(frozen=True)
class Rules:
    """A search that `explores` adds noise at its root, and draws its choice.

    A node's value lies `optimism` of the way from the mean of what was found below it to the best. Values
    that differ by less than the `resolution` say little, since that may be a network's noise.
    """

    simulations: int = 16
    root: str = "gumbel"
    exploration: float = 1.25
    optimism: float = 0.0
    resolution: float = 0.0
    skip_repeats: bool = False
    explores: bool = True


class Outcome(NamedTuple):
    """`policy` has a chance for each choice, and improves on the prior. `value` is that policy's."""

    choice: int
    policy: list[float]
    value: float


def _softmax(logits: list[float]) -> list[float]:
    top = max(logits)
    weights = [math.exp(each - top) for each in logits]
    total = sum(weights)
    return [each / total for each in weights]


class _Node:
    """One that `is_known` has been searched to every end, so its value is exact.

    `sure` is what the best way to an end pays, of those found. Ends take no more simulations, so without
    that floor, a longer search would bury a win under the worse ways beside it.
    """

    __slots__ = (
        "children",
        "choices",
        "is_known",
        "leaf",
        "priors",
        "sure",
        "total",
        "value",
        "visits",
        "worth",
    )

    def __init__(self, leaf: Leaf) -> None:
        self.leaf, self.visits, self.total = leaf, 0, 0.0
        self.choices = [choice for choice, logit in enumerate(leaf.logits) if logit != -math.inf]
        self.priors = _softmax(leaf.logits)
        self.children: dict[int, _Node] = {}
        self.is_known = leaf.state is None
        self.sure = leaf.value if self.is_known else -math.inf
        # Of the node itself, and of the choice that leads to it.
        self.value = self.worth = leaf.value


class _Tree:
    def __init__(self, leaf: Leaf, rules: Rules, rng: np.random.Generator) -> None:
        self._root, self._rules = _Node(leaf), rules
        self._root.visits, self._root.total = 1, leaf.value
        self._low = self._high = leaf.value
        self._reached = {leaf.key: (0, 0.0)}
        choices, count = self._root.choices, len(leaf.logits)
        self._noise = rng.gumbel(size=count).tolist() if rules.explores else [0.0] * count
        self._firsts = self._halving() if rules.root == "gumbel" else None
        if rules.explores and rules.root != "gumbel":
            for choice, share in zip(
                choices, rng.dirichlet([_NOISE_TOTAL / len(choices)] * len(choices)), strict=True
            ):
                self._root.priors[choice] += _NOISE_SHARE * (float(share) - self._root.priors[choice])

    def _scaled(self, worth: float) -> float:
        return (worth - self._low) / (self._high - self._low or 1.0)

    def _most_urgent(self, node: _Node) -> int:
        urge, usual = self._rules.exploration * math.sqrt(node.visits), node.value
        best, highest = node.choices[0], -math.inf
        for choice in node.choices:
            child = node.children.get(choice)
            if child and child.is_known:
                continue
            worth, visits = (child.worth, child.visits) if child else (usual, 0)
            if (score := self._scaled(worth) + urge * node.priors[choice] / (1 + visits)) > highest:
                best, highest = choice, score
        return best

    def _worths(self) -> list[float]:
        """Of the root's choices. One that was not tried counts as the root does."""
        root = self._root
        known = {choice: child.worth for choice, child in root.children.items()}
        return [known.get(choice, root.value) for choice in range(len(root.priors))]

    def _improved_logits(self) -> list[float]:
        most = max((child.visits for child in self._root.children.values()), default=0)
        worths = self._worths()
        # Among themselves the choices may differ little, and still one is better.
        span = (
            max(max(worths) - min(worths), _LEAST_SPAN * (self._high - self._low), self._rules.resolution)
            or 1.0
        )
        weight, best = (_VISIT_OFFSET + most) * _VALUE_WEIGHT / span, max(worths)
        return [
            _PRIOR_WEIGHT * logit + weight * (worth - best)
            for logit, worth in zip(self._root.leaf.logits, worths, strict=True)
        ]

    def _ranked(self, choices: list[int]) -> list[int]:
        logits = self._improved_logits()
        return sorted(choices, key=lambda choice: -logits[choice] - self._noise[choice])

    def _halving(self) -> Iterator[int]:
        """The root's choices to try: those still considered in turn, of which each phase drops half."""
        simulations = self._rules.simulations
        self._considered = self._ranked(self._root.choices)[: min(_MOST_CONSIDERED, simulations)]
        phases = math.ceil(math.log2(len(self._considered))) or 1
        while True:
            yield from self._considered * max(1, simulations // (phases * len(self._considered)))
            self._considered = self._ranked(self._considered)[: max(2, -(-len(self._considered) // 2))]

    def descend(self) -> tuple[list[_Node], int] | None:
        """A path, and the choice to expand at its end. None if that part of the tree is known."""
        path = [node := self._root]
        choice = next(self._firsts) if self._firsts else self._most_urgent(node)
        while choice in node.children:
            path.append(node := node.children[choice])
            if node.is_known:
                return None
            choice = self._most_urgent(node)
        return path, choice

    def grow(self, path: list[_Node], choice: int, leaf: Leaf) -> None:
        if self._rules.skip_repeats and leaf.state is not None and self._is_repeat(path, leaf):
            # The choice goes, and so does each that led only to it. The root keeps all of its own.
            while len(path) > 1 and len(path[-1].choices) == 1:
                emptied = path.pop()
                choice = next(each for each, child in path[-1].children.items() if child is emptied)
                leaf = emptied.leaf
            if len(path) > 1:
                path[-1].choices.remove(choice)
                path[-1].children.pop(choice, None)
                if all(
                    each in path[-1].children and path[-1].children[each].is_known
                    for each in path[-1].choices
                ):
                    self._back_up(path)
                return
            # It stays only as a last resort.
            leaf = leaf._replace(state=None, value=min(leaf.value, self._low))
        path[-1].children[choice] = child = _Node(leaf)
        self._back_up([*path, child])

    def _is_repeat(self, path: list[_Node], leaf: Leaf) -> bool:
        """Whether the tree has reached this position as soon, and with as much paid on the way."""
        paid = leaf.reward + sum(node.leaf.reward for node in path)
        depth, most = self._reached.get(leaf.key, (math.inf, 0.0))
        if depth <= len(path) and most >= paid:
            return True
        self._reached[leaf.key] = len(path), paid
        return False

    def _back_up(self, path: list[_Node]) -> None:
        found, sure, optimism = path[-1].leaf.value, -math.inf, self._rules.optimism
        for node in reversed(path):
            node.sure = max(node.sure, sure)
            found = max(found, node.sure)
            leaf, node.visits, node.total = node.leaf, node.visits + 1, node.total + found
            node.value = max(node.total / node.visits, node.sure)
            if node.children:
                children, is_whole = node.children.values(), len(node.children) == len(node.choices)
                node.is_known = is_whole and all(child.is_known for child in children)
                if trust := 1.0 if node.is_known else optimism:
                    best = max(*(child.worth for child in children), -math.inf if is_whole else leaf.value)
                    node.value += trust * (best - node.value)
            found, node.worth = leaf.reward + leaf.discount * found, leaf.reward + leaf.discount * node.value
            if node.sure > -math.inf:
                sure = leaf.reward + leaf.discount * node.sure
            self._low, self._high = min(self._low, node.worth), max(self._high, node.worth)

    def outcome(self, visited: Mapping[Hashable, int]) -> Outcome:
        root, worths, logits = self._root, self._worths(), self._improved_logits()
        tried = [
            each for each in (self._considered if self._firsts else root.choices) if each in root.children
        ]
        # Each search is new, so without this two of them could send an episode to and fro for ever.
        repeats = {
            each: visited.get(root.children[each].leaf.key, 0) * self._rules.skip_repeats for each in tried
        }
        choice = max(tried, key=lambda each: logits[each] + self._noise[each] - _BOREDOM * repeats[each])
        # Few visits say little, so either root chooses and teaches by its choices' values.
        policy = _softmax(logits)
        return Outcome(
            choice, policy, sum(chance * worth for chance, worth in zip(policy, worths, strict=True))
        )


class Searcher:
    """What one episode's searches share: their generator, and how often each position was a root."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng, self.visited = rng, Counter[Hashable]()


def search(
    roots: Sequence[Leaf], expand: Expand, rules: Rules, searchers: Sequence[Searcher]
) -> list[Outcome]:
    trees = [_Tree(root, rules, each.rng) for root, each in zip(roots, searchers, strict=True)]
    for root, searcher in zip(roots, searchers, strict=True):
        searcher.visited[root.key] += 1
    for _ in range(rules.simulations):
        growing = [(tree, *walk) for tree in trees if (walk := tree.descend())]
        leaves = expand([(path[-1].leaf.state, choice) for _, path, choice in growing]) if growing else []
        for (tree, path, choice), leaf in zip(growing, leaves, strict=True):
            tree.grow(path, choice, leaf)
    return [tree.outcome(each.visited) for tree, each in zip(trees, searchers, strict=True)]
