"""Short digests of the code and files behind a config, to tell when a result no longer belongs to them."""

import ast
import hashlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cloudpickle

from erl.demonstrations.sources import files_of
from erl.errors import InputError
from erl.plugins.c_files import read_with_includes
from erl.plugins.user_code import ENGINE, file_of, is_c_file
from erl.policies.policy import policy_file
from erl.runs.code_copies import named_file_digests
from erl.settings.config import Config, settings_with
from erl.settings.keywords import storable_keywords
from erl.settings.specs import parse_spec
from erl.settings.stored import data_file, keyword_values, listed, spec_options
from erl.settings.traits import Trait


def file_digests(config: Config) -> dict[str, str]:
    """For each setting that names the user's files, a digest of what it uses of them."""
    digests = {}
    for setting in settings_with(Trait.CODE):
        targets = listed(getattr(config, setting))
        if code := "".join(_code_behind(target) for target in targets if target):
            digests[setting] = _digest(code.encode())
    if config.init_policy:
        digests["init_policy"] = _digest(_read(policy_file(config.init_policy)))
    if files := files_of(config.demonstrations):
        digests["demonstrations"] = _digest(b"".join(map(_read, files)))
    if data := data_file(config.objective):
        digests["objective"] = _digest(_read(data))
    return digests


def data_digests(config: Config) -> dict[str, str]:
    """By name, for the files that keywords and options name."""
    return named_file_digests([keyword_values(config), spec_options(config)])


def object_digests(config: Config) -> dict[str, str]:
    """For each setting that holds a Python object, a digest that covers its state."""
    settings = [
        name for name in settings_with(Trait.CODE) if any(map(callable, listed(getattr(config, name))))
    ]
    settings += [
        name for name in settings_with(Trait.KEYWORDS) if not storable_keywords(getattr(config, name))[1]
    ]
    digests = {}
    for name in settings:
        try:
            digests[name] = _digest(cloudpickle.dumps(getattr(config, name)))
        except Exception as error:  # an object's own pickling may raise anything
            raise InputError(
                f"The {name} cannot be sent to another process ({error}). Name it as my_file.py:name."
            ) from error
    return digests


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError:
        return b""  # whoever loads the file says what is wrong with it


def _code_behind(target: Any) -> str:
    if isinstance(target, str):
        reference = parse_spec(target).name
        module, _, name = reference.rpartition(":")
        path = file_of(reference)
        if path and is_c_file(reference):
            return _c_code(path)
    else:
        module, name, path = getattr(target, "__module__", ""), getattr(target, "__qualname__", ""), None
    # An object from the main script is pickled with its code, so object_digests covers it. The engine's own
    # code changes with each release, and runs record their release.
    if path is None and module != "__main__" and module.partition(".")[0] not in ENGINE:
        file = getattr(sys.modules.get(module), "__file__", None)
        path = Path(file) if file else None
    return "\n".join(_used_code(path, name.partition(".")[0], set())) if path else ""


def _c_code(path: Path) -> str:
    try:
        return "\n".join(map(_digest, read_with_includes(path).values()))
    except OSError:
        return _digest(b"")  # whoever loads the file says what is wrong with it


def _used_code(path: Path, name: str, visited: set[Path]) -> Iterator[str]:
    """The statements of a file that `name` may depend on, and the whole of the neighbours that they import.

    Comments, layout and unrelated definitions are left out, so that a second operator can join the file
    without outdating the first one's runs.
    """
    if path in visited:
        return
    visited.add(path)
    source = _read(path)
    try:
        statements = [each for each in ast.parse(source).body if not _is_inert(each)]
    except (SyntaxError, ValueError):
        yield _digest(source)
        return
    if any(name in _defines(each) for each in statements):
        needed, kept = {name}, list[ast.stmt]()
        while len(kept) < len(more := [each for each in statements if _matters(each, needed)]):
            kept = more
            needed |= {node.id for each in kept for node in ast.walk(each) if isinstance(node, ast.Name)}
        statements = kept
    for statement in statements:
        yield ast.unparse(statement)
        for module in _imports(statement):
            if (neighbour := path.parent / f"{module.replace('.', '/')}.py").is_file():
                yield from _used_code(neighbour, "", visited)


def _is_inert(statement: ast.stmt) -> bool:
    """A docstring, or the block that runs only when the file is a script."""
    if isinstance(statement, ast.If):
        return ast.unparse(statement.test) == "__name__ == '__main__'" and not statement.orelse
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def _matters(statement: ast.stmt, needed: set[str]) -> bool:
    defined = _defines(statement)
    return not defined or not defined.isdisjoint(needed)


def _defines(statement: ast.stmt) -> set[str]:
    """The names that a plain definition binds; none for a statement that may do more than that."""
    if isinstance(statement, ast.FunctionDef | ast.ClassDef) and not statement.decorator_list:
        return {statement.name}
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return {(alias.asname or alias.name).partition(".")[0] for alias in statement.names} - {"*"}
    if isinstance(statement, ast.Assign) and all(isinstance(each, ast.Name) for each in statement.targets):
        return {ast.unparse(each) for each in statement.targets}
    return set()


def _imports(statement: ast.stmt) -> Iterator[str]:
    for node in ast.walk(statement):
        if isinstance(node, ast.ImportFrom) and node.module:
            yield node.module
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield from (alias.name for alias in node.names)
