"""A C file together with the local files that it includes."""

import os
import re
from pathlib import Path

from erl.plugins.user_code import located

ENGINE_HEADER = "erl_env.h"
_INCLUDE = re.compile(rb'^(?:\xef\xbb\xbf)?[ \t]*#[ \t]*include[ \t]*"([^"\r\n\0]+)"', re.MULTILINE)


def read_with_includes(file: Path) -> dict[Path, bytes]:
    """The bytes of `file`, and then of each file that `#include "..."` reaches from it, by absolute path.

    An include that is not found is left out, since it may be one that the compiler supplies or never reads.
    """
    file = Path(os.path.abspath(file))
    contents, unread = {file: located(file).read_bytes()}, [file]
    while unread:
        including = unread.pop()
        for name in _INCLUDE.findall(contents[including]):
            path = Path(os.path.normpath(including.parent / os.fsdecode(name)))
            if path in contents or path.name == ENGINE_HEADER:
                continue
            places = [_place_in_copy(file, path, file.parent), path] if _is_runs_copy(file) else [path]
            if found := next(filter(os.path.isfile, map(located, places)), None):
                contents[path] = found.read_bytes()
                unread.append(path)
    return contents


def copy_includes(file: Path, folder: Path) -> None:
    """Put the includes of `file` where a copy of it in `folder` finds them."""
    (file, _), *includes = read_with_includes(file).items()
    for path, content in includes:
        copy = _place_in_copy(file, path, folder)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(content)


def _place_in_copy(file: Path, include: Path, folder: Path) -> Path:
    """Where a copy of `file` in `folder` has an include. One from outside its folder lies beside it."""
    return folder / (
        include.relative_to(file.parent) if include.is_relative_to(file.parent) else include.name
    )


def _is_runs_copy(file: Path) -> bool:
    return any(each.name == "code" and (each.parent / "config.toml").is_file() for each in file.parents[:2])
