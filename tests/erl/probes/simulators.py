"""Simulators that spend their time on the `clock` fixture, and count their steps."""

from tests.quirky_envs import Copy


def simulator(clock, step=0.001, reset=0.0, make=0.0, length=100):
    class Simulator(Copy):
        def __init__(self):
            self.length = length
            clock.spend(make)

        def reset(self, *, seed=None, options=None):
            clock.spend(reset)
            return super().reset(seed=seed)

        def step(self, action):
            clock.spend(step)
            clock.steps += 1
            return super().step(action)

    return Simulator
