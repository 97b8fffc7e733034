"""Scoring a run's best vector."""

import logging
import math
from contextlib import chdir
from pathlib import Path
from typing import Any

from erl.errors import InputError, RunError
from erl.functions.best import Best, test_score
from erl.functions.objective import Objective
from erl.plugins.trust import StoredCode
from erl.plugins.user_code import is_placeholder, naming_imports
from erl.settings.config import Config
from erl.settings.keywords import read_keywords
from erl.settings.secrets import remembered_secrets, revealed
from erl.settings.specs import parse_spec
from erl.settings.stored import map_files, with_secrets

_log = logging.getLogger("erl")


def evaluate_vector(
    best: Best, code: StoredCode, count: int | None, seed: int | None, other: Any
) -> dict[str, Any]:
    """On the objective that it was tested on, unless an `other` is named."""
    info, name = best.info, best.info["objective"]
    # The same function keeps its options, and another has its own.
    is_same = other is None or _short_name(other) == name.strip("<>").rpartition(":")[2]
    options = read_keywords(info["options"]) if is_same else {"genes": len(best.vector)}
    if isinstance(other, str):
        options |= parse_spec(other).options
        other = map_files(with_secrets(Config(objective=other)), Path.resolve).objective
    code.check_keywords(options)
    options = revealed("objective", options, remembered_secrets(code.run))
    may_be_called = ":" not in name or code.has_copy(name) or code.is_trusted or code.is_own_run
    if other is None and (is_placeholder(name) or not may_be_called):
        raise InputError(
            f"This vector's objective, {name}, is neither built in nor a file that its run has a copy "
            "of, so it is not called. Name it yourself with --objective, or objective=."
        )
    recorded, folder = (
        [] if other else [code.find(name)],
        code.working_folder(options) if is_same else Path.cwd(),
    )
    with naming_imports(recorded):
        objective = Objective(other or recorded[0], options)
    if objective.genes != len(best.vector):
        raise InputError(f"This vector has {len(best.vector)} genes, not {objective.genes}. Leave genes out.")
    if fault := objective.vectors.layout.fault(best.vector):
        raise InputError(f"The objective {objective.name} cannot score {fault}. Name another.")
    count, seed = count or info["test_episodes"], info["test_seed"] if seed is None else int(seed)
    with chdir(folder):
        score = test_score(objective, best.vector, seed, count)
    if score["faults"]:
        message = f"{score['faults']} of {count} evaluations gave NaN or infinity, or were infeasible."
        if math.isnan(score["mean"]):
            raise RunError(message)
        _log.warning("%s Each counts as 0, or as the worst other score if that is lower.", message)
    return {"env": objective.name, "episodes": count, **score, "info": {}, "seeds": [seed]}


def _short_name(choice: Any) -> str:
    if isinstance(choice, str):
        return parse_spec(choice).name.rpartition(":")[2]
    return str(getattr(choice, "__qualname__", type(choice).__name__))
