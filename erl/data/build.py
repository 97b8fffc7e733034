"""From a config whose objective is data to its loop.

torch takes seconds to import, so it waits until the data has been found sound.
"""

import logging
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from erl.data.dataset import Dataset, load_dataset
from erl.data.gan.generator import generator_network
from erl.data.gaussians import LAYOUTS
from erl.data.options import DataOptions, GanOptions, SupervisedOptions
from erl.errors import InputError, require_extra
from erl.evolution.breeders import with_breeder_defaults
from erl.evolution.operators import load_selection
from erl.evolution.population import vector_population
from erl.hybrid.build.checks import MOST_BATCH_UNITS
from erl.loop import Loop
from erl.memory import require_memory
from erl.policies.recipes import PLAIN
from erl.probes.settings import ProbeFunction
from erl.settings.config import AUTO, Config
from erl.settings.specs import Spec, parse_spec
from erl.settings.stored import with_data_file
from erl.settings.subjects import subject_of
from populations.species import NETWORK, Species

GAN_DEFAULTS: dict[str, Any] = {
    "population": 1,
    "selection": "truncation,fraction=0.2",
    "crossover_rate": 0.2,
    "hidden": (64, 64, 64),
    "critic_hidden": (64, 64, 64),
    "batch_size": 256,
}
PICTURE_GAN_DEFAULTS: dict[str, Any] = {"hidden": (128, 256), "critic_hidden": (64,), "batch_size": 64}
SUPERVISED_DEFAULTS: dict[str, Any] = {
    "population": 5,
    "elite_share": 0.8,
    "mutation": "gaussian,sigma=0.02",
    "crossover": "average",
    # Members that began apart have no good mean.
    "crossover_rate": 0.0,
    "hidden": (128, 128),
    "batch_size": 64,
}
_FOR_PICTURES = {"smoothing": 0.02, "mixup": 0.2, "average": True}
_FOR_AMOUNTS = {"smoothing": 0.0, "mixup": 0.0, "average": False}
_FOR_TABLES = _FOR_AMOUNTS | {"mixup": 0.1}
_Options = TypeVar("_Options", bound=DataOptions)
_log = logging.getLogger("erl")


def _opened(config: Config, options_type: type[_Options]) -> _Options:
    if config.ray:
        raise InputError(
            "A run on data stays in one process. Leave --ray out; `erl compare --ray` spreads runs."
        )
    if config.tensorboard:
        require_extra("tensorboard", "--tensorboard", "tensorboard")
    if not config.population:
        raise InputError("With --population 0 nothing would train. Give 1 or more.")
    if config.device != "cpu":
        from portfolio.backend import TorchBackend

        try:
            TorchBackend(config.device)
        except ValueError as error:
            raise InputError(str(error)) from None
    return options_type.checked(parse_spec(str(with_data_file(config, Path.resolve).objective)).options)


def _loaded(options: _Options, seed: int) -> tuple[Dataset, _Options]:
    """Also the options, with what was found in the data."""
    data = load_dataset(options, seed)
    if names := [each["name"] for each in data.coder.identifiers]:
        _log.info("Not learnt from, since they only name the rows: %s.", ", ".join(names))
    if data.tied:
        _log.info("%s rows repeat another, or its identifier, and stay in its part.", f"{data.tied:,}")
    if options.shuffle == AUTO and not data.settled["shuffle"]:
        order = data.settled["order"] or "the file"
        _log.info("The rows follow each other in time, so the last in the order of %s are held out.", order)
    return data, options.model_copy(update=data.settled)


def _spelt_out(config: Config, options: DataOptions) -> Config:
    return config.replace(objective=str(Spec(subject_of(config.objective), options.model_dump(mode="json"))))


def _require_room(config: Config, genomes: int, genes: int, width: int) -> None:
    require_memory("The population", 32 * genomes * genes, "--population or --hidden")
    if (
        genomes * config.batch_size * (width + sum(config.hidden) + sum(config.critic_hidden))
        > MOST_BATCH_UNITS
    ):
        raise InputError(
            f"The members' batches would pass through more than {MOST_BATCH_UNITS:,} units. Lower "
            "--batch-size, --population or --hidden."
        )


