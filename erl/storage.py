"""The one file format behind policies and checkpoints: safetensors, with a JSON tree and a checksum.

The header's metadata has one entry, `erl`: JSON with `kind`, `version`, `checksum` and `tree`. In
the tree, `{"$array": name}` stands for a tensor. Nothing is pickled.
"""

import json
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from erl.errors import InputError
from erl.migrations import FORMAT_VERSION, migrated
from populations.serialisation import Location, Serialiser, Tag
from trackers.files import write_atomically

_OTHER_LIBRARYS = (
    "To start from another library's model, load its weights in the constructor of an nn.Module, and train "
    "with --network my.py:Net; see docs/guides/networks.md."
)


class DamagedFile(InputError):
    """A stored file is not what was written."""


def _checksum(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> int:
    value = zlib.crc32(json.dumps([header["kind"], header["version"], header["tree"]]).encode())
    for name, array in sorted(arrays.items()):
        value = zlib.crc32(f"{name}{array.dtype}{array.shape}".encode(), value)
        value = zlib.crc32(array.reshape(-1).view(np.uint8).data, value)
    return value


def save(path: Path, kind: str, tree: Any, synced: bool = True) -> None:
    write_atomically(path, encode(kind, tree), synced)


def save_as(path: str | Path, kind: str, tree: Any) -> None:
    """To a place that the user named."""
    file = Path(path).expanduser()
    file.parent.mkdir(parents=True, exist_ok=True)
    save(file, kind, tree)


class _FileSerialiser(Serialiser):
    """Moves arrays out of the tree, into `arrays`. Tuples become lists, and NumPy scalars plain numbers."""

    def __init__(self, arrays: dict[str, np.ndarray]) -> None:
        super().__init__([Tag("$array", lambda value: False, str, arrays.__getitem__)])
        self._arrays = arrays

    def encode_other(self, value: Any, location: Location) -> Any:
        if isinstance(value, np.ndarray):
            name = "/".join(map(str, location))
            while name in self._arrays:  # a key of the user's may hold a slash
                name += "'"
            self._arrays[name] = np.asarray(value, order="C")  # safetensors scrambles any other order
            return {"$array": name}
        if isinstance(value, dict | list | tuple):
            return self.encode(dict(value) if isinstance(value, dict) else list(value), location)
        return value.item() if isinstance(value, np.generic) else value


def encode(kind: str, tree: Any) -> bytes:
    """The file for nested dicts and lists of arrays and JSON values."""
    arrays: dict[str, np.ndarray] = {}
    header = {"kind": kind, "version": FORMAT_VERSION, "tree": _FileSerialiser(arrays).encode(tree)}
    header["checksum"] = _checksum(header, arrays)
    return safetensors.numpy.save(arrays, {"erl": json.dumps(header)})


def load(path: Path, kind: str) -> Any:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            header = json.loads((file.metadata() or {})["erl"])
            # A newer format may differ in everything but this, and must not be taken for damage.
            newer = header["version"] > FORMAT_VERSION
            arrays = {name: np.array(file.get_tensor(name)) for name in ([] if newer else file.keys())}
        intact = newer or header["checksum"] == _checksum(header, arrays)
    except FileNotFoundError:
        raise DamagedFile(f"{path} is missing.") from None
    except (safetensors.SafetensorError, OSError, ValueError, LookupError, TypeError) as error:
        if zipfile.is_zipfile(path) or path.suffix.lower() == ".onnx" or error.args == ("erl",):
            raise DamagedFile(f"{path} is not an erl-engine {kind}. {_OTHER_LIBRARYS}") from None
        raise DamagedFile(f"{path} is damaged, or is not an erl-engine {kind} ({error}).") from None
    if newer:
        raise InputError(
            f"{path} has the newer format version {header['version']}, and this erl-engine reads up to "
            f"{FORMAT_VERSION}. Upgrade erl-engine. If no newer one wrote the file, it is damaged: remove it."
        )
    if not intact:
        raise DamagedFile(f"{path} is damaged: its checksum does not match.")
    if header["kind"] != kind:
        raise InputError(f"{path} holds a {header['kind']}, not a {kind}.")
    return migrated(kind, _FileSerialiser(arrays).decode(header["tree"]), header["version"])
