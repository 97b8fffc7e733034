"""Reading logs, also while they are being written and after a spreadsheet has saved them."""

import csv
import io
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trackers.decoding import decode

if TYPE_CHECKING:
    import pandas as pd

_HEADER = re.compile(r'^(.*[,;\t|])?[ "]*generation[ "]*([,;\t|].*)?$', re.MULTILINE | re.IGNORECASE)
_DECIMAL_COMMA = re.compile(r"[-+\N{MINUS SIGN}]?\d+,\d+([eE][-+]?\d+)?")
_DECIMAL_POINT = re.compile(r"[-+\N{MINUS SIGN}]?\d+\.\d+([eE][-+]?\d+)?")
# In these columns 30.000 could be thirty or thirty thousand.
_COUNTS, _COUNT = ("generation", "frames"), re.compile(r"\d+(\.00?)?")
_MISSING = ("", "nan", "na", "n/a", "#n/a")
_NAMES = ("learner", "algorithm", "species", "env", "side", "probe")
TEXT_COLUMNS = (*_NAMES, "origin", "parents", "ancestor", "fate", "champion_origin")


class LogError(ValueError):
    """A log cannot be read, or is not what the run wrote."""


def read_rows(path: Path) -> list[list[str]]:
    """The header and the complete rows. A last row that was cut off mid-write is left out."""
    try:
        text = decode(path.read_bytes())
    except OSError as error:
        raise LogError(f"Cannot read {path}: {error.strerror}. Is this a run folder?") from error
    header = _HEADER.search(text)
    if header is None:
        raise LogError(f"{path} has no header with the column generation. Restore the original file.")
    delimiter = max(",;\t|", key=header[0].count)
    reader = csv.reader(io.StringIO(text[header.start() :]), delimiter=delimiter, skipinitialspace=True)
    try:
        names, *rows = [[cell.strip() for cell in row] for row in reader if "".join(row).strip()]
    except csv.Error as error:
        raise LogError(f"{path} is not CSV ({error}). Restore the original file.") from error
    width = max(index for index, name in enumerate(names) if name) + 1
    if rows and len(rows[-1]) < width and not text.endswith("\n"):
        rows.pop()
    for number, row in enumerate(rows, 1):
        if len(row) < width or any(row[width:]):
            raise LogError(
                f"Row {number} of {path} has {len(row)} cells, not {width}. Restore the original file."
            )
    # The keys of an environment's info keep their own spelling.
    names = [name if name.startswith("info_") else name.lower().replace(" ", "_") for name in names[:width]]
    rows = [row[:width] for row in rows]
    # Beside decimal points, a comma in a number marks thousands.
    if not any(_DECIMAL_POINT.fullmatch(cell) for row in rows for cell in row):
        rows = [
            [cell.replace(",", ".") if _DECIMAL_COMMA.fullmatch(cell) else cell for cell in row]
            for row in rows
        ]
    return [names, *rows]


def read_log(path: str | Path) -> "pd.DataFrame":
    """A log with its numbers as numbers and its empty cells as NaN."""
    import numpy as np
    import pandas as pd

    header, *rows = read_rows(Path(path))
    columns = {}
    for index, name in enumerate(header):
        values, kind = typed_column(path, name, [row[index] for row in rows])
        # A study reads thousands of logs, and a Series takes far longer to make than an array.
        columns[name] = pd.Series(values, dtype=kind) if kind == "object" else np.array(values, dtype=kind)
    return pd.DataFrame(columns, copy=False)


def typed_column(path: str | Path, name: str, cells: list[str]) -> tuple[list[Any], str]:
    """A column's values and their dtype."""
    try:
        return _typed(name, cells)
    except ValueError as error:
        raise LogError(
            f"The column {name} of {path} is not all plain numbers ({error}). Restore the original."
        ) from None


def _typed(name: str, cells: list[str]) -> tuple[list[Any], str]:
    if name in _COUNTS:
        if bad := [cell for cell in cells if not _COUNT.fullmatch(cell)]:
            raise ValueError(f"{bad[0]!r} is no whole number without separators")
        return [int(cell.partition(".")[0]) for cell in cells], "int64"
    if name not in TEXT_COLUMNS and all(cell.isdecimal() for cell in cells):
        return [int(cell) for cell in cells], "int64"
    numbers = ["nan" if cell.lower() in _MISSING else cell.replace("\N{MINUS SIGN}", "-") for cell in cells]
    is_remarks = set(numbers) != {"nan"} and not any(map(str.isdigit, "".join(cells)))
    if name in TEXT_COLUMNS or is_remarks:
        return [cell or None for cell in cells], "object"
    return [float(cell) for cell in numbers], "float64"
