"""The report of `erl check`."""

import contextlib
import gc
import json
import re
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium.utils.env_checker import check_env

from erl.envs import generators
from erl.envs.play_modes import PERSISTENT_MODES
from erl.envs.task import Task
from erl.errors import counted, shell_word
from erl.probes.copying import copying_problem
from erl.probes.execution import probe_environment
from erl.probes.findings import Findings
from erl.probes.settings import settings_for
from erl.probes.worker_consistency import random_actor
from erl.rollout.jobs import TRAIN, Episode, Job, by_agent
from erl.rollout.runners import single_process_runner
from erl.settings.config import Config
from erl.settings.secrets import hidden

_EPISODES, _SECONDS = 20, 3.0
_ANSWERS = {True: "yes", False: "no", None: "not examined"}
_KINDS = {"box": "standardised", "one_hot": "one-hot", "binary": "0 or 1"}
# Gymnasium's advice on bounds, which the engine's own scaling makes needless.
_NEEDLESS_REMARK = re.compile(r"observation space m..imum value is -?infinity|symmetric and normalized space")


def check_report(
    task: Task, config: Config, given: dict[str, Any], describe_price: Callable[[float], str]
) -> Iterator[tuple[str, str]]:
    """Yields (label, text) for each line. `given` has the flags that the user typed."""
    yield from _spaces(task)
    found = probe_environment(task, config.episode_timeout)
    settings = settings_for({} if task.is_standard else {TRAIN: found}, {TRAIN: task})
    if task.lanes:
        yield "Lanes", found.describe("It")
    else:
        yield from _findings(
            task, replace(Findings(), repeats=True, shares_state=False) if task.is_standard else found
        )
    unit = "step of one lane" if task.lanes else "step"
    yield "Cost", f"{found.step_ms:.4g} ms a {unit}, {found.make.own:.4g} ms to make an instance"
    if found.step_ms:
        yield "Price", f"{describe_price(found.frame_cost)}. The probes took {found.steps:,} steps"
        yield from _episodes(task.with_settings(config.replace(**settings)), found, config.episode_timeout)
    if found.step_ms and not (task.lanes or task.agents):
        if (
            task.actions.head.choices
            and task.actions.head.size == 1
            and found.play == "together"
            and "frame_cost" not in settings
        ):
            yield (
                "Copies",
                copying_problem(task)
                or "The environment can be copied, so tree search (--learners exit) will work.",
            )
        yield from _gymnasium_checker(task)
    if settings["play"] not in PERSISTENT_MODES:
        del settings["play"]  # with --play auto, the run probes again with its trained policies
        settings.pop("short_time_limit", None)  # as a flag, it would outlast a change to the episodes
    frames = "20k" if "frame_cost" in settings else "100k"
    yield (
        "Command",
        " ".join(["erl", *_flags(_without_secrets(given, config) | settings), "--frames", frames]),
    )


def _spaces(task: Task) -> Iterator[tuple[str, str]]:
    codec, head = task.observations, task.actions.head
    if task.agents:
        yield "Agents", f"{task.agents:,}, played by one policy. A return is the sum of all their rewards"
    yield "Observation", "1 entry" if codec.size == 1 else f"{codec.size:,} entries"
    for leaf, columns in zip(codec.leaves, codec.slices, strict=True):
        name = ".".join(map(str, leaf["path"])) or "all"
        kind = (
            "the action mask"
            if "mask" in leaf
            else "a picture"
            if "picture" in leaf
            else _KINDS[leaf["kind"]]
        )
        inputs = counted(columns.stop - columns.start, "input")
        yield "", f"{name}: shape {tuple(leaf['shape'])}, {inputs}, {kind}"
    if head.discrete:
        yield "Action", f"{head.size} of {' or '.join(map(str, sorted(set(head.choices))))} choices"
    else:
        yield (
            "Action",
            f"{head.size} in [-1, 1], scaled to [{task.actions.low.min():g}, {task.actions.high.max():g}]",
        )


