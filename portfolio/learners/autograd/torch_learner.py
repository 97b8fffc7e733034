"""An agent in plain torch as a `Learner`: its batches, its genome and its checkpoint."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from populations.networks.acting import Actor
from populations.networks.normaliser import Scaling
from portfolio.learner import LearnerSpec, Measurements, ReplaySettings
from portfolio.learners import costs
from portfolio.learners.autograd.agent import Agent, Batch
from portfolio.learners.autograd.networks import Networks, genome_of, load_genome
from portfolio.learners.fast.blueprints import MlpBlueprints
from portfolio.learners.setup import Setup
from portfolio.replay.sampling import NewGoals, Sampler, Samples
from portfolio.replay.store import Replay

# Updates whose rows are chosen at a time. A device is waited for once per chunk, and only for priorities.
_CHUNK = 64


@contextmanager
def _one_thread() -> Iterator[None]:
    """The bits of torch's sums depend on its number of threads."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def _weight_count(network: nn.Module) -> int:
    return sum(parameter.numel() for parameter in network.parameters())


class TorchLearner:
    on_policy = threaded = False

    def __init__(
        self,
        spec: LearnerSpec,
        agent_type: Callable[[Any, Networks], Agent],
        producer: int,
        setup: Setup,
        rng: np.random.Generator,
    ) -> None:
        assert isinstance(setup.blueprints, MlpBlueprints) and isinstance(spec.settings, ReplaySettings)
        self.name, self.algorithm_name, self.settings = spec.name, spec.algorithm_name, spec.settings
        self._agent_type, self._setup = agent_type, setup
        self._network, self._critic_hidden = setup.blueprints.network, setup.blueprints.critic_hidden
        self._device = setup.replay.xp.name
        self._sampler = Sampler(setup.replay, spec.settings, setup.goals, producer, setup.tally)
        self.reset(rng)
        agent = self.agent
        products = agent.actor_passes * _weight_count(agent.actor)
        if agent.critic_passes:
            products += agent.critic_passes * _weight_count(agent.critics[0])
        self.cycle, self.sample_cost = agent.cycle, costs.TORCH.of_sample(products)
        self.update_cost = costs.TORCH.of_update(products, setup.batch)

    def reset(self, rng: np.random.Generator) -> None:
        networks = Networks(self._network, self._critic_hidden, rng, self._device)
        self.agent = self._agent_type(self.settings, networks)
        members = vars(self.agent).items()
        self._optimisers = {name: each for name, each in members if isinstance(each, torch.optim.Optimizer)}
        self._sampler.forget()

    def actor(self, scaling: Scaling, rng: np.random.Generator | None = None) -> Actor:
        return Actor(self._network, self.genome(), scaling, self.agent.exploration())

    def genome(self) -> np.ndarray:
        return genome_of(self.agent.actor, self._network)

    def load(self, genome: np.ndarray) -> None:
        load_genome(self.agent.actor, self._network, genome)
        if hasattr(self.agent, "target_actor"):
            load_genome(self.agent.target_actor, self._network, genome)

    def value(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        with _one_thread(), torch.no_grad():
            return self.agent.value(self._tensor(states), self._tensor(actions)).numpy(force=True)

    def observe(self, episodes: Replay, scaling: Scaling) -> Measurements | None:
        """It learns from the shared buffer alone."""
        return {}

    def assign(self, updates: int, scaling: Scaling, rng: np.random.Generator) -> None:
        self._work = updates, scaling, rng

    def train(self) -> Measurements | None:
        updates, scaling, rng = self._work

        def noise(like: Tensor) -> Tensor:
            # In the order of the NumPy form's draws, so that one generator gives both the same noise.
            return self._tensor(rng.standard_normal(like.shape[::-1], np.float32).T)

        sampler = self._sampler
        with _one_thread(), torch.enable_grad():
            for start in range(0, updates, _CHUNK):
                samples, new_goals = sampler.sample(min(_CHUNK, updates - start), self._setup.batch, rng)
                losses = []
                for step, batch in enumerate(self._batches(samples, new_goals, scaling), start):
                    measured = self.agent.update(batch, noise, step)
                    losses.append(measured["critic_loss"].detach())
                if sampler.priorities:
                    sampler.priorities.record(samples.rows, torch.stack(losses).sqrt().numpy(force=True))
            means = {name: values.mean().item() for name, values in measured.items()}
            return means if self._is_finite() else None

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.as_tensor(self._setup.replay.xp.array(np.array(values, np.float32)))

    def _batches(self, samples: Samples, new_goals: NewGoals | None, scaling: Scaling) -> list[Batch]:
        replay = self._setup.replay
        xp, widths = replay.xp, [replay.observation_size, replay.action_size, replay.observation_size]
        now, actions, _ = torch.as_tensor(xp.take(replay.steps, xp.array(samples.rows))).split(widths, -1)
        _, _, later = torch.as_tensor(xp.take(replay.steps, xp.array(samples.last_rows))).split(widths, -1)
        shift, scale, limit = map(self._tensor, (scaling.shift, scaling.scale, scaling.limit))
        for observations in (now, later):
            if new_goals:
                update, sample = (torch.as_tensor(xp.array(each)) for each in new_goals.places)
                observations[update, sample, new_goals.desired] = torch.as_tensor(new_goals.goals)
            observations.sub_(shift).mul_(scale).clamp_(-limit, limit)
        returns, discounts, weights = map(self._tensor, (samples.returns, samples.discounts, samples.weights))
        return [Batch(*each) for each in zip(now, actions, returns, discounts, later, weights, strict=True)]

    def _is_finite(self) -> bool:
        tensors = list(self.agent.state_dict().values())
        for optimiser in self._optimisers.values():
            tensors += [tensor for moments in optimiser.state.values() for tensor in moments.values()]
        return all(tensor.isfinite().all() for tensor in tensors)

    def state(self) -> dict[str, Any]:
        def arrays(tensors: dict[str, Tensor]) -> dict[str, np.ndarray]:
            return {name: tensor.numpy(force=True) for name, tensor in tensors.items()}

        moments = {
            name: {str(index): arrays(each) for index, each in optimiser.state_dict()["state"].items()}
            for name, optimiser in self._optimisers.items()
        }
        priorities = self._sampler.priorities.state() if self._sampler.priorities else None
        return {"weights": arrays(self.agent.state_dict()), "moments": moments, "priorities": priorities}

    def restore(self, state: dict[str, Any]) -> None:
        def tensors(arrays: dict[str, np.ndarray]) -> dict[str, Tensor]:
            return {name: torch.tensor(array) for name, array in arrays.items()}

        self.agent.load_state_dict(tensors(state["weights"]))
        for name, optimiser in self._optimisers.items():
            moments = {int(index): tensors(each) for index, each in state["moments"][name].items()}
            optimiser.load_state_dict(optimiser.state_dict() | {"state": moments})
        if self._sampler.priorities:
            self._sampler.priorities.restore(state["priorities"])
