"""What a run gives to each of its learners."""

from dataclasses import dataclass
from typing import Any, Protocol

from populations.networks.protocol import ActionHead, Network
from portfolio.learners.fast.blueprints import Blueprints
from portfolio.replay.hindsight import Goals
from portfolio.replay.rewards import RewardStatistics
from portfolio.replay.store import Replay


class Maker(Protocol):
    """Makes a torch module. It is hashable, and can be sent to another process."""

    @property
    def takes_actions(self) -> bool:
        """Whether it is a critic that gets an `action_size`, and the actions in its forward pass."""

    def __call__(self, space: Any, outputs: int, **arguments: Any) -> Any: ...

    def describe(self) -> dict[str, Any]: ...


@dataclass(frozen=True)
class ModuleBlueprints:
    """For learners of which a network is a torch module. Without a `critic`, critics are plain."""

    head: ActionHead
    leaves: list[dict[str, Any]]
    critic_hidden: tuple[int, ...]
    critic: Maker | None


@dataclass(frozen=True)
class Setup:
    """`network` is the population's. `goals` and `tally` are there if a learner's options need them.

    `device` is where torch learners live, if not with the replay buffer.
    """

    network: Network
    blueprints: Blueprints | ModuleBlueprints
    replay: Replay
    batch: int
    goals: Goals | None = None
    tally: RewardStatistics | None = None
    device: str = ""
    reward_scale: float = 1.0
