"""From --constraint to the parts that respect it, and the refusal of what cannot."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from erl.champion.feasibility import tracked_for
from erl.envs.task import Task
from erl.errors import InputError, suggestion
from erl.hybrid.constraint_scoring import ConstraintScoring, missing_entry
from erl.probes.findings import Findings
from erl.probes.settings import ProbeFunction
from erl.rollout.jobs import TEST, TRAIN
from erl.settings.config import Config
from erl.settings.constraints import EPISODE_LENGTH, Constraint, parse_constraints
from portfolio.learner import LearnerSpec
from portfolio.table import PLANNING

# The margin inside a bound, and the rate of a rare event that can go unseen, both fall with this number.
VALIDATION_EPISODES = 200


def with_constraints(task: Task, texts: Sequence[str]) -> Task:
    """The task, tracking the info entries that the constraints bound."""
    entries = [tracked_for(each) for each in parse_constraints(texts) if not each.is_length]
    return replace(task, tracked=tuple(dict.fromkeys([*task.tracked, *entries])))


class InfoKeys:
    """Wraps a probe, and remembers the info keys that it finds in each environment."""

    def __init__(self, probe: ProbeFunction) -> None:
        self._probe, self._found = probe, dict[int, tuple[str, ...]]()

    def probe(self, task: Task, timeout: float) -> Findings:
        found = self._probe(task, timeout)
        self._found[id(task.source)] = found.info_keys
        return found

    def of(self, task: Task) -> tuple[str, ...]:
        return self._found.get(id(task.source), ())


def make_scoring(config: Config, tasks: Mapping[str, Task], keys: InfoKeys) -> ConstraintScoring | None:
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
    return ConstraintScoring(constraints, known) if constraints else None


def _require_long_episodes(constraint: Constraint, tasks: Mapping[str, Task]) -> None:
    cap = min(task.step_cap for name, task in tasks.items() if name in (TRAIN, TEST))
    if constraint.sign < 0 and constraint.bound > cap:
        raise InputError(
            f"Episodes are cut at {cap:,} steps, so no policy can keep {constraint}. Lower the bound, or "
            "raise --max-episode-steps."
        )


def require_penalisable(specs: Sequence[LearnerSpec]) -> None:
    for name in (spec.algorithm_name for spec in specs):
        if name in PLANNING or name == "pixel_a2c":
            source = "a search" if name in PLANNING else "a reward map"
            raise InputError(
                f"The learner {name} learns from {source}, which knows no costs, so it cannot respect "
                "--constraint. Choose other --learners, or none."
            )
