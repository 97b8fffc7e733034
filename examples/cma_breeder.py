"""pycma's CMA-ES as a breeder. It needs `pip install cma`.

erl train --objective rosenbrock,genes=10 --evolution examples/cma_breeder.py:Cma,sigma=0.2 --frames 10k
"""

import cma
import numpy as np


class Cma:
    """pycma can only be pickled. So the state is what it has been told, and restoring tells it that again."""

    defaults = {"population": 16}  # noqa: RUF012
    columns = ("sigma",)
    takes_migrants = False

    def __init__(self, *, sigma=0.2):
        self.sigma = sigma

    def start(self, context, count, rng):
        first = context.genomes[0].astype(float)
        self.recipe = first, self.sigma * float(np.mean(context.layout.span)), count, int(rng.integers(2**62))
        self.bounds = context.layout.bounds
        return self._begin()

    def _begin(self):
        first, sigma, count, seed = self.recipe
        noise = np.random.default_rng(seed)
        options = {"popsize": count, "verbose": -9, "seed": np.nan}
        options["randn"] = lambda *shape: noise.standard_normal(shape)
        if self.bounds is not None:
            options["bounds"] = [side.tolist() for side in self.bounds]
        self.strategy, self.told = cma.CMAEvolutionStrategy(first, sigma, options), []
        self.asked = self.strategy.ask()
        return np.array(self.asked)

    def _tell(self, costs):
        self.strategy.tell(self.asked, costs.tolist())
        self.told.append(costs)
        self.asked = self.strategy.ask()
        return np.array(self.asked)

    def breed(self, context, count, rng):
        # pycma minimises, and goes by ranks. NaN sorts last.
        return self._tell(np.argsort(np.argsort(-context.fitness)).astype(float))

    def favourite(self):
        return self.strategy.result.xfavorite

    def log(self):
        return {"sigma": self.strategy.sigma}

    def state(self):
        return {"recipe": self.recipe, "told": np.array(self.told)}

    def restore(self, state):
        self.recipe = state["recipe"]
        self._begin()
        for costs in state["told"]:
            self._tell(costs)
