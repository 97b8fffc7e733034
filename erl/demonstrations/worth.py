"""How demonstrations compare with the episodes of untrained policies."""

from collections.abc import Callable, Sequence
from enum import Enum, auto

import numpy as np

from erl.demonstrations.episodes import Demonstration

# A gain of less than this share of the untrained policies' range may be noise.
_NOISE = 0.05


class Worth(Enum):
    WORSE = auto()
    NO_BETTER = auto()
    BETTER = auto()


def worth_of(episodes: Sequence[Demonstration], untrained: Sequence[np.ndarray]) -> Worth:
    """`untrained` has each episode's rewards. Without rewards to compare, the user's word counts.

    A file may hold only parts of episodes. So unless all end by themselves, rewards per step count too.
    """
    paid = [each.rewards for each in episodes if each.rewards is not None]
    if not (paid and untrained):
        return Worth.BETTER
    known = np.concatenate(untrained)
    if max(each.max() for each in paid) > known.max() + np.ptp(known):
        return Worth.BETTER  # they show a rare reward, whatever it cost them
    measures: list[Callable[[np.ndarray], float]]
    measures = [np.sum] if all(each.terminated for each in episodes) else [np.sum, np.mean]
    pairs = [([*map(measure, paid)], [*map(measure, untrained)]) for measure in measures]
    if all(np.mean(own) < np.mean(others) for own, others in pairs):
        return Worth.WORSE
    is_better = any(max(own) > max(others) + _NOISE * np.ptp(others) for own, others in pairs)
    return Worth.BETTER if is_better else Worth.NO_BETTER
