"""The files of a study that go into a paper: figures as PDF and SVG, and tables as LaTeX."""

import re
import zlib
from collections.abc import Mapping
from pathlib import Path

from trackers.studies import text
from trackers.studies.tables import Comparison

_LONGEST_STEM = 60


def write_figure(files: Mapping[str, bytes], env: str, folder: Path) -> None:
    """`files` are one environment's figure, by format."""
    folder.mkdir(exist_ok=True)
    for kind, contents in files.items():
        (folder / f"{_stem(env)}.{kind}").write_bytes(contents)


def write_tables(comparison: Comparison, folder: Path) -> None:
    tables = {"overall": text.overall_table(comparison), "improvement": text.improvement_table(comparison)}
    for env in comparison.envs:
        tables[f"{_stem(env)}-scores"] = text.scores_table(comparison, env)
        tables[f"{_stem(env)}-pairs"] = text.printed_pairs_table(comparison, env)
    folder.mkdir(exist_ok=True)
    for name, table in tables.items():
        path = folder / f"{name}.tex"
        if table.rows:
            path.write_text(table.latex(label=f"tab:{name}"), encoding="utf-8", newline="\n")
        else:
            path.unlink(missing_ok=True)  # an earlier command's, with more variants


def _stem(env: str) -> str:
    """A name that every file system and LaTeX accept. A checksum keeps apart names that lose characters."""
    stem = "-".join(re.findall("[A-Za-z0-9]+", env))[:_LONGEST_STEM]
    return stem if stem == env else f"{stem or 'env'}-{zlib.crc32(env.encode()):08x}"
