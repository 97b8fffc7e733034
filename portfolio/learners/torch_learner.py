"""Runs an agent in plain torch as a `Learner`: feeds it batches, and reads its genome and its checkpoint."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from populations.networks.acting import Actor, Exploration
from populations.networks.normaliser import Scaling
from portfolio import costs
from portfolio.faults import LearnerFault, users_line
from portfolio.learner import COMMON_COLUMNS, LearnerSpec, Measurements
from portfolio.learner_setup import Setup
from portfolio.learners import snapshots
from portfolio.learners.agent import Agent, Batch, Noise, Report
from portfolio.learners.batches import Batches, to_device
from portfolio.learners.kit import Kit
from portfolio.learners.networks import Trainable
from portfolio.learners.optimisation import Adam
from portfolio.modules.isolation import deterministic, one_thread, seeded
from portfolio.options import ReplaySettings
from portfolio.processes import ProcessLost
from portfolio.replay.sampling import Sampler
from portfolio.replay.store import Trajectory


def defines(agent_type: type, method: str) -> bool:
    return getattr(agent_type, method) is not getattr(Agent, method)


class TorchLearner:
    threaded = False

    def __init__(
        self,
        spec: LearnerSpec,
        make_agent: Callable[[Kit], Agent],
        producer: int,
        setup: Setup,
        rng: np.random.Generator,
    ) -> None:
        self.name, self.algorithm_name, self.settings = spec.name, spec.algorithm_name, spec.settings
        self._make_agent, self._setup = make_agent, setup
        self._device = spec.settings.device or setup.device
        self._sampler = None
        if isinstance(spec.settings, ReplaySettings):
            self._sampler = Sampler(
                setup.replay, spec.settings, setup.goals, producer, setup.reward_statistics
            )
        self.reset(rng)
        agent, kit = self.agent, self._kit
        self.on_policy, self.observes = not defines(type(agent), "update"), defines(type(agent), "observe")
        self.cycle, self.columns = agent.cycle, tuple(agent.columns)
        self._has_memory = any(each.memory for each in agent.modules() if isinstance(each, Trainable))
        if self._has_memory and self._sampler and self._sampler.settings.hindsight_share:
            raise LearnerFault(
                "Hindsight cannot relabel what a network remembers. Leave hindsight_share out."
            )
        products = agent.actor_passes * kit.actor_products + agent.critic_passes * kit.critic_products
        self.update_cost = costs.TORCH.of_update(products, setup.batch)
        if self._has_memory:
            steps = spec.settings.window + getattr(spec.settings, "burn_in", 0)
            self.update_cost += costs.RECURRENT_STEP * steps * (agent.actor_passes + agent.critic_passes / 2)
        self.sample_cost = self.update_cost * agent.reuse / setup.batch

    @contextmanager
    def _errors_explained(self, doing: str) -> Iterator[None]:
        try:
            yield
        except (LearnerFault, ProcessLost):
            raise
        except Exception as error:
            problem = f"{type(error).__name__} {doing}{users_line(error)}: {str(error).rstrip('.')}"
            raise LearnerFault(f"The learner {self.name} raised {problem}.") from error

    @contextmanager
    def _learning(self, doing: str, rng: np.random.Generator) -> Iterator[None]:
        for name, module in self.agent.named_children():
            module.train(not name.startswith("target"))
        with self._errors_explained(doing), seeded(rng, self._device), torch.enable_grad():
            self._setup.processes.share(self.agent)
            yield

    def reset(self, rng: np.random.Generator) -> None:
        self._kit = Kit(self.settings, self._setup, self._device, rng)
        with self._errors_explained("when it was made"), seeded(rng, self._device):
            self.agent = self._make_agent(self._kit)
        if not isinstance(getattr(self.agent, "actor", None), Trainable):
            raise LearnerFault(f"The learner {self.name} has no policy. Set self.actor = kit.actor().")
        if self._sampler:
            self._sampler.reset_priorities()

    def actor(self, scaling: Scaling, rng: np.random.Generator | None = None) -> Actor:
        with self._errors_explained("in exploration()"):
            exploration = self.agent.exploration()
            if not isinstance(exploration, Exploration):
                raise TypeError("it must return an erl.learners.Exploration")
        with self._errors_explained("in planner()"):
            if planner := self.agent.planner():
                return Actor(self._setup.network, self.genome(), scaling, planner=planner)
        with self._errors_explained("in rollout_actor()"):
            network = self.agent.actor if rng is None else self.agent.rollout_actor(_noise(rng, self._device))
            genome = self._kit.genome_of(network)
        return Actor(self._setup.network, genome, scaling, _on_host(exploration, self._kit.head.size))

    def genome(self) -> np.ndarray:
        return self._kit.genome_of(self.agent.actor)

    def load(self, genome: np.ndarray) -> None:
        self._kit.load_genome(self.agent.actor, genome)
        if hasattr(self.agent, "target_actor"):
            self._kit.load_genome(self.agent.target_actor, genome)

    def value(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        with self._errors_explained("in value()"), one_thread(), deterministic(self._device), torch.no_grad():
            inputs = (to_device(each, self._device).float() for each in (states, actions))
            return self.agent.eval().value(*inputs).numpy(force=True)

    def observe(
        self, episodes: Sequence[Trajectory], scaling: Scaling, rng: np.random.Generator
    ) -> Measurements | None:
        batches = Batches(self._setup.replay, self._device, scaling)
        with self._learning("in observe()", rng):
            played = [batches.episode(each) for each in episodes]
            return self._means(_report(self._setup.processes.run(self.agent.observe, played)))

    def assign(self, updates: int, scaling: Scaling, rng: np.random.Generator) -> None:
        self._work = updates, scaling, rng

    def train(self) -> Measurements | None:
        (updates, scaling, rng), sampler = self._work, self._sampler
        assert sampler
        batches, step, report = Batches(self._setup.replay, self._device, scaling), 0, dict[str, Any]()

        draw = batches.of_sequences if self._has_memory else batches.of_steps
        with self._learning("in update()", rng):
            for rows, chunk in draw(sampler, updates, self._setup.batch, rng):
                reports = self._setup.processes.run(_take_updates, self.agent, chunk, step, rng, self._device)
                step += len(chunk)
                for each in reports:
                    report |= each
                if sampler.priorities:
                    losses = [*map(_sample_losses, reports, (len(batch.returns) for batch in chunk))]
                    sampler.priorities.record(rows, torch.stack(losses).sqrt().numpy(force=True))
            return self._means(report)

    def _means(self, report: Report) -> Measurements | None:
        if undeclared := sorted(report.keys() - {*COMMON_COLUMNS, *self.columns}):
            raise LearnerFault(
                f"The learner {self.name} reports {undeclared[0]!r}. Add that name to its class's `columns`."
            )
        means = {name: torch.as_tensor(values).float().mean().item() for name, values in report.items()}
        return means if self._is_finite() else None

    def _is_finite(self) -> bool:
        tensors = list(self.agent.parameters())
        for each in snapshots.attributes(self.agent).values():
            if isinstance(each, Adam | torch.optim.Optimizer):
                moments = (value for state in each.state.values() for value in state.values())
                tensors += [value for value in moments if isinstance(value, Tensor) and value.ndim]
        largest = torch.nn.utils.get_total_norm([each for each in tensors if each.numel()], torch.inf)
        return bool(largest.isfinite())

    def state(self) -> dict[str, Any]:
        priorities = self._sampler and self._sampler.priorities
        return snapshots.snapshot(self.agent) | {"priorities": priorities.state() if priorities else None}

    def restore(self, state: dict[str, Any]) -> None:
        with self._errors_explained("when its checkpoint was loaded, so its code may have changed"):
            snapshots.restore(self.agent, state, self._device)
        if self._sampler and self._sampler.priorities:
            self._sampler.priorities.restore(state["priorities"])


def _noise(rng: np.random.Generator, device: str) -> Noise:
    # Drawn with the batch axis last, as the kernel does, so that a test can give both the same noise.
    return lambda like: to_device(rng.standard_normal(like.shape[::-1], np.float32).T, device)


def _take_updates(
    agent: Agent, batches: list[Batch], first_step: int, rng: np.random.Generator, device: str
) -> list[Report]:
    noise, reports = _noise(rng, device), list[Report]()
    for step, batch in enumerate(batches, first_step):
        report = _report(agent.update(batch._replace(step=step, noise=noise)))
        # Detached, or the reports would keep every update's graph in memory.
        reports.append(
            {name: each.detach() if isinstance(each, Tensor) else each for name, each in report.items()}
        )
    return reports


def _report(result: Any) -> Report:
    if result is not None and not isinstance(result, Mapping):
        raise TypeError("it must return a dict of what to log, or None")
    return result or {}


def _sample_losses(report: Report, count: int) -> Tensor:
    losses = report.get("critic_loss")
    if not isinstance(losses, Tensor) or losses.shape != (count,):
        raise TypeError("priorities need a critic_loss with one entry for each sample")
    return losses.detach()


def _on_host(exploration: Exploration, size: int) -> Exploration:
    """An agent may give its `log_spread` as a number, or as a tensor that it goes on training."""
    log_std = exploration.log_spread
    if log_std is not None:
        log_std = np.broadcast_to(torch.as_tensor(log_std).numpy(force=True).ravel(), size).astype(np.float32)
    return Exploration(
        log_std, exploration.spread_weights, float(exploration.action_noise), float(exploration.correlation)
    )
