"""An instance of a vector environment, and the ways in which one can be seeded."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from gymnasium.vector import VectorEnv

from erl.envs import generators
from erl.envs.results import first_observation
from erl.envs.vector.making import autoreset_mode, prepared
from erl.envs.wrappers import WrapperConfig

# `reset` takes a seed for each lane; `reset` takes one seed; only the constructor takes one; nothing repeats.
EACH_LANE, ALL_LANES, CONSTRUCTOR, UNSEEDED = "each lane", "all lanes", "constructor", "unseeded"
# A simulator may add the lane's number to the seed, in 32 bits.
_CONSTRUCTOR_SEEDS = 2**30


@dataclass(frozen=True)
class VectorTraits:
    """What was found out about a vector environment. `keywords` are passed beside the user's own."""

    seeding: str = UNSEEDED
    takes_reset_mask: bool = False
    keywords: dict[str, Any] = field(default_factory=dict)


class Source(Protocol):
    """The part of an `EnvSource` that is used here."""

    @property
    def name(self) -> str: ...

    @property
    def identity(self) -> str: ...

    @property
    def wrapper_config(self) -> WrapperConfig: ...

    @property
    def vector(self) -> VectorTraits | None: ...

    def construct(self, **more: Any) -> Any: ...

    def load(self, target: Any) -> Any: ...


class Simulator:
    """`made` is an instance that the source has just made with the keywords `more`, not yet wrapped."""

    def __init__(self, source: Source, made: VectorEnv | None = None, **more: Any) -> None:
        self.source, self._more, self._was_reset = source, more, False
        self.traits = source.vector or VectorTraits()
        self.env = self._prepared(made if made is not None else self._construct())
        self.count, self.mode = int(self.env.num_envs), autoreset_mode(source.name, self.env)

    def _construct(self, **more: Any) -> VectorEnv:
        generators.seed_all(0)  # a constructor may draw the task, which must be the same in every instance
        made: VectorEnv = self.source.construct(**self._more, **more)
        return made

    def _prepared(self, env: VectorEnv) -> VectorEnv:
        return prepared(self.source.name, env, self.source.wrapper_config, self.source.load)

    def reset(self, seeds: Sequence[int]) -> tuple[Any, Any]:
        """Resets all lanes. `seeds` are those of the first lanes. Most simulators use only the first."""
        seeding, seed = self.traits.seeding, seeds[0]
        if seeding == EACH_LANE:
            generators.seed_all(seed)
            return self._reset(seed=[*seeds, *[seed] * (self.count - len(seeds))])
        if seeding == ALL_LANES:
            generators.seed_all(seed, self.env.unwrapped)  # type: ignore[arg-type]
            return self._reset(seed=seed)
        if seeding == CONSTRUCTOR:
            self.env.close()
            self.env = self._prepared(self._construct(seed=seed % _CONSTRUCTOR_SEEDS))
            return self._reset()
        # A seed may rewind a history, so as in a plain loop only the first reset has one.
        if self._was_reset:
            return self._reset()
        self._was_reset = True
        with warnings.catch_warnings(action="ignore"):  # it may warn that it ignores the seed
            return self._reset(seed=seed)

    def reset_lanes(self, lanes: np.ndarray, seeds: Sequence[int] = ()) -> tuple[Any, Any]:
        """Resets only these lanes. The other rows of the result mean nothing."""
        mask, lane_seeds = np.zeros(self.count, bool), np.zeros(self.count, np.int64)
        mask[lanes] = True
        if not (seeds and self.traits.seeding == EACH_LANE):
            return self._reset(options={"reset_mask": mask})
        lane_seeds[lanes] = seeds
        return self._reset(seed=lane_seeds.tolist(), options={"reset_mask": mask})

    def _reset(self, **arguments: Any) -> tuple[Any, Any]:
        result = self.env.reset(**arguments)
        return first_observation(result), result[1]

    def close(self) -> None:
        self.env.close()
