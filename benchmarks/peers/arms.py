"""Starting the arms, and calling into them."""

import pickle
import sys
import tempfile
from contextlib import suppress
from subprocess import PIPE
from typing import Any

from benchmarks.peers import machine
from benchmarks.peers.installs import ROOT, Unavailable, first_release, peers_python

PEERS = ("rltools", "sbx")


class Arm:
    """The process of `NAME_arm.py`. `first release` is the engine's arm over that release's code."""

    def __init__(self, name: str) -> None:
        is_old = name.startswith("first release")
        python = peers_python() if name in (*PEERS, "sb3") else sys.executable
        command = [
            python,
            "-m",
            "benchmarks.peers.serve",
            f"benchmarks.peers.{'engine' if is_old else name}_arm",
        ]
        code = first_release() if is_old else ROOT
        self._log = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self._process = machine.start(command, code, {}, stdin=PIPE, stdout=PIPE, stderr=self._log)

    def call(self, name: str, *arguments: Any) -> tuple[Any, float]:
        """The result, and the CPU seconds of all the arm's threads."""
        try:
            pickle.dump((name, arguments), self._process.stdin)
            self._process.stdin.flush()
            return pickle.load(self._process.stdout)
        except (EOFError, BrokenPipeError):
            code = self._process.wait()
            self._log.seek(0)
            last_line = self._log.read().strip().rpartition("\n")[2]
            raise Unavailable(f"{last_line} (exit code {code})") from None

    def close(self) -> None:
        self._process.kill()
        with suppress(BrokenPipeError):
            self._process.communicate()
        self._log.close()


class Arms:
    """Arms that start when first called. Any but the engine's may drop out, with its reason in `missing`."""

    def __init__(self) -> None:
        self.missing: dict[str, str] = {}
        self._running: dict[str, Arm] = {}

    def call(self, arm: str, name: str, *arguments: Any) -> tuple[Any, float] | None:
        if arm in self.missing:
            return None
        try:
            if arm not in self._running:
                self._running[arm] = Arm(arm)
            return self._running[arm].call(name, *arguments)
        except Unavailable as error:
            if arm == "engine":
                raise
            print(f"Going on without {arm}: {error}", flush=True)
            self.missing[arm] = str(error).replace(f"{ROOT}/", "")  # results are shared
            return None

    def close(self) -> None:
        for arm in self._running.values():
            arm.close()
