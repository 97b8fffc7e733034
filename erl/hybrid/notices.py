"""Warnings, each given once, about settings that do not do what the user may expect of them."""

import logging
from collections.abc import Iterator

from erl.envs.tracking import TrackedInfo
from erl.hybrid.engine import Engine
from erl.hybrid.record import GenerationRecord
from erl.rollout.jobs import TRAIN

_log = logging.getLogger("erl")


class Notices:
    def __init__(self, engine: Engine) -> None:
        self._engine, self._task, self._given = engine, engine.tasks[TRAIN], set[str]()

    def after(self, record: GenerationRecord) -> None:
        for topic, message in (*self._on_cap(), *self._on_info(record)):
            if topic not in self._given:
                self._given.add(topic)
                _log.warning("%s", message)

    def _on_cap(self) -> Iterator[tuple[str, str]]:
        if (cap := self._engine.cap).is_endless:
            endless = f"{self._task.source.name} has no time limit, and an episode of it did not end"
            yield (
                "cap",
                f"{endless}, so episodes are cut at {cap.steps} steps. --max-episode-steps changes that.",
            )

    def _on_info(self, record: GenerationRecord) -> Iterator[tuple[str, str]]:
        """Only a warning, since an entry may come with an event that early policies never reach."""
        if record.generation > 1:
            return
        seen = {key for episode in record.episodes for key in episode.info}
        if record.evaluation:
            seen.update(record.evaluation.champion.info["test_info"])
        for each in map(TrackedInfo.parse, self._engine.config.track_info):
            if each.name not in seen:
                absent = f"No episode so far has had {each.key!r} in its info"
                yield each.name, f"{absent}, so the column info_{each.name} is empty. Is the name right?"
