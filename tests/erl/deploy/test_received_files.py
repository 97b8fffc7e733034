"""Someone else's run runs none of its code until the user trusts it. The user's own needs no trust."""

import shutil
import sys
import zipfile
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import safetensors.numpy

import erl
from erl import storage
from erl.cli import main
from erl.plugins import user_code
from erl.plugins.trust import remember
from tests.runs import UNPROBED, tiny
from tests.tables import flowers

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
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("own.py").write_text(OWN_CODE)
    remember(Path("own.py").absolute())  # as if the user had trained with it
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
    assert f"Importing {Path.cwd() / 'own.py'}." in capsys.readouterr().err


def test_a_package_that_stored_code_imports_is_named_once(tmp_path, monkeypatch, caplog):
    (tmp_path / "plant_parts" / "inner").mkdir(parents=True)
    for name in (
        "plant_parts/__init__.py",
        "plant_parts/pump.py",
        "plant_parts/inner/valve.py",
        "plant_units.py",
    ):
        (tmp_path / name).touch()
    monkeypatch.syspath_prepend(tmp_path)
    with caplog.at_level("INFO", "erl"), user_code.naming_imports([]):
        for name in ("plant_parts.pump", "plant_parts.inner.valve", "plant_units"):
            __import__(name)
    assert caplog.messages == [f"Imported {tmp_path / 'plant_parts'}, {tmp_path / 'plant_units.py'}."]


def test_resume_calls_nothing_from_pythons_own_library(policy):
    config = Path("run/config.toml")
    text = config.read_text().replace('"Pendulum-v1"', '"os:mkdir"')
    config.write_text(text.replace("[env_kwargs]", '[env_kwargs]\npath = "made"'))
    with pytest.raises(erl.InputError, match="from Python's own library"):
        erl.resume("run", frames=40)
    assert not Path("made").exists()


def test_resume_calls_no_installed_function_that_is_no_environment(policy):
    config = Path("run/config.toml")
    text = config.read_text().replace('"Pendulum-v1"', '"numpy:savetxt"')
    config.write_text(text.replace("[env_kwargs]", '[env_kwargs]\nfname = "made"\nX = [1]'))
    with pytest.raises(erl.InputError, match="not plainly an environment"):
        erl.resume("run", frames=40)
    assert not Path("made").exists()


def test_resume_joins_no_cluster_that_a_stored_config_names(policy):
    config = Path("run/config.toml")
    config.write_text('ray = "no address"\n' + config.read_text())
    assert erl.resume("run", frames=40).config.ray == ""


MINE = """
import os, pathlib
import gymnasium, numpy as np
from erl.envs.placement.env import MemoryPlacementEnv as Placement

pathlib.Path(os.environ["MARKER"]).touch()

def make():
    return gymnasium.make("Pendulum-v1")

def wrap(env):
    return gymnasium.Wrapper(env)

def pick(fitness, count, rng):
    return rng.integers(len(fitness), size=count)

def score(genomes, rng):
    return genomes.sum(axis=1)

def latency(*arguments):
    return 1.0

def net(space, outputs):
    import torch
    return torch.nn.Linear(space.shape[0], outputs)
"""
SMALL = UNPROBED | {"frames": 40, "learners": "none", "population": 2}
PLACING = SMALL | {"max_episode_steps": "auto", "hidden": (2,), "frames": 6}
EVALUATE, RESUME = "evaluate run", "resume run --frames 60"
REPEAT = "--config run/config.toml --out again"
# Each way to name code, and the commands that would run it.
USES = {
    "env": (SMALL | {"env": "mine.py:make"}, [EVALUATE, RESUME, REPEAT]),
    "module": (SMALL | {"env": "mine:make"}, [EVALUATE, RESUME]),
    "wrapper": (SMALL | {"wrapper": "mine.py:wrap"}, [EVALUATE, RESUME]),
    "operator": (SMALL | {"selection": "mine.py:pick"}, [RESUME]),
    "network": (SMALL | {"network": "mine.py:net"}, [EVALUATE, RESUME, "export run"]),
    "objective": ({"objective": "mine.py:score,genes=2", "frames": 40}, [EVALUATE, RESUME]),
    "keyword": (
        PLACING | {"env": "erl/MemoryPlacement-v0", "env_kwargs": {"latency": "mine.py:latency"}},
        [EVALUATE, RESUME],
    ),
}


