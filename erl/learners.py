"""For a learner of your own, in plain torch. docs/reference/api.md explains each name."""

from erl.hybrid.learner_check import check_learner as check
from populations.networks.acting import Exploration
from portfolio.learners.agent import Agent as Learner
from portfolio.learners.agent import Batch, Episode
from portfolio.learners.kit import Kit

__all__ = ["Batch", "Episode", "Exploration", "Kit", "Learner", "check"]
