"""The hybrid engine as a `Loop`: with its runner, its notices and its policy files."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from erl.envs.codecs import described_codec
from erl.envs.play_modes import PERSISTENT_MODES, most_cautious
from erl.envs.probe_steps import counting
from erl.errors import InputError
from erl.hybrid import log_rows
from erl.hybrid.build.engine import assemble
from erl.hybrid.build.tasks import provenance
from erl.hybrid.engine import Engine
from erl.hybrid.evaluation.evaluator import Evaluation
from erl.hybrid.learner_files import LearnerWriter
from erl.hybrid.notices import Notices
from erl.hybrid.random_baseline import RandomBaseline
from erl.hybrid.record import GenerationRecord
from erl.loop import Loop, OnSteps, Row, Stopping
from erl.policies.archive import ArchiveWriter
from erl.policies.champion_files import ChampionWriter
from erl.policies.policy import Policy, parts_of
from erl.probes.settings import ProbeFunction, recheck_play_mode, tracer_for_recheck
from erl.probes.step_file import move_to_file
from erl.probes.worker_consistency import open_consistent_runner, workers_are_consistent, workers_may_differ
from erl.rollout.interruptible import EpisodesInterrupted, InterruptibleRunner
from erl.rollout.jobs import TEST, TRAIN, Runner
from erl.rollout.pool import ProcessRunner
from erl.settings.config import Config

# A stop waits for the generation and its score for this many seconds, or this share of the time limit.
_PATIENCE, _PATIENCE_SHARE = 5.0, 0.1
# A check with the trained policy plays a few whole episodes, so it waits until training has played more.
_EPISODES_BEFORE_RECHECK = 50


def hybrid_loop(config: Config, probe: ProbeFunction) -> "HybridLoop":
    with counting(probe_steps := Counter[str]()):
        return HybridLoop(assemble(config, probe), probe_steps)


class HybridLoop(Loop):
    _runner: InterruptibleRunner
    _inner_runner: Runner

    def __init__(self, engine: Engine, probe_steps: Counter[str] | None = None) -> None:
        self._probe_steps = Counter(probe_steps)
        self._champions: ChampionWriter | None = None
        self._is_scored = self._faults_began = self._had_faults = False
        self._take(engine)

    def _take(self, engine: Engine) -> None:
        task = engine.tasks[TRAIN]
        self.config, self.columns = engine.config, log_rows.columns(engine)
        self.spaces = {"observations": task.observations.leaves, "actions": task.actions.description}
        self.replay = engine.portfolio.replay if engine.portfolio else None
        self.threshold = _registered_threshold(engine)
        self._engine, self._notices = engine, Notices(engine)
        self._baseline, self._learners = RandomBaseline(), LearnerWriter(engine)
        self._archive = ArchiveWriter(
            engine.population.breeder if engine.population else None, self._blank_policy
        )

    def take_spaces(self, spaces: dict[str, Any]) -> None:
        if spaces["observations"] != self.spaces["observations"]:
            # The session says that the space has changed.
            with suppress(InputError), counting(self._probe_steps):
                self._take(assemble(self.config, seen_as=described_codec(spaces["observations"])))

    @property
    def is_in_outage(self) -> bool:
        """An outage may begin in the middle of a generation."""
        return self._engine.counters.faulty_generations > 0 or self._faults_began

    @property
    def frames(self) -> int:
        return self._engine.budget.frames

    @property
    def generations(self) -> int:
        return self._engine.counters.generation

    @contextmanager
    def opened(self, folder: Path, stopping: Stopping, on_steps: OnSteps | None) -> Iterator[None]:
        if self._engine.tasks[TRAIN].slow:
            patience, file, stopping.waits = 0.0, folder / "checkpoints" / "episodes.safetensors", False
        else:
            patience, file = max(_PATIENCE, _PATIENCE_SHARE * (self.config.time_limit or 0)), None
        self._runner = InterruptibleRunner(self._new_runner(), lambda: stopping.due, patience, file, on_steps)
        portfolio = self._engine.portfolio
        with closing(self._runner), portfolio.processes.opened() if portfolio else nullcontext():
            yield

    def _new_runner(self) -> Runner:
        tasks = self._engine.tasks
        with counting(self._probe_steps):
            self._inner_runner = open_consistent_runner(self.config.replace(play=tasks[TRAIN].play), tasks)
        return self._inner_runner

    def generation(self) -> dict[str, list[Row]] | None:
        engine, frames, faults = self._engine, self.frames, self._faults()
        try:
            record = engine.generation(self._runner)
            with counting(self._probe_steps):
                self._baseline.extend(engine, self._runner)
            if not engine.budget.left:
                self._recheck_play(last=True)
            elif self._is_recheck_due(frames, record):
                self._recheck_play(last=False)
        except EpisodesInterrupted:
            self._runner.save()
            return None
        has_faults = self._faults() > faults
        self._faults_began, self._had_faults = has_faults and not self._had_faults, has_faults
        self._notices.after(record)
        self._is_scored = self._could_be_last(record.evaluation)
        return log_rows.rows(engine, record, self.columns, self._baseline.row())

    def _could_be_last(self, evaluation: Evaluation | None) -> bool:
        if evaluation is None or evaluation.is_provisional:
            return False
        return len(evaluation.champion.info["test_seeds"]) == self.config.test_episodes

    def _faults(self) -> int:
        return self._engine.counters.faults + self._engine.evaluator.episodes.faults

    def _as_python_steps(self, frames: int) -> int:
        """The probes step through Python in a new process, so beside frames in C they must be far rarer."""
        return frames // 1000 if self._engine.tasks[TRAIN].plays_in_c else frames

    def _is_recheck_due(self, frames_before: int, record: GenerationRecord) -> bool:
        before, now = self._as_python_steps(frames_before), self._as_python_steps(self.frames)
        length = (self.frames - frames_before) / len(record.episodes)
        is_cheap = now >= _EPISODES_BEFORE_RECHECK * length and not self._engine.tasks[TRAIN].slow
        return is_cheap and _checks_due(now) > _checks_due(before)

    def _recheck_play(self, last: bool) -> bool:
        """Whether the play had to change. The champion plays only in the last check, after training."""
        engine, before = self._engine, self._engine.tasks[TRAIN].play
        if not self.config.recheck_play or before in PERSISTENT_MODES:
            return False
        actor = (
            parts_of(engine.evaluator.champions[-1])[0]
            if last
            else engine.champion.best_in_training(engine.record)
        )
        config, steps = self.config, self._as_python_steps(self.frames)
        with counting(self._probe_steps):
            plays = [
                recheck_play_mode(
                    tracer_for_recheck(task, actor, steps, config.frame_cost),
                    name,
                    self._inner_runner,
                    config.episode_timeout,
                )
                for name, task in engine.tasks.items()
                if name in (TRAIN, TEST) and not (task.is_standard or task.lanes)
            ]
        if (play := most_cautious([before, *plays])) == before:
            return False
        self._runner.close()
        self._set_play(play)
        self._runner.set_runner(self._new_runner())
        engine.evaluator.void_scores()
        engine.evaluate_now(self._runner, last)
        return True

    def _set_play(self, play: str) -> None:
        engine = self._engine
        engine.tasks = {name: replace(task, play=play) for name, task in engine.tasks.items()}
        engine.evaluator.set_play(provenance(self.config, engine.tasks), races_apart=play != self.config.play)

    def logged(self, is_checkpointed: bool) -> None:
        self._runner.next_generation(is_checkpointed)

    def score(self) -> Row | None:
        try:
            if not self._is_scored:
                self._engine.evaluate_now(self._runner)
            if not self._recheck_play(last=True) and self._is_scored:
                return None
        except EpisodesInterrupted:
            return None
        rows = log_rows.rows(self._engine, self._engine.record, self.columns, self._baseline.row())
        return rows["progress"][0]

    def save(self, folder: Path, is_last: bool) -> None:
        if self._champions is None or self._champions.folder != folder:
            self._champions = ChampionWriter(folder)
        evaluator = self._engine.evaluator
        self._champions.save(evaluator.champions, evaluator.portable_champion, is_last)
        self._learners.save(folder, is_last)
        self._archive.save(folder, is_last)
        move_to_file(self._probe_steps, folder, self.generations, self.frames)

    def _blank_policy(self) -> Policy:
        engine = self._engine
        assert engine.population is not None
        return engine.evaluator.untested(
            engine.population.actors(engine.normaliser.scaling)[0], "", self.frames
        )

    def state(self) -> dict[str, Any]:
        return self._engine.state() | {
            "play": self._engine.tasks[TRAIN].play,
            "random": self._baseline.state(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self._set_play(state["play"])
        self._engine.restore(state)
        self._baseline.restore(state["random"])

    def is_portable(self) -> bool:
        tasks = self._engine.tasks
        if not workers_may_differ(tasks):
            return True
        with closing(ProcessRunner(tasks, 1, self.config.episode_timeout)) as runner:
            return workers_are_consistent(runner, tasks)


def _checks_due(frames: int) -> int:
    """How often the play is checked by then: at 1,024 frames, and whenever they have grown eightfold."""
    return ((frames >> 10).bit_length() + 2) // 3


def _registered_threshold(engine: Engine) -> float | None:
    """Gymnasium's, for a task that is played as registered."""
    task = engine.tasks.get(TEST, engine.tasks[TRAIN])
    spec = task.source.registered
    is_changed = task.source.kwargs.keys() - {"num_envs"} or engine.config.wrapper
    if spec and spec.max_episode_steps == task.step_cap and not is_changed:
        return spec.reward_threshold
    return None
