"""A policy as the text of one C99 header, from raw observations to actions in the environment's units."""

import json
import math
import textwrap
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from erl.envs.actions import ActionCodec
from erl.envs.spaces import ObservationCodec
from erl.errors import InputError
from erl.masking import shareable
from erl.policies.policy import Policy, parts_of, policy_tree, wrapper_config_of
from erl.version import __version__
from populations.networks.acting import Actor
from populations.networks.mlp import Mlp
from populations.networks.table import Table

# The units of two layers lie on the stack.
_MOST_WEIGHTS, _WIDEST_LAYER = 5_000_000, 50_000
# A float holds every whole number up to the first. Its rounding may move an input by the second at most.
_LARGEST_WHOLE, _COARSEST_INPUT = 2**24, 0.01

_HELPERS = """\
static inline float policy_clip(float value, float low, float high) {
    return value < low ? low : value > high ? high : value;
}

/* A matrix has a row of weights for each input, and then a row of biases. */
static inline void policy_layer(const float *matrix, long inputs, long outputs, const float *in, float *out,
                                int relu) {
    for (long j = 0; j < outputs; j++) out[j] = matrix[inputs * outputs + j];
    for (long i = 0; i < inputs; i++)
        if (in[i] != 0.0f)
            for (long j = 0; j < outputs; j++) out[j] += in[i] * matrix[i * outputs + j];
    for (long j = 0; relu && j < outputs; j++) out[j] = out[j] < 0.0f ? 0.0f : out[j];
}
"""
_ONE_HOT = """\
/* Returns 0 if `value` is not one of the `choices` whole numbers from `start` on. */
static inline int policy_one_hot(float value, long start, long choices, float *out) {
    int found = 0;
    for (long i = 0; i < choices; i++) {
        out[i] = value == (float)(start + i) ? 1.0f : 0.0f;
        found |= out[i] != 0.0f;
    }
    return found;
}
"""
_BEST_CHOICE = """\
/* The allowed choice with the highest score. Without a mask, or with one of zeros, all are allowed. */
static inline long policy_best_choice(const float *scores, long choices, const float *mask) {
    long best = -1;
    int is_masked = 0;
    for (long i = 0; mask && i < choices; i++) is_masked |= mask[i] != 0.0f;
    for (long i = 0; i < choices; i++)
        if ((!is_masked || mask[i] != 0.0f) && (best < 0 || scores[i] > scores[best])) best = i;
    return best;
}
"""


def header_text(policy: Policy) -> str:
    actor, observations, actions = parts_of(policy)
    matrices = _matrices(actor, observations.size)
    _require_floats_suffice(actor, observations, actions)
    widths = [observations.size, *(matrix.shape[1] for matrix in matrices)]
    if max(widths) > _WIDEST_LAYER or sum(matrix.size for matrix in matrices) > _MOST_WEIGHTS:
        raise InputError(
            f"This network, with layers of {', '.join(map(str, widths))}, is too large for a C header, which "
            f"takes {_MOST_WEIGHTS:,} weights and {_WIDEST_LAYER:,} units in a layer. Export it to ONNX."
        )
    arrays = vars(actor.scaling) | {f"matrix{index}": matrix for index, matrix in enumerate(matrices)}
    if observations.offsets is not None:
        # An offset may need more digits than a float has. What its rounding loses goes into the shift.
        arrays["offset"] = observations.offsets.astype(np.float32)
        arrays["shift"] = observations.offsets - arrays["offset"] + actor.scaling.shift
    if not actions.head.discrete:
        low, high = _inner_bounds(actions)
        arrays |= {"middle": actions.middle, "half_range": actions.half, "low": low, "high": high}
    if not all(np.isfinite(values).all() for values in arrays.values()):
        raise InputError("This policy's weights hold NaN or infinity, so it cannot be exported.")

    body = [
        f"float units[2][{max(widths)}];",
        *_encoding(observations),
        *(
            f"policy_layer(policy_matrix{index}, {inputs}, {outputs}, units[{index % 2}], "
            f"units[{1 - index % 2}], {int(index + 1 < len(matrices))});"
            for index, (inputs, outputs) in enumerate(pairwise(widths))
        ),
        *_decoding(observations, actions, f"units[{len(matrices) % 2}]"),
        "return 0;",
    ]
    sections = [
        _description(policy, observations, actions, 8 * max(widths)),
        "#ifndef ERL_POLICY_H\n#define ERL_POLICY_H\n\n#include <math.h>\n",
        f"#define POLICY_OBSERVATION_SIZE {_places(observations)[-1].stop}\n"
        f"#define POLICY_ACTION_SIZE {actions.head.size}\n",
        *(_array(name, values) for name, values in arrays.items()),
        _HELPERS,
        *([_ONE_HOT] if any(leaf["kind"] == "one_hot" for leaf in observations.leaves) else []),
        *([_BEST_CHOICE] if actions.head.discrete else []),
        "static inline int policy_act(const float *observation, float *action) {\n"
        + textwrap.indent("\n".join(body), "    ")
        + "\n}\n\n#endif\n",
    ]
    return "\n".join(sections)


