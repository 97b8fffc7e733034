"""Evolutionary stochastic gradient descent (Cui et al. 2018). A frame is one member's training sample."""

from typing import Any

import numpy as np
import torch

from erl.champion.schedule import EvaluationSchedule
from erl.data.dataset import Dataset
from erl.data.loop import FIRST_COLUMNS, TEST_COLUMNS, DataLoop, Tree
from erl.data.supervised.ensemble import Ensemble
from erl.data.supervised.fitting import Descent, Fitting, Method, drawn_method
from erl.data.supervised.likelihoods import log_loss
from erl.data.supervised.particles import Hypernetwork
from erl.loop import Row
from erl.policies.kinds import require_same_frozen
from erl.settings.config import AUTO, Config
from populations.context import Scores
from populations.population import Population
from portfolio.learners import snapshots
from portfolio.modules.isolation import seeded

_MEMBER_COLUMNS = "generation frames member origin parents optimiser learning_rate fitness fate"
_MEASURES = "diversity takeover selection_intensity validation_log_loss test_log_loss test_member_log_loss"
# Lexicase selection sees a member's fitness on this many parts of the validation rows.
_CASES = 20
_FEWEST_STEPS, _USUAL_STEPS, _MOST_STEPS = 5, 200, 1000


class SupervisedLoop(DataLoop):
    """Members take steps, are scored on the validation part, and are bred. A hypernetwork's are drawn."""

    def __init__(
        self, config: Config, data: Dataset, fitting: Fitting, population: Population | None
    ) -> None:
        # Stopping at the best generation is what keeps a model from overfitting, so each is looked at.
        super().__init__(
            config,
            fitting.options,
            data,
            EvaluationSchedule(1 if config.eval_every == AUTO else config.eval_every, 1.0),
        )
        self.columns = {
            "population": _MEMBER_COLUMNS.split(),
            "progress": [*FIRST_COLUMNS, *_MEASURES.split(), *TEST_COLUMNS],
        }
        self._fitting, self._population = fitting, population
        self._genomes = np.stack([fitting.network.initial(self._seeds.rng("founder", 0))])
        self._hypernetwork = None
        if fitting.options.ensemble == "hypernetwork":
            with seeded(rng := self._seeds.rng("hypernetwork")):
                self._hypernetwork = Hypernetwork(fitting.network, rng).to(config.device)

    def _train(self) -> tuple[Row, list[Row]]:
        config, fitting, population = self.config, self._fitting, self._population
        rng, size = self._seeds.rng("steps", self._generation), config.population
        steps, breeds = self._steps()
        frames = min(size * steps * config.batch_size, config.frames - self._frames)
        self._frames += frames
        methods = [drawn_method(fitting.options, rng) for _ in range(size)]
        if self._hypernetwork:
            methods = methods[:1] * size
            self._genomes = self._drawn(self._hypernetwork, methods[0], frames // size, rng)
        else:
            before = population.genomes if population else self._genomes
            after = fitting.trained(before, methods, frames // size, rng)
            # A member whose optimiser diverged stays as it was, and draws another next time.
            self._genomes = np.where(np.isfinite(after).all(axis=1, keepdims=True), after, before)

        self._ensemble = Ensemble.calibrated(
            fitting.network, fitting.belief, self._genomes, self._data.validation
        )
        self._likelihoods = self._ensemble.log_likelihoods(self._data.validation)
        fitness = self._likelihoods.mean(1).numpy()
        row = {"fitness_best": fitness.max(), "fitness_mean": fitness.mean()}
        row["diversity"] = float(self._genomes.var(axis=0).mean() ** 0.5)
        members = [
            {"member": index, "origin": "drawn" if self._hypernetwork else "initial", "fitness": score}
            | method._asdict()
            for index, (method, score) in enumerate(zip(methods, fitness, strict=True))
        ]
        if population:
            population.rewrite(self._genomes)
            row |= self._breed(population, members) if breeds else {}
        return row, members

    def _steps(self) -> tuple[int, bool]:
        """A generation's steps, and whether breeding follows them.

        A small table may be overfitted within one full generation, so the first is cut into pieces that
        double. To breed after each would soon leave copies of one member, which make a poor ensemble.
        """
        config, steps = self.config, self._fitting.options.steps
        if isinstance(steps, int):
            return steps, True
        epoch = len(self._data.training.rows) // config.batch_size
        taken = self._frames // (config.population * config.batch_size)
        full = min(max(epoch, _USUAL_STEPS), _MOST_STEPS)
        end = full
        while end // 2 > max(taken, epoch, _FEWEST_STEPS):
            end //= 2
        return end - taken if taken < full else full, end == full

    def _drawn(
        self, hypernetwork: Hypernetwork, method: Method, samples: int, rng: np.random.Generator
    ) -> np.ndarray:
        fitting, size = self._fitting, self.config.population
        template = fitting.network.holding(self._genomes[0]).to(self.config.device).train()
        descent = Descent(hypernetwork.parameters(), method, fitting.options, fitting.steps_for(samples))
        for batch in fitting.batches(samples, rng):
            members = [fitting.network.as_function(template, genome) for genome in hypernetwork(size)]
            (fitting.joint_loss(members, batch) / size).backward()
            descent.step()
        return np.asarray(hypernetwork(size).numpy(force=True))

    def _breed(self, population: Population, rows: list[Row]) -> Row:
        members, takeover = population.members, population.takeover()
        parts = self._likelihoods.tensor_split(min(_CASES, self._likelihoods.shape[1]), dim=1)
        cases = torch.stack([part.mean(1) for part in parts], dim=1).numpy()
        scores = Scores(self._likelihoods.mean(1).numpy(), self._generation, self._frames, returns=cases)
        turnover = population.advance(scores, self._seeds.rng("breeding", self._generation))
        for row, member, fate in zip(rows, members, turnover.fates, strict=True):
            parents = " ".join(map(str, member.parents))
            row |= {"member": member.number, "origin": member.origin, "parents": parents, "fate": fate}
        return {"takeover": takeover, "selection_intensity": turnover.intensity}

    def _contender(self) -> tuple[Tree, float, Row]:
        data, loss = self._data, log_loss(self._likelihoods)
        model: Tree = {
            "model": "predictor",
            "network": self._fitting.network.describe(),
            "coder": data.coder.description,
        }
        model |= {"target": data.target, "weights": self._genomes, "sharpness": self._ensemble.sharpness}
        model["info"] = {"origin": "ensemble"}
        return model, loss, {"validation_log_loss": loss}

    def _tested(self, model: Tree) -> Row:
        score = self._ensemble.scored(self._data.test)
        return {
            "test_return": score["mean"],
            "test_std": score["std"],
            "test_samples": len(self._data.test.rows),
            "test_log_loss": score["log_loss"],
            "test_member_log_loss": score["member_log_loss"],
        }

    def state(self) -> dict[str, Any]:
        if self._population:
            return super().state() | {"population": self._population.state()}
        hypernetwork = self._hypernetwork and snapshots.snapshot(self._hypernetwork)
        return super().state() | {"genomes": self._genomes, "hypernetwork": hypernetwork}

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        if self._champion:
            require_same_frozen(self._fitting.network, self._champion["network"])
        if self._population:
            self._population.restore(state["population"])
            return
        self._genomes = state["genomes"]
        if self._hypernetwork:
            snapshots.restore(self._hypernetwork, state["hypernetwork"], self.config.device)
