"""The learners, with their replay buffer and allocator."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from erl.envs.spaces import fits_bytes
from erl.envs.task import Task
from erl.errors import InputError, require_extra
from erl.hybrid.build.allocator import make_allocator
from erl.hybrid.build.dry_run import require_copies, try_learners
from erl.hybrid.build.goals import goals_of
from erl.hybrid.build.learners import learner_specs
from erl.hybrid.build.networks import make_blueprints
from erl.memory import require_memory
from erl.rollout.child import usable_cores
from erl.seeds import Seeds
from erl.settings.config import AUTO, Config
from populations.networks.acting import Actor
from populations.networks.normaliser import Normaliser
from populations.networks.protocol import Network
from portfolio.backend import TorchBackend, backend_for
from portfolio.learner import Learner, LearnerSpec, ReplaySettings
from portfolio.learner_setup import ModuleBlueprints, Setup
from portfolio.learners.fast.blueprints import Blueprints, MlpBlueprints
from portfolio.portfolio import Portfolio
from portfolio.replay.frames import Column, FrameReplay
from portfolio.replay.priorities import Priorities
from portfolio.replay.rewards import RewardStatistics
from portfolio.replay.store import Replay
from portfolio.table import PLANNING, entry_of, form_of, has_plain_form, make_learners, table_for

MAX_BUFFER_STEPS = 10**9
_AUTO_BUFFER_STEPS, _AUTO_BUFFER_BYTES = 1_000_000, 2 * 10**9
# No learner reads the buffer if all are on-policy.
_IDLE_BUFFER_STEPS = 1000


def _frame_columns(task: Task) -> list[Column]:
    codec, stack = task.observations, task.source.wrapper_config.frame_stack
    return [
        Column(
            entries,
            1 if leaf.get("mask") == "beside" else stack,
            np.uint8 if fits_bytes(leaf) else np.float32,
        )
        for leaf, entries in zip(codec.leaves, codec.slices, strict=True)
    ]


def _make_replay(config: Config, task: Task, learners: list[LearnerSpec]) -> Replay:
    sizes = task.observations.size, task.actions.head.size
    columns = _frame_columns(task) if task.observations.pictures else []
    step_bytes = FrameReplay.bytes_of(columns, sizes[1]) if columns else Replay.bytes_per_step(*sizes)
    is_read = any(isinstance(each.settings, ReplaySettings) for each in learners)
    automatic = min(_AUTO_BUFFER_STEPS if is_read else _IDLE_BUFFER_STEPS, _AUTO_BUFFER_BYTES // step_bytes)
    capacity = automatic if config.buffer_size == AUTO else config.buffer_size
    prioritised = sum(bool(getattr(each.settings, "priority_exponent", 0)) for each in learners)
    step_bytes += prioritised * Priorities.MOST_BYTES_PER_STEP
    require_memory(f"A replay buffer of {capacity:,} steps", capacity * step_bytes, "--buffer-size")
    if capacity > MAX_BUFFER_STEPS:
        raise InputError(f"A replay buffer holds at most {MAX_BUFFER_STEPS:,} steps. Lower --buffer-size.")
    try:
        xp = backend_for(config.device)
        return FrameReplay(capacity, columns, sizes[1]) if columns else Replay(xp, capacity, *sizes)
    except ValueError as error:
        raise InputError(str(error)) from None
    except (MemoryError, RuntimeError):
        raise InputError(
            f"A replay buffer of {capacity:,} steps does not fit in memory. Lower --buffer-size."
        ) from None


def make_portfolio(
    config: Config, task: Task, network: Network, seeds: Seeds, start: Actor | None, settled: dict[str, Any]
) -> Portfolio:
    learners = learner_specs(config, task, settled)
    blueprints = make_blueprints(config, task, network, settled)
    in_torch = [each for each in learners if form_of(each, blueprints, config.kernel) == "torch"]
    for learner in in_torch:
        _require_plain_form(learner, blueprints)
    weights = sum(_weight_count(learner, blueprints, network) for learner in learners)
    require_memory("The portfolio", 40 * weights, "--hidden, --critic-hidden or the number of learners")
    replay = _make_replay(config, task, learners)
    settled["buffer_size"] = replay.capacity
    allocator = make_allocator(config.allocator, len(learners), settled)
    hindsight = any(getattr(learner.settings, "hindsight_share", 0) for learner in learners)
    if hindsight and task.observations.pictures:
        raise InputError("Hindsight cannot relabel observations with pictures. Leave hindsight_share out.")
    goals = goals_of(task, config.reward_scale) if hindsight else None
    from_replay = [each.settings for each in learners if isinstance(each.settings, ReplaySettings)]
    waits_for_endings = any(getattr(each, "layer_norm", False) == AUTO for each in from_replay)
    is_tallied = waits_for_endings or any(
        each.normalize_rewards or each.spread != "off" for each in from_replay
    )
    tally = RewardStatistics(goals.reached_reward if goals else 0.0) if is_tallied else None
    setup = Setup(
        network, blueprints, replay, config.batch_size, goals, tally, config.device, config.reward_scale
    )
    if untried := [
        each
        for each in in_torch
        if each.own
        or each.algorithm_name in PLANNING
        or each.settings.precision != "float32"
        or isinstance(blueprints, ModuleBlueprints)
    ]:
        try_learners(untried, setup, task.observations)

    def made(has_endings: bool) -> Sequence[Learner]:
        rngs = [seeds.rng("learner", index) for index in range(len(learners))]
        return make_learners([_for(has_endings, each) for each in learners], setup, config.kernel, rngs)

    for_endings = partial(made, True) if waits_for_endings else None
    portfolio = Portfolio(made(False), replay, allocator, tally=tally, for_endings=for_endings)
    for index in (learners.index(each) for each in untried):
        if planner := portfolio.actor(index, Normaliser(task.observations.continuous()).scaling).planner:
            from portfolio.search.cost import SearchCost

            portfolio.searches[index] = SearchCost(planner, config.frame_cost)
            if planner.copies:
                require_copies(task, learners[index].algorithm_name)
    # A torch learner seeds the global generators, which an environment on another thread may use.
    if not in_torch and any(learner.threaded for learner in portfolio.learners):
        portfolio.threads = usable_cores() if config.threads == AUTO else config.threads
    if start:
        for index in range(len(learners)):
            portfolio.load(index, start.weights)
    return portfolio


def _for(has_endings: bool, learner: LearnerSpec) -> LearnerSpec:
    """Normalised critics pay where a fall makes values jump. Elsewhere they settle early on a poor gait."""
    if getattr(learner.settings, "layer_norm", False) != AUTO:
        return learner
    return replace(learner, settings=learner.settings.model_copy(update={"layer_norm": has_endings}))


def _require_plain_form(learner: LearnerSpec, blueprints: Blueprints | ModuleBlueprints) -> None:
    name, head = learner.algorithm_name, blueprints.head
    if not isinstance(blueprints, MlpBlueprints | ModuleBlueprints):
        raise InputError(
            f"The learner {name} does not fit this environment: in torch, it takes no graphs. Use sac or "
            "dqn, without a device or a precision of its own."
        )
    if not has_plain_form(learner, head):
        others = [key for key, entry in table_for(head).items() if entry.plain and key != "rainbow"]
        raise InputError(
            f"The learner {name} is written for the plain network alone, in float32 and on --device; so are "
            f"the options noisy and atoms. Use one of: {', '.join(others)}."
        )
    require_extra("torch", f"The torch form of {name}", "torch")
    try:
        TorchBackend(learner.settings.device or "cpu", "device=cpu")
    except ValueError as error:
        raise InputError(str(error)) from None


def _weight_count(learner: LearnerSpec, blueprints: Blueprints | ModuleBlueprints, network: Network) -> int:
    if isinstance(blueprints, ModuleBlueprints):
        return 2 * network.layout.size
    by_hand = entry_of(learner, blueprints.head).by_hand
    if by_hand is None:
        return blueprints.policy().size + 2 * blueprints.critic(blueprints.head.outputs).size
    try:
        parts = by_hand.parts(learner.settings, blueprints)
    except ValueError as error:
        raise InputError(
            f"The learner {learner.algorithm_name} does not fit this environment: {error}."
        ) from None
    return sum(part.copies * part.shape.size for part in parts.values())
