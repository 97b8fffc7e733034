"""The default networks as torch modules, and their genomes."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from populations.networks.mlp import Mlp


class Critics(nn.ModuleList):
    def forward(self, *inputs: Tensor) -> Tensor:
        """Each critic's outputs `[critics, B, outputs]`, for inputs that are laid side by side."""
        joined = torch.cat(inputs, dim=1)
        return torch.stack([critic(joined) for critic in self])


@dataclass(frozen=True)
class Networks:
    """Hands an agent new networks on its device. They start as the other forms' do from the same `rng`."""

    policy: Mlp
    critic_hidden: tuple[int, ...]
    rng: np.random.Generator
    device: str

    def actor(self, extra_outputs: int = 0) -> nn.Sequential:
        """The population's network, with more outputs after its own."""
        return self._mlp(self.policy.inputs, *self.policy.hidden, self.policy.head.outputs + extra_outputs)

    def critics(self, count: int, action_inputs: int, outputs: int, normalised: bool = False) -> Critics:
        widths = (self.policy.inputs + action_inputs, *self.critic_hidden, outputs)
        return Critics(self._mlp(*widths, normalised=normalised) for _ in range(count))

    def scalar(self, value: float) -> nn.Parameter:
        return nn.Parameter(self._tensor(np.array(value)))

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values.astype(np.float32, order="C")).to(self.device)

    def _mlp(self, *widths: int, normalised: bool = False) -> nn.Sequential:
        layers = []
        for inputs, outputs in pairwise(widths):
            drawn = self.rng.uniform(-1, 1, (outputs, 1 + inputs)) / np.sqrt(inputs)
            # On the meta device, making a layer draws nothing from torch's global generator.
            linear = nn.Linear(inputs, outputs, device="meta")
            linear.bias = nn.Parameter(self._tensor(drawn[:, 0]))
            linear.weight = nn.Parameter(self._tensor(drawn[:, 1:]))
            norm = nn.LayerNorm(outputs, elementwise_affine=False)
            layers += [linear, nn.Sequential(norm, nn.ReLU()) if normalised else nn.ReLU()]
        return nn.Sequential(*layers[:-1])


def _greedy_parts(actor: nn.Sequential, outputs: int) -> list[Tensor]:
    """Views of the weights in a genome's order, without the extra outputs."""
    parts = [part.detach() for linear in actor[::2] for part in (linear.weight.T, linear.bias)]
    return [*parts[:-2], parts[-2][:, :outputs], parts[-1][:outputs]]


def genome_of(actor: nn.Sequential, network: Mlp) -> np.ndarray:
    return torch.cat([part.flatten() for part in _greedy_parts(actor, network.head.outputs)]).cpu().numpy()


def load_genome(actor: nn.Sequential, network: Mlp, genome: np.ndarray) -> None:
    parts = _greedy_parts(actor, network.head.outputs)
    for part, values in zip(parts, network.layout.views(genome), strict=True):
        part.copy_(torch.from_numpy(values.copy()).reshape(part.shape))
