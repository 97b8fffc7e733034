"""Rows of a log that are kept by column, which is several times cheaper to make and to write than dicts."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import repeat
from typing import Any


class Columns:
    """`shared` has the cells that are the same in every row, and `columns` a list for each other name."""

    def __init__(self, shared: Mapping[str, Any], columns: Mapping[str, Sequence[Any]]) -> None:
        self._shared, self._columns = shared, columns

    def __len__(self) -> int:
        return len(next(iter(self._columns.values())))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for cells in zip(*self._columns.values(), strict=True):
            yield {**self._shared, **dict(zip(self._columns, cells, strict=True))}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Columns | list) and [*self] == [*other]

    def unquoted_lines(self, names: Sequence[str]) -> str | None:
        """The rows as CSV. None if a cell needs quotes."""
        rows = len(self)
        columns = [
            _texts(self._columns[name])
            if name in self._columns
            else repeat(*_texts([self._shared.get(name)]))
            for name in names
        ]
        text = "\n".join([*map(",".join, zip(*columns, strict=False)), ""])
        has_other_separators = (text.count(","), text.count("\n")) != (rows * (len(names) - 1), rows)
        return None if has_other_separators or '"' in text or "\r" in text else text


def _texts(cells: Sequence[Any]) -> list[str]:
    return ["" if cell is None else f"{cell}" for cell in cells]


Rows = Sequence[Mapping[str, Any]] | Columns
