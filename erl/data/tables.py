"""A CSV file as a table whose every cell is what it seems. Anything else is refused by row and column."""

import csv
import re
import warnings
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from erl.data.cells import Cells, are_flags, gist, tidied
from erl.data.dates import read_as, readings
from erl.data.limits import checked_file, require_width
from erl.errors import InputError, suggestion
from trackers.cells import without_formula

# The later of these are the likelier to be part of a name.
_SEPARATORS = {"tab": "\t", ";": ";", "|": "|", ",": ","}
_ABOVE_THE_NAMES = re.compile(r'\ufeff?("?sep=.*|[\s,;]*)', re.DOTALL)
_HEADER_REMEDY = "The first row must hold the columns' names, and each later row one sample."


@dataclass(frozen=True)
class Dialect:
    separator: str = "auto"
    decimal: str = "."
    encoding: str = "utf-8"

    @property
    def delimiter(self) -> str:
        return {"tab": "\t", "space": " ", "auto": ","}.get(self.separator, self.separator)

    def for_file(self, path: Path) -> "Dialect":
        """The name .tsv promises tabs."""
        return replace(self, separator="tab") if path.suffix.lower() == ".tsv" else self

    @property
    def separator_to_expect(self) -> str:
        """In another file. One that is found without help is looked for again."""
        return "auto" if self.separator in _SEPARATORS else self.separator


