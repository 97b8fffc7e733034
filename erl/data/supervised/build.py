"""From a config with `--objective supervised` to its loop."""

import logging
from typing import Any

from erl.data.build import checked_options, load_and_report, require_population_memory, with_options
from erl.data.dataset import Dataset
from erl.data.options import SupervisedOptions
from erl.data_parallel import processes_for
from erl.errors import InputError
from erl.evolution.breeders import with_breeder_defaults
from erl.evolution.operators import load_selection
from erl.evolution.population import vector_population
from erl.loop import Loop
from erl.policies.module_factory import PLAIN
from erl.probes.settings import ProbeFunction
from erl.settings.config import AUTO, Config
from populations.species import NETWORK, Species

DEFAULTS: dict[str, Any] = {
    "population": 5,
    "elite_share": 0.8,
    "mutation": "gaussian,sigma=0.02",
    "crossover": "average",
    # The mean of two networks that started from different weights is a poor network.
    "crossover_rate": 0.0,
    "hidden": (128, 128),
    "batch_size": 64,
}
_FOR_REGRESSION = {"task": "regression", "smoothing": 0.0, "mixup": 0.0, "average": False}
_FOR_TABLE_CLASSES = {"task": "classification", "smoothing": 0.0, "mixup": 0.1, "average": False}
_FOR_PICTURE_CLASSES = {"task": "classification", "smoothing": 0.02, "mixup": 0.2, "average": True}
_log = logging.getLogger("erl")


def supervised_loop(config: Config, probe: ProbeFunction) -> Loop:
    options, has_elite_share = (
        checked_options(config, SupervisedOptions),
        "elite_share" in config.model_fields_set,
    )
    config = with_breeder_defaults(config, DEFAULTS)
    if options.ensemble != "average" and config.population < 2:
        raise InputError(f"The members of ensemble={options.ensemble} repel each other. Raise --population.")
    processes = processes_for(config)
    data, options = load_and_report(options, config.seed)
    options = _resolved_for_task(options, data)
    assert data.target
    from erl.data.supervised.likelihoods import likelihood_for
    from erl.data.supervised.loop import SupervisedLoop
    from erl.data.supervised.model import predictor_network
    from erl.data.supervised.particles import BASES
    from erl.data.supervised.training import Trainer

    if config.network == AUTO:
        config = config.replace(network="cnn" if data.coder.shape else PLAIN)
    if not has_elite_share:  # a child replaces at least one member
        config = config.replace(elite_share=min(config.elite_share, 1 - 1 / config.population))
    likelihood = likelihood_for(data.target)
    network = predictor_network(config.network, config.hidden, data.coder, likelihood)
    if processes.count > 1:
        from erl.data_parallel.refusals import require_splittable

        require_splittable("The network", network.new_module(0))
    has_hypernetwork = options.ensemble == "hypernetwork"
    genomes = config.population + (BASES if has_hypernetwork else 0)
    require_population_memory(config, genomes, network.layout.size, data.coder.size)
    population = None
    if has_hypernetwork:
        _check_for_hypernetwork(config, network)
    elif config.population > 1:
        population, config = vector_population(config, Species(NETWORK, network), has_behaviour=False)
    sizes = ", ".join(f"{len(part.rows):,}" for part in (data.training, data.validation, data.test))
    _log.info(
        "Predicting %s by %s. Training, validation and test rows: %s.", likelihood.name, options.task, sizes
    )
    trainer = Trainer(options, network, likelihood, config.batch_size, config.device, data.training)
    return SupervisedLoop(with_options(config, options), data, trainer, population, processes)


def _resolved_for_task(options: SupervisedOptions, data: Dataset) -> SupervisedOptions:
    if data.target and "choices" in data.target:
        values = _FOR_PICTURE_CLASSES if data.coder.shape else _FOR_TABLE_CLASSES
    elif options.smoothing in (AUTO, 0):
        values = _FOR_REGRESSION
    else:
        raise InputError("Only classes can be smoothed. Leave smoothing out.")
    return options.model_copy(
        update={name: each for name, each in values.items() if getattr(options, name) == AUTO}
    )


def _check_for_hypernetwork(config: Config, network: Any) -> None:
    if any(each.role == "buffer" for each in network.layout.segments):
        raise InputError(
            "A hypernetwork cannot draw the statistics of batch normalisation. Use ensemble=svgd."
        )
    if load_selection(config.selection).spec != load_selection("tournament").spec:
        raise InputError("A hypernetwork's members are drawn, not selected. Leave --selection out.")
