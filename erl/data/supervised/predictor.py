"""A supervised population, which predicts as an ensemble."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from erl.data.coding import Coder, pictures_in
from erl.data.columns import typed
from erl.data.dataset import read_samples
from erl.data.identifiers import is_called_identifier
from erl.data.model import Model
from erl.data.options import SupervisedOptions
from erl.data.pictures import checked_pictures
from erl.data.shades import as_trained
from erl.data.supervised.ensemble import Ensemble
from erl.data.supervised.likelihoods import Belief, belief_in
from erl.data.tables import Dialect, Table
from erl.errors import InputError
from erl.plugins.trust import StoredCode
from erl.policies.kinds import as_recorded, tried
from erl.policies.recipes import PLAIN, Recipe, recorded_recipe
from populations.networks.protocol import ActionHead
from portfolio.modules.built_in import Dense
from portfolio.modules.network import ModuleNetwork


def predictor_network(choice: Any, hidden: tuple[int, ...], coder: Coder, belief: Belief) -> ModuleNetwork:
    """`choice` is a setting, or a recipe."""
    if not isinstance(choice, Recipe):
        choice = Recipe(Dense, PLAIN, hidden=hidden) if choice == PLAIN else Recipe.chosen(choice, hidden)
    network = ModuleNetwork(choice, json.dumps(coder.leaves()), ActionHead(belief.outputs), is_policy=False)
    if tried(network).memory:
        raise InputError(f"The network {choice.name} has memory, and samples have no order. Use one without.")
    return network


def recorded_network(tree: dict[str, Any], code: StoredCode, given: Any) -> ModuleNetwork:
    described = tree["network"]
    choice = PLAIN if described["name"] == PLAIN else recorded_recipe(described, code, given)
    network = predictor_network(
        choice, tuple(described["hidden"]), Coder(tree["coder"]), belief_in(tree["target"])
    )
    return as_recorded(network, described)


class Predictor(Model):
    def __init__(self, tree: dict[str, Any], network: ModuleNetwork, folder: Path | None = None) -> None:
        super().__init__(tree, folder)
        self._coder = Coder(tree["coder"])
        self._ensemble = Ensemble(network, belief_in(tree["target"]), tree["weights"], tree["sharpness"])

    def predict(self, data: Any, **options: Any) -> pd.DataFrame:
        """A row for each sample of a DataFrame, an array or a file. `options` say how that is written.

        The columns that name a sample come first, and for a table in a file, its `row` in a spreadsheet.
        """
        return predicted(self, data, options)[0]

    def _predictions(self, samples: Table | np.ndarray) -> pd.DataFrame:
        coder, belief = self._coder, self._ensemble.belief
        if isinstance(samples, Table):
            for name in coder.names:  # a missing column is named before any cell is read
                samples.name_of(name)
        if not len(samples.cells if isinstance(samples, Table) else samples):
            raise InputError("There are no samples to predict. Give at least one.")
        if coder.shape and isinstance(samples, Table) and coder.columns:
            samples = pictures_in(samples, coder.names, coder.shape)
        if coder.shape and not isinstance(samples, Table):
            samples = as_trained(samples, coder.description)
        found = belief.predictions(self._ensemble.outputs(coder.encode(samples)))
        return pd.DataFrame(belief.columns({name: values.numpy() for name, values in found.items()}))

    def _naming(self, table: Table) -> list[str]:
        """The columns of that table that tell its rows apart."""
        options = self.info["options"]
        names = [each["name"] for each in self._coder.identifiers] + [*options["group"], options["order"]]
        names += filter(is_called_identifier, options["ignore"])
        return [*dict.fromkeys(table.name_of(name) for name in names if name and table.has(name))]

    def _samples(self, data: Any, options: dict[str, Any]) -> Table | np.ndarray:
        if others := options.keys() - {"separator", "decimal", "encoding"}:
            raise InputError(f"There is no option {min(others)}. Give separator, decimal or encoding.")
        if isinstance(data, str | Path):
            trained = SupervisedOptions.checked(self.info["options"]).dialect
            known = SupervisedOptions.checked(
                self.info["options"] | {"separator": trained.separator_to_expect} | options
            )
            return read_samples(Path(data).expanduser(), known)[0]
        if isinstance(data, pd.DataFrame):
            if (repeats := (cells := data.rename(columns=str)).columns.duplicated()).any():
                raise InputError(
                    f"The DataFrame has two columns called {cells.columns[repeats][0]!r}. Rename one."
                )
            return Table(cells, "the DataFrame")
        array, names = np.asarray(data), self._coder.names
        if array.ndim == 2 and array.shape[1] == len(names):
            return Table(pd.DataFrame(array, columns=names), "the array")
        if not self._coder.shape:
            raise InputError(
                f"The array has the shape {array.shape}. Give [samples, {len(names)}], or a DataFrame."
            )
        return checked_pictures(array, "The array")


def predicted(model: Predictor, data: Any, options: dict[str, Any]) -> tuple[pd.DataFrame, Dialect]:
    """The predictions, and the dialect that the samples were written in."""
    samples = model._samples(data, options)
    predictions = model._predictions(samples)
    if not isinstance(samples, Table):
        return predictions, Dialect(**options)
    names = {"row": samples.cells.index} if isinstance(data, str | Path) else {}
    for name in (name for name in model._naming(samples) if name not in predictions):
        cells = samples.unchecked(name)
        names[name] = typed(cells.texts)[cells.places] if "row" in names else samples.cells[name].array
    predictions = pd.concat([pd.DataFrame(names, predictions.index), predictions], axis=1)
    return predictions.set_axis(data.index) if isinstance(
        data, pd.DataFrame
    ) else predictions, samples.dialect


def ensemble_of(model: Predictor) -> Ensemble:
    """For the engine's own use."""
    return model._ensemble
