"""The evolutionary GAN as a loop. A frame is one real sample that the discriminator trains on."""

from typing import Any

import numpy as np
import torch

from erl.champion.schedule import EvaluationSchedule
from erl.data.dataset import Dataset
from erl.data.gan.generator import draw_rows, generator_network, initial_weights
from erl.data.gan.mmd import MOST_SAMPLES, Mmd
from erl.data.gan.model import Generator
from erl.data.gan.networks import BatchedGenerators, Discriminator
from erl.data.gan.training import GanTrainer
from erl.data.loop import FIRST_COLUMNS, TEST_COLUMNS, Candidate, DataLoop
from erl.data.options import GanOptions
from erl.errors import RunError
from erl.loop import Row
from erl.settings.config import Config
from populations.context import Context
from portfolio.learners import snapshots
from portfolio.modules.isolation import seeded

_POPULATION_COLUMNS = [
    "generation",
    "frames",
    "operator",
    "children",
    "selected",
    "fitness",
    "quality",
    "variety",
]


class _OperatorTotals:
    """For each operator: its children, those selected, and their summed quality and diversity."""

    def __init__(self, operators: int) -> None:
        self.children, self.selected = np.zeros(operators, int), np.zeros(operators, int)
        self.scores = np.zeros((operators, 2))

    def add(self, operators: np.ndarray, scores: np.ndarray, selected: np.ndarray) -> None:
        np.add.at(self.children, operators, 1)
        np.add.at(self.selected, operators[selected], 1)
        np.add.at(self.scores, operators, scores.T)


class GanLoop(DataLoop):
    """A generation is many rounds.

    In each, the discriminator learns, and `select` picks among the children.
    """

    def __init__(self, config: Config, options: GanOptions, data: Dataset, select: Any) -> None:
        super().__init__(config, options, data, EvaluationSchedule(config.eval_every, 1.0))
        self._options, self._select, self._operators = options, select, [*options.losses, "crossover"]
        metrics = ["discriminator_loss", *(f"selected_{name}" for name in self._operators)]
        self.columns = {
            "population": _POPULATION_COLUMNS,
            "progress": [*FIRST_COLUMNS, *metrics, "validation_mmd", "test_mmd", *TEST_COLUMNS],
        }
        self._real = torch.tensor(data.training.rows, device=config.device)
        self._validation_mmd = Mmd(data.validation.rows[:MOST_SAMPLES])
        network, mean_row = (
            generator_network(options.latent, config.hidden, data.coder),
            data.training.rows.mean(axis=0),
        )
        genomes = [
            initial_weights(network, data.coder, mean_row, self._seeds.rng("founder", index))
            for index in range(config.population)
        ]
        with seeded(self._seeds.rng("discriminator")):
            discriminator = Discriminator(data.coder, config.critic_hidden).to(config.device)
        generate = BatchedGenerators(network, data.coder, self._real.device)
        self._trainer = GanTrainer(options, generate, self._real.new_tensor(np.stack(genomes)), discriminator)

    def _train(self) -> tuple[Row, list[Row]]:
        config, trainer, rng = self.config, self._trainer, self._seeds.rng("rounds", self._generation)
        totals, losses, best_fitnesses = _OperatorTotals(len(self._operators)), [], []
        trainer.anneal(self._frames)
        for _ in range(self._options.rounds):
            for _ in range(self._options.discriminator_steps):
                if count := min(config.batch_size, config.frames - self._frames):
                    real = self._real[torch.randint(len(self._real), (count,), device=config.device)]
                    losses.append(trainer.train_discriminator(real, rng))
                    self._frames += count
            best_fitnesses.append(self._evolve_generators(real, rng, totals))
            if self._frames == config.frames:
                break
        if not all(each.isfinite().all() for each in (*trainer.generators, losses[-1])):
            raise RunError("The GAN has diverged. Start again with a lower learning_rate.")

        shares = totals.selected / totals.selected.sum()
        progress = {f"selected_{name}": share for name, share in zip(self._operators, shares, strict=True)}
        progress |= {
            "fitness_best": np.mean(best_fitnesses),
            "fitness_mean": float(trainer.fitness(totals.scores.sum(axis=0) / totals.children.sum())),
            "discriminator_loss": torch.stack(losses).mean().item(),
        }
        return progress, [self._operator_row(totals, index) for index in range(len(self._operators))]

    def _operator_row(self, totals: _OperatorTotals, index: int) -> Row:
        row = {
            "operator": self._operators[index],
            "children": totals.children[index],
            "selected": totals.selected[index],
        }
        if not totals.children[index]:
            return row
        means = totals.scores[index] / totals.children[index]
        return row | {
            "fitness": float(self._trainer.fitness(means)),
            "quality": means[0],
            "variety": means[1],
        }

    def _evolve_generators(
        self, real: torch.Tensor, rng: np.random.Generator, totals: _OperatorTotals
    ) -> float:
        """One round of variation and selection. Returns the best child's fitness."""
        trainer, size, losses = self._trainer, self.config.population, len(self._options.losses)
        children, scores = trainer.make_children(
            real, rng, with_crossover=rng.random() < self.config.crossover_rate
        )
        fitness = trainer.fitness(scores)
        # Each child's index among the operators: every parent's mutants, and then any child by crossover.
        operators = np.append(np.tile(np.arange(losses), size), losses)[: len(fitness)]
        selected = np.zeros(1, int)
        if len(fitness) > 1:
            selected = self._select(fitness, size, rng, self._context(children.weights, scores, operators))
            children = children.take(selected)
        trainer.set_parents(children)
        totals.add(operators, scores, selected)
        return float(fitness.max())

    def _context(self, weights: torch.Tensor, scores: np.ndarray, operators: np.ndarray) -> Context | None:
        if not self._select.wants_context:
            return None
        return Context(
            layout=self._trainer.generate.network.layout,
            generation=self._generation,
            frames=self._frames,
            genomes=weights.numpy(force=True).copy(),
            fitness=self._trainer.fitness(scores),
            returns=scores.T.astype(float),
            lengths=np.ones(scores.T.shape, int),
            ages=np.zeros(len(operators), int),
            origins=tuple(self._operators[each] for each in operators),
        )

    def _candidate(self) -> Candidate:
        """The member whose averaged weights have the lowest MMD from the validation part."""
        shared = {"model": "generator", "latent": self._options.latent, "hidden": list(self.config.hidden)}
        shared |= {"coder": self._data.coder.description, "prior": self._trainer.prior}
        candidates = []
        for genome in self._trainer.generators.averages.numpy(force=True):
            tree = shared | {"weights": self._trainer.generate.folded(genome)}
            mmd, _ = self._validation_mmd(draw_rows(tree, MOST_SAMPLES, self._seeds.rng("validation")))
            candidates.append(Candidate(tree, "generator", mmd, {"validation_mmd": mmd}))
        return min(candidates, key=lambda each: each.validation_loss)

    def _test(self, candidate: Candidate) -> Row:
        score = Generator(candidate.tree | {"info": self._info}).test_score(self._data)
        return {
            "test_return": score["mean"],
            "test_std": score["std"],
            "test_mmd": -score["mean"],
            "test_samples": score["samples"],
        }

    def state(self) -> dict[str, Any]:
        return super().state() | {
            "rivals": snapshots.snapshot(self._trainer),
            "selection": self._select.state(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        snapshots.restore(self._trainer, state["rivals"], self.config.device)
        self._select.restore(state["selection"])
