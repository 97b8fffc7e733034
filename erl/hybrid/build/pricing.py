"""Defaults that follow from the price of a frame. Cheap frames buy members, and expensive ones updates."""

import math
from collections.abc import Collection
from typing import Any

from erl.envs.task import SLOW_FRAME_COST, Task
from erl.hybrid.build.defaults import CONTINUOUS_LEARNERS, DISCRETE_LEARNERS, SLOW_FRAME_LEARNERS
from erl.policies.module_factory import PLAIN
from erl.settings.config import AUTO, Config
from erl.settings.presets import LEAST_FRAME_COSTS
from erl.settings.specs import parse_spec

# The defaults are made for frames of so many milliseconds, as Gymnasium's own tasks have.
_CHEAPEST_USUAL, _COSTLIEST_USUAL = 1 / 64, 1 / 4
_LEAST_EFFORT, _MOST_EFFORT = 1 / 4, 8
# These learners get worse with more than two updates per frame. They get width instead.
_MOST_USEFUL_EFFORT: dict[tuple[object, ...], int] = {DISCRETE_LEARNERS: 2, SLOW_FRAME_LEARNERS: 4}
_PROTECTED_MEMBERS, _OPEN_MEMBERS, _FEWEST_PROTECTED = 16, 6, 4
# It follows a smooth slope further than mutation does.
_ISLAND = "es,linear=true"
# A slow simulator's runs are short, so the learners start early, get each episode at once, and play most.
_WHEN_SLOW: dict[str, Any] = {"warmup_frames": 300, "rollouts": 1, "split": "adaptive,exploration=0.05"}
# Three quarters of the early frames, where an episode has 1,000 steps.
_SHORT_ROLLOUT_FRAMES = 3000
# The critics get wider once the price leaves room for all the useful updates at that width.
_NARROW, _WIDE, _WIDE_FROM = 128, 192, 64
_CRITIC_DEPTH = 5  # a first layer, and two residual blocks
# A price stands for frames that take from half to twice as long. Updates may take this share of it, so that
# they take less time than the frames even where the two must share a core.
_UPDATE_SHARE = 1 / 3
# A cluster is there to play episodes side by side. This does not follow its size, so that no result does.
_CLUSTER_ROLLOUTS = 8


def effort(frame_cost: float) -> float:
    """How many times the usual updates a frame is worth."""
    usual = min(max(frame_cost, _CHEAPEST_USUAL), _COSTLIEST_USUAL)
    return min(max(math.sqrt(frame_cost / usual), _LEAST_EFFORT), _MOST_EFFORT)


def with_preset_price(config: Config, given: Collection[str]) -> Config:
    """A preset may ask for frames to be treated as more expensive than they were measured to be."""
    if "frame_cost" in given:
        return config
    return config.replace(frame_cost=max(config.frame_cost, LEAST_FRAME_COSTS.get(config.preset, 0)))


def _plays_side_by_side(config: Config) -> bool:
    """Whether the user has asked for a cluster's speed, and not for the most return per frame."""
    return bool(config.ray) and config.preset not in LEAST_FRAME_COSTS


def defaults_for_slow_frames(config: Config, given: Collection[str]) -> dict[str, Any]:
    """They replace the default portfolio's settings, and leave those of a portfolio that the user named."""
    if config.frame_cost < SLOW_FRAME_COST or "learners" in given or config.network != PLAIN:
        return {}
    defaults = dict(_WHEN_SLOW)
    if config.learners == CONTINUOUS_LEARNERS:
        critic_hidden = (_WIDE if config.frame_cost >= _WIDE_FROM else _NARROW,) * _CRITIC_DEPTH
        defaults |= {
            "learners": SLOW_FRAME_LEARNERS,
            "hidden": (_NARROW, _NARROW),
            "critic_hidden": critic_hidden,
        }
        # A given start needs no second tries, and may be on a real machine. Limits are on whole episodes.
        if not (config.init_policy or config.demonstrations or config.constraint):
            defaults["short_rollouts"] = _SHORT_ROLLOUT_FRAMES
    elif config.learners == DISCRETE_LEARNERS:
        defaults |= {"hidden": (_NARROW, _NARROW), "critic_hidden": (_NARROW, _NARROW)}
    if _plays_side_by_side(config):
        defaults["rollouts"] = _CLUSTER_ROLLOUTS
    kept = {*given, "hidden"} if config.init_policy else given
    return {name: value for name, value in defaults.items() if name not in kept}


def affordable_updates(config: Config, usual: float, update_cost: float) -> float:
    """The updates per frame, lowered toward the `usual` number until they take less time than the frame."""
    if config.frame_cost < SLOW_FRAME_COST or not update_cost:
        return config.updates_per_frame
    frame_time = config.frame_cost / (config.rollouts if _plays_side_by_side(config) else 1)
    return min(config.updates_per_frame, max(round(_UPDATE_SHARE * frame_time / update_cost, 2), usual))


def defaults_for_price(
    config: Config, task: Task, given: Collection[str], is_genetic: bool
) -> dict[str, Any]:
    """`given` are the settings that the user or a preset named."""
    is_adaptive = bool(config.learners) and parse_spec(config.split).name != "fixed"
    # A torch network's defaults already allow for what it costs to act, which is added to the price later.
    is_priced = config.network == PLAIN or config.frame_cost >= SLOW_FRAME_COST
    factor = effort(config.frame_cost) if is_priced else 1
    members = round(_PROTECTED_MEMBERS / min(factor, 1))
    defaults: dict[str, Any] = {}
    if config.allocator == AUTO:
        defaults["allocator"] = "progress" if is_adaptive else "ucb"
    if is_adaptive and "updates_per_frame" not in given:
        most = _MOST_USEFUL_EFFORT.get(config.learners, _MOST_EFFORT)
        defaults["updates_per_frame"] = config.updates_per_frame * min(factor, most)
    if members > _PROTECTED_MEMBERS:
        sizes = {"island_size"} | (set() if config.learners else {"population"})
        defaults |= {name: max(members, getattr(config, name)) for name in sizes if name not in given}

    # Searching afresh needs vectors to search on and frames to spare, and would waste a given start.
    codec = task.observations
    has_vectors = config.network == PLAIN and codec.network_kind == "mlp" and not codec.is_state
    has_time = config.frame_cost < SLOW_FRAME_COST and not config.init_policy
    searches = is_adaptive and config.population > 0 and has_vectors and has_time
    if config.islands == (AUTO,):
        defaults["islands"] = (_ISLAND,) * searches
    if config.protected == AUTO:
        defaults["protected"] = 0
        if searches and is_genetic and "population" not in given and not task.lanes:
            defaults |= {"protected": members, "population": config.population + members}
        elif searches and is_genetic and not {"migrants", "elite_share"} & {*given}:
            rest = config.population - max(_OPEN_MEMBERS, config.population // 4)
            defaults["protected"] = rest if rest >= _FEWEST_PROTECTED else 0
    elif "population" not in given and not task.lanes:
        defaults["population"] = config.population + int(config.protected)
    if defaults.get("protected", config.protected) and "mutation" not in given:
        defaults["mutation"] = "ssne,bias_noise=0.1"  # biases start at 0, and no migrant brings others
    return defaults
