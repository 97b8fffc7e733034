"""Recording short episodes so that the probes can compare them."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from erl.envs import generators
from erl.envs.results import first_observation, step_parts
from erl.envs.task import Task
from erl.envs.tracking import InfoAccumulator
from erl.envs.variables import variables
from erl.envs.wrappers import Env
from populations.networks.acting import Actor, ActorBatch, greedy_actions

# A difference below this share of an entry's range in the episode is put down to a solver's rounding.
_SOLVER_TOLERANCE = 1e-4
_SECONDS = 0.5
_SEEN_STEPS, _SEEN_VALUES = 200, 1_000_000


@dataclass
class Trace:
    """A row for the reset and for each step: the encoded observation, then the reward.

    `seconds` is what each row took. `counts` has the environment's numeric variables, and the lengths of its
    containers, after the reset.
    """

    rows: list[np.ndarray] = field(default_factory=list)
    counts: dict[str, Any] = field(default_factory=dict)
    seconds: list[float] = field(default_factory=list)
    info_keys: set[str] = field(default_factory=set)
    is_box2d: bool = False
    ended: bool = False
    was_truncated: bool = False

    def timed(self, call: Callable[..., Any], *arguments: Any) -> Any:
        start = time.perf_counter()
        result = call(*arguments)
        self.seconds.append(time.perf_counter() - start)
        return result

    def _paired(self, other: "Trace") -> tuple[np.ndarray, np.ndarray]:
        length = min(len(self.rows), len(other.rows))
        return np.nan_to_num(self.rows[:length]), np.nan_to_num(other.rows[:length])

    def equals(self, other: "Trace") -> bool:
        """Compares the steps that both have. If one ended where the other continued, they differ."""
        shorter, longer = sorted((self, other), key=lambda trace: len(trace.rows))
        cut_short = shorter.ended and len(shorter.rows) < len(longer.rows)
        return np.array_equal(*self._paired(other)) and not cut_short

    def is_close_to(self, other: "Trace") -> bool:
        """Whether the two are equal, or begin to differ by no more than a solver's rounding."""
        own, theirs = self._paired(other)
        gaps = np.abs(own - theirs)
        if self.is_box2d:  # it keeps the order of old contacts, which shows once a body touches the ground
            return bool(gaps[0].max() < 0.01 and gaps[:2, -1].max() < 0.1)
        if not gaps.any():
            return self.equals(other)
        return bool((gaps[gaps.any(axis=1).argmax()] <= _SOLVER_TOLERANCE * np.ptp(own, axis=0)).all())


@dataclass(frozen=True)
class Tracer:
    """Records traces, with the same random actions each time or with the actions of an `actor`.

    An actor also plays about `extra_steps` from other starts, which gives it more chances to succeed. `seen`
    collects the early observations of all traces, encoded in float64.
    """

    task: Task
    actor: Actor | None = None
    extra_steps: int = 0
    seen: list[np.ndarray] = field(default_factory=list)

    def step_through(self, env: Env, seed: int | None, key: int, trace: Trace) -> Iterator[None]:
        """Fill `trace`, pausing after the reset and after each step. `key` seeds all other generators."""
        generators.seed_all(key, env)
        act = self._policy()
        result = trace.timed(lambda: env.reset(seed=seed))
        observation = self._encoded(first_observation(result), trace)
        tracked_info = InfoAccumulator(self.task.tracked)
        trace.info_keys.update(result[1] or ())
        trace.rows.append(np.append(observation, 0.0))
        trace.counts = _counts(env)
        trace.is_box2d = any("box2d" in kind.__module__ for kind in type(env.unwrapped).__mro__)
        yield
        while not trace.ended:
            action = self.task.actions.each(act(observation))[0]
            seen, reward, terminated, truncated, info = step_parts(trace.timed(env.step, action))
            trace.info_keys.update(info or ())
            tracked_info.add(info)
            trace.ended, trace.was_truncated = bool(terminated or truncated), bool(truncated)
            if not trace.ended:
                observation = self._encoded(seen, trace)
            trace.rows.append(np.append(observation, reward))
            yield

    def trace_episode(
        self,
        env: Env,
        steps: int,
        seed: int | None = 1,
        key: int = 1,
        seconds: float = _SECONDS,
        trace: Trace | None = None,
    ) -> Trace:
        """Up to `steps` steps; fewer, but at least two, if `seconds` pass."""
        trace, deadline = trace or Trace(), np.inf
        for taken, _ in enumerate(self.step_through(env, seed, key, trace)):
            deadline = min(deadline, time.monotonic() + seconds)
            if taken >= steps or (taken >= 2 and time.monotonic() > deadline):
                break
        return trace

    def _encoded(self, observation: Any, trace: Trace) -> np.ndarray:
        precise = self.task.observations.encode(observation, batched=False, dtype=np.float64)
        if len(trace.rows) < _SEEN_STEPS and len(self.seen) * precise.size < _SEEN_VALUES:
            self.seen.append(precise[0])
        return precise.astype(np.float32)

    def _policy(self) -> Callable[[np.ndarray], np.ndarray]:
        if self.actor:
            batch = ActorBatch([self.actor], [0])
            return lambda observation: batch.act(np.nan_to_num(observation, posinf=0, neginf=0))[0]
        rng, head = np.random.default_rng(0), self.task.actions.head
        return lambda seen: greedy_actions(head, rng.standard_normal((1, head.outputs), np.float32), seen)


def _counts(env: Env) -> dict[str, Any]:
    counts: dict[str, Any] = {}
    for key, (_, _, value, _) in variables(env).items():
        if isinstance(value, int | float | np.number) and not isinstance(value, bool):
            counts[key] = value.item() if isinstance(value, np.number) else value
        elif isinstance(value, list | dict | set | deque):
            counts[f"len({key})"] = len(value)
        elif isinstance(value, Iterator):
            counts[key] = object()  # its position cannot be read, so it counts as changed
    return counts
