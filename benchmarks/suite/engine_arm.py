"""One timed run of the engine. This file also runs on the last release's code, with that one's stopwatch."""

import json
import sys
from typing import Any

import benchmarks.suite.tasks  # noqa: F401  (it registers the suite's own tasks)
from benchmarks.scoring import play
from benchmarks.timed import timed_run


def engine_run(
    task: str, settings: dict[str, Any], seed: int, seconds: float, episodes: int
) -> dict[str, Any]:
    """`terminated` is the share of the episodes that ended before the time limit, as by a fall."""
    with timed_run(task, settings, seed, seconds) as (run, spent):
        policy, evaluation_frames = run.policy, int(run.log().evaluation_frames.iloc[-1])
    score, terminated = play(task, policy.act, episodes)
    return {
        "seconds": spent,
        "frames": run.frames,
        "evaluation_frames": evaluation_frames,
        "origin": policy.info["origin"],
        "score": score,
        "terminated": terminated,
    }


if __name__ == "__main__":
    print(json.dumps(engine_run(*json.loads(sys.argv[1]))))
