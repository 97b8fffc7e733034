"""Damaged files, full disks, and logs that other programs have saved."""

import codecs
import errno
import itertools
import os
import re
import shutil

import numpy as np
import pytest

import erl
from erl import storage
from erl.cli import main
from erl.settings.toml_files import read_settings
from tests.faulty_envs import drift
from tests.runs import assert_same_run
from tests.stopped_runs import Crash, checkpoints, command, contents, crash_after, crashed, linux_only
from trackers.reading import LogError, read_log


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("originals")
    return erl.train(erl.Config(**drift(folder / "unbroken"))).folder, crashed(drift(folder / "crashed"))


@pytest.fixture
def unbroken(originals):
    return originals[0]


@pytest.fixture
def folder(originals, tmp_path):
    return shutil.copytree(originals[1], tmp_path / "run")


def flip(path, position=-9):
    data = bytearray(path.read_bytes())
    data[position] ^= 4
    path.write_bytes(data)


def truncate(path):
    path.write_bytes(path.read_bytes()[:-40])


def test_stored_trees_come_back_as_they_were(tmp_path):
    tree = {
        "turned": np.arange(6.0).reshape(2, 3).T,
        "parts": [np.zeros((0, 2), bool), np.array(7), None, "é"],
    }
    storage.save(tmp_path / "file", "test", tree)
    np.testing.assert_equal(storage.load(tmp_path / "file", "test"), tree)
    with pytest.raises(erl.InputError, match="holds a test, not a policy"):
        erl.load_policy(tmp_path / "file")


def test_no_flipped_bit_loads_as_other_data(tmp_path):
    file, tree = tmp_path / "file", {"weights": np.arange(3, dtype=np.float32), "count": 12}
    storage.save(file, "test", tree)
    original = file.read_bytes()
    for position, bit in itertools.product(range(len(original)), range(8)):
        file.write_bytes(
            original[:position] + bytes([original[position] ^ 1 << bit]) + original[position + 1 :]
        )
        with pytest.raises(erl.InputError, match="file"):
            storage.load(file, "test")


@pytest.mark.parametrize("damage", [flip, truncate])
@pytest.mark.parametrize("patterns", [["generation-*"], ["replay-*", "spare-replay-*"]])
def test_a_damaged_checkpoint_falls_back_to_the_one_before(folder, unbroken, caplog, patterns, damage):
    for pattern in patterns:
        damage(victim := max(folder.glob(f"checkpoints/{pattern}")))
    earlier = checkpoints(folder)[-2]
    erl.resume(folder)
    assert re.search(f"{victim.name} is damaged.* Falling back to {earlier.name}", caplog.text)
    assert_same_run(unbroken, folder)


@pytest.mark.parametrize("damage", [flip, os.remove])
def test_damaged_replay_that_all_checkpoints_share_is_mended_from_its_spare(folder, unbroken, caplog, damage):
    pieces = {path: path.read_bytes() for path in folder.glob("checkpoints/replay-*")}
    for path in pieces:
        damage(path)
    with pytest.raises(Crash):
        erl.resume(folder, on_generation=crash_after(0), keep_checkpoints=100)
    assert f"Falling back to spare-{max(pieces).name}" in caplog.text
    assert max(pieces).read_bytes() == pieces[max(pieces)]
    erl.resume(folder)
    assert_same_run(unbroken, folder)


def test_a_finished_runs_damaged_policy_is_made_again(tmp_path, unbroken):
    flip(shutil.copytree(unbroken, tmp_path / "run") / "policy.safetensors")
    with pytest.raises(erl.InputError, match="checksum"):
        erl.load_policy(tmp_path / "run")
    erl.resume(tmp_path / "run")
    assert_same_run(unbroken, tmp_path / "run")


def test_with_every_checkpoint_damaged_nothing_changes_and_the_remedy_works(folder, unbroken, caplog):
    for path in checkpoints(folder):
        truncate(path)
    before = contents(folder)
    with pytest.raises(erl.InputError, match=f"{path.name} is damaged.*delete"):
        erl.resume(folder)
    assert contents(folder) == before
    shutil.rmtree(folder / "checkpoints")
    erl.resume(folder)
    assert "repeated from its start" in caplog.text
    assert_same_run(unbroken, folder)