def _matrices(actor: Actor, inputs: int) -> list[np.ndarray]:
    """Each layer's `[inputs + 1, outputs]`, with the bias last."""
    network = actor.network
    parts = network.layout.views(actor.weights)
    if isinstance(network, Mlp):
        return [np.vstack(parts[index : index + 2]) for index in range(0, len(parts), 2)]
    if isinstance(network, Table) and network.rows > 1:
        return [np.vstack([parts[0], np.zeros(network.head.outputs)])]
    if isinstance(network, Table):
        return [np.vstack([np.zeros((inputs, network.head.outputs)), parts[0]])]
    described = network.describe()
    name = (
        f"the torch module {described['name']}" if "name" in described else f"a {described['kind']} network"
    )
    raise InputError(
        f"This policy is {name}, which a C header cannot express: it holds fully connected networks, linear "
        "policies and tables. Export it to ONNX, or train without --network."
    )


def _require_floats_suffice(actor: Actor, observations: ObservationCodec, actions: ActionCodec) -> None:
    if observations.offsets is not None:
        coarseness = np.spacing(np.abs(observations.offsets).astype(np.float32)) * actor.scaling.scale
        if coarseness.max() > _COARSEST_INPUT:
            raise InputError(
                f"The observation's entry {coarseness.argmax()} varies too little, beside its size, for the "
                "floats that a C header takes. Export to ONNX, or subtract a constant from it and retrain."
            )
    counted = [leaf for leaf in (*observations.leaves, actions.description) if "choices" in leaf]
    whole = [abs(start) + count for leaf in counted for start, count in _factors(leaf)]
    if not actions.head.discrete and actions.dtype.kind != "f":
        whole += [*np.abs(actions.low), *np.abs(actions.high)]
    if max(whole, default=0) > _LARGEST_WHOLE:
        raise InputError(
            "This policy's spaces have whole numbers too large for a C float. Export it to ONNX."
        )


def _factors(space: dict[str, Any]) -> list[tuple[int, int]]:
    """Each discrete entry's first value and its number of choices."""
    return [(int(start), int(count)) for start, count in zip(space["start"], space["choices"], strict=True)]


def _inner_bounds(actions: ActionCodec) -> tuple[np.ndarray, np.ndarray]:
    """As floats, rounded into the range."""
    low, high = actions.low.astype(np.float32), actions.high.astype(np.float32)
    inner_low = np.where(low < actions.low, np.nextafter(low, high), low)
    return inner_low, np.where(high > actions.high, np.nextafter(high, low), high)


def _places(observations: ObservationCodec) -> list[range]:
    """Where each part lies in the header's `observation`, which has one float for a discrete entry."""
    stops = np.cumsum([math.prod(leaf["shape"]) for leaf in observations.leaves]).tolist()
    return [range(start, stop) for start, stop in pairwise([0, *stops])]


def _encoding(observations: ObservationCodec) -> Iterator[str]:
    yield "for (long i = 0; i < POLICY_OBSERVATION_SIZE; i++)\n    if (!isfinite(observation[i])) return 1;"
    parts = zip(observations.leaves, _places(observations), observations.slices, strict=True)
    for leaf, place, columns in parts:
        if leaf["kind"] != "one_hot":
            to, source = _plus("i", columns.start), _plus("i", place.start)
            yield f"for (long i = 0; i < {len(place)}; i++) units[0][{to}] = observation[{source}];"
            continue
        column = columns.start
        for entry, (start, choices) in zip(place, _factors(leaf), strict=True):
            call = f"policy_one_hot(observation[{entry}], {start}, {choices}, {_plus('units[0]', column)})"
            yield f"if (!{call}) return 1;"
            column += choices
    if observations.offsets is not None:
        yield f"for (long i = 0; i < {observations.size}; i++) units[0][i] -= policy_offset[i];"
    yield (
        f"for (long i = 0; i < {observations.size}; i++) {{\n"
        "    float scaled = (units[0][i] - policy_shift[i]) * policy_scale[i];\n"
        "    units[0][i] = policy_clip(scaled, -policy_limit[i], policy_limit[i]);\n}"
    )


