"""Classic functions of real genes. Each is at most 0, and is a sum of terms, which are its cases.

`noise` is the standard deviation of normal noise on the sum.
"""

from functools import cache
from typing import Any

import numpy as np

Result = dict[str, Any]


def sphere(
    genomes: np.ndarray, rng: np.random.Generator, *, noise: float = 0.0, shift: float = 0.0
) -> Result:
    """Unimodal, with its optimum where every gene is `shift`."""
    return summed(-((genomes - shift) ** 2), rng, noise)


def rosenbrock(genomes: np.ndarray, rng: np.random.Generator, *, noise: float = 0.0) -> Result:
    """A narrow, curved ridge, with its optimum where every gene is 1."""
    if genomes.shape[1] < 2:
        raise ValueError("it needs at least 2 genes")
    first, second = genomes[:, :-1], genomes[:, 1:]
    return summed(-100 * (second - first**2) ** 2 - (1 - first) ** 2, rng, noise)


def rastrigin(
    genomes: np.ndarray, rng: np.random.Generator, *, noise: float = 0.0, shift: float = 0.0
) -> Result:
    """The sphere, with a local optimum at every whole-number offset from the global one."""
    x = genomes - shift
    return summed(10 * np.cos(2 * np.pi * x) - 10 - x**2, rng, noise)


def trap(genomes: np.ndarray, rng: np.random.Generator, *, noise: float = 0.0, block: int = 4) -> Result:
    """Each `block` of genes scores 0 if all are 1, but nearly every slope leads to all 0, which scores -1."""
    if block != int(block) or block < 2 or genomes.shape[1] % block:
        raise ValueError(f"block must be 2 or more and divide the {genomes.shape[1]} genes, and is {block}")
    ones = genomes.clip(0, 1).reshape(len(genomes), genomes.shape[1] // int(block), int(block)).sum(axis=2)
    return summed(np.maximum(-1 - ones, block * (ones - block)), rng, noise)


def clauses(genomes: np.ndarray, rng: np.random.Generator, *, noise: float = 0.0, cases: int = 200) -> Result:
    """3-SAT. A case names three genes with a sign each, and scores -1 unless one of them has its sign."""
    if cases != int(cases) or not 1 <= cases <= 100_000 or genomes.shape[1] < 3:
        raise ValueError("it needs at least 3 genes, and from 1 to 100,000 cases")
    named, signs = _satisfiable(genomes.shape[1], int(cases))
    return summed(((genomes > 0)[:, named] == signs).any(axis=2) - 1.0, rng, noise)


@cache
def _satisfiable(genes: int, cases: int) -> tuple[np.ndarray, np.ndarray]:
    """The same in every run. A hidden solution and its complement satisfy all, so signs are balanced."""
    rng = np.random.default_rng([genes, cases])
    named = np.array([rng.choice(genes, 3, replace=False) for _ in range(cases)])
    agrees = (rng.integers(1, 7, (cases, 1)) >> np.arange(3)) % 2 == 1
    return named, (rng.random(genes) < 0.5)[named] == agrees


def summed(terms: np.ndarray, rng: np.random.Generator, noise: float) -> Result:
    if not 0 <= noise < np.inf:
        raise ValueError(f"noise must be 0 or more, not {noise}")
    if noise:
        terms = terms + rng.normal(0, noise / terms.shape[1] ** 0.5, terms.shape)
    return {"fitness": terms.sum(axis=1), "cases": terms}


def halves(genomes: np.ndarray) -> np.ndarray:
    """A built-in problem's behaviour: the mean of each half of the genes. A middle one is in both."""
    genes = genomes.shape[1]
    size = (genes + 1) // 2
    return np.array([genomes[:, :size].sum(axis=1), genomes[:, genes - size :].sum(axis=1)]).T / size
