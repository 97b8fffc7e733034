"""A population of policies for ask and tell, where the user plays the episodes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from erl.errors import InputError
from erl.hybrid.build.engine import assemble
from erl.policies.archive import SavedArchive
from erl.policies.policy import Policy, policy_from_tree, policy_tree
from erl.rollout.jobs import TRAIN
from erl.settings.config import Config
from populations.population import BreedingInputs

_CONTEXT_STATES = 256


class PolicyPhenotypes:
    """Implements `erl.functions.ask_and_tell.Phenotypes`."""

    def __init__(self, env: Any, **settings: Any) -> None:
        # Nothing is probed, since the engine plays no episode. Every policy acts greedily.
        config = Config(
            env=env,
            learners=(),
            boltzmann_share=0,
            play="together",
            frame_cost=0.1,
            kernel="torch",
            **settings,
        )
        engine = assemble(config)
        assert engine.population is not None
        self.population, self.config = engine.population, engine.config
        self._normaliser, self._evaluator = engine.normaliser, engine.evaluator
        self._codec = engine.tasks[TRAIN].observations

    def members(self, frames: int) -> list[Policy]:
        actors = self.population.actors(self._normaliser.scaling)
        return [self._evaluator.untested(actor, "ask", frames) for actor in actors]

    def favourite(self, frames: int) -> Policy | None:
        actor = self.population.favourite_actor(self._normaliser.scaling)
        return self._evaluator.untested(actor, "ask", frames) if actor else None

    def observe(self, observations: Sequence[Any] | None) -> BreedingInputs:
        normaliser = self.population.normaliser or self._normaliser
        old_scaling, states = normaliser.scaling, np.zeros((0, self._codec.size), np.float32)
        if observations is not None and len(observations):
            seen = np.concatenate([self._codec.encode(each, False) for each in observations])
            if not np.isfinite(seen).all():
                raise InputError("An observation holds NaN or infinity. Leave it out.")
            normaliser.update(seen)
            states = normaliser.scaling(seen[np.linspace(0, len(seen) - 1, _CONTEXT_STATES).astype(int)])
        return BreedingInputs(states=states, old_scaling=old_scaling, new_scaling=normaliser.scaling)

    def saved_archive(self, archive: dict[str, Any], frames: int) -> SavedArchive:
        template = policy_tree(self.members(frames)[0])
        return SavedArchive({"archive": archive, "policy": template}, self._evaluator.factory)

    def state(self, best: Policy | None) -> dict[str, Any]:
        return {"best": best and policy_tree(best), "normaliser": self._normaliser.state()}

    def restore(self, state: dict[str, Any]) -> Policy | None:
        self._normaliser.restore(state["normaliser"])
        return state["best"] and policy_from_tree(state["best"], self._evaluator.factory)
