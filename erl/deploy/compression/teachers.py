"""The originals that can be compressed. Each gives a distillation loss, and scores a student's genome."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from erl.data.dataset import Dataset
from erl.data.gan.generator import draw_latents, network_of
from erl.data.gan.model import Generator
from erl.data.model import Model
from erl.data.supervised.model import Predictor
from erl.deploy.scoring import TIMEOUT, constraint_reports
from erl.envs.task import Task
from erl.errors import InputError, RunError
from erl.hybrid.evaluation.testing import tested
from erl.policies.policy import Policy, fitted, parts_of
from erl.rollout.jobs import TEST, Episode, Job, by_agent
from erl.rollout.runners import single_process_runner
from populations.networks.mlp import Mlp
from portfolio.learners.choices import allowed_choices, by_factor
from portfolio.modules.network import ModuleNetwork

_BATCH, _BATCH_ENTRIES = 256, 100_000
_MOST_EPISODES, _MOST_ENTRIES = 200, 10_000_000
# New samples for each step of distillation, so that playing takes about as long as learning.
_SAMPLES_PER_STEP = 5
Loss = Callable[[Tensor], Tensor]


class Teacher(ABC):
    """The student starts from `genome`.

    `genomes` has all the original's networks: several for an ensemble.
    """

    genome: np.ndarray
    genomes: np.ndarray
    score_name: str

    def __init__(self, network: Any, genome: np.ndarray, inputs: int) -> None:
        if not isinstance(network, Mlp | ModuleNetwork):
            raise InputError(
                "A tabular policy or a graph network cannot be compressed, only layers of weights."
            )
        self.network: Any = network
        self.genome, self.genomes = genome, genome[None]
        self._template = network.module_with(genome) if isinstance(network, ModuleNetwork) else None
        self._batch = min(_BATCH, max(8, _BATCH_ENTRIES // inputs))

    def _outputs(self, genome: Tensor, rows: Tensor) -> Tensor:
        if self._template:
            return self.network.as_function(self._template, genome)(rows)[:, : self.network.head.outputs]
        parts = [genome[each.start : each.stop].view(each.shape) for each in self.network.layout.segments]
        for layer, (weight, bias) in enumerate(zip(parts[::2], parts[1::2], strict=True)):
            rows = torch.addmm(bias, rows.relu() if layer else rows, weight)
        return rows

    @abstractmethod
    def distillation_loss(self, student: np.ndarray, steps: int, rng: np.random.Generator) -> Loss:
        """A loss to call for that many steps.

        Each call draws a new batch, never from test episodes or test rows.
        """

    @abstractmethod
    def result(self, genome: np.ndarray | None, record: dict[str, Any]) -> Policy | Model:
        """The genome, or else the original, with its test score and the `record` in its `info`."""


class PolicyTeacher(Teacher):
    """The student imitates the teacher in the states that it visits itself (DAgger; Ross et al. 2011)."""

    score_name = "return"

    def __init__(self, policy: Policy, task: Task, seeds: list[int]) -> None:
        self._policy, self._seeds = policy, seeds
        self._actor, self._task = fitted(policy, task)
        super().__init__(self._actor.network, self._actor.weights, self._task.observations.size)
        self._episodes: list[tuple[Tensor, Tensor]] = []

    def _play(self, genome: np.ndarray, seeds: list[int], record: bool) -> list[Episode]:
        actor, task = replace(self._actor, weights=genome), self._task
        with closing(single_process_runner({TEST: task}, TIMEOUT)) as runner:
            jobs = [
                Job("the policy", actor, each, task.step_cap, TEST, record=record, stream=TEST)
                for each in seeds
            ]
            return runner.start(jobs)()

    def _collect(self, genome: np.ndarray, wanted: int, rng: np.random.Generator) -> None:
        """Plays until about that many steps are recorded, and labels them with the teacher's outputs."""
        wanted, steps, count = min(wanted, _MOST_ENTRIES // self._task.observations.size), 0, 0
        while steps < wanted and count < _MOST_EPISODES:
            # One episode first, and then as many as the mean length so far calls for.
            more = min(math.ceil((wanted - steps) * count / steps), _MOST_EPISODES - count) if steps else 1
            for episode in self._play(genome, rng.integers(2**31, size=more).tolist(), record=True):
                steps, count = steps + episode.length, count + 1
                for recorded in filter(None, (each.steps for each in by_agent([episode]))):
                    observations = recorded.observations[:-1].astype(np.float32)
                    rows = torch.tensor(self._actor.scaling(observations))
                    self._episodes.append((rows, self._outputs(torch.tensor(self.genome), rows).detach()))

    def distillation_loss(self, student: np.ndarray, steps: int, rng: np.random.Generator) -> Loss:
        if not self._episodes:
            self._collect(self.genome, _SAMPLES_PER_STEP * steps, rng)
        self._collect(student, _SAMPLES_PER_STEP * steps, rng)
        if not self._episodes:
            raise RunError("Every episode was faulty, so there is nothing to imitate. Fix the environment.")
        all_rows, all_targets = map(torch.cat, zip(*self._episodes, strict=True))
        head = self.network.head
        # Q-values may lie close together, so they are scaled until the best choice clearly stands out.
        gaps = by_factor(head, all_targets).topk(min(2, head.widest)).values.diff().abs()
        inverse_temperature = 4 / (float(gaps.median()) or 1.0) if gaps.numel() else 1.0

        def loss(genome: Tensor) -> Tensor:
            if self.network.memory:
                rows, targets = self._episodes[rng.integers(len(self._episodes))]
            else:
                chosen = torch.tensor(rng.integers(len(all_rows), size=self._batch))
                rows, targets = all_rows[chosen], all_targets[chosen]
            outputs = self._outputs(genome, rows)
            if not head.discrete:
                # The second term reaches a student whose tanh is saturated on the wrong side.
                return ((outputs.tanh() - targets.tanh()) ** 2 + 0.01 * (outputs - targets).abs()).mean()
            forbidden = ~allowed_choices(head, rows)
            student_logits, teacher_logits = (
                (inverse_temperature * by_factor(head, each)).masked_fill(forbidden, -1e9)
                for each in (outputs, targets)
            )
            return -(teacher_logits.softmax(2) * student_logits.log_softmax(2)).sum(2).mean()

        return loss

    def result(self, genome: np.ndarray | None, record: dict[str, Any]) -> Policy:
        genome = self.genome if genome is None else genome
        score = tested(played := self._play(genome, self._seeds, record=False))
        actor, *codecs = parts_of(self._policy)
        info = self._policy.info | record | {"test_seeds": self._seeds, "test_info": score["info"]}
        info |= {"test_return": score["mean"], "test_std": score["std"], "test_faults": score["faults"]}
        info |= constraint_reports(self._policy.info.get("constraint"), played)
        return Policy(replace(actor, weights=genome), *codecs, info)  # type: ignore[arg-type, call-arg]


def _with_test_score(model: Model, data: Dataset, record: dict[str, Any]) -> Model:
    score = model.test_score(data)
    kept = {name: each for name, each in model.info.items() if not name.startswith(("test_", "validation_"))}
    scores = {"test_return": score["mean"], "test_std": score["std"], "test_samples": score["samples"]}
    model.tree["info"] = kept | record | scores
    return model


class PredictorTeacher(Teacher):
    """The ensemble teaches one network, which starts as its best member, on mixup blends of training rows."""

    def __init__(self, model: Predictor, data: Dataset) -> None:
        self._tree, self._ensemble, self._data = model.tree, model.ensemble, data
        ensemble = self._ensemble
        best = int(ensemble.log_likelihoods(data.validation).mean(1).argmax())
        super().__init__(ensemble.network, ensemble.genomes[best], data.coder.size)
        self._likelihood, self._sharpness = ensemble.likelihood, ensemble.sharpness[[best]]
        self.genomes, self.score_name = ensemble.genomes, model.score_name

    def distillation_loss(self, student: np.ndarray, steps: int, rng: np.random.Generator) -> Loss:
        training = self._data.training.rows
        count = min(2 * _SAMPLES_PER_STEP * steps, 100_000, _MOST_ENTRIES // training.shape[1])
        first, second = training[rng.integers(len(training), size=(2, count))]
        blends = first + rng.beta(0.4, 0.4, (count, 1)).astype(np.float32) * (second - first)
        rows = torch.tensor(blends)
        targets = self._likelihood.distillation_targets(self._ensemble.outputs(blends))

        def loss(genome: Tensor) -> Tensor:
            chosen = torch.tensor(rng.integers(count, size=self._batch // 2))
            outputs = self._likelihood.sharpened(
                self._outputs(genome, rows[chosen]), torch.tensor(self._sharpness)
            )[0]
            return self._likelihood.distillation_loss(outputs, targets[chosen]).mean()

        return loss

    def result(self, genome: np.ndarray | None, record: dict[str, Any]) -> Model:
        changes = {} if genome is None else {"weights": genome[None], "sharpness": self._sharpness}
        return _with_test_score(Predictor(self._tree | changes, self.network), self._data, record)


class GeneratorTeacher(Teacher):
    """The student imitates the teacher's outputs for the same latents."""

    score_name = Generator.score_name

    def __init__(self, model: Generator, data: Dataset) -> None:
        self._tree, self._data = model.tree, data
        super().__init__(network := network_of(self._tree), self._tree["weights"], network.inputs)

    def distillation_loss(self, student: np.ndarray, steps: int, rng: np.random.Generator) -> Loss:
        teacher = torch.tensor(self.genome)

        def loss(genome: Tensor) -> Tensor:
            latents = torch.tensor(draw_latents(self.network, self._tree["prior"], self._batch, rng)[1])
            return (self._outputs(genome, latents) - self._outputs(teacher, latents)).abs().mean()

        return loss

    def result(self, genome: np.ndarray | None, record: dict[str, Any]) -> Model:
        changes = {} if genome is None else {"weights": genome}
        return _with_test_score(Generator(self._tree | changes), self._data, record)
