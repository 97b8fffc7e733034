"""A run's best vector: choosing it, testing it, and its files."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from erl import storage
from erl.champion.racing import impute_faults, still_racing
from erl.errors import InputError
from erl.functions.objective import Objective
from erl.policies.policy import POLICY_FILE, policy_file
from erl.seeds import Seeds
from trackers.files import write_atomically

BEST_FILE = "best.txt"
_LARGEST = 1e150  # a penalty may be the largest float, whose square would overflow
_FIRST_ROUND, _NUMBERS_PER_CALL = 2, 1 << 22
_CHANCE_OF_PASSING = 1e-4


@dataclass(frozen=True, eq=False)
class Candidate:
    vector: np.ndarray
    origin: str
    fitness: float = -math.inf


@dataclass(frozen=True, eq=False)
class Best:
    """`info` records the objective, the origin, the frames, and the test's seed, count and score."""

    vector: np.ndarray
    info: dict[str, Any]

    def save(self, folder: Path, synced: bool) -> None:
        text = "".join(f"{gene!r}\n" for gene in self.vector.tolist())
        write_atomically(folder / BEST_FILE, text.encode(), synced)
        write_atomically(folder / POLICY_FILE, storage.encode("policy", vars(self)), synced)


def load_best(path: Path) -> Best | None:
    """From a run folder or a file. None if that holds a policy, or nothing."""
    file = policy_file(path)
    tree = storage.load(file, "policy") if file.is_file() else {}
    return Best(tree["vector"], tree["info"]) if "vector" in tree else None


def require_best(folder: Path) -> Best:
    if best := load_best(folder):
        return best
    raise InputError(f"{folder} has no best vector. Only an evaluated run of an --objective has one.")


def race(
    objective: Objective,
    candidates: Sequence[np.ndarray],
    rng: np.random.Generator,
    most: int,
    allowance: float,
) -> tuple[int | None, int]:
    """The index of the best candidate on fresh evaluations, or None if all fail; and the evaluations used.

    Each candidate gets at most `most`, in rounds that drop those clearly behind. Once `allowance` is spent,
    every round drops half. A tie goes to the first.
    """
    vectors, racing = np.array(candidates), np.arange(len(candidates))
    scores, spent = np.zeros((len(candidates), 0)), 0
    while True:
        repeats = min(most - scores.shape[1], max(_FIRST_ROUND, scores.shape[1] // 2))
        fresh = objective.feasible_fitness(vectors[racing].repeat(repeats, axis=0), rng)
        fresh = fresh.clip(-_LARGEST, _LARGEST)
        scores, spent = np.hstack([scores, fresh.reshape(-1, repeats)]), spent + len(fresh)
        if (filled := impute_faults(scores)) is None:
            return None, spent
        left = sorted(np.flatnonzero(still_racing(filled)), key=lambda row: -filled[row].mean())
        if spent >= allowance:
            left = left[: max(1, len(racing) // 2)]
        has_noise = np.ptp(filled[left], axis=1).any()
        racing, scores = racing[left], scores[left]
        if len(racing) == 1 or scores.shape[1] == most or not has_noise:
            return int(racing[0]), spent


def without_faults(
    objective: Objective,
    winner: np.ndarray,
    rivals: Sequence[np.ndarray],
    rng: np.random.Generator,
    most: int,
) -> tuple[int | None, int]:
    """If `winner` gives NaN in any of `most` evaluations: the index of the best rival that never does.

    Also returns the number of evaluations. The index is None where all are as likely to fail.
    """
    fault_rate = np.isnan(_repeated(objective, winner, rng, most)).mean()
    if not fault_rate:
        return None, most
    # Enough evaluations that a rival with the winner's fault rate hardly ever passes them all by luck.
    needed = math.ceil(math.log(_CHANCE_OF_PASSING) / math.log1p(-min(fault_rate, 0.5)))
    vectors, left, totals, spent = np.array(rivals), np.arange(len(rivals)), np.zeros(len(rivals)), most
    for _ in range(needed):
        totals[left] += objective.feasible_fitness(vectors[left], rng).clip(-_LARGEST, _LARGEST)
        spent, left = spent + len(left), left[np.isfinite(totals[left])]
        if not len(left):
            return None, spent
    return int(left[totals[left].argmax()]), spent


def _repeated(objective: Objective, vector: np.ndarray, rng: np.random.Generator, count: int) -> np.ndarray:
    most = max(1, _NUMBERS_PER_CALL // len(vector))
    sizes = [min(most, count - start) for start in range(0, count, most)]
    return np.concatenate([objective.feasible_fitness(np.tile(vector, (size, 1)), rng) for size in sizes])


def test_score(objective: Objective, vector: np.ndarray, seed: int, count: int) -> dict[str, Any]:
    """`returns` has None for a fault. `mean` and `std` are NaN if most evaluations are faults.

    Otherwise a fault earns nothing, as a crashed episode does, and never more than the worst other score.
    """
    returns = _repeated(objective, vector, Seeds(seed).rng("test"), count)
    is_finite, mean, std = np.isfinite(returns), math.nan, math.nan
    if 2 * is_finite.sum() >= count:
        scores = np.where(is_finite, returns, min(0.0, returns[is_finite].min()))
        # Taken relative to the first score, so that the mean of equal scores is exactly that score.
        gaps = scores - scores[0]
        mean, std = float(scores[0] + gaps.mean()), float(gaps.std())
    return {
        "mean": mean,
        "std": std,
        "faults": count - int(is_finite.sum()),
        "returns": [each if math.isfinite(each) else None for each in returns.tolist()],
    }
