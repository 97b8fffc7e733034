"""Small PettingZoo environments."""

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv
from pettingzoo.utils.conversions import parallel_to_aec


class Shifts(ParallelEnv):
    """Agents come and go by a timetable. Each sees the time, its number and a draw, and earns its action.

    `a` works from the start until it dies, and later again. `b` joins late and leaves without a word. `c` is
    there until the time limit.
    """

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012
    SHIFTS = (("a", 0, 3), ("a", 5, 8), ("b", 2, 4), ("c", 0, 8))

    def __init__(self, mask="", continuous=False, bonus=0.0, bad=None, render_mode=None):
        self.possible_agents, self.render_mode = ["a", "b", "c"], render_mode
        self.mask, self.continuous, self.bonus, self.bad = mask, continuous, bonus, bad

    def observation_space(self, agent):
        box = spaces.Box(-10, 10, (3,))
        if self.mask == "entry":
            return spaces.Dict([("observation", box), ("action_mask", spaces.MultiBinary(3))])
        return box

    def action_space(self, agent):
        return spaces.Box(0, 2, (1,)) if self.continuous else spaces.Discrete(3)

    def allowed(self, agent):
        return np.array([(self.time + "abc".index(agent) + choice) % 3 > 0 for choice in range(3)], np.int8)

    def observed(self, agents):
        seen = {each: np.float32([self.time, "abc".index(each), self.rng.random()]) for each in agents}
        if self.mask == "entry":
            seen = {each: {"observation": seen[each], "action_mask": self.allowed(each)} for each in agents}
        masks = {each: {"action_mask": self.allowed(each)} if self.mask == "info" else {} for each in agents}
        return seen, {each: masks[each] | {"cost": 0.5} for each in agents}

    def reset(self, seed=None, options=None):
        self.rng, self.time, self.agents, self.earned = np.random.default_rng(seed), 0, ["a", "c"], 0
        return self.observed(self.agents)

    def step(self, actions):
        assert sorted(actions) == self.agents
        assert not self.mask or all(self.allowed(each)[action] for each, action in actions.items())
        self.time += 1
        self.agents = sorted(name for name, start, end in self.SHIFTS if start <= self.time < end)
        rewards = dict.fromkeys(self.agents, self.bonus)
        rewards |= {each: float(np.sum(action)) for each, action in actions.items()}
        self.earned += sum(rewards.values())
        seen, infos = self.observed(sorted({*self.agents, *actions.keys() - {"b"}}))
        ends = [{"a": self.time == 3}, dict.fromkeys(actions, self.time == 8)]
        if self.time == 2 and self.bad:
            self.bad(self, seen, rewards)
        return seen, rewards, *ends, infos

    def render(self):
        return np.full((8, 8, 3), 10 * self.time + self.earned, np.uint8)


class Uneven(Shifts):
    def action_space(self, agent):
        return spaces.Discrete(3 + (agent == "b"))


class Duel(Shifts):
    def step(self, actions):
        seen, _, *rest = super().step(actions)
        return seen, {"a": 1.0, "c": -1.0}, *rest


def in_turns():
    env = parallel_to_aec(Shifts())
    env.metadata["is_parallelizable"] = False
    return env
