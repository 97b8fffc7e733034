"""The estimated cost of a gradient update.

A run shares out its compute by these estimates and never by a clock, so that it repeats exactly.
"""

from typing import NamedTuple


class Costs(NamedTuple):
    """Milliseconds on one core: a fixed part per update, and a part per multiplication in the networks."""

    per_update: float
    per_product: float

    def of_sample(self, products: float) -> float:
        return self.per_product * products

    def of_update(self, products: float, batch: int) -> float:
        return self.per_update + self.of_sample(products) * batch


COMPILED = Costs(0.012, 1.4e-8)
TORCH = Costs(1.5, 3.5e-8)
# A pass through a recurrent network takes this much longer for each step of its sequences.
RECURRENT_STEP = 0.04
