"""A SAC update on a user's module, beside Stable-Baselines3's on the same; and replay's size for pictures."""

import statistics
import time
import tracemalloc
from typing import Any

import numpy as np
from stable_baselines3 import SAC
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor

import erl
from benchmarks.devices import Screen
from erl.hybrid.build.engine import assemble
from examples.my_network import Residual

TASK, BATCH, WIDTH, UPDATES, ROUNDS = "HalfCheetah-v5", 128, 64, 100, 9


class _Extractor(BaseFeaturesExtractor):
    def __init__(self, space: Any) -> None:
        super().__init__(space, WIDTH)
        self.module = Residual(space, WIDTH)

    def forward(self, observations: Any) -> Any:
        return self.module(observations)


def sac_updates() -> dict[str, Any]:
    """On both sides the module is in the actor and under twin critics. No step is delayed."""
    modules = {"network": Residual, "critic_network": Residual, "critic_hidden": (WIDTH,)}
    engine = assemble(erl.Config(env=TASK, learners="sac,policy_delay=1", batch_size=BATCH, **modules))
    portfolio, rng = engine.portfolio, np.random.default_rng(0)
    portfolio.replay.add(
        rng.normal(size=(2001, 17)), rng.uniform(-1, 1, (2000, 6)), rng.random(2000), False, 0
    )
    policy = {"features_extractor_class": _Extractor, "net_arch": {"pi": [], "qf": [WIDTH]}}
    peer = SAC("MlpPolicy", TASK, learning_starts=10**6, policy_kwargs=policy, seed=0).learn(2000)
    peer.set_logger(Logger(None, []))

    def own() -> None:
        portfolio.schedule_updates(UPDATES)
        assert portfolio.train(engine.normaliser.scaling, lambda _: rng)

    times: dict[str, list[float]] = {"engine": [], "peer": []}
    for _ in range(ROUNDS):
        for arm, work in (("engine", own), ("peer", lambda: peer.train(UPDATES, BATCH))):
            start = time.process_time()
            work()
            times[arm].append(1000 * (time.process_time() - start) / UPDATES)
    ratios = np.divide(times["engine"], times["peer"])
    return {arm: statistics.median(each) for arm, each in times.items()} | {"ratio": float(np.median(ratios))}


def replay_bytes() -> float:
    """What a full buffer of 84x84 frames, stacked by 4, holds per step, with episodes of 200."""
    config, steps = (
        erl.Config(env=Screen, frame_stack=4, population=0, play="together", frame_cost=0.1),
        20_000,
    )
    assemble(config.replace(buffer_size=1))  # so that imports are not counted
    episode = np.ones((201, 4 * 84 * 84), np.uint8), np.zeros((200, 1)), np.zeros(200), True, 0
    tracemalloc.start()
    replay = assemble(config.replace(buffer_size=steps)).portfolio.replay
    for _ in range(steps // 100):
        replay.add(*episode)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    return held / steps
