"""The figures of a run on an environment that the checks compare, each with its uncertainty."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec

from erl.diagnosis.findings import number
from erl.diagnosis.run_state import Log, RunState
from erl.settings.config import AUTO

# The deviation of fewer episodes says little.
FEWEST_EPISODES = 5
# "Lately" is this last share of the frames.
LATE_SHARE = 0.2
_ROUNDING = 1e-6
# An end is a failure if its step costs this many times as much as the other steps.
_FAILURE_COST = 1.5


class Sample(NamedTuple):
    """The returns of some episodes."""

    mean: float
    std: float
    episodes: int

    def exceeds(self, other: "Sample", errors: float = 2) -> bool:
        """By so many standard errors of the difference."""
        widest = max(self.std, other.std)
        variance = sum(
            (each.std if each.episodes >= FEWEST_EPISODES else widest) ** 2 / each.episodes
            for each in (self, other)
        )
        rounding = _ROUNDING * max(abs(self.mean), abs(other.mean))
        return self.mean - other.mean > max(errors * math.sqrt(variance), rounding)

    def __str__(self) -> str:
        if self.episodes == 1:
            return f"{number(self.mean)} (1 episode)"
        std = self.std if self.std > _ROUNDING * abs(self.mean) else 0
        return f"{number(self.mean)} (s.d. {number(std)}, {self.episodes:,} episodes)"


@dataclass
class Player:
    """A learner, or the population: its rows of a log, and the column that has its training return."""

    name: str
    log: Log
    rows: np.ndarray
    return_column: str
    episodes: np.ndarray
    """How many are behind each row."""

    def column(self, name: str) -> np.ndarray:
        values: np.ndarray = self.log[name][self.rows]
        return values

    def filled(self, name: str) -> np.ndarray:
        values = self.column(name)
        return values[np.isfinite(values)]

    def _between(self, name: str, start: float, end: float) -> tuple[np.ndarray, np.ndarray]:
        """Values and weights after `start` and up to `end`, or else those of the last row before."""
        values, frames = self.column(name), self.column("frames")
        known = np.flatnonzero(np.isfinite(values) & (frames <= end))
        chosen = known[frames[known] > start]
        chosen = chosen if len(chosen) else known[-1:]
        return values[chosen], np.maximum(self.episodes[chosen], 1)

    def mean(self, name: str, start: float, end: float = math.inf) -> float:
        values, weights = self._between(name, start, end)
        return float(values @ weights / weights.sum()) if len(values) else math.nan

    def returns(self, start: float, end: float, usual_std: float) -> Sample | None:
        """The log has only means, so their deviation is raised to the `usual_std` of single episodes."""
        values, weights = self._between(self.return_column, start, end)
        if not len(values):
            return None
        mean = float(values @ weights / weights.sum())
        std = math.sqrt((values - mean) ** 2 @ weights / max(len(values) - 1, 1))
        return Sample(mean, max(std, usual_std), int(weights.sum()))


class Evidence:
    def __init__(self, run: RunState) -> None:
        self.run, self.config, self.progress, info = run, run.config, run.progress, run.champion
        self.late = (1 - LATE_SHARE) * run.frames
        self.champion = Sample(info["test_return"], info["test_std"], len(info["test_seeds"]))
        log = run.log("learners")
        self.learners = [
            Player(name, log, rows := log["learner"] == name, "rollout_return", log["rollouts"][rows])
            for name in dict.fromkeys(log["learner"])
        ]
        every_row, ones = np.ones(len(self.progress), bool), np.ones(len(self.progress))
        self.training = Player("training", self.progress, every_row, "train_return", ones)
        # Members share their starts, so their mean counts as one episode. Rows repeat it until the next.
        is_new = np.diff(self.progress["fitness_mean"], prepend=np.nan) != 0
        self.population = Player("the population", self.progress, is_new, "fitness_mean", ones[is_new])
        self.players = [*self.learners, self.population] if self.config.population else self.learners

    @cached_property
    def random(self) -> Sample | None:
        mean, std, count = (self.progress.last(f"random_{name}") for name in ("return", "std", "episodes"))
        return None if mean is None else Sample(mean, std or 0.0, int(count or 1))

    @cached_property
    def baseline(self) -> Sample | None:
        """What is earned without learning. Without random episodes, the first generation shows it."""
        if self.random or self.config.init_policy:
            return self.random
        first = self.progress["frames"][0]
        samples = [sample for each in self.players if (sample := each.returns(0, first, self.champion.std))]
        if not samples:
            return None
        means, counts = np.array([(each.mean, each.episodes) for each in samples]).T
        return Sample(float(means @ counts / counts.sum()), self.champion.std, int(counts.sum()))

    @property
    def baseline_text(self) -> str:
        if self.random:
            return f"random actions earn {self.random}"
        assert self.baseline
        return f"the untrained policies of the first generation earned {number(self.baseline.mean)}"

    def returns(self, player: Player, start: float, end: float = math.inf) -> Sample | None:
        return player.returns(start, end, max(self.champion.std, self.random.std if self.random else 0))

    def lately(self, player: Player) -> Sample | None:
        return self.returns(player, self.late)

    def beats_baseline(self, player: Player) -> bool:
        return bool(self.baseline and (late := self.lately(player)) and late.exceeds(self.baseline))

    @cached_property
    def has_not_learned(self) -> bool:
        """A few test episodes cannot show a small gain in a game of chance, but the training episodes can."""
        if self.baseline is None or self.may_trail_random:
            return False
        test_shows_gain = not self.has_test_task and self.champion.exceeds(self.baseline)
        return not (test_shows_gain or any(map(self.beats_baseline, self.players)))

    def has_paid_steps(self, above: float = 0) -> bool:
        """Whether any step before an episode's end has had a higher reward than that."""
        return bool((self.progress["highest_step_reward"] > above).any())

    def is_failure(self, final_reward: float, step_reward: float) -> bool:
        """Whether an end is a failure that spares the cost of further steps.

        At a goal, an end costs no more than a step. Where good steps are well paid, lasting may pay too.
        """
        is_well_paid = self.has_paid_steps(above=-self.training.mean("step_reward", 0))
        return final_reward < _FAILURE_COST * step_reward <= 0 and not is_well_paid

    @cached_property
    def may_trail_random(self) -> bool:
        """A good policy may earn less if it keeps a constraint, or pays for steps that a failure spares."""
        random_length = self.progress.last("random_length") or math.inf
        lasts = self.run.champion.get("test_length", 0) > 2 * random_length
        final, step = self.training.mean("final_reward", 0), self.training.mean("step_reward", 0)
        return self.is_constrained or (lasts and step < 0 and self.is_failure(final, step))

    @property
    def has_test_task(self) -> bool:
        """If so, the champion's score cannot be compared with what training or random actions earn."""
        return bool(self.config.test_env or self.config.test_env_kwargs)

    @property
    def is_constrained(self) -> bool:
        return bool(self.config.constraint)

    @property
    def _registered(self) -> EnvSpec | None:
        return gymnasium.registry.get(self.config.env) if isinstance(self.config.env, str) else None

    @property
    def step_cap(self) -> int:
        config, spec = self.config, self._registered
        declared = (
            config.max_episode_steps if config.max_episode_steps != AUTO else spec and spec.max_episode_steps
        )
        return int(self.run.champion.get("step_cap") or declared or config.endless_cap)

    @cached_property
    def threshold(self) -> float | None:
        """The return at which Gymnasium counts the task as solved, if it is played as registered."""
        config = self.config
        if config.env_kwargs.keys() - {"num_envs"} or config.wrapper or self.has_test_task:
            return None
        spec = self._registered
        is_as_registered = spec and config.max_episode_steps in (AUTO, spec.max_episode_steps)
        return spec.reward_threshold if spec and is_as_registered and not self.is_constrained else None

    @property
    def is_solved(self) -> bool:
        goal = self.config.stop_at if self.config.stop_at is not None else self.threshold
        return goal is not None and self.champion.mean >= goal and not self.run.champion.get("violation")

    @property
    def updates(self) -> int:
        return int(self.progress.last("updates") or 0)
