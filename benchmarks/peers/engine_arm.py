"""The engine as an arm. `Updates` also runs over the first release's code."""

import tempfile
from contextlib import suppress
from typing import Any
from unittest import mock

import gymnasium
import numpy as np

import erl
from benchmarks.peers import settings
from benchmarks.peers.settings import ACTIONS, OBSERVATIONS, Shape
from benchmarks.peers.stopwatch import Goal, Stopwatch

try:
    from erl.hybrid.build.engine import assemble
except ImportError:  # in the first release
    from erl.assembly import assemble


def _sizes(shape: Shape) -> dict[str, Any]:
    layers = (shape.width, shape.width)
    return {"hidden": layers, "critic_hidden": layers, "batch_size": shape.batch}


class Updates:
    """`learners` take turns, except in the first release, which stacks them."""

    def __init__(self, shape: Shape, learners: int = 1) -> None:
        specs = [f"{shape.algorithm},policy_delay={shape.delay}"] * learners
        self._engine = assemble(erl.Config(env=settings.TASK, learners=specs, **_sizes(shape)))
        self._rng = rng = np.random.default_rng(0)
        for _ in range(settings.STORED_STEPS // 1000):
            observations, actions = rng.normal(size=(1001, OBSERVATIONS)), rng.uniform(-1, 1, (1000, ACTIONS))
            self._engine.portfolio.replay.add(observations, actions, rng.normal(size=1000), False, -1)

    def take(self, count: int) -> int:
        portfolio = self._engine.portfolio
        before = portfolio.updates.copy()
        schedule = getattr(portfolio, "schedule_updates", None) or portfolio.earn  # the first release's name
        schedule(count * len(before))
        portfolio.train(self._engine.normaliser.scaling, lambda _: self._rng)
        assert (portfolio.updates - before == count).all() and not portfolio.resets.any()
        return count * len(before)


class _Done(Exception):
    pass


class Training:
    """One SAC under `erl.train`, with its logs and checkpoints, and without its own evaluations."""

    def __init__(self, task: str, seed: int) -> None:
        rate = settings.LEARNING_RATE
        spec = f"sac,gamma={settings.GAMMA},learning_rate={rate},alpha_learning_rate={rate}"
        self._config = erl.Config(
            env=task,
            seed=seed,
            frames=10**9,
            population=0,
            learners=f"{spec},tau={settings.TAU},alpha={settings.ALPHA},policy_delay={Shape().delay}",
            rollouts=1,
            split="fixed",
            overlap=False,
            updates_per_frame=1 / settings.FRAMES_PER_UPDATE,
            warmup_frames=settings.WARMUP_FRAMES,
            eval_every=10**9,
            workers=0,
            **_sizes(Shape()),
        )
        with gymnasium.make(task) as env:
            self._bound = env.action_space.high

    def until(self, goal: Goal) -> dict[str, Any]:
        from erl.hybrid.engine import Engine
        from populations.networks.acting import ActorBatch

        generation, engine, stopwatch = Engine.generation, None, None

        def timed_generation(running: Engine, *arguments: Any) -> Any:
            nonlocal engine, stopwatch
            engine, stopwatch = running, stopwatch or Stopwatch(goal)
            return generation(running, *arguments)

        def look(row: dict[str, Any]) -> None:
            actor = ActorBatch([engine.portfolio.actor(0, engine.normaliser.scaling).greedy()], [0])
            if stopwatch.is_done(
                row["frames"], row["updates"], lambda x: self._bound * actor.act(x[None])[0][0]
            ):
                raise _Done

        with (
            tempfile.TemporaryDirectory() as folder,
            mock.patch.object(Engine, "generation", timed_generation),
            suppress(_Done),
        ):
            erl.train(self._config.replace(out=folder), on_generation=look)
        return stopwatch.result
