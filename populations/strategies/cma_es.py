"""CMA-ES, by the library pycma."""

import math
import warnings
from typing import Any

import numpy as np

from populations.breeding import Breeder, BreedingContext, Offspring
from populations.context import Context

_MOST_GENES_FOR_FULL_COVARIANCE, _MOST_MEMBERS = 500, 10_000
# A generation whose scores agree to this share of their size has only rounding errors left to follow.
_CONVERGED = 1e-12
_PYCMA_OPTIONS = {
    # It must not print, read or write files, or use NumPy's global generator, as its mirrored samples do.
    "verbose": -9,
    "verb_log": 0,
    "signals_filename": "",
    "seed": np.nan,
    "CMA_mirrors": 0,
    # These limits would depend on the units of the fitness.
    "tolfun": 0,
    "tolfunhist": 0,
    "tolx": 1e-14,
    "maxiter": np.inf,
}


class CmaEs(Breeder):
    """Hansen 2016. `sigma` is the first step size as a share of each gene's range, and 0 chooses a default.

    On plain vectors, a search that has converged restarts from a random point, with `growth` times as many
    members; 2 gives IPOP-CMA-ES (Auger and Hansen 2005). With many genes, the covariance is diagonal.

    pycma can only be pickled. So the state holds how the search began and what it has been told since, and
    restoring tells it that again.
    """

    defaults = {"population": 16, "elite_share": 0.0}  # noqa: RUF012
    columns = ("sigma", "restarts")
    takes_migrants, needs_real_genes, can_restart = False, True, True

    def __init__(self, *, sigma: float = 0.0, growth: float = 1.0) -> None:
        if not (0 <= sigma < 1e6 and 1 <= growth <= 10):
            raise ValueError("it needs sigma >= 0, and a growth from 1 to 10")
        self._sigma, self._growth, self._restarts = sigma, growth, 0

    def default_population(self, genes: int) -> int:
        return 4 + int(3 * math.log(genes))

    def start(self, context: Context, count: int, rng: np.random.Generator) -> np.ndarray:
        if count < 3:
            raise self.error_type("The evolution cma needs at least 3 members. Raise --population.")
        self._span, self._bounds = context.layout.span, context.layout.bounds
        self._sigma = self._sigma or (0.05 if context.network else 0.2)
        self._begin_at(context.genomes[0], count, rng)
        return self._ask()

    def _begin_at(self, genome: np.ndarray, size: int, rng: np.random.Generator) -> None:
        mean, seed = genome.astype(float) / self._span, int(rng.integers(2**62))
        self._begin({"mean": mean, "sigma": self._sigma, "size": size, "seed": seed})

    def _begin(self, beginning: dict[str, Any]) -> None:
        """The search is in shares of each gene's range."""
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about optional packages
            import cma

        noise, mean = np.random.default_rng(beginning["seed"]), beginning["mean"]
        options = _PYCMA_OPTIONS | {
            "popsize": beginning["size"],
            "randn": lambda *shape: noise.standard_normal(shape),
            "CMA_diagonal": len(mean) > _MOST_GENES_FOR_FULL_COVARIANCE,
            "AdaptSigma": cma.sigma_adaptation.CMAAdaptSigmaCSA,
        }
        if self._bounds is not None:
            options["bounds"] = [(end / self._span).tolist() for end in self._bounds]
        if len(mean) == 1:  # there, pycma fails when it limits the step size to the bounds
            options["maxstd"] = np.inf
        self._search = cma.CMAEvolutionStrategy(mean, beginning["sigma"], options)
        self._beginning, self._told = beginning, list[np.ndarray]()
        self._asked: list[np.ndarray] = []

    def _ask(self) -> np.ndarray:
        self._asked = self._search.ask()
        return np.asarray(np.array(self._asked) * self._span)

    def _tell(self, costs: np.ndarray) -> None:
        self._search.tell(self._asked, costs.tolist())
        self._told.append(costs)

    def breed(self, context: BreedingContext, count: int, rng: np.random.Generator) -> Offspring:
        is_finite = np.isfinite(context.fitness)
        if self._asked and is_finite.any():
            costs = -context.fitness.clip(-1e300, 1e300)
            lowest, highest = costs[is_finite].min(), costs[is_finite].max()
            costs[~is_finite] = highest + max(abs(highest), highest - lowest, 1.0)
            is_flat = is_finite.all() and highest - lowest <= _CONVERGED * abs(lowest)
            self._tell(costs)
            if not context.network and (is_flat or self._search.stop()):
                self._restarts += 1
                size = min(round(self._growth * len(costs)), _MOST_MEMBERS)
                self._begin_at(context.species[0].initial_genomes(1, rng)[0], size, rng)
        elif self._asked:
            self._told.append(np.full(len(self._asked), np.nan))  # it learns nothing, and samples again
        return Offspring(self._ask())

    def favourite(self) -> np.ndarray:
        return np.asarray(self._search.to_phenotype(self._search.mean) * self._span)

    def log(self) -> dict[str, float | None]:
        return {"sigma": float(self._search.stds.max()), "restarts": self._restarts}

    def state(self) -> dict[str, Any]:
        now = {"mean": self.favourite() / self._span, "sigma": float(self._search.stds.max())}
        history = {"beginning": self._beginning, "told": np.array(self._told), "asked": np.array(self._asked)}
        return history | {"now": now, "restarts": self._restarts}

    def restore(self, state: dict[str, Any]) -> None:
        self._restarts = state["restarts"]
        self._begin(state["beginning"])
        self._ask()
        for costs in state["told"]:
            (self._told.append if np.isnan(costs[0]) else self._tell)(costs)
            self._ask()
        if not np.array_equal(self._asked, state["asked"]):
            # Another processor or pycma has drawn other samples, to which the stored scores do not belong.
            self._begin(state["beginning"] | state["now"])