def test_a_newer_format_is_refused_and_left_alone(folder, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(storage, "FORMAT_VERSION", storage.FORMAT_VERSION + 1)
        later.setattr(storage, "_checksum", lambda *_: "of another kind")
        storage.save(checkpoints(folder)[-1], "checkpoint", {})
    before = contents(folder)
    with pytest.raises(erl.InputError, match=f"{checkpoints(folder)[-1].name} has the newer format.*Upgrade"):
        erl.resume(folder, frames=2000)
    assert contents(folder) == before


def test_old_checkpoints_and_their_steps_are_removed(tmp_path):
    run = erl.train(erl.Config(**drift(tmp_path, frames=1500, checkpoint_every=1, keep_checkpoints=2)))
    assert len(checkpoints(tmp_path)) == 2
    needed = {
        tuple(piece) for path in checkpoints(tmp_path) for piece in storage.load(path, "checkpoint")["replay"]
    }
    assert len(list(tmp_path.glob("checkpoints/*replay-*"))) == 2 * len(needed)
    assert min(needed)[0] > 1500 - 3 * run.config.buffer_size
    kept = sorted(tmp_path.glob("policies/frames-*"))
    assert len(kept) <= 3 and kept[-1].read_bytes() == (tmp_path / "policy.safetensors").read_bytes()


@pytest.mark.parametrize("victim", ["config.toml", "learners.csv", "replay-", "generation-"])
def test_a_full_disk_is_a_clear_error_and_loses_nothing(folder, unbroken, monkeypatch, capsys, victim):
    def fsync(descriptor):
        if any(folder.rglob(f"{victim}*.partial")):
            os.ftruncate(descriptor, 10)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    before = {path: path.read_bytes() for path in checkpoints(folder)}
    with monkeypatch.context() as full:
        full.setattr(os, "fsync", fsync)
        assert main(["resume", str(folder)]) == 1
    assert re.search("(?s)free some space.*To continue", capsys.readouterr().err)
    assert {path: path.read_bytes() for path in checkpoints(folder)} == before
    assert not list(folder.rglob("*.partial"))
    erl.resume(folder)
    assert_same_run(unbroken, folder)


@linux_only
def test_a_write_that_the_system_cuts_short_loses_nothing(folder, unbroken):
    import resource

    size = checkpoints(folder)[-1].stat().st_size // 2
    with command(
        "resume", folder, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
    ) as run:
        assert "Cannot write to" in run.communicate()[1]
    assert run.returncode == 1
    erl.resume(folder)
    assert_same_run(unbroken, folder)


def european(text):
    return re.sub(r"(?<=\d)\.(?=\d)", ",", text.replace(",", ";"))


SAVED_AS = {
    "BOM and CRLF": lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
    "semicolons and decimal commas": lambda text: european(text).encode(),
    "UTF-16 with tabs": lambda text: text.replace(",", "\t").encode("utf-16"),
    "a title and blank rows": lambda text: ("My run\n" + text.replace("\n", "\n\n,,,\n")).encode(),
    "quoted decimal commas": lambda text: re.sub(r"(-?\d+)\.([\de-]+)", r'"\1,\2"', text).encode(),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_logs_and_configs_from_other_programs_read_and_resume(folder, unbroken, form):
    for path in folder.glob("*.csv"):
        clean = read_log(path)
        path.write_bytes(SAVED_AS[form](path.read_text()))
        assert read_log(path).equals(clean)
    config = folder / "config.toml"
    config.write_text(config.read_text(), "utf-16" if "UTF-16" in form else "utf-8-sig", newline="\r\n")
    for spare in folder.glob("checkpoints/*.rows"):
        spare.unlink()
    erl.resume(folder)
    assert_same_run(unbroken, folder)


def test_logs_that_were_rounded_torn_or_deleted_are_restored_and_the_edit_is_kept(folder, unbroken, caplog):
    rounded = re.sub(r"(\.\d\d)\d+", r"\1", (folder / "progress.csv").read_text())
    (folder / "progress.csv").write_text(rounded)
    truncate(folder / "population.csv")
    (folder / "learners.csv").unlink()
    erl.resume(folder)
    assert_same_run(unbroken, folder)
    assert [path.read_text() for path in folder.glob("*.edited-*")] == [rounded]
    assert "progress.edited-1.csv" in caplog.text


def test_a_log_that_is_lost_twice_over_is_named(folder):
    flip(folder / "learners.csv", 300)
    flip(folder / "checkpoints" / "learners.rows", 300)
    before = contents(folder)
    with pytest.raises(erl.InputError, match=r"Neither .*learners.csv"):
        erl.resume(folder)
    assert contents(folder) == before


def test_a_torn_last_row_is_left_out_and_a_ragged_one_is_named(tmp_path):
    file = tmp_path / "progress.csv"
    file.write_text("generation,frames,test_return\n1,100,-3.5\n2,20")
    assert read_log(file).to_dict("list") == {"generation": [1], "frames": [100], "test_return": [-3.5]}
    file.write_text("generation,frames,test_return\n1,100,-3,5\n")
    with pytest.raises(LogError, match=r"Row 1 .* has 4 cells"):
        read_log(file)


def test_a_rearranged_log_reads_and_thousands_separators_are_named(tmp_path):
    file = tmp_path / "progress.csv"
    file.write_text(
        "Test Return;Frames;Generation;Remarks\n\N{MINUS SIGN}3,5;100,0;1;good\nn/a;200;2;\n", "utf-8"
    )
    np.testing.assert_equal(
        read_log(file).to_dict("list"),
        {
            "test_return": [-3.5, np.nan],
            "frames": [100, 200],
            "generation": [1, 2],
            "remarks": ["good", None],
        },
    )
    for text in ("generation;frames\n1;30.000\n", "generation\tframes\n1\t30,000\n"):
        file.write_text(text)
        with pytest.raises(LogError, match=r"column frames .*'30\.000' .*separators"):
            read_log(file)


def test_no_break_spaces_round_a_setting_are_spaces(tmp_path):
    (tmp_path / "run.toml").write_text('seed\xa0=\xa03\nout =\xa0"a\xa0b"\n', "utf-8")
    assert read_settings(tmp_path / "run.toml") == {"seed": 3, "out": "a\xa0b"}
