"""Making the function loop from a config."""

from erl.errors import InputError
from erl.evolution.population import vector_population
from erl.functions.loop import FunctionLoop
from erl.functions.objective import Objective
from erl.probes.settings import ProbeFunction
from erl.seeds import Seeds
from erl.settings.config import Config
from erl.settings.keywords import storable_keywords
from erl.settings.specs import Spec, parse_spec


def function_loop(config: Config, _probe: ProbeFunction) -> FunctionLoop:
    if config.ray:
        raise InputError(
            "A function is called in the run's own process, so --ray would do nothing. Leave it out; "
            "`erl compare --ray` spreads whole runs."
        )
    objective = Objective(config.objective, config.objective_kwargs)
    # A trial call. With as many rows as genes, a sum over the wrong axis would go unnoticed.
    rng, rows = Seeds(config.seed).rng("probe"), 3 if objective.genes == 2 else 2
    probe = objective(objective.vectors.initial_genomes(rows, rng), rng)
    population, config = vector_population(config, objective.vectors, probe.behaviour is not None)
    if isinstance(config.objective, str):
        config = config.replace(objective=str(_spec_with_all_options(objective, config)))
    options, is_storable = storable_keywords(objective.options)
    info = {"objective": objective.name if is_storable else f"<{objective.name}>", "options": options}
    return FunctionLoop(config, objective, population, info, rows)


def _spec_with_all_options(objective: Objective, config: Config) -> Spec:
    """Options from objective_kwargs are left out, since they may be objects that a SPEC cannot hold."""
    kept = config.objective_kwargs.keys() - parse_spec(str(config.objective)).options.keys()
    return Spec(
        objective.name, {name: value for name, value in objective.options.items() if name not in kept}
    )
