"""Each learner's policy from when it did best in training."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

from erl.champion.racing import Candidate
from erl.hybrid.learners import Learners
from populations.networks.normaliser import Scaling


@dataclass
class Peaks:
    """A learner that balances often falls back from its best. Keeping that policy costs no episode.

    Only learners that average their policy have one, since a running score says little of a single update.
    """

    learners: Learners
    _peaks: dict[str, dict[str, Any]] = field(default_factory=dict)

    def update(self) -> None:
        for index, score in enumerate(self.learners.scores()):
            best = self._peaks.get(str(index), {}).get("score", -math.inf)
            if self.learners.has_average(index) and score > best:
                actor = self.learners.candidate(index).actor
                policy = {"weights": actor.weights, "scaling": vars(actor.scaling)}
                self._peaks[str(index)] = policy | {"score": score, "has_raced": False}

    def candidates(self, index: int, last: bool) -> list[Candidate]:
        """A peak enters the next race, and then only the last, since a brief race may be lost by chance."""
        present, peak = self.learners.candidate(index), self._peaks.get(str(index))
        if peak is None or peak["score"] == present.training_return or (peak["has_raced"] and not last):
            return []
        assert present.noisy
        actor = replace(present.noisy, weights=peak["weights"], scaling=Scaling(**peak["scaling"]))
        # Its own score is the highest of many, so partly luck. Without a race, it must not win by that.
        return [replace(present, name=f"{present.name} at its peak", actor=actor.greedy(), noisy=actor)]

    def note_race(self) -> None:
        self._peaks = {index: peak | {"has_raced": True} for index, peak in self._peaks.items()}

    def state(self) -> dict[str, Any]:
        return dict(self._peaks)

    def restore(self, state: dict[str, Any]) -> None:
        self._peaks = dict(state)
