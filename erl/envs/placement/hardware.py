"""The chip: its memories and compute rate, built in or read from a TOML file."""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from erl.errors import InputError
from erl.settings.toml_files import read_toml

_PREFIXES = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12, "p": 10**15}
_PREFIXES |= {"ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}
# Per key: its units as a pattern, and an example. The B must be a capital, since Gb means gigabits.
_UNITS = {
    "capacity": ("B", "24 MB"),
    "bandwidth": ("B/s", "680 GB/s"),
    "compute": ("(?i:(?:fl)?op/?s)", "24 TOP/s"),
}


@dataclass(frozen=True)
class Memory:
    name: str
    capacity: int  # bytes
    bandwidth: float  # bytes per second


@dataclass(frozen=True)
class Hardware:
    memories: tuple[Memory, ...]  # slowest first; a map's entries index this
    compute: float  # operations per second


# The capacities are the paper's. The rates are round figures for a chip of that class.
DEFAULT_HARDWARE = Hardware(
    (Memory("DRAM", 32 * 10**9, 68e9), Memory("LLC", 24 * 10**6, 680e9), Memory("SRAM", 4 * 10**6, 6800e9)),
    compute=24e12,
)


def read_hardware(path: str | Path) -> Hardware:
    """Read `compute` and one `[[memory]]` table per memory, in any order."""
    document = read_toml(Path(path))
    _require_keys(document, ("compute", "memory"), str(path))
    tables = document["memory"]
    if not isinstance(tables, list) or len(tables) < 2 or not all(isinstance(t, dict) for t in tables):
        raise InputError(f"{path}: give at least two memories, each under its own [[memory]] heading.")
    memories = [_read_memory(table, f"{path}, memory {number}") for number, table in enumerate(tables, 1)]
    names = [memory.name for memory in memories]
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"{path}: two memories are called {name!r}. Give each its own name.")
    memories.sort(key=lambda memory: (memory.bandwidth, -memory.capacity))
    return Hardware(tuple(memories), _quantity(document, "compute", str(path)))


def format_bytes(count: float) -> str:
    for unit, size in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= size:
            return f"{count / size:.4g} {unit}"
    return f"{count:.0f} B"


def _read_memory(table: dict[str, Any], where: str) -> Memory:
    _require_keys(table, ("name", "capacity", "bandwidth"), where)
    name = table["name"]
    if not isinstance(name, str) or not name.strip():
        raise InputError(f'{where}: name is {name!r}. Give it as text, such as "SRAM".')
    capacity = round(_quantity(table, "capacity", where))
    return Memory(name.strip(), capacity, _quantity(table, "bandwidth", where))


def _require_keys(table: dict[str, Any], keys: tuple[str, ...], where: str) -> None:
    problems = [f"unknown key {key!r}" for key in table if key not in keys]
    problems += [f"{key!r} is missing" for key in keys if key not in table]
    if problems:
        raise InputError(f"{where}: {'; '.join(problems)}. The keys are {', '.join(keys)}.")


def _quantity(table: dict[str, Any], key: str, where: str) -> float:
    """A bare number in base units, or text with a decimal or binary prefix and the unit."""
    value, (unit, example) = table[key], _UNITS[key]
    number = math.nan
    if isinstance(value, str):
        match = re.fullmatch(rf"\s*(\d*\.?\d+(?:[eE][+-]?\d+)?)\s*((?i:[kmgt]i?|p)?){unit}\s*", value)
        if match:
            number = float(match[1]) * _PREFIXES[match[2].lower()]
    elif isinstance(value, int | float) and not isinstance(value, bool):
        number = float(value)
    if not 0 < number < math.inf:
        raise InputError(f'{where}: {key} is {value!r}. Give a positive amount, such as "{example}".')
    return number
