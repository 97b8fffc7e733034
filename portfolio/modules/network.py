"""A torch module as a `Network`. Each member has its own forward call, independent of the others."""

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
from portfolio.modules.adapter import ModuleAdapter
from portfolio.modules.constructor import ModuleConstructor
from portfolio.modules.frozen import read_frozen, write_frozen
from portfolio.modules.genes import GenomeCodec
from portfolio.modules.inputs import Inputs
from portfolio.modules.isolation import deterministic, for_single_rows, one_thread, seeded
from portfolio.modules.splitting import split_pass


@dataclass(frozen=True)
class ModuleNetwork:
    """`leaves` is the JSON of the observation's parts.

    After a policy's own outputs come `extra_outputs`, which a learner uses for its log standard deviations or
    its value. So members and learners have the same shape, and migration is a copy.
    """

    maker: ModuleConstructor
    leaves: str
    head: ActionHead
    is_policy: bool = True
    # Stored frozen tensors that the constructor no longer makes, in the safetensors format.
    replaced_frozen: bytes = field(default=b"", repr=False)
    portable = False

    @property
    def extra_outputs(self) -> int:
        return self.is_policy * (1 if self.head.discrete and not self.head.grid else self.head.size)

    @property
    def layout(self) -> Layout:
        return self.genes.layout

    @property
    def genes(self) -> GenomeCodec:
        return _module_cache(self, "cpu").genes

    @property
    def memory(self) -> int:
        return int(_module_cache(self, "cpu").template.memory)

    @property
    def products(self) -> int:
        return _module_cache(self, "cpu").products

    @property
    def frozen(self) -> dict[str, np.ndarray]:
        """The tensors that are not in the genome, by name."""
        return _module_cache(self, "cpu").frozen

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

    def new_module(self, rng: np.random.Generator | int) -> ModuleAdapter:
        with seeded(rng):
            inputs, outputs = Inputs(json.loads(self.leaves)), self.head.outputs + self.extra_outputs
            adapter = ModuleAdapter(self.maker, inputs, outputs, self.head.grid)
            if any(map(torch.nn.parameter.is_lazy, adapter.parameters())):
                adapter.validate()
        return adapter

    def initial(self, rng: np.random.Generator) -> np.ndarray:
        return self.genes.read(self.new_module(int(rng.integers(2**62))).module)

    def module_with(self, weights: np.ndarray) -> ModuleAdapter:
        """A new module in eval mode. Tensors that are not in the genome are the same in every one."""
        adapter = copy.deepcopy(_module_cache(self, "cpu").template)
        self.genes.write(adapter.module, weights)
        return adapter

    def passes(self, weights: Sequence[np.ndarray], device: str = "cpu") -> "ModulePasses":
        return ModulePasses(_module_cache(self, device), list(weights), self.head.outputs)

    def outputs_on(self, weights: np.ndarray, observations: np.ndarray) -> np.ndarray:
        memory = np.zeros((len(observations), self.memory), np.float32)
        return self.passes([weights] * len(observations))(observations, memory)[0]

    def as_function(
        self, template: ModuleAdapter, genome: torch.Tensor
    ) -> Callable[[torch.Tensor], torch.Tensor]:
        """From rows to outputs, with gradients that reach the genome. `template` is from `module_with`."""
        named = {f"module.{name}": each for name, each in self.genes.tensors(genome).items()}
        return partial(split_pass, template, weights=named)

    def traced(
        self, genomes: np.ndarray, states: np.ndarray
    ) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
        """As `backprop.traced`, by autograd."""
        template, leaves = _module_cache(self, "cpu").template, torch.tensor(genomes, requires_grad=True)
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


class _ModuleCache:
    """A network's template, and copies of it that hold the most recently used weights."""

    def __init__(self, network: ModuleNetwork, device: str) -> None:
        self.template, self.device = network.new_module(0), device
        with seeded(0):
            self.genes = GenomeCodec(self.template.module, self.template.validate())
            self.products = self.template.products()
        if network.replaced_frozen:
            write_frozen(self.template.module, safetensors.numpy.load(network.replaced_frozen))
        self.frozen = read_frozen(self.template.module, [each.name for each in self.genes.layout.segments])
        self.lock, self.capacity = threading.Lock(), 2
        self._copies: OrderedDict[int, tuple[np.ndarray, ModuleAdapter]] = OrderedDict()

    def module_with(self, weights: np.ndarray) -> ModuleAdapter:
        """An actor's weights never change, so their `id` can be the key."""
        if id(weights) in self._copies:
            self._copies.move_to_end(id(weights))
            return self._copies[id(weights)][1]
        if len(self._copies) < self.capacity:
            adapter = copy.deepcopy(self.template).to(self.device)
        else:
            adapter = self._copies.popitem(last=False)[1][1]
        self.genes.write(adapter.module, weights)
        self._copies[id(weights)] = weights, adapter
        return adapter


@lru_cache(8)
def _module_cache(network: ModuleNetwork, device: str) -> _ModuleCache:
    return _ModuleCache(network, device)


class ModulePasses:
    """Its features are the extra outputs. On a device, a step takes one copy to it and one back."""

    def __init__(self, cache: _ModuleCache, weights: list[np.ndarray], outputs: int) -> None:
        self._cache, self._weights, self._outputs = cache, weights, outputs
        cache.capacity = max(cache.capacity, len(set(map(id, weights))))

    def __call__(self, observations: np.ndarray, memory: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        cache, results = self._cache, []
        with cache.lock, for_single_rows(), deterministic(cache.device):
            rows = torch.as_tensor(observations, dtype=torch.float32, device=cache.device)
            states = torch.as_tensor(memory, device=cache.device) if memory.size else None
            for index, weights in enumerate(self._weights):
                # Copies, since a sum's bits may depend on where in memory its terms start.
                adapter, row = cache.module_with(weights), rows[index : index + 1].clone()
                if states is None:
                    results.append(adapter(row))
                else:
                    outputs, state = adapter.unroll(row[None], states[index : index + 1].clone())
                    results.append(torch.cat([outputs[0], state], dim=1))
            values = torch.cat(results).float().numpy(force=True)
        width = values.shape[1] - memory.shape[1]
        memory[:] = values[:, width:]
        return values[:, : self._outputs], values[:, None, self._outputs : width]

    def keep(self, rows: list[int]) -> None:
        self._weights = [self._weights[row] for row in rows]
