"""What a supervised run leaves: a predictor, whose members predict as an ensemble."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from erl.data.coding import Coder, pictures_in
from erl.data.columns import typed_labels
from erl.data.dataset import Dataset, read_samples
from erl.data.model import Model
from erl.data.options import SupervisedOptions
from erl.data.pictures import like_training_pictures
from erl.data.splitting.identifiers import has_identifier_name
from erl.data.supervised.ensemble import Ensemble
from erl.data.supervised.likelihoods import Likelihood, likelihood_for
from erl.errors import InputError
from erl.input_files import checked_pictures
from erl.plugins.trust import StoredCode
from erl.policies.kinds import as_recorded, tried
from erl.policies.module_factory import PLAIN, ModuleFactory, recorded_factory
from erl.tables import Dialect, Table
from populations.networks.protocol import ActionHead
from portfolio.modules.built_in import Dense
from portfolio.modules.network import ModuleNetwork


class Predictor(Model):
    options_type = SupervisedOptions

    def __init__(self, tree: dict[str, Any], network: ModuleNetwork, folder: Path | None = None) -> None:
        super().__init__(tree, folder)
        self.ensemble = Ensemble(network, likelihood_for(tree["target"]), tree["weights"], tree["sharpness"])
        self.score_name = self.ensemble.likelihood.score_name

    def predict(self, data: Any, **dialect: Any) -> pd.DataFrame:
        """A row for each sample of a DataFrame, an array or a file.

        The columns that name a sample come first: for a file its `row`, and any identifiers. A DataFrame's
        predictions have its index. `separator`, `decimal` and `encoding` say how a CSV file is written.
        """
        if others := dialect.keys() - {"separator", "decimal", "encoding"}:
            raise InputError(f"There is no option {min(others)}. Give separator, decimal or encoding.")
        if isinstance(data, str | Path):
            return self.predict_file(Path(data), **dialect)[0]
        if isinstance(data, pd.DataFrame):
            return self._predict_frame(data)
        return self._predict(self._array_as_samples(np.asarray(data)))

    def predict_file(self, path: Path, **dialect: Any) -> tuple[pd.DataFrame, Dialect]:
        """The predictions, and the dialect that the file is written in."""
        dialect = {"separator": self.options().dialect.separator_for_other_files} | dialect
        pictures, table = read_samples(path.expanduser(), self.options(**dialect))
        predictions = self._predict(table if pictures is None else pictures)
        names = {"row": table.cells.index}
        for name in self._identifiers_in(table):
            cells = table.raw_column(name)
            names[name] = typed_labels(cells.texts)[cells.indices]
        return _with_leading_columns(predictions, names), table.dialect

    def test_score(self, data: Dataset) -> dict[str, Any]:
        score = self.ensemble.score(data.test)
        losses = {name: score.pop(name) for name in ("log_loss", "member_log_loss")}
        return score | {"samples": len(data.test.rows), "info": losses}

    def _predict_frame(self, frame: pd.DataFrame) -> pd.DataFrame:
        cells = frame.rename(columns=str)
        if repeated := list(cells.columns[cells.columns.duplicated()]):
            raise InputError(f"The DataFrame has two columns called {repeated[0]!r}. Rename one.")
        table = Table(cells, "the DataFrame")
        names = {name: cells[name].array for name in self._identifiers_in(table)}
        return _with_leading_columns(self._predict(table), names).set_axis(frame.index)

    def _array_as_samples(self, array: np.ndarray) -> Table | np.ndarray:
        names = self.coder.names
        if array.ndim == 2 and array.shape[1] == len(names):
            return Table(pd.DataFrame(array, columns=names), "the array")
        if not self.coder.shape:
            raise InputError(
                f"The array has the shape {array.shape}. Give [samples, {len(names)}], or a DataFrame."
            )
        return checked_pictures(array, "The array")

    def _predict(self, samples: Table | np.ndarray) -> pd.DataFrame:
        coder, likelihood = self.coder, self.ensemble.likelihood
        if isinstance(samples, Table):
            for name in coder.names:  # a missing column is refused before any faulty cell
                samples.header_name(name)
        if not len(samples):
            raise InputError("There are no samples to predict. Give at least one.")
        if coder.shape and coder.columns and isinstance(samples, Table):
            samples = pictures_in(samples, coder.names, coder.shape)
        if coder.shape and isinstance(samples, np.ndarray):
            samples = like_training_pictures(samples, coder.description)
        predictions = likelihood.predictions(self.ensemble.outputs(coder.encode(samples)))
        return pd.DataFrame(likelihood.columns({name: each.numpy() for name, each in predictions.items()}))

    def _identifiers_in(self, table: Table) -> list[str]:
        """The table's columns that tell its rows apart: identifiers, groups, and the time."""
        options = self.info["options"]
        names = [each["name"] for each in self.coder.identifiers] + [*options["group"], options["order"]]
        names += filter(has_identifier_name, options["ignore"])
        return [*dict.fromkeys(table.header_name(name) for name in names if name and table.has(name))]


def _with_leading_columns(predictions: pd.DataFrame, columns: dict[str, Any]) -> pd.DataFrame:
    leading = {name: values for name, values in columns.items() if name not in predictions}
    return pd.concat([pd.DataFrame(leading, predictions.index), predictions], axis=1)


def predictor_network(
    choice: Any, hidden: tuple[int, ...], coder: Coder, likelihood: Likelihood
) -> ModuleNetwork:
    """`choice` is a value of --network, or the factory of a module."""
    if not isinstance(choice, ModuleFactory):
        choice = (
            ModuleFactory(Dense, PLAIN, hidden=hidden)
            if choice == PLAIN
            else ModuleFactory.chosen(choice, hidden)
        )
    network = ModuleNetwork(
        choice, json.dumps(coder.leaves()), ActionHead(likelihood.outputs), is_policy=False
    )
    if tried(network).memory:
        raise InputError(f"The network {choice.name} has memory, and samples have no order. Use one without.")
    return network


def recorded_network(tree: dict[str, Any], code: StoredCode, given: Any) -> ModuleNetwork:
    """The network that a stored predictor names, unless the user has `given` its code again."""
    description = tree["network"]
    choice = PLAIN if description["name"] == PLAIN else recorded_factory(description, code, given)
    coder, likelihood = Coder(tree["coder"]), likelihood_for(tree["target"])
    network = predictor_network(choice, tuple(description["hidden"]), coder, likelihood)
    return as_recorded(network, description)
