"""Vector environments with the habits of real batched simulators."""

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space


class Walk(gymnasium.Env):
    """Random starts, lengths and noise. `trouble` names something that goes wrong in some episodes."""

    def __init__(self, observed="box", mask="", trouble=""):
        self._observed, self._mask, self._trouble = observed, mask, trouble
        self.action_space = spaces.Discrete(3, start=1) if mask else spaces.Box(-2, 3, (2,))
        box, steps = spaces.Box(-np.inf, np.inf, (3,)), spaces.Discrete(20)
        entries = {"place": box, "steps": steps}
        entries |= {"action_mask": spaces.MultiBinary(3)} if mask == "entry" else {}
        self.observation_space = {"box": box, "dict": spaces.Dict(entries), "state": steps}[observed]
        if mask == "method":
            self.action_masks = lambda: self._allowed

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._place, self._steps = self.np_random.normal(size=3), 0
        self._end, self._is_troubled = self.np_random.integers(1, 16), self.np_random.random() < 0.4
        if self._trouble == "reset" and self._is_troubled:
            self._place[0] = np.nan
        return self._observation(), self._info({"effort": 100.0})

    def step(self, action):
        assert self._steps < self._end and (not self._mask or self._allowed[action - 1])
        self._place += np.sum(action) * self.np_random.random(3)
        self._steps += 1
        reward, is_end = float(np.cos(self._place[0])), bool(self._steps == self._end)
        if self._is_troubled and self._trouble == "last" and is_end:
            self._place[1] = np.nan
        if self._is_troubled and self._steps == 3:
            reward = np.inf if self._trouble == "reward" else reward
            self._place[2] += np.nan if self._trouble == "observation" else 0
        terminated = is_end and bool(self._end % 2)
        info = {"effort": float(np.sum(action))} if self._steps % 3 else {}
        return self._observation(), reward, terminated, is_end and not terminated, self._info(info)

    def _observation(self):
        self._allowed = np.roll([1, 0, self._steps % 2], self.np_random.integers(3)).astype(np.int8)
        entries = {"place": self._place.astype(np.float32), "steps": self._steps}
        entries |= {"action_mask": self._allowed} if self._mask == "entry" else {}
        return {"box": entries["place"], "dict": entries, "state": self._steps}[self._observed]

    def _info(self, info):
        return info | ({"action_mask": self._allowed} if self._mask == "info" else {})


def walks(num_envs=4, mode="NextStep", **keywords):
    return gymnasium.vector.SyncVectorEnv([lambda: Walk(**keywords)] * num_envs, autoreset_mode=mode)


class Countdown(VectorEnv):
    """Lanes in arrays that it reuses. A lane observes its steps so far, its steps left and its last action.

    The reward is the action. It takes one seed, and ignores `reset_mask` unless `takes_mask`.
    """

    def __init__(self, num_envs=4, mode="NextStep", takes_mask=False, gives_last=True):
        self.num_envs, self._mode = num_envs, AutoresetMode(mode)
        self.metadata = {"autoreset_mode": self._mode}
        self._takes_mask, self._gives_last = takes_mask, gives_last
        self.single_observation_space, self.single_action_space = spaces.Box(-1, 99, (3,)), spaces.Box(-1, 1)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._state, self._ended = np.zeros((num_envs, 3), np.float32), np.zeros(num_envs, bool)
        self.calls = 0

    def _draw(self, count):
        return self.np_random.integers(2, 12, count)

    def _restart(self, lanes):
        self._state[lanes], self._ended[lanes] = 0, False
        self._state[lanes, 1] = self._draw(lanes.sum())

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._restart(options["reset_mask"] if options and self._takes_mask else np.ones(self.num_envs, bool))
        return self._state, {}

    def step(self, actions):
        self.calls += 1
        self._state += [1, -1, 0]
        self._state[:, 2], rewards, info = actions[:, 0], actions[:, 0].copy(), {}
        if self._mode is AutoresetMode.NEXT_STEP:
            rewards[self._ended] = 0
            self._restart(self._ended.copy())
        self._ended = self._state[:, 1] == 0
        terminated = self._ended & (self._state[:, 0] % 2 == 0)
        truncated = self._ended & ~terminated
        if self._mode is AutoresetMode.SAME_STEP:
            info = {"final_obs": self._state.copy()} if self._gives_last else {}
            self._restart(self._ended.copy())
        return self._state, rewards, terminated, truncated, info


class SeededWhenMade(Countdown):
    """As envpool is. Its generator is out of the engine's reach, and its spaces are those of one lane."""

    def __init__(self, num_envs=4, seed=42):
        super().__init__(num_envs)
        self.observation_space, self.action_space = self.single_observation_space, self.single_action_space
        self._draws = iter(np.random.default_rng(seed).integers(2, 12, 100_000).tolist())

    def _draw(self, count):
        return [next(self._draws) for _ in range(count)]


def never_repeating():
    return SeededWhenMade()
