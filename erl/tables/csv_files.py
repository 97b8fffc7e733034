"""Reading a CSV file into a `Table` of text cells, and writing a DataFrame as a CSV file."""

import csv
import re
import warnings
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pandas as pd

from erl.errors import InputError
from erl.input_files import checked_file, require_width
from erl.tables.cells import stripped
from erl.tables.table import HEADER_REMEDY, SEPARATORS, Dialect, Table
from trackers.cells import without_formula

# A spreadsheet's sep= line, or an empty row.
_BEFORE_HEADER = re.compile(r'\ufeff?("?sep=.*|[\s,;]*)', re.DOTALL)


def read_table(path: Path, dialect: Dialect, unused_columns: int | None = None) -> Table:
    """Every cell is read as text, so that codes such as 00417 keep their spelling.

    Given the number of columns that will not be learnt from, a table that is too wide is refused by its
    header.
    """
    file = checked_file(path)
    try:
        with file.open(encoding=dialect.encoding) as lines:
            skipped = []
            while (header := lines.readline()) and _BEFORE_HEADER.fullmatch(header):
                skipped.append(header)
        if dialect.separator == "auto":
            dialect = replace(dialect, separator=_separator_of(header))
        names = next(csv.reader([header], delimiter=dialect.delimiter, skipinitialspace=True), [])
        if unused_columns is not None:
            require_width(path, sum(map(bool, names)) - unused_columns)
        with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
            cells = pd.read_csv(
                file,
                sep=dialect.delimiter,
                encoding=dialect.encoding,
                skiprows=len(skipped),
                header=None,
                # One spare column, since some programs end each row but the header with a separator.
                # With an open quote, the header goes on in the next line, and pandas counts its names.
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
        reason = str(error).strip().rpartition("error: ")[2]
        reason = re.sub(r"Expected \d+ fields in (line \d+).*", r"\1 has more cells than the header", reason)
        raise InputError(
            f"{path} is not a table with {dialect.separator!r} between its cells: {reason}. {HEADER_REMEDY} "
            "For another separator, name it, as in separator=';'."
        ) from None
    # Rows are numbered as in a spreadsheet, which hides the sep= line.
    cells.index += 1 + sum("sep=" not in line for line in skipped)
    return Table(_with_header(cells, str(path), dialect), str(path), dialect)


def _separator_of(header: str) -> str:
    sniffer, found = csv.Sniffer(), ","
    sniffer.preferred = list(SEPARATORS.values())
    with suppress(csv.Error):  # a single column has no separator
        found = sniffer.sniff(header[:2000], "".join(sniffer.preferred)).delimiter
    return "tab" if found == "\t" else found


def _with_header(cells: pd.DataFrame, source: str, dialect: Dialect) -> pd.DataFrame:
    """Takes the first row as the names.

    Drops empty rows and columns, and the index that pandas and R write.
    """
    if not len(cells):
        raise InputError(f"{source} is empty, and so not a table. {HEADER_REMEDY}")
    names, cells = [stripped(each) for each in cells.iloc[0]], cells.iloc[1:]
    begin_empty = cells[(cells[0].str.strip() == "").to_numpy(bool)].itertuples(name=None)
    cells = cells.drop([row for row, *texts in begin_empty if not "".join(texts).strip()])
    for position in (position for position, name in enumerate(names) if not name):
        is_filled = cells[position].str.strip() != ""
        is_index = position == 0 and is_filled.all() and cells[0].is_unique
        if is_filled.any() and not is_index:
            raise InputError(
                f"In {source}, line {is_filled.idxmax()} has a cell in column {position + 1}, which has no "
                f"name. {HEADER_REMEDY} Put a cell that holds {dialect.separator!r} in quotes."
            )
    named = {position: name for position, name in enumerate(names) if name}
    _check_names(list(named.values()), source, dialect)
    return cells[list(named)].rename(columns=named)


def _check_names(names: list[str], source: str, dialect: Dialect) -> None:
    for option, mark in SEPARATORS.items():
        if mark != dialect.delimiter and len(names) == 1 and names[0].count(mark) > 1:
            raise InputError(
                f"The first row of {source} has {option!r} between its names. Leave separator out."
            )
    if any("\ufffd" in name for name in names):
        raise InputError(
            f"{source} is not text in {dialect.encoding}. Add its encoding, as in encoding=utf-16."
        )
    numeric = [name for name in names if re.fullmatch(r"[-+]?[\d.,]+([eE][-+]?\d+)?", name)]
    # Columns that are numbered 0, 1, 2 and so on are names all the same.
    numberings = ([str(first + step) for step in range(len(numeric))] for first in (0, 1))
    is_numbered = len(numeric) > 1 and numeric in numberings
    if not names or (2 * len(numeric) >= len(names) and not is_numbered):
        raise InputError(f"{source} does not begin with names. {HEADER_REMEDY}")
    commonest, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise InputError(f"{source} has two columns called {commonest!r}. Rename one.")


def table_bytes(cells: pd.DataFrame, dialect: Dialect, decimals: dict[str, int] | None = None) -> bytes:
    """The table as a CSV file. The columns in `decimals` get that many digits after the decimal mark."""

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
            f"The encoding {dialect.encoding} lacks a character of this table. Use --encoding utf-8."
        ) from None