class Machine:
    """A project with one run, and commands that start as a new process would."""

    def __init__(self, root, monkeypatch):
        self.root, self.patch, self.marker = root, monkeypatch, root / "ran"
        self.path = list(sys.path)
        monkeypatch.setenv("MARKER", str(self.marker))
        monkeypatch.setenv("XDG_STATE_HOME", str(root / "state"))

    def train(self, settings):
        if "network" in settings:
            pytest.importorskip("onnxruntime")
        (self.root / "project").mkdir()
        self.patch.chdir(self.root / "project")
        Path("mine.py").write_text(MINE)
        self.restart()
        erl.train(erl.Config(**settings, out="run") if "objective" in settings else tiny("run", **settings))

    def restart(self):
        for name in [*user_code.SOURCES, "mine"]:
            sys.modules.pop(name, None)
        user_code.SOURCES.clear()
        self.patch.setattr(sys, "path", list(self.path))
        self.marker.unlink(missing_ok=True)

    def run(self, command):
        self.restart()
        return main(command.split()), self.marker.exists()

    def forget_own_files(self):
        shutil.rmtree(self.root / "state")

    def move(self):
        self.patch.chdir(shutil.move(self.root / "project", self.root / "moved"))

    def receive(self):
        """The whole project arrives in another place, and the user goes into it."""
        self.patch.chdir(shutil.copytree(self.root / "project", self.root / "received"))
        shutil.rmtree(self.root / "project")
        self.forget_own_files()


@pytest.fixture
def machine(tmp_path, monkeypatch):
    machine = Machine(tmp_path, monkeypatch)
    yield machine
    machine.restart()


@pytest.mark.parametrize("use", USES)
def test_received_code_runs_only_when_trusted(machine, capsys, use):
    machine.train(USES[use][0])
    machine.receive()
    assert machine.run("plot run") == (0, False)
    for command in USES[use][1]:
        assert machine.run(command) == (2, False), command
        assert "add --trust" in capsys.readouterr().err
        assert machine.run(f"{command} --trust") == (0, True), command


def test_an_objective_in_a_module_is_called_only_for_the_users_own_run(machine):
    machine.train({"objective": "mine:score,genes=2", "frames": 40})
    assert machine.run(EVALUATE) == (0, True)
    machine.receive()
    assert machine.run(EVALUATE) == (2, False)


def test_a_received_config_needs_trust_though_some_of_the_runs_files_are_missing(machine):
    machine.train(USES["env"][0])
    machine.receive()
    for name in ("versions.json", "started-in.txt"):
        Path("run", name).unlink()
    config = Path("run/config.toml")
    config.write_text(config.read_text().replace(str(machine.root / "project"), "run/code"))
    assert machine.run(REPEAT) == (2, False)
    assert machine.run(f"{REPEAT} --trust") == (0, True)


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("since", [Machine.forget_own_files, Machine.move])
def test_the_users_own_run_needs_no_trust(machine, use, since):
    machine.train(USES[use][0])
    since(machine)
    for command in USES[use][1][:2]:
        assert machine.run(command) == (0, True), command


@pytest.mark.parametrize(
    "name", ["run/code/mine.py", "{here}/run/code/mine.py", "/proc/self/cwd/mine.py", "mine.py"]
)
def test_a_received_policy_cannot_pass_its_own_file_off_as_the_users(machine, name):
    machine.train(USES["env"][0])
    machine.receive()
    tree = storage.load(file := Path("run/policy.safetensors"), "policy")
    tree["info"]["env"] = name.format(here=Path.cwd()) + ":make"
    storage.save(file, "policy", tree)
    for start in (".", "/proc/self/cwd", str(Path("run/code").absolute())):
        Path("run/started-in.txt").write_text(start)
        assert machine.run(EVALUATE) == (2, False)


