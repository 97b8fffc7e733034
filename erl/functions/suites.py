"""A SPEC that stands for several built-in problems, which a study takes one by one."""

import itertools

from erl.errors import InputError
from erl.functions.problems.table import PROBLEMS
from erl.settings.specs import Spec, parse_spec

_MOST_PROBLEMS = 10_000


def expand_suite(text: str) -> list[str]:
    """A suite with no `function` stands for all its functions, and a list for each of its values.

    Any other SPEC stands for itself.
    """
    spec = parse_spec(text)
    if spec.name not in PROBLEMS:
        return [text]
    suite = PROBLEMS[spec.name].suite
    options = ({"function": list(suite)} if suite else {}) | spec.options
    lists = {
        name: values
        for name, values in options.items()
        if name in ("function", "genes", "instance") and isinstance(values, list | tuple)
    }
    if not lists:
        return [text]
    choices = list(itertools.islice(itertools.product(*lists.values()), _MOST_PROBLEMS + 1))
    if not 1 <= len(choices) <= _MOST_PROBLEMS:
        raise InputError(f"The lists of {spec.name} must give from 1 to {_MOST_PROBLEMS:,} problems.")
    problems = (Spec(spec.name, options | dict(zip(lists, each, strict=True))) for each in choices)
    return list(dict.fromkeys(map(str, problems)))
