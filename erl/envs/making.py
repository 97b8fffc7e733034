"""From what the user typed to environment instances."""

import copy
import importlib.util
import numbers
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec, find_highest_version, get_env_id, parse_env_id

from erl.envs.results import step_parts
from erl.errors import InputError, suggestion
from erl.user_code import file_of, import_module, load_object

Env = gymnasium.Env[Any, Any]

# Gymnasium's own families in which a seeded reset erases all history. In Box2D it does not.
_FORGETFUL = tuple(f"gymnasium.envs.{family}." for family in ("classic_control", "mujoco", "toy_text"))
_EXTRAS = {"mujoco": "mujoco", "box2d": "box2d", "ale_py": "atari", "pygame": "video"}


@dataclass(frozen=True)
class EnvSource:
    """A recipe that any process can follow.

    `registered` is the Gymnasium spec behind an id. It travels along because a worker has not run
    the script that registered it. `module` is the user's file as it was first read, so that an edit
    does not reach a run that is under way.
    """

    target: str | Callable[..., Any]
    kwargs: dict[str, Any] = field(default_factory=dict)
    frame_skip: int = 1
    registered: EnvSpec | None = None
    module: str = ""

    @property
    def name(self) -> str:
        return getattr(self.target, "__name__", str(self.target))

    def make(self, **more: Any) -> Env:
        kwargs = copy.deepcopy(self.kwargs) | more
        _redirect_mujoco_warnings(self.registered)
        if self.registered is not None:
            env = gymnasium.make(self.registered, disable_env_checker=True, **kwargs)
        else:
            if not callable(maker := self._maker()):
                raise InputError(
                    f"{self.name} is an instance of {type(maker).__name__}. Episodes play side by side, "
                    "so give a class or a function that makes a new environment."
                )
            env = maker(**kwargs)
        if not isinstance(env, gymnasium.Env):
            raise InputError(f"{self.name} made a {type(env).__name__}. It must make a gymnasium.Env.")
        return env if self.frame_skip == 1 else FrameSkip(env, self.frame_skip)

    def _maker(self) -> Any:
        if not isinstance(self.target, str):
            return self.target
        if self.module in sys.modules:
            return reduce(getattr, self.target.rpartition(":")[2].split("."), sys.modules[self.module])
        return load_object(self.target)

    def probe(self) -> tuple["EnvSource", Env]:
        """This source with its id looked up, and a first instance. Any failure is the user's to mend."""
        try:
            source = replace(self, registered=_look_up(self.target)) if isinstance(self.target, str) else self
            env = source.make()
            if isinstance(self.target, str) and (file := file_of(self.target)):
                source = replace(source, module=load_object(f"{file}:__name__"))
            return source, env
        except InputError:
            raise
        except (ImportError, gymnasium.error.DependencyNotInstalled) as error:
            raise InputError(f"Cannot make {self.name}: {_import_remedy(self.name, error)}") from error
        except Exception as error:
            remedy = "Check --env-kwargs." if self.kwargs else "Check that it can be made without arguments."
            raise InputError(
                f"Making {self.name} failed with {type(error).__name__}: {error}. {remedy}"
            ) from error


def _look_up(target: str) -> EnvSpec | None:
    """The spec of an id, or None if `target` names a class or a factory."""
    if file_of(target) is not None:
        if target.rpartition(":")[2].isidentifier():
            return None
        load_object(target.rpartition(":")[0] + ":__name__")  # the file registers the id
    module, _, name = target.rpartition(":")
    if module and file_of(target) is None:
        imported = import_module(module)
        if hasattr(imported, name):
            return None
    elif name.startswith("ALE/") or "-ram" in name:
        import_module("ale_py")
    if name in gymnasium.registry:
        return gymnasium.spec(name)
    if "-ram" in name:
        game = name.removeprefix("ALE/").partition("-ram")[0]
        raise InputError(
            f"""The id {name} is retired. Use --env ALE/{game}-v5 --env-kwargs '{{"obs_type": "ram"}}'."""
        )
    if target.endswith(".py"):
        raise InputError(f"{target} is a file. Add the class or factory in it, as in {target}:MyEnv.")
    if newest := _newest_version(name):
        raise InputError(f"The id {name} is retired or unknown. Use {newest}.")
    hint = suggestion(name, gymnasium.registry) or " Give a Gymnasium id, module:Id-v0 or my_env.py:MyEnv."
    raise InputError(f"There is no environment {name!r}.{hint}")


def _newest_version(env_id: str) -> str | None:
    try:
        namespace, name, _ = parse_env_id(env_id)
    except gymnasium.error.Error:
        return None
    version = find_highest_version(namespace, name)
    return None if version is None else get_env_id(namespace, name, version)


def _import_remedy(name: str, error: Exception) -> str:
    newest = _newest_version(name)
    if newest not in (None, name):
        return f"this version does not run here. Use {newest}."
    for package, extra in _EXTRAS.items():
        if package in str(error).lower():
            return f"{package} is not installed. In the project's folder, run: pip install '.[{extra}]'"
    return f"{error}. Install what it needs."


def _redirect_mujoco_warnings(spec: EnvSpec | None) -> None:
    """Send MuJoCo's warnings through Python's, instead of to MUJOCO_LOG.TXT in the current folder."""
    if spec is not None and "mujoco" in str(spec.entry_point) and importlib.util.find_spec("mujoco"):
        import mujoco

        if mujoco.get_mju_user_warning() is None:
            mujoco.set_mju_user_warning(_mujoco_warning)


def _mujoco_warning(text: str) -> None:
    if "deprecated" not in text:
        warnings.warn(f"MuJoCo: {text}", RuntimeWarning, stacklevel=1)


def forgets_on_reset(env: Env) -> bool:
    """Whether a used instance is known to play a seeded episode exactly as a new one does."""
    while isinstance(env, gymnasium.wrappers.TimeLimit | gymnasium.wrappers.OrderEnforcing | FrameSkip):
        env = env.env
    return not isinstance(env, gymnasium.Wrapper) and (
        type(env).__module__.startswith(_FORGETFUL) or bool(env.metadata.get("reusable"))
    )


def own_step_limit(env: Env) -> int | None:
    """The environment's time limit, in its own steps."""
    while isinstance(env, gymnasium.Wrapper):
        if isinstance(env, gymnasium.wrappers.TimeLimit):
            return int(env._max_episode_steps)
        env = env.env
    return None


class FrameSkip(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Repeats each action. Rewards and numeric info entries are summed over the repeats."""

    def __init__(self, env: Env, repeats: int) -> None:
        super().__init__(env)
        self._repeats = repeats

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        total, sums = 0.0, dict[str, Any]()
        for _ in range(self._repeats):
            observation, reward, terminated, truncated, info = step_parts(self.env.step(copy.copy(action)))
            total += reward
            for key, value in info.items():
                entry = value.item() if isinstance(value, np.ndarray) and value.size == 1 else value
                sums[key] = sums.get(key, 0) + entry if isinstance(entry, numbers.Real | np.bool_) else entry
            if terminated or truncated:
                break
        return observation, total, terminated, truncated, sums
