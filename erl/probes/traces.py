"""Recording short episodes so that the probes can compare them."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from erl.envs import generators
from erl.envs.prices import CHEAPEST_STEP, has_used_up
from erl.envs.results import first_observation, step_parts
from erl.envs.task import Task
from erl.envs.timing import Timing, timed
from erl.envs.tracking import InfoAccumulator
from erl.envs.variables import variables
from erl.envs.wrappers import Env
from populations.networks.acting import Actor, ActorBatch, greedy_actions

# A difference below this share of an entry's range in the episode is put down to a solver's rounding.
_SOLVER_TOLERANCE = 1e-4
# Once a policy has used its steps, its episodes are cut after so many milliseconds.
_BRIEF_MILLISECONDS = 2
_SEEN_STEPS, _SEEN_VALUES = 200, 1_000_000


@dataclass
class Trace:
    """A row for the reset and for each step: the encoded observation, then the reward.

    If it `is_timed`, `timings` has what each row took. `counts` has the environment's numeric variables, and
    the lengths of its containers, after the reset.
    """

    rows: list[np.ndarray] = field(default_factory=list)
    counts: dict[str, Any] = field(default_factory=dict)
    is_timed: bool = False
    timings: list[Timing] = field(default_factory=list)
    info_keys: set[str] = field(default_factory=set)
    is_box2d: bool = False
    ended: bool = False
    was_truncated: bool = False
    was_terminated: bool = False

    def timed(self, call: Callable[..., Any], *arguments: Any) -> Any:
        return timed(self.timings, call, *arguments) if self.is_timed else call(*arguments)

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


@dataclass
class Tracer:
    """Records traces, with the same random actions each time or with the actions of an `actor`.

    An actor plays whole episodes until it has taken `allowed_steps`, and then only their first steps. `seen`
    collects the early observations of all traces, encoded in float64.
    """

    task: Task
    actor: Actor | None = None
    allowed_steps: int = 0
    step_price: float = CHEAPEST_STEP
    reset_price: float = CHEAPEST_STEP
    steps: int = 0
    resets: int = 0
    seen: list[np.ndarray] = field(default_factory=list)
    action_seed: int = 0

    @property
    def cost(self) -> float:
        """Estimated milliseconds so far. Probes stop by this, and not by the clock, so that they repeat."""
        return self.steps * self.step_price + self.resets * self.reset_price

    def steps_within(self, milliseconds: float) -> int:
        return max(2, int(milliseconds / self.step_price))

    def step_through(self, env: Env, seed: int | None, key: int, trace: Trace) -> Iterator[None]:
        """Fill `trace`, pausing after the reset and after each step. `key` seeds all other generators."""
        generators.seed_all(key, env)
        act = self._policy()
        self.resets += 1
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
            self.steps += 1
            seen, reward, terminated, truncated, info = step_parts(trace.timed(env.step, action))
            trace.info_keys.update(info or ())
            tracked_info.add(info)
            trace.was_terminated, trace.was_truncated = bool(terminated), bool(truncated)
            trace.ended = trace.was_terminated or trace.was_truncated
            if not trace.ended:
                observation = self._encoded(seen, trace)
            trace.rows.append(np.append(observation, reward))
            yield

    def play(self, env: Env, steps: int, trace: Trace, seed: int | None = 1, key: int = 1) -> Trace:
        """Fill `trace` with up to `steps` steps."""
        for taken, _ in enumerate(self.step_through(env, seed, key, trace)):
            if taken >= steps:
                break
        return trace

    def trace_episode(self, env: Env, steps: int, seed: int | None = 1, key: int = 1) -> Trace:
        """Up to `steps` steps, if an actor has as many left."""
        if self.actor:
            steps = min(steps, max(self.allowed_steps - self.steps, self.steps_within(_BRIEF_MILLISECONDS)))
        return self.play(env, steps, Trace(), seed, key)

    def time_episode(
        self, env: Env, steps: int, milliseconds: float = math.inf, trace: Trace | None = None
    ) -> Trace:
        """Up to `steps` steps, for about `milliseconds` at most."""
        trace = trace or Trace()
        trace.is_timed = True
        for taken, _ in enumerate(self.step_through(env, 1, 1, trace)):
            if taken >= steps or (
                taken.bit_count() == 1
                and has_used_up(self.task.source.identity, trace.timings[1:], milliseconds)
            ):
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
        rng, head = np.random.default_rng(self.action_seed), self.task.actions.head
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