@dataclass(frozen=True)
class Table:
    """The index of `cells` has each row's number, as a spreadsheet counts them.

    With `has_options`, the user can still say how a column is to be read.
    """

    cells: pd.DataFrame
    source: str
    dialect: Dialect = Dialect()
    has_options: bool = False
    _columns: dict[str, Cells] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def _names(self) -> dict[str, str]:
        counts = Counter(gist(tidied(name)) for name in self.cells)
        alike = {key: name for name in self.cells if counts[key := gist(tidied(name))] == 1}
        return alike | {name: name for name in self.cells}

    def has(self, name: str) -> bool:
        return name in self._names or gist(name) in self._names

    def name_of(self, name: str) -> str:
        """As the header has it, which may be in another letter case."""
        if not self.has(name):
            names = list(self.cells)
            listed = f" It has: {', '.join(names[:12])}{', ...' * (len(names) > 12)}."
            raise InputError(f"{self.source} has no column {name!r}.{suggestion(name, names) or listed}")
        return self._names[name if name in self._names else gist(name)]

    def renamed(self, names: list[str]) -> "Table":
        """With those of its columns that have these names spelt as they are here."""
        spellings = {self.name_of(name): name for name in names if self.has(name)}
        return replace(self, cells=self.cells.rename(columns=spellings))

    def unchecked(self, name: str) -> Cells:
        if (name := self.name_of(name)) not in self._columns:
            self._columns[name] = Cells(self.cells[name].to_numpy(), self.dialect.decimal)
        return self._columns[name]

    def column(self, name: str) -> Cells:
        cells = self.unchecked(name)
        if not cells.are_numbers and "" in cells.texts:
            self._refuse(name, cells.texts.index(""), "is empty. Fill it in, or remove the row.", "ignore")
        return cells

    def _refuse(self, name: str, which: Any, fault: str, *options: str) -> NoReturn:
        """Names the first row that holds the text with the index `which`."""
        row = self.cells.index[np.argmax(self.unchecked(name).places == which)]
        remedies = " or ".join(f"{option}={name}" for option in options if self.has_options)
        remedy = f" Or add {remedies}." if remedies else ""
        raise InputError(f"In {self.source}, row {row} of the column {name!r} {fault}{remedy}")

    def numbers(self, name: str) -> np.ndarray:
        if not (cells := self.column(name)).are_numbers:
            text = cells.texts[which := int(np.isnan(cells.values).argmax())]
            mark = re.fullmatch(r"[-+]?\d*([.,])\d+([eE][-+]?\d+)?", text)
            option = "decimal=" if self.has_options else "--decimal "
            remedy = (
                f"If {mark[1]!r} is the decimal mark, add {option}'{mark[1]}'." if mark else "Mend the cell."
            )
            fault = f"is {text!r:.60}, which is not a plain, finite number. {remedy}"
            self._refuse(name, which, fault, "categories", "ignore")
        return np.asarray(cells.values[cells.places])

    def seconds(self, name: str, usual_format: str | None = None) -> np.ndarray:
        """Dates as seconds since 1970. They are read in the `usual_format` if that fits them all."""
        cells = self.column(name)
        found = [read_as(cells.texts, usual_format)] if usual_format else cells.dates
        if usual_format and np.isnan(found[0].seconds).any():
            others = [
                each for each in readings(cells.texts) if ("%d" in each.format) == ("%d" in usual_format)
            ]
            found = others if others and np.isfinite(others[0].seconds).all() else found
        if (is_wrong := np.isnan(found[0].seconds)).any():
            text = cells.texts[which := is_wrong.argmax()]
            fault = f"is {text!r:.60}, which is not a date of the form {found[0].format}. Mend the cell."
            self._refuse(name, which, fault, "categories", "ignore")
        if len(found) > 1:
            text = cells.texts[which := (found[0].seconds != found[1].seconds).argmax()]
            fault = f"is {text!r}, and no row tells the day from the month. Write dates as in 2024-01-31."
            self._refuse(name, which, fault, "categories", "ignore")
        return np.asarray(found[0].seconds[cells.places])

    def labels(self, name: str, as_numbers: bool = False) -> np.ndarray:
        """Each row's text. A flag is spelt alike however it was written, and so is a number `as_numbers`."""
        cells = self.column(name)
        texts = cells.texts
        if as_numbers:
            is_whole = cells.are_whole and np.abs(cells.values).max() < 2**53
            texts = [str(int(each) if is_whole else float(each)) for each in cells.values]
        elif are_flags(texts):
            firsts = {text.lower(): text for text in reversed(texts)}
            texts = [firsts[text.lower()] for text in texts]
        spellings: dict[str, str] = {}
        for which, text in enumerate(texts if max(map(len, texts), default=0) > 1 else ()):
            if (first := spellings.setdefault(gist(text), text)) != text:
                self._refuse(name, which, f"is {text!r}, and an earlier one {first!r}. Spell them alike.")
        if name in texts and (cells.places == texts.index(name)).sum() == 1:
            self._refuse(name, texts.index(name), f"repeats the column's name. {_HEADER_REMEDY}")
        return np.asarray(np.array(texts, object)[cells.places])

    def codes(self, name: str, choices: list[str]) -> np.ndarray:
        """Each row's place among the choices. A cell that is none may be one choice typed in another way."""
        cells, known = self.column(name), Cells(np.array(choices, object), self.dialect.decimal)
        plain = np.where(np.isnan(known.values), Cells(np.array(choices, object), ".").values, known.values)
        places = np.full(len(cells.texts), -1)
        for given, wanted in (
            (cells.texts, choices),
            ([*map(gist, cells.texts)], [*map(gist, choices)]),
            (cells.values.tolist(), plain.tolist()),
        ):
            counts = Counter(wanted)
            lookup = {each: place for place, each in enumerate(wanted) if counts[each] == 1}
            places = np.where(places < 0, [lookup.get(each, -1) for each in given], places).astype(int)
        if (places < 0).any():
            text = cells.texts[which := (places < 0).argmax()]
            remedy = suggestion(text, choices) or " Remove that row."
            self._refuse(name, which, f"is {text!r:.60}, which the training data did not have.{remedy}")
        return np.asarray(places[cells.places])


def read_table(path: Path, dialect: Dialect, unused: int | None = None) -> Table:
    """If at most `unused` columns will be left out, a table that is too wide is refused by its first line."""
    file = checked_file(path)
    try:
        with file.open(encoding=dialect.encoding) as lines:
            above = []
            while (header := lines.readline()) and _ABOVE_THE_NAMES.fullmatch(header):
                above.append(header)
        dialect = _with_separator(dialect, header)
        names = next(csv.reader([header], delimiter=dialect.delimiter, skipinitialspace=True), [])
        if unused is not None:
            require_width(path, sum(map(bool, names)) - unused)
        with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
            cells = pd.read_csv(
                file,
                sep=dialect.delimiter,
                encoding=dialect.encoding,
                skiprows=len(above),
                header=None,
                # Some programs end each row with a separator, but not the names.
                names=range(len(names) + 1) if header.count('"') % 2 == 0 else None,
                dtype=object,
                index_col=False,
                na_filter=False,
                skip_blank_lines=False,
                skipinitialspace=True,
                compression=None,
            )
    except UnicodeError:
        raise InputError(
            f"{path} is not text in {dialect.encoding}. If it is a CSV file, add its encoding, such as "
            "encoding=cp1252 or encoding=utf-16."
        ) from None
    except InputError:
        raise
    except (ValueError, csv.Error, pd.errors.ParserWarning) as error:
        reason = re.sub(
            r"Expected \d+ fields in (line \d+).*", r"\1 has more cells than the first row", str(error)
        )
        raise InputError(
            f"{path} is not a table with {dialect.separator!r} between its cells: "
            f"{reason.strip().rpartition('error: ')[2]}. {_HEADER_REMEDY}"
        ) from None
    cells.index += 1 + sum("sep=" not in line for line in above)  # a spreadsheet hides that line
    return Table(_under_names(cells, str(path), dialect), str(path), dialect)


