"""Where a generation of the run ends, and so when the logs get their next row. It changes no training."""

from collections.abc import Callable

from erl.hybrid.record import GenerationRecord
from erl.rollout.budget import FrameBudget

# Rows come after so many frames or episodes, and in a long run after this share of its frames.
_FRAMES, _EPISODES, _SHARE = 3000, 16, 0.03
# They never wait for more than so many estimated milliseconds, or so many frames.
_MOST_COST, _MOST_FRAMES = 5000, 500_000


def row_is_due(budget: FrameBudget, eval_every: int | str) -> Callable[[GenerationRecord], bool]:
    """For the generation that begins now."""
    start = budget.frames

    def is_due(record: GenerationRecord) -> bool:
        taken = budget.frames - start
        if isinstance(eval_every, int) and budget.frames // eval_every > start // eval_every:
            return True
        if taken >= _MOST_FRAMES or sum(record.costs.values()) >= _MOST_COST:
            return True
        # A broken environment must be noticed soon, and its episodes may take no frames at all.
        if len(record.episodes) >= _EPISODES and all(each.fault for each in record.episodes[-_EPISODES:]):
            return True
        return taken >= _SHARE * start and (taken >= _FRAMES or len(record.episodes) >= _EPISODES)

    return is_due
