"""Evolutionary stochastic gradient descent (Cui et al. 2018). A frame is one member's training sample."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch

from erl.champion.schedule import EvaluationSchedule
from erl.data.dataset import Dataset
from erl.data.loop import FIRST_COLUMNS, TEST_COLUMNS, Candidate, DataLoop
from erl.data.supervised.ensemble import Ensemble
from erl.data.supervised.likelihoods import log_loss
from erl.data.supervised.particles import Hypernetwork
from erl.data.supervised.training import Trainer, draw_optimiser
from erl.loop import OnSteps, Row, Stopping
from erl.policies.kinds import require_same_frozen
from erl.settings.config import AUTO, Config
from populations.context import Scores
from populations.population import Population
from portfolio.learners import snapshots
from portfolio.modules.isolation import seeded
from portfolio.processes import Processes

_MEMBER_COLUMNS = "generation frames member origin parents optimiser learning_rate fitness fate"
_METRICS = "diversity takeover selection_intensity validation_log_loss test_log_loss test_member_log_loss"
# Lexicase selection sees a member's fitness on this many parts of the validation rows.
_LEXICASE_PARTS = 20
_FEWEST_STEPS, _USUAL_STEPS, _MOST_STEPS = 5, 200, 1000


class SupervisedLoop(DataLoop):
    """Members take gradient steps, are scored on the validation part, and are bred.

    There is no `population` for a lone member, nor for a hypernetwork, which draws new members each
    generation.
    """

    def __init__(
        self,
        config: Config,
        data: Dataset,
        trainer: Trainer,
        population: Population | None,
        processes: Processes,
    ) -> None:
        # Saving the best generation is the early stopping that prevents overfitting, so each is evaluated.
        schedule = EvaluationSchedule(1 if config.eval_every == AUTO else config.eval_every, 1.0)
        super().__init__(config, trainer.options, data, schedule)
        self.columns = {
            "population": _MEMBER_COLUMNS.split(),
            "progress": [*FIRST_COLUMNS, *_METRICS.split(), *TEST_COLUMNS],
        }
        self._trainer, self._population, self._processes = trainer, population, processes
        self._genomes = np.stack([trainer.network.initial(self._seeds.rng("founder", 0))])
        self._hypernetwork = None
        if trainer.options.ensemble == "hypernetwork":
            with seeded(rng := self._seeds.rng("hypernetwork")):
                self._hypernetwork = Hypernetwork(trainer.network, rng).to(config.device)

    @contextmanager
    def opened(self, folder: Path, stopping: Stopping, on_steps: OnSteps | None) -> Iterator[None]:
        with self._processes.opened():
            self._processes.share(self._trainer)
            yield

    def _train(self) -> tuple[Row, list[Row]]:
        config, trainer, population = self.config, self._trainer, self._population
        rng, size = self._seeds.rng("steps", self._generation), config.population
        steps, breeds = self._plan_generation()
        frames = min(size * steps * config.batch_size, config.frames - self._frames)
        self._frames += frames
        choices = [draw_optimiser(trainer.options, rng) for _ in range(size)]
        if self._hypernetwork:
            choices = choices[:1] * size
            self._genomes = self._processes.run(
                trainer.train_hypernetwork, self._hypernetwork, self._genomes, choices, frames // size, rng
            )
        else:
            before = population.genomes if population else self._genomes
            after = self._processes.run(trainer.train, before, choices, frames // size, rng)
            # A member whose optimiser diverged stays as it was, and draws another next time.
            self._genomes = np.where(np.isfinite(after).all(axis=1, keepdims=True), after, before)

        self._ensemble = Ensemble.calibrated(
            trainer.network, trainer.likelihood, self._genomes, self._data.validation
        )
        self._log_likelihoods = self._ensemble.log_likelihoods(self._data.validation)
        fitness = self._log_likelihoods.mean(1).numpy()
        row = {"fitness_best": fitness.max(), "fitness_mean": fitness.mean()}
        row["diversity"] = float(self._genomes.var(axis=0).mean() ** 0.5)
        members = [
            {"member": index, "origin": "drawn" if self._hypernetwork else "initial", "fitness": score}
            | choice._asdict()
            for index, (choice, score) in enumerate(zip(choices, fitness, strict=True))
        ]
        if population:
            population.set_genomes(self._genomes)
            row |= self._breed(population, members) if breeds else {}
        return row, members

    def _plan_generation(self) -> tuple[int, bool]:
        """The number of steps, and whether breeding follows them.

        A small table may be overfitted within one generation of the usual length. So that first stretch is
        cut into short generations, each as long as all before it, and any of them may give the saved model.
        Breeding waits until the stretch is over, or it would soon leave copies of one member, which make a
        poor ensemble.
        """
        config, steps = self.config, self._trainer.options.steps
        if isinstance(steps, int):
            return steps, True
        epoch = len(self._data.training.rows) // config.batch_size
        usual = min(max(epoch, _USUAL_STEPS), _MOST_STEPS)
        taken = self._frames // (config.population * config.batch_size)
        if taken >= usual:
            return usual, True
        end = usual
        while end // 2 > max(taken, epoch, _FEWEST_STEPS):
            end //= 2
        return end - taken, end == usual

    def _breed(self, population: Population, rows: list[Row]) -> Row:
        """Adds each member's lineage and fate to its row, and returns the metrics of selection."""
        members, takeover = population.members, population.takeover()
        parts = self._log_likelihoods.tensor_split(
            min(_LEXICASE_PARTS, self._log_likelihoods.shape[1]), dim=1
        )
        cases = torch.stack([part.mean(1) for part in parts], dim=1).numpy()
        scores = Scores(self._log_likelihoods.mean(1).numpy(), self._generation, self._frames, returns=cases)
        turnover = population.advance(scores, self._seeds.rng("breeding", self._generation))
        for row, member, fate in zip(rows, members, turnover.fates, strict=True):
            parents = " ".join(map(str, member.parents))
            row |= {"member": member.number, "origin": member.origin, "parents": parents, "fate": fate}
        return {"takeover": takeover, "selection_intensity": turnover.intensity}

    def _candidate(self) -> Candidate:
        tree = {
            "model": "predictor",
            "network": self._trainer.network.describe(),
            "coder": self._data.coder.description,
            "target": self._data.target,
            "weights": self._genomes,
            "sharpness": self._ensemble.sharpness,
        }
        loss = log_loss(self._log_likelihoods)
        return Candidate(tree, "ensemble", loss, {"validation_log_loss": loss})

    def _test(self, candidate: Candidate) -> Row:
        score = self._ensemble.score(self._data.test)
        guess = {}
        if "choices" in (self._data.target or {}):
            counts = np.unique(self._data.test.targets, return_counts=True)[1]
            guess["majority_share"] = float(counts.max() / counts.sum())
        return guess | {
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
            require_same_frozen(self._trainer.network, self._champion["network"])
        if self._population:
            self._population.restore(state["population"])
            return
        self._genomes = state["genomes"]
        if self._hypernetwork:
            snapshots.restore(self._hypernetwork, state["hypernetwork"], self.config.device)
