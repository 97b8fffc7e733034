"""Asking Optuna for the values of further trials."""

from collections.abc import Mapping, Sequence
from typing import Any

import optuna

from erl.seeds import Seeds
from erl.studies.tuning.ranges import Interval, Range
from erl.studies.tuning.trials import Trial, ranked

_RANDOM_TRIALS = 8
_MOST_REPEATS = 50


def new_trials(ranges: Mapping[str, Range], trials: Sequence[Trial], count: int, seed: int) -> list[Trial]:
    """Fewer than `count` if Optuna proposes only values that have been tried.

    Optuna's study is made afresh from the trials' ranks. So it needs no file of its own, and ranks can weigh
    limits, failures and stages, which no single score could.
    """
    distributions = {
        name: optuna.distributions.FloatDistribution(0, 1)
        if isinstance(values, Interval)
        else optuna.distributions.CategoricalDistribution(range(len(values.samples)))
        for name, values in ranges.items()
    }
    study = _quiet_study(int(Seeds(seed).rng("tuning", len(trials)).integers(2**32)))
    for rank, trial in enumerate(ranked(trials)):
        point = {name: _coordinate(ranges[name], value) for name, value in trial.values.items()}
        study.add_trial(optuna.trial.create_trial(params=point, distributions=distributions, value=rank))
    new: list[Trial] = []
    for _ in range(count + _MOST_REPEATS):
        point = study.ask(distributions).params
        values = {name: _value(each, point[name]) for name, each in ranges.items()}
        if all(values != trial.values for trial in (*trials, *new)):
            new.append(Trial(len(trials) + len(new) + 1, values))
        if len(new) == count:
            break
    return new


def _quiet_study(seed: int) -> Any:
    # The constant liar keeps trials that are proposed together apart.
    sampler = optuna.samplers.TPESampler(
        seed=seed, n_startup_trials=_RANDOM_TRIALS, multivariate=True, constant_liar=True
    )
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        return optuna.create_study(direction="minimize", sampler=sampler)
    finally:
        optuna.logging.set_verbosity(verbosity)


def _coordinate(values: Range, value: Any) -> Any:
    return values.position_of(value) if isinstance(values, Interval) else values.samples.index(value)


def _value(values: Range, coordinate: Any) -> Any:
    return values.value_at(coordinate) if isinstance(values, Interval) else values.samples[coordinate]
