"""The files of a study that go into a paper: figures as PDF and SVG, and tables as LaTeX."""

import re
import zlib
from collections.abc import Mapping
from pathlib import Path

from trackers.text_table import TextTable

_LONGEST_STEM = 60


def write_figure(files: Mapping[str, bytes], stem: str, folder: Path) -> None:
    """`files` are one figure, by format."""
    folder.mkdir(exist_ok=True)
    for kind, contents in files.items():
        (folder / f"{stem}.{kind}").write_bytes(contents)


def remove_figure(stem: str, folder: Path) -> None:
    """One that an earlier command drew would pass for a result of this one."""
    for kind in ("svg", "pdf"):
        (folder / f"{stem}.{kind}").unlink(missing_ok=True)


def write_tables(tables: Mapping[str, TextTable], folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for name, table in tables.items():
        path = folder / f"{name}.tex"
        if table.rows:
            path.write_text(table.latex(label=f"tab:{name}"), encoding="utf-8", newline="\n")
        else:
            path.unlink(missing_ok=True)  # an earlier command's, with more variants


def file_stem(name: str) -> str:
    """A name that every file system and LaTeX accept. A checksum keeps apart names that lose characters."""
    stem = "-".join(re.findall("[A-Za-z0-9]+", name))[:_LONGEST_STEM]
    return stem if stem == name else f"{stem or 'env'}-{zlib.crc32(name.encode()):08x}"
