"""The cells of one column, and whether they are meant as numbers, codes, dates or labels."""

import re
import unicodedata
from functools import cached_property

import numpy as np
import pandas as pd

from erl.tables.dates import ParsedDates, best_parses

# Up to this many distinct values may be classes or levels. More are measurements or identifiers.
FEW_VALUES = 20
_MISSING = re.compile(r"n/?a|n\.a\.|nan|null|none|missing|[-+]?inf(inity)?|[-?.]+|#.+", re.IGNORECASE)
# A number with a currency, a unit, brackets or thousands separators. Digits inside a word do not count.
_FORMATTED_NUMBER = re.compile(
    r"([A-Z]{3} |[A-Z]{3}(?=\d+[.,]\d))?[^\w#]*\d[\d.,'\s]*([eE][-+]?\d+)?(?P<unit>\D{0,12})"
)
_HAS_DECIMAL_MARK = re.compile(r"\W*[\d.,'\s]*\d[.,]\d+\W*")


def stripped(text: object) -> str:
    """Without spaces around it, and with its accents in one Unicode form."""
    return unicodedata.normalize("NFC", str(text).strip())


def comparison_key(text: str) -> str:
    """Equal for texts that differ only in case, width, a final full stop or a spreadsheet's apostrophe."""
    return unicodedata.normalize("NFKC", text).casefold().rstrip(".\0").removeprefix("'")


def are_booleans(texts: list[str]) -> bool:
    return all(text.lower() in ("true", "false") for text in texts)


class Cells:
    """`texts` and `values` have an entry for each distinct cell, and `indices` has each row's entry."""

    def __init__(self, column: np.ndarray, decimal: str) -> None:
        self.indices, self._distinct = pd.factorize(column, use_na_sentinel=False)
        self._decimal = decimal

    @property
    def distinct_count(self) -> int:
        return len(self._distinct)

    @cached_property
    def texts(self) -> list[str]:
        is_empty = pd.isna(self._distinct)
        return ["" if empty else stripped(each) for each, empty in zip(self._distinct, is_empty, strict=True)]

    @cached_property
    def values(self) -> np.ndarray:
        """NaN where a text is not a plain, finite number."""
        cells = self._distinct
        if cells.dtype.kind not in "biuf" and self._decimal != ".":
            # Beside a decimal comma a point separates thousands, so it must not be read as a decimal mark.
            texts = [text.replace(".", "?").replace(self._decimal, ".") for text in self.texts]
            cells = np.array(texts, object)
        values = np.asarray(pd.to_numeric(cells, errors="coerce"), float)
        return np.where(np.abs(values) < 1e100, values, np.nan)

    @cached_property
    def are_numbers(self) -> bool:
        return self._distinct.dtype.kind != "M" and not np.isnan(self.values).any()

    @cached_property
    def are_whole(self) -> bool:
        return self.are_numbers and not (self.values % 1).any()

    @cached_property
    def are_codes(self) -> bool:
        """Whether they are digits that a float would respell: with leading zeros, or more than 15."""
        return (
            self.are_whole
            and all(text.isdecimal() for text in self.texts)
            and any(len(text) > 15 or (len(text) > 1 and text[0] == "0") for text in self.texts)
        )

    @cached_property
    def date_parses(self) -> list[ParsedDates]:
        """The best ways to read them as dates, if most are dates. Numbers such as 20240131 must all be."""
        if self.are_numbers and not (self.are_whole and 19e6 < self.values.min() < self.values.max() < 21e6):
            return []
        parses = best_parses(self.texts)
        share = np.isfinite(parses[0].seconds).mean() if parses else 0
        return parses if share == 1 or (share > 0.5 and not self.are_numbers) else []

    def are_meant_as_numbers(self) -> bool:
        """Numbers with a faulty cell or a unit must not pass for labels, nor the label 3M for a number."""
        if self.are_numbers:
            return True
        counts, is_plain = np.bincount(self.indices), np.isfinite(self.values)
        half = len(self.indices) / 2
        others = [text for text, plain in zip(self.texts, is_plain, strict=True) if not plain]
        has_missing_values = is_plain.any() and all(_MISSING.fullmatch(text) for text in others)
        has_typing_errors = counts[is_plain].sum() > half and counts[~is_plain].max() == 1
        if has_missing_values or has_typing_errors:
            return True
        matches = [_FORMATTED_NUMBER.fullmatch(text) for text in self.texts]
        is_formatted = np.array([each is not None for each in matches])
        units = {re.sub(r"\W", "", each["unit"]) for each in matches if each}
        if counts[is_formatted].sum() <= half or len(units) > 3:
            return False
        # A few whole numbers with a unit, such as 8 GB and 16 GB, are categories.
        has_many_values = bool(is_formatted.sum() > min(FEW_VALUES, half))
        return has_many_values or any(_HAS_DECIMAL_MARK.fullmatch(text) for text in self.texts)

    def decimals(self) -> tuple[int, bool]:
        """The most digits that follow the decimal mark, and whether every cell has that many."""
        if any("e" in text or "E" in text for text in self.texts):
            return max(len(np.format_float_positional(each).partition(".")[2]) for each in self.values), False
        counts = {len(text.partition(self._decimal)[2]) for text in self.texts}
        return max(counts), len(counts) == 1
