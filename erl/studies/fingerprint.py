"""What decides a run's result apart from its seed, and whether a later command still asks for the same."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from erl.demonstrations.sources import path_of, with_path
from erl.settings.config import AUTO, Config, role_of, settings_with
from erl.settings.specs import parse_spec
from erl.settings.stored import listed, map_files, same_setting, stored_settings
from erl.settings.traits import Trait


@dataclass(frozen=True)
class RunFingerprint:
    """`settings` has every setting, resolved, and `given` those that the command named, as it named them.

    `files` and `objects` have digests of the user's code, by the setting that refers to it. `data` has
    those of the files that keywords name, by their names.
    """

    settings: dict[str, Any]
    given: dict[str, Any]
    files: dict[str, str]
    objects: dict[str, str]
    data: dict[str, str]

    def difference(self, new: "RunFingerprint") -> str:
        """Why a run that was made from this is no run of `new`. Empty if it is one."""
        changed = self._changed_settings(new)
        # A change that the user made explains more than the defaults that followed it.
        for name in sorted(changed, key=lambda name: not self._is_changed_by_command(name, new)):
            return f"{name} was {self.settings.get(name, '')!r} and is now {new.settings[name]!r}"
        for name in new.data.keys() & self.data.keys():
            if new.data[name] != self.data[name]:
                return f"the file {name} has changed"
        edited = [name for name, digest in new.files.items() if self.files.get(name) != digest]
        edited += [name for name, _ in self.objects.items() ^ new.objects.items()]
        return f"the code or file behind its {' and '.join(sorted({*edited}))} has changed" if edited else ""

    def settings_to_keep(self, new: "RunFingerprint") -> dict[str, Any]:
        """The stored values that the same command would not resolve to again. Empty for another command.

        Defaults depend on each other, so if one has to be kept, all are.
        """
        changed = self._changed_settings(new)
        if not changed or any(self._is_changed_by_command(name, new) for name in changed):
            return {}
        defaults = [name for name, value in new.settings.items() if not _is_the_users(name, value, new)]
        return {name: self.settings[name] for name in [*changed, *defaults] if name in self.settings}

    def _changed_settings(self, new: "RunFingerprint") -> list[str]:
        """A limit that the command raises is no change, since the runs can go on to it."""
        old = self._with_raised_limits(new).settings
        return [
            name for name, value in new.settings.items() if not same_setting(name, old.get(name, ""), value)
        ]

    def _with_raised_limits(self, new: "RunFingerprint") -> "RunFingerprint":
        raised = {
            name: value
            for name, value in new.given.items()
            if name in ("frames", "stop_at") and _as_limit(value) >= _as_limit(self.settings[name])
        }
        return replace(self, settings=self.settings | raised)

    def _is_changed_by_command(self, name: str, new: "RunFingerprint") -> bool:
        if name in self.given:
            return self.given[name] != new.given.get(name)
        return name in new.given and not _agrees(name, new.given[name], self.settings.get(name))


# By variant and environment.
Fingerprints = dict[tuple[str, str], RunFingerprint]


def deciding_settings(config: Config) -> dict[str, Any]:
    """The settings that decide a result. Files go by name, so that a project may move."""
    if path := path_of(config.demonstrations):
        config = with_path(config, path.name)
    settings = stored_settings(map_files(config, lambda path: Path(path.name)))
    if config.init_policy:
        settings["init_policy"] = Path(config.init_policy).name
    left_out = {"seed", *settings_with(Trait.NEUTRAL | Trait.TRANSIENT)}
    return {name: value for name, value in settings.items() if name not in left_out}


def _as_limit(value: float | None) -> float:
    return math.inf if value is None else value


def _is_the_users(name: str, value: Any, fingerprint: RunFingerprint) -> bool:
    """Whether the command gave it, or it names what the run is about or a file, which no default does."""
    is_given = fingerprint.given.get(name, AUTO) not in (AUTO, [AUTO])
    return is_given or name in ("env", "objective") or name in fingerprint.files or ":" in str(value)


def _agrees(name: str, given: Any, stored: Any) -> bool:
    """Whether what is given now only spells out a part of the stored value."""
    if given in (AUTO, [AUTO]):
        return True
    if not role_of(name).traits & Trait.SPEC or ":" in f"{given}{stored}":
        return False
    parts, wholes = ([parse_spec(text) for text in listed(each)] for each in (given, stored))
    return len(parts) == len(wholes) and all(
        part.name == whole.name and part.options.items() <= whole.options.items()
        for part, whole in zip(parts, wholes, strict=True)
    )