def _decoding(observations: ObservationCodec, actions: ActionCodec, outputs: str) -> Iterator[str]:
    head = actions.head
    yield f"for (long i = 0; i < {head.outputs}; i++)\n    if (!isfinite({outputs}[i])) return 1;"
    if not head.discrete:
        clipped = "policy_clip(value, policy_low[i], policy_high[i])"
        yield (
            "for (long i = 0; i < POLICY_ACTION_SIZE; i++) {\n"
            f"    float value = policy_middle[i] + policy_half_range[i] * tanhf({outputs}[i]);\n"
            f"    action[i] = {clipped if actions.dtype.kind == 'f' else f'rintf({clipped})'};\n}}"
        )
        return
    places = zip(observations.leaves, _places(observations), strict=True)
    mask_at = next((place.start for leaf, place in places if "mask" in leaf), 0)
    for factor, (start, choices) in enumerate(_factors(actions.description)):
        mask = "0" if head.mask_at is None else _plus("observation", mask_at + sum(head.choices[:factor]))
        best = f"policy_best_choice({_plus(outputs, factor * head.widest)}, {choices}, {mask})"
        yield f"action[{factor}] = (float)({_plus(best, start)});"


def _plus(expression: str, number: int) -> str:
    return f"{expression} + {number}" if number else expression


def _array(name: str, values: np.ndarray) -> str:
    """Nine digits give back the very same float."""
    numbers = [f"{value:.8e}f," for value in np.ravel(values).astype(np.float32).tolist()]
    lines = ("    " + " ".join(numbers[first : first + 6]) + "\n" for first in range(0, len(numbers), 6))
    return f"static const float policy_{name}[{len(numbers)}] = {{\n{''.join(lines)}}};\n"


def _quoted(value: Any) -> str:
    """JSON in ASCII, with nothing that could end a C comment or form a trigraph."""
    return json.dumps(shareable(value), default=str).replace("*", r"\u002a").replace("?", r"\u003f")


def _description(policy: Policy, observations: ObservationCodec, actions: ActionCodec, stack: int) -> str:
    info, wrapped = policy_tree(policy)["info"], wrapper_config_of(policy)
    lines = [
        f"A policy for {_quoted(info.get('env'))}, exported by erl-engine {__version__}.",
        "",
        "    int policy_act(const float *observation, float *action);",
        "",
        "writes the greedy action for one observation, and returns 0. Both are in the environment's units.",
        "If an entry is NaN, infinite or none of its choices, it returns 1 and leaves `action` as it was.",
        f"It has no state, allocates nothing, and takes about {stack} bytes of stack. Arrays are in C order.",
        "",
    ]
    for leaf, place in zip(observations.leaves, _places(observations), strict=True):
        name = f"{_quoted(leaf['path'])}, " if leaf["path"] else ""
        kind = "whole numbers" if leaf["kind"] == "one_hot" else "numbers"
        kind = "1 for an allowed choice and 0 for another" if "mask" in leaf else kind
        lines.append(f"observation[{place.start}..{place.stop - 1}]: {name}shape {leaf['shape']}, {kind}")
    kind = "whole numbers" if actions.dtype.kind != "f" else "numbers from policy_low to policy_high"
    lines.append(f"action[0..{actions.head.size - 1}]: shape {list(actions.shape)}, {kind}")
    if wrapped.frame_stack > 1:
        lines.append(
            f"The observation stacks the last {wrapped.frame_stack} frames, oldest first. "
            "At an episode's start, repeat its first frame."
        )
    if wrapped.frame_skip > 1:
        lines.append(f"Hold each action for {wrapped.frame_skip} steps of the environment.")
    if wrapped.wrappers:
        lines.append(f"Your program must do what these wrappers did in training: {_quoted(info['wrappers'])}")
    return "/*\n" + "".join(f" * {line}".rstrip() + "\n" for line in lines) + " */"
