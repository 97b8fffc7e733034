"""Looking up Gymnasium ids, and saying what to do when that or making an environment fails."""

import re
import traceback
from pathlib import Path

import gymnasium
from gymnasium.envs import registration
from gymnasium.envs.registration import EnvSpec, find_highest_version, get_env_id, parse_env_id

from erl.errors import InputError, suggestion
from erl.extras import install_advice
from erl.plugins.user_code import file_of, import_module, is_c_file, load_object

_EXTRAS = {"mujoco": "mujoco", "box2d": "box2d", "ale_py": "atari", "pygame": "video"}
_ATARI_RAM = re.compile(r"(?:ALE/)?(\w+)-ram(?:Deterministic|NoFrameskip)?-v\d")
_PETTINGZOO_NAME = re.compile(r"[a-z_./]+_v\d+")


def look_up(target: str) -> EnvSpec | None:
    """The spec of an id, or None if `target` names a class or a factory."""
    if is_c_file(target):
        from erl.envs.native.env import spec_of_file

        return spec_of_file(Path(target).expanduser())
    module, _, name = target.rpartition(":")
    if file_of(target) is not None:
        if name.isidentifier():
            return None
        load_object(f"{module}:__name__")  # the file registers the id
    elif module and not module.endswith(".c"):
        if hasattr(import_module(module), name):
            return None
    elif name.startswith("ALE/") and not _ATARI_RAM.fullmatch(name):
        import_module("ale_py")
    if name not in gymnasium.registry or module.endswith(".c"):
        raise InputError(_unknown(module, name))
    return gymnasium.spec(name)


def _unknown(module: str, name: str) -> str:
    if ram := _ATARI_RAM.fullmatch(name):
        return (
            f"""The id {name} is retired. Use --env ALE/{ram[1]}-v5 --env-kwargs '{{"obs_type": "ram"}}'."""
        )
    if module.endswith(".c"):
        return f"A C file defines one environment, so it takes no name after it. Give {module}."
    if name.lower().endswith((".c", ".h", ".cc", ".cpp")):
        return f"Cannot play {name}. Write the environment in C, not C++, and end its name in lower-case .c."
    if name.endswith(".py"):
        return f"{name} is a file. Add the class or factory in it, as in {name}:MyEnv."
    if newest := _newest_version(name):
        return f"The id {name} is retired or unknown. Use {newest}."
    if _PETTINGZOO_NAME.fullmatch(name):
        return (
            f"There is no environment {name!r}. One of PettingZoo's is named by its module and its factory, "
            "as in mpe2.simple_spread_v4:parallel_env."
        )
    hint = suggestion(name, gymnasium.registry, cutoff=0.8)
    if module:
        return (
            f"Importing {module} gave neither an id nor a class called {name!r}.{hint} If the package has a "
            "function that registers its ids, call that in a file of your own, and give my_file.py:"
            + name
            + "."
        )
    return (
        f"There is no environment {name!r}.{hint} For an id from another package, give package:{name}; "
        "for your own class, my_env.py:MyEnv."
    )


def _newest_version(env_id: str) -> str | None:
    try:
        namespace, name, _ = parse_env_id(env_id)
    except gymnasium.error.Error:
        return None
    version = find_highest_version(namespace, name)
    return None if version is None else get_env_id(namespace, name, version)


def failure_to_make(name: str, error: BaseException, has_keywords: bool) -> InputError:
    if isinstance(error, ImportError | gymnasium.error.DependencyNotInstalled):
        return InputError(f"Cannot make {name}: {_import_remedy(name, error)}")
    frame = traceback.extract_tb(error.__traceback__)[-1]
    file = Path(frame.filename)
    # A call with a wrong keyword fails in the caller, whose line would tell the user nothing.
    is_callers = file.is_relative_to(Path(__file__).parent) or file == Path(registration.__file__)
    place = "" if is_callers else f" in {file.name}, line {frame.lineno},"
    cause = f"{error}".rstrip(".") or frame.line
    remedy = (
        "Check --env-kwargs." if has_keywords else "Fix it there, or pass what it needs with --env-kwargs."
    )
    return InputError(f"Making {name} failed{place} with {type(error).__name__}: {cause}. {remedy}")


def _import_remedy(name: str, error: Exception) -> str:
    newest = _newest_version(name)
    if newest not in (None, name):
        return f"this version does not run here. Use {newest}."
    for package, extra in _EXTRAS.items():
        if package in str(error).lower():
            return f"{package} is not installed. {install_advice(extra)}"
    return f"{error}. Install what it needs."
