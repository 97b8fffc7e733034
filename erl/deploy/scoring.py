"""Scoring a saved policy."""

import logging
import math
import operator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from erl.assembly.examining import settings_for
from erl.assembly.runner import lone_runner
from erl.assembly.trials import require_copies
from erl.champion.evaluator import tested
from erl.deploy.vector_scoring import evaluate_vector
from erl.deploy.video import record, require_video_format
from erl.envs.recognition import require_harmless, require_plain
from erl.envs.task import Task, open_task
from erl.errors import InputError, RunError
from erl.models.model import holds_model, load_model
from erl.objectives.best import load_best
from erl.policies.archive import load_archive
from erl.policies.policy import Policy, fitted, load_policy, planner_of, shaping_of
from erl.rollout.examiner import examine
from erl.rollout.jobs import TEST, TRAIN, Job
from erl.rollout.threads import single_threaded
from erl.runs.folder import RunFolder
from erl.seeds import Seeds
from erl.settings.config import Config
from erl.settings.keywords import read_keywords
from erl.settings.specs import parse_spec
from erl.user_code import chdir_back, is_placeholder, naming_imports

MAX_EPISODES, MOST_SIMULATIONS = 1_000_000, 10_000
TIMEOUT = Config.model_fields["episode_timeout"].default
_WRAPPER_FLAG = "--wrapper, or wrapper="
_log = logging.getLogger("erl")


def open_policy(
    policy: Policy | str | Path,
    env: Any = None,
    env_kwargs: dict[str, Any] | None = None,
    wrapper: Any = None,
    cell: Any = None,
) -> tuple[Policy, Task]:
    """The policy, and the task that it was tested on unless another is named."""
    if isinstance(policy, Policy):
        if cell is not None:
            raise InputError("A Policy has no cells. Give the folder of its map-elites run.")
        loaded = policy
    else:
        loaded = load_policy(policy) if cell is None else load_archive(policy).policy(cell)
    code = None if isinstance(policy, Policy) else RunFolder.holding(Path(policy).expanduser()).code
    info, shaping = loaded.info, shaping_of(loaded)
    # What the file names, each with the flag by which the user could name it instead.
    recorded: dict[str, str] = {}

    def found(text: str, flag: str) -> str:
        if is_placeholder(text):
            raise InputError(f"This policy's environment used the Python object {text}. Name it with {flag}.")
        text = code.findable(text) if code else text
        recorded[parse_spec(text).name if flag == _WRAPPER_FLAG else text] = flag
        return text

    if wrapper is None:
        shaping = replace(shaping, wrappers=tuple(found(each, _WRAPPER_FLAG) for each in shaping.wrappers))
    else:
        shaping = replace(shaping, wrappers=Config(env="", wrapper=wrapper).wrapper)
    keywords, named = env_kwargs or {}, []
    if env is None:
        env, own = found(info["env"], "--env, or env="), read_keywords(info["env_kwargs"])
        own = code.findable_keywords(own) if code else own
        keywords = own | keywords
        named = [value for name, value in own.items() if isinstance(value, str) and keywords[name] is value]
    for value in named:
        require_harmless(value)
    with naming_imports([*recorded, *named]):
        for reference, flag in recorded.items():
            require_plain(reference, flag, is_runs_own=bool(code and code.has_copy(reference)))
        task = open_task(
            env,
            keywords,
            shaping,
            max_episode_steps=info["max_episode_steps"],
            track_info=tuple(info["track_info"]),
        )
    return loaded, task


def as_played(task: Task, info: dict[str, Any], is_the_tested_one: bool) -> Task:
    """Another environment, or that of a policy from before the probes, is examined."""
    if is_the_tested_one and "play" in info:
        return replace(task, play=info["play"], reusable=task.reusable or info.get("reuse_envs", False))
    findings = {} if task.stock else {TRAIN: examine(task, TIMEOUT)}
    settings = settings_for(findings, {TRAIN: task})
    cap = settings.get("endless_cap", task.step_cap) if not is_the_tested_one else task.step_cap
    return replace(task, play=settings["play"], step_cap=cap)


def test_seeds(policy: Policy, episodes: int | None) -> list[int]:
    """The recorded ones, and as many more as it takes."""
    recorded = policy.info["test_seeds"]
    count = operator.index(episodes) if episodes else len(recorded)
    return [*recorded, *(Seeds(recorded[0]).episode("more tests", index) for index in range(count))][:count]