def _findings(task: Task, found: Findings) -> Iterator[tuple[str, str]]:
    yield (
        "Seeded reset",
        f"repeats: {_ANSWERS[found.repeats]}; carries history: {_ANSWERS[found.has_history]}",
    )
    yield "Generators", f"draws from or seeds others than its own: {_ANSWERS[found.uses_other_generators]}"
    second = f"a second can exist: {_ANSWERS[not found.is_exclusive]}"
    yield "Instances", f"{second}; they share state: {_ANSWERS[found.shares_state]}"
    yield "Play", found.describe("It")
    if task.source.wrapper_config.raw_units:
        yield "Wrappers", "Running normalisers are left out, since the engine normalises by itself"
    if found.unused_mask:
        yield "Mask", f"It offers {found.unused_mask}, which is not used"


def _episodes(task: Task, found: Findings, timeout: float) -> Iterator[tuple[str, str]]:
    width = max(task.lanes, 1)
    cap = min(task.step_cap, max(2, int(1000 * _SECONDS / found.step_ms / width)))
    actor, deadline, played = random_actor(task), time.monotonic() + _SECONDS, list[Episode]()
    with contextlib.closing(single_process_runner({TRAIN: task}, timeout)) as runner:
        while len(played) < _EPISODES and time.monotonic() < deadline:
            seeds = range(len(played), len(played) + min(width, _EPISODES))
            jobs = [Job("random actions", actor, seed, cap, noise_seed=seed, record=True) for seed in seeds]
            played += runner.start(jobs)()
    lengths, cut = [each.length for each in played], sum(each.capped for each in played)
    if not task.cap_is_guessed:
        limit = f"the limit is {task.step_cap:,}"
    elif any(not (each.terminated or each.capped or each.fault) for each in played):
        limit = f"the environment truncates them itself, and the cap is {task.step_cap:,}"
    else:
        limit = f"no limit is declared, so the cap is {task.step_cap:,}"
    yield (
        "Episodes",
        f"{len(played)} of random play: {min(lengths):,} to {max(lengths):,} steps, {cut} cut short; {limit}",
    )
    if valid := [each for each in played if each.steps or each.agents]:
        rewards = np.concatenate([each.steps.rewards for each in by_agent(valid) if each.steps])
        extent = f"{rewards.min():.3g} to {rewards.max():.3g} a step, {np.mean(rewards != 0):.0%} not zero"
        yield "Rewards", f"{extent}; mean return {np.mean([each.total for each in valid]):.4g}"
    if faults := [each.fault for each in played if each.fault]:
        yield "Warning", f"{len(faults)} episodes were faulty: {faults[0]}."


def _gymnasium_checker(task: Task) -> Iterator[tuple[str, str]]:
    label = "Gymnasium's check"
    if task.actions.head.mask_at is not None:
        yield label, "skipped, since it would play forbidden actions"
        return
    gc.collect()
    with warnings.catch_warnings(record=True) as caught, generators.preserved():
        warnings.simplefilter("always")
        try:
            with task.source.make() as env:
                check_env(env.unwrapped, skip_render_check=True, skip_close_check=True)
            failure = []
        except Exception as error:
            failure = [f"failed: {error}"]
    remarks = [re.sub(r"\x1b\[\d+m|WARN: ", "", str(each.message)) for each in caught]
    remarks = [each for each in remarks if not _NEEDLESS_REMARK.search(each)]
    for remark in dict.fromkeys([*(failure or ["passed"]), *remarks]):
        yield label, " ".join(remark.split())[:300]
        label = ""


def _without_secrets(given: dict[str, Any], config: Config) -> dict[str, Any]:
    """The flags as they were typed, but with the name of an environment variable in place of each secret."""
    shown = dict(given)
    if "env_kwargs" in given:
        shown["env_kwargs"] = json.dumps(hidden("env_kwargs", config.env_kwargs), ensure_ascii=False)
    return shown | {name: hidden(name, given[name]) for name in ("wrapper", "network") if name in given}


def _flags(settings: dict[str, Any]) -> Iterator[str]:
    for name, value in settings.items():
        yield "--" + name.replace("_", "-")
        if value is not True:
            yield from map(shell_word, value if isinstance(value, list) else [value])
