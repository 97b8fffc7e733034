"""What is searched when the user gives no range. Most ranges lie round the run's default value."""

from collections.abc import Callable, Sequence
from typing import Any

from erl.evolution.breeders import operators_used
from erl.settings.config import Config
from erl.settings.subjects import subject_of
from erl.studies.tuning.ranges import Interval

Rule = Callable[[Sequence[Any]], Interval | None]
"""From a name's default values, of which there is one for each learner that has the option."""


def _within_a_factor(factor: float, least: float = 0, most: float = float("inf")) -> Rule:
    def rule(defaults: Sequence[Any]) -> Interval | None:
        low, high = max(min(defaults) / factor, least), min(max(defaults) * factor, most)
        if not 0 < low < high:  # a default of 0 stands for off or automatic
            return None
        if type(defaults[0]) is int:
            return Interval(max(1, round(low)), round(high), is_whole=True)
        return Interval(float(f"{low:.2g}"), float(f"{high:.2g}"))

    return rule


def _between(low: float, high: float) -> Rule:
    return lambda defaults: Interval(low, high, type(low) is int)


_LEARNERS = {
    "learners.learning_rate": _within_a_factor(5),
    "learners.gamma": _between(0.9, 0.999),
    "learners.n_step": _within_a_factor(3, most=32),
    "learners.tau": _within_a_factor(4, most=1),
    "learners.gae_lambda": _between(0.8, 0.99),
    # These two also set how long a run takes.
    "updates_per_frame": _within_a_factor(3),
    "batch_size": _within_a_factor(2),
}
_STRATEGIES = {
    "population": _within_a_factor(4, least=4),
    "evolution.f": _between(0.2, 1.0),
    "evolution.cr": _between(0.0, 1.0),
    "evolution.top": _between(0.1, 1.0),
    "evolution.noise": _within_a_factor(10),
}
_OPERATORS = {
    "selection": {"selection.size": _between(2, 8)},
    "crossover": {"crossover_rate": _between(0.0, 1.0)},
    "mutation": {
        "mutation.fraction": _within_a_factor(5, most=1),
        "mutation.strength": _within_a_factor(5),
        "mutation.sigma": _within_a_factor(5),
        "mutation.eta": _within_a_factor(10),
    },
}
_ON_DATA = {
    "supervised": {
        "objective.rate": _within_a_factor(10),
        "objective.weight_decay": _within_a_factor(100, most=1),
        "batch_size": _within_a_factor(4),
    },
    "gan": {
        "objective.learning_rate": _within_a_factor(5, most=1),
        "objective.diversity": _within_a_factor(10),
        "batch_size": _within_a_factor(4),
    },
}


def rules_for(default: Config) -> dict[str, Rule]:
    """A few dozen trials can search only a few settings, so beside learners the population is left alone."""
    if (subject := subject_of(default.objective)) in _ON_DATA:
        return _ON_DATA[subject]
    if subject == "hybrid" and default.learners:
        return _LEARNERS
    rules = dict(_STRATEGIES)
    for operator in sorted(operators_used(default) & _OPERATORS.keys()):
        rules |= _OPERATORS[operator]
    return rules
