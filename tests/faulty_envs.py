"""Environments that misbehave on request. A flag file makes a fault happen once, or until it is removed."""

import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium.spaces import Box


class Drift(gymnasium.Env):
    """Steer a point to the origin. Episodes last 6 to 12 steps.

    While the file `flag` exists, `fault` strikes at step 5 of the episodes whose seed divides by `every`.
    With `once`, the first fault removes the file.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012
    observation_space = Box(-np.inf, np.inf, (2,))
    action_space = Box(-1, 1, (2,))

    def __init__(self, fault="", flag="", every=1, once=False, render_mode=None):
        self.fault, self.flag, self.every, self.once = fault, Path(flag), every, once
        self.render_mode = render_mode

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seed, self.steps, self.length = seed, 0, self.np_random.integers(6, 13)
        self.point = self.np_random.normal(size=2)
        return self.point.copy(), {}

    def step(self, action):
        self.steps += 1
        self.point += 0.2 * action
        observation, reward = self.point.copy(), -float(np.abs(self.point).sum())
        if self.fault and self.steps == 5 and self.seed % self.every == 0 and self._armed():
            if self.fault == "reward":
                reward = np.inf
            elif self.fault == "observation":
                observation[1] = np.nan
            else:
                getattr(self, self.fault)()
        return observation, reward, self.steps == self.length, False, {"torch": "torch" in sys.modules}

    def render(self):
        picture = np.zeros((33, 49, 3), np.uint8)
        picture[:, : 4 * self.steps] = 255
        return picture

    def _armed(self):
        try:
            (self.flag.unlink if self.once else self.flag.stat)()
        except FileNotFoundError:
            return False
        return True

    def die(self):
        os.kill(os.getpid(), signal.SIGKILL)

    def leave(self):
        os._exit(7)

    def shout(self):
        print("noise from the simulator")
        os.write(1, b"more noise\n")

    def dawdle(self):
        time.sleep(0.03)

    def fail(self):
        raise ZeroDivisionError("the gearbox jammed")

    def hang(self):
        self.flag.with_name(f"hanging-{os.getpid()}").touch()
        threading.Event().wait()

    def hang_with_a_simulator(self):
        simulator = subprocess.Popen(["sleep", "600"])
        self.flag.with_name(f"simulator-{simulator.pid}").touch()
        self.hang()


def drift(out, **changes):
    """Settings for a short run on `Drift`. Nothing that the tests rely on is left to a default."""
    return {
        "env": f"{__file__}:Drift",
        "out": out,
        "frames": 900,
        "max_episode_steps": 12,
        "population": 5,
        "boltzmann_share": 0.4,
        "hidden": (6,),
        "critic_hidden": (6,),
        "learners": ("sac", "td3", "td3,gamma=0.9,n_step=3"),
        "rollouts": 3,
        "split": "fixed",
        "migration_period": 1,
        "batch_size": 8,
        "buffer_size": 300,
        "updates_per_frame": 0.15,
        "warmup_frames": 30,
        "eval_every": 200,
        "validation_episodes": 2,
        "test_episodes": 2,
        "checkpoint_every": 150,
        "keep_checkpoints": 3,
        "workers": 0,
        "play": "together",
        "frame_cost": 0.1,
    } | changes
