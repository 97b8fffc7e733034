"""Checkpoints between generations.

Each is one small file, plus the replay pieces that it lists. A piece holds the steps added between
two checkpoints and is never rewritten, so a checkpoint's cost does not grow with the buffer. All the
kept checkpoints share the older pieces, so each piece has a spare: no one damaged file loses the run.
"""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

from erl import storage
from erl.errors import InputError
from portfolio.replay.store import Replay
from trackers.files import sync_folder

_PIECE_BYTES = 64 << 20
_log = logging.getLogger("erl")


class Checkpoints:
    def __init__(self, folder: Path, keep: int) -> None:
        self._folder, self._keep = folder, keep
        self._pieces: list[list[int]] = []
        # For each checkpoint that this process wrote or read, the first step that it needs.
        self._needs: dict[Path, int] = {}
        # Each damaged piece that was met, and its sound copy.
        self._repairs: dict[Path, Path] = {}

    def _states(self) -> list[Path]:
        return sorted(self._folder.glob("generation-*.safetensors"))

    def _piece_paths(self, start: int, stop: int) -> tuple[Path, Path]:
        name = f"replay-{start:012d}-{stop:012d}.safetensors"
        return self._folder / name, self._folder / f"spare-{name}"

    def _read_piece(self, start: int, stop: int) -> Any:
        path, spare = self._piece_paths(start, stop)
        try:
            return storage.load(path, "replay piece")
        except storage.DamagedFile as error:
            if not spare.is_file():
                raise
            steps = storage.load(spare, "replay piece")
            if path not in self._repairs:
                _log.warning("%s Falling back to %s.", error, spare.name)
            self._repairs[path] = spare
            return steps

    def save(self, generation: int, state: dict[str, Any], replay: Replay | None) -> None:
        self._folder.mkdir(exist_ok=True)
        if replay is not None:
            oldest = replay.written - len(replay)
            pieces = [piece for piece in self._pieces if piece[1] > oldest]
            rows = max(1, _PIECE_BYTES // replay.step_bytes)
            for start in range(pieces[-1][1] if pieces else oldest, replay.written, rows):
                stop = min(start + rows, replay.written)
                data = storage.encode("replay piece", replay.read(start, stop))
                for path in self._piece_paths(start, stop)[: self._keep]:
                    storage.write_atomically(path, data)
                pieces.append([start, stop])
            self._pieces = pieces
        path = self._folder / f"generation-{generation:09d}.safetensors"
        storage.save(path, "checkpoint", state | {"replay": self._pieces})
        sync_folder(self._folder)
        self._needs[path] = self._pieces[0][0] if self._pieces else 0
        self._prune()

    def _prune(self) -> None:
        states = self._states()
        for path in states[: -self._keep]:
            path.unlink()
            self._needs.pop(path, None)
        # While a checkpoint from an earlier process is kept, its pieces are unknown and all stay.
        needed = min(self._needs.get(path, 0) for path in states[-self._keep :])
        self._remove_pieces(lambda stop: stop <= needed)

    def _remove_pieces(self, unwanted: Callable[[int], bool]) -> None:
        for path in self._folder.glob("*replay-*.safetensors"):
            if unwanted(int(path.stem.rpartition("-")[2])):
                path.unlink()

    def latest(self) -> dict[str, Any] | None:
        """The newest checkpoint that is whole, or None if there is none yet. Changes nothing."""
        faults = []
        for path in reversed(self._states()):
            try:
                state: dict[str, Any] = storage.load(path, "checkpoint")
                for start, stop in state["replay"]:
                    self._read_piece(start, stop)
            except storage.DamagedFile as error:
                faults.append(str(error))
                continue
            for fault in dict.fromkeys(faults):
                _log.warning("%s Falling back to %s.", fault, path.name)
            self._pieces = state["replay"]
            self._needs = {path: self._pieces[0][0] if self._pieces else 0}
            return state
        if faults:
            raise InputError(
                f"No checkpoint can be used. {' '.join(dict.fromkeys(faults))} Restore a copy, or delete "
                f"{self._folder} to repeat the run from its start."
            )
        return None

    def fill(self, replay: Replay) -> None:
        """Put the steps of the checkpoint that `latest` chose back into an empty buffer."""
        for start, stop in self._pieces:
            replay.written = start
            replay.extend(self._read_piece(start, stop))

    def rewind(self) -> None:
        """Fix the checkpoint that `latest` chose, and remove what is newer: it will be made again."""
        for path, spare in self._repairs.items():
            storage.write_atomically(path, spare.read_bytes())
        chosen, written = max(self._needs, default=None), self._pieces[-1][1] if self._pieces else 0
        later = [path for path in self._states() if not chosen or path > chosen]
        for path in [*self._folder.glob("*.partial"), *later]:
            path.unlink()
        self._remove_pieces(lambda stop: stop > written)
