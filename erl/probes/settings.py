"""Turning the probes' findings into settings, which the run then stores."""

import contextlib
import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from erl.envs.play_modes import PERSISTENT_MODES, most_cautious
from erl.envs.prices import CHEAPEST_STEP
from erl.envs.task import DEFAULT_STEP_CAP, SLOW_FRAME_COST, Task
from erl.errors import InputError, RunError
from erl.masking import is_secret
from erl.probes.execution import probe_environment, probe_with_policy
from erl.probes.findings import SHORT_EPISODE_STEPS, Findings
from erl.probes.frame_cost import time_standard_task
from erl.probes.traces import Tracer
from erl.rollout.jobs import TRAIN, Runner
from erl.settings.config import AUTO, Config
from populations.networks.acting import Actor

ProbeFunction = Callable[[Task, float], Findings]

_EVALUATION_SHARE, _TEST_STEPS = 0.18, 1000
_RECHECK_SHARE, _RECHECK_MILLISECONDS = 0.01, 64
_SLOW_SETTINGS = ("frame_cost", "evaluation_share", "test_episodes")
_REUSE_NOTE = "%s is slow to make, and a used instance behaves like a new one, so the run uses --reuse-envs."
_RECHECK_NOTE = "A trained policy revealed what random actions did not: %s"
_RAW_NOTE = (
    "%s is played without its running normalisers and any clipping after them, since the engine normalises "
    "by itself. Scores are in the task's own unit. Give the policy raw observations, or play in "
    "policy.wrap(env)."
)
_SLOW_NOTE = "%s is slow (%s ms a step), so the run uses %s. The probes took %d steps."
_log = logging.getLogger("erl")


def probe_and_log(task: Task, timeout: float) -> Findings:
    found = probe_environment(task, timeout)
    if task.play_is_given:
        return found
    level = logging.WARNING if found.limitations() or found.unfinished else logging.INFO
    options = "".join(
        f",{key}={value!r:.20}"
        for key, value in task.source.kwargs.items()
        if isinstance(value, int | float | str) and not is_secret(key, value)
    )
    _log.log(level, "%s", found.describe(task.source.name + options))
    return found


def probed_settings(config: Config, tasks: Mapping[str, Task], probe: ProbeFunction) -> dict[str, Any]:
    """Values for settings that the user left open. Given --play and --frame-cost, the probes decide none."""
    train = tasks[TRAIN]
    if train.source.wrapper_config.raw_units:
        _log.warning(_RAW_NOTE, train.source.name)
    is_given = config.play != AUTO
    unknown = {
        name: replace(task, play=config.play, play_is_given=True) if is_given else task
        for name, task in tasks.items()
        if not task.is_standard
    }
    if is_given and "frame_cost" in config.model_fields_set:
        unknown = {}
    for name, task in tasks.items():
        if (config.track_info or config.constraint) and name not in unknown:
            probe(
                replace(task, play_is_given=True), config.episode_timeout
            )  # refuses tracked entries that are not numbers
    findings = {name: probe(task, config.episode_timeout) for name, task in unknown.items()}
    for name, found in findings.items():
        if found.unfinished and not found.step_ms and config.workers == 0 and not config.ray:
            raise RunError(
                f"The environment {tasks[name].source.name} cannot be played: {found.unfinished}. If that is "
                "rare, leave out --workers 0, since a worker that fails is replaced."
            )
    if TRAIN in findings and findings[TRAIN].unused_mask and config.action_mask == AUTO:
        remedy = "train without --init-policy" if config.init_policy else "give it with every reset and step"
        raise InputError(
            f"{train.source.name} offers the action mask {findings[TRAIN].unused_mask}, which this run "
            f"cannot obey. To use it, {remedy}. To ignore it, add --action-mask none."
        )
    measured = dict(findings)
    if train.is_standard and "frame_cost" not in config.model_fields_set:
        measured[TRAIN] = time_standard_task(replace(train, play=config.play, play_is_given=is_given))
    settings = settings_for(measured, tasks)
    if "frame_cost" in config.model_fields_set and config.frame_cost < SLOW_FRAME_COST:
        settings = {name: value for name, value in settings.items() if name not in _SLOW_SETTINGS}
    is_slow = "frame_cost" in settings
    settings["frame_cost"] = measured.get(TRAIN, Findings()).frame_cost or config.frame_cost
    has_play_modes = any(not tasks[name].lanes for name in findings)
    if has_play_modes and not is_given and settings["play"] not in PERSISTENT_MODES:
        settings["recheck_play"] = True
    if config.init_policy or not config.normalize_observations:
        settings.pop("observation_offsets", None)
    settings = {
        name: value
        for name, value in settings.items()
        if name not in config.model_fields_set or getattr(config, name) == AUTO
    }
    if "reuse_envs" in settings and not all(found.is_known_reusable for found in findings.values()):
        _log.info(_REUSE_NOTE, train.source.name)
    flags = [f"--{name.replace('_', '-')} {settings[name]:g}" for name in _SLOW_SETTINGS if name in settings]
    if is_slow and flags:
        steps = sum(found.steps for found in measured.values())
        _log.warning(_SLOW_NOTE, train.source.name, f"{measured[TRAIN].step_ms:,.1f}", " ".join(flags), steps)
    return settings


