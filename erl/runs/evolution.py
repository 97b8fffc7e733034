"""Ask and tell: evolution for those who score the members themselves."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from erl import storage
from erl.errors import InputError
from erl.evolution.population import vector_population
from erl.hybrid.build.engine import assemble
from erl.policies.archive import SavedArchive
from erl.policies.policy import Policy, policy_from_tree, policy_tree
from erl.rollout.jobs import TRAIN
from erl.seeds import Seeds
from erl.settings.config import Config
from erl.settings.stored import same_setting, stored_settings
from populations.breeding import best_of
from populations.context import Scores
from populations.population import Surroundings
from populations.vectors import Vectors

_SETTINGS = "seed population elite_share evolution selection mutation crossover mutation_rate crossover_rate"
_POLICY_SETTINGS = (
    "env_kwargs wrapper frame_skip frame_stack action_mask network hidden founders "
    "normalize_observations init_policy"
)


class Evolution:
    """A population of plain vectors with `genes` genes, or of policies for the spaces of `env`.

    Vectors start from `low` to `high`, and stay there if `bounded`. `settings` are those of `Config`.
    `best` and `best_fitness` are of the highest score that has been told.
    """

    def __init__(
        self,
        *,
        genes: int | None = None,
        low: ArrayLike = -1.0,
        high: ArrayLike = 1.0,
        bounded: bool = True,
        env: Any = None,
        **settings: Any,
    ) -> None:
        if (genes is None) == (env is None):
            raise InputError("Give either genes, for plain vectors, or env, for policies.")
        self._names = _SETTINGS.split() + (_POLICY_SETTINGS.split() if genes is None else [])
        if others := sorted(settings.keys() - self._names):
            raise InputError(
                f"This Evolution has no setting {others[0]!r}. It has: {', '.join(self._names)}."
            )
        self._engine = None
        if genes is None:
            # The user plays the episodes, so nothing is probed; and a policy acts greedily.
            config = Config(
                env=env, learners=(), boltzmann_share=0, play="together", kernel="numpy", **settings
            )
            self._engine = assemble(config)
            assert self._engine.population is not None
            self._population, self._config = self._engine.population, self._engine.config
        else:
            try:
                vectors = Vectors(genes, low, high, bounded)
            except ValueError as error:
                raise InputError(f"These vectors are not possible: {error}.") from None
            self._population, self._config = vector_population(Config(env="", **settings), vectors, True)
        self.generation = self._frames = 0
        self.best: np.ndarray | Policy | None = None
        self.best_fitness = -math.inf

    def ask(self) -> Any:
        """The members: an array `[members, genes]`, or a list of `Policy`. It is the same until `tell`."""
        if self._engine is None:
            return self._population.genomes.copy()
        return [self._policy(actor) for actor in self._population.actors(self._engine.normaliser.scaling)]

    def _policy(self, actor: Any) -> Policy:
        assert self._engine is not None
        return self._engine.evaluator.untested(actor, "ask", self._frames)

    def tell(
        self,
        fitness: ArrayLike,
        *,
        returns: ArrayLike | None = None,
        lengths: ArrayLike | None = None,
        behaviour: ArrayLike | None = None,
        info: Mapping[str, ArrayLike] | None = None,
        observations: Sequence[Any] | None = None,
    ) -> dict[str, Any]:
        """Give a score per member, higher being better, and get the generation's figures.

        `observations` is a list of any that the policies met, which moves their normalisation.
        """
        population, engine = self._population, self._engine
        scores = self._scores(fitness, returns, lengths, behaviour, info or {})
        members, surroundings = self.ask(), Surroundings()
        if engine:
            surroundings = self._observe(observations)
        elif observations is not None:
            raise InputError("Plain vectors have no observations. Leave them out.")
        row: dict[str, Any] = {"diversity": population.diversity(), "takeover": population.takeover()}
        population.advance(scores, Seeds(self._config.seed).rng("breeding", scores.generation), surroundings)
        self.generation, self._frames = scores.generation, scores.frames
        row |= dict.fromkeys(["fitness_best", "fitness_mean"])
        if len(sound := best_of(scores.fitness, len(members))):
            best = float(scores.fitness[sound[0]])
            row |= {"fitness_best": best, "fitness_mean": float(scores.fitness[sound].mean())}
            if best > self.best_fitness:
                self.best, self.best_fitness = members[sound[0]], best
        return {"generation": self.generation, "frames": self._frames, **row, **population.breeder.log()}

    def _scores(self, fitness: Any, returns: Any, lengths: Any, behaviour: Any, info: Any) -> Scores:
        fitness, returns = self._table("fitness", fitness, 1), self._table("returns", returns, 2)
        lengths, behaviour = self._table("lengths", lengths, 2), self._table("behaviour", behaviour, 2)
        if behaviour is None and self._population.needs_behaviour:
            raise InputError(
                "This evolution needs to know what members did. Add behaviour=[members, entries]."
            )
        frames = self._frames + (len(fitness) if lengths is None else int(np.nansum(lengths)))
        info = {name: self._table(f"info[{name!r}]", values, 1) for name, values in info.items()}
        return Scores(fitness, self.generation + 1, frames, returns, lengths, behaviour, info=info)

    def _table(self, name: str, values: Any, axes: int) -> Any:
        if values is None and name != "fitness":
            return None
        count = len(self._population.members)
        try:
            table = np.array(values, float)
        except (TypeError, ValueError):
            raise InputError(f"{name} must hold numbers only, and equally many for each member.") from None
        if not (1 <= table.ndim <= axes and len(table) == count and table.size):
            wanted = "one number" if axes == 1 else "a row"
            raise InputError(
                f"{name} has the shape {table.shape}. Give {wanted} for each of {count} members."
            )
        return table if axes == 1 else table.reshape(count, -1)

    def _observe(self, observations: Sequence[Any] | None) -> Surroundings:
        assert self._engine is not None
        normaliser, codec = (
            self._population.normaliser or self._engine.normaliser,
            self._engine.tasks[TRAIN].observations,
        )
        played, states = normaliser.scaling, np.zeros((0, codec.size), np.float32)
        if observations is not None and len(observations):
            seen = np.concatenate([codec.encode(each, False) for each in observations])
            if not np.isfinite(seen).all():
                raise InputError("An observation holds NaN or infinity. Leave it out.")
            normaliser.update(seen)
            states = normaliser.scaling(seen[np.linspace(0, len(seen) - 1, 256).astype(int)])
        return Surroundings(states=states, played=played, coming=normaliser.scaling)

    @property
    def favourite(self) -> np.ndarray | Policy | None:
        """The strategy's own best guess, such as the mean of `es`. None if it has none."""
        if self._engine is None:
            vector = self._population.favourite()
            return None if vector is None else vector.copy()
        actor = self._population.favourite_actor(self._engine.normaliser.scaling)
        return self._policy(actor) if actor else None

    @property
    def archive(self) -> SavedArchive | None:
        """A copy of the archive of map-elites."""
        archive = getattr(self._population.breeder, "archive", None)
        blank = policy_tree(self.ask()[0]) if self._engine else None
        return archive and SavedArchive(
            {"archive": archive.state(), "policy": blank}, self._engine and self._engine.evaluator.recipe
        )

    def _settings(self) -> dict[str, Any]:
        stored = stored_settings(self._config)
        return {name: stored[name] for name in self._names}

    def save(self, path: str | Path) -> None:
        """Write all the state to one file. Nothing is pickled."""
        state = {
            "settings": self._settings(),
            "shape": list(self._population.genomes.shape),
            "counts": [self.generation, self._frames, self.best_fitness],
            "best": policy_tree(self.best) if isinstance(self.best, Policy) else self.best,
            "population": self._population.state(),
            "normaliser": self._engine and self._engine.normaliser.state(),
        }
        storage.save_as(path, "population", state)

    def load(self, path: str | Path) -> None:
        """Go on from what `save` wrote. This one must have been made with the same arguments."""
        state, own = storage.load(Path(path).expanduser(), "population"), self._settings()
        if state["shape"] != list(self._population.genomes.shape) or bool(state["normaliser"]) != bool(
            self._engine
        ):
            raise InputError(
                f"{path} holds other genomes, {state['shape']}. Make this Evolution as that one was."
            )
        for name, old in state["settings"].items():
            if not same_setting(name, old, own[name]):
                raise InputError(f"{path} was made with {name}={old!r}, not {own[name]!r}. Give the same.")
        self._population.restore(state["population"])
        self.generation, self._frames, self.best_fitness = state["counts"]
        recipe = self._engine and self._engine.evaluator.recipe
        self.best = (
            policy_from_tree(state["best"], recipe) if isinstance(state["best"], dict) else state["best"]
        )
        if self._engine:
            self._engine.normaliser.restore(state["normaliser"])
