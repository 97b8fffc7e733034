"""Each learner's latest policy, saved beside the champions. The champion may be older, or no learner's."""

import time
from pathlib import Path

from erl import storage
from erl.hybrid.engine import Engine
from erl.policies.champion_files import latest_policy_file
from erl.policies.policy import policy_tree

_SECONDS_BETWEEN_SAVES = 5


class LearnerWriter:
    """It writes every few seconds, and when the session ends."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._next_save = engine, time.monotonic() + _SECONDS_BETWEEN_SAVES

    def save(self, folder: Path, is_last: bool) -> None:
        if not is_last and time.monotonic() < self._next_save:
            return
        engine = self._engine
        for learner in map(engine.learners.candidate, range(engine.learners.count)):
            file = latest_policy_file(folder, learner.name)
            file.parent.mkdir(exist_ok=True)
            policy = engine.evaluator.untested(learner.actor, learner.name, engine.budget.frames)
            storage.save(file, "policy", policy_tree(policy), synced=is_last)
        self._next_save = time.monotonic() + _SECONDS_BETWEEN_SAVES
