"""An episode is a pure function of its job. Workers, retries and resume all rest on that."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from erl.errors import RunError
from populations.networks.acting import Actor

TRAIN, TEST = "train", "test"
ATTEMPTS = 3


@dataclass(frozen=True)
class Job:
    """`policy` names the actor in messages, and `task` is a key of the runner's tasks.

    `stream` keeps training, validation and tests apart where an environment's resets carry history. Lanes
    named GROUP/NAME last until another group begins.
    """

    policy: str
    actor: Actor
    seed: int
    step_cap: int
    task: str = TRAIN
    noise_seed: int = 0
    record: bool = False
    stream: str = TRAIN


@dataclass(frozen=True)
class Steps:
    """T actions and rewards, and T + 1 observations. `notes` has further columns of T rows, by name."""

    observations: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    notes: dict[str, np.ndarray] = field(default_factory=dict)


@dataclass(frozen=True)
class Episode:
    """`capped` says that the job's step cap ended it. With a `fault`, `total` is NaN and `steps` None.

    What a faulty episode `earned` before the fault is kept apart, as are any recorded steps of its `crash`.
    The last of those led to the fault, and has a reward of 0.
    """

    total: float
    length: int
    terminated: bool = False
    capped: bool = False
    fault: str = ""
    steps: Steps | None = None
    info: dict[str, float] = field(default_factory=dict)
    search_steps: int = 0
    earned: float = 0.0
    crash: Steps | None = None


def was_avoidable(episode: Episode, other: Episode) -> bool:
    """Whether it has a fault that another policy, from the same start, played past.

    One that ended sooner shows nothing: a sensor that fails at random would make falling look safe.
    """
    return bool(episode.fault) and not other.fault and other.length >= episode.length


class Monitor(Protocol):
    """Follows episodes as they play. Only `check` is sure to be called on the caller's thread."""

    def count(self, job: Job, steps: int) -> None: ...

    def finish(self, job: Job, episode: Episode) -> None: ...

    def check(self) -> None:
        """May raise, to abandon the episodes."""


class Runner(Protocol):
    monitor: Monitor | None

    def start(self, jobs: Sequence[Job]) -> Callable[[], list[Episode]]:
        """Begin the jobs. The result is a function that waits for their episodes, in job order."""

    def close(self) -> None: ...


def repeated_failure(job: Job, env: str, reason: object, remedy: str = "") -> RunError:
    return RunError(
        f"The environment {env} failed {ATTEMPTS} times, playing {job.policy} with seed {job.seed}: "
        f"{reason}. To debug it, play in this process with --workers 0{remedy}."
    )
