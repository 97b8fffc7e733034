"""Characterise selection operators, with no environment."""

import argparse
import json
import math
from dataclasses import asdict
from functools import partial
from typing import Any

from erl.errors import InputError

_LEGEND = """\
noise: s.d. of the error on the fitness that the operator sees; true fitness has an s.d. of 1.
intensity: the parents' mean true fitness above the population's, in s.d. (standard error up to {error:.3f}).
loss of diversity: the share of members with no child.
takeover time: median generations of selection alone until copies of one member fill the population.
best takes over: how often that member is the truly best one.
An operator with a context also sees 10 cases round the fitness, and genes and behaviour unrelated to it."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    text = "operators, such as tournament,size=5 or my_ops.py:pick (default: those that see only fitness)"
    parser.add_argument("--selection", nargs="+", action="extend", metavar="SPEC", help=text)
    parser.add_argument("--population", type=int, default=100, metavar="N", help="members (default: 100)")
    text = "levels of noise, relative to the spread of true fitness (default: 0 0.5 1 2)"
    parser.add_argument(
        "--noise", nargs="+", type=float, default=[0.0, 0.5, 1.0, 2.0], metavar="SD", help=text
    )
    text = "mean fitness, which matters to operators such as proportional (default: 0)"
    parser.add_argument("--mean", type=float, default=0.0, metavar="X", help=text)
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="seed of the fitness (default: 0)")
    parser.add_argument("--json", action="store_true", help="print JSON in place of the table")


def run(arguments: argparse.Namespace) -> int:
    from erl.evolution.operators import load_selection
    from populations.characterise import characterise, check_conditions, takeover_limit
    from populations.selection import OPERATORS

    conditions = {"members": arguments.population, "mean": arguments.mean, "seed": arguments.seed}
    try:
        for noise in arguments.noise:
            check_conditions(noise=noise, **conditions)
    except ValueError as error:
        raise InputError(str(error)) from None
    operators = {spec: load_selection(spec) for spec in arguments.selection or OPERATORS}
    rows: list[dict[str, Any]] = []
    for spec, select in operators.items():
        is_simple = not select.wants_context and not select.keeps_state(arguments.population)
        make_operator = None if is_simple else partial(load_selection, spec)
        for noise in arguments.noise:
            profile = characterise(select, noise=noise, make_operator=make_operator, **conditions)
            rows.append({"operator": spec, "noise": noise, **asdict(profile)})
    if arguments.json:
        # JSON has no infinity.
        rows = [row | {"takeover_time": None} if math.isinf(row["takeover_time"]) else row for row in rows]
        print(json.dumps(rows, indent=2))
    else:
        _print_table(rows, arguments.population, takeover_limit(arguments.population))
    return 0


def _print_table(rows: list[dict[str, Any]], members: int, longest_takeover: int) -> None:
    from rich.console import Console

    from trackers.text_table import TextTable

    header = ["operator", "noise", "intensity", "loss of\ndiversity", "takeover\ntime", "best takes\nover"]
    cells = [
        [
            row["operator"],
            f"{row['noise']:g}",
            f"{row['intensity']:z.3f}",
            f"{row['loss_of_diversity']:.3f}",
            f"over {longest_takeover}" if math.isinf(row["takeover_time"]) else f"{row['takeover_time']:g}",
            f"{row['best_takes_over']:.0%}",
        ]
        for row in rows
    ]
    legend = _LEGEND.format(error=max(row["intensity_error"] for row in rows))
    TextTable(f"Selection among {members} members with normal fitness", header, cells, legend).print(
        Console()
    )
