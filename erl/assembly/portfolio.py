"""The learners, with their replay buffer and allocator."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from pydantic import ValidationError

from erl.assembly.allocator import make_allocator
from erl.assembly.checks import require_memory
from erl.assembly.goals import goals_of
from erl.envs.task import Task
from erl.errors import InputError, require_extra
from erl.policies.kinds import learner_blueprints
from erl.seeds import Seeds
from erl.settings.config import AUTO, Config, explain
from erl.settings.specs import Spec, choose, parse_spec
from populations.networks.acting import Actor
from populations.networks.protocol import Network
from portfolio.backend import backend_for
from portfolio.learner import Learner, LearnerSpec, ReplaySettings
from portfolio.learners.fast.blueprints import Blueprints, MlpBlueprints
from portfolio.learners.setup import Setup
from portfolio.learners.table import CONTINUOUS, DISCRETE, form_of, make_learners, table_for
from portfolio.portfolio import Portfolio
from portfolio.replay.priorities import Priorities
from portfolio.replay.rewards import RewardTally
from portfolio.replay.store import Replay

MAX_BUFFER_STEPS = 10**9
_AUTO_BUFFER_STEPS, _AUTO_BUFFER_BYTES = 1_000_000, 2 * 10**9


def _learners(config: Config, task: Task) -> list[LearnerSpec]:
    discrete = task.actions.head.discrete
    table = table_for(task.actions.head)
    learners = []
    for index, text in enumerate(config.learners):
        spec = parse_spec(text)
        if spec.name in CONTINUOUS | DISCRETE and spec.name not in table:
            raise InputError(
                f"The learner {spec.name} does not fit the {'discrete' if discrete else 'continuous'} "
                f"actions of {task.source.name}. These do: {', '.join(table)}."
            )
        algorithm = choose("learner", spec.name, table)
        try:
            settings = algorithm.settings_type(**spec.options)
        except ValidationError as error:
            raise InputError(explain(error, algorithm.settings_type, f"{spec.name} option")) from None
        learners.append(LearnerSpec(f"{spec.name}-{index}", spec.name, settings))
    return learners


def make_portfolio(
    config: Config, task: Task, network: Network, seeds: Seeds, start: Actor | None, settled: dict[str, Any]
) -> Portfolio:
    learners = _learners(config, task)
    settled["learners"] = [str(Spec(each.algorithm_name, each.settings.model_dump())) for each in learners]
    step_bytes = Replay.bytes_per_step(task.observations.size, network.head.size)
    automatic = min(_AUTO_BUFFER_STEPS, _AUTO_BUFFER_BYTES // step_bytes)
    capacity = automatic if config.buffer_size == AUTO else config.buffer_size
    settled["buffer_size"] = capacity
    prioritised = sum(bool(getattr(each.settings, "priority_exponent", 0)) for each in learners)
    step_bytes += prioritised * Priorities.MOST_BYTES_PER_STEP
    require_memory(f"A replay buffer of {capacity:,} steps", capacity * step_bytes, "--buffer-size")
    if capacity > MAX_BUFFER_STEPS:
        raise InputError(f"A replay buffer holds at most {MAX_BUFFER_STEPS:,} steps. Lower --buffer-size.")
    blueprints = learner_blueprints(network, config.critic_hidden)
    weights = sum(_weight_count(learner, blueprints) for learner in learners)
    require_memory("The portfolio", 40 * weights, "--hidden, --critic-hidden or the number of learners")
    try:
        replay = Replay(backend_for(config.device), capacity, task.observations.size, network.head.size)
    except ValueError as error:
        raise InputError(str(error)) from None
    except (MemoryError, RuntimeError):
        raise InputError(
            f"A replay buffer of {capacity:,} steps does not fit in memory. Lower --buffer-size."
        ) from None
    allocator = make_allocator(config.allocator, len(learners), settled)
    hindsight = any(getattr(learner.settings, "hindsight_share", 0) for learner in learners)
    goals = goals_of(task, config.reward_scale) if hindsight else None
    from_replay = [each.settings for each in learners if isinstance(each.settings, ReplaySettings)]
    waits_for_endings = any(getattr(each, "layer_norm", False) == AUTO for each in from_replay)
    is_tallied = waits_for_endings or any(
        each.normalize_rewards or each.spread != "off" for each in from_replay
    )
    tally = RewardTally(goals.reached_reward if goals else 0.0) if is_tallied else None
    setup = Setup(network, blueprints, replay, config.batch_size, goals, tally)
    for learner in learners:
        if form_of(learner, blueprints, config.kernel) == "torch":
            require_extra("cuda", f"The torch form of {learner.algorithm_name}", "torch")

    def made(has_endings: bool) -> Sequence[Learner]:
        rngs = [seeds.rng("learner", index) for index in range(len(learners))]
        return make_learners([_for(has_endings, each) for each in learners], setup, config.kernel, rngs)

    for_endings = partial(made, True) if waits_for_endings else None
    portfolio = Portfolio(made(False), replay, allocator, tally=tally, for_endings=for_endings)
    if start:
        for index in range(len(learners)):
            portfolio.load(index, start.weights)
    return portfolio


def _for(has_endings: bool, learner: LearnerSpec) -> LearnerSpec:
    """Normalised critics pay where a fall makes values jump. Elsewhere they settle early on a poor gait."""
    if getattr(learner.settings, "layer_norm", False) != AUTO:
        return learner
    return replace(learner, settings=learner.settings.model_copy(update={"layer_norm": has_endings}))


def _weight_count(learner: LearnerSpec, blueprints: Blueprints) -> int:
    by_hand = table_for(blueprints.head)[learner.algorithm_name].by_hand
    try:
        if by_hand is None:
            if not isinstance(blueprints, MlpBlueprints):
                raise ValueError("it takes vector observations only")
            return blueprints.policy().size + 2 * blueprints.critic(blueprints.head.outputs).size
        parts = by_hand.parts(learner.settings, blueprints)
    except ValueError as error:
        raise InputError(
            f"The learner {learner.algorithm_name} does not fit this environment: {error}."
        ) from None
    return sum(part.copies * part.shape.size for part in parts.values())
