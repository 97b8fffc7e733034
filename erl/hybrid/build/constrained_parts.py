"""From --constraint to the parts that respect it, and the refusal of limits that cannot be judged."""

from collections.abc import Mapping

from erl.envs.task import Task
from erl.errors import InputError, suggestion
from erl.hybrid.build.constraints import InfoKeys
from erl.hybrid.constraints.choosing import ConstrainedChooser
from erl.hybrid.constraints.rollouts import ConstrainedRollouts
from erl.hybrid.constraints.scoring import ConstraintScoring, missing_entry
from erl.hybrid.learners import RolloutRules
from erl.rollout.jobs import TEST, TRAIN
from erl.settings.config import Config
from erl.settings.constraints import EPISODE_LENGTH, Constraint, parse_constraints
from portfolio.portfolio import Portfolio


def constrained_parts(
    config: Config, tasks: Mapping[str, Task], keys: InfoKeys, portfolio: Portfolio | None
) -> tuple[ConstraintScoring, RolloutRules, ConstrainedChooser]:
    scoring = _make_scoring(config, tasks, keys)
    return (
        scoring,
        ConstrainedRollouts(scoring, portfolio) if portfolio else RolloutRules(),
        ConstrainedChooser(scoring.constraints, config.validation_episodes, config.frame_cost, TEST in tasks),
    )


def _make_scoring(config: Config, tasks: Mapping[str, Task], keys: InfoKeys) -> ConstraintScoring:
    """A key that the probes did not see may come later in an episode, so the first generation decides."""
    constraints, known = parse_constraints(config.constraint), keys.of(tasks[TRAIN])
    tested = tasks.get(TEST, tasks[TRAIN])
    for each in constraints:
        if each.is_length:
            _require_long_episodes(each, tasks)
        elif each.how == "max" and config.frame_skip > 1:
            raise InputError(
                f"With --frame-skip, {each} would miss the skipped steps. Put a number in info that is "
                "above 0 when the value is too high, and bound its sum, as in 'too_high<=0'."
            )
        elif each.key not in known and suggestion(each.key, [*known, EPISODE_LENGTH], cutoff=0.85):
            raise missing_entry(each, known)
        elif each.key in known and not tested.lanes and each.key not in keys.of(tested):
            raise missing_entry(each, keys.of(tested), "The test environment")
    return ConstraintScoring(constraints, known)


def _require_long_episodes(constraint: Constraint, tasks: Mapping[str, Task]) -> None:
    cap = min(task.step_cap for name, task in tasks.items() if name in (TRAIN, TEST))
    if constraint.sign < 0 and constraint.bound > cap:
        raise InputError(
            f"Episodes are cut at {cap:,} steps, so no policy can keep {constraint}. Lower the bound, or "
            "raise --max-episode-steps."
        )
