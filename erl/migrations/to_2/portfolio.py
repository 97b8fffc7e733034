"""The learners' checkpoints, and the setting `kernel`, which no longer has the value numpy.

Format 1 stored the learners that were written in NumPy or C as flat arrays, and its first release stacked the
arrays of like learners. Format 2 stores every learner as its torch form: weights by name, and optimisers.
"""

import math
import re
from typing import Any

import numpy as np

# Learners of one algorithm that agreed on these options shared a stack.
_STACKING_OPTIONS = ("policy_delay", "critics", "atoms", "double", "dueling", "noisy", "critic_steps")
# The suffix of each of Adam's moments, and the factor 1 - beta that format 1 left out of it.
_MOMENTS = {"exp_avg": ("_mean", 1 - 0.9), "exp_avg_sq": ("_square", 1 - 0.999)}
_MESSAGES_PER_NODE = 3

Arrays = dict[str, np.ndarray]


def migrate(kind: str, tree: Any) -> Any:
    if kind == "settings":
        return _with_kernel(tree, "auto")
    if kind == "study":
        return tree | {"runs": {name: _study_run(run) for name, run in tree["runs"].items()}}
    if kind == "checkpoint" and tree["engine"].get("portfolio"):
        return _checkpoint(tree)
    return tree


def _with_kernel(settings: dict[str, Any], kernel: str) -> dict[str, Any]:
    """The first release had only NumPy, and no such setting."""
    used_numpy = settings.get("kernel", "numpy") == "numpy" and not settings.get("objective")
    return settings | {"kernel": kernel} if used_numpy else settings


def _study_run(run: dict[str, Any]) -> dict[str, Any]:
    """A study holds resolved settings. Its command must drop `kernel=numpy`, and that is no change."""
    given = {name: value for name, value in run["given"].items() if (name, value) != ("kernel", "numpy")}
    return run | {"settings": _with_kernel(run["settings"], "compiled"), "given": given}


def _checkpoint(tree: dict[str, Any]) -> dict[str, Any]:
    engine, settings = tree["engine"], tree["settings"]
    portfolio = {"tally": None, "averages": [], "searches": []} | engine["portfolio"]
    if "stacks" in portfolio:
        portfolio["learners"] = _unstacked(portfolio.pop("stacks"), settings["learners"])
    portfolio["learners"] = [
        _as_torch_form(state, spec, tree) if "arrays" in state else state
        for state, spec in zip(portfolio["learners"], settings["learners"], strict=True)
    ]
    # The cost of an update has changed with its form. The last evaluation noted what had been spent by then.
    schedule = engine["schedule"]
    portfolio["spent"] = max(0.0, schedule["cost"] - schedule["frames"] * settings["frame_cost"])
    return tree | {"engine": engine | {"portfolio": portfolio}}


def _options(spec: str) -> dict[str, str]:
    return {"name": spec.partition(",")[0], **dict(re.findall(r",\s*(\w+)\s*=([^,]*)", spec))}


def _unstacked(stacks: list[dict[str, Any]], specs: list[str]) -> list[dict[str, Any]]:
    """The stacks are in the order of their first learners."""
    keys = [tuple(map(_options(spec).get, ("name", *_STACKING_OPTIONS))) for spec in specs]
    by_key, learners = dict(zip(dict.fromkeys(keys), stacks, strict=True)), []
    for index, key in enumerate(keys):
        stack, row = by_key[key], keys[:index].count(key)
        arrays = {name: array[row] for name, array in stack["arrays"].items()}
        learners.append(
            {"arrays": arrays, "priorities": stack["priorities"][row] if stack["priorities"] else None}
        )
    return learners


