"""The texts of one column, and what they are meant to be: numbers, dates or labels."""

import re
import unicodedata
from functools import cached_property

import numpy as np
import pandas as pd

from erl.data.dates import Reading, readings

FEW_VALUES = 20
_MISSING = re.compile(r"n/?a|n\.a\.|nan|null|none|missing|[-+]?inf(inity)?|[-?.]+|#.+", re.IGNORECASE)
# With a currency, a unit, brackets or marks between its digits. Digits inside a word make a code.
_AMOUNT = re.compile(
    r"([A-Z]{3} |[A-Z]{3}(?=\d+[.,]\d))?[^\w#]*\d[\d.,'\s]*([eE][-+]?\d+)?(?P<unit>\D{0,12})"
)
_MARKED = re.compile(r"\W*[\d.,'\s]*\d[.,]\d+\W*")


def tidied(text: object) -> str:
    return unicodedata.normalize("NFC", str(text).strip())


def gist(text: str) -> str:
    """The same for texts that differ only in how they were typed, or in a spreadsheet's apostrophe."""
    return unicodedata.normalize("NFKC", text).casefold().rstrip(".\0").removeprefix("'")


def are_flags(texts: list[str]) -> bool:
    return all(text.lower() in ("true", "false") for text in texts)


class Cells:
    """Each different cell is looked at once. `places` has each row's index among them."""

    def __init__(self, column: np.ndarray, decimal: str) -> None:
        self.places, self._distinct = pd.factorize(column, use_na_sentinel=False)
        self._decimal = decimal

    @cached_property
    def texts(self) -> list[str]:
        is_empty = pd.isna(self._distinct)
        return ["" if empty else tidied(each) for each, empty in zip(self._distinct, is_empty, strict=True)]

    @cached_property
    def values(self) -> np.ndarray:
        """NaN where a text is not a plain, finite number."""
        cells = self._distinct
        if cells.dtype.kind not in "biuf" and self._decimal != ".":
            cells = np.array(
                [text.replace(".", "?").replace(self._decimal, ".") for text in self.texts], object
            )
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
        """Digits whose spelling a number would lose: they have leading zeros, or are too many."""
        return (
            self.are_whole
            and all(text.isdecimal() for text in self.texts)
            and any(len(text) > 15 or (len(text) > 1 and text[0] == "0") for text in self.texts)
        )

    @cached_property
    def dates(self) -> list[Reading]:
        """The best readings as dates, if most cells are dates. Numbers count only if all are, as 20240131."""
        if self.are_numbers and not (self.are_whole and 19e6 < self.values.min() < self.values.max() < 21e6):
            return []
        found = readings(self.texts)
        share = np.isfinite(found[0].seconds).mean() if found else 0
        return found if share == 1 or (share > 0.5 and not self.are_numbers) else []

    def are_meant_as_numbers(self) -> bool:
        """Spoilt numbers must not pass for categories, nor labels such as 3M or 2+ for spoilt numbers."""
        if self.are_numbers:
            return True
        counts, is_plain = np.bincount(self.places), np.isfinite(self.values)
        others = [text for text, plain in zip(self.texts, is_plain, strict=True) if not plain]
        if is_plain.any() and all(_MISSING.fullmatch(text) for text in others):
            return True
        if 2 * counts[is_plain].sum() > len(self.places) and counts[~is_plain].max() == 1:
            return True
        amounts = [_AMOUNT.fullmatch(text) for text in self.texts]
        is_amount = np.array([each is not None for each in amounts])
        units = {re.sub(r"\W", "", each["unit"]) for each in amounts if each}
        if 2 * counts[is_amount].sum() <= len(self.places) or len(units) > 3:
            return False
        is_varied = is_amount.sum() > min(FEW_VALUES, len(self.places) / 2)
        return bool(is_varied) or any(_MARKED.fullmatch(text) for text in self.texts)

    def decimals(self) -> tuple[int, bool]:
        """The most digits that follow the decimal mark, and whether every cell has that many."""
        if any("e" in text or "E" in text for text in self.texts):
            return max(len(np.format_float_positional(each).partition(".")[2]) for each in self.values), False
        counts = {len(text.partition(self._decimal)[2]) for text in self.texts}
        return max(counts), len(counts) == 1
