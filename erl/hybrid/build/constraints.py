"""What --constraint asks of a run's tasks, probes and learners."""

from collections.abc import Sequence
from dataclasses import replace

from erl.champion.feasibility import tracked_for
from erl.envs.task import Task
from erl.errors import InputError
from erl.probes.findings import Findings
from erl.probes.settings import ProbeFunction
from erl.settings.constraints import parse_constraints
from portfolio.learner import LearnerSpec
from portfolio.table import PLANNING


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


def require_penalisable(specs: Sequence[LearnerSpec]) -> None:
    for name in (spec.algorithm_name for spec in specs):
        if name in PLANNING or name == "pixel_a2c":
            source = "a search" if name in PLANNING else "a reward map"
            raise InputError(
                f"The learner {name} learns from {source}, which knows no costs, so it cannot respect "
                "--constraint. Choose other --learners, or none."
            )
