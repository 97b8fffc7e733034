"""study.json: what each run folder was made from, so that changed settings never meet old results."""

import json
import math
import shutil
from pathlib import Path
from typing import Any

from erl import storage
from erl.errors import InputError
from erl.migrations import FORMAT_VERSION, migrated
from erl.runs.folder import CONFIG_FILE
from erl.settings.config import Config, settings_with
from erl.settings.stored import map_files, same_setting, stored_settings
from erl.settings.traits import Trait
from erl.studies.execution import Failed
from erl.studies.study import PlannedRun

LEDGER_FILE = "study.json"
ERROR_FILE = "error.txt"

_RESULTS = ("runs", "runs.csv", "summary.csv", "pairs.csv", "report.html", "figures", "tables", CONFIG_FILE)

Recipe = dict[str, dict[str, Any]]
"""All that decides a run's result but its seed: `settings`, and digests of `files` and `objects`.

`given` has the settings that the command named. The first release did not record it.
"""
Recipes = dict[tuple[str, str], Recipe]


def lasting_settings(settled: Config) -> dict[str, Any]:
    """The settings that decide a result. Files go by name, so that a project may move."""
    settings = stored_settings(map_files(settled, lambda path: Path(path.name)))
    if settled.init_policy:
        settings["init_policy"] = Path(settled.init_policy).name
    return _deciding(settings)


def _deciding(settings: dict[str, Any]) -> dict[str, Any]:
    left_out = {"seed", *settings_with(Trait.NEUTRAL | Trait.TRANSIENT)}
    return {name: value for name, value in settings.items() if name not in left_out}


def _checked(recipe: Recipe) -> Recipe:
    """Raises if a part is missing."""
    return recipe | {part: dict(recipe[part]) for part in ("settings", "files", "objects")}


class Ledger:
    def __init__(self, folder: Path) -> None:
        self._folder, self._path = folder, folder / LEDGER_FILE
        self._recipes = self._read()

    def _read(self) -> dict[str, Recipe]:
        if not self._path.exists():
            if taken := [name for name in _RESULTS if (self._folder / name).exists()]:
                raise InputError(
                    f"{self._folder} has {taken[0]} but no {LEDGER_FILE}, so it is not a study's folder. "
                    "Choose another --out."
                )
            return {}
        try:
            stored = json.loads(self._path.read_bytes())
            if (version := stored["format"]) <= FORMAT_VERSION:
                runs = migrated("study", stored, version)["runs"]
                return {folder: _checked(recipe) for folder, recipe in runs.items()}
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise InputError(
                f"{self._path} is damaged ({error!r}). Restore it, or choose another --out."
            ) from None
        raise InputError(
            f"{self._path} has the newer format version {version}, and this erl-engine reads up to "
            f"{FORMAT_VERSION}. Upgrade erl-engine."
        )

    def _write(self) -> None:
        text = json.dumps({"format": FORMAT_VERSION, "runs": self._recipes}, indent=1)
        storage.write_atomically(self._path, text.encode())

    def recipe_of(self, run: PlannedRun) -> Recipe | None:
        """What this run's variant was made from on its environment, with any seed."""
        variant = run.folder.rpartition("/")[0] + "/"
        stored = (name for name in self._recipes if name.startswith(variant))
        return next((self._recipes[name] for name in stored if (self._folder / name).exists()), None)

    def admit(self, runs: list[PlannedRun], recipes: Recipes, rerun_changed: bool) -> None:
        """Record what these runs are made from. Outdated ones are refused, or deleted if that is allowed.

        A failed run has no result to lose, so mending its cause needs no permission.
        """
        outdated = {}
        for run in runs:
            change = difference(self._recipes.get(run.folder), recipes[run.variant, run.env])
            if change and (self._folder / run.folder).exists():
                outdated[run.folder] = f"{run}: {change}"
        kept = [why for folder, why in outdated.items() if not (self._folder / folder / ERROR_FILE).exists()]
        if kept and not rerun_changed:
            raise InputError(
                f"{self._folder} holds runs that were made differently ({len(kept)} in all). {kept[0]}. "
                "Choose another --out, or add --rerun-changed to delete and redo those runs."
            )
        for folder in outdated:
            shutil.rmtree(self._folder / folder)
        self._recipes |= {run.folder: recipes[run.variant, run.env] for run in runs}
        self._write()
        for run in runs:
            (self._folder / run.folder / ERROR_FILE).unlink(missing_ok=True)
            if (
                not (self._folder / run.folder / CONFIG_FILE).exists()
                and (self._folder / run.folder).exists()
            ):
                shutil.rmtree(self._folder / run.folder)  # it broke before it could be resumed

    def record_failure(self, run: PlannedRun, failure: Failed) -> None:
        folder = self._folder / run.folder
        folder.mkdir(parents=True, exist_ok=True)
        (folder / ERROR_FILE).write_text(f"{failure.message}\n\n{failure.details}", "utf-8", errors="replace")

    def disown(self, run: PlannedRun) -> None:
        """Nobody knows what this run was made from, so no later command may use it."""
        del self._recipes[run.folder]
        self._write()


def extended(old: Recipe, new: Recipe) -> Recipe:
    """`old`, with the frames and the return to stop at that the command has raised: its runs can go on."""
    raised = {
        name: value
        for name, value in new["given"].items()
        if name in ("frames", "stop_at") and _as_limit(value) >= _as_limit(old["settings"][name])
    }
    return old | {part: old[part] | raised for part in ("settings", "given") if part in old}


def _as_limit(value: float | None) -> float:
    return math.inf if value is None else value


def difference(old: Recipe | None, new: Recipe) -> str:
    if old is None:
        return f"{LEDGER_FILE} has no record of it"
    old = extended(old, new)
    # What the command changed comes before any default that has changed.
    typed = [name for name in new["settings"] if old.get("given", {}).get(name) != new["given"].get(name)]
    for name in [*typed, *new["settings"]]:
        if not same_setting(name, before := old["settings"].get(name, ""), after := new["settings"][name]):
            return f"{name} was {before!r} and is now {after!r}"
    changed = {name for part in ("files", "objects") for name, _ in old[part].items() ^ new[part].items()}
    return f"the code or file behind its {' and '.join(sorted(changed))} has changed" if changed else ""
