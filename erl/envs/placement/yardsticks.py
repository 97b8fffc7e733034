"""Baselines for a learned map: random search, greedy search and the optimum."""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, sparse

from erl.envs.placement.env import MemoryPlacementEnv
from erl.envs.placement.simulator import Simulator
from erl.envs.placement.workload import OUTPUT, WEIGHTS


@dataclass(frozen=True)
class Found:
    """The best map of a search. Its speed-up is 0 if no map that was tried fitted."""

    placement: np.ndarray
    speedup: float


@dataclass(frozen=True)
class Optimum(Found):
    """No map's speed-up exceeds `bound`; it equals `speedup` when the solver finished."""

    bound: float


def random_search(
    env: MemoryPlacementEnv, evaluations: int, rng: np.random.Generator, repair: bool = False
) -> Found:
    """The best of uniformly random maps. Few of those fit; `repair` scores their repaired forms instead."""
    count, shape = len(env.simulator.capacities), env.simulator.workload.sizes.shape
    maps = (rng.integers(count, size=shape) for _ in range(evaluations))
    candidates = map(env.simulator.repair, maps) if repair else maps
    return max((_score(env, placement) for placement in candidates), key=lambda found: found.speedup)


def greedy_search(env: MemoryPlacementEnv, evaluations: int) -> Found:
    """From the slowest memory, try every pair of memories at one node after another and keep the best.

    Passes repeat until one changes nothing or the evaluations are spent.
    """
    count, sizes = len(env.simulator.capacities), env.simulator.workload.sizes
    best, spent, improved = _score(env, np.zeros_like(sizes)), 1, True
    while improved:
        improved = False
        for node, weight_size in enumerate(sizes[:, WEIGHTS]):
            for pair in np.ndindex(count if weight_size else 1, count):
                if pair == tuple(best.placement[node]):
                    continue
                if spent >= evaluations:
                    return best
                placement = best.placement.copy()
                placement[node] = pair
                trial, spent = _score(env, placement), spent + 1
                if trial.speedup > best.speedup:
                    best, improved = trial, True
    return best


def optimum(simulator: Simulator, time_limit: float = 60.0) -> Optimum:
    """The best map under the roofline model, or after `time_limit` seconds the best so far and a bound.

    The integer programme has a binary variable per tensor and memory, and a duration per step that is at
    least its arithmetic and at least its transfers.
    """
    nodes, count = len(simulator.workload), len(simulator.capacities)
    heuristic = simulator.heuristic()
    baseline = simulator.latency(heuristic)
    # The solver's tolerances are absolute, so durations are scaled to about 1000 and capacities to 1e6.
    time_unit, choices = baseline / nodes / 1000, 2 * nodes * count
    one_each = sparse.kron(sparse.eye_array(2 * nodes), np.ones((1, count)))
    traffic = sparse.coo_array(
        (simulator.transfer_bytes, (simulator.transfer_steps, simulator.transfer_tensors)), (nodes, 2 * nodes)
    )
    transfers = sparse.kron(traffic, simulator.seconds_per_byte[None] / time_unit)
    # The slowest memory holds the whole model, so only the others need a limit.
    fullness = sparse.kron(_residency(simulator), np.diag(1e6 / simulator.capacities)[1:])
    matrix = sparse.block_array([[one_each, None], [transfers, -sparse.eye_array(nodes)], [fullness, None]])
    limits = [np.ones(2 * nodes), -simulator.input_seconds / time_unit, np.full(fullness.shape[0], 1e6)]
    upper = np.concatenate(limits)
    lower = np.where(np.arange(len(upper)) < 2 * nodes, 1, -np.inf)
    is_choice = np.arange(choices + nodes) < choices
    result = optimize.milp(
        (~is_choice).astype(float),
        constraints=optimize.LinearConstraint(matrix, lower, upper),
        integrality=is_choice,
        bounds=optimize.Bounds(
            np.concatenate([np.zeros(choices), simulator.compute_seconds / time_unit]),
            np.where(is_choice, 1, np.inf),
        ),
        options={"time_limit": time_limit, "mip_rel_gap": 1e-6},
    )
    candidates = [heuristic]
    if result.x is not None:
        # Within its tolerance the solver may overfill a memory by a few bytes.
        candidates.append(simulator.repair(result.x[:choices].reshape(nodes, 2, count).argmax(axis=2)))
    best = min(candidates, key=simulator.latency)
    speedup = baseline / simulator.latency(best)
    all_fastest = simulator.latency(np.full_like(heuristic, count - 1))
    shortest = max(all_fastest, (result.mip_dual_bound or 0.0) * time_unit)
    return Optimum(best, speedup, bound=max(speedup, baseline / shortest))


def _residency(simulator: Simulator) -> sparse.coo_array:
    """The bytes that each tensor occupies at each step, `[nodes, tensors]`."""
    workload, steps = simulator.workload, np.arange(len(simulator.workload))
    resident = np.ones((len(steps), len(steps), 2), dtype=bool)
    resident[:, :, OUTPUT] = (steps <= steps[:, None]) & (steps[:, None] <= workload.last_use)
    return sparse.coo_array((resident * workload.sizes).reshape(len(steps), -1))


def _score(env: MemoryPlacementEnv, placement: np.ndarray) -> Found:
    env.reset()
    return Found(placement, env.step(placement)[4]["speedup"])
