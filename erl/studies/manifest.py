"""study.json: what each run folder was made from, so that changed settings never meet old results."""

import json
import shutil
from pathlib import Path
from typing import Any

from erl import storage
from erl.errors import InputError
from erl.migrations import FORMAT_VERSION, migrated
from erl.runs.folder import CONFIG_FILE
from erl.studies.execution import Failed
from erl.studies.fingerprint import Fingerprints, RunFingerprint
from erl.studies.study import PlannedRun

MANIFEST_FILE = "study.json"
ERROR_FILE = "error.txt"

_RESULTS = ("runs", "runs.csv", "summary.csv", "pairs.csv", "report.html", "figures", "tables", CONFIG_FILE)


class RunsChanged(InputError):
    def __init__(self, cause: str) -> None:
        self.cause = cause
        super().__init__(
            f"{cause} Choose another --out, or add --rerun-changed to delete and redo those runs."
        )


class Manifest:
    def __init__(self, folder: Path) -> None:
        self._folder, self._path = folder, folder / MANIFEST_FILE
        self._fingerprints = self._read()

    def _read(self) -> dict[str, RunFingerprint]:
        if not self._path.exists():
            if taken := [name for name in _RESULTS if (self._folder / name).exists()]:
                raise InputError(
                    f"{self._folder} has {taken[0]} but no {MANIFEST_FILE}, so it is not a study's folder. "
                    "Choose another --out."
                )
            return {}
        try:
            stored = json.loads(self._path.read_bytes())
            if (version := stored["format"]) <= FORMAT_VERSION:
                runs = migrated("study", stored, version)["runs"]
                return {folder: RunFingerprint(**parts) for folder, parts in runs.items()}
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise InputError(
                f"{self._path} is damaged ({error!r}). Restore it, or choose another --out."
            ) from None
        raise InputError(
            f"{self._path} has the newer format version {version}, and this erl-engine reads up to "
            f"{FORMAT_VERSION}. Upgrade erl-engine."
        )

    def _write(self) -> None:
        runs = {folder: vars(fingerprint) for folder, fingerprint in self._fingerprints.items()}
        text = json.dumps({"format": FORMAT_VERSION, "runs": runs}, indent=1)
        storage.write_atomically(self._path, text.encode())

    def _stored(self, runs: list[PlannedRun]) -> dict[tuple[str, str], RunFingerprint | None]:
        """What each variant was made from on each environment, with any seed."""
        by_folder: dict[str, RunFingerprint] = {}
        for name, fingerprint in self._fingerprints.items():
            if (variant := name.rpartition("/")[0]) not in by_folder and (self._folder / name).exists():
                by_folder[variant] = fingerprint
        return {(run.variant, run.env): by_folder.get(run.folder.rpartition("/")[0]) for run in runs}

    def settings_to_keep(
        self, runs: list[PlannedRun], fingerprints: Fingerprints
    ) -> dict[tuple[str, str], dict[str, Any]]:
        """The stored settings that further runs need if they are to be comparable with those on the disk.

        A new or changed variant takes them from another on its environment, wherever the two agree today.
        """
        stored = self._stored(runs)
        own = {key: old.settings_to_keep(fingerprints[key]) for key, old in stored.items() if old}
        kept = {key: settings for key, settings in own.items() if settings}
        for key, old in stored.items():
            if own.get(key) or (old and not old.difference(fingerprints[key])):
                continue
            for other in (each for each in own if each[1] == key[1]):
                mine, theirs = fingerprints[key].settings, fingerprints[other].settings
                shared = {name: value for name, value in own[other].items() if mine[name] == theirs[name]}
                kept[key] = shared | kept.get(key, {})
        return {key: settings for key, settings in kept.items() if settings}

    def admit(self, runs: list[PlannedRun], fingerprints: Fingerprints, rerun_changed: bool) -> None:
        """Record what these runs are made from. Outdated ones are refused, or deleted if that is allowed.

        A failed run has no result to lose, so fixing its cause needs no permission.
        """
        outdated = {}
        for run in runs:
            old, new = self._fingerprints.get(run.folder), fingerprints[run.variant, run.env]
            change = old.difference(new) if old else f"{MANIFEST_FILE} has no record of it"
            if change and (self._folder / run.folder).exists():
                outdated[run.folder] = f"{run}: {change}"
        kept = [why for folder, why in outdated.items() if not (self._folder / folder / ERROR_FILE).exists()]
        if kept and not rerun_changed:
            raise RunsChanged(
                f"{self._folder} holds runs that were made differently ({len(kept)} in all). {kept[0]}."
            )
        for name in outdated:
            shutil.rmtree(self._folder / name)
        self._fingerprints |= {run.folder: fingerprints[run.variant, run.env] for run in runs}
        self._write()
        for folder in (self._folder / run.folder for run in runs):
            (folder / ERROR_FILE).unlink(missing_ok=True)
            if folder.exists() and not (folder / CONFIG_FILE).exists():
                shutil.rmtree(folder)  # it broke before it could be resumed

    def note_data(self, digests: dict[str, str]) -> list[str]:
        """Files that change while the runs go on may be written by them, so they outdate nothing.

        Returns their names.
        """
        changed = set()
        for fingerprint in self._fingerprints.values() if digests else ():
            for name in digests.keys() & fingerprint.data.keys():
                if fingerprint.data[name] != digests[name]:
                    del fingerprint.data[name]
                    changed.add(name)
        if changed:
            self._write()
        return sorted(changed)

    def record_failure(self, run: PlannedRun, failure: Failed) -> None:
        folder = self._folder / run.folder
        folder.mkdir(parents=True, exist_ok=True)
        (folder / ERROR_FILE).write_text(f"{failure.message}\n\n{failure.details}", "utf-8", errors="replace")

    def forget(self, run: PlannedRun) -> None:
        """Nobody knows what this run was made from, so no later command may use it."""
        del self._fingerprints[run.folder]
        self._write()
