"""What is tuned, and the settings that a trial's values stand for.

A name is that of a setting, as batch_size, or of a SPEC's option, as mutation.strength. learners.gamma is the
option of every learner that has it, and sac.gamma that of one algorithm.
"""

from collections.abc import Callable, Mapping
from typing import Any

from erl.data.options import DataOptions
from erl.errors import InputError, suggestion
from erl.settings.config import AUTO, Config, applies, role_of
from erl.settings.specs import Spec, parse_spec
from erl.settings.stored import listed
from erl.settings.subjects import ON_DATA, subject_of
from erl.settings.traits import Trait
from erl.studies.tuning.built_in import rules_for
from erl.studies.tuning.ranges import Range, named_ranges, read_range, shown

Settings = dict[str, Any]

# The other settings outside these groups say what the task is, or how it is scored or run.
_TUNABLE_GROUPS = ("population", "learners")
_ALSO_TUNABLE = ("preset", "frame_stack", "reward_scale", "normalize_observations")
_OPTIONS_OF_THE_DATA = (*DataOptions.model_fields, "target", "task", "modes")


class Space:
    """`resolve` gives the config, with every default filled in, of a run with some settings changed.

    `given` are the user's settings, which the built-in ranges avoid. `typed` are those of them that no range
    may touch: all but those from a file.
    """

    def __init__(
        self, given: Settings, typed: Settings, own_ranges: Any, resolve: Callable[[Settings], Config]
    ) -> None:
        self._resolve, self._default = resolve, resolve({})
        self._given = Config(**given)
        self._given_names = {name for name in given if listed(getattr(self._given, name)) != [AUTO]}
        typed_names = self._given_names & typed.keys()
        self.own = self._read(dict(named_ranges(own_ranges)), typed_names)
        # A run's own config.toml spells out every setting. Its values are then the default to beat.
        self.ranges = self.own or self._built_in(self._given_names) or self._built_in(typed_names)
        if not self.ranges:
            raise InputError(
                "There is nothing to tune, since your settings fix all that would be searched. Leave some "
                "out, or name what to search, as in --range population 10..100."
            )
        self._base = self._base_settings()
        for name, values in self.own.items():
            for value in values.samples:
                try:
                    self.check({name: value})
                except InputError as error:
                    raise InputError(f"The range of {name} includes {shown(value)}. {error}") from None

    def settings_for(self, values: Mapping[str, Any]) -> Settings:
        """What a trial adds to the user's settings."""
        settings = dict(self._base)
        for name, value in values.items():
            setting, option = self._parts(name)
            if not option:
                settings[setting] = value
                continue
            specs, chosen = listed(settings[setting]), self._specs_with(name)
            specs = [_with(each, option, value) if at in chosen else each for at, each in enumerate(specs)]
            settings[setting] = specs if isinstance(getattr(self._default, setting), tuple) else specs[0]
        return settings

    def check(self, values: Mapping[str, Any]) -> None:
        self._resolve(self.settings_for(values))

    def defaults_of(self, name: str) -> list[Any]:
        """One value, or one for each learner. None where an option's default is not known."""
        setting, option = self._parts(name)
        default = getattr(self._default, setting)
        if not option:
            return [default]
        return [parse_spec(listed(default)[at]).options.get(option) for at in self._specs_with(name)]

    def _parts(self, name: str) -> tuple[str, str]:
        setting, _, option = name.partition(".")
        return ("learners" if option and setting in self._algorithms() else setting), option

    def _algorithms(self) -> list[str]:
        specs = self._default.learners if self._default.env else ()
        return [parse_spec(each).name for each in specs if isinstance(each, str)]

    def _specs_with(self, name: str) -> list[int]:
        """The places, among its setting's SPECs, of those that an option goes to."""
        (setting, option), prefix = self._parts(name), name.partition(".")[0]
        texts = enumerate(listed(getattr(self._default, setting)))
        specs = {at: parse_spec(each) for at, each in texts if each and isinstance(each, str)}
        if setting != "learners":
            return list(specs)
        return [
            at
            for at, spec in specs.items()
            # The options of the user's own learner are not spelt out.
            if prefix in ("learners", spec.name) and (option in spec.options or ":" in spec.name)
        ]

    def _is_fixed(self, name: str, settings: set[str]) -> bool:
        setting, option = self._parts(name)
        if setting not in settings or not option:
            return setting in settings
        specs = listed(getattr(self._given, setting))
        return any(option in parse_spec(specs[at]).options for at in self._specs_with(name))

    def _built_in(self, fixed: set[str]) -> dict[str, Range]:
        ranges: dict[str, Range] = {}
        for name, rule in rules_for(self._default).items():
            defaults = [each for each in self.defaults_of(name) if type(each) in (int, float)]
            if defaults and not self._is_fixed(name, fixed) and (interval := rule(defaults)):
                ranges[name] = interval
        return ranges

    def _read(self, texts: Mapping[str, Any], fixed: set[str]) -> dict[str, Range]:
        for name in texts:
            self._require_tunable(name)
            setting, option = self._parts(name)
            if option and setting in texts:
                raise InputError(f"Both {setting} and {name} have a range. Keep one of them.")
            if self._is_fixed(name, fixed):
                raise InputError(f"{name} has both a value and a range. Leave one of them out.")
        return {name: read_range(name, text, self.defaults_of(name)[0]) for name, text in texts.items()}

    def _require_tunable(self, name: str) -> None:
        setting, option = self._parts(name)
        objective = self._default.objective
        if setting not in Config.model_fields or not applies(setting, objective):
            names = self._known_names()
            owned = [each for each in names if each.endswith(f".{name}")]
            hint = f" Did you mean {owned[0]}?" if owned else suggestion(name, names)
            raise InputError(f"This run has no setting {name} to tune.{hint}")
        is_training_option = (
            setting == "objective"
            and subject_of(objective) in ON_DATA
            and option not in ("", *_OPTIONS_OF_THE_DATA)
        )
        if not (_is_tunable(setting) or is_training_option):
            raise InputError(
                f"{name} cannot be tuned, since trials are comparable only if it is the same for all. "
                "Give it one value."
            )
        if option and not (role_of(setting).traits & Trait.SPEC and self._specs_with(name)):
            raise InputError(f"This run has no option {name} to tune.{suggestion(name, self._known_names())}")

    def _known_names(self) -> list[str]:
        objective, names = self._default.objective, []
        for setting in filter(lambda name: applies(name, objective), Config.model_fields):
            if _is_tunable(setting) or (setting == "objective" and subject_of(objective) in ON_DATA):
                values = (
                    listed(getattr(self._default, setting)) if role_of(setting).traits & Trait.SPEC else []
                )
                specs = [parse_spec(each) for each in values if isinstance(each, str)]
                names += [setting, *(f"{setting}.{option}" for spec in specs for option in spec.options)]
        return names

    def _base_settings(self) -> Settings:
        """The SPECs whose options are tuned, and the defaults that merely giving those SPECs would change."""
        owners = dict.fromkeys(setting for setting, option in map(self._parts, self.ranges) if option)
        base = {
            name: getattr(self._given if name in self._given_names else self._default, name)
            for name in owners
        }
        while base and (
            changed := {
                name: getattr(self._default, name)
                for name, value in self._resolve(base)
                if name not in base and value != getattr(self._default, name)
            }
        ):
            base |= changed
        return base


def _is_tunable(setting: str) -> bool:
    return role_of(setting).group in _TUNABLE_GROUPS or setting in _ALSO_TUNABLE


def _with(text: str, option: str, value: Any) -> str:
    spec = parse_spec(text)
    options = spec.options | {option: value}
    # The actor's rate follows the critic's by default, but a resolved SPEC spells both out.
    if option == "learning_rate" and options.get("actor_learning_rate", 0) == spec.options.get(option):
        options["actor_learning_rate"] = value
    return str(Spec(spec.name, options))
