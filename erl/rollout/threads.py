"""Limits NumPy and torch to one thread. More are slower at these sizes, and would round sums differently."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from threadpoolctl import threadpool_limits


@contextmanager
def single_threaded() -> Iterator[None]:
    with ExitStack() as stack:
        # threadpoolctl cannot see the MKL inside torch, and under its limit torch reports one thread anyway.
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
        stack.enter_context(threadpool_limits(1))
        yield
