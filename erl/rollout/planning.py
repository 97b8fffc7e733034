"""Episodes in which a tree search chooses the actions."""

from typing import Any

import numpy as np

from erl.envs.copies import constants_of, copied, copied_with_new_generators
from erl.envs.results import step_parts
from erl.envs.task import Task
from erl.errors import InputError
from erl.rollout.episode_buffer import LARGEST_REWARD, EpisodeBuffer, episode_error
from portfolio.search.tree import EpisodeSearch


class PlanningBatch:
    """Replaces an `ActorBatch` for the episodes of one actor.

    It is also the `Simulator` that the search steps.
    """

    def __init__(self, task: Task, buffers: list[EpisodeBuffer]) -> None:
        self._task, self._buffers, self._actor = task, buffers, buffers[0].job.actor
        self._searchers = [
            EpisodeSearch(np.random.default_rng([buffer.job.noise_seed, buffer.job.seed]))
            for buffer in buffers
        ]
        self._constants = [
            constants_of(buffer.env) | {id(each.rng): each.rng}
            for buffer, each in zip(buffers, self._searchers, strict=True)
        ]

    def act(self, observations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        outcomes, outputs = self._actor.planner.plan(self._actor, observations, self, self._searchers)
        for buffer, outcome in zip(self._buffers, outcomes, strict=True):
            buffer.note("policy", outcome.policy)
            buffer.note("value", outcome.value)
        return np.array([[each.choice] for each in outcomes]), outputs

    def keep(self, rows: list[int]) -> None:
        self._buffers = [self._buffers[row] for row in rows]
        self._searchers = [self._searchers[row] for row in rows]
        self._constants = [self._constants[row] for row in rows]

    def roots(self) -> list[Any]:
        """The copies get new random generators. With the episode's own, the search would see the future."""
        envs = [
            copied_with_new_generators(buffer.env, constants, episode_search.rng)
            for buffer, constants, episode_search in zip(
                self._buffers, self._constants, self._searchers, strict=True
            )
        ]
        return [*enumerate(envs)]

    def steps(self, moves: list[tuple[Any, int]]) -> tuple[list[Any], np.ndarray, list[float], list[bool]]:
        task, states, rewards, ends = self._task, list[Any](), [], []
        actions = task.actions.each(np.array([[choice] for _, choice in moves]))
        observations = np.zeros((len(moves), task.observations.size), np.float32)
        for place, (((row, before), _), action) in enumerate(zip(moves, actions, strict=True)):
            buffer = self._buffers[row]
            buffer.search_steps += 1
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
                    task, buffer.job, f"in the search before step {len(buffer.rewards) + 1}", error
                ) from error
            # A branch that has no usable reward ends there, and earns nothing.
            is_valid = abs(reward) < LARGEST_REWARD
            states.append(None if terminated or truncated or not is_valid else (row, env))
            rewards.append(reward if is_valid else 0.0)
            ends.append(bool(terminated) or not is_valid)
        return states, observations, rewards, ends
