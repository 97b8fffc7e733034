"""Reading TOML that people have typed."""

import os
import re
import tomllib
from pathlib import Path
from typing import Any

from erl.errors import InputError
from erl.settings.quantities import TypedFloat
from trackers.decoding import decode

MAX_FILE_BYTES = 1 << 20


def read_toml(path: str | Path) -> dict[str, Any]:
    """A TOML file as any editor saves it."""
    try:
        with open(os.path.expanduser(path), "rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    if len(data) > MAX_FILE_BYTES:
        raise InputError(f"{path} is larger than 1 MB, the limit for settings. Is it the right file?")
    # Text pasted from a web page may have no-break spaces round its equals signs.
    text = re.sub(r"(?m)^[^\"'\n]*", lambda start: start[0].replace("\xa0", " "), decode(data))
    try:
        return tomllib.loads(text, parse_float=TypedFloat)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        number = str(error).partition("at line ")[2].partition(",")[0]
        line = f" The line reads: {text.split(chr(10))[int(number) - 1].strip()[:100]}" if number else ""
        raise InputError(
            f"{path} is not valid TOML: {error}. Write name = value, with text in straight quotes, a point "
            f"in decimals and forward slashes in paths.{line}"
        ) from None


def read_settings(path: str | Path) -> dict[str, Any]:
    """A config file's settings. Names may have hyphens, as the flags do."""
    return {name.replace("-", "_"): value for name, value in read_toml(path).items()}
