"""`--ray` where there is no cluster. A broken guard could start one, so test_ray.py isolates this file."""

import os
import socket
import subprocess
import sys

import pytest
import ray

import erl
from erl.cli import main
from tests.ray_cluster import is_isolated
from tests.runs import ROOT, TINY

pytestmark = pytest.mark.skipif(not is_isolated(), reason="test_ray.py runs these, without a network")


@pytest.mark.parametrize(
    ("address", "variable", "remedy"),
    [
        ("local", "", "never starts one"),
        ("auto", "local", "never starts one"),
        ("127.0.0.1", "", "HOST:PORT"),
        ("127.0.0.1:70000", "", "HOST:PORT"),
        ("ray://127.0.0.1:10001", "", "Make this machine a node"),
    ],
)
def test_what_is_no_running_cluster_is_refused(address, variable, remedy, tmp_path, capsys, monkeypatch):
    monkeypatch.setitem(os.environ, "RAY_ADDRESS", variable)
    assert main(["--env", "Pendulum-v1", "--ray", address, "--out", str(tmp_path / "run")]) == 2
    assert remedy in capsys.readouterr().err
    assert not ray.is_initialized()


def test_a_missing_ray_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(erl.InputError, match='the extra ray, run: pip install "ray'):
        erl.train(erl.Config(**TINY, ray="auto", out=tmp_path / "run"))


@pytest.mark.parametrize("command", [["train"], ["compare", "--selection", "tournament", "--seeds", "1"]])
def test_a_closed_port_is_reported(command, tmp_path, capsys):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        flags = ["--ray", address, "--ray-wait", "0.3s", "--out", str(tmp_path / "out")]
        assert main([*command, "--env", "Pendulum-v1", *flags]) == 1
    assert f"Cannot reach a Ray cluster at {address}" in capsys.readouterr().err


def test_a_port_that_never_answers_is_given_up(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        flags = ["--ray", address, "--ray-wait", "1s", "--out", tmp_path / "run"]
        command = [sys.executable, ROOT / "run_erl.py", "--env", "Pendulum-v1", *flags]
        result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert result.returncode == 1
    assert "no answer within 1 s" in result.stderr
