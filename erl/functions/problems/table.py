"""The built-in objectives, by the name that --objective takes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from erl.functions.problems import bbob, classic, combinatorial, pareto

Options = dict[str, Any]


@dataclass(frozen=True)
class Problem:
    """`space` gives the usual genes for the function's options, and `reference` the hypervolume's corner.

    `optimum` is the best score, if known. `suite` has the numbers that the option `function` takes.
    """

    function: Callable[..., classic.Result]
    space: Callable[[Options], Options]
    optimum: float | None = 0.0
    suite: tuple[int, ...] = ()
    reference: Callable[[Options], float | list[float] | None] = lambda options: None


def _reals(low: float, high: float, genes: int = 20) -> Callable[[Options], Options]:
    return lambda options: {"genes": genes, "low": low, "high": high}


def _discrete(genome: str, genes: int) -> Callable[[Options], Options]:
    return lambda options: {"genes": genes, "genome": genome}


PROBLEMS = {
    "sphere": Problem(classic.sphere, _reals(-5.12, 5.12)),
    "rosenbrock": Problem(classic.rosenbrock, _reals(-2.048, 2.048)),
    "rastrigin": Problem(classic.rastrigin, _reals(-5.12, 5.12)),
    "trap": Problem(classic.trap, _reals(0.0, 1.0)),
    "clauses": Problem(classic.clauses, _reals(-1.0, 1.0)),
    "bbob": Problem(bbob.bbob, _reals(-5.0, 5.0, genes=10), suite=bbob.FUNCTIONS),
    "onemax": Problem(combinatorial.onemax, _discrete("bits", 100)),
    "leadingones": Problem(combinatorial.leadingones, _discrete("bits", 100)),
    "nk": Problem(combinatorial.nk, _discrete("bits", 100)),
    "tsp": Problem(combinatorial.tsp, _discrete("permutation", 50), optimum=None),
    "zdt": Problem(
        pareto.zdt, pareto.zdt_space, None, pareto.ZDT_FUNCTIONS, lambda options: pareto.REFERENCE
    ),
    "dtlz": Problem(pareto.dtlz, pareto.dtlz_space, None, pareto.DTLZ_FUNCTIONS, pareto.dtlz_reference),
}
