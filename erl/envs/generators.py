"""The random generators that an environment may draw from without `reset(seed=...)` reaching them."""

import contextlib
import pickle
import random
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import Space

from erl.envs.wrappers import Env, layers

_KINDS = (np.random.Generator, np.random.RandomState, random.Random)


def process_wide(env: Env | None = None) -> list[Any]:
    """The global generators, and those in the modules and classes of `env`."""
    found: list[Any] = [np.random, random]
    classes = dict.fromkeys(kind for layer in (layers(env) if env else ()) for kind in type(layer).__mro__)
    for kind in classes:
        if not kind.__module__.startswith(("gymnasium.", "erl.", "builtins", "typing")):
            for home in (kind, sys.modules.get(kind.__module__, kind)):
                found += [value for value in vars(home).values() if isinstance(value, _KINDS)]
    return found + ([torch.default_generator] if (torch := sys.modules.get("torch")) else [])


def seed_all(key: int, env: Env | None = None) -> None:
    """Seed the process's generators and, given an instance, its own and those of its spaces."""
    generators: list[Any] = []
    if env is not None:
        generators += [env.unwrapped.np_random, env.unwrapped.action_space, env.unwrapped.observation_space]
        generators += [
            value for layer in layers(env) for value in vars(layer).values() if isinstance(value, _KINDS)
        ]
    # torch comes last, so whether it has been imported changes no other generator's seed.
    for index, generator in enumerate(generators + process_wide(env)):
        seed = (key + 0x9E3779B1 * (index + 1)) % 2**32
        if isinstance(generator, np.random.Generator):
            generator.bit_generator.state = type(generator.bit_generator)(seed).state
        elif isinstance(generator, (*_KINDS, Space)) or generator in (np.random, random):
            generator.seed(seed)
        else:
            generator.manual_seed(seed)


def states(env: Env | None = None) -> bytes:
    """Changes whenever a process-wide generator is drawn from or seeded."""
    return pickle.dumps([_state(generator) for generator in process_wide(env)])


def _state(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    state = generator.getstate() if hasattr(generator, "getstate") else generator.get_state()
    return state.numpy().tobytes() if hasattr(state, "numpy") else state


@contextlib.contextmanager
def preserved() -> Iterator[None]:
    """The user's script finds its global generators as it left them."""
    torch = sys.modules.get("torch")
    saved = np.random.get_state(), random.getstate(), torch and torch.get_rng_state()  # noqa: NPY002
    try:
        yield
    finally:
        np.random.set_state(saved[0])  # noqa: NPY002
        random.setstate(saved[1])
        if torch:
            torch.set_rng_state(saved[2])