def tracer_for_recheck(task: Task, actor: Actor, frames: int, frame_cost: float) -> Tracer:
    """It may take a small share of the `frames` so far, or what costs next to nothing."""
    tracer = Tracer(task, actor, step_price=max(frame_cost, CHEAPEST_STEP))
    tracer.allowed_steps = max(int(_RECHECK_SHARE * frames), tracer.steps_within(_RECHECK_MILLISECONDS))
    return tracer


def recheck_play_mode(tracer: Tracer, name: str, runner: Runner, timeout: float) -> str:
    """The play mode that the task needs, judged with a trained policy.

    Some environments change only after a success, as when a win opens the next level.
    """
    task = tracer.task
    with contextlib.suppress(RunError):  # training reports a failure, if it persists
        found = probe_with_policy(tracer, name, runner, timeout)
        if not found.unfinished and most_cautious([found.play, task.play]) != task.play:
            _log.warning(_RECHECK_NOTE, found.describe(task.source.name))
            return found.play
    return task.play


def settings_for(findings: Mapping[str, Findings], tasks: Mapping[str, Task]) -> dict[str, Any]:
    """The settings that differ from the defaults. All tasks get the most cautious mode that any needs."""
    settings: dict[str, Any] = {"play": most_cautious(found.play for found in findings.values())}
    lengths = [
        _cap_for_whole_episodes(task, findings.get(name))
        for name, task in tasks.items()
        if task.cap_is_guessed
    ]
    if max(lengths, default=0) > DEFAULT_STEP_CAP:
        settings["endless_cap"] = max(lengths)
    if TRAIN in tasks and (limit := _short_time_limit(tasks[TRAIN], findings.get(TRAIN, Findings()))):
        settings["short_time_limit"] = limit
    if TRAIN in findings and findings[TRAIN].offsets:
        settings["observation_offsets"] = [f"{entry}={value!r}" for entry, value in findings[TRAIN].offsets]
    unknown = [name for name, task in tasks.items() if not task.reusable]
    if unknown and all(name in findings and _is_worth_reusing(findings[name]) for name in unknown):
        settings["reuse_envs"] = True
    if TRAIN in findings and findings[TRAIN].frame_cost >= SLOW_FRAME_COST:
        settings["frame_cost"] = findings[TRAIN].frame_cost
        cap = findings[TRAIN].truncates_at or (
            settings.get("endless_cap", DEFAULT_STEP_CAP)
            if tasks[TRAIN].cap_is_guessed
            else tasks[TRAIN].step_cap
        )
        settings |= {
            "evaluation_share": _EVALUATION_SHARE,
            "test_episodes": min(max(_TEST_STEPS // cap, 2), 10),
        }
    return settings


def _short_time_limit(task: Task, found: Findings) -> int:
    """No probe plays whole episodes of Gymnasium's own tasks or of a vector environment."""
    is_declared = (task.is_standard or task.lanes) and not task.cap_is_guessed
    return task.step_cap if is_declared and task.step_cap < SHORT_EPISODE_STEPS else found.short_time_limit


def _is_worth_reusing(found: Findings) -> bool:
    return found.is_known_reusable or (found.seems_reusable and found.is_slow_to_make)


def _cap_for_whole_episodes(task: Task, found: Findings | None) -> int:
    """Twice the longest episode that the probes saw or expect, because a better policy may last longer."""
    if task.known_step_limit:
        return task.known_step_limit
    return 2 * found.longest_episode if found and found.longest_episode >= DEFAULT_STEP_CAP // 2 else 0
