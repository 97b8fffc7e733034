"""An agent's attributes as a tree that a checkpoint can hold, so that no agent has to write one."""

from typing import Any

import torch
from torch import Tensor, nn

from populations.networks.protocol import ActionHead
from populations.serialisation import StateSerialiser, Tag
from portfolio.learners.agent import Episode
from portfolio.learners.kit import Kit
from portfolio.options import Settings

_MODULE_ATTRIBUTES = frozenset(vars(nn.Module()))


def attributes(agent: nn.Module) -> dict[str, Any]:
    """The agent's attributes other than its modules, parameters and buffers."""
    return {name: value for name, value in vars(agent).items() if name not in _MODULE_ATTRIBUTES}


def snapshot(agent: nn.Module) -> dict[str, Any]:
    """What cannot be stored, such as a function or the settings, is taken to be constant."""
    others, serialiser = {}, _serialiser("cpu")
    for name, value in attributes(agent).items():
        try:
            others[name] = serialiser.encode(value, (name,))
        except (TypeError, RecursionError):
            continue
    weights = {name: _array(tensor) for name, tensor in agent.state_dict().items()}
    return {"weights": weights, "attributes": others}


def unstorable(agent: Any) -> list[str]:
    """The attributes that a snapshot leaves out, besides the engine's own objects."""
    if agent is None:
        return []
    kept = snapshot(agent)["attributes"]
    return [
        name
        for name, value in attributes(agent).items()
        if name not in kept and not isinstance(value, Kit | Settings | ActionHead)
    ]


def restore(agent: nn.Module, state: dict[str, Any], device: str) -> None:
    agent.load_state_dict({name: torch.tensor(array) for name, array in state["weights"].items()})
    serialiser = _serialiser(device)
    for name, saved in state["attributes"].items():
        setattr(agent, name, _merged(getattr(agent, name, None), serialiser.decode(saved)))


class _Saved:
    def __init__(self, state_dict: Any) -> None:
        self.state_dict = state_dict


def _merged(present: Any, saved: Any) -> Any:
    """Optimisers, and the tensors that they step, must stay the objects that they are."""
    if isinstance(saved, _Saved):
        present.load_state_dict(saved.state_dict)
        return present
    if isinstance(present, Tensor) and present.requires_grad and present.is_leaf:
        present.detach().copy_(saved)
        return present
    if type(present) is type(saved) is dict:
        return {key: _merged(present.get(key), value) for key, value in saved.items()}
    if type(present) is type(saved) and type(saved) in (list, tuple) and len(present) == len(saved):
        return type(saved)(map(_merged, present, saved))
    return saved


def _array(tensor: Tensor) -> Any:
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)


def _serialiser(device: str) -> StateSerialiser:
    """Tensors are decoded onto `device`, since a learner may have moved since it was saved."""

    def tensor(parts: list[Any]) -> Tensor:
        array, dtype, was_on_cpu = parts
        # Only counters and the like are kept on the CPU on purpose.
        return torch.tensor(array).to(
            "cpu" if was_on_cpu and not array.ndim else device, getattr(torch, dtype)
        )

    return StateSerialiser(
        [
            Tag(
                "$tensor",
                lambda value: isinstance(value, Tensor),
                lambda value: (_array(value), str(value.dtype).removeprefix("torch."), value.is_cpu),
                tensor,
            ),
            Tag(
                "$torch_generator",
                lambda value: isinstance(value, torch.Generator) and value.device.type == "cpu",
                lambda value: value.get_state().numpy(),
                lambda state: torch.Generator().set_state(torch.tensor(state)),
            ),
            Tag(
                "$state_dict",
                lambda value: hasattr(value, "state_dict") and hasattr(value, "load_state_dict"),
                lambda value: value.state_dict(),
                _Saved,
            ),
            Tag("$episode", lambda value: isinstance(value, Episode), list, lambda fields: Episode(*fields)),
        ]
    )
