"""Hindsight relabelling (Andrychowicz et al. 2017), with goals from later in the same episode."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from portfolio.replay.rewards import RAW_REWARDS, RewardView
from portfolio.replay.store import Replay

# Maps encoded achieved and desired goals, `[N, size]` each, to N values.
GoalFunction = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Goals:
    """Where an observation holds its goals, and the functions that give a goal's reward and termination.

    Without `terminated`, a relabelled episode ends where and how the real one did.
    """

    achieved: slice
    desired: slice
    reward: GoalFunction
    terminated: GoalFunction | None = None
    reached_reward: float = 0.0


class Relabelled(NamedTuple):
    """New goals `[N, size]`, and the n-step returns for those goals."""

    goals: np.ndarray
    returns: np.ndarray
    discounts: np.ndarray
    last_rows: np.ndarray


def relabel(
    replay: Replay,
    goals: Goals,
    rows: np.ndarray,
    n_step: int,
    gamma: float,
    rng: np.random.Generator,
    view: RewardView = RAW_REWARDS,
) -> Relabelled:
    """Give each of the N rows a goal that its own step, or a later one in its episode, achieved."""
    left = replay.steps_left.take(rows)
    ahead = np.arange(n_step)[:, None]
    visited = rows + np.vstack([rng.integers(left), np.minimum(ahead, left - 1)])
    next_observations = replay.steps[:, replay.observation_size + replay.action_size :]
    reached = next_observations[:, goals.achieved][visited % replay.capacity]
    pairs = reached[1:].reshape(n_step * len(rows), -1), np.tile(reached[0], (n_step, 1))

    if goals.terminated:
        terminal = goals.terminated(*pairs).reshape(n_step, -1)
    else:
        terminal = replay.terminal.take(rows) & (ahead == left - 1)
    counted = (ahead < left) & (terminal.cumsum(axis=0) == terminal)
    taken = counted.sum(axis=0)
    rewards = goals.reward(*pairs).reshape(n_step, -1) - view.shift
    if view.column != "rewards":  # the penalty for a step's costs is the same whatever the goal
        steps = visited[1:] % replay.capacity
        rewards = rewards + getattr(replay, view.column)[steps] - replay.rewards[steps]
    discounts, ends = gamma**taken, (terminal & counted).any(axis=0)
    returns = view.returns((gamma**ahead * rewards * counted).sum(axis=0), discounts, ends)
    return Relabelled(reached[0], returns, discounts * ~ends, (rows + taken - 1) % replay.capacity)
