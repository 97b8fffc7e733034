"""A learner whose updates run in the kernel. All else is as for a stack of one, including its checkpoint."""

import ctypes
from typing import Any

import numpy as np

from populations.networks.normaliser import Scaling
from portfolio import costs
from portfolio.kernel import structures
from portfolio.kernel.library import load_kernel
from portfolio.kernel.structures import PANEL, aligned_zeros
from portfolio.learner import LearnerSpec, Measurements
from portfolio.learner_setup import Setup
from portfolio.learners.fast.algorithm import Part
from portfolio.learners.fast.batches import draw
from portfolio.learners.fast.blueprints import MlpBlueprint
from portfolio.learners.fast.stack import Stack
from portfolio.learners.fast.stacked_learner import SharedStack, StackedLearner

# Python cannot handle a signal during a call, so a long burst is cut into calls. That changes no result.
_CALL_MS = 250
_SUFFIXES = {"weights": "", "target": "_target", "mean": "_mean", "square": "_square"}
_RATE_OPTIONS = {"actor": "actor_learning_rate", "log_alpha": "alpha_learning_rate"}


class CompiledLearner(StackedLearner):
    def __init__(self, spec: LearnerSpec, function: str, stack: Stack, setup: Setup) -> None:
        super().__init__(spec, SharedStack(stack), 0, setup, costs.COMPILED)
        self._sampler = stack.samplers[0]
        settings = self._sampler.settings
        # Hindsight calls the environment, which need not be safe on two threads.
        self.threaded = not settings.hindsight_share
        # Every array that the kernel has the address of. From here on they change in place only.
        self._held: list[np.ndarray] = []
        self._scaling = np.zeros((3, setup.replay.observation_size), np.float32)

        parts = stack.algorithm.parts(settings, stack.blueprints)
        self._measured = ["critic_loss", "policy_q"] + (["entropy"] if "log_alpha" in parts else [])
        head = stack.blueprints.head
        mask_at = -1 if head.mask_at is None else head.mask_at
        if mask_at >= 0 and mask_at + sum(head.choices) > setup.replay.observation_size:
            raise ValueError(f"A mask that starts at entry {mask_at} does not fit in the observation.")
        options = [getattr(settings, field[0], 0) for field in structures.Options._fields_]
        self._burst = structures.Burst(
            **{name: self._describe_part(name, part) for name, part in parts.items()},
            sizes=structures.Sizes(setup.replay.observation_size, head.size, setup.batch),
            head=structures.Head(self._hold(np.array(head.choices, np.int64)), head.widest, mask_at),
            options=structures.Options(*options),
            replay=self._describe_replay(),
        )
        kernel = load_kernel()
        self._function = kernel[function]
        kernel.scratch_rows.restype = ctypes.c_int64
        scratch = aligned_zeros(PANEL * kernel.scratch_rows(ctypes.byref(self._burst)))
        self._burst.arena = structures.Arena(self._hold(scratch), scratch.ctypes.data + scratch.nbytes)

    def _hold(self, array: np.ndarray) -> int:
        self._held.append(array)
        return array.ctypes.data

    def _describe_part(self, name: str, part: Part) -> structures.Part:
        arrays, settings = self.stack.arrays, self._sampler.settings
        addresses: dict[str, Any] = {"steps": self._hold(arrays[f"{name}_steps"])}
        for field, suffix in _SUFFIXES.items():
            if (values := arrays.get(name + suffix)) is not None:
                arrays[name + suffix] = aligned = aligned_zeros(values.size).reshape(values.shape)
                aligned[:] = values
                addresses[field] = self._hold(aligned)
        widths = part.shape.widths if isinstance(part.shape, MlpBlueprint) else (0,)
        return structures.Part(
            layers=len(widths) - 1,
            widths=self._hold(np.array(widths, np.int64)),
            size=part.shape.size,
            copies=part.copies,
            normalised=isinstance(part.shape, MlpBlueprint) and part.shape.normalised,
            gradient=self._hold(aligned_zeros(arrays[name].size + PANEL)),
            rate=getattr(settings, _RATE_OPTIONS.get(name, "learning_rate"), settings.learning_rate),
            max_norm=settings.max_grad_norm,
            **addresses,
        )

    def _describe_replay(self) -> structures.Replay:
        replay, settings = self._setup.replay, self._sampler.settings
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

    def assign(self, updates: int, scaling: Scaling, rng: np.random.Generator) -> None:
        if not len(self._setup.replay):
            raise ValueError("The replay buffer is empty. Add steps to it before training.")
        self._work = updates, scaling, rng
        self._scaling[:] = scaling.shift, scaling.scale, scaling.limit
        self._burst.seed = rng.bit_generator.random_raw()
        drawn, view = self._burst.replay, self._sampler.view
        drawn.written = self._setup.replay.written
        drawn.rewards = getattr(self._setup.replay, view.column).ctypes.data
        drawn.reward_shift, drawn.reward_scale, drawn.ending = view.shift, view.scale, view.ending

    def train(self) -> Measurements | None:
        updates, scaling, rng = self._work
        burst = self._burst
        prepared = self._sampler.priorities or self._sampler.goals
        chunk = self.stack.chunk(1) if prepared else 1 + int(_CALL_MS / self.update_cost)
        for start in range(0, updates, chunk):
            burst.start, burst.stop = start, min(start + chunk, updates)
            finite = self._run_prepared(scaling, rng) if prepared else self._function(ctypes.byref(burst))
            if not finite:
                return None
        return {name: getattr(burst, name) for name in self._measured}

    def _run_prepared(self, scaling: Scaling, rng: np.random.Generator) -> bool:
        """Priorities and hindsight draw their batches in NumPy."""
        burst, priorities = self._burst, self._sampler.priorities
        updates, batch = burst.stop - burst.start, self._setup.batch
        with np.errstate(all="ignore"):
            drawn = draw(self._setup.replay, [self._sampler], [rng], scaling, updates, batch)
        arrays = [np.ascontiguousarray(array, np.float32) for array in drawn.packed[:-1]]
        losses = np.zeros((updates, batch), np.float32)
        burst.prepared = structures.Prepared(*(array.ctypes.data for array in [*arrays, losses]))
        finite = self._function(ctypes.byref(burst))
        if finite and priorities:
            priorities.record(drawn.rows, np.sqrt(losses))
        return bool(finite)
