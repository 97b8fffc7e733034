"""From a config with `--objective gan` to its loop."""

from typing import Any

from erl.data.build import checked_options, load_and_report, require_population_memory, with_options
from erl.data.gan.generator import generator_network
from erl.data.gaussians import LAYOUTS
from erl.data.options import GanOptions
from erl.errors import InputError
from erl.evolution.breeders import with_breeder_defaults
from erl.evolution.operators import load_selection
from erl.loop import Loop
from erl.probes.settings import ProbeFunction
from erl.settings.config import Config

DEFAULTS: dict[str, Any] = {
    "population": 1,
    "selection": "truncation,fraction=0.2",
    "crossover_rate": 0.2,
    "hidden": (64, 64, 64),
    "critic_hidden": (64, 64, 64),
    "batch_size": 256,
}
PICTURE_DEFAULTS = DEFAULTS | {"hidden": (128, 256), "critic_hidden": (64,), "batch_size": 64}


def gan_loop(config: Config, probe: ProbeFunction) -> Loop:
    options = checked_options(config, GanOptions)
    if options.data in LAYOUTS:
        options = options.model_copy(update={"modes": options.modes or LAYOUTS[options.data].modes})
    elif options.modes:
        raise InputError("Only data=ring and data=grid have modes. Leave that option out.")
    select = load_selection(with_breeder_defaults(config, DEFAULTS).selection)
    if select.needs_behaviour:
        raise InputError(
            f"The selection {select.spec.name} needs behaviour, which generators lack. Use another."
        )
    data, options = load_and_report(options, config.seed)
    config = with_breeder_defaults(config, PICTURE_DEFAULTS if data.coder.shape else DEFAULTS)
    genes = generator_network(options.latent, config.hidden, data.coder).layout.size
    require_population_memory(config, config.population * len(options.losses), genes, data.coder.size)
    if isinstance(config.selection, str):
        config = config.replace(selection=str(select.spec))
    from erl.data.gan.loop import GanLoop

    return GanLoop(with_options(config, options), options, data, select)
