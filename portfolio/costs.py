"""What an update is estimated to cost. Runs decide by these numbers, so a kernel's must never change."""

from typing import NamedTuple


class Costs(NamedTuple):
    """Milliseconds on one core: per update, and per multiplication in its passes."""

    per_update: float
    per_product: float

    def of_sample(self, products: float) -> float:
        return self.per_product * products

    def of_update(self, products: float, batch: int) -> float:
        return self.per_update + self.of_sample(products) * batch


NUMPY = Costs(0.1, 3.5e-8)
COMPILED = Costs(0.012, 1.4e-8)
TORCH = Costs(1.5, 3.5e-8)
# A recurrent pass takes this much more for each step of its windows.
TORCH_STEP = 0.04
