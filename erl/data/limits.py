"""How much data a run accepts. All of it is held in memory, as float32."""

from erl.errors import InputError
from erl.input_files import MOST_COLUMNS

MOST_ENTRIES = 250_000_000
MOST_CATEGORIES, MOST_CLASSES = 200, 1000
FEWEST_ROWS = 20


def require_room(rows: int, width: int) -> None:
    if width > MOST_COLUMNS or rows * width > MOST_ENTRIES:
        raise InputError(
            f"The data has {rows:,} rows of {width:,} numbers, a category counting as one each. The limits "
            f"are {MOST_COLUMNS:,} in a row and {MOST_ENTRIES:,} in all. Give fewer rows, or smaller ones."
        )
