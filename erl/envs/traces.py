"""Short episodes of fixed random actions, which can be compared."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from erl.envs import generators
from erl.envs.results import first_observation, step_parts
from erl.envs.task import Task
from erl.envs.wrappers import Env, layers
from populations.networks.acting import greedy_actions

# A difference this small, beside how far an entry moves in the episode, is a solver's rounding.
_RESIDUE = 1e-4


@dataclass
class Trace:
    """A row for the reset and for each step: the encoded observation, then the reward.

    `integers` are the instance's whole-number attributes after the reset, by layer and name.
    """

    rows: list[np.ndarray] = field(default_factory=list)
    integers: dict[tuple[int, str], int] = field(default_factory=dict)
    step_seconds: list[float] = field(default_factory=list)
    ended: bool = False

    def _paired(self, other: "Trace") -> tuple[np.ndarray, np.ndarray]:
        length = min(len(self.rows), len(other.rows))
        return np.nan_to_num(self.rows[:length]), np.nan_to_num(other.rows[:length])

    def equals(self, other: "Trace") -> bool:
        """As far as both go. An end counts as a difference where the other went on."""
        shorter, longer = sorted((self, other), key=lambda trace: len(trace.rows))
        cut_short = shorter.ended and len(shorter.rows) < len(longer.rows)
        return np.array_equal(*self._paired(other)) and not cut_short

    def parts_gently(self, other: "Trace") -> bool:
        """Whether the two begin to differ by no more than rounding."""
        own, theirs = self._paired(other)
        gaps = np.abs(own - theirs)
        first = gaps.any(axis=1).argmax()
        return bool(gaps.any() and (gaps[first] <= _RESIDUE * np.ptp(own, axis=0)).all())


def tracing(task: Task, env: Env, seed: int | None, key: int, trace: Trace) -> Iterator[None]:
    """Fill `trace`, pausing after the reset and after each step. `key` seeds what the reset may not."""
    generators.seed_all(key, env)
    rng, head = np.random.default_rng(0), task.actions.head
    observation = task.observations.encode(first_observation(env.reset(seed=seed)), batched=False)
    trace.rows.append(np.append(observation, 0.0))
    trace.integers = _integers(env)
    yield
    while not trace.ended:
        outputs = rng.standard_normal((1, head.outputs), np.float32)
        action = task.actions.each(greedy_actions(head, outputs, observation))[0]
        start = time.perf_counter()
        result = env.step(action)
        trace.step_seconds.append(time.perf_counter() - start)
        seen, reward, terminated, truncated, _ = step_parts(result)
        trace.ended = bool(terminated or truncated)
        if not trace.ended:
            observation = task.observations.encode(seen, batched=False)
        trace.rows.append(np.append(observation, reward))
        yield


def traced(
    task: Task, env: Env, steps: int, seed: int | None = 1, key: int = 1, seconds: float = np.inf
) -> Trace:
    """Up to `steps` steps; fewer, but at least two, if `seconds` pass."""
    trace, deadline = Trace(), np.inf
    for taken, _ in enumerate(tracing(task, env, seed, key, trace)):
        deadline = min(deadline, time.monotonic() + seconds)
        if taken >= steps or (taken >= 2 and time.monotonic() > deadline):
            break
    return trace


def _integers(env: Env) -> dict[tuple[int, str], Any]:
    return {
        (depth, name): int(value)
        for depth, layer in enumerate(layers(env))
        for name, value in vars(layer).items()
        if isinstance(value, int | np.integer) and not isinstance(value, bool)
    }
