"""Updates and actions on a GPU, beside one core of the same machine. It needs a GPU."""

import time
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium.spaces import Box, Discrete

import erl
from benchmarks.peers import machine
from erl.hybrid.build.engine import assemble
from populations.networks.acting import ActorBatch

SECONDS, MEMBERS = 1.0, 8
_WIDE = {"env": "Pendulum-v1", "learners": "sac"}


class Screen(gymnasium.Env):
    observation_space, action_space = Box(0, 255, (84, 84), np.uint8), Discrete(6)


_PIXELS = {"env": Screen, "frame_stack": 4, "learners": "dqn,double=true"}
CASES: dict[str, dict[str, Any]] = {
    **{
        f"SAC, width {width}, batch {batch}": _WIDE
        | {"hidden": (width,) * 2, "critic_hidden": (width,) * 2, "batch_size": batch}
        for width, batch in ((64, 128), (256, 256), (1024, 1024))
    },
    "DQN, gru, batch 128": {
        "env": "CartPole-v1",
        "network": "gru",
        "learners": "dqn,double=true",
        "batch_size": 128,
    },
    "DQN, cnn on 4x84x84, batch 64": _PIXELS | {"batch_size": 64},
    "DQN, cnn of 128 channels, batch 512": _PIXELS
    | {"network": "cnn,channels=128", "hidden": 512, "batch_size": 512},
}


def _milliseconds(work: Callable[[int], Any], count: int = 2) -> float:
    """For a unit of work, once a call takes long enough. Each call ends by reading the device."""
    work(count)
    while True:
        start = time.perf_counter()
        work(count)
        if (spent := time.perf_counter() - start) > SECONDS / 2:
            return round(1000 * spent / count, 3)
        count *= 4


def _engine(settings: dict[str, Any]) -> Any:
    return assemble(erl.Config(population=0, buffer_size=1000, play="together", frame_cost=0.1, **settings))


def _update(settings: dict[str, Any]) -> float:
    engine, rng = _engine(settings), np.random.default_rng(0)
    portfolio, scaling = engine.portfolio, engine.normaliser.scaling
    observations = rng.integers(256 if "frame_stack" in settings else 2, size=(201, len(scaling.shift)))
    for _ in range(5):
        portfolio.replay.add(observations, rng.integers(2, size=(200, 1)), rng.random(200), True, 0)

    def update(count: int) -> None:
        portfolio.schedule_updates(count)
        assert portfolio.train(scaling, lambda _: rng), "It diverged."

    return _milliseconds(update)


def _action(settings: dict[str, Any], device: str) -> float:
    engine = _engine(settings)
    actors = [engine.portfolio.actor(0, engine.normaliser.scaling) for _ in range(MEMBERS)]
    batch = ActorBatch(actors, range(MEMBERS), device)
    observations = np.ones((MEMBERS, len(actors[0].scaling.shift)), np.float32)
    return round(_milliseconds(lambda count: [batch.act(observations) for _ in range(count)]) / MEMBERS, 3)


def measure() -> dict[str, Any]:
    if not torch.cuda.is_available():
        raise SystemExit("This benchmark needs a GPU.")
    results: dict[str, Any] = {}
    for name, settings in CASES.items():
        in_bf16 = {"device": "cuda", "learners": f"{settings['learners']},precision=bf16"}
        arms = {"cpu": {}, "cuda": {"device": "cuda"}, "cuda, bf16": in_bf16}
        results[name] = {"update_ms": {arm: _update(settings | changes) for arm, changes in arms.items()}}
        if not name.startswith("SAC"):
            results[name]["action_ms"] = {device: _action(settings, device) for device in ("cpu", "cuda")}
        print(name, results[name], flush=True)
    return machine.describe() | {
        "gpu": torch.cuda.get_device_name(),
        "torch": torch.__version__,
        "cases": results,
    }
