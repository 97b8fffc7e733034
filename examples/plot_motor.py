"""Draw one episode of each run's policy on the motor: python examples/plot_motor.py RUN [RUN ...]"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from motor import Motor

import erl


def play(folder):
    policy, env = erl.load_policy(folder), Motor()
    observation, _ = env.reset(seed=0)
    observations, done = [], False
    while not done:
        observations.append(observation)
        observation, _, terminated, truncated, _ = env.step(policy.act(observation))
        done = terminated or truncated
    return np.transpose(observations)


episodes = {folder: play(folder) for folder in sys.argv[1:]}
figure, (above, below) = plt.subplots(2, sharex=True, figsize=(8, 4.5), layout="constrained")
for folder, (_, speed, current) in episodes.items():
    above.plot(speed, label=folder)
    below.plot(current)
targets = max((target for target, _, _ in episodes.values()), key=len)
above.plot(targets, "k--", drawstyle="steps-post", label="target")
above.set(ylabel="Speed")
above.legend()
below.axhspan(-1, 1, color="0.92", label="rated current")
below.set(xlabel="Step", ylabel="Current")
below.legend()
figure.savefig("motor.png")
