"""The settings of a run. Flags, TOML files and Python all arrive here."""

import ast
import functools
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
)

from erl.errors import InputError
from erl.settings import quantities
from erl.settings.constraints import VALIDATION_EPISODES, spelt_out
from erl.settings.keywords import read_keywords
from erl.settings.presets import PRESETS
from erl.settings.refusals import explain
from erl.settings.secrets import hidden
from erl.settings.specs import choose
from erl.settings.subjects import ON_DATA, SUBJECTS, subject_of
from erl.settings.traits import Role, Trait

AUTO: Literal["auto"] = "auto"
GROWING: Literal["growing"] = "growing"
_SPEC, _CODE, _KEYWORDS, _TRANSIENT = Trait.SPEC, Trait.CODE, Trait.KEYWORDS, Trait.TRANSIENT
_FREE, _PROBED = Trait.ADJUSTABLE | Trait.NEUTRAL, Trait.PROBED
_FUNCTION, _DATA = Trait.FUNCTION, Trait.GAN | Trait.SUPERVISED
_BRED, _ANY = _FUNCTION | Trait.SUPERVISED, _FUNCTION | _DATA
# The options of every objective, which are easily taken for settings.
SPACE_OPTIONS = ("genes", "low", "high", "bounded")


def _texts(value: Any) -> Any:
    """One value, several, or a list in one word as sweep tools write it."""
    values = list(value) if isinstance(value, list | tuple) else [value]
    if all(isinstance(each, str) for each in values) and (text := " ".join(values)).startswith("["):
        try:
            return ast.literal_eval(text)
        except (ValueError, SyntaxError, RecursionError, MemoryError):
            return [
                word for word in re.split(r",\s*(?![\w-]+=)", text.strip("[]").replace(", ", ",")) if word
            ]
    return values


def _specs_or_none(value: Any) -> Any:
    specs = _texts(value)
    return [] if [str(each).lower() for each in specs] == ["none"] else specs


def _offsets(texts: tuple[str, ...]) -> tuple[str, ...]:
    if not all(re.fullmatch(r"\d+=-?\d+(\.\d*)?(e[-+]?\d\d?)?", text) for text in texts):
        raise ValueError("write an entry of the flat observation and its offset, as in 0=1.7e9")
    return texts


def _ranges_as_lists(value: Any) -> Any:
    """So that they can be stored."""
    if not isinstance(value, dict):
        return value
    return value | {end: value[end].tolist() for end in ("low", "high") if hasattr(value.get(end), "tolist")}


Whole = Annotated[int, BeforeValidator(quantities.count)]
Count = Annotated[int, BeforeValidator(quantities.count), Field(ge=1, le=10**12)]
Auto = Literal["auto"]
AutoCount = Annotated[Annotated[int, Field(ge=1, le=10**12)] | Auto, BeforeValidator(quantities.count)]
Interval = Annotated[
    Annotated[int, Field(ge=1, le=10**12)] | Literal["auto", "growing"],
    BeforeValidator(lambda value: value if value == GROWING else quantities.count(value)),
]
Seconds = Annotated[float, BeforeValidator(quantities.seconds), Field(gt=0, le=10**9)]
Share = Annotated[float, Field(ge=0, le=1)]
Widths = Annotated[
    tuple[Annotated[int, Field(ge=1, le=8192)], ...],
    BeforeValidator(quantities.widths),
    Field(min_length=1, max_length=16),
]
Keywords = Annotated[dict[str, Any], BeforeValidator(read_keywords)]
Texts = Annotated[tuple[str, ...], BeforeValidator(_texts)]
Named = str | Callable[..., Any]


def _group(name: str) -> Callable[..., Any]:
    def setting(default: Any, metavar: str, text: str, traits: Trait = Trait.NONE, **bounds: Any) -> Any:
        field = Field(default, description=text, **bounds)
        field.metadata.append(Role(name, metavar, traits))
        return field

    return setting


_run, _environment, _population = _group("run"), _group("environment"), _group("population")
_learners, _evaluation, _machine = _group("learners"), _group("evaluation"), _group("machine")


