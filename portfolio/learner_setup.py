"""What a run gives to each of its learners."""

from dataclasses import dataclass, field
from typing import Any

from populations.networks.protocol import Network
from portfolio.modules.constructor import ModuleConstructor
from portfolio.processes import Processes
from portfolio.replay.hindsight import Goals
from portfolio.replay.rewards import RewardStatistics
from portfolio.replay.store import Replay


@dataclass(frozen=True)
class CriticSpec:
    """The critics' hidden widths and, if they are torch modules, what makes them.

    `leaves` describes the parts of an observation. It is given if the policy or the critics are modules.
    """

    hidden: tuple[int, ...]
    module: ModuleConstructor | None = None
    leaves: list[dict[str, Any]] | None = None


@dataclass(frozen=True)
class Setup:
    """`network` is the policy network, which the learners share with the population.

    `goals` and `reward_statistics` are given if the options of any learner need them. `device` is for the
    learners that name none of their own.
    """

    network: Network
    critics: CriticSpec
    replay: Replay
    batch: int
    goals: Goals | None = None
    reward_statistics: RewardStatistics | None = None
    device: str = "cpu"
    reward_scale: float = 1.0
    processes: Processes = field(default_factory=Processes)
