"""The random generators that an environment may draw from without `reset(seed=...)` reaching them."""

import contextlib
import pickle
import random
import sys
import traceback
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.vector.utils import batch_space

from erl.envs.variables import variables
from erl.envs.wrappers import Env

# While generators are `preserved`, this replaces the system's entropy, which cannot be seeded.
ENTROPY = random.Random(0)
_SEED = random.Random.seed


def _generator_classes() -> tuple[type, ...]:
    torch = sys.modules.get("torch")
    return (np.random.Generator, np.random.RandomState, random.Random, *([torch.Generator] if torch else []))


def _found(env: Env | None, only_shared: bool) -> dict[str, Any]:
    """The global generators, and those that `env` can reach."""
    found: dict[str, Any] = {"numpy": np.random, "random": random, "entropy": ENTROPY}
    kinds: tuple[type, ...] = (*_generator_classes(), Space)
    if torch := sys.modules.get("torch"):
        found["torch"] = torch.default_generator
    if env is not None:
        env.unwrapped.np_random  # noqa: B018  (the first use makes it)
        for key, variable in variables(env).items():
            is_wanted = variable.is_shared or not only_shared
            if is_wanted and isinstance(variable.value, kinds):
                found[f".{key}"] = variable.value
    return {key: each for key, each in found.items() if not isinstance(each, random.SystemRandom)}


def seed_all(key: int, env: Env | None = None) -> None:
    """Seed the process's generators and, given an instance, its own and those of its spaces."""
    for name, generator in _found(env, only_shared=False).items():
        _seed(generator, (key + zlib.crc32(name.encode())) % 2**32)


def seed_among(objects: Iterable[Any], rng: np.random.Generator) -> None:
    """Seed those of `objects` that are generators, with draws from `rng`."""
    classes = _generator_classes()
    for generator in {id(each): each for each in objects if isinstance(each, classes)}.values():
        if not isinstance(generator, random.SystemRandom):
            _seed(generator, int(rng.integers(2**32)))


def _seed(generator: Any, seed: int) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = type(generator.bit_generator)(seed).state
    else:
        getattr(generator, "manual_seed", generator.seed)(seed)


def states(env: Env | None = None) -> bytes:
    """Changes whenever a generator that instances share is drawn from or seeded."""
    return pickle.dumps([_state(generator) for generator in _found(env, only_shared=True).values()])


def _state(generator: Any) -> Any:
    if isinstance(generator, Space):
        return _state(generator.np_random)
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    state = generator.getstate() if hasattr(generator, "getstate") else generator.get_state()
    return state.numpy() if hasattr(state, "numpy") else state


def _restore(generator: Any, state: Any) -> None:
    if isinstance(generator, Space):
        _restore(generator.np_random, state)
    elif isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    elif hasattr(generator, "setstate"):
        generator.setstate(state)
    else:
        generator.set_state(sys.modules["torch"].from_numpy(state) if type(state) is np.ndarray else state)


@contextlib.contextmanager
def preserved(env: Env | None = None) -> Iterator[None]:
    """Restores the shared generators on exit. Inside it, `seed_all` also determines newly made ones."""
    saved = [(generator, _state(generator)) for generator in _found(env, only_shared=True).values()]
    try:
        with _seeded_by_entropy():
            yield
    finally:
        for generator, state in saved:
            _restore(generator, state)


@contextlib.contextmanager
def _seeded_by_entropy() -> Iterator[None]:
    """Generators made without a seed, as by `default_rng()` or `random.Random()`, take it from ENTROPY."""

    def seed(generator: random.Random, a: Any = None, version: int = 2) -> None:
        _SEED(generator, ENTROPY.getrandbits(128) if a is None else a, version)

    def randbits(count: int) -> int:
        # Stacking frames gives a space a generator only to copy it, which does not make the task random.
        callers = (frame.f_globals.get("__name__") for frame, _ in traceback.walk_stack(None))
        return (random.SystemRandom() if batch_space.__module__ in callers else ENTROPY).getrandbits(count)

    sources = [(np.random.bit_generator, "randbits", randbits), (random.Random, "seed", seed)]
    with contextlib.ExitStack() as undo:
        for namespace, name, replacement in sources:
            undo.callback(setattr, namespace, name, getattr(namespace, name))
            setattr(namespace, name, replacement)
        yield
