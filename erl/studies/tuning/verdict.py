"""Whether the best trial beat the default on fresh seeds, in plain words."""

import math
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from trackers.studies.results import Comparison

DEFAULT = "default"
_FAULTS = {"failed": "failed", "infeasible": "broke the limits"}
_NAMES = {"test_return": "test return", "restricted_frames": "frames to reach the return"}


def verdict_on(comparison: "Comparison") -> tuple[bool, str]:
    """The comparison has two variants: the trial, and then the default."""
    (pair,), (env,) = comparison.pairs.to_dict("records"), comparison.envs
    tuned, default = comparison.summary.to_dict("records")
    seeds = tuned["seeds"] + tuned["failed"]
    for column, what in _FAULTS.items():
        if tuned[column]:
            return False, (
                f"The tuned settings do not beat the default: they {what} on {tuned[column]} of {seeds} "
                f"fresh seeds. The default {what} on {default[column]}."
            )
    column = comparison.score_on(env)
    average, key = ("median", "median") if comparison.has_medians(env) else ("mean", column)
    figures = f"The {average} {_NAMES.get(column, column)} is {tuned[key]:z.5g}"
    figures += f", against the default's {default[key]:z.5g}" if math.isfinite(default[key]) else ""
    for column, what in _FAULTS.items():
        figures += f". The default {what} on {default[column]} seeds" if default[column] else ""
    if pair["verdict"] == "a is better":
        return (
            True,
            f"The tuned settings beat the default on {seeds} fresh seeds (p = {pair['p']:.2g}). {figures}.",
        )
    reason = {
        "b is better": f"the default is better (p = {pair['p']:.2g})",
        "no detectable difference": f"the difference could be chance (p = {pair['p']:.2g})",
    }.get(pair["verdict"], "too few runs finished to tell them apart")
    return False, f"The tuned settings do not beat the default on {seeds} fresh seeds: {reason}. {figures}."
