"""The 24 noise-free functions of BBOB (Hansen et al. 2009), from the library ioh."""

from functools import lru_cache
from typing import Any

import numpy as np

from erl.errors import require_extra
from erl.functions.problems.classic import Result

FUNCTIONS = tuple(range(1, 25))
_MOST_GENES = 1000  # an instance holds rotations of genes x genes


def bbob(genomes: np.ndarray, rng: np.random.Generator, *, function: int, instance: int = 0) -> Result:
    """Minus the distance from the optimum's value."""
    if not 2 <= genomes.shape[1] <= _MOST_GENES:
        raise ValueError(f"it needs from 2 to {_MOST_GENES:,} genes")
    problem, optimum = _problem(function, instance, genomes.shape[1])
    values = problem(genomes.tolist()) if len(genomes) else []
    return {"fitness": optimum - np.array(values)}


@lru_cache(maxsize=4)
def _problem(function: int, instance: int, genes: int) -> tuple[Any, float]:
    require_extra("ioh", "The objective bbob", "ioh")
    import ioh

    problem = ioh.get_problem(function, instance, genes, ioh.ProblemClass.BBOB)
    return problem, problem.optimum.y
