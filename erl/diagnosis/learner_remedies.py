"""A run's learners with some options changed, as SPECs that are short enough to read."""

from collections.abc import Callable
from typing import Any

from erl.diagnosis.findings import Remedy
from erl.diagnosis.run_state import RunState
from erl.settings.specs import Spec, parse_spec
from erl.settings.stored import placeholders, stored_settings
from portfolio import table

Options = dict[str, Any]
_USUAL_LEARNING_RATE, _LARGEST_USUAL_RATE, _USUAL_TAU = 0.001, 0.01, 0.05
STEADIER = "Take smaller steps, on values of a standard size:"


def with_learners(
    run: RunState, advice: str, change: Callable[[Options], Options], *added: str, **settings: Any
) -> Remedy:
    """`change` gives each learner's new options from its present ones."""
    stored = stored_settings(run.config)
    if "learners" in placeholders(stored):
        return Remedy(
            f"{advice[:-1]}. Or try the default learners:", "train", {"learners": ["auto"], **settings}
        )
    specs = [
        Spec(each.name, each.options | change(each.options)) for each in map(parse_spec, stored["learners"])
    ]
    return Remedy(advice, "train", {"learners": [*map(_shortened, specs), *added], **settings})


def has_option(run: RunState, name: str) -> bool:
    """Whether any learner has it on."""
    return any(parse_spec(each).options.get(name) for each in run.config.learners if isinstance(each, str))


def steadier(options: Options) -> Options:
    """Smaller steps, on values of a standard size. A class of the user's may list no options."""
    rates = [name for name in options if name in ("learning_rate", "actor_learning_rate")]
    changes: Options = {name: float(f"{min(options[name] / 3, _USUAL_LEARNING_RATE):.1g}") for name in rates}
    changes = changes or {"learning_rate": 0.0003}
    changes |= {name: True for name in ("normalize_rewards", "layer_norm") if name in options}
    if options.get("tau", 0) > _USUAL_TAU:
        changes["tau"] = _USUAL_TAU
    if options.get("gamma") == 1:
        changes["gamma"] = 0.99
    return changes


def more_persistent(options: Options) -> Options:
    changes = {"correlation": 0.9} if "correlation" in options else {}
    return changes | {name: max(options[name], 0.3) for name in ("epsilon", "noise") if name in options}


def is_unsteady(run: RunState) -> bool:
    """Whether a learner takes far larger steps than any default does, or none scales its rewards."""
    options = [parse_spec(each).options for each in run.config.learners if isinstance(each, str)]
    scales = [each["normalize_rewards"] for each in options if "normalize_rewards" in each]
    has_large_steps = any(each.get("learning_rate", 0) > _LARGEST_USUAL_RATE for each in options)
    return has_large_steps or (bool(scales) and not any(scales))


def _shortened(spec: Spec) -> str:
    """A stored SPEC spells out every option. This leaves out those that are at their defaults."""
    defaults: Options = {}
    for entries in (table.CONTINUOUS, table.DISCRETE, table.PLANNING, table.PER_PIXEL):
        if entry := entries.get(spec.name):
            defaults |= {name: field.default for name, field in entry.settings_type.model_fields.items()}
    if "actor_learning_rate" in defaults:
        defaults["actor_learning_rate"] = spec.options.get("learning_rate")
    return str(
        Spec(spec.name, {key: each for key, each in spec.options.items() if defaults.get(key, ...) != each})
    )
