"""Numbers as a study's tables print them."""

import math

import pandas as pd

_SMALLEST_PLAIN, _LARGEST_PLAIN = 1e-3, 1e7


def estimate(value: float, low: float = math.nan, high: float = math.nan, decimals: int | None = None) -> str:
    """`value [low, high]` to about three significant figures."""
    if pd.isna(value):
        return ""
    if decimals is None:
        size = abs(value) if pd.isna(low) else max(abs(low), abs(high))
        if size and not _SMALLEST_PLAIN <= size < _LARGEST_PLAIN:
            return scientific(value, low, high)
        decimals = max(2 - math.floor(math.log10(size)), 0) if size else 0
    text = f"{value:z.{decimals}f}"
    return text if pd.isna(low) else f"{text} [{low:z.{decimals}f}, {high:z.{decimals}f}]"


def scientific(value: float, low: float = math.nan, high: float = math.nan) -> str:
    def one(number: float) -> str:
        return f"{number:.2e}" if number else "0"

    if pd.isna(value):
        return ""
    return one(value) if pd.isna(low) or pd.isna(high) else f"{one(value)} [{one(low)}, {one(high)}]"


def frames(count: float) -> str:
    return f"{count:,.0f}" if math.isfinite(count) else "-"


def p_value(p: float) -> str:
    return "" if pd.isna(p) else "<0.001" if p < 0.001 else f"{p:.3f}"


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
