"""Which of the user's files go to a cluster's nodes, and how run folders come back."""

import importlib.machinery
import sys
import threading

import pytest

import erl
from erl.plugins.user_code import load_object
from erl.rollout.cluster import code_bundle
from erl.rollout.cluster.code_bundle import pack
from erl.studies.folder_sync import Changes
from tests.runs import assert_same_run, tiny

FILES = {
    "sim/world.py": "import numpy, erl, installed_thing, built_thing\n"
    "def make():\n    import lazy_part\n    from terrain_kit.hills import height\n    open('map.xml')\n",
    "sim/lazy_part.py": "ENTRY = 'named_part:Thing'\n",
    "sim/map.xml": "",
    "sim/unrelated.py": "",
    "sim/passwords.txt": "",
    "named_part.py": "class Thing: ...\n",
    "terrain_kit/__init__.py": "",
    "terrain_kit/hills.py": "from . import rocks\n",
    "terrain_kit/rocks.py": "TABLE = 'rocks.csv'\n",
    "terrain_kit/rocks.csv": "",
    "built_thing/__init__.py": "",
    f"built_thing/core{importlib.machinery.EXTENSION_SUFFIXES[0]}": "",
    "site-packages/installed_thing.py": "",
    "data/start.npy": "x" * 3000,
}


@pytest.fixture
def project(tmp_path, monkeypatch):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    yield tmp_path
    sys.modules.pop("named_part", None)


def sent(value, project):
    return {file.relative_to(project).as_posix() for file in pack(value).files}


def test_a_file_brings_what_it_imports_and_names_and_nothing_else(project):
    left_behind = ("unrelated", "passwords", "built_thing", "installed_thing", "start.npy")
    needed = {name for name in FILES if not any(word in name for word in left_behind)}
    assert sent(["sim/world.py:make,size=3"], project) == needed


def test_data_is_sent_by_a_relative_path_only(project):
    assert sent({"start": "data/start.npy"}, project) == {"data/start.npy"}
    assert sent("Some-v0,start=data/start.npy", project) == {"data/start.npy"}
    assert sent({"start": str(project / "data/start.npy"), "note": "x." * 400}, project) == set()


def test_an_object_brings_its_module(project):
    assert sent(load_object("named_part:Thing")(), project) == {"named_part.py"}


def test_what_cannot_be_sent_is_refused(project, monkeypatch):
    with pytest.raises(erl.InputError, match="cannot be sent to the cluster"):
        pack(threading.Lock())
    monkeypatch.setattr(code_bundle, "MAX_BYTES", 2000)
    with pytest.raises(erl.InputError, match=r"largest is .*start\.npy.*absolute path"):
        pack(["sim/world.py:make", "data/start.npy"])


def test_a_copy_that_breaks_off_after_any_file_resumes_to_the_same_run(tmp_path):
    changes, steps = Changes(tmp_path / "node", known=False), []
    config = tiny(
        tmp_path / "node", frames=300, split="fixed", rollouts=1, checkpoint_every=1, keep_checkpoints=1
    )
    erl.train(config, on_generation=lambda _: steps.extend(changes.take()))
    assert len(list(changes.take())) == 1  # nothing but the listing

    first = next(index for index, step in enumerate(steps) if getattr(step, "name", "") == "config.toml")
    for count in range(first + 1, len(steps) + 1):
        local = tmp_path / f"local-{count}"
        for step in steps[:count]:
            step.apply(local)
        erl.resume(local)
        assert_same_run(local, tmp_path / "node")
    assert len(list(local.glob("checkpoints/generation-*"))) == 1
