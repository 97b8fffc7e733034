"""The task that a saved policy was tested on, made again from its record."""

import contextlib
import inspect
import os
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any

from erl.demonstrations.controllers import with_controller
from erl.envs.recognition import found_environment, require_harmless
from erl.envs.task import Task, open_task
from erl.envs.wrappers import WrapperConfig
from erl.errors import InputError
from erl.hybrid.build.constraints import with_constraints
from erl.plugins.trust import strings_in
from erl.plugins.user_code import file_of, is_c_file, is_placeholder, load_object, reference_to, with_file
from erl.policies.policy import Policy, code_of, recorded_wrappers, wrapper_config_of
from erl.probes.execution import probe_environment
from erl.probes.settings import settings_for
from erl.rollout.jobs import TRAIN
from erl.rollout.step_caps import longest_episode
from erl.settings.config import AUTO, Config
from erl.settings.keywords import has_lost_objects, merged, read_keywords
from erl.settings.secrets import remembered_secrets, revealed, without_secrets
from erl.settings.stored import map_files, with_secrets

TIMEOUT = Config.model_fields["episode_timeout"].default


def task_of(policy: Policy, env: Any = None, env_kwargs: Any = None, wrapper: Any = None) -> Task:
    """With whatever the user names in place of the recorded. Playing it may change the current folder."""
    given = Config(env=env or "", env_kwargs=env_kwargs or {}, wrapper=wrapper or ())
    given, info, code = map_files(with_secrets(given), Path.resolve), policy.info, code_of(policy)
    is_same = env is None or _is_recorded(given.env, info)
    keywords = recorded_keywords(policy, given.env_kwargs) if is_same else given.env_kwargs
    if env is None and is_placeholder(info["env"]):
        raise InputError(
            f"This policy's environment used the Python object {info['env']}. Name it with --env, or env=."
        )
    wrappers = recorded_wrappers(policy) if wrapper is None else given.wrapper
    target = found_environment(info["env"], code) if env is None else given.env
    if isinstance(target, str) and ":" in target and not file_of(target):
        load_object(f"{target.rpartition(':')[0]}:__name__")  # while its folder is the current one
    folder = code.working_folder(keywords) if is_same else Path.cwd()
    wrapper_config = replace(wrapper_config_of(policy), wrappers=wrappers)
    if not is_same or wrapper is not None:
        wrapper_config = replace(wrapper_config, raw_units=True)
    # A cap that was guessed for the tested environment says nothing about another.
    cap = info["max_episode_steps"] if is_same or "longest_episode" not in info else AUTO
    with contextlib.chdir(folder):
        task = open_task(
            target,
            keywords,
            wrapper_config,
            max_episode_steps=cap,
            track_info=tuple(info["track_info"]),
        )
        task = with_constraints(task, info.get("constraint", ()))
        task = _as_played(task, info, is_same and not without_secrets(given.env_kwargs) and wrapper is None)
    return task if folder == Path.cwd() else replace(task, source=replace(task.source, working_folder=folder))


def controller_task(controller: Any, env: Any, env_kwargs: Any, wrapper: Any) -> Task:
    """The task as a run with these settings would open it, played by the user's controller."""
    if env is None:
        raise InputError("A controller records no environment. Name one with --env, or env=.")
    given = Config(env=env, env_kwargs=env_kwargs or {}, wrapper=wrapper or (), demonstrations=controller)
    given = map_files(with_secrets(given), Path.resolve)
    wrapper_config = WrapperConfig(given.wrapper, action_mask=AUTO, raw_units=True)
    task = with_controller(open_task(given.env, given.env_kwargs, wrapper_config), given.demonstrations)
    return _as_played(task, {}, is_the_tested_one=False)


def recorded_keywords(policy: Policy, given: dict[str, Any]) -> dict[str, Any]:
    """The environment's keywords, with their secrets, under those that the user has `given`."""
    code, recorded = code_of(policy), read_keywords(policy.info["env_kwargs"])
    if without_secrets(given):
        recorded = {name: value for name, value in recorded.items() if name not in given}
    lost = [name for name, value in recorded.items() if has_lost_objects({name: value})]
    if lost and is_placeholder(policy.info["env"]):
        raise InputError(
            f"This policy's environment got a Python object as {lost[0]}, which no file can hold. Give the "
            "environment and that keyword again, with env= and env_kwargs=."
        )
    code.check_keywords(recorded)
    for text in () if code.is_trusted else strings_in(recorded):
        require_harmless(text)
    if code.working_folder(recorded) != Path.cwd():
        given = {name: _from_here(value) for name, value in given.items()}
    return dict(revealed("env_kwargs", merged(recorded, given), remembered_secrets(code.run, for_tests=True)))


def _from_here(value: Any) -> Any:
    """A path that the user has just typed is relative to the current folder, and not to the run's."""
    if isinstance(value, str) and (file := file_of(value)):
        return with_file(value, file.resolve())
    is_path = isinstance(value, Path) or (isinstance(value, str) and (os.path.isfile(value) or "/" in value))
    return type(value)(os.path.abspath(value)) if is_path and os.path.exists(value) else value


def _is_recorded(env: Any, info: dict[str, Any]) -> bool:
    """Whether it is the environment that the policy was tested on, which may have moved."""
    if _short_name(reference_to(env)) != _short_name(info["env"]):
        return False
    if callable(env) and is_placeholder(reference_to(env)):  # two lambdas have the same name
        try:
            inspect.signature(env).bind_partial(**info["env_kwargs"])
        except (TypeError, ValueError):
            return False
    return True


def _short_name(reference: str) -> str:
    if is_c_file(reference):
        return PureWindowsPath(reference).name  # the run may come from another system
    return reference.strip("<>").rpartition(":")[2].rpartition(".")[2].strip("<>")


def _as_played(task: Task, info: dict[str, Any], is_the_tested_one: bool) -> Task:
    """Another environment, or one of which the policy has no findings, is examined."""
    task = replace(task, longest_episode=info.get("longest_episode", 0))
    if is_the_tested_one and "play" in info:
        return replace(task, play=info["play"], reusable=task.reusable or info.get("reuse_envs", False))
    findings = {} if task.is_standard else {TRAIN: probe_environment(task, TIMEOUT)}
    settings = settings_for(findings, {TRAIN: task})
    if task.cap_is_guessed and not is_the_tested_one:
        longest = longest_episode(settings.get("frame_cost", 0.0))
        task = replace(task, step_cap=settings.get("endless_cap", task.step_cap), longest_episode=longest)
    return replace(task, play=settings["play"])
