"""A lone huge reward is clipped for training, and a task's own large rewards are not."""

import numpy as np
import pytest

from erl.hybrid.outliers import RewardOutliers
from erl.rollout.jobs import Episode, Job, Steps

DENSE = [-2.0] * 100


def seen(outliers, *episodes, terminated=False):
    """The episodes of one round, as training gets them."""
    results = [
        (Episode(sum(each), len(each), terminated, steps=Steps(None, None, np.array(each))), True)
        for each in episodes
    ]
    jobs = [Job("member 3", None, 17, 100)] * len(episodes)
    return [episode for episode, _ in outliers.clipped(jobs, results)]


@pytest.mark.parametrize("glitch", [-1e4, -1e6, 1e6, 1e30])
@pytest.mark.parametrize("others", [0, 3])
def test_a_glitch_counts_as_one_episode_even_in_the_first_round(caplog, glitch, others):
    first, *rest = seen(RewardOutliers(), [*DENSE[:4], glitch, *DENSE[5:]], *[DENSE] * others)
    assert first.steps.rewards[4] == np.sign(glitch) * 200 and first.total == np.sign(glitch) * 200 - 198
    assert all(each.total == -200 for each in rest)
    (notice,) = caplog.messages
    assert f"A reward of {glitch:g}, at step 5 of member 3 with seed 17" in notice


@pytest.mark.parametrize(
    ("usual", "odd", "terminated"),
    [
        ([-0.03] * 999, [-0.03] * 500 + [100.0], True),  # a goal among small costs
        ([0.0] * 50, [0.0] * 20 + [1e6] + [0.0] * 29, False),  # the first reward of a sparse task
        ([1.0] * 50, [1.0] * 10 + [-1000.0], True),  # a crash
        ([1e-6] * 50, [3.0] * 50, False),  # a policy that begins to move
    ],
)
def test_a_tasks_own_large_rewards_are_left_alone(caplog, usual, odd, terminated):
    outliers = RewardOutliers()
    seen(outliers, usual)
    assert seen(outliers, odd, terminated=terminated)[0].steps.rewards.tolist() == odd and not caplog.messages


def test_a_huge_reward_outweighs_its_episode_at_once_and_counts_in_full_when_it_recurs(caplog):
    outliers, paid = RewardOutliers(), []
    seen(outliers, DENSE)
    for _ in range(9):
        outliers, state = RewardOutliers(), outliers.state()
        outliers.restore(state)
        paid.append(seen(outliers, [*DENSE[1:], 1e6], terminated=True)[0].total)
    assert paid == [2] * 7 + [1e6 - 198] * 2 and len(caplog.messages) == 1
    assert seen(outliers, [*DENSE[1:], -1e12])[0].steps.rewards[-1] == -3e7


def test_a_glitch_shows_among_episodes_of_one_step():
    assert [each.total for each in seen(RewardOutliers(), [-1e9], [1.0], [2.0], terminated=True)] == [
        -60,
        1,
        2,
    ]
