"""What an agent is made from: its settings, and new networks of the kind that the run uses."""

import math
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from populations.networks.acting import Exploration
from populations.networks.mlp import Mlp
from portfolio.faults import LearnerFault, ModuleFault
from portfolio.learner_setup import Setup
from portfolio.learners.batch_norm import NormalisedLayers
from portfolio.learners.graph_module import GraphModule
from portfolio.learners.networks import Critics, Trainable, linear_from
from portfolio.modules.adapter import ModuleAdapter
from portfolio.modules.constructor import ModuleConstructor
from portfolio.modules.inputs import Inputs
from portfolio.modules.network import ModuleNetwork
from portfolio.search.planner import Planner
from portfolio.search.tree import SearchOptions


class Kit:
    """Makes networks on the learner's `device`. Plain ones get the same initial weights as in the kernel.

    `head` describes the actions: their `size`, any `choices` per factor, `discrete`, and the policy's
    `outputs`.
    """

    def __init__(self, settings: Any, setup: Setup, device: str, rng: np.random.Generator) -> None:
        network, critics = setup.network, setup.critics
        self.settings, self.head, self.device, self.batch_size = settings, network.head, device, setup.batch
        self._network, self._rng, self._reward_scale = network, rng, setup.reward_scale
        self._critic, self._critic_hidden = critics.module, critics.hidden
        self._is_graph = not isinstance(network, Mlp | ModuleNetwork)
        self.observation_size = setup.replay.observation_size
        if critics.leaves:
            self._inputs = Inputs(critics.leaves)
            self.observation_size = self._inputs.size
        self.critic_is_like_actor = isinstance(network, ModuleNetwork) and self._critic == network.maker
        self.most_extra_outputs = network.extra_outputs if isinstance(network, ModuleNetwork) else math.inf
        # The multiplications for one sample, in the actor and in one critic.
        self.actor_products = self.critic_products = 0.0

    def actor(self, extra_outputs: int = 0) -> Trainable:
        """The population's network, with more outputs after its own."""
        network, outputs = self._network, self.head.outputs + extra_outputs
        if extra_outputs > self.most_extra_outputs:
            raise LearnerFault(
                f"This network has {self.most_extra_outputs} extra outputs, not {extra_outputs}. Take the "
                "others from kit.critics(1, outputs=...)."
            )
        if isinstance(network, ModuleNetwork):
            inner, self.actor_products = network.module_with(network.initial(self._rng)), network.products
        elif isinstance(network, Mlp):
            inner = self._mlp(network.inputs, *network.hidden, outputs)
            self.actor_products = _weight_count(inner)
        else:
            inner = GraphModule(network, tuple(network.describe()["hidden"]), outputs, self._rng)
            self.actor_products = _weight_count(inner) * inner.nodes
        return self._trainable(inner, outputs)

    def critics(
        self,
        count: int = 1,
        outputs: int = 1,
        takes_actions: bool = False,
        layer_norm: bool = False,
        batch_norm: bool = False,
    ) -> Critics:
        action_size, hidden = self.head.size * takes_actions, self._critic_hidden
        if self._is_graph:
            if takes_actions or layer_norm or batch_norm:
                raise LearnerFault(
                    "A graph's critics take no actions and have no normalisation. Give them a value for each "
                    "choice, with kit.critics(outputs=kit.head.outputs)."
                )
            modules = [GraphModule(self._network, hidden, outputs, self._rng) for _ in range(count)]
            self.critic_products = _weight_count(modules[0]) * modules[0].nodes
            return Critics([self._trainable(each, outputs) for each in modules], None)
        if self._critic and self._critic.takes_actions:
            own = [self._own_critic(self._critic, outputs, action_size) for _ in range(count)]
            return Critics(own, None, takes_actions_separately=True)
        encoder = self._own_critic(self._critic, hidden[0]) if self._critic else None
        # The encoder replaces the first hidden layer, unless the action would then pass through none.
        hidden = hidden[1:] if encoder and (len(hidden) > 1 or not takes_actions) else hidden
        widths = ((encoder.outputs if encoder else self.observation_size) + action_size, *hidden, outputs)
        mlps = [self._mlp(*widths, layer_norm=layer_norm) for _ in range(count)]
        heads = [self._trainable(NormalisedLayers(each) if batch_norm else each, outputs) for each in mlps]
        self.critic_products = _weight_count(heads[0]) + (self.critic_products / count if encoder else 0)
        return Critics(heads, encoder)

    def _own_critic(self, constructor: ModuleConstructor, outputs: int, *action_size: int) -> Trainable:
        try:
            adapter = ModuleAdapter(
                constructor,
                self._inputs,
                outputs,
                (),
                **dict(zip(["action_size"], action_size, strict=False)),
            )
            if adapter.memory and action_size:
                raise ModuleFault("has both a state_size and an action_size. Leave action_size out")
            adapter.validate(*action_size)
        except ModuleFault as fault:
            raise LearnerFault(f"The critic {constructor.describe()['name']} {fault}.") from fault
        self.critic_products = adapter.products(*action_size)
        return self._trainable(adapter, outputs)

    def scalar(self, value: float) -> nn.Parameter:
        return nn.Parameter(torch.tensor(value, dtype=torch.float32, device=self.device))

    def gaussian_exploration(self, actor: Trainable, correlation: float = 0.0) -> Exploration:
        """Gaussian noise whose log standard deviations are the actor's extra outputs."""
        size = self.head.size
        if isinstance(self._network, ModuleNetwork):
            return Exploration(np.zeros(size, np.float32), np.eye(size, dtype=np.float32), 0.0, correlation)
        bias, weights = (
            each[size:].numpy(force=True) for each in (actor.inner[-1].bias, actor.inner[-1].weight)
        )
        return Exploration(bias.copy(), weights.T.copy(), correlation=correlation)

    def mlp(self, *widths: int) -> Trainable:
        """Plain layers, from the first width to the last."""
        layers = self._mlp(*widths)
        for each in layers[-1].parameters():
            each.detach().mul_(0.1)  # so that its first outputs are near zero
        return self._trainable(layers, widths[-1])

    def real_search(self, actor: Trainable, unit: float = 1.0, **rules: Any) -> Planner:
        """A search on copies of the environment. The actor's extra output is the squashed value."""
        if actor.outputs != self.head.outputs + 1:
            raise LearnerFault("A search needs the value as the actor's extra output. Use kit.actor(1).")
        if isinstance(self._network, ModuleNetwork):
            return self._planner(
                unit, rules, value_head=[np.eye(1, dtype=np.float32), np.zeros(1, np.float32)]
            )
        return self._planner(unit, rules, value_head=[each[..., -1:] for each in _layers(actor)[-2:]])

    def model_search(
        self,
        representation: Trainable,
        dynamics: Trainable,
        prediction: Trainable,
        unit: float = 1.0,
        **rules: Any,
    ) -> Planner:
        """A search on a learned model of three `mlp`s. See docs/reference/api.md."""
        return self._planner(unit, rules, model=[*map(_layers, (representation, dynamics, prediction))])

    def _planner(self, unit: float, rules: dict[str, Any], **parts: Any) -> Planner:
        if not self.head.discrete or self.head.size > 1 or self._network.memory or self._is_graph:
            raise LearnerFault(
                "A search needs one Discrete action, and a network without memory or a graph. Use ppo."
            )
        return Planner(SearchOptions(**rules), self.settings.gamma, unit / self._reward_scale, **parts)

    def _trainable(self, inner: nn.Module, outputs: int) -> Trainable:
        return Trainable(inner, outputs, self.settings.precision == "bf16").to(self.device)

    def _mlp(self, *widths: int, layer_norm: bool = False) -> nn.Sequential:
        layers = []
        for inputs, outputs in pairwise(widths):
            drawn = self._rng.uniform(-1, 1, (outputs, 1 + inputs)) / np.sqrt(inputs)
            linear = linear_from(drawn[:, 1:], drawn[:, 0])
            norm = nn.LayerNorm(outputs, elementwise_affine=False)
            layers += [linear, nn.Sequential(norm, nn.ReLU()) if layer_norm else nn.ReLU()]
        return nn.Sequential(*layers[:-1])

    def genome_of(self, actor: Trainable) -> np.ndarray:
        if isinstance(self._network, ModuleNetwork):
            return self._network.genes.read(actor.inner.module)
        return torch.cat([part.flatten() for part in self._genome_views(actor)]).cpu().numpy()

    def load_genome(self, actor: Trainable, genome: np.ndarray) -> None:
        if isinstance(self._network, ModuleNetwork):
            self._network.genes.write(actor.inner.module, genome)
            return
        for part, values in zip(self._genome_views(actor), self._network.layout.views(genome), strict=True):
            part.copy_(torch.tensor(values).reshape(part.shape))

    def _genome_views(self, actor: Trainable) -> list[Tensor]:
        """Views of the actor's weights in the order of a genome, which leaves out the extra outputs."""
        layers = [each for each in actor.modules() if isinstance(each, nn.Linear)]
        views = [view.detach() for layer in layers for view in (layer.weight.T, layer.bias)]
        outputs = self._network.layout.segments[-1].shape[-1]
        return [*views[:-2], views[-2][:, :outputs], views[-1][:outputs]]


def _layers(network: Trainable) -> list[np.ndarray]:
    return [
        part.numpy(force=True).copy() for each in network.inner[::2] for part in (each.weight.T, each.bias)
    ]


def _weight_count(network: nn.Module) -> int:
    return sum(parameter.numel() for parameter in network.parameters())
