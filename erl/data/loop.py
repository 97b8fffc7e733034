"""What the loops on data share: counting frames, and choosing, testing and saving the best model."""

import math
from abc import abstractmethod
from pathlib import Path
from typing import Any, NamedTuple

from erl import storage
from erl.champion.schedule import EvaluationSchedule
from erl.data.dataset import Dataset
from erl.data.options import DataOptions
from erl.errors import RunError
from erl.loop import Loop, Row, cell
from erl.policies.policy import POLICY_FILE
from erl.seeds import Seeds
from erl.settings.config import Config
from erl.settings.subjects import subject_of
from portfolio.modules.isolation import seeded

Tree = dict[str, Any]
FIRST_COLUMNS = ["generation", "frames", "seconds", "frames_per_second", "fitness_best", "fitness_mean"]
TEST_COLUMNS = ["test_return", "test_std", "champion_origin"]


class Candidate(NamedTuple):
    """The latest model as it would be stored. `origin` and the `metrics` go into progress.csv."""

    tree: Tree
    origin: str
    validation_loss: float
    metrics: Row


class DataLoop(Loop):
    """The champion is the model with the lowest validation loss so far. The test part only scores it."""

    def __init__(
        self, config: Config, options: DataOptions, data: Dataset, schedule: EvaluationSchedule
    ) -> None:
        digest = data.digest()
        self.config, self.spaces = config, {"data": digest}
        self._data, self._seeds, self._schedule = data, Seeds(config.seed), schedule
        self._info = {
            "objective": subject_of(config.objective),
            "seed": config.seed,
            "digest": digest,
            # A model may be passed on to others, so it holds the data's name, and not its path.
            "options": options.model_dump(mode="json") | {"data": Path(options.data).name},
        }
        self._frames = self._generation = 0
        self._champion: Tree | None = None
        self._saved_champion: Tree | None = None
        self._progress: Row = {}

    @abstractmethod
    def _train(self) -> tuple[Row, list[Row]]:
        """Consume a generation's frames. Returns its row of progress.csv, and its rows of population.csv."""

    @abstractmethod
    def _candidate(self) -> Candidate: ...

    @abstractmethod
    def _test(self, candidate: Candidate) -> Row:
        """`test_return`, `test_std`, `test_samples` and any other scores."""

    @property
    def frames(self) -> int:
        return self._frames

    @property
    def generations(self) -> int:
        return self._generation

    def generation(self) -> dict[str, list[Row]]:
        self._generation += 1
        with seeded(self._seeds.rng("torch", self._generation), self.config.device):
            self._progress, members = self._train()
        if self._frames == self.config.frames or self._schedule.due(self._frames, self._frames):
            self._evaluate()
        population = [self._log_row("population", each) for each in members]
        return {"population": population, "progress": [self._log_row("progress", self._progress)]}

    def _log_row(self, log: str, values: Row) -> Row:
        values = values | {"generation": self._generation, "frames": self._frames}
        return {name: cell(values.get(name)) for name in self.columns[log]}

    def _evaluate(self) -> None:
        candidate = self._candidate()
        best_loss = self._champion["info"]["validation_loss"] if self._champion else math.inf
        if candidate.validation_loss < best_loss:
            info = self._info | {"origin": candidate.origin, "frames": self._frames}
            info |= {"validation_loss": candidate.validation_loss} | self._test(candidate)
            self._champion = candidate.tree | {"info": info}
        if self._champion is None:
            raise RunError("Training has diverged, and left no model. Start again with a lower rate.")
        self._schedule.note(self._frames, self._frames, 0)
        info = self._champion["info"]
        test_scores = {name: value for name, value in info.items() if name.startswith("test_")}
        self._progress |= candidate.metrics | test_scores | {"champion_origin": info["origin"]}

    def score(self) -> Row | None:
        if "test_return" in self._progress:
            return None
        self._evaluate()
        return self._log_row("progress", self._progress)

    def save(self, folder: Path, is_last: bool) -> None:
        if self._champion and self._champion is not self._saved_champion:
            storage.save(folder / POLICY_FILE, "policy", self._champion)
            self._saved_champion = self._champion

    def state(self) -> dict[str, Any]:
        counts = {"frames": self._frames, "generation": self._generation}
        return counts | {"schedule": self._schedule.state(), "champion": self._champion}

    def restore(self, state: dict[str, Any]) -> None:
        self._frames, self._generation = state["frames"], state["generation"]
        self._schedule.restore(state["schedule"])
        if champion := state["champion"]:  # with today's options, since the data's file may have a new name
            self._champion = champion | {"info": champion["info"] | self._info}
