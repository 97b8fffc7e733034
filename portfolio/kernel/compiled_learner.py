"""A learner whose updates run in the kernel. Its checkpoint has the layout of the torch form's."""

import ctypes
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from populations.networks.acting import Actor, Exploration
from populations.networks.normaliser import Scaling
from portfolio import costs
from portfolio.kernel import structures
from portfolio.kernel.library import load_kernel
from portfolio.kernel.parts import NetworkSpec, Norm, Part
from portfolio.kernel.structures import PANEL, aligned_zeros
from portfolio.learner import LearnerSpec, Measurements
from portfolio.learner_setup import Setup
from portfolio.replay.sampling import Sampler
from portfolio.replay.store import Trajectory

# Python cannot handle a signal during a call, so many updates are split into calls of about this length.
# That changes no result.
_CALL_MS = 250
# Batches that NumPy prepares come in chunks: long enough to make the calls cheap, small enough for the cache.
_CHUNK_UPDATES, _CHUNK_FLOATS = 64, 200_000


class CompiledLearner(ABC):
    """A subclass is one algorithm. It names the kernel's `function`, and makes the parts that it trains."""

    function: ClassVar[str]
    columns: tuple[str, ...] = ()
    observes = on_policy = False
    sample_cost = 0.0
    # The lowest and the highest atom, if the critics are categorical.
    support: np.ndarray | None = None

    @staticmethod
    def supports(settings: Any) -> bool:
        """Whether the kernel implements these options."""
        return True

    @abstractmethod
    def make_parts(self) -> dict[str, Part]:
        """The `actor`, and any `critic` and `log_alpha`."""

    @abstractmethod
    def exploration(self) -> Exploration:
        """The noise for this learner's rollouts."""

    @abstractmethod
    def value(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray: ...

    def __init__(self, spec: LearnerSpec, producer: int, setup: Setup, rng: np.random.Generator) -> None:
        self.name, self.algorithm_name, self.head = spec.name, spec.algorithm_name, setup.network.head
        settings: Any = spec.settings
        self.settings = settings
        self._setup, self._replay = setup, setup.replay
        self._sampler = Sampler(setup.replay, self.settings, setup.goals, producer, setup.reward_statistics)
        # Hindsight calls the environment, which need not be safe on two threads.
        self.threaded = not self.settings.hindsight_share
        self.cycle = getattr(self.settings, "policy_delay", 1)
        self.parts = self.make_parts()
        self.reset(rng)

        passes = zip(self.settings.passes_per_update(), self.parts.values(), strict=False)
        products = sum(count * part.spec.products for count, part in passes)
        self.update_cost = costs.COMPILED.of_update(products, setup.batch)
        self._measured = ["critic_loss", "policy_q"] + (["entropy"] if "log_alpha" in self.parts else [])

        # The kernel has the addresses of these arrays, so they must stay alive and change only in place.
        self._held: list[np.ndarray] = []
        self._scaling = np.zeros((3, setup.replay.observation_size), np.float32)
        self._training = self._training_structure()
        kernel = load_kernel()
        self._update = kernel[self.function]
        kernel.scratch_rows.restype = ctypes.c_int64
        scratch = aligned_zeros(PANEL * kernel.scratch_rows(ctypes.byref(self._training)))
        self._training.arena = structures.Arena(self._hold(scratch), scratch.ctypes.data + scratch.nbytes)

    def make_actor(
        self,
        learning_rate: float,
        extra_outputs: int = 0,
        has_target: bool = False,
        optimiser: str = "actor_optimiser",
    ) -> Part:
        """The population's network, with more outputs after its own."""
        hidden = self._setup.network.describe()["hidden"]
        spec = NetworkSpec((self._replay.observation_size, *hidden, self.head.outputs + extra_outputs))
        return Part(spec, ["actor"], optimiser, learning_rate, has_target)

    def make_critics(
        self, count: int, outputs: int = 1, action_inputs: int = 0, norm: Norm = Norm.NONE
    ) -> Part:
        widths = (self._replay.observation_size + action_inputs, *self._setup.critics.hidden, outputs)
        names = [f"critics.heads.{index}" for index in range(count)]
        spec = NetworkSpec(widths, norm)
        return Part(spec, names, "critic_optimiser", self.settings.learning_rate, has_target=True)

    def _hold(self, array: np.ndarray) -> int:
        self._held.append(array)
        return array.ctypes.data

    def _training_structure(self) -> structures.Training:
        head, settings, observation_size = self.head, self.settings, self._replay.observation_size
        mask_at = -1 if head.mask_at is None else head.mask_at
        if mask_at >= 0 and mask_at + sum(head.choices) > observation_size:
            raise ValueError(f"A mask that starts at entry {mask_at} does not fit in the observation.")
        options = [getattr(settings, field[0], 0) for field in structures.Options._fields_]
        return structures.Training(
            **{name: part.structure(settings.max_grad_norm) for name, part in self.parts.items()},
            support=None if self.support is None else self.support.ctypes.data,
            sizes=structures.Sizes(observation_size, head.size, self._setup.batch),
            head=structures.Head(self._hold(np.array(head.choices, np.int64)), head.widest, mask_at),
            options=structures.Options(*options),
            replay=self._replay_structure(),
        )

    def _replay_structure(self) -> structures.Replay:
        replay, settings = self._replay, self.settings
        columns = ("steps", "steps_left", "terminal", "producer")
        recent_steps = min(settings.recent_steps, replay.capacity)
        return structures.Replay(
            **{column: self._hold(getattr(replay, column)) for column in columns},
            capacity=replay.capacity,
            shift=self._hold(self._scaling[0]),
            scale=self._hold(self._scaling[1]),
            limit=self._hold(self._scaling[2]),
            n_step=settings.n_step,
            powers=self._hold((settings.gamma ** np.arange(settings.n_step + 1)).astype(np.float32)),
            recent=round(settings.recent_share * self._setup.batch),
            recent_steps=recent_steps,
            own_producer=self._sampler.producer,
            own_rows=self._hold(np.zeros(recent_steps, np.int32)) if settings.recent_own else None,
        )

    def actor(self, scaling: Scaling, rng: np.random.Generator | None = None) -> Actor:
        return Actor(self._setup.network, self.genome(), scaling, self.exploration())

    def _genome_views(self, weights: np.ndarray) -> list[np.ndarray]:
        """Views of the actor's weights in the order of a genome, which leaves out the extra outputs."""
        matrices = self.parts["actor"].spec.matrices(weights[0])
        matrices[-1] = matrices[-1][: self.head.outputs]
        return [view for matrix in matrices for view in (matrix[:, 1:].T, matrix[:, 0])]

    def genome(self) -> np.ndarray:
        return np.concatenate([view.ravel() for view in self._genome_views(self.parts["actor"].weights)])

    def load(self, genome: np.ndarray) -> None:
        actor, values = self.parts["actor"], self._setup.network.layout.views(genome)
        for weights in [actor.weights] if actor.target is None else [actor.weights, actor.target]:
            for view, new in zip(self._genome_views(weights), values, strict=True):
                view[:] = new.reshape(view.shape)

    def observe(
        self, episodes: Sequence[Trajectory], scaling: Scaling, rng: np.random.Generator
    ) -> Measurements | None:
        """The compiled algorithms learn from replay alone."""
        return {}

    def assign(self, updates: int, scaling: Scaling, rng: np.random.Generator) -> None:
        if not len(self._replay):
            raise ValueError("The replay buffer is empty. Add steps to it before training.")
        self._work = updates, scaling, rng
        self._scaling[:] = scaling.shift, scaling.scale, scaling.limit
        self._training.seed = rng.bit_generator.random_raw()
        replay, view = self._training.replay, self._sampler.view
        replay.written = self._replay.written
        replay.rewards = getattr(self._replay, view.column).ctypes.data
        replay.reward_shift, replay.reward_scale = view.shift, view.scale
        replay.terminal_reward = view.terminal_value

    def train(self) -> Measurements | None:
        (updates, scaling, rng), training = self._work, self._training
        is_prepared = self._sampler.priorities or self._sampler.goals
        chunk = self._prepared_chunk() if is_prepared else 1 + int(_CALL_MS / self.update_cost)
        for start in range(0, updates, chunk):
            training.start, training.stop = start, min(start + chunk, updates)
            is_finite = (
                self._update_on_prepared(scaling, rng)
                if is_prepared
                else self._update(ctypes.byref(training))
            )
            if not is_finite:
                return None
        return {name: getattr(training, name) for name in self._measured}

    def _prepared_chunk(self) -> int:
        """The number of updates whose batches are prepared together."""
        fitting = _CHUNK_FLOATS // (self._setup.batch * self._replay.steps.shape[1])
        return int(max(1, min(_CHUNK_UPDATES, fitting) // self.cycle) * self.cycle)

    def _update_on_prepared(self, scaling: Scaling, rng: np.random.Generator) -> bool:
        """The kernel cannot sample by priority or relabel goals, so NumPy prepares those batches."""
        training, replay, size = self._training, self._replay, self._replay.observation_size
        updates, batch = training.stop - training.start, self._setup.batch
        # For the current and the next step: a constant 1 for the bias, the observation, and the action.
        inputs = np.zeros((2, updates, 1 + size + replay.action_size, batch), np.float32)
        inputs[:, :, 0] = 1
        with np.errstate(all="ignore"):  # the kernel reports values that are not finite
            samples, observations = self._sampler.sample_with_observations(updates, batch, rng)
            for side, parts in zip(inputs, observations, strict=True):
                side[:, 1 : 1 + size] = scaling(parts[0]).mT
        inputs[0, :, 1 + size :] = replay.actions(samples.rows).mT
        columns = (samples.returns, samples.discounts, samples.weights)
        losses = np.zeros((updates, batch), np.float32)
        arrays = [*inputs, *(np.ascontiguousarray(column, np.float32) for column in columns), losses]
        training.prepared = structures.Prepared(*(array.ctypes.data for array in arrays))
        is_finite = bool(self._update(ctypes.byref(training)))
        if is_finite and self._sampler.priorities:
            self._sampler.priorities.record(samples.rows, np.sqrt(losses))
        return is_finite

    def reset(self, rng: np.random.Generator) -> None:
        for part in self.parts.values():
            part.reset(rng)
        self._sampler.reset_priorities()

    def _named_weights(self) -> dict[str, np.ndarray]:
        views = {name: view for part in self.parts.values() for name, view in part.named_weights().items()}
        return views if self.support is None else views | {"support.ends": self.support}

    def state(self) -> dict[str, Any]:
        parts, priorities = self.parts.values(), self._sampler.priorities
        return {
            "weights": self._named_weights(),
            "attributes": {part.optimiser: part.optimiser_state() for part in parts},
            "priorities": priorities.state() if priorities else None,
        }

    def restore(self, state: dict[str, Any]) -> None:
        for name, view in self._named_weights().items():
            view[...] = state["weights"][name]
        for part in self.parts.values():
            part.restore_optimiser(state["attributes"][part.optimiser])
        if self._sampler.priorities:
            self._sampler.priorities.restore(state["priorities"])
