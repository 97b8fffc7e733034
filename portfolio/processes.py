"""Where gradient steps in torch are taken. This file does not import torch."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

T = TypeVar("T")


class ProcessLost(Exception):
    """Another process of data-parallel training has died or failed. The message is a whole sentence."""


class Processes:
    """This process alone. For data-parallel training, a subclass makes each call in `count` processes."""

    count = 1

    def opened(self) -> AbstractContextManager[None]:
        """Holds the other processes. Outside it, this one works alone."""
        return nullcontext()

    def share(self, subject: Any) -> None:
        """Give each process a copy of `subject`, which stands for it in calls until another is shared."""

    def run(self, function: Callable[..., T], *arguments: Any) -> T:
        """Call it in every process, and return this one's result."""
        return function(*arguments)
