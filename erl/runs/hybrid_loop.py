"""The hybrid engine as a `Loop`: with its runner, its advice and its policy files."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from erl.assembly import assemble
from erl.assembly.examining import Examiner, look_again
from erl.assembly.likeness import may_differ, plays_alike
from erl.assembly.runner import open_runner
from erl.loops import log_rows
from erl.loops.hybrid import Engine
from erl.loops.protocol import Loop, OnSteps, Row, Stopping
from erl.policies.archive import ArchiveWriter
from erl.policies.policy import Policy, parts_of
from erl.rollout.jobs import TEST, TRAIN, Runner
from erl.rollout.pool import ProcessRunner
from erl.runs.advice import Advice
from erl.runs.attendant import Abandoned, Attendant
from erl.runs.folder import RunFolder
from erl.settings.config import AUTO, Config


def hybrid_loop(config: Config, examiner: Examiner) -> "HybridLoop":
    return HybridLoop(assemble(config, examiner), is_examined=config.play == AUTO)


class HybridLoop(Loop):
    _runner: Runner

    def __init__(self, engine: Engine, is_examined: bool = False) -> None:
        task = engine.tasks[TRAIN]
        self.config, self.columns = engine.config, log_rows.columns(engine)
        self.spaces = {"observations": task.observations.leaves, "actions": task.actions.description}
        self.replay = engine.portfolio.replay if engine.portfolio else None
        self.threshold = _registered_threshold(engine)
        self._engine, self._advice, self._is_examined = engine, Advice(engine), is_examined
        self._archive = ArchiveWriter(
            engine.population.breeder if engine.population else None, self._blank_policy
        )
        self._attendant: Attendant | None = None
        self._folder: RunFolder | None = None
        self._is_scored = False

    @property
    def frames(self) -> int:
        return self._engine.budget.frames

    @property
    def generations(self) -> int:
        return self._engine.counters.generation

    @contextmanager
    def opened(self, folder: Path, stopping: Stopping, on_steps: OnSteps | None) -> Iterator[None]:
        with closing(open_runner(self.config, self._engine.tasks)) as self._runner:
            if self._engine.tasks[TRAIN].slow:
                file = folder / "checkpoints" / "episodes.safetensors"
                self._runner = self._attendant = Attendant(self._runner, stopping, file, on_steps)
                stopping.waits = False
            yield
        if self._is_examined and not self._engine.budget.left:
            look_again(
                self.config, self._engine.tasks[TRAIN], parts_of(self._engine.evaluator.champions[-1])[0]
            )

    def generation(self) -> dict[str, list[Row]] | None:
        try:
            record = self._engine.generation(self._runner)
        except Abandoned:
            assert self._attendant is not None
            self._attendant.save()
            return None
        self._advice.after(record)
        tests = record.evaluation.champion.info["test_seeds"] if record.evaluation else ()
        self._is_scored = len(tests) == self.config.test_episodes  # a brief evaluation has fewer
        return log_rows.rows(self._engine, record)

    def logged(self, is_checkpointed: bool) -> None:
        if self._attendant:
            self._attendant.next_generation(is_checkpointed)

    def score(self) -> Row | None:
        if self._is_scored:
            return None
        try:
            record = self._engine.evaluate_now(self._runner)
        except Abandoned:
            return None
        return log_rows.rows(self._engine, record)["progress"][0]

    def save(self, folder: Path, is_last: bool) -> None:
        if self._folder is None or self._folder.given != folder:
            self._folder = RunFolder(folder)  # it remembers what it holds
        evaluator = self._engine.evaluator
        self._folder.save_policies(evaluator.champions, evaluator.portable_champion)
        self._archive.save(folder, is_last)

    def _blank_policy(self) -> Policy:
        engine = self._engine
        assert engine.population is not None
        return engine.evaluator.untested(
            engine.population.actors(engine.normaliser.scaling)[0], "", self.frames
        )

    def state(self) -> dict[str, Any]:
        return self._engine.state()

    def restore(self, state: dict[str, Any]) -> None:
        self._engine.restore(state)

    def travels(self) -> bool:
        tasks = self._engine.tasks
        if not may_differ(tasks):
            return True
        with closing(ProcessRunner(tasks, 1, self.config.episode_timeout)) as runner:
            return plays_alike(runner, tasks)


def _registered_threshold(engine: Engine) -> float | None:
    """Gymnasium's, for a task that is played as registered."""
    task = engine.tasks.get(TEST, engine.tasks[TRAIN])
    spec = task.source.registered
    if spec and spec.max_episode_steps == task.step_cap and not (task.source.kwargs or engine.config.wrapper):
        return spec.reward_threshold
    return None
