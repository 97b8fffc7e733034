"""Telling what `--demonstrations` names, and keeping a copy of it with the run."""

import os
import re
import shutil
from pathlib import Path
from typing import Any, Literal

import numpy as np

from erl.errors import InputError
from erl.plugins.trust import Untrusted
from erl.plugins.user_code import file_of, is_placeholder, located
from erl.policies.policy import Policy, load_policy, policy_file
from erl.settings.config import Config
from erl.settings.specs import Spec, parse_spec

_COPY = "demonstrations"
_MINARI_ID = re.compile(r"[\w./-]+-v\d+")


def spec_of(source: Any) -> Spec:
    """A Python object has no name and no options."""
    return parse_spec(source) if source and isinstance(source, str) else Spec("")


def names_code(name: str) -> bool:
    """Whether it is my.py:act or package.module:act, and not a path."""
    return bool(file_of(name) or re.fullmatch(r"[A-Za-z_][\w.]+:[\w.]+", name))


def path_of(source: Any) -> Path | None:
    """The file or the folder that it names. None for a controller, and where there are no demonstrations."""
    name = spec_of(source).name
    if not name or is_placeholder(name) or names_code(name):
        return None
    path = Path(name).expanduser()
    if _MINARI_ID.fullmatch(name) and not located(path).exists():
        return Path(os.environ.get("MINARI_DATASETS_PATH") or Path.home() / ".minari" / "datasets", name)
    return path


def kind_of(path: Path) -> Literal["policy", "minari", "file"]:
    if not (place := located(path)).exists():
        raise InputError(
            f"There is no file or folder {path}. Give --demonstrations a CSV or .npz file, a run or a policy "
            "file, a Minari data set that is on this machine, or a function as in my.py:act."
        )
    if path.suffix == ".py":
        raise InputError(f"Name the controller in {path.name} too, as in {path.name}:act.")
    if (place / "data" / "metadata.json").is_file():
        return "minari"
    return "policy" if place.is_dir() or path.suffix == ".safetensors" else "file"


def files_of(source: Any) -> list[Path]:
    """The files whose contents it stands for, apart from code."""
    if (path := path_of(source)) is None or not located(path).exists():
        return []
    if kind_of(path) == "minari":
        return sorted(each for each in (path / "data").rglob("*") if each.is_file())
    return [policy_file(path)]


def with_path(config: Config, path: Path | str) -> Config:
    return config.replace(demonstrations=str(Spec(str(path), spec_of(config.demonstrations).options)))


def with_full_path(config: Config) -> Config:
    path = path_of(config.demonstrations)
    return with_path(config, path.resolve()) if path else config


def demonstrating_policy(path: Path) -> Policy:
    try:
        return load_policy(path)
    except Untrusted as error:
        raise InputError(
            f"{error.cause} If you trust it, write a file with policy = erl.load_policy(PATH, trust=True), "
            "and give --demonstrations FILE:policy."
        ) from None


def keep_copy(run: Path, config: Config) -> None:
    """So that the run can be resumed after the original has moved or changed."""
    if (path := path_of(config.demonstrations)) is None:
        return
    if (kind := kind_of(path)) == "policy":
        demonstrating_policy(path).save(run / f"{_COPY}.safetensors")
    elif kind == "minari":
        from erl.demonstrations.sheets import file_arrays

        arrays: dict[str, Any] = file_arrays(path)
        np.savez(run / f"{_COPY}.npz", **arrays)
    elif (copy := run / f"{_COPY}{path.suffix}").resolve() != located(path).resolve():
        shutil.copyfile(located(path), copy)


def with_copy(config: Config, run: Path) -> Config:
    """The config with the run's own copy in place of the original, if the copy is still there."""
    if (path := path_of(config.demonstrations)) is None:
        return config
    copies = (run / f"{_COPY}{suffix}" for suffix in (path.suffix, ".safetensors", ".npz"))
    return with_path(config, next(filter(Path.is_file, copies), path))
