"""Counts, durations and layer widths as people type them."""

import re
from decimal import Decimal, InvalidOperation
from typing import Any

_MULTIPLIERS = {"k": 1000, "m": 10**6}
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}


class TypedFloat(float):
    """A float from a file, which remembers its spelling: as a count, 200.000 is ambiguous."""

    def __init__(self, text: str) -> None:
        self.text = text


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
    if re.fullmatch(r"\d{1,3}\.\d{3}", str(getattr(value, "text", value)).strip()):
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
    found: list[Any] = []
    for part in value if isinstance(value, list | tuple) else [value]:
        if isinstance(part, str):
            _require_unambiguous(part)
        found += map(
            count, filter(None, re.split(r"[,x \[\]()]+", part)) if isinstance(part, str) else [part]
        )
    return found


def _require_unambiguous(text: str) -> None:
    if thousands := re.fullmatch(r"(\d),(\d{3})", text.strip()) or re.search(r"(\d),(0\d\d)\b", text):
        one, two = "".join(thousands.groups()), " ".join(thousands.groups())
        raise ValueError(f"the comma could mark thousands or part two layers; write {one}, or {two}")
    if product := re.fullmatch(r"(\d+)x(\d+)", text.strip()):
        few, many = sorted(map(int, product.groups()))
        if 0 < few <= 8 < many:
            layers = " ".join([str(many)] * few)
            raise ValueError(
                f"it could be a count of layers or a width; write {layers}, or {' '.join(product.groups())}"
            )
