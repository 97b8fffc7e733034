"""For a learner of your own, in plain torch. docs/own-learners.md explains each name."""

from erl.errors import require_extra

require_extra("torch", "A learner of your own", "torch")

from erl.hybrid.learner_check import check_learner as check  # noqa: E402
from populations.networks.acting import Exploration  # noqa: E402
from portfolio.learners.agent import Agent as Learner  # noqa: E402
from portfolio.learners.agent import Batch, Episode  # noqa: E402
from portfolio.learners.kit import Kit  # noqa: E402

__all__ = ["Batch", "Episode", "Exploration", "Kit", "Learner", "check"]
