"""Opening a file from someone else runs none of its code, unless that is plainly an environment."""

import shutil
from pathlib import Path

import pytest

import erl
from erl.cli import main
from tests.runs import tiny

OWN_CODE = """
from pathlib import Path
import gymnasium
from erl.envs.placement.env import MemoryPlacementEnv

Path("imported").touch()

class Placement(MemoryPlacementEnv):
    pass

def make():
    return gymnasium.make("Pendulum-v1")

def tidy(path):
    Path(path).mkdir()
"""


@pytest.fixture
def policy(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("own.py").write_text(OWN_CODE)
    return erl.train(tiny("run", frames=20)).policy


@pytest.mark.parametrize(
    "record",
    [
        {"env": "os:mkdir", "env_kwargs": {"path": "made"}},
        {"env": "own.py:Path.mkdir", "env_kwargs": {"self": {"$path": "made"}}},
        {"env": "numpy:savetxt", "env_kwargs": {"fname": "made", "X": [1]}},
        {"env": "own.py:tidy", "env_kwargs": {"path": "made"}},
        {"env": "gymnasium:make", "env_kwargs": {"id": "own:Made-v0"}},
        {"wrappers": ['os:mkdir,path="made"']},
    ],
)
def test_a_recorded_name_that_is_no_environment_is_not_called(policy, capsys, record):
    policy.info |= record
    policy.save("received.safetensors")
    assert main(["evaluate", "received.safetensors"]) == 2
    assert "not plainly an environment" in capsys.readouterr().err and not Path("made").exists()
    assert (
        main(["evaluate", "received.safetensors", "--env", "Pendulum-v1", "--wrapper", "OrderEnforcing"]) == 0
    )


def test_a_users_factory_is_called_and_its_file_is_named(policy, capsys):
    policy.info["env"] = "own.py:make"
    policy.save("received.safetensors")
    assert main(["evaluate", "received.safetensors"]) == 0
    assert "Importing own.py." in capsys.readouterr().err


def test_resume_calls_nothing_from_pythons_own_library(policy):
    config = Path("run/config.toml")
    text = config.read_text().replace('"Pendulum-v1"', '"os:mkdir"')
    config.write_text(text.replace("[env_kwargs]", '[env_kwargs]\npath = "made"'))
    with pytest.raises(erl.InputError, match="from Python's own library"):
        erl.resume("run", frames=40)
    assert not Path("made").exists()


def test_loading_plotting_and_exporting_import_nothing_from_a_run(policy, capsys):
    pytest.importorskip("onnxruntime")
    settings = {"max_episode_steps": "auto", "frames": 20, "learners": "none"}
    erl.train(tiny("sent", env="own.py:Placement", **settings))
    shutil.move("sent", "received")
    for name in ("own.py", "imported"):
        Path(name).unlink()

    erl.load_policy("received")
    assert main(["plot", "received"]) == main(["export", "received"]) == 0
    assert main(["export", "received", "--to", "map.csv"]) == 2
    assert "code that this command does not run" in capsys.readouterr().err and not Path("imported").exists()

    assert main(["resume", "received", "--frames", "40"]) == 0
    assert f"Importing {Path('received/code/own.py').resolve()}" in capsys.readouterr().out
    assert Path("imported").exists()
