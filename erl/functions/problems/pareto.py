"""Problems with several objectives: ZDT (Zitzler et al. 2000) and DTLZ (Deb et al. 2005), both negated."""

from typing import Any

import numpy as np

from erl.functions.problems.classic import Result

# ZDT5 is on bits, and is left out by custom.
ZDT_FUNCTIONS, DTLZ_FUNCTIONS = (1, 2, 3, 4, 6), tuple(range(1, 8))
# The usual reference point of the hypervolume, for a front that lies within the unit cube.
REFERENCE = -1.1
_MOST_OBJECTIVES = 15


def zdt(genomes: np.ndarray, rng: np.random.Generator, *, function: int) -> Result:
    if genomes.shape[1] < 2:
        raise ValueError("it needs at least 2 genes")
    first, rest = genomes[:, 0], genomes[:, 1:]
    if function == 4:
        distance = 1 + (10 + rest**2 - 10 * np.cos(4 * np.pi * rest)).sum(axis=1)
    else:
        distance = 1 + 9 * rest.mean(axis=1) ** (0.25 if function == 6 else 1)
    if function == 6:
        first = 1 - np.exp(-4 * first) * np.sin(6 * np.pi * first) ** 6
    ratio = first / distance
    shape = 1 - (ratio**2 if function in (2, 6) else np.sqrt(ratio))
    if function == 3:
        shape -= ratio * np.sin(10 * np.pi * first)
    return {"objectives": -np.column_stack([first, distance * shape])}


def zdt_space(options: dict[str, Any]) -> dict[str, Any]:
    genes = options.get("genes", 10 if options["function"] in (4, 6) else 30)
    if options["function"] != 4 or type(genes) is not int or not 2 <= genes <= 10_000:
        return {"genes": genes, "low": 0.0, "high": 1.0}
    return {"genes": genes, "low": [0.0] + [-5.0] * (genes - 1), "high": [1.0] + [5.0] * (genes - 1)}


def dtlz(genomes: np.ndarray, rng: np.random.Generator, *, function: int, objectives: int = 3) -> Result:
    """The first `objectives` - 1 genes give the position on the front, and the rest the distance from it."""
    if type(objectives) is not int or not 2 <= objectives <= min(_MOST_OBJECTIVES, genomes.shape[1]):
        raise ValueError(f"objectives must be a whole number from 2 to {_MOST_OBJECTIVES}, and at most genes")
    position, rest = genomes[:, : objectives - 1], genomes[:, objectives - 1 :]
    if function in (1, 3):
        terms = 100 * (1 + (rest - 0.5) ** 2 - np.cos(20 * np.pi * (rest - 0.5)))
    else:
        terms = (
            rest**0.1 if function == 6 else 9 * rest / rest.shape[1] if function == 7 else (rest - 0.5) ** 2
        )
    distance = terms.sum(axis=1, keepdims=True)
    if function == 1:
        values = 0.5 * (1 + distance) * _products(position, 1 - position)
    elif function == 7:
        waves = (position * (1 + np.sin(3 * np.pi * position))).sum(axis=1, keepdims=True)
        values = np.hstack([position, objectives * (2 + distance) - waves])
    else:
        angles = position ** (100 if function == 4 else 1)
        if function in (5, 6):
            angles[:, 1:] = (1 + 2 * distance * angles[:, 1:]) / (2 + 2 * distance)
        values = (1 + distance) * _products(np.cos(angles * np.pi / 2), np.sin(angles * np.pi / 2))
    return {"objectives": -values}


def _products(leading: np.ndarray, last: np.ndarray) -> np.ndarray:
    """Each objective is a product of one leading factor fewer than the one before, and of the next's last."""
    ones = np.ones((len(leading), 1))
    return np.asarray(np.hstack([ones, leading]).cumprod(axis=1) * np.hstack([last, ones]))[:, ::-1]


def dtlz_space(options: dict[str, Any]) -> dict[str, Any]:
    distance_genes = {1: 5, 7: 20}.get(options["function"], 10)
    return {"genes": int(options["objectives"]) - 1 + distance_genes, "low": 0.0, "high": 1.0}


def dtlz_reference(options: dict[str, Any]) -> float | list[float]:
    """The front of DTLZ1 reaches 0.5, and the last objective of DTLZ7 twice the number of objectives."""
    if options["function"] == 7:
        count = min(int(options["objectives"]), _MOST_OBJECTIVES)  # `dtlz` refuses more
        return [*[REFERENCE] * (count - 1), 2 * count * REFERENCE]
    return REFERENCE / 2 if options["function"] == 1 else REFERENCE
