"""The table of algorithms. A new learner is one file and one entry here."""

from typing import Any

from portfolio.learners.fast.a2c import A2c
from portfolio.learners.fast.algorithm import Algorithm
from portfolio.learners.fast.d4pg import D4pg
from portfolio.learners.fast.discrete_sac import DiscreteSac
from portfolio.learners.fast.dqn import Dqn, Rainbow
from portfolio.learners.fast.sac import Sac
from portfolio.learners.fast.td3 import Ddpg, Td3

CONTINUOUS: dict[str, type[Algorithm[Any]]] = {"sac": Sac, "td3": Td3, "ddpg": Ddpg, "d4pg": D4pg, "a2c": A2c}
DISCRETE: dict[str, type[Algorithm[Any]]] = {"sac": DiscreteSac, "dqn": Dqn, "rainbow": Rainbow, "a2c": A2c}
