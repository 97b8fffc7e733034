"""A parallel environment as an ordinary one, so that it is made, reset, probed and filmed like any other."""

import copy
from typing import Any

import gymnasium

from erl.envs.results import number
from erl.envs.teams.views import AgentViews


class Team(gymnasium.Env[Any, Any]):
    """It observes the first agent that is acting. Its `step`, for the probes, gives all the same action.

    Training and tests step `views` instead, with an action for each agent.
    """

    def __init__(self, views: AgentViews) -> None:
        self.views, self.metadata = views, dict(getattr(views.unwrapped, "metadata", {}))
        self.observation_space, self.action_space = views.view.observation_space, views.view.action_space
        # The probes look through an environment's attributes for its random generators and its counters.
        self.core = views.unwrapped

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        observations, infos = self.views.reset(seed=seed, options=options)
        first = next(iter(self.views.acting))
        return observations[first], infos.get(first) or {}

    def step(self, action: Any) -> Any:
        views, acted = self.views, list(self.views.acting)
        observations, rewards, _, truncations, infos = views.step(
            {agent: views.allowed(agent, copy.copy(action)) for agent in acted}
        )
        first = next(iter(views.acting), acted[0])
        reward = sum(number(each, "An agent's reward") for each in rewards.values())
        is_truncated = not views.acting and any(truncations.get(agent) for agent in acted)
        is_terminated = not (views.acting or is_truncated)
        return observations.get(first), reward, is_terminated, is_truncated, infos.get(first) or {}

    def render(self) -> Any:
        return self.views.render()

    def close(self) -> None:
        self.views.close()
