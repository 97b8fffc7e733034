"""The arithmetic limit: the matrix products of an update, at the best rate that this core shows."""

import time

import numpy as np

from benchmarks.peers.settings import ACTIONS, OBSERVATIONS, Shape


def flop(shape: Shape) -> float:
    """Per update. A pass costs one product forward, one for the weights and one for the inputs."""
    width, is_sac = shape.width, shape.algorithm == "sac"
    actor_rest, critic_rest = width * (width + ACTIONS * (2 if is_sac else 1)), width * (width + 1)
    actor, critic = OBSERVATIONS * width + actor_rest, (OBSERVATIONS + ACTIONS) * width + critic_rest
    critic_step = actor + 2 * critic + 2 * (2 * critic + critic_rest)
    actor_step = 2 * actor + actor_rest + (2 if is_sac else 1) * (critic + critic_rest + ACTIONS * width)
    return 2 * shape.batch * (critic_step + actor_step / shape.delay)


def best_rate() -> float:
    """FLOP per CPU-second of NumPy's float32 product, at the size that suits it best."""
    rates = []
    for size in (96, 192, 384, 768):
        left, right, out = np.random.default_rng(0).random((3, size, size), np.float32)
        count, start = max(1, 768**3 // size**3), time.process_time()
        for _ in range(count):
            np.matmul(left, right, out=out)
        rates.append(2 * size**3 * count / (time.process_time() - start))
    return max(rates)
