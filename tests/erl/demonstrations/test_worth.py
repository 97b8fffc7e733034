import numpy as np
import pytest

from erl.demonstrations.episodes import Demonstration
from erl.demonstrations.worth import Worth, worth_of

UNTRAINED = [np.array([-1.0, -1, -1, -1]), np.array([-3.0, -3, -3, -3])]


@pytest.mark.parametrize(
    ("rewards", "terminated", "worth"),
    [
        ([-4, -4, -4, -4], False, Worth.WORSE),
        ([-9, -9, -9, 5], True, Worth.BETTER),  # a rare reward
        ([-1, -1, -1, -0.99], False, Worth.NO_BETTER),
        ([-1, -1], True, Worth.BETTER),  # a goal that is reached sooner
        ([-0.5] * 100, False, Worth.BETTER),  # a log that is longer than an episode
        ([-0.5] * 100, True, Worth.WORSE),
        (None, False, Worth.BETTER),
    ],
)
def test_demonstrations_are_compared_with_untrained_policies(rewards, terminated, worth):
    episode = Demonstration(np.zeros((1, 1)), np.zeros((1, 1)), rewards and np.array(rewards), terminated)
    assert worth_of([episode], UNTRAINED) is worth
