"""What a generator and a predictor share: a stored tree, a coder, and a record of where they came from."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

from erl import storage
from erl.data.coding import Coder
from erl.data.dataset import Dataset
from erl.data.options import DataOptions


class Model(ABC):
    """`info` records the objective with its options, the seed, the origin, the frames and the test scores.

    `tree` is what its file holds, and `folder` is where that file lies, if the model was loaded from one.
    """

    options_type: type[DataOptions]
    score_name: str

    def __init__(self, tree: dict[str, Any], folder: Path | None = None) -> None:
        self.tree, self.folder = tree, folder
        self.coder = Coder(tree["coder"])

    @property
    def info(self) -> dict[str, Any]:
        info: dict[str, Any] = self.tree["info"]
        return info

    def save(self, path: str | Path) -> None:
        """Write one file that `load_model` reads."""
        storage.save_as(path, "policy", self.tree)

    def options(self, **changes: Any) -> DataOptions:
        """Those that it was trained with, and any changes."""
        return self.options_type.checked(self.info["options"] | changes)

    @abstractmethod
    def test_score(self, data: Dataset) -> dict[str, Any]:
        """On the test part: the `mean`, its standard error `std`, the count of `samples`, and `info`."""
