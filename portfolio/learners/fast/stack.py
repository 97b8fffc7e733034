"""The state of learners that share an algorithm and a shape, and bursts of updates on it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from populations.networks.normaliser import Scaling
from portfolio.backend import Array
from portfolio.learner import ReplaySettings, Settings
from portfolio.learner_setup import ModuleBlueprints, Setup
from portfolio.learners.fast.algorithm import Algorithm
from portfolio.learners.fast.batches import draw, in_order
from portfolio.learners.fast.blueprints import Blueprint
from portfolio.replay.sampling import Sampler
from portfolio.replay.store import Replay

# Samples drawn at a time: enough to spread the cost of the calls, few enough to stay in cache.
_CHUNK_FLOATS = 200_000


class Stack:
    """`producers` has the number under which replay stores each row's own steps."""

    def __init__(
        self,
        algorithm: type[Algorithm[Any]],
        settings: Sequence[Settings],
        producers: Sequence[int],
        setup: Setup,
        rngs: Sequence[np.random.Generator],
    ) -> None:
        blueprints, replay = setup.blueprints, setup.replay
        assert not isinstance(blueprints, ModuleBlueprints)
        self.algorithm, self.settings, self.blueprints = algorithm, settings, blueprints
        self._replay, self._batch, self._xp = replay, setup.batch, replay.xp
        self.samplers = [
            Sampler(replay, each, setup.goals, producer, setup.tally)
            for each, producer in zip(settings, producers, strict=True)
            if isinstance(each, ReplaySettings)
        ]
        self.cycle = algorithm.cycle(settings[0])
        shapes = {name: part.shape for name, part in algorithm.parts(settings[0], blueprints).items()}
        networks = {name: shape for name, shape in shapes.items() if not isinstance(shape, np.ndarray)}
        self._actor: Blueprint = networks["actor"]
        passes = algorithm.passes(settings[0])
        # Multiplications per update and sample.
        self.products = sum(count * networks[name].products for name, count in passes.items())
        rows = [
            algorithm.initial_state(each, blueprints, rng) for each, rng in zip(settings, rngs, strict=True)
        ]
        self.arrays = {name: self._placed(np.stack([row[name] for row in rows])) for name in rows[0]}

    def _placed(self, values: np.ndarray) -> Array:
        return values if values.dtype.kind == "i" else self._xp.array(values)

    def _fetched(self, array: Array) -> np.ndarray:
        return array if isinstance(array, np.ndarray | np.generic) else self._xp.numpy(array)  # type: ignore[return-value]

    def view(self, rows: slice, batch: int | None = None) -> Algorithm[Any]:
        state = {name: array[rows] for name, array in self.arrays.items()}
        return self.algorithm(self._xp, self.settings[rows], self.blueprints, state, batch or self._batch)

    def row(self, row: int) -> dict[str, np.ndarray]:
        """One learner's state on the host, to be read and not written."""
        return {name: self._fetched(array[row]) for name, array in self.arrays.items()}

    def train(
        self, counts: Sequence[int], scaling: Scaling, rngs: Sequence[np.random.Generator]
    ) -> list[dict[str, float]]:
        """Give each row its count of updates: together as far as all go, then one by one."""
        reports: list[dict[str, float]] = [{} for _ in counts]
        shared = min(counts)
        bursts = [(slice(None), shared), *((slice(row, row + 1), n - shared) for row, n in enumerate(counts))]
        for rows, count in bursts:
            if count:
                reports[rows] = self._burst(rows, count, scaling, rngs[rows])
        return reports

    def chunk(self, learners: int) -> int:
        """The number of updates whose batches are drawn at a time."""
        floats = learners * self._batch * self._replay.steps.shape[1]
        return max(1, min(64, _CHUNK_FLOATS // floats) // self.cycle) * self.cycle

    def _burst(
        self, rows: slice, count: int, scaling: Scaling, rngs: Sequence[np.random.Generator]
    ) -> list[dict[str, float]]:
        learners, samplers = self.view(rows), self.samplers[rows]
        chunk = self.chunk(len(samplers))
        # A diverging learner is caught after the burst; its overflows are no news.
        with np.errstate(all="ignore"):
            for done in range(0, count, chunk):
                updates = min(chunk, count - done)
                drawn = draw(self._replay, samplers, rngs, scaling, updates, self._batch)
                inputs = zip(drawn.batches, learners.noise(updates, rngs), strict=True)
                reports = [learners.update(batch, noise, step) for step, (batch, noise) in enumerate(inputs)]
                if any(sampler.priorities for sampler in samplers):
                    self._prioritise(samplers, drawn.rows, [report["critic_loss"] for report in reports])
            return self._means(reports[-1])

    def _prioritise(self, samplers: Sequence[Sampler], rows: np.ndarray, losses: list[Array]) -> None:
        """Once per chunk, so that a device is not waited for at each update."""
        gathered = self._xp.zeros(len(losses), *losses[0].shape)
        for update, loss in enumerate(losses):
            gathered[update] = loss
        errors = np.sqrt(self._xp.numpy(gathered).mean(axis=(2, 3)))
        for row, sampler in enumerate(samplers):
            if sampler.priorities:
                sampler.priorities.record(rows[:, row], errors[:, row])

    def _means(self, report: dict[str, Array]) -> list[dict[str, float]]:
        means = [self._xp.numpy(values).mean(axis=(1, 2, 3)).tolist() for values in report.values()]
        return [dict(zip(report, row, strict=True)) for row in zip(*means, strict=True)]

    def learn(self, row: int, episodes: Replay, scaling: Scaling) -> dict[str, float]:
        """One update of an on-policy learner, on episodes that it has just played under `scaling`."""
        batch = in_order(episodes, self.settings[row].gamma, scaling)
        with np.errstate(all="ignore"):
            return self._means(self.view(slice(row, row + 1), len(episodes)).update(batch, None, 0))[0]

    def healthy(self, row: int) -> bool:
        return all(np.isfinite(values).all() for values in self.row(row).values())

    def reset(self, row: int, rng: np.random.Generator) -> None:
        for name, values in self.algorithm.initial_state(self.settings[row], self.blueprints, rng).items():
            self.arrays[name][row] = self._placed(values)
        if self.samplers:
            self.samplers[row].forget()

    def genome(self, row: int) -> np.ndarray:
        return self._actor.genome(self._xp.numpy(self.arrays["actor"][row, 0]))

    def rollout_genome(self, row: int, rng: np.random.Generator) -> np.ndarray:
        weights = self.algorithm.rollout_weights(self.settings[row], self.blueprints, self.row(row), rng)
        return self._actor.genome(weights)

    def load(self, row: int, genome: np.ndarray) -> None:
        """Make this learner act as `genome` does."""
        weights = self._xp.numpy(self.arrays["actor"][row, 0]).copy()
        self._actor.load(weights, genome)
        for name in {"actor", "actor_target"} & self.arrays.keys():
            self.arrays[name][row, 0] = self._xp.array(weights)

    def state(self, row: int) -> dict[str, Any]:
        priorities = self.samplers[row].priorities if self.samplers else None
        arrays = {name: np.asarray(values) for name, values in self.row(row).items()}
        return {"arrays": arrays, "priorities": priorities.state() if priorities else None}

    def restore(self, row: int, state: dict[str, Any]) -> None:
        for name, array in self.arrays.items():
            array[row] = self._placed(state["arrays"][name])
        priorities = self.samplers[row].priorities if self.samplers else None
        if priorities:
            priorities.restore(state["priorities"])


def row_state(stacked: dict[str, Any], row: int) -> dict[str, Any]:
    """One learner's state, from a whole stack's as the first release stored it."""
    return {
        "arrays": {name: array[row] for name, array in stacked["arrays"].items()},
        "priorities": stacked["priorities"][row] if stacked["priorities"] else None,
    }
