"""Scores any policy on fixed episodes, with code that shares nothing with the engine."""

from collections.abc import Callable
from typing import Any

import gymnasium

FIRST_SEED = 900_000
# Defaults are tuned on the seeds 0 to 9, never on these or on the suite's.
REPORT_SEEDS = (101, 102, 103)


def score(task: str, act: Callable[[Any], Any], episodes: int) -> float:
    """Mean return of `act` on the same episodes for every arm."""
    return play(task, act, episodes)[0]


def play(task: str, act: Callable[[Any], Any], episodes: int) -> tuple[float, float]:
    """That mean, and the share of the episodes that terminated."""
    total, ended = 0.0, 0
    with gymnasium.make(task) as env:
        for episode in range(episodes):
            observation, _ = env.reset(seed=FIRST_SEED + episode)
            done = False
            while not done:
                observation, reward, terminated, truncated, _ = env.step(act(observation))
                total += float(reward)
                done = terminated or truncated
            ended += bool(terminated)
    return total / episodes, ended / episodes
