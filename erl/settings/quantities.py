"""Counts, durations and layer widths as people type them."""

import re
from decimal import Decimal, InvalidOperation
from typing import Any

_MULTIPLIERS = {"k": 1000, "m": 10**6}
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}


def _scaled(text: str, units: dict[str, int]) -> Decimal:
    text = text.strip().lower()
    number = Decimal(text[:-1]) * units[text[-1]] if text[-1:] in units else Decimal(text)
    if not number.is_finite() or number.adjusted() > 30:
        raise InvalidOperation
    return number


def count(value: Any) -> Any:
    """`200000`, `200_000`, `200k`, `2e5` or `1.5M` as an integer."""
    if value == "auto":
        return value
    try:
        number = _scaled(str(value), _MULTIPLIERS)
    except ArithmeticError:
        raise ValueError("write a count such as 200000, 200_000, 200k, 2e5 or 1.5M") from None
    if re.fullmatch(r"\d{1,3}\.\d{3}", str(value).strip()):
        raise ValueError("the point could mark thousands or decimals; leave it out")
    if number != int(number):
        raise ValueError("it must be a whole number; for millions add an M, as in 1.5M")
    return int(number)


def seconds(value: Any) -> Any:
    """`90`, `90s`, `15m`, `2h` or `1d` in seconds."""
    try:
        return float(_scaled(value, _SECONDS)) if isinstance(value, str) else value
    except ArithmeticError:
        raise ValueError("write a time such as 90, 90s, 15m or 2h") from None


def widths(value: Any) -> Any:
    """`[64, 64]`, `64,64` or `64x64` as a list."""
    parts = value if isinstance(value, list | tuple) else [value]
    return [
        piece for part in parts for piece in (re.split(r"[,x ]+", part) if isinstance(part, str) else [part])
    ]
