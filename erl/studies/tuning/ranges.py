"""The values that a tuned setting may take, and how users write them."""

import contextlib
import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from erl.errors import InputError
from erl.masking import is_secret
from erl.settings import quantities
from erl.settings.specs import literal
from erl.settings.stored import listed

_RATIO_FOR_A_LOG_SCALE = 4


@dataclass(frozen=True)
class Interval:
    """A wide one is searched on a log scale, and one that nears 1, as a discount does, by its gap to 1."""

    low: float
    high: float
    is_whole: bool = False

    def __str__(self) -> str:
        return f"{self.low:g}..{self.high:g}"

    @property
    def samples(self) -> tuple[Any, ...]:
        """The values to check before the search begins."""
        return self.value_at(0), self.value_at(1)

    def value_at(self, position: float) -> float:
        """`position` runs from 0 to 1. The value has no more digits than a step of 1% would change."""
        value = self._exact(position)
        step = abs(self._exact(position + 0.01) - value)
        value = round(value) if self.is_whole else round(value, -math.floor(math.log10(step)))
        return (int if self.is_whole else float)(min(max(value, self.low), self.high))

    def position_of(self, value: float) -> float:
        start, end = self._ends()
        return (self._scaled(min(max(value, self.low), self.high)) - start) / (end - start)

    @property
    def _scale(self) -> str:
        if self.low >= 0.5 and self.high < 1 and 1 - self.low >= _RATIO_FOR_A_LOG_SCALE * (1 - self.high):
            return "gap"
        return "log" if self.low > 0 and self.high >= _RATIO_FOR_A_LOG_SCALE * self.low else "linear"

    def _scaled(self, value: float) -> float:
        if self._scale == "linear":
            return value
        return math.log(value) if self._scale == "log" else -math.log(1 - value)

    def _ends(self) -> tuple[float, float]:
        margin = 0.5 * self.is_whole  # or rounding would give the ends half their share
        return self._scaled(self.low - margin), self._scaled(self.high + margin)

    def _exact(self, position: float) -> float:
        start, end = self._ends()
        scaled = start + position * (end - start)
        if self._scale == "linear":
            return scaled
        return math.exp(scaled) if self._scale == "log" else 1 - math.exp(-scaled)


@dataclass(frozen=True)
class Choices:
    samples: tuple[Any, ...]

    def __str__(self) -> str:
        return " ".join(map(shown, self.samples))


Range = Interval | Choices


def shown(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":")).strip("[]")


def named_ranges(given: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """TOML reads a name with a dot as a table within a table."""
    if not isinstance(given, Mapping):
        raise InputError('ranges must be a table, as in ranges = {batch_size = "32..256"}.')
    for name, value in given.items():
        name = prefix + str(name).strip().lstrip("-").replace("-", "_")
        yield from named_ranges(value, f"{name}.") if isinstance(value, Mapping) else [(name, value)]


def read_range(name: str, given: Any, default: Any) -> Range:
    """`given` is "LOW..HIGH" or a list of choices. Values are whole if the ends and `default` are."""
    words = list(given) if isinstance(given, list | tuple) else [given]
    if len(words) > 1:
        return _choices(name, words)
    with contextlib.suppress(ValueError, TypeError, IndexError):
        if isinstance(words[0], str) and "..." not in words[0]:
            low, high = (_number(end, default) for end in words[0].split(".."))
            are_whole = type(low) is type(high) is int
            if low < high and math.isfinite(high - low):
                return Interval(low, high, are_whole and type(default) is not float)
    raise InputError(
        f"Cannot read the range of {name}, {' '.join(map(str, words))!r}. Give LOW..HIGH with the lower "
        f"number first, as in 0.001..0.1, or two or more choices, as in 64 128 256."
    )


def _number(text: str, default: Any) -> float:
    value = literal(text.strip())
    if isinstance(value, str) or (type(default) is int and type(value) is float and value.is_integer()):
        value = quantities.count(text)  # as in 10k or 1e4
    if type(value) not in (int, float):
        raise ValueError(text)
    return value


def _choices(name: str, words: list[Any]) -> Choices:
    # A setting reads its own text as it would a flag's, but for plain numbers. An option's is read here.
    values = [
        literal(word) if isinstance(word, str) and ("." in name or str(literal(word)) == word) else word
        for word in words
    ]
    if any(is_secret(name.rpartition(".")[2], each) for value in values for each in listed(value)):
        raise InputError(f"A choice for {name} holds a secret, which the results would show. Leave it out.")
    try:
        return Choices(tuple(json.loads(json.dumps(values, allow_nan=False))))
    except (TypeError, ValueError):
        raise InputError(f"The choices for {name} must be numbers, text or lists of those.") from None
