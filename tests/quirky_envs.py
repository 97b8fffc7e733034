"""Environments as people write them. In each, the action should equal the observation.

The best return is 0, and blind play gives about -2.5.
"""

import fcntl
import itertools
import random
import socket
import time
from pathlib import Path
from typing import ClassVar

import gymnasium
import numpy as np
from gymnasium.spaces import Box

LEVELS = np.linspace(-0.9, 0.9, 7)
RNG = np.random.default_rng(0)
WORLD = {"target": 0.0, "opened": 0, "episodes": 0, "is_connected": False, "is_taken": False}
TICKETS = itertools.count()
resets = 0


class Copy(gymnasium.Env):
    """It follows Gymnasium's rules. The others change where the target comes from."""

    observation_space = Box(-1, 1, (1,))
    action_space = Box(-1, 1, (1,))
    length = 5

    def draw(self, seed):
        return self.np_random.uniform(-1, 1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps, self.target = 0, self.draw(seed)
        return np.float32([self.target]), {}

    def step(self, action):
        self.steps += 1
        reward = -abs(float(action[0]) - self.target)
        return np.float32([self.target]), reward, False, self.steps == self.length, {}


def plain_loop_returns(policy, env, episodes=28):
    """The returns of a plain loop on one instance, which is seeded once."""
    returns = []
    with env:
        for episode in range(episodes):
            observation, ended = env.reset(seed=None if episode else 0)[0], False
            returns.append(0.0)
            while not ended:
                observation, reward, terminated, truncated, _ = env.step(policy.act(observation))
                returns[-1] += reward
                ended = terminated or truncated
    return np.array(returns)


class Counted(Copy):
    """It counts its episodes for a log, and no more."""

    def __init__(self):
        self.episodes, self.targets = 0, []

    def draw(self, seed):
        self.episodes += 1
        self.targets.append(super().draw(seed))
        return self.targets[-1]


class NextLevel(Copy):
    level = -1

    def draw(self, seed):
        self.level += 1
        return LEVELS[self.level % 7]


class HalfByLevel(NextLevel):
    def draw(self, seed):
        return (super().draw(seed) + self.np_random.uniform(-1, 1)) / 2


class Rewound(NextLevel):
    def draw(self, seed):
        self.level = self.level if seed is None else -1
        return super().draw(seed)


class MovesOnAtTheEnd(Copy):
    level = 0

    def draw(self, seed):
        return LEVELS[self.level % 7]

    def step(self, action):
        self.level += self.steps + 1 == self.length
        return super().step(action)


class Deck(Copy):
    def __init__(self):
        self.deck = []

    def draw(self, seed):
        self.deck = self.deck or list(self.np_random.permutation(LEVELS))
        return self.deck.pop()


class Loader:
    def __init__(self):
        self.calls = self.level = 0

    def next(self, every):
        self.calls += 1
        self.level += self.calls % every == 0
        return LEVELS[self.level % 7]


class EveryNth(Copy):
    def __init__(self, every=10):
        self.loader, self.every = Loader(), every

    def draw(self, seed):
        return self.loader.next(self.every)


class Cycled(Copy):
    def __init__(self):
        self.levels = itertools.cycle(LEVELS.repeat(20))

    def draw(self, seed):
        return next(self.levels)


class Curriculum(Copy):
    """It widens after many steps, which a module's dict counts."""

    def draw(self, seed):
        WORLD["episodes"] += 1
        return super().draw(seed) * (1 if WORLD["episodes"] > 50_000 else 0.1)


class Promoted(Copy):
    """Only a good episode leads to the next level."""

    level, error = 0, np.inf

    def draw(self, seed):
        self.level += self.error < 0.5
        self.error = 0.0
        return LEVELS[(self.level + 4) % 7]

    def step(self, action):
        result = super().step(action)
        self.error -= result[1]
        return result


class ClassCounter(Copy):
    count = 0

    def draw(self, seed):
        ClassCounter.count += 1
        return LEVELS[ClassCounter.count % 7]


class ModuleCounter(Copy):
    def draw(self, seed):
        global resets
        resets += 1
        return LEVELS[resets % 7]


class Ticketed(Copy):
    def draw(self, seed):
        return LEVELS[next(TICKETS) % 7]


def _module_noise():
    return RNG.uniform(-1, 1)


class Simulator:
    def __init__(self):
        self.rng = np.random.RandomState(3)


class Drawing(Copy):
    """It draws from another generator than np_random, which it may seed "for reproducibility"."""

    def __init__(self, source):
        self.source, self.simulator = source, Simulator()
        np.random.seed(42)  # noqa: NPY002
        random.seed(42)
        if source == "torch":
            import torch

            self.torch = torch

    def draw(self, seed):
        return {
            "numpy": lambda: np.random.uniform(-1, 1),  # noqa: NPY002
            "python": lambda: random.uniform(-1, 1),
            "torch": lambda: 2 * self.torch.rand(1).item() - 1,
            "module": _module_noise,
            "helper": lambda: self.simulator.rng.uniform(-1, 1),
            "space": lambda: self.observation_space.sample()[0],
            "unseeded": lambda: np.random.default_rng().uniform(-1, 1),
            "system": lambda: random.SystemRandom().uniform(-1, 1),
        }[self.source]()


class DrawnOnce(Copy):
    """Each instance has its own target, from generators that no seed is given to."""

    def __init__(self):
        self.own = np.random.default_rng().uniform(-0.5, 0.5) + random.Random().uniform(-0.5, 0.5)

    def draw(self, seed):
        return self.own


class InAModule(Copy):
    target = property(lambda self: WORLD["target"], lambda self, value: WORLD.update(target=value))


class InTheClass(Copy):
    state: ClassVar = [0.0]
    target = property(lambda self: self.state[0], lambda self, value: self.state.__setitem__(0, value))


class InAModuleAndDrawing(InAModule):
    def draw(self, seed):
        return random.uniform(-1, 1)


class OneConnection(Copy):
    """Closing any instance disconnects them all."""

    def __init__(self):
        WORLD["is_connected"] = True

    def step(self, action):
        assert WORLD["is_connected"]
        return super().step(action)

    def close(self):
        WORLD["is_connected"] = False


class InAFile(Copy):
    """Its state lies outside the process, as a simulator's server does."""

    def __init__(self, path):
        self.path = Path(path)

    target = property(
        lambda self: float(self.path.read_text()), lambda self, value: self.path.write_text(str(value))
    )


class Locking(Copy):
    """flock refuses any second holder, and lockf only one in another process."""

    def __init__(self, path, call="flock", waits=False):
        self.file = open(path, "w")  # noqa: SIM115
        getattr(fcntl, call)(self.file, fcntl.LOCK_EX | (0 if waits else fcntl.LOCK_NB))

    def close(self):
        self.file.close()


class LockingAndRewound(Locking, Rewound):
    pass


class Listening(Copy):
    """It has no close(), and only the garbage collector frees its port."""

    def __init__(self, port):
        self.server, self.itself = socket.create_server(("127.0.0.1", port)), self


class OncePerProcess(Copy):
    def __init__(self):
        if WORLD["is_taken"]:
            raise RuntimeError("the simulator was started before")
        WORLD["is_taken"] = True


class Sluggish(Copy):
    def __init__(self, step=0.0, reset=0.0, make=0.0, every=1, length=5):
        self.pauses, self.every, self.length = (step, reset), every, length
        time.sleep(make)

    def draw(self, seed):
        time.sleep(self.pauses[1])
        return super().draw(seed)

    def step(self, action):
        time.sleep(self.pauses[0] * (self.steps % self.every == self.every - 1))
        return super().step(action)
