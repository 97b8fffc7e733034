"""A table whose columns are read as numbers, dates or labels.

A cell that does not fit is refused by its row.
"""

import re
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from erl.errors import InputError, suggestion
from erl.tables.cells import Cells, are_booleans, comparison_key, stripped
from erl.tables.dates import best_parses, parse_dates

# The separators that are found without being named. Those that may well be part of a name come last.
SEPARATORS = {"tab": "\t", ";": ";", ",": ",", "|": "|"}
HEADER_REMEDY = "The first row must hold the columns' names, and each later row one sample."


@dataclass(frozen=True)
class Dialect:
    """How a CSV file is written."""

    separator: str = "auto"
    decimal: str = "."
    encoding: str = "utf-8"

    @property
    def delimiter(self) -> str:
        """The separator as a character."""
        return {"tab": "\t", "space": " ", "auto": ","}.get(self.separator, self.separator)

    @property
    def separator_for_other_files(self) -> str:
        """Another file may have been saved in another way, so a usual separator is looked for again."""
        return "auto" if self.separator in SEPARATORS else self.separator

    def for_writing(self, path: Path) -> "Dialect":
        return replace(self, separator="tab") if path.suffix.lower() == ".tsv" else self


@dataclass(frozen=True)
class Table:
    """The index of `cells` has each row's number, as a spreadsheet counts them.

    For a table that is about to be trained on, errors suggest options such as ignore=, except for the
    `target`.
    """

    cells: pd.DataFrame
    source: str
    dialect: Dialect = Dialect()
    is_for_training: bool = False
    target: str = ""
    _columns: dict[str, Cells] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.cells)

    @cached_property
    def _header_names(self) -> dict[str, str]:
        """Each name by itself, and by its comparison key if no other name has the same."""
        keys = {name: comparison_key(stripped(name)) for name in self.cells}
        counts = Counter(keys.values())
        return {key: name for name, key in keys.items() if counts[key] == 1} | {name: name for name in keys}

    def has(self, name: str) -> bool:
        return name in self._header_names or comparison_key(name) in self._header_names

    def header_name(self, name: str) -> str:
        """The name as the header spells it, which may be in another letter case."""
        if not self.has(name):
            names = list(self.cells)
            listed = f" It has: {', '.join(names[:12])}{', ...' * (len(names) > 12)}."
            raise InputError(f"{self.source} has no column {name!r}.{suggestion(name, names) or listed}")
        return self._header_names[name if name in self._header_names else comparison_key(name)]

    def arranged_like(self, names: list[str]) -> "Table":
        """The table with the columns of these names first, in their order and letter case."""
        spellings = {self.header_name(name): name for name in names if self.has(name)}
        order = [*spellings, *(name for name in self.cells if name not in spellings)]
        return replace(self, cells=self.cells[order].rename(columns=spellings))

    def raw_column(self, name: str) -> Cells:
        """The column's cells, which may be empty."""
        if (name := self.header_name(name)) not in self._columns:
            self._columns[name] = Cells(self.cells[name].to_numpy(), self.dialect.decimal)
        return self._columns[name]

    def column(self, name: str) -> Cells:
        cells = self.raw_column(name)
        if not cells.are_numbers and "" in cells.texts:
            self._refuse(name, cells.texts.index(""), "is empty. Fill it in, or remove the row.", "ignore")
        return cells

    def numbers(self, name: str) -> np.ndarray:
        cells = self.column(name)
        if not cells.are_numbers:
            wrong = int(np.isnan(cells.values).argmax())
            text, remedy = cells.texts[wrong], "Fix the cell."
            if mark := re.fullmatch(r"[-+]?\d*([.,])\d+([eE][-+]?\d+)?", text):
                option = "decimal=" if self.is_for_training else "--decimal "
                remedy = f"If {mark[1]!r} is the decimal mark, add {option}'{mark[1]}'."
            fault = f"is {text!r:.60}, which is not a plain, finite number. {remedy}"
            self._refuse(name, wrong, fault, "categories", "ignore")
        return np.asarray(cells.values[cells.indices])

    def seconds(self, name: str, expected_format: str | None = None) -> np.ndarray:
        """Dates as seconds since 1970. They are read in the `expected_format` if that fits them all."""
        cells = self.column(name)
        parses = [parse_dates(cells.texts, expected_format)] if expected_format else cells.date_parses
        if expected_format and not parses[0].is_complete:
            # Another format will do, but a time of day cannot stand in for a date, nor the reverse.
            has_day = "%d" in expected_format
            others = [each for each in best_parses(cells.texts) if ("%d" in each.format) == has_day]
            parses = others if others and others[0].is_complete else parses
        best = parses[0]
        if not best.is_complete:
            wrong = np.isnan(best.seconds).argmax()
            fault = f"is {cells.texts[wrong]!r:.60}, which is not a date of the form {best.format}."
            self._refuse(name, wrong, f"{fault} Fix the cell.", "categories", "ignore")
        if len(parses) > 1:
            ambiguous = (best.seconds != parses[1].seconds).argmax()
            fault = f"is {cells.texts[ambiguous]!r}, and no row tells the day from the month."
            self._refuse(name, ambiguous, f"{fault} Write dates as in 2024-01-31.", "categories", "ignore")
        return np.asarray(best.seconds[cells.indices])

    def labels(self, name: str, as_numbers: bool = False) -> np.ndarray:
        """Each row's text. TRUE and true become one label, and with `as_numbers`, so do 2 and 2.0."""
        cells = self.column(name)
        texts = cells.texts
        if as_numbers:
            are_integers = cells.are_whole and np.abs(cells.values).max() < 2**53
            texts = [str(int(each) if are_integers else float(each)) for each in cells.values]
        elif are_booleans(texts):
            first_spellings = {text.lower(): text for text in reversed(texts)}
            texts = [first_spellings[text.lower()] for text in texts]
        if any(len(text) > 1 for text in texts):  # single letters, such as m and M, may well differ
            self._require_one_spelling(name, texts)
        if name in texts and (cells.indices == texts.index(name)).sum() == 1:
            self._refuse(name, texts.index(name), f"repeats the column's name. {HEADER_REMEDY}")
        return np.asarray(np.array(texts, object)[cells.indices])

    def codes(self, name: str, choices: list[str]) -> np.ndarray:
        """Each row's index in `choices`. A cell is matched by its text, else loosely, else as a number."""
        cells = self.column(name)
        own_mark, point = (
            Cells(np.array(choices, object), mark).values for mark in (self.dialect.decimal, ".")
        )
        comparisons: list[tuple[list[Any], list[Any]]] = [
            (cells.texts, choices),
            ([*map(comparison_key, cells.texts)], [*map(comparison_key, choices)]),
            (cells.values.tolist(), np.where(np.isnan(own_mark), point, own_mark).tolist()),
        ]
        codes = np.full(len(cells.texts), -1)
        for given, known in comparisons:
            counts = Counter(known)
            lookup = {each: code for code, each in enumerate(known) if counts[each] == 1}
            codes = np.where(codes < 0, [lookup.get(each, -1) for each in given], codes).astype(int)
        if (codes < 0).any():
            unknown = (codes < 0).argmax()
            text = cells.texts[unknown]
            remedy = suggestion(text, choices) or " Remove that row."
            self._refuse(name, unknown, f"is {text!r:.60}, which the training data did not have.{remedy}")
        return np.asarray(codes[cells.indices])

    def _require_one_spelling(self, name: str, texts: list[str]) -> None:
        spellings: dict[str, str] = {}
        for index, text in enumerate(texts):
            if (first := spellings.setdefault(comparison_key(text), text)) != text:
                self._refuse(name, index, f"is {text!r}, and an earlier one {first!r}. Spell them alike.")

    def _refuse(self, name: str, index: Any, fault: str, *options: str) -> NoReturn:
        """Names the first row that holds the column's distinct text of that `index`."""
        row = self.cells.index[np.argmax(self.raw_column(name).indices == index)]
        if options and self.is_for_training and name != self.target:
            fault += f" Or add {' or '.join(f'{option}={name}' for option in options)}."
        raise InputError(f"In {self.source}, row {row} of the column {name!r} {fault}")
