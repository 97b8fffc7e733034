"""Finding the data that a saved model was trained on, and splitting it again as it was split then."""

from contextlib import suppress
from pathlib import Path

from erl.data.dataset import Dataset, load_dataset
from erl.data.gaussians import LAYOUTS
from erl.data.model import Model
from erl.errors import InputError
from erl.runs.folder import CONFIG_FILE
from erl.settings.stored import data_file
from erl.settings.toml_files import read_settings


def data_file_of(model: Model) -> Path:
    """A model holds only the file's name.

    Its run's config.toml has the path, or else the file may lie nearby.
    """
    name, folder = Path(model.info["options"]["data"]).name, model.folder or Path()
    places = [folder / name, Path(name)]
    with suppress(InputError, OSError):  # a model's file need not lie in a run
        if configured := data_file(read_settings(folder / CONFIG_FILE).get("objective", "")):
            places.insert(0, configured)
    return next((each for each in places if each.is_file()), places[0])


def data_of(model: Model, moved: str | None = None) -> Dataset:
    """A file with other samples is refused, since the model might have trained on some of its test part."""
    options = model.options()
    if moved or options.data not in LAYOUTS:
        separator = options.dialect.separator_for_other_files
        options = model.options(data=moved or str(data_file_of(model)), separator=separator)
    names = [*model.coder.names, *([model.tree["target"]["name"]] if "target" in model.tree else [])]
    try:
        data = load_dataset(options, model.info["seed"], names)
    except InputError as error:
        raise InputError(f"{error} If the model's data has moved, name it with --data.") from None
    if data.digest() != model.info["digest"]:
        raise InputError(
            f"{options.data} does not hold the samples that this model was trained and tested on. Name those "
            "with --data. For new samples, use `erl predict`."
        )
    return data
