"""A copy of the engine gains a format, a setting and two options, and changes defaults.

Stored work must not notice.
"""

import json
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pandas as pd
import pytest

import erl
from erl import storage
from erl.cli import main
from erl.migrations import FORMAT_VERSION, migrated
from erl.policies.policy import POLICY_FILE
from erl.settings.config import settings_with
from erl.settings.specs import parse_spec
from erl.settings.stored import stored_settings
from erl.settings.traits import Trait
from tests.releases.test_first_release import STORED
from tests.runs import ROOT, assert_same_logs

MIGRATION = """
def migrate(kind, tree):
    if kind == "study":
        return tree | {"runs": {name: migrate("checkpoint", run) for name, run in tree["runs"].items()}}
    if kind == "checkpoint":
        return tree | {"settings": migrate("settings", tree["settings"])}
    if kind != "settings" or "drift" in tree["mutation"]:
        return tree
    learners = [f"{spec},whim=0" for spec in tree["learners"]]
    return {"gain": 1.0} | tree | {"mutation": tree["mutation"] + ",drift=0.0", "learners": learners}
"""
LATER = FORMAT_VERSION + 1
EDITS = {
    "erl/migrations/__init__.py": [
        (f"FORMAT_VERSION = {FORMAT_VERSION}", f"FORMAT_VERSION = {LATER}"),
        ("_MIGRATIONS = {", f'_MIGRATIONS = {{{LATER}: ("settings",), '),
    ],
    "erl/settings/config.py": [
        (
            "    seed: Whole =",
            '    gain: float = _run(9.0, "X", "")\n    seed: Whole =',
        ),
        ("_population(0.9,", "_population(0.4,"),
    ],
    "erl/hybrid/learners.py": [("self.config.reward_scale", "self.config.reward_scale * self.config.gain")],
    "erl/hybrid/build/defaults.py": [("gamma=0.99,n_step=8,", "gamma=0.5,n_step=8,")],
    "populations/mutation.py": [
        (
            "    limit: float = 100.0,",
            "    limit: float = 3.0,\n    drift: float = 0.5,",
        ),
        ("    bias_noise: float,\n) -> None:", "    bias_noise: float,\n    drift: float = 0.5,\n) -> None:"),
        ("    genes[places] = new.clip(", "    genes[places] = (new + drift).clip("),
    ],
    "portfolio/options.py": [
        ("    gamma: float =", "    whim: int = 1\n    gamma: float ="),
    ],
}


@pytest.fixture(scope="module")
def later(tmp_path_factory):
    """Runs a command of the changed engine in the current folder."""
    root = tmp_path_factory.mktemp("later")
    for package in ("erl", "populations", "portfolio", "trackers"):
        shutil.copytree(ROOT / package, root / package)
    for name, edits in EDITS.items():
        text = (root / name).read_text()
        for old, new in edits:
            assert text.count(old) == 1, (name, old)
            text = text.replace(old, new)
        (root / name).write_text(text)
    (root / f"erl/migrations/to_{LATER}").mkdir()
    (root / f"erl/migrations/to_{LATER}/settings.py").write_text(MIGRATION)
    script = shutil.copy(ROOT / "run_erl.py", root)
    return lambda *words: subprocess.run([sys.executable, script, *words], capture_output=True, text=True)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "project"))
    monkeypatch.setattr(sys, "path", list(sys.path))


def settings_of(folder):
    return tomllib.loads(Path(folder, "config.toml").read_text())