def _as_torch_form(state: dict[str, Any], spec: str, checkpoint: dict[str, Any]) -> dict[str, Any]:
    arrays, options = state["arrays"], _options(spec)

    def named(part: str, suffix: str = "") -> Arrays:
        return _parameters(part, arrays[part + suffix], options["name"], checkpoint)

    parts_by_optimiser = {
        "actor_optimiser" if "critic" in arrays else "optimiser": ("actor", "log_spread"),
        "critic_optimiser": ("critic",),
        "alpha_optimiser": ("log_alpha",),
    }
    weights: Arrays = {}
    optimisers = {}
    for optimiser, parts in parts_by_optimiser.items():
        states = []
        for part in filter(arrays.__contains__, parts):
            weights |= named(part)
            if f"{part}_target" in arrays:
                weights |= {f"target_{name}": each for name, each in named(part, "_target").items()}
            moments = {key: named(part, suffix) for key, (suffix, _) in _MOMENTS.items()}
            steps = arrays[f"{part}_steps"]
            states += [_adam_state(steps, moments, name) for name in named(part)] if steps else []
        if parts[0] in arrays:
            optimisers[optimiser] = {"$state_dict": {"state": {"$items": [*map(list, enumerate(states))]}}}
    if int(options.get("atoms", 1)) > 1:
        weights["support.ends"] = arrays["value_range"]
    return {"weights": weights, "attributes": optimisers, "priorities": state["priorities"]}


def _adam_state(steps: np.ndarray, moments: dict[str, Arrays], name: str) -> dict[str, Any]:
    values = {key: moments[key][name].astype(np.float64) * factor for key, (_, factor) in _MOMENTS.items()}
    values["step"] = steps
    return {key: {"$tensor": [np.array(each, np.float64), "float32", True]} for key, each in values.items()}


def _parameters(part: str, copies: np.ndarray, algorithm: str, checkpoint: dict[str, Any]) -> Arrays:
    """A part's `[copies, size]` array as the torch form's parameters, in the order of their optimiser."""
    if part == "log_alpha":
        return {"log_alpha": copies.reshape(())}
    if part == "log_spread":
        return {"log_std": copies[0]}
    spaces, settings = checkpoint["spaces"], checkpoint["settings"]
    hidden = settings["hidden" if part == "actor" else "critic_hidden"]
    if "graph" in spaces["observations"][0]:
        networks = [_graph_layers(each, spaces["observations"][0]["shape"][1], hidden) for each in copies]
    else:
        inputs = len(checkpoint["engine"]["normaliser"]["mean"])
        if part == "critic" and "choices" not in spaces["actions"] and algorithm != "a2c":
            inputs += math.prod(spaces["actions"]["shape"])
        networks = [_mlp_layers(each, inputs, hidden) for each in copies]

    parameters: Arrays = {}
    if part == "critic":
        for index, layers in enumerate(networks):
            for layer, (weight, bias) in layers.items():
                prefix = f"critics.heads.{index}.inner.{layer}"
                parameters |= {f"{prefix}.weight": weight, f"{prefix}.bias": bias}
        return parameters
    for layer in networks[0]:
        # A noisy actor's second copy holds the standard deviations of its weights.
        for suffix, layers in zip(("", "_std"), networks, strict=False):
            prefix, (weight, bias) = f"actor.inner.{layer}", layers[layer]
            parameters |= {f"{prefix}.weight{suffix}": weight, f"{prefix}.bias{suffix}": bias}
    return parameters


def _mlp_layers(flat: np.ndarray, inputs: int, hidden: list[int]) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Each layer was a matrix `[outputs, 1 + inputs]` with the bias first. The last takes what is left."""
    layers = {}
    for index, width in enumerate([inputs, *hidden]):
        size = hidden[index] * (1 + width) if index < len(hidden) else len(flat)
        matrix, flat = flat[:size].reshape(-1, 1 + width), flat[size:]
        layers[str(2 * index)] = matrix[:, 1:], matrix[:, 0]
    return layers


def _graph_layers(
    flat: np.ndarray, features: int, hidden: list[int]
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Each layer was a matrix `[inputs + 1, outputs]` with the bias last."""
    layers = {}
    for index, width in enumerate(
        [features, *(_MESSAGES_PER_NODE * each for each in hidden[:-1]), hidden[-1]]
    ):
        size = hidden[index] * (width + 1) if index < len(hidden) else len(flat)
        matrix, flat = flat[:size].reshape(width + 1, -1), flat[size:]
        layers[f"layers.{index}"] = matrix[:-1].T, matrix[-1]
    return layers
