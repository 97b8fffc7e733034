"""Making the function loop from a config."""

import numpy as np

from erl.errors import InputError
from erl.evolution.population import initial_genomes, vector_population, with_pareto_defaults
from erl.functions.champion import Champion
from erl.functions.loop import FunctionLoop
from erl.functions.objective import Objective
from erl.functions.pareto import SAMPLE_SIZE, ParetoRecord, objective_names
from erl.functions.scorer import Scorer
from erl.probes.settings import ProbeFunction
from erl.seeds import Seeds
from erl.settings.config import Config
from erl.settings.keywords import storable_keywords
from erl.settings.specs import Spec, parse_spec
from populations.context import Scores


def function_loop(config: Config, _probe: ProbeFunction) -> FunctionLoop:
    if config.ray:
        raise InputError(
            "A function is called in the run's own process, so --ray would do nothing. Leave it out; "
            "`erl compare --ray` spreads whole runs."
        )
    objective = Objective(config.objective, config.objective_kwargs, config.seed)
    trials = [_trial(objective, _trial_rows(objective, config.frames), Seeds(config.seed))]
    pareto = None
    if names := objective_names(config, objective):
        config = with_pareto_defaults(config)
        if objective.reference is None and (left := config.frames - len(trials[0][0])):
            # No run's own seed, so that all runs of a function get the same reference point.
            trials.append(_trial(objective, min(SAMPLE_SIZE, left), Seeds(-1)))
        pareto = ParetoRecord(names, objective, trials[-1][1])
    population, config = vector_population(config, objective.vectors, "behaviour" in objective.widths)
    if not (pareto or population.may_read_everything):
        objective.leave_out({"cases"} if population.needs_behaviour else {"cases", "behaviour"})
    if isinstance(config.objective, str):
        config = config.replace(objective=str(_spec_with_all_options(objective, config)))

    options, is_storable = storable_keywords(objective.resolved_options)
    info = {
        "objective": objective.name if is_storable else f"<{objective.name}>",
        "options": options,
        "optimum": objective.optimum,
        "reference": pareto and pareto.reference.tolist(),
    }
    scorer = Scorer(objective, config, trials, pareto)
    return FunctionLoop(config, objective, population, scorer, Champion(config, objective, scorer, info))


def _trial_rows(objective: Objective, frames: int) -> int:
    """A first call shows what the function returns. A built-in one can do that with no row."""
    # With as many rows as genes, a sum over the wrong axis would go unnoticed.
    return 0 if objective.built_in else min(frames, 3 if objective.genes == 2 else 2)


def _trial(objective: Objective, rows: int, seeds: Seeds) -> tuple[np.ndarray, Scores]:
    genomes = initial_genomes(objective.vectors, rows, seeds)
    return genomes, objective(genomes, seeds.rng("probe"))


def _spec_with_all_options(objective: Objective, config: Config) -> Spec:
    """Options from objective_kwargs are left out, since they may be objects that a SPEC cannot hold."""
    kept = config.objective_kwargs.keys() - parse_spec(str(config.objective)).options.keys()
    return Spec(
        objective.name, {name: value for name, value in objective.options.items() if name not in kept}
    )
