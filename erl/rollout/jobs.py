"""Jobs, episodes and the runner's protocol.

An episode is a pure function of its job. That is what lets any worker play it, lets a lost one be played
again, and makes a resumed run exact.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from erl.errors import RunError
from populations.networks.acting import Actor

TRAIN, TEST = "train", "test"
ATTEMPTS = 3


# These three are never changed, but a frozen dataclass takes longer to make than ten steps take in C.
@dataclass
class Job:
    """One episode to play. `policy` names the actor in messages, and `task` is a key of the runner's tasks.

    Where an environment carries history from one episode to the next, each `stream` gets an instance of its
    own, so that training, validation and tests do not disturb each other. The instances of streams named
    GROUP/NAME are closed when a stream of another group begins.
    """

    policy: str
    actor: Actor
    seed: int
    step_cap: int
    task: str = TRAIN
    noise_seed: int = 0
    record: bool = False
    stream: str = TRAIN


@dataclass
class Steps:
    """T actions and rewards, and T + 1 observations. `notes` has further columns of T rows, by name."""

    observations: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    notes: dict[str, np.ndarray] = field(default_factory=dict)


@dataclass
class Episode:
    """The result of a job. `total` is the return, and `capped` says that the job's step cap ended it.

    A `fault` describes a NaN or an infinity that ended it. Then `total` is NaN and `steps` is None, `earned`
    is the return up to the fault, and `crash` has the recorded steps. The last of those caused the fault, and
    has a reward of 0.

    Where the policy played several agents, the episode is the team's and has no `steps`. If it was recorded,
    `agents` has an episode for each time that an agent appeared.
    """

    total: float
    length: int
    terminated: bool = False
    capped: bool = False
    fault: str = ""
    steps: Steps | None = None
    info: dict[str, float] = field(default_factory=dict)
    last_reward: float = 0.0
    search_steps: int = 0
    earned: float = 0.0
    crash: Steps | None = None
    agents: tuple["Episode", ...] = ()


def by_agent(episodes: Iterable[Episode]) -> list[Episode]:
    """The episodes that hold the steps: those of its agents in place of a team's."""
    return [each for episode in episodes for each in episode.agents or (episode,)]


def episode_tree(episode: Episode) -> dict[str, Any]:
    """An episode as a file can hold it."""
    tree = {name: vars(value) if isinstance(value, Steps) else value for name, value in vars(episode).items()}
    return tree | {"agents": [*map(episode_tree, episode.agents)]}


def episode_from_tree(tree: dict[str, Any]) -> Episode:
    steps: dict[str, Any] = {name: Steps(**tree[name]) for name in ("steps", "crash") if tree.get(name)}
    steps["agents"] = tuple(map(episode_from_tree, tree.get("agents", ())))
    return Episode(**tree | steps)


def was_avoidable(episode: Episode, other: Episode) -> bool:
    """Whether `episode` has a fault that `other`, played from the same start, got past.

    An episode that ended sooner is no evidence. Otherwise, with a sensor that fails at random, falling over
    at once would look like the safe policy.
    """
    return bool(episode.fault) and not other.fault and other.length >= episode.length


class Monitor(Protocol):
    """A runner reports its progress to this. `count` and `finish` may be called from other threads."""

    def count(self, job: Job, steps: int) -> None: ...

    def finish(self, job: Job, episode: Episode) -> None: ...

    def check(self) -> None:
        """Called regularly on the caller's thread. It may raise to abandon the episodes."""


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