def _searching(policy: Policy, task: Task, search: bool | int, film: Path | None) -> Any:
    if (planner := planner_of(policy)) is None:
        raise InputError(
            f"This policy is from {policy.info['origin']}, which has no search. For one that has, train with "
            "--learners exit or muzero, and --population 0."
        )
    if not 1 <= operator.index(search) <= MOST_SIMULATIONS:
        raise InputError(f"A search takes from 1 to {MOST_SIMULATIONS:,} simulations, not {search}.")
    if film:
        raise InputError("A video shows the plain policy. Leave out the video, or the search.")
    if planner.copies:
        require_copies(task, policy.info["origin"])
    return planner.greedy(None if search is True else int(search))


def _refuse_idle(source: object, holds: str, **options: Any) -> None:
    if idle := [name for name, value in options.items() if value not in (None, {})]:
        raise InputError(f"{source} holds {holds}, so {idle[0]} means nothing. Leave it out.")


def evaluate(
    policy: Policy | str | Path,
    *,
    episodes: int | None = None,
    seed: int | None = None,
    env: Any = None,
    env_kwargs: dict[str, Any] | None = None,
    video: str | Path | None = None,
    wrapper: Any = None,
    objective: Any = None,
    cell: Any = None,
    data: str | Path | None = None,
    search: bool | int = False,
) -> dict[str, Any]:
    """Play a policy, a policy file or a run's champion: `env, episodes, mean, std, returns, seeds, info`.

    Without a `seed`, the episodes begin with the recorded test episodes, so the default repeats the
    logged score. With one, episode i is reset with `seed + i`. `video` names a GIF or an MP4 of
    the first episode. A function's best vector is evaluated `episodes` times, with noise from `seed`.
    A model is scored on the test part of its `data`, which need be named only if it has moved.
    With `search`, a planning learner's search chooses the actions, in its own or that many simulations.
    """
    if episodes is not None and not 1 <= episodes <= MAX_EPISODES:
        raise InputError(f"The number of episodes must be from 1 to {MAX_EPISODES:,}, not {episodes}.")
    if seed is not None and seed < 0:
        raise InputError(f"The seed must be 0 or more, not {seed}.")
    playing = {
        "env": env,
        "env_kwargs": env_kwargs,
        "video": video,
        "wrapper": wrapper,
        "search": search or None,
    }
    place = None if isinstance(policy, Policy) or cell is not None else Path(policy).expanduser()
    if place and holds_model(place):
        from erl.deploy.model_scoring import data_of, tested_model

        _refuse_idle(policy, "a model", **playing, episodes=episodes, seed=seed, objective=objective)
        return tested_model(model := load_model(place), data_of(model, str(data) if data else None))
    _refuse_idle(policy, "no model", data=data)
    if place and (best := load_best(place)):
        _refuse_idle(policy, "a function's best vector", **playing)
        return evaluate_vector(best, place, episodes and operator.index(episodes), seed, objective)
    if objective is not None and (place is None or place.exists()):
        raise InputError(f"{policy} is no function's run, so it cannot be scored on an objective.")
    if video is not None:
        require_video_format(Path(video))
    film = None if video is None else Path(video).expanduser().absolute()
    loaded, task = open_policy(policy, env, env_kwargs, wrapper, cell)
    actor, task = fitted(
        loaded, as_played(task, loaded.info, env is None and not env_kwargs and wrapper is None)
    )
    if search:
        actor = replace(actor, planner=_searching(loaded, task, search, film))
    count = len(seeds := test_seeds(loaded, episodes))
    if seed is not None:
        seeds = [int(seed) + index for index in range(count)]
    with chdir_back(), closing(lone_runner({TEST: task}, TIMEOUT)) as runner, single_threaded():
        jobs = [Job("the policy", actor, each, task.step_cap, TEST, lane=TEST) for each in seeds]
        played = runner.start(jobs)()
    score = tested(played)
    if faults := [episode.fault for episode in played if episode.fault]:
        message = f"{len(faults)} of {count} episodes have no score: {faults[0]}."
        if math.isnan(score["mean"]):
            raise RunError(message)
        _log.warning("%s The mean leaves them out.", message)
    if film is not None:
        with chdir_back():
            record(actor, task, seeds[0], film)
    returns = [None if episode.fault else episode.total for episode in played]
    score |= {"search_steps": sum(episode.search_steps for episode in played)} if search else {}
    return {"env": task.source.name, "episodes": count, **score, "returns": returns, "seeds": seeds}
