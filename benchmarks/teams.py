"""simple_spread with no flag, against Stable-Baselines3's PPO with one shared policy, at equal CPU time."""

import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import supersuit
import torch
from mpe2.simple_spread_v4 import parallel_env
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.utils import set_random_seed
from stable_baselines3.common.vec_env import VecEnvWrapper, VecNormalize

from benchmarks.peers import machine
from benchmarks.scoring import FIRST_SEED
from benchmarks.timed import timed_run

TASK, SECONDS, EPISODES = "mpe2.simple_spread_v4:parallel_env", 45, 100
# Both sides were tuned on seeds below 10.
SEEDS = (101, 102, 103, 104, 105)
# The best of the four settings that were tried for PPO.
COPIES = 8
PPO_SETTINGS = {
    "n_steps": 25,
    "batch_size": 200,
    "learning_rate": 3e-3,
    "gamma": 0.9,
    "gae_lambda": 0.5,
    "n_epochs": 5,
}


def score(act: Callable[[np.ndarray], np.ndarray]) -> float:
    """The mean of the team's return, in a plain loop. `act` gets a row for each agent."""
    env, total = parallel_env(), 0.0
    for episode in range(EPISODES):
        observations, _ = env.reset(seed=FIRST_SEED + episode)
        while env.agents:
            actions = act(np.stack([observations[agent] for agent in env.agents]))
            observations, rewards, *_ = env.step(dict(zip(env.agents, actions.tolist(), strict=True)))
            total += sum(rewards.values())
    return total / EPISODES


def engine(seed: int) -> dict[str, Any]:
    with timed_run(TASK, {}, seed, SECONDS) as (run, seconds):
        policy = run.policy
    result = {"seconds": seconds, "frames": run.frames, "origin": policy.info["origin"]}
    return result | {"score": score(lambda rows: policy.predict(rows)[0])}


class _StopAt(BaseCallback):
    """It stops only before a rollout's first step, so PPO learns from every step that it has paid for."""

    def __init__(self, deadline: float) -> None:
        super().__init__()
        self._deadline, self._is_over = deadline, False

    def _on_rollout_start(self) -> None:
        self._is_over = time.process_time() > self._deadline

    def _on_step(self) -> bool:
        return not self._is_over


class _TimeLimited(VecEnvWrapper):
    """supersuit does not tell PPO that an episode was truncated, as all of these are. PPO must bootstrap."""

    def reset(self) -> Any:
        return self.venv.reset()

    def step_wait(self) -> Any:
        observations, rewards, dones, infos = self.venv.step_wait()
        infos = [info | {"TimeLimit.truncated": done} for info, done in zip(infos, dones, strict=True)]
        return observations, rewards, dones, infos


def ppo(seed: int) -> dict[str, Any]:
    """Its score is the better of those of its greedy and its sampled actions."""
    torch.set_num_threads(1)
    set_random_seed(seed)
    start, agents = time.process_time(), supersuit.pettingzoo_env_to_vec_env_v1(parallel_env())
    copies = supersuit.concat_vec_envs_v1(agents, COPIES, num_cpus=0, base_class="stable_baselines3")
    copies.venv.reset(seed=seed)  # PPO's own `seed` calls a method that supersuit lacks
    env = VecNormalize(_TimeLimited(copies), gamma=PPO_SETTINGS["gamma"])
    model = PPO("MlpPolicy", env, device="cpu", **PPO_SETTINGS)
    model.learn(10**9, _StopAt(start + SECONDS))
    result = {"seconds": time.process_time() - start, "frames": model.num_timesteps // agents.num_envs}
    greedy, sampled = (
        score(lambda rows, each=each: model.predict(env.normalize_obs(rows), deterministic=each)[0])
        for each in (True, False)
    )
    return result | {"greedy": greedy, "sampled": sampled, "score": max(greedy, sampled)}


def measure() -> dict[str, Any]:
    runs = {seed: {"engine": engine(seed), "ppo": ppo(seed)} for seed in SEEDS}
    means = {arm: statistics.mean(each[arm]["score"] for each in runs.values()) for arm in ("engine", "ppo")}
    rng = np.random.default_rng(0)
    means["random"] = score(lambda rows: rng.integers(5, size=len(rows)))
    return machine.describe() | {"ppo_settings": PPO_SETTINGS, "means": means, "runs": runs}
