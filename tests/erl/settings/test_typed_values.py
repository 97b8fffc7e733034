"""Values as people and sweep tools type them are read, or refused with the ambiguity or the limit."""

import builtins
import shlex
import signal
import sys
from pathlib import Path

import pytest

import erl
from erl.cli import main
from erl.errors import shell_word
from erl.runs.folder import RunFolder
from tests.runs import assert_same_run, tiny

QUICK = "--env Pendulum-v1 --frames 10 --max-episode-steps 5 --workers 0 --out run"


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (
            "--batch_size=64 --overlap=False '--hidden=[32, 16]'",
            {"batch_size": 64, "overlap": False, "hidden": (32, 16)},
        ),
        ("--hidden=[32, 16] --overlap True", {"hidden": (32, 16), "overlap": True}),
        ("--population 1k --hidden 4 --learners None", {"population": 1000, "learners": ()}),
        ("--hidden 64,128 --critic-hidden 32x32", {"hidden": (64, 128), "critic_hidden": (32, 32)}),
        ("--init_policy=None --wrapper=None --time_limit=None", {"init_policy": "", "wrapper": ()}),
        ("""--env_kwargs="{'g': 9.0}" """, {"env_kwargs": {"g": 9.0}}),
    ],
)
def test_what_is_clear_is_read(flags, expected):
    assert main(shlex.split(f"{QUICK} {flags}")) == 0
    config = RunFolder(Path("run")).read_config()
    assert {name: getattr(config, name) for name in expected} == expected


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (f"{QUICK} --hidden 1,024", "write 1024, or 1 024"),
        (f"{QUICK} --hidden 512,1,024", "could mark thousands"),
        (f"{QUICK} --hidden 2x256", "write 256 256, or 2 256"),
        (f"{QUICK} --population 1.000", "could mark thousands or decimals"),
        ("--env Pendulum-v1 --config points.toml", "could mark thousands or decimals"),
        ("--env Pendulum-v1 --config backslashes.toml", "write paths with forward slashes"),
        (f"{QUICK} --population 10000 --hidden 8192 8192", "GB of memory"),
        (f"{QUICK} --population 10000 --fitness-episodes 1000", "100,000 fitness episodes"),
        (f"{QUICK} --batch-size 65536 --critic-hidden 8192", "the limit of 250,000,000"),
        pytest.param(f"{QUICK} --env-kwargs {'[' * 5000}", "nested 32 deep at most", id="deep JSON"),
        (f"{QUICK} --selection tournament,size=1000000000", "10,000 at most"),
        ("operators --population 1000000000", "100,000 members at most"),
    ],
)
def test_what_is_ambiguous_or_past_a_limit_is_refused(capsys, words, message):
    Path("points.toml").write_text("frames = 200.000")
    Path("backslashes.toml").write_text(r'out = "runs\test\new"')
    assert main(words.split()) == 2
    assert message in capsys.readouterr().err and not Path("run").exists()


def test_on_windows_a_command_is_quoted_for_cmd_and_a_closed_pipe_needs_no_sigpipe(monkeypatch):
    def closed(words):
        raise BrokenPipeError

    with monkeypatch.context() as windows:
        windows.setattr(sys, "platform", "win32")
        windows.delattr(signal, "SIGPIPE", raising=False)
        windows.setattr("erl.cli._dispatch", closed)
        windows.setattr("os.dup2", lambda *_: None)
        assert [shell_word(r"runs\my run"), shell_word(r"runs\a")] == [r'"runs\my run"', r"runs\a"]
        assert main([]) == 141


def test_a_log_that_a_spreadsheet_holds_open_catches_up(monkeypatch):
    rows, real_open = [], open

    def locking(path, mode="r", *arguments, **options):
        if str(path).endswith("progress.csv") and mode == "ab" and len(rows) in (1, 2):
            raise PermissionError(13, "The process cannot access the file")
        return real_open(path, mode, *arguments, **options)

    monkeypatch.setattr(builtins, "open", locking)
    erl.train(tiny("held", learners="none"), on_generation=rows.append)
    assert_same_run("held", erl.train(tiny("free", learners="none")).folder)
