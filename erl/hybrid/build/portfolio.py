"""The learners, with their replay buffer and allocator."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from erl.data_parallel import processes_for
from erl.envs.spaces import fits_bytes
from erl.envs.task import Task
from erl.errors import InputError
from erl.hybrid.build.allocator import make_allocator
from erl.hybrid.build.constraints import require_penalisable
from erl.hybrid.build.dry_run import dry_run_learners, require_copies
from erl.hybrid.build.goals import goals_of
from erl.hybrid.build.learners import learner_specs
from erl.hybrid.build.networks import critic_spec
from erl.memory import require_memory
from erl.rollout.child import usable_cores
from erl.seeds import Seeds
from erl.settings.config import AUTO, Config
from populations.networks.acting import Actor
from populations.networks.mlp import Mlp
from populations.networks.normaliser import Normaliser
from populations.networks.protocol import Network
from portfolio.devices import require_device
from portfolio.learner import Learner, LearnerSpec
from portfolio.learner_setup import CriticSpec, Setup
from portfolio.options import DqnSettings, ReplaySettings
from portfolio.portfolio import Portfolio
from portfolio.replay.frames import Column, FrameReplay
from portfolio.replay.penalties import PenalisedRewards
from portfolio.replay.priorities import Priorities
from portfolio.replay.rewards import RewardStatistics
from portfolio.replay.store import Replay
from portfolio.search.cost import SearchCost
from portfolio.table import PLANNING, compiled_form, make_learners

MAX_BUFFER_STEPS = 10**9
_AUTO_BUFFER_STEPS, _AUTO_BUFFER_BYTES = 1_000_000, 2 * 10**9
# No learner reads the buffer if all are on-policy.
_IDLE_BUFFER_STEPS = 1000
# A weight, its target, its gradient and its two moments, and the copies that a checkpoint makes.
_BYTES_PER_WEIGHT = 40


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
    if config.constraint:  # the costs, and each learner's penalised rewards
        step_bytes += 4 * (len(config.constraint) + len(learners))
    require_memory(f"A replay buffer of {capacity:,} steps", capacity * step_bytes, "--buffer-size")
    if capacity > MAX_BUFFER_STEPS:
        raise InputError(f"A replay buffer holds at most {MAX_BUFFER_STEPS:,} steps. Lower --buffer-size.")
    try:
        return FrameReplay(capacity, columns, sizes[1]) if columns else Replay(capacity, *sizes)
    except MemoryError:
        raise InputError(
            f"A replay buffer of {capacity:,} steps does not fit in memory. Lower --buffer-size."
        ) from None


def make_portfolio(
    config: Config, task: Task, network: Network, seeds: Seeds, start: Actor | None, resolved: dict[str, Any]
) -> Portfolio:
    specs = learner_specs(config, task, resolved)
    setup = _make_setup(config, task, network, specs, resolved)
    allocator = make_allocator(config.allocator, len(specs), resolved)
    in_torch = [spec for spec in specs if not compiled_form(spec, setup, config.kernel)]
    if may_fail := [spec for spec in in_torch if _needs_dry_run(spec, setup)]:
        dry_run_learners(may_fail, setup, task.observations)

    def make(layer_norm: bool) -> Sequence[Learner]:
        rngs = [seeds.rng("learner", index) for index in range(len(specs))]
        return make_learners(
            [_with_layer_norm(spec, layer_norm) for spec in specs], setup, config.kernel, rngs
        )

    portfolio = Portfolio(
        make(layer_norm=False),
        setup.replay,
        allocator,
        reward_statistics=setup.reward_statistics,
        with_layer_norm=partial(make, layer_norm=True)
        if any(map(_has_automatic_layer_norm, specs))
        else None,
        processes=setup.processes,
    )
    if config.data_parallel > 1:
        _require_splittable(portfolio.learners)
    for index in map(specs.index, may_fail):
        if planner := portfolio.actor(index, Normaliser(task.observations.continuous()).scaling).planner:
            _require_searchable(task, specs[index].algorithm_name)
            portfolio.searches[index] = SearchCost(planner, config.frame_cost)
            if planner.copies:
                require_copies(task, specs[index].algorithm_name)
    # A torch learner seeds the global generators, which an environment on another thread may use.
    if not in_torch and any(learner.threaded for learner in portfolio.learners):
        portfolio.threads = usable_cores() if config.threads == AUTO else config.threads
        # A slow simulator may be waiting for something else, which leaves even a single core free.
        portfolio.trains_on_thread = portfolio.threads > 1 or task.slow
    if start:
        for index in range(len(specs)):
            portfolio.load(index, start.weights)
    return portfolio


def _make_setup(
    config: Config, task: Task, network: Network, specs: list[LearnerSpec], resolved: dict[str, Any]
) -> Setup:
    critics, processes = critic_spec(config, task, network, resolved), processes_for(config)
    moved = [each for each in specs if each.settings.device not in ("", config.device)]
    if processes.count > 1 and moved:
        raise InputError(
            f"The learner {moved[0].name} has a device of its own, and --data-parallel spreads every learner "
            "over all devices. Leave one of the two out."
        )
    try:
        for spec in specs:
            require_device(spec.settings.device or "cpu", "device=cpu")
        require_device(config.device)
    except ValueError as error:
        raise InputError(str(error)) from None
    weights = sum(_weight_count(spec, network, critics) for spec in specs)
    require_memory(
        "The portfolio", _BYTES_PER_WEIGHT * weights, "--hidden, --critic-hidden or the number of learners"
    )
    replay = _make_replay(config, task, specs)
    resolved["buffer_size"] = replay.capacity

    off_policy = [spec.settings for spec in specs if isinstance(spec.settings, ReplaySettings)]
    goals = None
    statistics: RewardStatistics | None = None
    if any(each.hindsight_share for each in off_policy):
        if task.observations.pictures:
            raise InputError(
                "Hindsight cannot relabel observations with pictures. Leave hindsight_share out."
            )
        goals = goals_of(task, config.reward_scale)
    transforms_rewards = any(each.normalize_rewards or each.spread != "off" for each in off_policy)
    if config.constraint:
        require_penalisable(specs)
        statistics = PenalisedRewards(
            replay, len(specs), len(config.constraint), goals.reached_reward if goals else 0.0
        )
    elif transforms_rewards or any(map(_has_automatic_layer_norm, specs)):
        statistics = RewardStatistics(goals.reached_reward if goals else 0.0)
    return Setup(
        network,
        critics,
        replay,
        config.batch_size,
        goals,
        statistics,
        config.device,
        config.reward_scale,
        processes,
    )


def _require_searchable(task: Task, learner: str) -> None:
    name = task.source.name
    if task.lanes:
        raise InputError(
            f"{name} is a vector environment, in which {learner} cannot search. Give a single environment."
        )
    if task.agents:
        raise InputError(f"{name} has several agents, for whom {learner} cannot search. Use another learner.")


def _require_splittable(learners: Sequence[Any]) -> None:
    from erl.data_parallel.refusals import require_splittable

    for learner in learners:
        require_splittable(f"The learner {learner.name}", learner.agent)


def _needs_dry_run(spec: LearnerSpec, setup: Setup) -> bool:
    """Whether it runs the user's code, plans, or needs a precision that the device may lack."""
    has_modules = setup.critics.leaves is not None
    return (
        bool(spec.own)
        or has_modules
        or spec.algorithm_name in PLANNING
        or spec.settings.precision != "float32"
    )


def _has_automatic_layer_norm(spec: LearnerSpec) -> bool:
    return getattr(spec.settings, "layer_norm", False) == AUTO


def _with_layer_norm(spec: LearnerSpec, layer_norm: bool) -> LearnerSpec:
    """It helps where terminal states make values jump. Elsewhere it converges early on poor gaits."""
    if not _has_automatic_layer_norm(spec):
        return spec
    return replace(spec, settings=spec.settings.model_copy(update={"layer_norm": layer_norm}))


def _weight_count(spec: LearnerSpec, network: Network, critics: CriticSpec) -> int:
    """An estimate for the memory check, made before any network exists."""
    if not isinstance(network, Mlp) or critics.module:
        return 2 * network.layout.size
    count = 0 if isinstance(spec.settings, DqnSettings) else getattr(spec.settings, "critics", 2)
    return network.layout.size + count * replace(network, hidden=critics.hidden).layout.size
