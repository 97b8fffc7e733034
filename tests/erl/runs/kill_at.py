"""Runs that are killed at each delicate write, and COUNT more.

Use `python -m tests.erl.runs.kill_at FOLDER COUNT [JSON TRIAL_FRAMES]`.
The runs are forks of this process, so that each costs no imports.
"""

import json
import os
import re
import signal
import sys
from pathlib import Path

import erl
from erl.hybrid import scheduler
from tests.faulty_envs import drift

train = erl.train
DELICATE = re.compile(r"^os.*(generation|replay|policy|config)|(progress|population)\.csv$")


def changes_the_disk(event, arguments):
    writes = event == "open" and any(letter in str(arguments[1]) for letter in "wa")
    return (writes or event in ("os.rename", "os.remove")) and str(arguments[0]).startswith(sys.argv[1])


def config_for(out):
    return erl.Config(**json.loads(sys.argv[3]) | {"out": out} if sys.argv[3:] else drift(out))


def run(out, fatal):
    """The exit code of a run that is killed just before its change number `fatal`."""
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    changes = []

    def watch(event, arguments):
        if changes_the_disk(event, arguments):
            if len(changes) == fatal:
                os.kill(os.getpid(), signal.SIGKILL)
            changes.append(f"{event} {Path(arguments[0]).name}")

    sys.addaudithook(watch)
    train(config_for(out))
    (out / "changes.txt").write_text("\n".join(changes))
    os._exit(0)


if __name__ == "__main__":
    folder, count = Path(sys.argv[1]), int(sys.argv[2])
    if sys.argv[4:]:
        scheduler.TRIAL_FRAMES = int(sys.argv[4])
    train(config_for(folder / "first").replace(frames=100))  # for what is imported only when it is needed
    assert run(folder / "unbroken", None) == 0
    changes = (folder / "unbroken" / "changes.txt").read_text().splitlines()
    # The last change of each kind, such as the rename that completes a checkpoint.
    last = {
        "".join(letter for letter in change if not letter.isdigit()): i for i, change in enumerate(changes)
    }
    spread = range(4, len(changes), len(changes) // count)
    for moment in {*spread, *(i for kind, i in last.items() if DELICATE.search(kind))}:
        assert run(folder / f"killed-{moment}", moment) == -signal.SIGKILL
