"""What the loops on data share: counting frames, and choosing, testing and saving a champion."""

import math
from abc import abstractmethod
from pathlib import Path
from typing import Any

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


class DataLoop(Loop):
    """The champion is the model with the lowest validation loss so far. The test part chooses nothing."""

    def __init__(
        self, config: Config, options: DataOptions, data: Dataset, schedule: EvaluationSchedule
    ) -> None:
        self.config, self.spaces = config, {"data": data.digest()}
        self._data, self._seeds, self._schedule = data, Seeds(config.seed), schedule
        self._info = {
            "objective": subject_of(config.objective),
            "seed": config.seed,
            "digest": self.spaces["data"],
        }
        # A model is passed on, and the data's folder tells of the user's machine.
        self._info["options"] = options.model_dump(mode="json") | {"data": Path(options.data).name}
        self._frames = self._generation = 0
        self._champion: Tree | None = None
        self._saved: Tree | None = None
        self._row: Row = {}

    @abstractmethod
    def _train(self) -> tuple[Row, list[Row]]:
        """Consume a generation's frames. Gives its measures, and its members' rows."""

    @abstractmethod
    def _contender(self) -> tuple[Tree, float, Row]:
        """The latest model, with an `origin` in its info; its validation loss; and measures."""

    @abstractmethod
    def _tested(self, model: Tree) -> Row:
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
            self._row, members = self._train()
        if self._frames == self.config.frames or self._schedule.due(self._frames, self._frames):
            self._evaluate()
        rows = [self._stamped("population", each) for each in members]
        return {"population": rows, "progress": [self._stamped("progress", self._row)]}

    def _stamped(self, log: str, row: Row) -> Row:
        row = row | {"generation": self._generation, "frames": self._frames}
        return {name: cell(row.get(name)) for name in self.columns[log]}

    def _evaluate(self) -> None:
        model, loss, measures = self._contender()
        if loss < (self._champion["info"]["validation_loss"] if self._champion else math.inf):
            info = self._info | model["info"] | {"frames": self._frames, "validation_loss": loss}
            self._champion = model | {"info": info | self._tested(model)}
        if self._champion is None:
            raise RunError("Training has diverged, and left no model. Start again with a lower rate.")
        self._schedule.note(self._frames, self._frames, 0)
        info = self._champion["info"]
        self._row |= measures | {name: value for name, value in info.items() if name.startswith("test_")}
        self._row["champion_origin"] = info["origin"]

    def score(self) -> Row | None:
        if "test_return" in self._row:
            return None
        self._evaluate()
        return self._stamped("progress", self._row)

    def save(self, folder: Path, is_last: bool) -> None:
        if self._champion and self._champion is not self._saved:
            storage.save(folder / POLICY_FILE, "policy", self._champion)
            self._saved = self._champion

    def state(self) -> dict[str, Any]:
        counts = {"frames": self._frames, "generation": self._generation}
        return counts | {"schedule": self._schedule.state(), "champion": self._champion}

    def restore(self, state: dict[str, Any]) -> None:
        self._frames, self._generation = state["frames"], state["generation"]
        self._schedule.restore(state["schedule"])
        # The data's file may have moved.
        self._champion = state["champion"] and state["champion"] | {
            "info": state["champion"]["info"] | self._info
        }
