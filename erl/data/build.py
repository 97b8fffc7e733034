"""The steps from a config to a loop that GANs and supervised runs share.

torch takes seconds to import, so the builders import it only once the data has been found sound.
"""

import logging
from pathlib import Path
from typing import TypeVar

from erl.data.dataset import Dataset, load_dataset
from erl.data.options import DataOptions
from erl.errors import InputError
from erl.memory import MOST_BATCH_UNITS, require_memory
from erl.settings.config import AUTO, Config
from erl.settings.specs import Spec, parse_spec
from erl.settings.stored import with_data_file
from erl.settings.subjects import subject_of
from portfolio.devices import require_device

_Options = TypeVar("_Options", bound=DataOptions)
_log = logging.getLogger("erl")


def checked_options(config: Config, options_type: type[_Options]) -> _Options:
    """The objective's options, once the settings are known to suit a run on data."""
    if config.ray:
        raise InputError(
            "A run on data stays in one process. Leave --ray out; `erl compare --ray` spreads runs."
        )
    if not config.population:
        raise InputError("With --population 0 nothing would train. Give 1 or more.")
    try:
        require_device(config.device)
    except ValueError as error:
        raise InputError(str(error)) from None
    return options_type.checked(parse_spec(str(with_data_file(config, Path.resolve).objective)).options)


def load_and_report(options: _Options, seed: int) -> tuple[Dataset, _Options]:
    """The data, and the options with their auto values resolved. Tells the user how rows were held out."""
    data = load_dataset(options, seed)
    if names := [each["name"] for each in data.coder.identifiers]:
        _log.info("Not learnt from, since they only name the rows: %s.", ", ".join(names))
    if count := data.split.grouped_rows:
        _log.info("%s rows repeat an earlier row or its identifier, and stay in the same part.", f"{count:,}")
    if options.shuffle == AUTO and not data.split.is_shuffled:
        order = data.split.order or "the file"
        _log.info("The rows are in time order, so the last in the order of %s are held out.", order)
    return data, options.model_copy(update=data.resolved_options)


def with_options(config: Config, options: DataOptions) -> Config:
    """The config with every option written out in its objective, so that it reruns the run."""
    return config.replace(objective=str(Spec(subject_of(config.objective), options.model_dump(mode="json"))))


def require_population_memory(config: Config, genomes: int, genes: int, row_width: int) -> None:
    require_memory("The population", 32 * genomes * genes, "--population or --hidden")
    units = row_width + sum(config.hidden) + sum(config.critic_hidden)
    if genomes * config.batch_size * units > MOST_BATCH_UNITS:
        raise InputError(
            f"The members' batches would pass through more than {MOST_BATCH_UNITS:,} units. Lower "
            "--batch-size, --population or --hidden."
        )
