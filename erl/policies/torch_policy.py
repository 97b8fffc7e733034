"""A policy as one torch module, from raw observations to actions in the environment's units."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from erl.envs.actions import ActionCodec
from erl.envs.spaces import ObservationCodec
from erl.errors import InputError
from populations.networks.acting import Actor
from populations.networks.graph import GraphNetwork, propagate
from populations.networks.mlp import Mlp
from populations.networks.table import Table
from portfolio.learners.choices import allowed_choices, by_factor


def _parameter(values: np.ndarray) -> nn.Parameter:
    return nn.Parameter(torch.tensor(np.ascontiguousarray(values)))


def mlp_module(network: Mlp, weights: np.ndarray) -> nn.Module:
    parts, layers = network.layout.views(weights), []
    for weight, bias in zip(parts[::2], parts[1::2], strict=True):
        linear = nn.Linear(*weight.shape, device="meta")
        linear.weight, linear.bias = _parameter(weight.T), _parameter(bias[0])
        layers += [linear, nn.ReLU()]
    return nn.Sequential(*layers[:-1])


class _Table(nn.Module):
    def __init__(self, network: Table, weights: np.ndarray) -> None:
        super().__init__()
        self.logits = _parameter(network.layout.views(weights)[0])

    def forward(self, rows: Tensor) -> Tensor:
        return rows @ self.logits if len(self.logits) > 1 else self.logits.expand(len(rows), -1)


class _Graph(nn.Module):
    def __init__(self, network: GraphNetwork, weights: np.ndarray) -> None:
        super().__init__()
        self.parts, self._topology = (
            nn.ParameterList(map(_parameter, network.layout.views(weights))),
            network.topology,
        )
        self.register_buffer("standardisation", torch.tensor(network.standardisation))

    def forward(self, rows: Tensor) -> Tensor:
        shift, scale = self.standardisation
        features = (rows.unflatten(1, (self._topology.nodes, -1)) - shift) * scale
        gather = self._topology.gather.converted(lambda each: torch.tensor(each, device=rows.device))
        return propagate(list(self.parts), features, gather)[1][-1].flatten(1)


_FORMS: dict[str, Any] = {
    "mlp": mlp_module,
    "table": _Table,
    "graph": _Graph,
    "module": lambda network, weights: network.module_with(weights),
}


class TorchPolicy(nn.Module):
    """Takes one observation or a batch. With memory it also takes a state, or None, and gives the next.

    `network` maps flat, scaled rows to outputs; a user's own module is `network.module`.
    """

    def __init__(self, actor: Actor, observations: ObservationCodec, actions: ActionCodec) -> None:
        super().__init__()
        self.network = _FORMS[actor.network.describe()["kind"]](actor.network, actor.weights)
        self.state_size, self._leaves, self._head = actor.network.memory, observations.leaves, actions.head
        self._shape, self._dtype = actions.shape, torch.from_numpy(np.zeros(0, actions.dtype)).dtype
        constants = dict(vars(actor.scaling))
        if actions.head.discrete:
            constants["start"] = actions.start
        else:
            real = np.promote_types(actions.dtype, np.float32)
            constants["bounds"] = np.array([actions.middle, actions.half, actions.low, actions.high], real)
        for name, values in constants.items():
            self.register_buffer(name, torch.tensor(values))

    def forward(self, observations: Any, state: Tensor | None = None) -> Any:
        parts = [self._part(observations, leaf) for leaf in self._leaves]
        is_batch = parts[0].ndim > len(self._leaves[0]["shape"])
        pairs = zip(parts, self._leaves, strict=True)
        rows = torch.cat(
            [self._encoded(part if is_batch else part[None], leaf) for part, leaf in pairs], dim=1
        )
        scaled = ((rows - self.shift) * self.scale).clamp(-self.limit, self.limit)
        if not self.state_size:
            actions = self._decoded(self.network(scaled), rows)
            return actions if is_batch else actions[0]
        state = rows.new_zeros(len(rows), self.state_size) if state is None else state.reshape(len(rows), -1)
        outputs, state = self.network.unroll(scaled[:, None], state)
        actions = self._decoded(outputs[:, 0], rows)
        return (actions, state) if is_batch else (actions[0], state[0])

    def _part(self, observations: Any, leaf: dict[str, Any]) -> Tensor:
        try:
            for key in leaf["path"]:
                observations = observations[key]
        except (LookupError, TypeError):
            raise InputError(
                f"An observation lacks the entry {leaf['path']}. Take it from policy.wrap(env)."
            ) from None
        dtype = torch.float64 if "offsets" in leaf else None
        return torch.as_tensor(
            getattr(observations, "nodes", observations), dtype=dtype, device=self.shift.device
        )

    def _encoded(self, values: Tensor, leaf: dict[str, Any]) -> Tensor:
        if list(values.shape[1:]) != leaf["shape"]:
            raise InputError(
                f"An observation has the shape {tuple(values.shape[1:])}; its space says "
                f"{tuple(leaf['shape'])}."
            )
        values = values.reshape(values.shape[0], -1)
        if "offsets" in leaf:
            values = values - values.new_tensor(leaf["offsets"])
        if leaf["kind"] == "one_hot":
            factors = zip(values.long().unbind(1), leaf["start"], leaf["choices"], strict=True)
            values = torch.cat(
                [nn.functional.one_hot(each - start, count) for each, start, count in factors], dim=1
            )
        return values.to(self.shift.dtype)

    def _decoded(self, outputs: Tensor, rows: Tensor) -> Tensor:
        if self._head.discrete:
            logits = by_factor(self._head, outputs).masked_fill(
                ~allowed_choices(self._head, rows), -torch.inf
            )
            actions = logits.argmax(2) + self.start
        else:
            middle, half, low, high = self.bounds
            actions = (outputs[:, : self._head.size].tanh() * half + middle).clamp(low, high)
            actions = actions if self._dtype.is_floating_point else actions.round()
        return actions.to(self._dtype).reshape(rows.shape[0], *self._shape)
