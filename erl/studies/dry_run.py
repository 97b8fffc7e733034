"""Building each variant on each environment once, so that bad input stops a study before it starts."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from erl.envs.task import Task
from erl.errors import InputError
from erl.loop import Loop
from erl.plugins.user_code import chdir_back
from erl.probes.findings import Findings
from erl.probes.settings import probe_and_log
from erl.probes.worker_consistency import INCONSISTENT_WORKERS_WARNING
from erl.runs.loops import make_loop
from erl.settings.config import Config, applies, settings_with
from erl.settings.traits import Trait
from erl.studies.digests import data_digests, file_digests, object_digests
from erl.studies.execution import on_machine
from erl.studies.fingerprint import Fingerprints, RunFingerprint, deciding_settings
from erl.studies.study import PlannedRun

_log = logging.getLogger("erl")


class DryRun:
    """`needs_this_process` says that no other process would make the same runs."""

    def __init__(self) -> None:
        self._findings: dict[str, Findings] = {}
        self._thresholds: dict[str, set[float | None]] = {}
        self._compared: set[str] = set()
        self.needs_this_process = False

    def resolve(
        self, runs: list[PlannedRun], kept: Mapping[tuple[str, str], dict[str, Any]] = {}
    ) -> tuple[list[PlannedRun], Fingerprints]:
        """The runs, with the `kept` settings and those that the probes found, and their fingerprints."""
        fingerprints: Fingerprints = {}
        changes: dict[tuple[str, str], dict[str, Any]] = {}
        for run in runs:
            if (key := (run.variant, run.env)) not in fingerprints:
                try:
                    fingerprints[key], probed = self._build(run, run.config.replace(**kept.get(key, {})))
                except InputError as error:
                    raise InputError(f"Variant {run.variant!r} on {run.env}: {error}") from error
                changes[key] = kept.get(key, {}) | probed
        return [
            replace(run, config=run.config.replace(**own)) if (own := changes[run.variant, run.env]) else run
            for run in runs
        ], fingerprints

    def resolved(self, config: Config) -> Config:
        """The config with every default filled in."""
        with chdir_back():
            return self._loop(config).config

    def thresholds(self) -> dict[str, float]:
        """Gymnasium's reward threshold for each task that is played as registered."""
        agreed = {env: next(iter(values)) for env, values in self._thresholds.items() if len(values) == 1}
        return {env: value for env, value in agreed.items() if value is not None}

    def _build(self, run: PlannedRun, config: Config) -> tuple[RunFingerprint, dict[str, Any]]:
        objects = object_digests(config)
        with chdir_back():
            loop = self._loop(config)
            self._check_other_processes(run.env, loop)
        settings = deciding_settings(on_machine(loop.config, device=config.device))
        given = {name: value for name, value in deciding_settings(run.config).items() if name in run.given}
        self._thresholds.setdefault(run.env, set()).add(loop.threshold)
        fingerprint = RunFingerprint(settings, given, file_digests(config), objects, data_digests(config))
        probed = [name for name in settings_with(Trait.PROBED) if applies(name, config.objective)]
        return fingerprint, {name: getattr(loop.config, name) for name in probed}

    def _loop(self, config: Config) -> Loop:
        # On a cluster the device is a node's, and this machine need not have one.
        here = {"device": "cpu"} | ({"ray": ""} if config.objective else {})
        return make_loop(on_machine(config, **here) if config.ray else config, self._examine)

    def _examine(self, task: Task, timeout: float) -> Findings:
        if (key := f"{task.source!r}{task.step_cap}{task.play}{task.play_is_given}") not in self._findings:
            self._findings[key] = probe_and_log(task, timeout)
        return self._findings[key]

    def _check_other_processes(self, env: str, loop: Loop) -> None:
        self.needs_this_process |= loop.config.play in ("single", "plain")
        if not self.needs_this_process and env not in self._compared:
            self._compared.add(env)
            self.needs_this_process = not loop.is_portable()
            if self.needs_this_process:
                _log.warning(INCONSISTENT_WORKERS_WARNING)