def test_python_functions_ask_for_trust_too(machine):
    machine.train(SMALL | {"network": "mine.py:net", "wrapper": "mine.py:wrap"})
    machine.receive()
    machine.restart()
    for call in (erl.load_policy, erl.evaluate, lambda run: erl.resume(run, frames=60)):
        with pytest.raises(erl.InputError, match="trust=True"):
            call("run")
    with pytest.raises(erl.InputError, match="name it with --network"):
        erl.train(tiny("tuned", init_policy="run", **SMALL))
    assert not machine.marker.exists()
    assert erl.load_policy("run", trust=True).wrap(gymnasium.make("Pendulum-v1")).reset()
    assert erl.resume("run", frames=60, trust=True).policy.act([1, 0, 0]).shape == (1,)


def test_a_received_models_network_runs_only_when_trusted(machine, capsys):
    flowers(40).to_csv(table := machine.root / "flowers.csv", index=False)
    objective = f"supervised,data={table},target=kind"
    machine.train({"objective": objective, "network": "mine.py:net", "population": 1, "frames": 64})
    machine.receive()
    for command in (EVALUATE, f"predict run {table}", "export run", "compress run --steps 8"):
        assert machine.run(command) == (2, False), command
        assert "add --trust" in capsys.readouterr().err
        assert machine.run(f"{command} --trust") == (0, True), command
    assert machine.run("plot run") == (0, False) and "add --trust" in capsys.readouterr().out
    assert machine.run("plot run --trust") == (0, True)
    machine.restart()
    with pytest.raises(erl.InputError, match="trust=True"):
        erl.load_model("run")
    assert not machine.marker.exists()
    assert len(erl.resume("run", frames=128, trust=True).model.predict(table)) == 40


def test_a_received_policy_is_compressed_only_when_trusted(machine):
    machine.train(USES["env"][0])
    machine.receive()
    assert machine.run("compress run --steps 8 --episodes 1") == (2, False)
    assert machine.run("compress run --steps 8 --episodes 1 --trust") == (0, True)


def test_an_edited_network_loads_from_the_copy_and_a_deleted_one_needs_trust(machine):
    machine.train(USES["network"][0])
    Path("mine.py").write_text("raise SystemExit('edited')")
    assert machine.run(EVALUATE) == (0, True)
    Path("mine.py").unlink()
    assert machine.run(EVALUATE) == (2, False)


def test_a_map_of_a_received_environment_is_drawn_only_when_trusted(machine, capsys):
    machine.train(PLACING | {"env": "mine.py:Placement"})
    machine.receive()
    assert machine.run("plot run") == (0, False) and "add --trust" in capsys.readouterr().out
    assert machine.run("export run --to map.csv") == (2, False)
    assert machine.run("plot run --trust") == (0, True)


def test_the_copy_stands_in_for_a_file_that_windows_named(machine):
    machine.train(USES["env"][0])
    here, windows = str(Path("mine.py").absolute()), r"C:\Users\me\mine.py"
    logged = erl.evaluate("run")["mean"]
    tree = storage.load(file := Path("run/policy.safetensors"), "policy")
    storage.save(file, "policy", tree | {"info": tree["info"] | {"env": f"{windows}:make"}})
    config = Path("run/config.toml")
    config.write_text(config.read_text().replace(here, windows.replace("\\", "\\\\")))
    Path("run/started-in.txt").write_text(r"C:\Users\me")
    machine.receive()
    Path("mine.py").unlink()
    assert erl.evaluate("run", trust=True)["mean"] == logged
    assert machine.run(f"{RESUME} --trust") == (0, True)


@pytest.mark.parametrize("name", ["model.zip", "model.onnx", "weights.safetensors"])
def test_another_librarys_model_is_not_called_damaged(tmp_path, name):
    if name.endswith(".zip"):
        with zipfile.ZipFile(tmp_path / name, "w") as archive:
            archive.writestr("data", "{}")
    else:
        onnx = b"\x08\x08\x12\x07pytorch"
        (tmp_path / name).write_bytes(onnx if "onnx" in name else safetensors.numpy.save({"w": np.ones(2)}))
    with pytest.raises(erl.InputError, match=r"is not an erl-engine policy\. .*--network"):
        erl.load_policy(tmp_path / name)
