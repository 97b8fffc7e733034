"""How training episodes are compared."""

from collections.abc import Sequence

import numpy as np

from erl.rollout.jobs import Episode


class Scoring:
    """By their returns alone. Under constraints, a subclass also weighs how far they break those."""

    def note(self, episodes: Sequence[Episode]) -> None:
        """Called with every training episode, before it is scored."""

    def end_generation(self) -> None:
        """Raises an error if the episodes so far lack something that the scores need."""

    def scores(self, episodes: Sequence[Episode]) -> np.ndarray:
        return np.array([each.total for each in episodes])

    def score_of_members(self, mean_return: float, played: Sequence[Sequence[Episode]]) -> float:
        """One score for several members together. `played` has the episodes of each."""
        return mean_return

    def violations(self, fitness: np.ndarray, played: Sequence[Sequence[Episode]]) -> np.ndarray | None:
        """For each member, or None if there is nothing to violate."""
        return None

    def feasible(self, episodes: list[Episode]) -> list[Episode]:
        return episodes

    def costs(self, episode: Episode) -> np.ndarray | None:
        """What replay stores for each step beside its reward."""
        return None
