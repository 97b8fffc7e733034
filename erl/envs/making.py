"""From what the user typed to environment instances."""

import contextlib
import copy
import importlib.util
import os
import re
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator

from erl.envs.ids import failure_to_make, look_up
from erl.envs.teams import is_pettingzoo
from erl.envs.wrappers import Env, WrapperConfig, layers
from erl.errors import InputError
from erl.masking import masked
from erl.plugins.user_code import file_of, load_object, located
from erl.settings.specs import with_switches

if TYPE_CHECKING:
    from erl.envs.vector.simulator import VectorTraits

_MUJOCO_LOG = Path("MUJOCO_LOG.TXT")


@dataclass(frozen=True)
class EnvSource:
    """All that any process needs to make an instance.

    `registered` is the Gymnasium spec behind an id. It is included because a worker has not run
    the script that registered it. `modules` names the user's files as they were first read, so that an
    edit does not reach a run that is under way. `working_folder` is where an environment that changes the
    current folder must start from.
    """

    target: str | Callable[..., Any]
    kwargs: dict[str, Any] = field(default_factory=dict)
    wrapper_config: WrapperConfig = field(default_factory=WrapperConfig)
    registered: EnvSpec | None = None
    modules: dict[Path, str] = field(default_factory=dict)
    working_folder: Path | None = None
    uses_mujoco: bool = False
    vector: "VectorTraits | None" = None

    @property
    def name(self) -> str:
        return getattr(self.target, "__name__", None) or masked(
            str(self.target)
        )  # a partial shows its keywords

    @property
    def identity(self) -> str:
        """Tells it from other environments. It is the same in any process, and holds no secret."""
        code = getattr(self.target, "__code__", None)  # all lambdas have the same name
        place = f"{code.co_filename} {code.co_firstlineno}" if code else ""
        return re.sub(r"0x\w+", "", masked(repr((self.name, place, self.kwargs, self.wrapper_config))))

    def construct(self, **more: Any) -> Any:
        """What the id, the class or the factory gives, unchecked and without the run's wrappers."""
        kwargs = {name: _own_copy(value) for name, value in self.kwargs.items()}
        kwargs |= (self.vector.keywords if self.vector else {}) | more
        if self.working_folder:
            os.chdir(located(self.working_folder))
        if self.uses_mujoco or "mujoco" in sys.modules:
            _redirect_mujoco_warnings()
        if self.registered is None:
            if hasattr(maker := self.load(self.target), "parallel_env") and not callable(maker):
                raise InputError(f"{self.name} is a module. Name its factory: {maker.__name__}:parallel_env.")
            if not callable(maker):
                raise InputError(
                    f"{self.name} is an instance of {type(maker).__name__}. Episodes play side by side, "
                    "so give a class or a function that makes a new environment."
                )
            return maker(**kwargs)
        if "num_envs" in kwargs or self.registered.entry_point is None:
            from erl.envs.vector.making import make_registered

            return make_registered(self.registered, self._maker(), kwargs)
        return gymnasium.make(self.registered, disable_env_checker=True, **kwargs)

    def make(self, **more: Any) -> Env:
        """An instance inside the run's wrappers. Of a vector environment, it is the first lane."""
        env = self.construct(**more)
        if isinstance(env, gymnasium.vector.VectorEnv):
            from erl.envs.vector.first_lane import first_lane

            return first_lane(self, env, more)
        if is_pettingzoo(type(env)):
            from erl.envs.teams.making import with_wrappers
            from erl.envs.teams.team import Team

            return Team(with_wrappers(self.name, env, self.wrapper_config, self.load))
        if hasattr(env, "step_async"):
            env.close()
            raise InputError(
                f"{self.name} made a {type(env).__name__}, which is a vector of environments but not a "
                "gymnasium.vector.VectorEnv. Give one of those, or the id or the function that makes a "
                "single environment."
            )
        if not isinstance(env, gymnasium.Env):
            raise InputError(f"{self.name} made a {type(env).__name__}. It must make a gymnasium.Env.")
        if not all(hasattr(env, name) for name in ("observation_space", "action_space")):
            raise InputError(f"{self.name} must set observation_space and action_space when it is made.")
        return self.wrapper_config.applied(env, self.load)

    def _maker(self) -> Any:
        """The class or function that gets the keywords."""
        if self.registered is None:
            return self.load(self.target)
        entry_point = self.registered.entry_point or self.registered.vector_entry_point
        return load_env_creator(entry_point) if isinstance(entry_point, str) else entry_point

    def is_native(self, env: Env) -> bool:
        """Whether `env`, which this source made, is written in C and has no wrapper that needs Python."""
        is_played_as_made = getattr(self._maker(), "is_played_as_made", None) if self.registered else None
        return bool(is_played_as_made and is_played_as_made(env))

    def load(self, target: Any) -> Any:
        if not isinstance(target, str):
            return target
        if (file := file_of(target)) and (module := sys.modules.get(self.modules.get(file, ""))):
            return reduce(getattr, target.rpartition(":")[2].split("."), module)
        return load_object(target)

    def resolve_and_make(self) -> tuple["EnvSource", Env]:
        """This source with its id and switches resolved, and a first instance. Failures are InputErrors."""
        start, had_log = Path.cwd(), _MUJOCO_LOG.exists()
        try:
            registered = look_up(self.target) if isinstance(self.target, str) else None
            is_mujoco = bool(registered and "mujoco" in str(registered.entry_point))
            source = replace(self, registered=registered, uses_mujoco=is_mujoco)
            source = replace(
                source, kwargs=with_switches(f"environment {self.name}", source._maker(), self.kwargs)
            )
            env = source.make()
        except InputError:
            raise
        except (Exception, SystemExit) as error:
            raise failure_to_make(self.name, error, bool(self.kwargs)) from error
        finally:
            moved = Path.cwd() != start
            os.chdir(start)
        if not is_mujoco and (is_mujoco := any("mujoco" in type(each).__module__ for each in layers(env))):
            # MuJoCo was imported by the environment, too late to redirect its first warning.
            with contextlib.suppress(OSError):
                if not had_log:
                    _MUJOCO_LOG.unlink()
        files = [
            file_of(each) for each in (self.target, *self.wrapper_config.names()) if isinstance(each, str)
        ]
        modules = {file: load_object(f"{file}:__name__") for file in files if file and file.suffix == ".py"}
        return replace(
            source, modules=modules, working_folder=start if moved else None, uses_mujoco=is_mujoco
        ), env


def open_files() -> int:
    """How many files, sockets and locks this process has open. 0 if the system does not say."""
    return len(os.listdir("/dev/fd")) if os.path.isdir("/dev/fd") else 0


def _own_copy(value: Any) -> Any:
    """Instances must not see each other's edits. What cannot be copied, such as a connection, is shared."""
    try:
        return copy.deepcopy(value)
    except Exception:  # an object's own copying may raise anything
        return value


def _redirect_mujoco_warnings() -> None:
    """Send MuJoCo's warnings through Python's, instead of to MUJOCO_LOG.TXT in the current folder."""
    if "mujoco" in sys.modules or importlib.util.find_spec("mujoco"):
        import mujoco

        if mujoco.get_mju_user_warning() is None:
            mujoco.set_mju_user_warning(_mujoco_warning)


def _mujoco_warning(text: str) -> None:
    if "deprecated" not in text:
        warnings.warn(f"MuJoCo: {text}", RuntimeWarning, stacklevel=1)
