"""Checks that the population and the portfolio share."""

from collections.abc import Mapping
from typing import Any

from erl.errors import InputError
from erl.evolution.population import require_fitness_episode_limit
from erl.memory import MOST_BATCH_UNITS, require_memory
from erl.settings.config import Config
from erl.settings.specs import Spec, choose, complete_options, parse_spec


def build(kind: str, text: str, table: Mapping[str, Any], resolved: dict[str, Any], *arguments: Any) -> Any:
    spec = parse_spec(text)
    maker = choose(kind, spec.name, table)
    options = complete_options(kind, spec, maker, len(arguments))
    resolved[kind] = str(Spec(spec.name, options))
    try:
        return maker(*arguments, **options)
    except ValueError as error:
        raise InputError(f"The {kind} {text} is not possible: {error}.") from None


def require_room(config: Config, genes: int) -> None:
    """Before anything large is made."""
    size = config.population
    require_memory(f"A population of {size:,}", 16 * size * genes, "--population or --hidden")
    require_fitness_episode_limit(config, size, "--population")
    if config.learners:
        units = sum(config.hidden) + 2 * sum(config.critic_hidden)
        if config.batch_size * units > MOST_BATCH_UNITS:
            raise InputError(
                f"A batch of {config.batch_size:,} through {units:,} hidden units is past the limit of "
                f"{MOST_BATCH_UNITS:,} for their product. Lower --batch-size, --hidden or --critic-hidden."
            )
