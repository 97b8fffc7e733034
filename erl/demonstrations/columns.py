"""Which columns of a file are the observation, the action, the reward and the ends of the episodes."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from erl.demonstrations.sheets import Sheet, listed, spelt_as_in, words_of
from erl.errors import InputError
from erl.tables.options import Names, TableOptions

# The usual names of each role, as words joined by spaces. Any further words are in `rest`.
_OBSERVATION, _REST = "(obs|observations?|states?)", "(?P<rest>( .+)?)"
_USUAL_NAMES = {
    "observation": f"{_OBSERVATION}(?! next){_REST}",
    "next_observation": f"(next {_OBSERVATION}|{_OBSERVATION} next){_REST}",
    "action": f"(acts?|actions?)(?! mask){_REST}",
    "action_mask": f"(action )?masks?{_REST}",
    "reward": "rews?|rewards?",
    "terminated": "(is )?(terminated|terminations?|terminals?)",
    "truncated": "(is )?(truncated|truncations?|timeouts?)",
    "done": "dones?",
    "episode": "(ep|episode)s?( (ids?|index|number))?",
    "episode_start": "episode starts?",
}


class FileOptions(TableOptions):
    """Each role's columns, where they do not have the usual names."""

    observation: Names = ()
    next_observation: Names = ()
    action: Names = ()
    action_mask: Names = ()
    reward: Names = ()
    terminated: Names = ()
    truncated: Names = ()
    episode: Names = ()


@dataclass(frozen=True)
class Block:
    """Columns side by side. `origins` has, for each, its name in the sheet and its place in that array."""

    sheet: Sheet
    values: np.ndarray
    origins: list[tuple[str, int]]

    def part(self, start: int, stop: int) -> "Block":
        return Block(self.sheet, self.values[:, start:stop], self.origins[start:stop])

    def refuse(self, is_wrong: np.ndarray, fault: str, *bounds: np.ndarray) -> None:
        """Names the first wrong value, if any. `fault` has a field for each of that column's `bounds`."""
        if is_wrong.any():
            row, column = np.unravel_index(is_wrong.argmax(), is_wrong.shape)
            name, entry = self.origins[column]
            raise InputError(
                f"In {self.sheet.source}, {self.sheet.place(name, int(row), entry)} is "
                f"{self.values[row, column]:g}, {fault.format(*(each[column] for each in bounds))}"
            )


def role_columns(role: str, names: list[str], options: FileOptions, source: str) -> dict[str, list[str]]:
    """The role's columns in order, each with the words that follow the role's own name."""
    if given := getattr(options, role, ()):
        return {spelt_as_in(names, name, source): [] for name in given}
    taken = {name.casefold() for each in _USUAL_NAMES for name in getattr(options, each, ())}
    found = {
        name: match.groupdict().get("rest", "").split()
        for name in names
        if name.casefold() not in taken
        and (match := re.fullmatch(_USUAL_NAMES[role], " ".join(words_of(name))))
    }
    return _in_order(found)


def _in_order(columns: dict[str, list[str]]) -> dict[str, list[str]]:
    """By their numbers, since a program may have put obs_10 before obs_2. Others keep the file's order."""
    if not all(word.isdecimal() for words in columns.values() for word in words):
        return columns
    return dict(sorted(columns.items(), key=lambda column: [*map(int, column[1])]))


class Columns:
    def __init__(self, sheet: Sheet, options: FileOptions) -> None:
        self.sheet = sheet
        self._roles = {role: role_columns(role, sheet.names, options, sheet.source) for role in _USUAL_NAMES}

    def has(self, role: str) -> bool:
        return bool(self._roles[role])

    def labels(self, role: str) -> np.ndarray:
        """A number for each row, which is equal where all of the role's columns are."""
        codes = [np.unique(self.sheet.labels(name), return_inverse=True)[1] for name in self._roles[role]]
        return np.unique(np.stack(codes, axis=1), axis=0, return_inverse=True)[1].ravel()

    def place(self, role: str, row: int) -> str:
        return self.sheet.place(next(iter(self._roles[role])), row, 0)

    def block(self, role: str, width: int) -> Block:
        return self._block(role, role.replace("_", " "), list(self._roles[role]), width)

    def parts(self, role: str, paths: list[list[Any]], widths: list[int]) -> list[Block]:
        """A block for each part of an observation: by their keys, or else one after another."""
        keys = [[word for key in path for word in words_of(key)] for path in paths]
        by_part: list[dict[str, list[str]]] = [{} for _ in keys]
        for name, words in self._roles[role].items():
            if owners := [index for index, key in enumerate(keys) if key and words[: len(key)] == key]:
                owner = max(owners, key=lambda index: len(keys[index]))
                by_part[owner][name] = words[len(keys[owner]) :]
        # A Tuple's keys are numbers, which plain numbered columns have too.
        is_numbered = all(word.isdecimal() for key in keys for word in key)
        is_flat = is_numbered and sum(map(len, by_part)) < len(self._roles[role])
        if is_flat or not any(by_part):
            whole, stops = self.block(role, sum(widths)), np.cumsum(widths).tolist()
            return [whole.part(stop - width, stop) for stop, width in zip(stops, widths, strict=True)]
        return [
            self._block(role, f"observation's entry {'.'.join(map(str, path))!r}", [*_in_order(own)], width)
            for path, own, width in zip(paths, by_part, widths, strict=True)
        ]

    def _block(self, role: str, what: str, names: list[str], width: int) -> Block:
        sheet = self.sheet
        arrays = [sheet.values(name) for name in names]
        if (found := sum(each.shape[1] for each in arrays)) != width:
            has = f"{found} ({listed(names)})" if names else f"none among {listed(sheet.names)}"
            example = "A+B" if width > 1 else "NAME"
            raise InputError(
                f"The {what} needs {width} column{'s' * (width > 1)}, and {sheet.source} has {has}. Check "
                f"that it is from this environment, or name the columns: {sheet.source},{role}={example}."
            )
        origins = [(name, i) for name, each in zip(names, arrays, strict=True) for i in range(each.shape[1])]
        block = Block(sheet, np.hstack(arrays) if len(arrays) > 1 else arrays[0], origins)
        if block.values.dtype.kind == "f":
            is_usable = np.abs(block.values) <= np.finfo(np.float32).max
            block.refuse(~is_usable, "which is not a finite float32. Fix it, or remove that episode.")
        return block
