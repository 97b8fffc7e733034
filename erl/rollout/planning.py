"""Episodes whose actions a search chooses."""

from typing import Any

import numpy as np

from erl.envs.copies import constants_of, copied, copied_with_other_luck
from erl.envs.results import step_parts
from erl.envs.task import Task
from erl.errors import InputError
from erl.rollout.episode_buffer import LARGEST_REWARD, EpisodeBuffer, episode_error
from portfolio.search.tree import Searcher


class PlanningBatch:
    """In place of an `ActorBatch`, for plays of one actor. It is also the `World` of that actor's search."""

    def __init__(self, task: Task, plays: list[EpisodeBuffer]) -> None:
        self._task, self._plays, self._actor = task, plays, plays[0].job.actor
        self._searchers = [
            Searcher(np.random.default_rng([play.job.noise_seed, play.job.seed])) for play in plays
        ]
        self._constants = [
            constants_of(play.env) | {id(each.rng): each.rng}
            for play, each in zip(plays, self._searchers, strict=True)
        ]

    def act(self, observations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        outcomes, outputs = self._actor.planner.plan(self._actor, observations, self, self._searchers)
        for play, outcome in zip(self._plays, outcomes, strict=True):
            play.note("policy", outcome.policy)
            play.note("value", outcome.value)
        return np.array([[each.choice] for each in outcomes]), outputs

    def keep(self, rows: list[int]) -> None:
        self._plays, self._searchers = (
            [self._plays[row] for row in rows],
            [self._searchers[row] for row in rows],
        )
        self._constants = [self._constants[row] for row in rows]

    def roots(self) -> list[Any]:
        """With the episode's own generators, the copies would foresee its luck."""
        envs = [
            copied_with_other_luck(play.env, constants, searcher.rng)
            for play, constants, searcher in zip(self._plays, self._constants, self._searchers, strict=True)
        ]
        return [*enumerate(envs)]

    def steps(self, moves: list[tuple[Any, int]]) -> tuple[list[Any], np.ndarray, list[float], list[bool]]:
        task, states, rewards, ends = self._task, list[Any](), [], []
        actions = task.actions.each(np.array([[choice] for _, choice in moves]))
        observations = np.zeros((len(moves), task.observations.size), np.float32)
        for place, (((row, before), _), action) in enumerate(zip(moves, actions, strict=True)):
            play = self._plays[row]
            play.search_steps += 1
            try:
                env = copied(before, self._constants[row])
                observation, reward, terminated, truncated, _ = step_parts(env.step(action))
                try:
                    task.observations.write(observation, observations, place)
                except InputError:
                    if not (terminated or truncated):
                        raise
            except (Exception, SystemExit) as error:
                raise episode_error(
                    task, play.job, f"in the search before step {len(play.rewards) + 1}", error
                ) from error
            # A branch that has no usable reward ends there, and earns nothing.
            is_sound = abs(reward) < LARGEST_REWARD
            states.append(None if terminated or truncated or not is_sound else (row, env))
            rewards.append(reward if is_sound else 0.0)
            ends.append(bool(terminated) or not is_sound)
        return states, observations, rewards, ends
