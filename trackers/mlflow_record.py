"""A run's record in MLflow. MLflow's own environment variables say where it is kept."""

import json
import os
import re
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import filelock

from trackers.records import DEFAULT_PROJECT, Ending, RunDescription, Step

_IDENTIFIER_TAG = "erl.run"
_STATUS = {"finished": "FINISHED", "stopped": "KILLED", "failed": "FAILED"}
_LONGEST_NAME = 250


class MlflowRecord:
    """It uses a client of its own, which collects nothing and leaves the user's active run alone.

    `lock` keeps runs that start together from each setting up the database or the experiment.
    """

    def __init__(self, run: RunDescription, lock: Path) -> None:
        # MLflow reads this on import. Without it, a run that is kept in a local file would report its usage.
        os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
        import mlflow

        self._mlflow, self._run, self._lock = mlflow, run, lock
        self._address = mlflow.get_tracking_uri()
        self._client: Any = None
        self._id = ""
        self._last_steps: dict[str, int] = {}

    def send(self, steps: Sequence[Step]) -> None:
        if not self._id:
            self._open()  # here, and not on the training thread, since a server may take minutes to refuse
        now = round(1000 * time.time())
        metrics = [
            self._mlflow.entities.Metric(key, value, now, frames)
            for frames, numbers in steps
            for name, value in numbers.items()
            if frames > self._last_steps.get(key := _legal_name(name), -1)
        ]
        self._client.log_batch(self._id, metrics, synchronous=True)

    def end(self, ending: Ending) -> None:
        if self._id:
            self._client.set_terminated(self._id, _STATUS[ending])

    def _open(self) -> None:
        run, entities = self._run, self._mlflow.entities
        name = os.environ.get("MLFLOW_EXPERIMENT_NAME") or DEFAULT_PROJECT
        with filelock.FileLock(self._lock):
            client = self._client = self._mlflow.MlflowClient(self._address)
            existing = client.get_experiment_by_name(name)
            experiment = existing.experiment_id if existing else client.create_experiment(name)
        found = client.search_runs([experiment], f"tags.`{_IDENTIFIER_TAG}` = '{run.identifier}'")
        tags = {_IDENTIFIER_TAG: run.identifier}
        record = found[0] if found else client.create_run(experiment, tags=tags, run_name=run.name)
        self._id = record.info.run_id
        self._last_steps = {metric.key: metric.step for metric in record.data.to_proto().metrics}
        client.update_run(self._id, status="RUNNING")
        # A parameter can never change, so the settings that may are tags.
        new = {name: value for name, value in run.settings.items() if name not in record.data.params}
        client.log_batch(
            self._id,
            params=[entities.Param(name, _text(value)) for name, value in new.items()],
            tags=[entities.RunTag(name, _text(value)) for name, value in run.adjustable_settings.items()],
            synchronous=True,
        )


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _legal_name(name: str) -> str:
    """MLflow takes only names that could be relative paths."""
    parts = name[:_LONGEST_NAME].split("/")
    return "/".join(re.sub(r"[^\w.-]", "_", part).strip(".") or "_" for part in parts)
