"""What random actions earn, which shows whether a run has learned anything at all."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from erl.envs import probe_steps
from erl.envs.task import Task
from erl.hybrid.engine import Engine
from erl.loop import Row
from erl.probes.worker_consistency import random_actor
from erl.rollout.jobs import TRAIN, Job, Runner
from populations.networks.acting import Actor, Exploration

# The episodes may cost so many estimated milliseconds, and this share of the training so far.
_FREE_MILLISECONDS, _COST_SHARE = 25, 0.01
# Short episodes tend to have noisy returns, so they are played until they add up to so many steps.
_FEWEST_EPISODES, _MOST_EPISODES, _ENOUGH_STEPS = 10, 100, 2000
# The tanh of a Gaussian of this deviation is close to uniform.
_UNIFORM_STD = 0.85


@dataclass
class RandomBaseline:
    """Its episodes feed nothing. They are played a few at a time, as the run can afford them."""

    played: int = 0
    steps: int = 0
    returns: list[float] = field(default_factory=list)
    """Of the episodes without a fault."""

    def extend(self, engine: Engine, runner: Runner) -> None:
        while count := self._episodes_due(engine):
            self._play(engine, runner, count)

    def _play(self, engine: Engine, runner: Runner, count: int) -> None:
        actor, seeds = _uniform_actor(engine.tasks[TRAIN]), engine.seeds
        jobs = [
            Job(
                "random actions",
                actor,
                seeds.episode("random", index),
                engine.cap.steps,
                noise_seed=seeds.key("random noise", index),
                stream="validation",
            )
            for index in range(self.played, self.played + count)
        ]
        episodes = runner.start(jobs)()
        steps = sum(each.length for each in episodes)
        probe_steps.count("random", steps)
        self.played, self.steps = self.played + count, self.steps + steps
        self.returns += [float(each.total) for each in episodes if not each.fault]

    def _episodes_due(self, engine: Engine) -> int:
        task, config, training = engine.tasks[TRAIN], engine.config, engine.record.episodes
        # Whoever fine-tunes on a slow simulator may have a real machine, which a trained policy keeps safe.
        if task.slow and config.init_policy:
            return 0
        allowed = (_FREE_MILLISECONDS + _COST_SHARE * engine.scheduler.cost()) / config.frame_cost
        if not self.played:
            longest = engine.cap.longest_of(training)
            return 0 if task.slow and longest > allowed else min(max(task.lanes, 1), _FEWEST_EPISODES)
        length = max(self.steps / self.played, 1)
        wanted = min(max(math.ceil(_ENOUGH_STEPS / length), _FEWEST_EPISODES), _MOST_EPISODES)
        affordable = max(int((allowed - self.steps) / length), 0)
        # One episode of a vector environment costs as much as one in each lane.
        return max(0, min(wanted - self.played, affordable and max(affordable, task.lanes)))

    def row(self) -> Row:
        if not self.returns:
            return {}
        return {
            "random_return": np.mean(self.returns),
            "random_std": np.std(self.returns),
            "random_length": self.steps / self.played,
            "random_episodes": len(self.returns),
        }

    def state(self) -> dict[str, Any]:
        return dict(vars(self))

    def restore(self, state: dict[str, Any]) -> None:
        vars(self).update(state)


def _uniform_actor(task: Task) -> Actor:
    actor, head = random_actor(task), task.actions.head
    if head.discrete:
        return actor
    return replace(actor, exploration=Exploration(np.full(head.size, math.log(_UNIFORM_STD), np.float32)))
