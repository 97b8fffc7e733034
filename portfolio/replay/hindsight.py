"""Hindsight relabelling (Andrychowicz et al. 2017), with goals from later in the same episode."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from portfolio.backend import Array
from portfolio.replay.rewards import AS_PAID, RewardView
from portfolio.replay.store import Replay

# Maps encoded achieved and desired goals, `[N, size]` each, to N values.
Judge = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Goals:
    """Where an observation holds its goals, and what reaching one is worth.

    Without `terminated`, a relabelled episode ends where and how the real one did.
    """

    achieved: slice
    desired: slice
    reward: Judge
    terminated: Judge | None = None
    reached_reward: float = 0.0


class Relabelled(NamedTuple):
    """New goals `[N, size]` on the buffer's device, and the n-step sums that hold under them."""

    goals: Array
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
    view: RewardView = AS_PAID,
) -> Relabelled:
    """Pretend that each of the N rows aimed for what its own step, or a later one, achieved."""
    xp, left = replay.xp, replay.steps_left.take(rows)
    ahead = np.arange(n_step)[:, None]
    visited = rows + np.vstack([rng.integers(left), np.minimum(ahead, left - 1)])
    next_observations = replay.steps[:, replay.observation_size + replay.action_size :]
    reached = next_observations[:, goals.achieved][xp.array(visited % replay.capacity)]
    on_host = xp.numpy(reached)
    pairs = on_host[1:].reshape(n_step * len(rows), -1), np.tile(on_host[0], (n_step, 1))

    if goals.terminated:
        terminal = goals.terminated(*pairs).reshape(n_step, -1)
    else:
        terminal = replay.terminal.take(rows) & (ahead == left - 1)
    counted = (ahead < left) & (terminal.cumsum(axis=0) == terminal)
    taken = counted.sum(axis=0)
    rewards = goals.reward(*pairs).reshape(n_step, -1) - view.shift
    discounts, ends = gamma**taken, (terminal & counted).any(axis=0)
    returns = view.returns((gamma**ahead * rewards * counted).sum(axis=0), discounts, ends)
    return Relabelled(reached[0], returns, discounts * ~ends, (rows + taken - 1) % replay.capacity)
