"""Defaults for an environment with several agents."""

import math
from typing import Any

from erl.envs.task import Task
from erl.settings.specs import Spec, parse_spec
from portfolio.table import table_for

# An episode lasts at least this many of a learner's horizons, which are 1 / (1 - gamma) steps each.
_HORIZONS_PER_EPISODE = 2.5


def within_time_limit(learners: tuple[Any, ...], task: Task) -> tuple[str, ...]:
    """The default learners, with discounts that look no further than a short episode lasts.

    No step follows the states at a time limit, so nothing corrects their values. With a longer horizon those
    values make up most of every target, and the critics diverge.
    """
    limit = min(task.known_step_limit or math.inf, math.inf if task.cap_is_guessed else task.step_cap)
    largest, table = round(max(1 - _HORIZONS_PER_EPISODE / limit, 0.5), 4), table_for(task.actions.head)

    def limited(spec: Spec) -> Spec:
        gamma = table[spec.name].settings_type(**spec.options).gamma
        return Spec(spec.name, spec.options | {"gamma": min(gamma, largest)})

    return tuple(str(limited(parse_spec(each))) for each in learners)
