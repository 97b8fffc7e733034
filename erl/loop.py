"""All that sessions, resume, plots and studies ask of a run."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from erl.settings.config import Config
from portfolio.replay.store import Replay

Row = dict[str, Any]
# Gets the training frames, and the evaluation steps, of the generation under way.
OnSteps = Callable[[int, int], None]


class Stopping(Protocol):
    waits: bool
    """Whether a stop waits for the generation's end. The user is told."""

    @property
    def due(self) -> bool: ...


class Loop(ABC):
    """A run, one generation at a time. Equal configs give equal rows and files, whatever the limit."""

    config: Config
    """With every default resolved and spelt out, so that it reruns the run."""
    columns: dict[str, list[str]]
    """By log. Each begins with generation and frames. The last log is progress, which also has test_return
    (held out, and higher is better), test_std, and seconds and frames_per_second for the session to fill."""
    spaces: dict[str, Any]
    """What the user's code must go on offering if the run is to resume, by name."""
    replay: Replay | None = None
    """Too large for `state`, so checkpoints keep it in pieces."""
    threshold: float | None = None
    """The test return at which the task's maker counts it as solved."""

    @property
    @abstractmethod
    def frames(self) -> int:
        """Steps, evaluations or samples consumed. The last generation ends at exactly `config.frames`."""

    @property
    @abstractmethod
    def generations(self) -> int: ...

    @property
    def is_in_outage(self) -> bool:
        """Whether all of the last generation was faulty. No checkpoint is then written, so that a run that
        is fixed and resumed loses nothing to those generations.
        """
        return False

    @abstractmethod
    def generation(self) -> dict[str, Any] | None:
        """`Rows` of `cell`s for each log, and one for progress, which has a test_return at the limit.

        None if a stop cut it short. The loop is then of no further use.
        """

    @abstractmethod
    def score(self) -> Row | None:
        """Evaluate the last generation as a run's last, and give its row of progress again.

        None if it was so already. The loop is then of no further use.
        """

    @abstractmethod
    def save(self, folder: Path, is_last: bool) -> None:
        """Make the folder hold the results so far. policy.safetensors has an `info` with the test score.

        What is slow to write, or to sync, may wait for the session's last save.
        """

    @abstractmethod
    def state(self) -> dict[str, Any]:
        """Arrays and JSON values, with `frames` among them."""

    @abstractmethod
    def restore(self, state: dict[str, Any]) -> None: ...

    def take_spaces(self, spaces: dict[str, Any]) -> None:  # noqa: B027  (few loops can)
        """Before `restore`: read the user's code as a checkpoint's `spaces` describe it, if that fits."""

    def opened(
        self, folder: Path, stopping: Stopping, on_steps: OnSteps | None
    ) -> AbstractContextManager[None]:
        """Holds what generations need, such as processes. Entering writes nothing to the folder."""
        return nullcontext()

    def logged(self, is_checkpointed: bool) -> None:  # noqa: B027  (few loops care)
        """The generation's rows are on the disk."""

    def is_portable(self) -> bool:
        """Whether another process would make the same run."""
        return True


def reaches(config: Config, test_return: float | None, violation: float | None) -> bool:
    """Whether a run stops at this result. A return earned by breaking a constraint does not count."""
    if config.stop_at is None or test_return is None or (config.constraint and violation):
        return False
    return test_return >= config.stop_at


def cell(value: Any) -> Any:
    """A value as a row holds it: plain, and None if it was not measured."""
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value
