"""The settings that every arm is given."""

from dataclasses import dataclass

# HalfCheetah's sizes.
TASK, OBSERVATIONS, ACTIONS = "HalfCheetah-v5", 17, 6
STORED_STEPS = 100_000

LEARNING_RATE, TAU, GAMMA, ALPHA = 2e-3, 0.05, 0.99, 0.1
WARMUP_FRAMES, FRAMES_PER_UPDATE, CAPACITY = 1000, 2, 1_000_000


@dataclass(frozen=True)
class Shape:
    """A learner with two critics and two hidden layers. Its actor moves at every `delay`-th update."""

    algorithm: str = "sac"
    width: int = 64
    batch: int = 128
    delay: int = 2

    def __str__(self) -> str:
        return f"{self.algorithm}, width {self.width}, batch {self.batch}, delay {self.delay}"
