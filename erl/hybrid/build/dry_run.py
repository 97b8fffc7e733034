"""A dry run: one update on random steps, which finds a faulty learner or critic before the run."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from erl.envs.maps import REWARD_MAP
from erl.envs.spaces import ObservationCodec
from erl.envs.task import Task
from erl.errors import InputError
from erl.hybrid.log_rows import LEARNER_COLUMNS
from populations.networks.normaliser import Normaliser
from portfolio.faults import LearnerFault
from portfolio.learner import COMMON_COLUMNS, LearnerSpec
from portfolio.learner_setup import Setup
from portfolio.replay.store import Replay, Trajectory
from portfolio.table import make_learners

_STEPS = 8


def dry_run_learners(specs: Sequence[LearnerSpec], setup: Setup, codec: ObservationCodec) -> None:
    """It trains new instances, which are then thrown away."""
    rng, head = np.random.default_rng(0), setup.network.head
    actions, scaling = np.zeros((_STEPS, head.size), np.float32), Normaliser(codec.continuous()).scaling
    steps = rng.random((_STEPS + 1, codec.size), np.float32), actions, rng.random(_STEPS), True, 0
    maps = {REWARD_MAP: rng.random(actions.shape, np.float32)} if head.grid else {}
    searched = {"policy": np.full((_STEPS, head.outputs), 1 / head.outputs), "value": np.zeros(_STEPS)}
    replay = Replay(_STEPS, codec.size, head.size)
    replay.add(*steps)
    scratch = replace(setup, replay=replay, goals=None, reward_statistics=None)
    try:
        for learner in make_learners(specs, scratch, "torch", [rng] * len(specs)):
            if taken := set(learner.columns) & (set(LEARNER_COLUMNS) - set(COMMON_COLUMNS)):
                raise LearnerFault(
                    f"The log has a column {min(taken)} already. Rename that of {learner.name}."
                )
            episode = Trajectory(*steps, searched if learner.actor(scaling).planner else maps)
            if learner.observes:
                learner.observe([episode], scaling, rng)
            if not learner.on_policy:
                learner.assign(learner.cycle, scaling, rng)
                learner.train()
    except LearnerFault as fault:
        raise InputError(str(fault)) from fault


def require_copies(task: Task, name: str) -> None:
    from erl.probes.copying import copying_problem

    if fault := copying_problem(task):
        raise InputError(
            f"The learner {name} searches copies of {task.source.name}, but {fault}. Give the environment a "
            "__deepcopy__ that carries its whole state, or use muzero, which learns a model."
        )
