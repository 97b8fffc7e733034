"""`erl.Evolution`: ask and tell, for plain vectors or for policies."""

from typing import Any

from numpy.typing import ArrayLike

from erl.errors import InputError
from erl.functions.ask_and_tell import AskAndTell, VectorPhenotypes
from erl.hybrid.ask_and_tell import PolicyPhenotypes

_SETTINGS = "seed population elite_share evolution selection mutation crossover mutation_rate crossover_rate"
_POLICY_SETTINGS = (
    "env_kwargs wrapper frame_skip frame_stack action_mask network hidden founders "
    "normalize_observations init_policy"
)


class Evolution(AskAndTell):
    """A population of plain vectors with `genes` genes, or of policies for the spaces of `env`.

    A `genome` is real, bits or permutation. Real genes start from `low` to `high`, by default -1 to 1, and
    stay there if `bounded`. `settings` are those of `Config`.
    `best` and `best_fitness` belong to the highest feasible score that has been told.
    """

    def __init__(
        self,
        *,
        genes: int | None = None,
        low: ArrayLike | None = None,
        high: ArrayLike | None = None,
        bounded: bool = True,
        genome: str = "real",
        env: Any = None,
        **settings: Any,
    ) -> None:
        if (genes is None) == (env is None):
            raise InputError("Give either genes, for plain vectors, or env, for policies.")
        names = _SETTINGS.split() + (_POLICY_SETTINGS.split() if genes is None else [])
        if others := sorted(settings.keys() - names):
            raise InputError(f"This Evolution has no setting {others[0]!r}. It has: {', '.join(names)}.")
        if genes is None:
            super().__init__(PolicyPhenotypes(env, **settings), names)
        else:
            super().__init__(VectorPhenotypes(genes, low, high, bounded, genome, **settings), names)
