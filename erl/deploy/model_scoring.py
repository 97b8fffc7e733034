"""Scoring a saved model on the test part of its own data."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from erl.data.dataset import Dataset, load_dataset
from erl.data.gan.discrepancy import tested_generator
from erl.data.gaussians import LAYOUTS
from erl.data.model import Model, folder_of, tree_of
from erl.data.options import DataOptions, GanOptions, SupervisedOptions
from erl.errors import InputError
from erl.runs.folder import CONFIG_FILE
from erl.settings.stored import data_file
from erl.settings.toml_files import read_settings


def options_of(model: Model, **changes: Any) -> DataOptions:
    options_type = GanOptions if model.info["objective"] == "gan" else SupervisedOptions
    return options_type.checked(model.info["options"] | changes)


def data_file_of(model: Model) -> Path:
    """A model keeps only the file's name. Its run's config.toml has the path; else it is sought nearby."""
    name, folder = Path(Path(model.info["options"]["data"]).name), folder_of(model) or Path()
    places = [folder / name, name]
    with suppress(InputError, OSError):
        configured = data_file(read_settings(folder / CONFIG_FILE).get("objective", ""))
        places = [configured, *places] if configured else places
    return next((each for each in places if each.is_file()), places[0])


def data_of(model: Model, moved: str | None = None) -> Dataset:
    """Split as it was in training. With other samples, the test part would not be unseen."""
    options, tree = options_of(model), tree_of(model)
    if moved or options.data not in LAYOUTS:
        options = options_of(
            model, data=moved or str(data_file_of(model)), separator=options.dialect.separator_to_expect
        )
    columns = [*tree["coder"].get("columns", []), *([tree["target"]] if "target" in tree else [])]
    try:
        data = load_dataset(options, model.info["seed"], [each["name"] for each in columns])
    except InputError as error:
        raise InputError(f"{error} If the model's data has moved, name it with --data.") from None
    if data.digest() != model.info["digest"]:
        raise InputError(
            f"{options.data} does not hold the samples that this model was trained and tested on. Name those "
            "with --data. For new samples, use `erl predict`."
        )
    return data


def tested_model(model: Model, data: Dataset) -> dict[str, Any]:
    """`mean` is the test return, `std` its standard error, and `measure` its name."""
    if model.info["objective"] == "gan":
        return tested_generator(tree_of(model), data, model.info["seed"]) | {
            "measure": "negated MMD²",
            "info": {},
        }
    from erl.data.supervised.predictor import ensemble_of

    ensemble = ensemble_of(model)  # type: ignore[arg-type]
    score = ensemble.scored(data.test)
    losses = {name: score.pop(name) for name in ("log_loss", "member_log_loss")}
    return score | {"samples": len(data.test.rows), "measure": ensemble.belief.score_name, "info": losses}
