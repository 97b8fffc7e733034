"""An agent's attributes as a tree that a checkpoint can hold, so that no agent has to write one."""

from typing import Any

import torch
from torch import Tensor, nn

from populations.networks.protocol import ActionHead
from populations.states import packed, unpacked
from portfolio.learner import Settings
from portfolio.learners.agent import Episode
from portfolio.learners.kit import Kit

_BOOKKEEPING = frozenset(vars(nn.Module()))


def attributes(agent: nn.Module) -> dict[str, Any]:
    """Besides its modules, parameters and buffers."""
    return {name: value for name, value in vars(agent).items() if name not in _BOOKKEEPING}


def snapshot(agent: nn.Module) -> dict[str, Any]:
    """What cannot be stored, such as a function or the settings, is taken to be constant."""
    others = {}
    for name, value in attributes(agent).items():
        try:
            others[name] = packed(value, name, _packed_object)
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

    def unpacked_object(node: dict[str, Any]) -> Any:
        if "state_dict" in node:
            return _Saved(unpacked(node["state_dict"], unpacked_object))
        if "episode" in node:
            return Episode(*unpacked(node["episode"], unpacked_object))
        if "torch_generator" in node:
            return torch.Generator().set_state(torch.tensor(node["torch_generator"]))
        # Learners may have moved since. Only counters and the like were kept on the host on purpose.
        place = "cpu" if node["on_host"] and not node["tensor"].ndim else device
        return torch.tensor(node["tensor"]).to(place, getattr(torch, node["dtype"]))

    for name, saved in state["attributes"].items():
        setattr(agent, name, _merged(getattr(agent, name, None), unpacked(saved, unpacked_object)))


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


def _packed_object(node: Any, place: str) -> Any:
    if isinstance(node, Tensor):
        return {
            "tensor": _array(node),
            "dtype": str(node.dtype).removeprefix("torch."),
            "on_host": node.is_cpu,
        }
    if isinstance(node, torch.Generator) and node.device.type == "cpu":
        return {"torch_generator": node.get_state().numpy()}
    if hasattr(node, "state_dict") and hasattr(node, "load_state_dict"):
        return {"state_dict": packed(node.state_dict(), place, _packed_object)}
    if isinstance(node, Episode):
        return {"episode": packed(tuple(node), place, _packed_object)}
    raise TypeError(f"{place} is a {type(node).__name__}")
