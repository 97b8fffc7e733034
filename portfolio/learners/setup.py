"""What a run gives to each of its learners."""

from dataclasses import dataclass

from populations.networks.protocol import Network
from portfolio.learners.fast.blueprints import Blueprints
from portfolio.replay.hindsight import Goals
from portfolio.replay.rewards import RewardTally
from portfolio.replay.store import Replay


@dataclass(frozen=True)
class Setup:
    """`network` is the population's. `goals` and `tally` are there if a learner's options need them."""

    network: Network
    blueprints: Blueprints
    replay: Replay
    batch: int
    goals: Goals | None = None
    tally: RewardTally | None = None
