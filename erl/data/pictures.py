"""Arrays of pictures: from NumPy files or a folder, and onto a sheet."""

import io
import math
import zipfile
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from erl.data.limits import checked_file, require_size
from erl.errors import InputError
from erl.plugins.user_code import located

ARRAY_SUFFIXES = (".npy", ".npz")
_PICTURE_SUFFIXES = (
    ".png",
    ".jpg",
    ".jpeg",
    ".bmp",
    ".tif",
    ".tiff",
    ".gif",
    ".webp",
    ".pgm",
    ".ppm",
    ".pbm",
)
_MOST_CHANNELS, _SHEET_SIDE = 4, 640


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    """By name. That of a .npy file is "images"."""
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
            f"{path} does not hold plain NumPy arrays ({str(error).partition('. ')[0]}). Save pictures of "
            "one size with numpy.save or numpy.savez."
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
    if pictures.ndim == 3:
        return pictures[..., None]
    return pictures if pictures.shape[3] <= _MOST_CHANNELS else pictures.transpose(0, 2, 3, 1)


def read_pictures(path: Path, as_labels: bool = False) -> dict[str, np.ndarray]:
    """Each `[height, width, channels]`, at its own depth. A folder's go by their file's stem, in order.

    The pages of a stack are numbered, and files that share a stem keep their endings. Labels keep a palette's
    numbers, and are 0 where they are transparent.
    """
    if path.suffix.lower() in ARRAY_SUFFIXES:
        if len(arrays := read_arrays(path)) != 1:
            raise InputError(f"{path} holds the arrays {', '.join(arrays)}. Save the pictures alone.")
        pictures = channels_last(checked_pictures(next(iter(arrays.values())), path))
        return {str(index): picture for index, picture in enumerate(pictures)}
    from PIL import Image, ImageOps, ImageSequence

    place, found, size = located(path), {}, 0
    files = sorted(place.glob("[!.]*")) if place.is_dir() else [place] * place.is_file()
    files = [each for each in files if each.suffix.lower() in _PICTURE_SUFFIXES and each.is_file()]
    stems = Counter(each.stem for each in files)
    for file in files:
        name = "" if file == place else file.stem if stems[file.stem] == 1 else file.name
        try:
            with Image.open(file) as image:
                # A camera's second picture in a JPEG file is a preview.
                is_stack = getattr(image, "n_frames", 1) > 1 and image.format != "MPO"
                for number, page in enumerate(ImageSequence.Iterator(image) if is_stack else [image], 1):
                    require_size(path, size := size + page.width * page.height * len(page.getbands()))
                    pixels = _pixels(ImageOps.exif_transpose(page), as_labels)
                    if not np.isfinite(pixels).all():
                        raise InputError(f"{file} has NaN or infinity. Remove it.")
                    found[f"{name} page {number}".lstrip() if is_stack else name or "page 1"] = pixels
        except (OSError, Image.DecompressionBombError) as error:
            raise InputError(f"{file} is not a picture that can be read ({error}). Remove it.") from None
    if not found:
        raise InputError(
            f"There are no pictures at {path}. Give a .npy file, or a folder of PNG, JPEG or TIFF files."
        )
    return found


def _pixels(image: Any, as_labels: bool) -> np.ndarray:
    is_plain = image.mode in ("L", "F") or image.mode.startswith("I") or (as_labels and image.mode == "P")
    pixels = np.atleast_3d(np.array(image if is_plain else image.convert("RGBA")))
    pixels = pixels.astype(pixels.dtype.name)[..., :3]  # in this machine's byte order
    if not ("transparency" in image.info or {"A", "a"} & set(image.getbands())) or pixels.dtype != np.uint8:
        return pixels
    opacity = np.array(image.convert("RGBA"))[..., 3:]
    if not as_labels:  # on black, since the colours under a transparent pixel are never seen
        return (pixels * (opacity / 255)).round().astype(np.uint8)
    if opacity.all():
        return pixels
    # Where the background is transparent, an object may be black.
    return np.dstack([pixels, np.ones_like(opacity)]) * (opacity > 0)


def tiled(pictures: np.ndarray) -> np.ndarray:
    """Pictures with values from 0 to 1, in a square of RGB bytes."""
    pictures = channels_last(pictures)
    pictures = pictures[..., :3] if pictures.shape[3] >= 3 else pictures[..., :1].repeat(3, axis=3)
    across = math.ceil(len(pictures) ** 0.5)
    framed = np.pad(pictures, [(0, -len(pictures) % across), (0, 1), (0, 1), (0, 0)], constant_values=0.5)
    laid = np.vstack([np.hstack(row) for row in framed.reshape(-1, across, *framed.shape[1:])])[:-1, :-1]
    return (laid.clip(0, 1) * 255 + 0.5).astype(np.uint8)


def sheet(pictures: np.ndarray) -> bytes:
    """Those tiles as a PNG file."""
    from PIL import Image

    tiles, file = tiled(pictures), io.BytesIO()
    zoom = max(1, _SHEET_SIDE // max(tiles.shape))
    Image.fromarray(tiles.repeat(zoom, 0).repeat(zoom, 1)).save(file, "png")
    return file.getvalue()
