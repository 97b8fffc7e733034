"""What `--demonstrations` does: they fill replay, and their clone joins the learners and the members.

The controller plays first. The run's first step is then played as it would be without demonstrations, which
shows whether they are worth learning from.
"""

import logging
import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from erl.champion.racing import Candidate
from erl.demonstrations.cloning import can_clone_into, cloned, weights_under
from erl.demonstrations.episodes import Demonstration
from erl.demonstrations.worth import Worth, worth_of
from erl.errors import RunError
from erl.hybrid.demonstrations import Demonstrations
from erl.hybrid.learners import Learners
from erl.hybrid.lineage import OPEN, Lineage
from erl.hybrid.record import GenerationRecord
from erl.hybrid.step import Step
from erl.rollout.controller import CONTROLLER
from erl.rollout.jobs import Episode, Job, Runner, by_agent
from populations.networks.acting import Actor
from populations.networks.normaliser import Scaling
from populations.networks.protocol import Network
from portfolio.replay.store import POPULATION, Trajectory

CLONE = "clone"
# Unless its episodes are given, a controller plays until it has so many frames or episodes.
_FRAMES, _MOST_EPISODES = 1000, 200
# The normaliser goes on moving, which changes what a member does. So the clone migrates so many times.
_MIGRATIONS = 5
# A long file counts as so many steps in the normaliser, so that the run's own steps can still move that.
_MOST_COUNTED_STEPS = 5000
_WORSE = "The demonstrations earn less than the run's first episodes, so it does not learn from them."
_log = logging.getLogger("erl")


