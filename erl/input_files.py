"""Opening the user's data files: the limit on their size, and pictures in NumPy files.

Both the runs on data and the per-pixel environments read such files.
"""

import zipfile
from pathlib import Path

import numpy as np

from erl.errors import InputError
from erl.plugins.user_code import located

ARRAY_SUFFIXES = (".npy", ".npz")
MOST_FILE_BYTES = 250_000_000
MOST_COLUMNS = 20_000
_MOST_CHANNELS = 4


def checked_file(path: Path) -> Path:
    """Where the file is, once it is known to exist and to be within the size limit."""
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


def require_width(source: object, columns: int) -> None:
    if columns > MOST_COLUMNS:
        raise InputError(
            f"{source} has {columns:,} columns to learn from, and the limit is {MOST_COLUMNS:,}. Give fewer."
        )


def read_arrays(path: Path, holding: str = "pictures of one size") -> dict[str, np.ndarray]:
    """The arrays of an .npz file by name. The one array of a .npy file is named "images"."""
    file = checked_file(path)
    try:
        if zipfile.is_zipfile(file):
            with zipfile.ZipFile(file) as archive:
                require_size(path, sum(each.file_size for each in archive.infolist()))
            with np.load(file) as loaded:
                return {name: np.asarray(each) for name, each in loaded.items()}
        return {"images": np.array(np.load(file, mmap_mode="r"))}
    except InputError:
        raise
    except (ValueError, OSError, EOFError, MemoryError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path} does not hold plain NumPy arrays ({str(error).partition('. ')[0]}). Save {holding} "
            "with numpy.save or numpy.savez."
        ) from None


def checked_pictures(pictures: np.ndarray, source: object) -> np.ndarray:
    if pictures.dtype.kind not in "biuf" or pictures.ndim not in (3, 4) or not pictures.size:
        raise InputError(
            f"{source} holds {pictures.dtype} of the shape {pictures.shape}. Give numbers of the shape "
            "[pictures, height, width], with any channels before or after the sides."
        )
    if pictures.ndim == 4 and min(pictures.shape[1], pictures.shape[3]) > _MOST_CHANNELS:
        raise InputError(f"{source} has the shape {pictures.shape}. Give at most {_MOST_CHANNELS} channels.")
    if pictures.dtype.kind == "f" and (is_wrong := ~np.isfinite(pictures)).any():
        raise InputError(
            f"In {source}, picture {np.argwhere(is_wrong)[0, 0]} has NaN or infinity. Remove it."
        )
    return pictures


def channels_last(pictures: np.ndarray) -> np.ndarray:
    """The pictures as `[pictures, height, width, channels]`."""
    if pictures.ndim == 3:
        return pictures[..., None]
    return pictures if pictures.shape[3] <= _MOST_CHANNELS else pictures.transpose(0, 2, 3, 1)
