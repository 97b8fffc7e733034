"""What --learners names: built-in algorithms and the user's own classes, each with its settings."""

import inspect
from functools import partial
from typing import Any

from pydantic import Field, ValidationError, create_model

from erl.envs.task import Task
from erl.errors import InputError
from erl.plugins.user_code import load_object
from erl.settings.config import Config
from erl.settings.refusals import explain
from erl.settings.specs import Spec, choose, parse_spec, with_switches
from portfolio.learner import LearnerSpec
from portfolio.options import ReplaySettings, Settings
from portfolio.table import CONTINUOUS, DISCRETE, PER_PIXEL, PLANNING, table_for


def learner_specs(config: Config, task: Task, resolved: dict[str, Any]) -> list[LearnerSpec]:
    learners, resolved["learners"] = [], []
    for index, choice in enumerate(config.learners):
        spec = parse_spec(choice) if isinstance(choice, str) else Spec("")
        if spec.name and ":" not in spec.name:
            settings = _checked(_built_in_settings(spec.name, task), spec.name, spec.options)
            learners.append(LearnerSpec(f"{spec.name}-{index}", spec.name, settings))
            choice = str(Spec(spec.name, settings.model_dump()))
        else:
            learners.append(_own(load_object(spec.name) if spec.name else choice, spec.options, index))
        resolved["learners"].append(choice)
    return learners


def _built_in_settings(name: str, task: Task) -> type[Settings]:
    table = table_for(task.actions.head)
    if name in PER_PIXEL and name not in table:
        raise InputError(
            f"The learner {name} needs a choice for each pixel, and --network fcn or your own. Use ppo."
        )
    if name in CONTINUOUS | DISCRETE | PLANNING and name not in table:
        kind = "factored" if name in PLANNING else "discrete"
        kind = kind if task.actions.head.discrete else "continuous"
        raise InputError(
            f"The learner {name} does not fit the {kind} "
            f"actions of {task.source.name}. These do: {', '.join(table)}."
        )
    settings_type: type[Settings] = choose("learner", name, table).settings_type
    return settings_type


def _checked(settings_type: type[Settings], name: str, options: dict[str, Any]) -> Settings:
    try:
        return settings_type(**options)
    except ValidationError as error:
        raise InputError(explain(error, settings_type, f"{name} option")) from None


def _own(agent_type: Any, options: dict[str, Any], index: int) -> LearnerSpec:
    """A user's class takes the engine's options and its constructor's. The constructor's defaults win."""
    from portfolio.learners.agent import Agent
    from portfolio.learners.torch_learner import defines

    name = getattr(agent_type, "__name__", type(agent_type).__name__)
    if not (isinstance(agent_type, type) and issubclass(agent_type, Agent)):
        raise InputError(
            f"The learner {name} must be a subclass of erl.learners.Learner; see docs/guides/own-learners.md."
        )
    if not (defines(agent_type, "update") or defines(agent_type, "observe")):
        raise InputError(
            f"The learner {name} would never learn. Give it update(batch), or observe(episodes)."
        )
    base = ReplaySettings if defines(agent_type, "update") else Settings
    parameters = list(inspect.signature(agent_type).parameters.values())[1:]
    own = {
        each.name: each.default
        for each in parameters
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    }
    defaults = {key: value for key, value in own.items() if value is not inspect.Parameter.empty}
    fields: dict[str, Any] = {
        key: (
            float | int if type(defaults.get(key)) in (int, float) else Any,
            Field(description=f"write {name},{key}=VALUE."),
        )
        for key in own
        if key not in base.model_fields
    }
    options = with_switches(f"learner {name}", agent_type, options)
    settings = _checked(create_model(name, __base__=base, **fields), name, defaults | options)
    make = partial(agent_type, **{key: getattr(settings, key) for key in own})
    return LearnerSpec(f"{name}-{index}", name, settings, make)


def moved_learners(config: Config, device: str) -> tuple[Any, ...] | None:
    """The learners, with `device` in place of any of their own; None if none has one."""
    specs = {each: parse_spec(each) for each in config.learners if isinstance(each, str) and "device" in each}
    moved = {
        text: str(Spec(spec.name, spec.options | {"device": device}))
        for text, spec in specs.items()
        if spec.options.get("device")
    }
    return tuple(moved.get(each, each) for each in config.learners) if moved else None  # type: ignore[arg-type]