class GivenDemonstrations(Demonstrations):
    """`recorded` are a file's episodes. Without them, the task's controller plays `episodes`.

    `policy` is the demonstrating policy, if the run could save it as its own.
    """

    def __init__(
        self,
        network: Network,
        recorded: Sequence[Demonstration] = (),
        episodes: int | None = None,
        policy: Actor | None = None,
    ) -> None:
        self._network, self._unused, self._episodes, self._policy = network, recorded, episodes, policy
        self._played: list[Episode] = []
        self._clone: Actor | None = None
        self._migrates = self._has_seeded_members = False

    def begin(
        self, runner: Runner, record: GenerationRecord, learners: Learners, lineages: Sequence[Lineage]
    ) -> None:
        if record.generation > 1:
            return
        if not self._unused:
            self._play(runner, learners)
        for lineage in lineages:
            takes_migrants = lineage.population.breeder.takes_migrants
            if lineage.name == OPEN and not takes_migrants and not learners.config.init_policy:
                self._start_from_clone(lineage, learners)
        if not learners.sampler.budget.left:
            self.record(record, learners)

    def _play(self, runner: Runner, learners: Learners) -> None:
        sampler, played = learners.sampler, self._played
        while sampler.budget.left and (count := self._episodes_due(sampler.cap.steps)):
            seeds = (sampler.seeds.episode("controller", len(played) + index) for index in range(count))
            jobs = [Job("the controller", CONTROLLER, seed, sampler.cap.steps, record=True) for seed in seeds]
            # They join the generation's record later, so that they do not end it before its first step.
            _, results = sampler.start(runner, Step(GenerationRecord(0), 0), [], jobs)()
            played += [each.episode for each in results]
        costs_of = sampler.scoring.costs
        self._unused = [
            Demonstration(steps.observations, steps.actions, steps.rewards, each.terminated, costs_of(each))
            for each in by_agent(played)
            if (steps := each.steps)
        ]
        if not self._unused and sampler.budget.left:
            cause = played[0].fault or "it had no whole step"
            raise RunError(f"No episode of the controller can be used: {cause}. Fix that, then resume.")

    def _episodes_due(self, step_cap: int) -> int:
        if self._episodes:
            return self._episodes - len(self._played)
        frames = _FRAMES - sum(each.length for each in self._played)
        return max(0, min(math.ceil(frames / step_cap), _MOST_EPISODES - len(self._played)))

    def _start_from_clone(self, lineage: Lineage, learners: Learners) -> None:
        """For a breeder that takes no migrants. Its network may be linear, with a normaliser of its own."""
        population, rng = lineage.population, lineage.seeds.rng("cloning")
        normaliser = population.normaliser or learners.normaliser
        network = population.actors(normaliser.scaling)[0].network
        if self._unused and can_clone_into(network):
            normaliser.update(_some_states(self._unused, rng))
            population.start_from(cloned(network, self._unused, normaliser.scaling, rng).weights, CLONE, rng)
            self._has_seeded_members = True

    def record(self, record: GenerationRecord, learners: Learners) -> None:
        """After the run's first step, `record` has only the episodes of untrained policies."""
        if not (self._unused or self._played):
            return
        untrained, episodes = by_agent(record.episodes), self._unused
        record.episodes[:0] = self._played
        self._unused, self._played = (), []
        if episodes:
            self._learn_from(episodes, untrained, learners)

    def _learn_from(
        self, episodes: Sequence[Demonstration], untrained: list[Episode], learners: Learners
    ) -> None:
        sampler, portfolio = learners.sampler, learners.portfolio
        # Under constraints, a controller that earns little may be the only one to keep them.
        is_comparable = not (learners.config.constraint or self._has_seeded_members)
        worth = worth_of(episodes, [each.steps.rewards for each in untrained if each.steps and is_comparable])
        if worth is Worth.WORSE:
            _log.warning(_WORSE)
            return
        rng = sampler.seeds.rng("cloning")
        learners.normaliser.update(_some_states(episodes, rng))
        scaling = learners.normaliser.scaling
        if portfolio and (not learners.config.constraint or episodes[0].costs is not None):
            scale, room = learners.config.reward_scale, portfolio.replay.capacity // 2
            streams = partial(sampler.seeds.rng, "demonstrations")
            portfolio.store_demonstrations(_best_experience(episodes, scale, room), scaling, streams)
        if can_clone_into(self._network):
            self._clone = cloned(self._network, episodes, scaling, rng)
            # A clone that is no better would only make the learners and the members all alike.
            self._migrates = worth is Worth.BETTER
            if portfolio and self._migrates and not learners.config.init_policy:
                for index in range(learners.count):
                    portfolio.load(index, self._clone.weights)

    def migrants(self, generation: int, scaling: Scaling) -> dict[str, np.ndarray]:
        if not (self._clone and self._migrates) or generation > _MIGRATIONS:
            return {}
        return {CLONE: weights_under(self._clone, scaling)}

    def candidates(self) -> list[Candidate]:
        """Their training return puts them first where the budget does not cover a whole race."""
        actors = {"demonstrating policy": self._policy, CLONE: self._clone}
        return [Candidate(f"the {name}", name, each, None, math.inf) for name, each in actors.items() if each]

    def state(self) -> dict[str, Any]:
        if not (clone := self._clone):
            return {}
        return {"weights": clone.weights, "scaling": vars(clone.scaling), "migrates": self._migrates}

    def restore(self, state: dict[str, Any]) -> None:
        """Every checkpoint comes after the first step, so the episodes have been used."""
        self._unused = ()
        if state:
            self._clone = Actor(self._network, state["weights"], Scaling(**state["scaling"]))
            self._migrates = state["migrates"]


def _some_states(episodes: Sequence[Demonstration], rng: np.random.Generator) -> np.ndarray:
    states = np.concatenate([each.states for each in episodes])
    return states[rng.permutation(len(states))[:_MOST_COUNTED_STEPS]]


def _best_experience(episodes: Sequence[Demonstration], reward_scale: float, room: int) -> list[Trajectory]:
    """The episodes of the highest returns that fit in `room` steps. The best is last, so it stays longest."""
    usable = [(steps, each) for each in episodes if (steps := each.experience())]
    chosen = []
    for steps, episode in sorted(usable, key=lambda each: -each[0].rewards.sum()):
        if (length := min(len(steps.rewards), room)) <= 0:
            break
        rewards, room = steps.rewards[-length:] * reward_scale, room - length
        observations, actions = steps.observations[-length - 1 :], steps.actions[-length:]
        costs = None if episode.costs is None else episode.costs[-length:]
        chosen.append(Trajectory(observations, actions, rewards, episode.terminated, POPULATION, costs=costs))
    return chosen[::-1]
