"""Steering a search by how far its members violate their constraints."""

import numpy as np


def penalised(fitness: np.ndarray, violation: np.ndarray | None) -> np.ndarray:
    """Deb's (2000) feasibility rules: a feasible member beats every other, and then less violation wins.

    Infeasible members are spread by rank below the worst feasible one, over as wide a range as the feasible
    ones span. So no weight has to be tuned, and the units of the violation do not matter.
    """
    if violation is None or not (is_infeasible := violation > 0).any():
        return fitness
    feasible, violations = fitness[~is_infeasible & np.isfinite(fitness)], violation[is_infeasible]
    worst, best = (feasible.min(), feasible.max()) if len(feasible) else (0.0, 0.0)
    width = max(best - worst, 1e-6 * abs(worst)) or 1.0
    ranks = np.searchsorted(np.sort(violations), violations, side="right")
    fitness = fitness.copy()
    fitness[is_infeasible] = worst - width * (ranks / len(ranks))
    return fitness


def total_violation(constraints: np.ndarray) -> np.ndarray:
    """From `[members, constraints]`, in which a constraint is met at 0 or below. NaN if it is not finite."""
    total = np.maximum(constraints, 0).sum(axis=1)
    return np.where(np.isfinite(total), total, np.nan)
