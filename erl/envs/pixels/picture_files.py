"""Reading the user's pictures and label images, from a folder of image files or from a NumPy file."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from erl.errors import InputError
from erl.input_files import ARRAY_SUFFIXES, channels_last, checked_pictures, read_arrays, require_size
from erl.plugins.user_code import located

_IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".gif", ".webp", ".pgm", ".ppm", ".pbm"}


def read_pictures(path: Path, as_labels: bool = False) -> dict[str, np.ndarray]:
    """Pictures `[height, width, channels]` by name, each with the bit depth of its file.

    With `as_labels`, a palette image gives its palette indices, and transparent pixels are 0.
    """
    if path.suffix.lower() not in ARRAY_SUFFIXES:
        return _read_image_files(path, as_labels)
    if len(arrays := read_arrays(path)) != 1:
        raise InputError(f"{path} holds the arrays {', '.join(arrays)}. Save the pictures alone.")
    pictures = channels_last(checked_pictures(next(iter(arrays.values())), path))
    return {str(index): picture for index, picture in enumerate(pictures)}


def _read_image_files(path: Path, as_labels: bool) -> dict[str, np.ndarray]:
    from PIL import Image, ImageOps, ImageSequence

    pictures, size = {}, 0
    for name, file in _image_files(located(path)).items():
        try:
            with Image.open(file) as image:
                # The second picture in a camera's JPEG file (MPO) is only a preview.
                is_stack = getattr(image, "n_frames", 1) > 1 and image.format != "MPO"
                for number, page in enumerate(ImageSequence.Iterator(image) if is_stack else [image], 1):
                    size += page.width * page.height * len(page.getbands())
                    require_size(path, size)
                    pixels = _pixels(ImageOps.exif_transpose(page), as_labels)
                    if not np.isfinite(pixels).all():
                        raise InputError(f"{file} has NaN or infinity. Remove it.")
                    pictures[f"{name} page {number}".lstrip() if is_stack or not name else name] = pixels
        except (OSError, Image.DecompressionBombError) as error:
            raise InputError(f"{file} is not a picture that can be read ({error}). Remove it.") from None
    if not pictures:
        raise InputError(
            f"There are no pictures at {path}. Give a .npy file, or a folder of PNG, JPEG or TIFF files."
        )
    return pictures


def _image_files(place: Path) -> dict[str, Path]:
    """By the name that pairs a picture with its labels: the stem, or the whole name if stems are shared.

    A single file has no name, so that it pairs with any other single file.
    """
    if place.is_file():
        return {"": place} if place.suffix.lower() in _IMAGE_SUFFIXES else {}
    files = [each for each in sorted(place.glob("[!.]*")) if each.suffix.lower() in _IMAGE_SUFFIXES]
    stems = Counter(each.stem for each in files)
    return {each.stem if stems[each.stem] == 1 else each.name: each for each in files if each.is_file()}


def _pixels(image: Any, as_labels: bool) -> np.ndarray:
    has_one_band = image.mode in ("L", "F") or image.mode.startswith("I") or (as_labels and image.mode == "P")
    pixels = np.atleast_3d(np.array(image if has_one_band else image.convert("RGBA")))
    pixels = pixels.astype(pixels.dtype.name)[..., :3]  # the type's name gives this machine's byte order
    has_alpha = "transparency" in image.info or bool({"A", "a"} & set(image.getbands()))
    if not has_alpha or pixels.dtype != np.uint8:
        return pixels
    opacity = np.array(image.convert("RGBA"))[..., 3:]
    if not as_labels:  # laid over black, since the colour under a transparent pixel is never seen
        return (pixels * (opacity / 255)).round().astype(np.uint8)
    if opacity.all():
        return pixels
    # On a transparent background an object may be black, so an extra channel marks the opaque pixels.
    return np.dstack([pixels, np.ones_like(opacity)]) * (opacity > 0)
