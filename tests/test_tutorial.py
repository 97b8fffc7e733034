"""The tutorial works as it stands on its page, with fewer frames and episodes."""

import re
import runpy
import shlex
import shutil
import subprocess
import sys

import pytest

import erl
from erl.cli import main
from tests.runs import ROOT

PAGE = (ROOT / "docs/tutorial.md").read_text()
SHORTER = {"--frames": "4k", "--episodes": "5"}


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


def run(command, monkeypatch):
    program, *words = shlex.split(command)
    if program == "erl":
        words = [SHORTER.get(flag, word) for flag, word in zip(["", *words], words, strict=False)]
        if "--env" in words:
            words += ["--workers", "0", "--frame-cost", "0.016"]  # the same run on a slow machine
        return main(words)
    if program == "python":
        monkeypatch.setattr(sys, "argv", words)
        runpy.run_path(words[0])
    else:
        print(subprocess.check_output([program, *words], text=True))
    return 0


def test_the_page_shows_the_examples_as_they_are():
    assert (ROOT / "examples/motor.py").read_text().endswith(blocks("python")[0])
    assert (ROOT / "examples/control_motor.c").read_text().endswith(blocks("c")[0])


@pytest.mark.skipif(not shutil.which("cc"), reason="the tutorial's last step needs a C compiler")
def test_the_commands_lead_from_a_finding_to_a_controller_in_c(tmp_path, monkeypatch, capsys):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(ROOT / "examples")
    printed = {}
    for command in "".join(blocks("sh")).splitlines():
        code = run(command, monkeypatch)
        printed[command] = capsys.readouterr().out
        # So short a run may not keep its limits, and then it exits with 1.
        assert code == int("--constraint" in command and "NOT kept" in printed[command]), command

    assert blocks("text")[2].splitlines()[-1] in printed["erl diagnose runs/first"]  # the advised command
    assert erl.diagnose("runs/first").findings[0].kind == "ending_early_pays"
    assert (tmp_path / "runs/first/plot.png").is_file() and (tmp_path / "motor.png").is_file()
    exec(blocks("python")[1], {})
    in_python = float(capsys.readouterr().out.strip("[]\n"))
    assert float(printed["./control"]) == pytest.approx(in_python, abs=1e-4)
