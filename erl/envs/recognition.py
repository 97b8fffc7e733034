"""Checks that a name from an untrusted file is clearly an environment or a wrapper before it is called."""

import inspect
import types
from typing import Any

import gymnasium

from erl.envs.teams import is_pettingzoo
from erl.errors import InputError
from erl.plugins.trust import StoredCode
from erl.plugins.user_code import (
    ENGINE,
    file_of,
    import_module,
    is_c_file,
    is_foreign,
    load_object,
    naming_imports,
)

_DEPTH = 3


def found_environment(reference: str, code: StoredCode) -> str:
    """A stored name of an environment or a wrapper, resolved to code that may be run."""
    found = code.find(reference)
    with naming_imports([found]):
        if not code.is_trusted:
            require_environment_or_wrapper(found, is_runs_own=code.has_copy(reference))
    return found


def require_environment_or_wrapper(reference: str, is_runs_own: bool = False) -> None:
    """`is_runs_own` says that the run has a copy of the file. Any function defined there will do."""
    source, _, name = reference.rpartition(":")
    if is_c_file(reference):
        return  # it can only define an environment, and finding it has checked that it is trusted
    if not source:
        return  # an id, which only Gymnasium's registry can give a meaning
    refusal = InputError(
        f"The stored file names {reference!r}, which is not plainly an environment or a wrapper, so it is "
        "not called. If you trust it, add --trust (in Python, trust=True)."
    )
    file = file_of(reference)
    if is_foreign(reference, is_runs_own):
        raise refusal
    is_id = not name.replace(".", "_").isidentifier() if file else not hasattr(_imported(source), name)
    if is_id:
        return
    found = load_object(reference)
    if is_runs_own and inspect.isfunction(found) and found.__module__ == load_object(f"{file}:__name__"):
        return
    is_library_function = inspect.isfunction(found) and found.__module__.partition(".")[0] in (
        "gymnasium",
        *ENGINE,
    )
    if is_library_function or not _makes_environments(found, _DEPTH):
        raise refusal


def require_harmless(keyword: str) -> None:
    """An environment may call what a keyword names, so a recorded one may not name Python's own library."""
    source, _, name = keyword.rpartition(":")
    if name.isidentifier() and source != "__main__" and is_foreign(keyword):
        raise InputError(
            f"The stored file has the keyword {keyword!r}, which names a library's code. If you trust it, "
            "add --trust (in Python, trust=True)."
        )


def _imported(module: str) -> Any:
    load_object(f"{module}:__name__")  # for its message, if that fails
    return import_module(module)


def _makes_environments(found: Any, depth: int) -> bool:
    """An Env, VectorEnv or wrapper class, or a function whose code leads to one, or to Gymnasium."""
    if any(found is each for each in (gymnasium, gymnasium.make, gymnasium.make_vec, gymnasium.wrappers)):
        return True
    if type(found).__module__ == "supersuit.utils.wrapper_chooser":  # the kind of its PettingZoo wrappers
        return True
    found = inspect.unwrap(getattr(found, "func", found)) if callable(found) else found
    if isinstance(found, type):
        return issubclass(found, gymnasium.Env | gymnasium.vector.VectorEnv) or is_pettingzoo(found)
    if not depth or not isinstance(found, types.FunctionType):
        return False
    names = found.__code__.co_names
    used = [found.__annotations__.get("return"), *(found.__globals__.get(name) for name in names)]
    used += [vars(each).get(name) for each in used if isinstance(each, types.ModuleType) for name in names]
    imports_gymnasium = any(name.partition(".")[0] == "gymnasium" for name in names)
    return imports_gymnasium or any(_makes_environments(each, depth - 1) for each in used)
