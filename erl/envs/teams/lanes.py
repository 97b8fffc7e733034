"""The agents of one parallel environment as `Lanes`: each possible agent has a lane."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from erl.envs.actions import ActionCodec
from erl.envs.results import number
from erl.envs.spaces import ObservationCodec
from erl.envs.teams.views import AgentViews
from erl.envs.tracking import NOT_A_NUMBER_REMEDY, InfoAccumulator, NotTrackable, TrackedInfo
from erl.envs.vector.lanes import LaneStep
from erl.errors import InputError


class TeamLanes:
    """A lane's episode lasts from when its agent appears until it leaves.

    `rewards` has the team's reward for each step: the sum of all that were paid, also to agents that did
    not act in it.
    """

    def __init__(
        self,
        views: AgentViews,
        observations: ObservationCodec,
        actions: ActionCodec,
        tracked: Sequence[TrackedInfo],
    ) -> None:
        self._views, self._codec, self._decode, self._tracked = views, observations, actions.each, tracked
        self._lane_of = {agent: lane for lane, agent in enumerate(views.possible_agents)}
        self.count = len(self._lane_of)
        self._info, self.rewards = InfoAccumulator(tracked), list[float]()

    @property
    def is_under_way(self) -> bool:
        return bool(self._views.acting)

    def reset(self, seeds: Sequence[int]) -> np.ndarray:
        """The rows of agents that have not appeared yet are zeros."""
        self._views.reset(seed=seeds[0])
        self._info, self.rewards = InfoAccumulator(self._tracked), []
        return self._acting_rows()

    def _acting_rows(self) -> np.ndarray:
        rows = np.zeros((self.count, self._codec.size), np.float32)
        for agent, observation in self._views.acting.items():
            self._codec.write(observation, rows, self._lane_of[agent])
        return rows

    def restart(self, idle: np.ndarray, seeds: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """The lanes of new agents. That is up to the environment, so no seed is used."""
        if len(self._views.acting) == self.count - len(idle):
            return idle[:0], np.zeros(0)
        lanes = np.intersect1d(idle, [self._lane_of[agent] for agent in self._views.acting])
        return lanes, self._acting_rows()[lanes]

    def step(self, actions: np.ndarray, is_playing: np.ndarray) -> LaneStep:
        views, decoded = self._views, self._decode(actions)
        acted = {agent: self._lane_of[agent] for agent in views.acting}
        observations, rewards, terminations, truncations, infos = views.step(
            {agent: decoded[lane] for agent, lane in acted.items()}
        )
        paid = {agent: number(reward, "An agent's reward") for agent, reward in rewards.items()}
        self.rewards.append(sum(paid.values()))
        if self._tracked:
            self._info.add(self._summed(infos))

        # Every agent is told the team's value.
        notes = {name: np.full(self.count, each[-1], np.float32) for name, each in self._info.notes.items()}
        terminated, truncated = np.zeros((2, self.count), bool)
        step = LaneStep(self._acting_rows(), np.zeros(self.count), terminated, truncated, notes)
        for agent, lane in acted.items():
            step.rewards[lane] = paid.get(agent, 0.0)
            if agent not in views.acting:
                # One that leaves without saying why is taken to have died.
                step.truncated[lane] = truncations.get(agent, False)
                step.terminated[lane] = terminations.get(agent, False) or not step.truncated[lane]
                try:
                    self._codec.write(observations[agent], step.observations, lane)
                except (InputError, KeyError):
                    step.observations[lane] = np.nan
        return step

    def _summed(self, infos: Mapping[Any, Any]) -> dict[str, Any]:
        """Each tracked entry, summed over the agents that have it, as the rewards are."""
        sums = {}
        for key in {each.key for each in self._tracked}:
            found = [info[key] for info in infos.values() if isinstance(info, Mapping) and key in info]
            try:
                values = [np.asarray(each, float) for each in found if each is not None]
                sums[key] = sum(values) if values else None
            except (TypeError, ValueError):
                raise NotTrackable(
                    f"Each agent's info[{key!r}] must be a number, not {found!r:.60}. {NOT_A_NUMBER_REMEDY}"
                ) from None
        return sums

    def observation(self, lane: int) -> Any:
        """With any stacked frames and added mask."""
        return self._views.acting[self._views.possible_agents[lane]]

    def tracked_info(self, lane: int) -> dict[str, float]:
        """That of the whole team."""
        return self._info.results()

    def close(self) -> None:
        self._views.close()
