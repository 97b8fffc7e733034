"""Keeps torch's global state from changing a run's results, and a run from changing that state."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


@contextmanager
def one_thread() -> Iterator[None]:
    """The bits of torch's sums depend on its number of threads."""
    if (threads := torch.get_num_threads()) > 1:
        torch.set_num_threads(1)
    try:
        yield
    finally:
        if threads > 1:
            torch.set_num_threads(threads)


@contextmanager
def for_single_rows() -> Iterator[None]:
    """oneDNN takes longer to set up a pass than torch's own code takes for one row."""
    was_enabled, torch.backends.mkldnn.enabled = torch.backends.mkldnn.enabled, False
    try:
        with one_thread(), torch.inference_mode():
            yield
    finally:
        torch.backends.mkldnn.enabled = was_enabled


@contextmanager
def deterministic(device: str) -> Iterator[None]:
    """A GPU's fastest algorithms add in any order, and cuDNN may choose among them by the clock."""
    if torch.device(device).type == "cpu":  # on one thread it is deterministic already
        yield
        return
    mode, benchmark = torch.get_deterministic_debug_mode(), torch.backends.cudnn.benchmark
    # In mode 1, an operation that has no such algorithm runs, and torch names it in a warning.
    torch.set_deterministic_debug_mode(max(mode, 1))
    torch.backends.cudnn.benchmark = False
    try:
        yield
    finally:
        torch.set_deterministic_debug_mode(mode)
        torch.backends.cudnn.benchmark = benchmark


@contextmanager
def _device_seeded(seed: int, device: str) -> Iterator[None]:
    """A device without a number, such as `cuda`, is the current one."""
    place = torch.device(device)
    if place.type == "cpu":
        yield
        return
    library = torch.get_device_module(place.type)
    before = library.get_rng_state(place)
    library.set_rng_state(torch.Generator(place).manual_seed(seed).get_state(), place)
    try:
        yield
    finally:
        library.set_rng_state(before, place)


@contextmanager
def seeded(rng: np.random.Generator | int, device: str = "cpu") -> Iterator[None]:
    """Seed the global generators of torch, NumPy and Python from `rng`, whose own state is not changed."""
    seed = rng if isinstance(rng, int) else _next_seed(rng)
    python_state, numpy_state = random.getstate(), np.random.get_state()  # noqa: NPY002
    with torch.random.fork_rng([]), _device_seeded(seed, device), deterministic(device), one_thread():
        torch.default_generator.manual_seed(seed)
        random.seed(seed)
        np.random.seed(seed % 2**32)  # noqa: NPY002
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)  # noqa: NPY002


def _next_seed(rng: np.random.Generator) -> int:
    state = rng.bit_generator.state
    seed = int(rng.bit_generator.random_raw()) >> 1
    rng.bit_generator.state = state
    return seed
