"""`python -m tests.kills [KIND...]` kills each kind of run at 20 random moments, and compares the bytes.

A run that was killed is resumed, and may be killed again. The runs are forks, so that each costs no imports.
"""

import contextlib
import logging
import os
import random
import signal
import sys
import tempfile
import time
from pathlib import Path

import erl
from tests.run_kinds import API_KEY, KINDS, write_inputs
from tests.runs import assert_same_run

KILLS = 20


def go_on(settings, out):
    if Path(out, "config.toml").exists():
        erl.resume(out)
    else:
        erl.train(erl.Config(**settings, out=out, checkpoint_every=1))


def was_killed(settings, out, seconds):
    if not (child := os.fork()):
        try:
            go_on(settings, out)
            os._exit(0)
        except BaseException:
            sys.excepthook(*sys.exc_info())
            os._exit(1)
    time.sleep(seconds)
    os.kill(child, signal.SIGKILL)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code in (0, -signal.SIGKILL), f"{out} failed"
    return bool(code)


def check(name):
    settings, rng, kills, runs = KINDS[name], random.Random(0), 0, 0
    go_on(settings, f"{name}-unbroken")
    start = time.monotonic()
    go_on(settings, f"{name}-timed")
    seconds = time.monotonic() - start
    while kills < KILLS:
        out, runs, longest = f"{name}-{runs}", runs + 1, seconds
        while was_killed(settings, out, rng.uniform(0, longest)):
            kills += 1
            longest *= 1.1  # a short run takes longer to resume than it took unbroken
        assert_same_run(f"{name}-unbroken", out)
    print(f"{name}: {kills} kills in {runs} runs changed no byte", flush=True)


if __name__ == "__main__":
    logging.getLogger("erl").setLevel(logging.ERROR)  # the findings of so many runs would bury the results
    os.environ["ERL_API_KEY"] = API_KEY
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write_inputs()
        for name in sys.argv[1:] or KINDS:
            check(name)
