"""A torch module as a `Network`. Each member plays by its own forward call, whatever shares its batch."""

import copy
import json
import threading
from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
import safetensors.numpy
import torch

from populations.networks.layout import Layout
from populations.networks.protocol import ActionHead
from portfolio.modules.constructor import ModuleConstructor
from portfolio.modules.frozen import read_frozen, write_frozen
from portfolio.modules.genes import Genes
from portfolio.modules.inputs import Inputs
from portfolio.modules.isolation import deterministic, for_single_rows, one_thread, seeded
from portfolio.modules.reader import Reader


@dataclass(frozen=True)
class ModuleNetwork:
    """`leaves` is the JSON of the observation's parts.

    After a policy's own outputs come `spare` ones, in which a learner keeps its spreads or its value. So
    members and learners have one shape, and migration is a copy.
    """

    maker: ModuleConstructor
    leaves: str
    head: ActionHead
    is_policy: bool = True
    # Stored frozen tensors that the constructor no longer makes, in the safetensors format.
    replaced_frozen: bytes = field(default=b"", repr=False)
    portable = False

    @property
    def spare(self) -> int:
        return self.is_policy * (1 if self.head.discrete and not self.head.grid else self.head.size)

    @property
    def layout(self) -> Layout:
        return self.genes.layout

    @property
    def genes(self) -> Genes:
        return _workshop(self, "cpu").genes

    @property
    def memory(self) -> int:
        return int(_workshop(self, "cpu").template.memory)

    @property
    def products(self) -> int:
        return _workshop(self, "cpu").products

    @property
    def frozen(self) -> dict[str, np.ndarray]:
        """The tensors that are not in the genome, by name."""
        return _workshop(self, "cpu").frozen

    def changed_frozen(self, stored: dict[str, np.ndarray]) -> list[str]:
        """The names of the `stored` tensors from which its own differ by more than rounding."""
        return [
            name
            for name, own in self.frozen.items()
            if name in stored
            and not (own.shape == stored[name].shape and np.allclose(own, stored[name], 1e-5, 1e-7, True))
        ]

    def with_frozen(self, stored: dict[str, np.ndarray]) -> "ModuleNetwork":
        if not (changed := self.changed_frozen(stored)):
            return self
        return replace(self, replaced_frozen=safetensors.numpy.save({name: stored[name] for name in changed}))

    def made(self, rng: np.random.Generator | int) -> Reader:
        with seeded(rng):
            inputs, outputs = Inputs(json.loads(self.leaves)), self.head.outputs + self.spare
            reader = Reader(self.maker, inputs, outputs, self.head.grid)
            if any(map(torch.nn.parameter.is_lazy, reader.parameters())):
                reader.try_out()
        return reader

    def initial(self, rng: np.random.Generator) -> np.ndarray:
        return self.genes.read(self.made(int(rng.integers(2**62))).module)

    def holding(self, weights: np.ndarray) -> Reader:
        """A new module in eval mode. What is no gene is the same in every one."""
        reader = copy.deepcopy(_workshop(self, "cpu").template)
        self.genes.write(reader.module, weights)
        return reader

    def passes(self, weights: Sequence[np.ndarray], device: str = "cpu") -> "ModulePasses":
        return ModulePasses(_workshop(self, device), list(weights), self.head.outputs)

    def outputs_on(self, weights: np.ndarray, observations: np.ndarray) -> np.ndarray:
        memory = np.zeros((len(observations), self.memory), np.float32)
        return self.passes([weights] * len(observations))(observations, memory)[0]

    def as_function(self, template: Reader, genome: torch.Tensor) -> Callable[[torch.Tensor], torch.Tensor]:
        """From rows to outputs, with gradients that reach the genome. `template` is from `holding`."""
        named = {f"module.{name}": each for name, each in self.genes.tensors(genome).items()}
        return partial(torch.func.functional_call, template, named)

    def traced(
        self, genomes: np.ndarray, states: np.ndarray
    ) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
        """As `backprop.traced`, by autograd."""
        template, leaves = _workshop(self, "cpu").template, torch.tensor(genomes, requires_grad=True)
        rows = torch.tensor(states, dtype=torch.float32)
        with one_thread(), torch.enable_grad():
            outputs = torch.stack([self.as_function(template, each)(rows) for each in leaves])
            outputs = outputs[..., : self.head.outputs]

        def gradient(slope: np.ndarray) -> np.ndarray:
            with one_thread():
                slopes = torch.tensor(slope, dtype=outputs.dtype)
                return np.asarray(torch.autograd.grad(outputs, leaves, slopes, retain_graph=True)[0].numpy())

        return outputs.numpy(force=True), gradient

    def describe(self) -> dict[str, Any]:
        shapes = {segment.name: list(segment.shape) for segment in self.layout.segments}
        frozen = {"frozen": self.frozen} if self.frozen else {}
        return {"kind": "module", **self.maker.describe(), "shapes": shapes, **frozen}


class _Workshop:
    """A network's template, and copies of it that hold the weights which played last."""

    def __init__(self, network: ModuleNetwork, device: str) -> None:
        self.template, self.device = network.made(0), device
        with seeded(0):
            self.genes = Genes(self.template.module, self.template.try_out())
            self.products = self.template.products()
        if network.replaced_frozen:
            write_frozen(self.template.module, safetensors.numpy.load(network.replaced_frozen))
        self.frozen = read_frozen(self.template.module, [each.name for each in self.genes.layout.segments])
        self.lock, self.room = threading.Lock(), 2
        self._copies: OrderedDict[int, tuple[np.ndarray, Reader]] = OrderedDict()

    def holding(self, weights: np.ndarray) -> Reader:
        """An actor's weights never change, so they are known by their identity."""
        if id(weights) in self._copies:
            self._copies.move_to_end(id(weights))
            return self._copies[id(weights)][1]
        if len(self._copies) < self.room:
            reader = copy.deepcopy(self.template).to(self.device)
        else:
            reader = self._copies.popitem(last=False)[1][1]
        self.genes.write(reader.module, weights)
        self._copies[id(weights)] = weights, reader
        return reader


@lru_cache(8)
def _workshop(network: ModuleNetwork, device: str) -> _Workshop:
    return _Workshop(network, device)


class ModulePasses:
    """Its features are the spare outputs. On a device, a step is one copy there and one back."""

    def __init__(self, workshop: _Workshop, weights: list[np.ndarray], outputs: int) -> None:
        self._workshop, self._weights, self._outputs = workshop, weights, outputs
        workshop.room = max(workshop.room, len(set(map(id, weights))))

    def __call__(self, observations: np.ndarray, memory: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        workshop, results = self._workshop, []
        with workshop.lock, for_single_rows(), deterministic(workshop.device):
            rows = torch.as_tensor(observations, dtype=torch.float32, device=workshop.device)
            states = torch.as_tensor(memory, device=workshop.device) if memory.size else None
            for index, weights in enumerate(self._weights):
                # Copies, since a sum's bits may depend on where in memory its terms start.
                reader, row = workshop.holding(weights), rows[index : index + 1].clone()
                if states is None:
                    results.append(reader(row))
                else:
                    outputs, state = reader.unroll(row[None], states[index : index + 1].clone())
                    results.append(torch.cat([outputs[0], state], dim=1))
            values = torch.cat(results).float().numpy(force=True)
        width = values.shape[1] - memory.shape[1]
        memory[:] = values[:, width:]
        return values[:, : self._outputs], values[:, None, self._outputs : width]

    def keep(self, rows: list[int]) -> None:
        self._weights = [self._weights[row] for row in rows]