def gan_loop(config: Config, probe: ProbeFunction) -> Loop:
    options = _opened(config, GanOptions)
    if options.data in LAYOUTS:
        options = options.model_copy(update={"modes": options.modes or LAYOUTS[options.data][0]})
    elif options.modes:
        raise InputError("Only data=ring and data=grid have modes. Leave that option out.")
    select = load_selection(with_breeder_defaults(config, GAN_DEFAULTS).selection)
    if select.needs_behaviour:
        raise InputError(
            f"The selection {select.spec.name} needs behaviour, which generators lack. Use another."
        )
    data, options = _loaded(options, config.seed)
    config = with_breeder_defaults(config, GAN_DEFAULTS | (PICTURE_GAN_DEFAULTS if data.coder.shape else {}))
    genes = generator_network(options.latent, config.hidden, data.coder).layout.size
    _require_room(config, config.population * len(options.losses), genes, data.coder.size)
    if isinstance(config.selection, str):
        config = config.replace(selection=str(select.spec))
    from erl.data.gan.loop import GanLoop

    return GanLoop(_spelt_out(config, options), options, data, select)


def supervised_loop(config: Config, probe: ProbeFunction) -> Loop:
    options, given = _opened(config, SupervisedOptions), config.model_fields_set
    config = with_breeder_defaults(config, SUPERVISED_DEFAULTS)
    if options.ensemble != "average" and config.population < 2:
        raise InputError(f"The members of ensemble={options.ensemble} repel each other. Raise --population.")
    data, options = _loaded(options, config.seed)
    assert data.target
    from erl.data.supervised.fitting import Fitting
    from erl.data.supervised.likelihoods import belief_in
    from erl.data.supervised.loop import SupervisedLoop
    from erl.data.supervised.particles import BASES
    from erl.data.supervised.predictor import predictor_network

    if config.network == AUTO:
        config = config.replace(network="cnn" if data.coder.shape else PLAIN)
    if "elite_share" not in given:  # a child takes the place of at least one member
        config = config.replace(elite_share=min(config.elite_share, 1 - 1 / config.population))
    options, belief = _settled(options, data), belief_in(data.target)
    network = predictor_network(config.network, config.hidden, data.coder, belief)
    is_drawn = options.ensemble == "hypernetwork"
    _require_room(config, config.population + BASES * is_drawn, network.layout.size, data.coder.size)
    if is_drawn and any(each.role == "buffer" for each in network.layout.segments):
        raise InputError(
            "A hypernetwork cannot draw the statistics of batch normalisation. Use ensemble=svgd."
        )
    if is_drawn and load_selection(config.selection).spec != load_selection("tournament").spec:
        raise InputError("A hypernetwork's members are drawn, not selected. Leave --selection out.")
    population = None
    if config.population > 1 and not is_drawn:
        population, config = vector_population(config, _Weights(NETWORK, network), has_behaviour=False)
    sizes = ", ".join(f"{len(part.rows):,}" for part in (data.training, data.validation, data.test))
    _log.info("Predicting %s by %s. Rows to train, choose and test on: %s.", belief.name, options.task, sizes)
    fitting = Fitting(options, network, belief, config.batch_size, config.device, data.training)
    return SupervisedLoop(_spelt_out(config, options), data, fitting, population)


def _settled(options: SupervisedOptions, data: Dataset) -> SupervisedOptions:
    has_classes = "choices" in (data.target or {})
    if not has_classes and options.smoothing not in (AUTO, 0):
        raise InputError("Only classes can be smoothed. Leave smoothing out.")
    found = (_FOR_AMOUNTS if not has_classes else _FOR_PICTURES if data.coder.shape else _FOR_TABLES) | {
        "task": "classification" if has_classes else "regression",
    }
    return options.model_copy(
        update={name: each for name, each in found.items() if getattr(options, name) == AUTO}
    )


class _Weights(Species):
    def founders(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return np.stack([self.initial(rng) for _ in range(count)])
