"""How much data is taken. All of it is held in memory, as float32."""

from pathlib import Path

from erl.errors import InputError
from erl.plugins.user_code import located

MOST_FILE_BYTES = 250_000_000
MOST_ENTRIES = 250_000_000
MOST_COLUMNS = 20_000
MOST_CATEGORIES, MOST_CLASSES = 200, 1000
FEWEST_ROWS = 20


def checked_file(path: Path) -> Path:
    file = located(path)
    if not file.is_file():
        raise InputError(f"There is no file {path}. Check the path.")
    require_size(path, file.stat().st_size)
    return file


def require_size(path: Path, size: int) -> None:
    if size > MOST_FILE_BYTES:
        raise InputError(
            f"{path} holds {size / 1e6:,.0f} MB, and the limit is {MOST_FILE_BYTES / 1e6:.0f}. Give a part "
            "of it."
        )


def require_room(rows: int, width: int) -> None:
    if width > MOST_COLUMNS or rows * width > MOST_ENTRIES:
        raise InputError(
            f"The data has {rows:,} rows of {width:,} numbers, a category counting as one each. The limits "
            f"are {MOST_COLUMNS:,} in a row and {MOST_ENTRIES:,} in all. Give fewer rows, or smaller ones."
        )


def require_width(source: object, columns: int) -> None:
    if columns > MOST_COLUMNS:
        raise InputError(
            f"{source} has {columns:,} columns to learn from, and the limit is {MOST_COLUMNS:,}. Give fewer."
        )