class Config(BaseModel):
    """Frozen settings. A preset fills in what is not given; `auto` is resolved when the run starts."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    env: Named = _run("", "ENV", "A Gymnasium id, module:Id-v0, my_env.py:MyEnv or my_env.c.", _CODE)
    objective: Named = _run(
        "", "SPEC", "In place of --env: sphere, my.py:f,genes=20, gan or supervised.", _CODE | _SPEC | _ANY
    )
    objective_kwargs: Annotated[Keywords, BeforeValidator(_ranges_as_lists)] = _run(
        {}, "JSON", "More options for the objective.", _KEYWORDS | _FUNCTION
    )
    frames: Count = _run(
        1_000_000,
        "N",
        "Exactly this many training steps: 200000, 200k, 2e5 or 1.5M.",
        Trait.ADJUSTABLE | _ANY,
    )
    seed: Whole = _run(0, "N", "Keys every random stream.", _ANY, ge=0, lt=2**63)
    out: Path | None = _run(
        None, "FOLDER", "The run folder. By default a new one under runs/.", _TRANSIENT | _ANY
    )
    preset: str = _run("default", "NAME", f"One of: {', '.join(PRESETS)}.")
    init_policy: str = _run("", "PATH", "A run folder or policy file to start from.")
    demonstrations: Named = _run(
        "",
        "SPEC",
        "Learn from my.py:act, a saved policy, a CSV or .npz file, or a Minari data set.",
        _CODE | _SPEC,
    )
    stop_at: float | None = _run(
        None, "RETURN", "Stop, resumably, at the first test return this high.", Trait.ADJUSTABLE | _ANY
    )
    time_limit: Seconds | None = _run(
        None, "TIME", "Stop, resumably, after 90s, 15m or 2h.", _TRANSIENT | _ANY
    )

    env_kwargs: Keywords = _environment({}, "JSON", "Keyword arguments for the environment.", _KEYWORDS)
    max_episode_steps: AutoCount = _environment(
        AUTO, "N", "Truncate episodes here. auto: the environment's own limit, else --endless-cap."
    )
    endless_cap: Count = _environment(
        1000, "N", "Cuts episodes that are not found to end by themselves.", _PROBED
    )
    short_time_limit: Whole = _environment(
        0,
        "N",
        "Where all episodes are cut, if before step 100. It lowers the default discounts.",
        _PROBED,
        ge=0,
    )
    frame_skip: Whole = _environment(1, "N", "Repeat each action; the repeats are one frame.", ge=1)
    frame_stack: Whole = _environment(1, "N", "Observe the last N frames.", ge=1, le=1000)
    wrapper: Annotated[tuple[Named, ...], BeforeValidator(_texts)] = _environment(
        (), "SPEC", "Gymnasium's wrappers or your own, innermost first.", _CODE | _SPEC
    )
    action_mask: str = _environment(
        AUTO, "NAME", "An observation entry, an info key, a method(), or none. auto: by the usual names."
    )
    play: Literal["auto", "together", "seeded", "serial", "sequence", "single", "plain"] = _environment(
        AUTO, "HOW", "together, seeded, serial, sequence, single or plain. auto: by probes.", _PROBED
    )
    recheck_play: bool = _environment(
        False, "", "Probe again with trained policies, and change the play. On after --play auto.", _PROBED
    )
    reward_scale: float = _environment(1.0, "X", "Multiplies what learners see; logs stay unscaled.", gt=0)
    normalize_observations: bool = _environment(True, "", "Standardise Box observations.")
    observation_offsets: Annotated[Texts, AfterValidator(_offsets)] = _environment(
        (), "ENTRY=X", "Subtract these before rounding to float32. Found by the probes.", _PROBED
    )
    track_info: Texts = _environment(
        (), "KEY", "Log these info entries: KEY sums; KEY:last, KEY:mean, KEY:max."
    )
    constraint: Annotated[Texts, AfterValidator(spelt_out)] = _environment(
        (), "LIMIT", "Limits to keep, in quotes: 'cost<=5', 'current:max<=10', 'episode_length>=1000'."
    )
    reuse_envs: bool = _environment(
        False, "", "Promise that a seeded reset erases all history, so instances are reused.", _PROBED
    )

    population: Whole = _population(10, "N", "Members; 0 is pure policy gradient.", _ANY, ge=0, le=10_000)
    protected: Annotated[Annotated[int, Field(ge=0)] | Auto, BeforeValidator(quantities.count)] = _population(
        AUTO, "N", "Members in a lineage that takes no migrants. auto: most, beside learners."
    )
    boltzmann_share: Share = _population(0.2, "X", "Share of Boltzmann members at the start.")
    elite_share: Share = _population(
        0.2, "X", "Share carried over unchanged; at least one member, unless 0.", _BRED
    )
    fitness_episodes: Whole = _population(
        1, "N", "Episodes averaged for a fitness.", _FUNCTION, ge=1, le=1000
    )
    founders: Literal["auto", "plain", "linear", "mixed"] = _population(
        AUTO, "KIND", "First members: plain, linear, or mixed (linear if protected). auto: by the actions."
    )
    evolution: Named = _population(
        "genetic",
        "SPEC",
        "genetic, plus, comma, nsga2, de, cma, cem, es, map-elites, or your own class.",
        _CODE | _SPEC | _FUNCTION,
    )
    selection: Named = _population(
        "tournament", "SPEC", "Selection operator, or my_ops.py:pick.", _CODE | _SPEC | _ANY
    )
    mutation: Named = _population(
        "ssne", "SPEC", "ssne, gaussian, proximal, or your own.", _CODE | _SPEC | _BRED
    )
    crossover: Named = _population("ssne", "SPEC", "ssne, distillation, or your own.", _CODE | _SPEC | _BRED)
    behaviour: Annotated[tuple[Named, ...], BeforeValidator(_texts)] = _population(
        (), "WHAT", "What members did: an info key, observation, observation[0,1] or my.py:f.", _CODE
    )
    mutation_rate: Share = _population(0.9, "X", "Chance that a child is mutated.", _BRED)
    crossover_rate: Share = _population(0.2, "X", "Chance that a child has two parents.", _ANY)
    migrants: Annotated[Annotated[int, Field(ge=0)] | Auto, BeforeValidator(quantities.count)] = _population(
        AUTO, "N", "Best learners copied in per migration. auto: 1, if there is room."
    )
    migration_period: Whole = _population(1, "N", "Generations between migrations.", ge=1)
    islands: Annotated[tuple[str, ...], BeforeValidator(_specs_or_none)] = _population(
        (AUTO,),
        "SPEC",
        "Further strategies that take no migrants; or none. auto: a linear es.",
        _CODE | _SPEC,
        max_length=16,
    )
    island_size: Whole = _population(16, "N", "Members of each island.", ge=2, le=10_000)
    network: Named = _population(
        AUTO,
        "SPEC",
        "plain, cnn, gru, lstm, fcn, or my.py:Net. auto: cnn for images.",
        _CODE | _SPEC | Trait.SUPERVISED,
    )
    hidden: Widths = _population((64, 64), "WIDTH", "Hidden layers of every built-in policy.", _DATA)

    learners: Annotated[tuple[Named, ...], BeforeValidator(_specs_or_none)] = _learners(
        (AUTO,),
        "SPEC",
        "Such as sac td3,gamma=0.997 my.py:Mine; or none. auto: by the spaces.",
        _CODE | _SPEC,
        max_length=256,
    )
    rollouts: Whole = _learners(
        3, "N", "Learner episodes per step; with adaptive shares, the fewest.", ge=1, le=10_000
    )
    allocator: Named = _learners(
        AUTO,
        "SPEC",
        "Among learners: progress, ucb, uniform, or your own class. auto: progress, or ucb if fixed.",
        _CODE | _SPEC,
    )
    split: str = _learners(
        "adaptive", "SPEC", "Shares the work by progress (adaptive), or as the papers do (fixed).", _SPEC
    )
    updates_per_frame: float = _learners(
        0.4, "X", "Summed over the learners. More on a slow simulator, fewer on a fast one.", ge=0, le=1000
    )
    frame_cost: float = _learners(
        0.1, "MS", "Milliseconds that a frame takes. Measured when the run starts.", _PROBED, gt=0
    )
    overlap: bool = _learners(True, "", "Take a step's updates while the next step plays.")
    kernel: Literal["auto", "compiled", "torch"] = _learners(
        AUTO,
        "KIND",
        "compiled: act and update in C where it can. torch: never. auto: compiled if it builds.",
        Trait.ADJUSTABLE,
    )
    warmup_frames: Whole = _learners(1000, "N", "Steps in replay before the first update.", ge=0)
    short_rollouts: Whole = _learners(
        0, "N", "Frames of shortened rollouts between whole ones. 3000 on a slow simulator.", ge=0
    )
    critic_network: Named = _learners(
        AUTO,
        "SPEC",
        "As --network. auto: plain for a vector without memory, else the policy's.",
        _CODE | _SPEC,
    )
    critic_hidden: Widths = _learners((64, 64), "WIDTH", "Hidden layers of the critics.", Trait.GAN)
    batch_size: Whole = _learners(128, "N", "Samples per update.", _DATA, ge=1, le=65_536)
    buffer_size: AutoCount = _learners(AUTO, "N", "Steps kept in replay. auto: 1M, or what 2 GB hold.")

    eval_every: Interval = _evaluation(
        AUTO, "N", "Frames between evaluations. auto: by their cost. growing: four per doubling.", _ANY
    )
    validation_episodes: Whole = _evaluation(
        40, "N", "Most episodes per candidate when choosing the champion.", _FUNCTION, ge=1, le=10_000
    )
    test_episodes: Whole = _evaluation(
        10,
        "N",
        "Episodes behind test_return. Fewer on a slow simulator.",
        _PROBED | _FUNCTION,
        ge=1,
        le=100_000,
    )
    brief_evaluations: bool = _evaluation(
        True, "", "Until the last, use fewer long episodes. Off if you set --eval-every or --test-episodes."
    )
    evaluation_share: Share = _evaluation(
        0.0, "X", "Most evaluation steps per frame; 0 is no bound. 0.18 on a slow simulator.", _PROBED
    )
    test_env: Named = _evaluation("", "ENV", "Test on this environment instead of the training one.", _CODE)
    test_env_kwargs: Keywords = _evaluation(
        {}, "JSON", "Keyword arguments for the test environment.", _KEYWORDS
    )
    transfer_env: Texts = _evaluation(
        (), "SPEC", "Also score on ENV[,keyword=value], in transfer.csv.", _CODE | _SPEC
    )

    workers: Annotated[Annotated[int, Field(ge=0, le=1024)] | Auto, BeforeValidator(quantities.count)] = (
        _machine(AUTO, "N", "Rollout processes; 0 plays in this one. auto: by the cores.", _FREE)
    )
    threads: Annotated[int, Field(ge=1, le=1024)] | Auto = _machine(
        AUTO, "N", "Learners that update at once. auto: by the cores.", _FREE
    )
    ray: str = _machine(
        "",
        "ADDRESS",
        "Join this Ray cluster, HOST:PORT or auto. --workers then counts its slots.",
        _TRANSIENT | _ANY,
    )
    ray_wait: Seconds = _machine(
        120.0, "TIME", "How long to wait for the cluster, or for a slot.", _TRANSIENT | _ANY
    )
    device: str = _machine(
        "cpu", "D", "Where the learners train: cpu, cuda, cuda:1.", Trait.ADJUSTABLE | _DATA
    )
    data_parallel: Whole = _machine(
        1,
        "N",
        "Processes that split each batch in torch. With --device cuda, each has a GPU.",
        Trait.ADJUSTABLE | Trait.SUPERVISED,
        ge=1,
        le=64,
    )
    acting_device: str = _machine(
        "cpu", "D", "Where a torch --network chooses its actions, tests aside.", Trait.ADJUSTABLE
    )
    episode_timeout: Seconds = _machine(600.0, "TIME", "Per episode, before a worker is replaced.", _FREE)
    checkpoint_every: AutoCount = _machine(
        AUTO, "N", "Frames between checkpoints. auto: about every 5 s.", _FREE | _ANY
    )
    keep_checkpoints: Whole = _machine(3, "N", "Checkpoints kept.", _FREE | _ANY, ge=1, le=1000)
    tensorboard: bool = _machine(False, "", "Mirror the logs for TensorBoard.", _FREE | _ANY)
    mlflow: bool = _machine(False, "", "Record the settings and the logs in MLflow.", _FREE | _ANY)
    wandb: bool = _machine(False, "", "Record the settings and the logs in Weights & Biases.", _FREE | _ANY)

    def __init__(self, /, **settings: Any) -> None:
        _check_subject(settings)
        preset = choose("preset", str(settings.get("preset", "default")), PRESETS)
        try:
            super().__init__(**(preset | settings))
        except ValidationError as error:
            raise InputError(explain(error, type(self), "setting")) from None

    @field_validator("*", mode="before")
    @classmethod
    def _plain(cls, value: Any, info: ValidationInfo) -> Any:
        name = str(info.field_name)
        if isinstance(value, np.generic | np.ndarray):
            value = value.tolist()
        if isinstance(value, bool) and cls.model_fields[name].annotation is not bool:
            raise ValueError("it is not an on/off setting")
        if name == "demonstrations" and hasattr(value, "act") and not callable(value):
            value = value.act  # a method, by which its object is found again
        if name in ("env", "test_env") and hasattr(value, "step") and not callable(value):
            raise ValueError("give an id, a class or a function that makes a new one, not an instance")
        value = os.fspath(value) if isinstance(value, os.PathLike) else value
        names_a_path = name in ("out", "init_policy") or role_of(name).traits & Trait.CODE
        if names_a_path and any(
            re.search(r"[\b\t\n\f\r]", each) for each in _texts(value) if isinstance(each, str)
        ):
            raise ValueError("a backslash has become a control character; write paths with forward slashes")
        if isinstance(value, str) and value in _spellings_of_none(name):
            return None
        if (
            name in ("network", "critic_network")
            and hasattr(value, "state_dict")
            and not isinstance(value, type)
        ):
            raise ValueError("give its class, or a function that makes a new one, not an instance")
        is_unset = isinstance(value, str | list) and value in ("None", ["None"])  # as sweep tools write it
        if is_unset and cls.model_fields[name].default in ("", (), {}):
            return cls.model_fields[name].default
        return os.path.expanduser(value) if name == "init_policy" and isinstance(value, str) else value

    def __repr_args__(self) -> list[tuple[str | None, Any]]:
        """What `print` and a notebook show, which has no secrets."""
        holders = settings_with(Trait.SPEC | Trait.KEYWORDS)
        return [(name, hidden(name, value) if name in holders else value) for name, value in self]

    def replace(self, **changes: Any) -> "Config":
        """A copy with these settings changed, checked again."""
        return Config(**{name: getattr(self, name) for name in self.model_fields_set} | changes)


def changes_for_constraints(stored: Config) -> dict[str, Any]:
    """A stored config spells out defaults that cannot check a limit: few validation episodes, or cut ones."""
    is_usual = stored.validation_episodes == Config.model_fields["validation_episodes"].default
    changes = {"validation_episodes": VALIDATION_EPISODES} if is_usual else {}
    return changes | ({"short_rollouts": 0} if stored.short_rollouts else {})


def applies(name: str, objective: Any) -> bool:
    """Whether a setting means anything to a run with this objective, which is empty for an environment."""
    if not objective or name not in Config.model_fields:
        return True
    return bool(role_of(name).traits & SUBJECTS[subject_of(objective)][0])


def _check_subject(settings: dict[str, Any]) -> None:
    objective = settings.get("objective")
    if not objective and ("env" not in settings or settings.get("objective_kwargs")):
        if "env" in settings:
            raise InputError("objective_kwargs needs an objective. For an environment, use env_kwargs.")
        raise InputError(
            f"The setting env is required: {Config.model_fields['env'].description} For a function, give "
            "objective in its place."
        )
    if objective and "env" in settings:
        raise InputError("A run has an env or an objective, not both. Leave one out.")
    if objective and (misplaced := settings.keys() & SPACE_OPTIONS):
        name = min(misplaced)
        raise InputError(f"{name} is the objective's option. Give objective_kwargs={{'{name}': ...}}.")
    if objective and settings.get("constraint") and subject_of(objective) not in ON_DATA:
        raise InputError("constraint is for an environment. Let a function return its violation instead.")
    if idle := [name for name in settings if not applies(name, objective)]:
        are, them = ("means", "it") if len(idle) == 1 else ("mean", "them")
        subject = SUBJECTS[subject_of(objective)][1]
        raise InputError(f"{', '.join(idle)} {are} nothing with {subject}. Leave {them} out.")


def _spellings_of_none(name: str) -> tuple[str, ...]:
    if Config.model_fields[name].default is not None:
        return ()
    return ("None",) if name == "out" else ("None", "none")


@functools.cache
def role_of(name: str) -> Role:
    return next(each for each in Config.model_fields[name].metadata if isinstance(each, Role))


def settings_with(traits: Trait) -> list[str]:
    """The settings that have any of these traits."""
    return list(_settings_with(traits))


@functools.cache  # a study asks some thirty times for each of its runs
def _settings_with(traits: Trait) -> tuple[str, ...]:
    return tuple(name for name in Config.model_fields if role_of(name).traits & traits)
