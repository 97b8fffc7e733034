"""How episodes went, beyond their returns: how long they lasted, how they ended, and how they were paid."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from erl.loop import Row
from erl.rollout.jobs import Episode, by_agent

# Reading an episode's steps takes as long as playing a short one in C, so only a sample is read.
_MOST_READ = 16


def training_statistics(episodes: Sequence[Episode], is_continuous: bool) -> Row:
    """The columns of progress.csv that describe these training episodes. Faulty ones are left out."""
    if not (sound := [each for each in episodes if not each.fault]):
        return {}
    ended = [each for each in sound if each.terminated]
    row: Row = {
        "train_return": sum(each.total for each in sound) / len(sound),
        "train_length": sum(each.length for each in sound) / len(sound),
        "terminated_share": len(ended) / len(sound),
    }
    if last_rewards := [float(each.steps.rewards[-1]) for each in _sample(ended) if each.steps]:
        row["final_reward"] = sum(last_rewards) / len(last_rewards)
    if not (read := [(each.steps, each.terminated) for each in _sample(sound) if each.steps]):
        return row
    rewards = np.concatenate(
        [steps.rewards[:-1] if has_ended else steps.rewards for steps, has_ended in read]
    )
    if len(rewards):
        row["step_reward"] = float(rewards.sum()) / len(rewards)
        row["highest_step_reward"] = float(rewards.max())
    if is_continuous:
        actions = np.concatenate([steps.actions for steps, _ in read])
        starts = [0, *accumulate(len(steps.actions) for steps, _ in read[:-1])]
        row["action_bias"] = float(np.abs(np.add.reduceat(actions, starts)).sum()) / actions.size
    return row


def _sample(episodes: list[Episode]) -> list[Episode]:
    return by_agent(episodes[:: len(episodes) // (_MOST_READ + 1) + 1])
