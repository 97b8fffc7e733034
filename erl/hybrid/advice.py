"""Warnings, each given once, about what would otherwise spoil a run in silence."""

import logging
from collections import deque
from collections.abc import Iterator

import numpy as np

from erl.envs.tracking import TrackedInfo
from erl.hybrid.engine import Engine
from erl.hybrid.record import GenerationRecord
from erl.rollout.jobs import TEST, TRAIN
from populations.species import BOLTZMANN

_FEWEST_EPISODES = 5
_log = logging.getLogger("erl")


class Advice:
    def __init__(self, engine: Engine) -> None:
        self._engine, self._task, self._given = engine, engine.tasks[TRAIN], set[str]()
        self._noisy: deque[float] = deque(maxlen=40)

    def after(self, record: GenerationRecord) -> None:
        found = [*self._on_cap(record), *self._on_info(record)]
        found += self._on_chance(record)
        for topic, message in found:
            if topic not in self._given:
                self._given.add(topic)
                _log.warning("%s", message)

    def _on_cap(self, record: GenerationRecord) -> Iterator[tuple[str, str]]:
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

    def _on_chance(self, record: GenerationRecord) -> Iterator[tuple[str, str]]:
        """Where states look alike, random play may succeed while every greedy policy is stuck."""
        searches = self._engine.portfolio.searches if self._engine.portfolio else {}
        rollouts = [episodes for learner, episodes in record.rollouts.items() if learner not in searches]
        played = [each.total for episodes in rollouts for each in episodes if not each.fault]
        played += [
            each.total
            for scored in record.scored
            for member, episodes in zip(scored.members, scored.episodes, strict=False)
            for each in episodes
            if member.species == BOLTZMANN and not each.fault
        ]
        self._noisy += played
        if (
            len(self._noisy) < _FEWEST_EPISODES
            or self._engine.budget.left
            or not record.evaluation
            or TEST in self._engine.tasks
        ):
            return
        info, mean = record.evaluation.champion.info, np.mean(self._noisy)
        # The deviation of a few tests says little, so it is raised to that of the noisy episodes.
        noisy, tests = np.var(self._noisy), len(info["test_seeds"])
        tested = info["test_std"] ** 2 if tests >= _FEWEST_EPISODES else max(info["test_std"] ** 2, noisy)
        error = np.sqrt(noisy / len(self._noisy) + tested / tests)
        if mean - info["test_return"] > max(4 * error, 0.1 * abs(info["test_return"])):
            yield (
                "chance",
                (
                    f"Episodes with exploration noise average {mean:.4g}, and the saved policy, which is "
                    f"greedy, scores {info['test_return']:.4g}. The task may need random actions, or "
                    "memory: try --frame-stack, or predict(deterministic=False) with a sac learner."
                ),
            )
