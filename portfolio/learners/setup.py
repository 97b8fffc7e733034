"""What a run gives to each of its learners."""

from dataclasses import dataclass

from populations.networks.protocol import Network
from portfolio.learners.fast.blueprints import Blueprints
from portfolio.replay.hindsight import Goals
from portfolio.replay.store import Replay


@dataclass(frozen=True)
class Setup:
    """`network` is the population's. `goals` are for the learners with a hindsight share."""

    network: Network
    blueprints: Blueprints
    replay: Replay
    batch: int
    goals: Goals | None = None
