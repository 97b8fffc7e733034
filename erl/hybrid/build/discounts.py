"""The default learners' discounts, where a time limit cuts episodes short."""

import math

from erl.envs.task import Task
from erl.hybrid.build.defaults import CONTINUOUS_LEARNERS, DISCRETE_LEARNERS, SLOW_FRAME_LEARNERS
from erl.settings.config import Config
from erl.settings.specs import Spec, parse_spec
from portfolio.table import table_for

# An episode lasts at least this many of a learner's horizons, which are 1 / (1 - gamma) steps each.
_HORIZONS_PER_EPISODE = 2.5
# Below this, even a reward that comes one step after its cause would count for too little.
_LEAST_GAMMA = 0.8
_FOR_VECTORS = (CONTINUOUS_LEARNERS, DISCRETE_LEARNERS, SLOW_FRAME_LEARNERS)


def within_time_limit(config: Config, task: Task) -> Config:
    """Gives the default learners discounts that look no further than a short episode lasts.

    No step follows the states at a time limit, so nothing corrects their values. With a longer horizon those
    values make up most of every target, and the critics diverge.
    """
    if task.agents:
        cap = 0 if task.cap_is_guessed else task.step_cap
        limit = min(each or math.inf for each in (task.known_step_limit, cap, config.short_time_limit))
    elif config.short_time_limit and config.learners in _FOR_VECTORS:
        limit = config.short_time_limit
    else:
        return config
    largest = round(max(1 - _HORIZONS_PER_EPISODE / limit, _LEAST_GAMMA), 4)
    table = table_for(task.actions.head)

    def limited(spec: Spec) -> Spec:
        gamma = table[spec.name].settings_type(**spec.options).gamma
        return Spec(spec.name, spec.options | {"gamma": min(gamma, largest)})

    return config.replace(learners=[str(limited(parse_spec(str(each)))) for each in config.learners])
