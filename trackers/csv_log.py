"""An append-only CSV file that can be truncated to an earlier position."""

import contextlib
import csv
import io
import itertools
import zlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from trackers.columns import Columns, Rows
from trackers.files import sync, write_atomically
from trackers.reading import LogError, read_rows


def _lines(rows: Iterable[Iterable[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()


def _bytes_of(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() else b""


class CsvLog:
    """Every row also goes to `backup`, since people open logs in spreadsheets, which round what they save.

    A mark is a position in the log: the number of rows and bytes written so far, and their checksum.
    """

    def __init__(self, path: Path, backup: Path, columns: Sequence[str]) -> None:
        self.path, self._backup, self._columns = path, backup, list(columns)
        self._rows = self._bytes = self._checksum = 0
        self._before_last = [0, 0, 0]
        self._unwritten = b""

    @property
    def is_behind(self) -> bool:
        return bool(self._unwritten)

    def mark(self, before_last: bool = False) -> list[int]:
        """The present position, or that before the last `append`. All before it is safely on the disk."""
        with open(self._backup, "ab") as file:
            sync(file.fileno())
        return self._before_last if before_last else [self._rows, self._bytes, self._checksum]

    def contents_at(self, mark: Sequence[int] | None) -> bytes:
        """What the log held at `mark`, whatever has been done to it since. Changes nothing."""
        if mark is None:
            return _lines([self._columns])
        rows, size, checksum = mark
        for data in (_bytes_of(self._backup)[:size], _bytes_of(self.path)[:size]):
            if zlib.crc32(data) == checksum:
                return data
        if zlib.crc32(data := self._normalised(rows + 1)) == checksum:
            return data
        raise LogError(
            f"Neither {self.path} nor its spare, {self._backup}, is as the run wrote it. Restore either, or "
            f"delete {self._backup.parent} to repeat the run from its start."
        )

    def _normalised(self, lines: int | None = None) -> bytes:
        try:
            return _lines(read_rows(self.path)[:lines])
        except LogError:
            return b""

    def set_aside_edits(self, contents: bytes) -> Path | None:
        """If someone has changed the log's cells, move their version to a new name and return it."""
        backup = _bytes_of(self._backup)
        written, found = backup if backup.startswith(contents) else contents, _bytes_of(self.path)
        if written.startswith(found) or found.startswith(written) or self._normalised() == written:
            return None
        names = (self.path.with_suffix(f".edited-{number}.csv") for number in itertools.count(1))
        return self.path.rename(next(name for name in names if not name.exists()))

    def restart(self, contents: bytes, rows: int) -> None:
        """Make `contents` the whole log. Later rows have the columns of its header."""
        self._backup.parent.mkdir(exist_ok=True)
        for path in (self.path, self._backup):
            try:
                # A new log has nothing to lose, and `mark` syncs it before a checkpoint relies on it.
                write_atomically(path, contents, synced=path.exists())
            except PermissionError:
                raise LogError(f"Cannot replace {path}. If a spreadsheet has it open, close it.") from None
        self._columns = next(csv.reader([contents.partition(b"\n")[0].decode()]))
        self._rows, self._bytes, self._checksum = rows, len(contents), zlib.crc32(contents)

    def replace_last(self, rows: Sequence[Mapping[str, Any]]) -> None:
        """Put these rows in the place of the last `append`'s."""
        self.restart(self.contents_at(self._before_last), self._before_last[0])
        self._unwritten = b""
        self.append(rows)

    def append(self, rows: Rows) -> None:
        """Values are Python's own, with None for what was not measured."""
        self._before_last = [self._rows, self._bytes, self._checksum]
        if not (rows or self._unwritten):
            return
        text = rows.unquoted_lines(self._columns) if isinstance(rows, Columns) else None
        data = _lines([map(row.get, self._columns) for row in rows]) if text is None else text.encode()
        with open(self._backup, "ab") as file:
            file.write(data)
        # On Windows a spreadsheet locks the file that it shows. The rows are written once it is unlocked.
        self._unwritten += data
        with contextlib.suppress(PermissionError), open(self.path, "ab") as file:
            file.write(self._unwritten)
            self._unwritten = b""
        self._rows += len(rows)
        self._bytes += len(data)
        self._checksum = zlib.crc32(data, self._checksum)
