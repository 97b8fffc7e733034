"""A parallel environment whose agents each have their own action mask and stack of frames."""

import contextlib
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np
from pettingzoo.utils.wrappers import BaseParallelWrapper

from erl.envs.masks import MaskReader, mask_reader
from erl.envs.wrappers import Env, WrapperConfig, layers
from erl.errors import InputError

_RESET, _STEP = ("observations", "infos"), ("observations", "rewards", "terminations", "truncations", "infos")


class _Relay(gymnasium.Env[Any, Any]):
    """Returns whatever `result` is set to, so that the wrappers for one environment can serve an agent."""

    def __init__(self, env: Any) -> None:
        first = env.possible_agents[0]
        self.observation_space, self.action_space = env.observation_space(first), env.action_space(first)
        self.result: Any = None

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        return self.result

    def step(self, action: Any) -> Any:
        return self.result


class AgentViews(BaseParallelWrapper):
    """`acting` has the observation of each agent that must act next. The episode ends when it is empty.

    `view` is one agent's side as a Gymnasium environment, for reading its spaces.
    """

    def __init__(self, env: Any, config: WrapperConfig, load: Callable[[Any], Any]) -> None:
        super().__init__(env)
        self.mask_name = _mask_name(env, config.action_mask)
        self._config, self._load = replace(config, wrappers=(), action_mask=self.mask_name), load
        self.view = self._new_view()
        self._views: dict[Any, Env] = {}
        self._changes_observations = self.view is not self.view.unwrapped
        self._known = set(env.possible_agents)
        self.acting: dict[Any, Any] = {}

    def _new_view(self) -> Env:
        return self._config.applied(_Relay(self.env), self._load)

    def observation_space(self, agent: Any) -> Any:
        return self.view.observation_space

    def reset(self, seed: int | None = None, options: Any = None) -> Any:
        observations, infos = _checked("reset", self.env.reset(seed=seed, options=options), _RESET)
        self.acting = {}
        observations = self._seen(observations, infos, {}, {})
        if not self.acting:
            raise InputError("reset() must put the first agents in `agents`, and return their observations.")
        return observations, infos

    def step(self, actions: Any) -> Any:
        observations, rewards, terminations, truncations, infos = _checked(
            "step", self.env.step(actions), _STEP
        )
        observations = self._seen(observations, infos, terminations, truncations)
        return observations, rewards, terminations, truncations, infos

    def _seen(self, observations: Any, infos: Any, terminations: Any, truncations: Any) -> dict[Any, Any]:
        """The observations as the policy sees them. It also updates `acting`."""
        alive = [each for each in self.env.agents if not (terminations.get(each) or truncations.get(each))]
        for agent in alive:
            if agent not in self._known:
                raise InputError(f"The agent {agent!r} is in `agents`. Add it to possible_agents too.")
            if agent not in observations:
                raise InputError(
                    f"The agent {agent!r} has no observation. Return one, or take it out of `agents`."
                )
        seen = dict(observations)
        for agent in dict.fromkeys([*self.acting, *alive]) if self._changes_observations else ():
            if observations.get(agent) is None:
                continue
            view = self._views.get(agent) or self._views.setdefault(agent, self._new_view())
            relay: Any = view.unwrapped
            info = infos.get(agent) or {}
            if agent in self.acting:
                has_left, is_truncated = agent not in alive, bool(truncations.get(agent))
                relay.result = observations[agent], 0.0, has_left and not is_truncated, is_truncated, info
                seen[agent] = view.step(None)[0]
            else:
                relay.result = observations[agent], info
                seen[agent] = view.reset()[0]
        self.acting = {agent: seen[agent] for agent in alive}
        return seen

    def allowed(self, agent: Any, action: Any) -> Any:
        """The action or, if the agent's mask forbids that, the first that it allows."""
        view = self._views.get(agent, self.view)
        reader = next((each for each in layers(view) if isinstance(each, MaskReader)), None)
        if not reader or reader.allows(action):
            return action
        return reader.first_allowed().reshape(np.shape(action)).astype(reader.action_space.dtype)[()]


def _mask_name(env: Any, name: str) -> str:
    relay = _Relay(env)
    if name == "auto":
        with contextlib.suppress(Exception):  # the first episode reports it, with its traceback
            observations, infos = env.reset(seed=0)
            relay.result = observations[env.agents[0]], infos[env.agents[0]]
    reader = mask_reader(relay, name)
    return reader.name if reader else "none"


def _checked(method: str, result: Any, names: tuple[str, ...]) -> Any:
    is_whole = isinstance(result, tuple | list) and len(result) == len(names)
    if not (is_whole and all(isinstance(each, Mapping) for each in result)):
        raise InputError(
            f"{method}() must return ({', '.join(names)}), each a dict with the agents as its keys, "
            f"not {result!r:.80}."
        )
    return result
