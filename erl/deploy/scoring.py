"""Scoring a saved policy."""

import logging
import math
import operator
import os
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from erl.champion.feasibility import is_measured, report, verdict
from erl.data.loading import holds_model, load_model
from erl.demonstrations.sources import names_code
from erl.deploy.recorded_task import TIMEOUT, controller_task, task_of
from erl.deploy.vector_scoring import evaluate_vector
from erl.deploy.video import record, require_video_format
from erl.envs.task import Task
from erl.errors import InputError, RunError
from erl.functions.best import load_best
from erl.hybrid.build.dry_run import require_copies
from erl.hybrid.evaluation.testing import tested
from erl.masking import masking_errors
from erl.plugins.trust import StoredCode
from erl.plugins.user_code import chdir_back
from erl.policies.archive import load_archive
from erl.policies.policy import Policy, fitted, load_policy, planner_of, trusted
from erl.rollout.controller import CONTROLLER
from erl.rollout.jobs import TEST, Episode, Job
from erl.rollout.runners import single_process_runner
from erl.rollout.step_caps import play_to_completion
from erl.rollout.threads import single_threaded
from erl.seeds import Seeds
from erl.settings.config import Config
from erl.settings.constraints import parse_constraints

MAX_EPISODES, MOST_SIMULATIONS = 1_000_000, 10_000
_CONTROLLER_EPISODES = Config.model_fields["test_episodes"].default
_log = logging.getLogger("erl")


def load_scored(policy: Any, cell: Any = None, trust: bool = False) -> Policy:
    if not isinstance(policy, Policy):
        return (
            load_policy(policy, trust=trust)
            if cell is None
            else load_archive(policy, trust=trust).policy(cell)
        )
    if cell is not None:
        raise InputError("A Policy has no cells. Give the folder of its map-elites run.")
    return trusted(policy) if trust else policy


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


def constraint_reports(texts: list[str] | None, played: list[Episode]) -> dict[str, Any]:
    """Whether the episodes keep the constraints, if there are any."""
    if not (constraints := parse_constraints(texts or ())):
        return {}
    for each in constraints:
        if not is_measured(each, played):
            _log.warning("No step had %r in its info, so %s counts it as 0.", each.key, each)
    return verdict([report(each, played) for each in constraints])


def _is_controller(policy: Any) -> bool:
    if isinstance(policy, Policy | os.PathLike):
        return False
    if isinstance(policy, str):
        if policy.endswith(".py"):
            raise InputError(f"Name the controller in {policy} too, as in {policy}:act.")
        return names_code(policy) and not Path(policy).expanduser().exists()
    if not (callable(policy) or hasattr(policy, "act")):
        raise InputError(
            "evaluate takes a Policy, a policy file, a run folder, or a function from an observation to an "
            f"action, not a {type(policy).__name__}."
        )
    return True


def _refuse_unused(source: object, holds: str, **options: Any) -> None:
    if unused := [name for name, value in options.items() if value not in (None, {})]:
        raise InputError(f"{source} holds {holds}, so {unused[0]} means nothing. Leave it out.")


@masking_errors()
def evaluate(
    policy: Any,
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
    trust: bool = False,
) -> dict[str, Any]:
    """Play a policy, a policy file or a run's champion: `env, episodes, mean, std, returns, seeds, info`.

    Without a `seed`, the episodes begin with the recorded test episodes, so the default repeats the
    logged score. With one, episode i is reset with `seed + i`. `video` names a GIF or an MP4 of
    the first episode. A function's best vector is evaluated `episodes` times, with noise from `seed`.
    A model is scored on the test part of its `data`, which need be named only if it has moved.
    With `search`, a planning learner's search chooses the actions, in its own or that many simulations.
    A policy that was trained under constraints also gets `constraints` and `violation`.
    A controller, such as my.py:act or a function, needs an `env`. It plays the tests of a run with seed 0.
    `trust` lets the code of someone else's run be run.
    """
    is_controller = _is_controller(policy)
    if is_controller:
        _refuse_unused(
            policy, "a controller", objective=objective, cell=cell, data=data, search=search or None
        )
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
    is_stored = not (is_controller or isinstance(policy, Policy)) and cell is None
    place = Path(policy).expanduser() if is_stored else None
    if place and holds_model(place):
        from erl.data.model import Model
        from erl.deploy.model_data import data_of

        _refuse_unused(policy, "a model", **playing, episodes=episodes, seed=seed, objective=objective)
        model: Model = load_model(place, trust=trust)
        return model.test_score(data_of(model, str(data) if data else None)) | {"measure": model.score_name}
    _refuse_unused(policy, "no model", data=data)
    if place and (best := load_best(place)):
        _refuse_unused(policy, "a function's best vector", **playing)
        return evaluate_vector(
            best, StoredCode.beside(place, trust), episodes and operator.index(episodes), seed, objective
        )
    if objective is not None and (place is None or place.exists()):
        raise InputError(f"{policy} is no function's run, so it cannot be scored on an objective.")
    if video is not None:
        require_video_format(Path(video))
    film = None if video is None else Path(video).expanduser().absolute()
    if is_controller:
        actor, task, constraints = CONTROLLER, controller_task(policy, env, env_kwargs, wrapper), None
        seeds = [Seeds(0).episode("test", index) for index in range(episodes or _CONTROLLER_EPISODES)]
    else:
        loaded = load_scored(policy, cell, trust)
        actor, task = fitted(loaded, task_of(loaded, env, env_kwargs, wrapper))
        seeds, constraints = test_seeds(loaded, episodes), loaded.info.get("constraint")
        if search:
            actor = replace(actor, planner=_searching(loaded, task, search, film))
    count = len(seeds)
    if seed is not None:
        seeds = [int(seed) + index for index in range(count)]
    with chdir_back(), closing(single_process_runner({TEST: task}, TIMEOUT)) as runner, single_threaded():
        jobs = [Job("the policy", actor, each, task.step_cap, TEST, stream=TEST) for each in seeds]
        played, cap = play_to_completion(lambda some: runner.start(some)(), jobs, task.longest_episode)
    score = tested(played)
    if faults := [episode.fault for episode in played if episode.fault]:
        message = f"{len(faults)} of {count} episodes were faulty: {faults[0]}."
        if math.isnan(score["mean"]):
            raise RunError(message)
        _log.warning("%s Each counts as what it had earned, and at most as the worst other episode.", message)
    if film is not None:
        with chdir_back():
            record(actor, replace(task, step_cap=cap), seeds[0], film)
    returns = [None if episode.fault else episode.total for episode in played]
    score |= {"search_steps": sum(episode.search_steps for episode in played)} if search else {}
    score |= constraint_reports(constraints, played)
    return {"env": task.source.name, "episodes": count, **score, "returns": returns, "seeds": seeds}