def test_a_stored_run_goes_on_as_it_began_and_a_new_one_gets_the_new_defaults(later, monkeypatch):
    shutil.copytree("continuous", "today")
    erl.resume("today", frames=900)
    for frames in ("700", "900"):
        assert later("resume", "continuous", "--frames", frames).returncode == 0
    assert_same_logs("today", "continuous")
    with monkeypatch.context() as patch:  # the two files differ in their format's number alone
        patch.setattr(storage, "FORMAT_VERSION", LATER)
        storage.save(Path("today.safetensors"), "policy", storage.load(Path("today", POLICY_FILE), "policy"))
    assert Path("today.safetensors").read_bytes() == Path("continuous", POLICY_FILE).read_bytes()
    kept = settings_of("continuous")
    assert kept["gain"] == 1 and "drift=0.0" in kept["mutation"]
    assert all("whim=0" in spec for spec in kept["learners"])

    assert later("--config", "today/config.toml", "--frames", "20", "--out", "again").returncode == 0
    assert settings_of("again")["gain"] == 1
    assert later("--env", "Pendulum-v1", "--frames", "20", "--workers", "0", "--out", "new").returncode == 0
    new = settings_of("new")
    assert (new["gain"], new["mutation_rate"]) == (9, 0.4) and "drift=0.5" in new["mutation"]


def test_a_new_setting_cannot_be_slipped_into_a_stored_run(later):
    with open("cem/config.toml", "r+") as file:
        text = file.read()
        file.seek(0)
        file.write("gain = 2.0\n" + text)
    done = later("resume", "cem", "--frames", "900")
    assert done.returncode == 2 and "gain = 2.0, but the run was made with 1.0" in done.stderr


@pytest.mark.parametrize("made_by", ["the first release", "this release"])
def test_repeating_a_studys_command_continues_it_with_its_own_defaults(later, made_by):
    command = ["compare", "study.toml", "--jobs", "1"]
    if made_by == "this release":
        shutil.rmtree("study")
        assert main([*command, "--seeds", "1"]) == 0
    done = later(*command, "--seeds", "3", "--selection", "rank", "--rerun-changed")
    finished = 4 if made_by == "the first release" else 2
    assert f"9 runs: {finished} already finished" in done.stdout and done.returncode == 0, done.stderr
    assert "keeps the" in done.stderr and "mutation_rate" in done.stderr

    runs = pd.read_csv("study/runs.csv").set_index(["variant", "seed"])["folder"]
    old, added, other = (
        settings_of(f"study/{runs[key]}") for key in [("hybrid", 0), ("hybrid", 2), ("rank", 2)]
    )
    for spec, began in zip(added["learners"], migrated("settings", old, 1)["learners"], strict=True):
        assert parse_spec(spec.replace(",whim=0", "")) == parse_spec(began)
    assert (added["gain"], added["mutation_rate"]) == (1, 0.9)
    assert {name for name in added if added[name] != other[name]} == {"selection"}
    options = parse_spec(settings_of(f"study/{runs['mine', 2]}")["mutation"]).options
    assert (options["fraction"], options["limit"], options["drift"]) == (0.5, 100, 0)

    refused = later(*command, "--mutation-rate", "0.4")
    assert refused.returncode == 2 and "mutation_rate was 0.9 and is now 0.4" in refused.stderr


def test_a_flag_that_is_dropped_is_a_change_and_not_a_former_default(capsys):
    command = ["compare", "study.toml", "--jobs", "1", "--seeds", "1", "--out", "other"]
    assert main([*command, "--population", "6"]) == 0
    assert main(command) == 2
    assert "population was 6 and is now 20" in capsys.readouterr().err
    assert json.loads(Path("other/study.json").read_text())["format"] == FORMAT_VERSION


@pytest.mark.parametrize(
    "file", sorted(STORED.parent.glob("**/config.toml")), ids=lambda file: file.parent.name
)
def test_migrated_settings_name_every_setting_and_do_not_change_when_migrated_again(file):
    settings = migrated("settings", tomllib.loads(file.read_text()), 1)
    # A setting that is left out would take today's default, unnoticed.
    assert stored_settings(erl.Config(**settings)).keys() - settings.keys() <= set(
        settings_with(Trait.NEUTRAL)
    )
    assert migrated("settings", settings, 1) == settings
