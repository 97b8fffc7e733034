"""Scoring a saved policy."""

import operator
from contextlib import closing
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from erl.champion.evaluator import summary
from erl.deploy.video import record, require_video_format
from erl.envs.task import Task, open_task
from erl.errors import InputError, RunError
from erl.policies.policy import Policy, fitted, load_policy
from erl.rollout.jobs import TEST, Job
from erl.rollout.lockstep import LocalRunner
from erl.runs.folder import RunFolder
from erl.seeds import Seeds
from erl.user_code import is_placeholder

MAX_EPISODES = 1_000_000


def open_policy(
    policy: Policy | str | Path, env: Any = None, env_kwargs: dict[str, Any] | None = None
) -> tuple[Policy, Task]:
    """The policy, and the task that it was tested on unless another is named."""
    loaded = policy if isinstance(policy, Policy) else load_policy(policy)
    info = loaded.info
    if env is None:
        env, recorded = info["env"], info["env_kwargs"]
        if is_placeholder(env):
            raise InputError(
                f"This policy's environment was the Python object {env}. Name it with --env, or env=."
            )
        if not isinstance(policy, Policy):
            folder = RunFolder.holding(Path(policy).expanduser()).code
            env, recorded = folder.findable(env), folder.findable_keywords(recorded)
        env_kwargs = recorded | (env_kwargs or {})
    options = {name: info[name] for name in ("max_episode_steps", "frame_skip")}
    return loaded, open_task(env, env_kwargs or {}, track_info=tuple(info["track_info"]), **options)


def evaluate(
    policy: Policy | str | Path,
    *,
    episodes: int | None = None,
    seed: int | None = None,
    env: Any = None,
    env_kwargs: dict[str, Any] | None = None,
    video: str | Path | None = None,
) -> dict[str, Any]:
    """Play a policy, a policy file or a run's champion: `env, episodes, mean, std, returns, seeds, info`.

    Without a `seed`, the episodes begin with the recorded test episodes, so the default repeats the
    logged score. With one, episode i is reset with `seed + i`. `video` names a GIF or an MP4 of
    the first episode.
    """
    if episodes is not None and not 1 <= episodes <= MAX_EPISODES:
        raise InputError(f"The number of episodes must be from 1 to {MAX_EPISODES:,}, not {episodes}.")
    if seed is not None and seed < 0:
        raise InputError(f"The seed must be 0 or more, not {seed}.")
    if video is not None:
        require_video_format(Path(video))
    loaded, task = open_policy(policy, env, env_kwargs)
    actor, task = fitted(loaded, task)
    recorded = loaded.info["test_seeds"]
    count = operator.index(episodes) if episodes else len(recorded)
    if seed is None:
        seeds = [*recorded, *(Seeds(recorded[0]).episode("more tests", index) for index in range(count))][
            :count
        ]
    else:
        seeds = [int(seed) + index for index in range(count)]
    with closing(LocalRunner({TEST: task})) as runner, threadpool_limits(1):
        played = runner.play([Job("the policy", actor, each, task.step_cap, TEST) for each in seeds])
    if faults := [episode.fault for episode in played if episode.fault]:
        raise RunError(f"{len(faults)} of {count} episodes have no score: {faults[0]}.")
    if video is not None:
        record(actor, task, seeds[0], Path(video).expanduser())
    returns = [episode.total for episode in played]
    return {"env": task.source.name, "episodes": count, **summary(played), "returns": returns, "seeds": seeds}
