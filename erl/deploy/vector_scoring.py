"""Scoring a run's best vector."""

import logging
import math
from pathlib import Path
from typing import Any

from erl.errors import InputError, RunError
from erl.objectives.best import Best, tested
from erl.objectives.objective import Objective
from erl.runs.folder import RunFolder
from erl.settings.keywords import read_keywords
from erl.settings.specs import parse_spec
from erl.user_code import chdir_back, is_placeholder, naming_imports

_log = logging.getLogger("erl")


def evaluate_vector(
    best: Best, path: Path, count: int | None, seed: int | None, other: Any
) -> dict[str, Any]:
    """On the objective that it was tested on, unless an `other` is named."""
    info, code = best.info, RunFolder.holding(path).code
    options = code.findable_keywords(read_keywords(info["options"]))
    if other is None:
        name = info["objective"]
        if is_placeholder(name) or (":" in name and not code.has_copy(name)):
            raise InputError(
                f"This vector's objective, {name}, is neither built in nor a file that its run has a copy "
                "of, so it is not called. Name it yourself with --objective, or objective=."
            )
        with naming_imports([name := code.findable(name)]):
            objective = Objective(name, options)
    else:
        # The same function keeps its options, and another has its own.
        same = _short_name(other) == info["objective"].strip("<>").rpartition(":")[2]
        objective = Objective(other, options if same else {"genes": len(best.vector)})
    if objective.genes != len(best.vector):
        raise InputError(f"This vector has {len(best.vector)} genes, not {objective.genes}. Leave genes out.")
    count, seed = count or info["test_episodes"], info["test_seed"] if seed is None else int(seed)
    with chdir_back():
        score = tested(objective, best.vector, seed, count)
    if score["faults"]:
        message = f"{score['faults']} of {count} evaluations gave NaN or infinity."
        if math.isnan(score["mean"]):
            raise RunError(message)
        _log.warning("%s The mean leaves them out.", message)
    return {"env": objective.name, "episodes": count, **score, "info": {}, "seeds": [seed]}


def _short_name(choice: Any) -> str:
    if isinstance(choice, str):
        return parse_spec(choice).name.rpartition(":")[2]
    return str(getattr(choice, "__qualname__", type(choice).__name__))
