"""The evolutionary GAN as a loop. A frame is one real sample that the discriminator trains on."""

from typing import Any

import numpy as np
import torch

from erl.champion.schedule import EvaluationSchedule
from erl.data.dataset import Dataset
from erl.data.gan.adversaries import CROSSOVER, Adversaries, Discriminator, folded
from erl.data.gan.discrepancy import MOST_SAMPLES, Discrepancy, tested_generator
from erl.data.gan.generator import drawn_rows, founder, generator_network
from erl.data.loop import FIRST_COLUMNS, TEST_COLUMNS, DataLoop, Tree
from erl.data.options import GanOptions
from erl.errors import RunError
from erl.loop import Row
from erl.settings.config import Config
from populations.context import Context
from portfolio.learners import snapshots
from portfolio.modules.isolation import seeded


class GanLoop(DataLoop):
    """A generation is many rounds. In each the discriminator learns, and `select` picks children."""

    def __init__(self, config: Config, options: GanOptions, data: Dataset, select: Any) -> None:
        super().__init__(config, options, data, EvaluationSchedule(config.eval_every, 1.0))
        self._options, self._select, self._operators = options, select, [*options.losses, CROSSOVER]
        shares = [f"selected_{name}" for name in self._operators]
        self.columns = {
            "population": [
                "generation",
                "frames",
                "operator",
                "children",
                "selected",
                "fitness",
                "quality",
                "variety",
            ],
            "progress": [
                *FIRST_COLUMNS,
                "discriminator_loss",
                *shares,
                "validation_mmd",
                "test_mmd",
                *TEST_COLUMNS,
            ],
        }
        self._network = network = generator_network(options.latent, config.hidden, data.coder)
        mean = data.training.rows.mean(axis=0)
        founders = [
            founder(network, data.coder, mean, self._seeds.rng("founder", index))
            for index in range(config.population)
        ]
        with seeded(self._seeds.rng("discriminator")):
            discriminator = Discriminator(data.coder, config.critic_hidden).to(config.device)
        self._real = torch.tensor(data.training.rows, device=config.device)
        self._rivals = Adversaries(
            options, data.coder, network, self._real.new_tensor(np.stack(founders)), discriminator
        )
        self._validation = Discrepancy(data.validation.rows)

    def _train(self) -> tuple[Row, list[Row]]:
        config, rivals, rng = self.config, self._rivals, self._seeds.rng("rounds", self._generation)
        # For each operator: its children, those selected, and the sums of their quality and diversity.
        tally, losses, bests = np.zeros((len(self._operators), 4)), [], []
        rivals.settle(self._frames)
        for _ in range(self._options.rounds):
            for _ in range(self._options.discriminator_steps):
                if count := min(config.batch_size, config.frames - self._frames):
                    real = self._real[torch.randint(len(self._real), (count,), device=config.device)]
                    losses.append(rivals.discriminate(real, rng))
                    self._frames += count
            bests.append(self._select_children(real, rng, tally))
            if self._frames == config.frames:
                break
        if not all(each.isfinite().all() for each in (*rivals.parents, *losses[-1:])):
            raise RunError("The GAN has diverged. Start again with a lower learning_rate.")
        with np.errstate(invalid="ignore"):
            means = tally[:, 2:] / tally[:, :1]
        rows = [
            {
                "operator": name,
                "children": int(made),
                "selected": int(kept),
                "fitness": rivals.summed(scores)[()],
            }
            | {"quality": scores[0], "variety": scores[1]}
            for name, (made, kept, *_), scores in zip(self._operators, tally, means, strict=True)
        ]
        row = {f"selected_{each['operator']}": each["selected"] / tally[:, 1].sum() for each in rows}
        row["fitness_best"] = np.mean(bests)
        row["fitness_mean"] = rivals.summed(tally[:, 2:].sum(axis=0) / tally[:, 0].sum())[()]
        return row | {"discriminator_loss": torch.stack(losses).mean().item()}, rows

    def _select_children(self, real: torch.Tensor, rng: np.random.Generator, tally: np.ndarray) -> float:
        """Returns the best fitness."""
        rivals, size, kinds = self._rivals, self.config.population, len(self._options.losses)
        children, scores, pair = rivals.brood(real, rng, crosses=rng.random() < self.config.crossover_rate)
        fitness = rivals.summed(scores)
        operators = np.array([*range(kinds)] * size + [kinds] * bool(pair))
        chosen = np.zeros(1, int)
        if len(fitness) > 1:
            chosen = self._select(fitness, size, rng, self._context(children.weights, scores, operators))
            children = children.rows(chosen)
        rivals.keep(children)
        np.add.at(
            tally,
            operators,
            np.c_[np.ones(len(fitness)), np.bincount(chosen, minlength=len(fitness)), scores.T],
        )
        return float(fitness.max())

    def _context(self, weights: torch.Tensor, scores: np.ndarray, operators: np.ndarray) -> Context | None:
        if not self._select.wants_context:
            return None
        return Context(
            layout=self._network.layout,
            generation=self._generation,
            frames=self._frames,
            genomes=weights.numpy(force=True).copy(),
            fitness=self._rivals.summed(scores),
            returns=scores.T.astype(float),
            lengths=np.ones(scores.T.shape, int),
            ages=np.zeros(len(operators), int),
            origins=tuple(self._operators[each] for each in operators),
        )

    def _contender(self) -> tuple[Tree, float, Row]:
        shared = {"model": "generator", "latent": self._options.latent, "hidden": list(self.config.hidden)}
        shared |= {
            "coder": self._data.coder.description,
            "prior": self._rivals.prior,
            "info": {"origin": "generator"},
        }
        models = [
            shared | {"weights": folded(self._network, each)}
            for each in self._rivals.parents[3].numpy(force=True)
        ]
        losses = [
            self._validation(drawn_rows(each, MOST_SAMPLES, self._seeds.rng("validation")))[0]
            for each in models
        ]
        return models[int(np.argmin(losses))], min(losses), {"validation_mmd": min(losses)}

    def _tested(self, model: Tree) -> Row:
        score = tested_generator(model, self._data, self.config.seed)
        row = {"test_return": score["mean"], "test_std": score["std"], "test_mmd": -score["mean"]}
        return row | {"test_samples": score["samples"]}

    def state(self) -> dict[str, Any]:
        return super().state() | {
            "rivals": snapshots.snapshot(self._rivals),
            "selection": self._select.state(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        snapshots.restore(self._rivals, state["rivals"], self.config.device)
        self._select.restore(state["selection"])