def _with_separator(dialect: Dialect, header: str) -> Dialect:
    if dialect.separator != "auto":
        return dialect
    sniffer, found = csv.Sniffer(), ","
    sniffer.preferred = list(_SEPARATORS.values())
    with suppress(csv.Error):  # a single column has none
        found = sniffer.sniff(header[:2000], "".join(sniffer.preferred)).delimiter
    return replace(dialect, separator="tab" if found == "\t" else found)


def _under_names(cells: pd.DataFrame, source: str, dialect: Dialect) -> pd.DataFrame:
    """Empty rows and columns go, and so do the row labels that pandas and R write under no name."""
    if not len(cells):
        raise InputError(f"{source} is empty, and so not a table. {_HEADER_REMEDY}")
    names, cells = [tidied(each) for each in cells.iloc[0]], cells.iloc[1:]
    suspects = cells[(cells[0].str.strip() == "").to_numpy(bool)]
    cells = cells.drop([row for row, *texts in suspects.itertuples(name=None) if not "".join(texts).strip()])
    for place in (place for place, name in enumerate(names) if not name):
        is_filled = cells[place].str.strip() != ""
        if is_filled.any() and not (place == 0 and is_filled.all() and cells[0].is_unique):
            raise InputError(
                f"In {source}, line {is_filled.idxmax()} has a cell in column {place + 1}, which has no "
                f"name. {_HEADER_REMEDY} Put a cell that holds {dialect.separator!r} in quotes."
            )
    named = {place: name for place, name in enumerate(names) if name}
    _check_names(list(named.values()), source, dialect)
    return cells[list(named)].rename(columns=named)


def _check_names(names: list[str], source: str, dialect: Dialect) -> None:
    for option, mark in _SEPARATORS.items():
        if mark != dialect.delimiter and len(names) == 1 and names[0].count(mark) > 1:
            raise InputError(
                f"The first row of {source} has {option!r} between its names. Leave separator out."
            )
    if any("\ufffd" in name for name in names):
        raise InputError(
            f"{source} is not text in {dialect.encoding}. Add its encoding, as in encoding=utf-16."
        )
    numbers = [name for name in names if re.fullmatch(r"[-+]?[\d.,]+([eE][-+]?\d+)?", name)]
    is_numbered = numbers in ([str(first + step) for step in range(len(numbers))] for first in (0, 1))
    if not names or (2 * len(numbers) >= len(names) and not (is_numbered and len(numbers) > 1)):
        raise InputError(f"{source} does not begin with names. {_HEADER_REMEDY}")
    if (repeat := Counter(names).most_common(1)[0])[1] > 1:
        raise InputError(f"{source} has two columns called {repeat[0]!r}. Rename one.")


def table_bytes(cells: pd.DataFrame, dialect: Dialect, decimals: dict[str, int] | None = None) -> bytes:
    """The columns in `decimals` get that many digits after the decimal mark."""

    def as_text(cell: object) -> str:
        # The CSV writer leaves a lone carriage return unquoted, and it would begin a new row.
        return without_formula(re.sub("\r\n?", "\n", str(cell)))

    written = cells.copy()
    for name in cells.select_dtypes(exclude="number"):
        written[name] = cells[name].map(as_text)
    for name, count in (decimals or {}).items():
        written[name] = [f"{each:.{count}f}".replace(".", dialect.decimal) for each in cells[name]]
    text = written.rename(columns=as_text).to_csv(
        sep=dialect.delimiter, decimal=dialect.decimal, index=False, lineterminator="\n"
    )
    try:
        return str(text).encode(dialect.encoding)
    except UnicodeError:
        raise InputError(
            f"{dialect.encoding} cannot spell the table's names. Use --encoding utf-8."
        ) from None
