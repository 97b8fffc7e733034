"""Reading `--constraint`."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from erl.settings import quantities

EPISODE_LENGTH = "episode_length"
# The margin inside a bound, and the rate of a rare event that can go unseen, both fall with this number.
VALIDATION_EPISODES = 200
_PARTS = re.compile(r"([^<>=≤≥]*?)(?::(sum|last|mean|max))?\s*([<>=≤≥]+)\s*(.*)", re.DOTALL)
_SIGNS = {"<=": 1, "≤": 1, ">=": -1, "≥": -1}
_FORM = "write a key of info or episode_length, then <= or >=, then a number, as in 'cost<=5'"


@dataclass(frozen=True)
class Constraint:
    """A bound on a quantity of an episode, which is kept if `sign * (value - bound)` is 0 or less.

    The quantity is the episode's length, or its values of `info[key]` reduced as `how` says. The bound is on
    the mean over episodes, except that a bound on the `max` holds for every episode.
    """

    key: str
    how: str
    sign: int
    bound: float

    @property
    def is_length(self) -> bool:
        return self.key == EPISODE_LENGTH

    @property
    def quantity(self) -> str:
        return self.key if self.how == "sum" else f"{self.key}:{self.how}"

    def excess(self, values: Any) -> Any:
        return self.sign * (values - self.bound)

    def __str__(self) -> str:
        return f"{self.quantity}{'<=' if self.sign > 0 else '>='}{self.bound:z.15g}"


def parse_constraints(texts: Iterable[str]) -> tuple[Constraint, ...]:
    """A text may hold several, with commas between them. Raises ValueError, with the remedy."""
    parts = [part.strip(" '\"") for text in texts for part in re.split(r",(?=[^,]*[<>≤≥])", text)]
    constraints = tuple(dict.fromkeys(map(_parsed, parts)))
    for first in constraints:
        for second in constraints:
            if first.quantity == second.quantity and first.sign > second.sign and first.bound < second.bound:
                raise ValueError(f"no policy can keep both {first} and {second}")
    return constraints


def spelt_out(texts: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(map(str, parse_constraints(texts)))


def _parsed(text: str) -> Constraint:
    if not (match := _PARTS.fullmatch(text)):
        raise ValueError(
            f"{_FORM}. In a shell, keep the quotes: without them it takes < and > for redirections, and may "
            "have made a file whose name begins with ="
        )
    key, how, relation, number = match.groups()
    if not key or relation not in _SIGNS:
        raise ValueError(_FORM)
    constraint = Constraint(key, how or "sum", _SIGNS[relation], _number(number))
    if constraint.is_length and how:
        raise ValueError(f"{EPISODE_LENGTH} is bounded in the mean over episodes, so leave out :{how}")
    if how == "max" and constraint.sign < 0:
        raise ValueError(f"{key}:max says that no step may exceed a value, so it takes <=")
    if key.endswith(":min"):
        raise ValueError("there is no :min. Put the negative of that number in info, and bound its :max")
    return constraint


def _number(text: str) -> float:
    try:
        number = float(quantities.count(text) if text[-1:].isalpha() else text)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise ValueError(f"{text!r} is not a number; {_FORM}")
    return number
