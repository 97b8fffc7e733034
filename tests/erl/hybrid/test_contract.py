"""What sessions, resume, plots and studies rely on, for every loop in the table."""

import pytest

import erl
from erl import storage
from erl.cli import main
from erl.runs.loops import LOOPS, make_loop
from erl.runs.stopping import Stopper
from erl.settings.subjects import subject_of
from tests.faulty_envs import drift
from tests.runs import ROOT, assert_same_run, log
from tests.stopped_runs import crashed

FRAMES = 930
ON_DATA = {"hidden": (8,), "batch_size": 24, "eval_every": 300}
FLOWERS = ROOT / "examples" / "flowers.csv"
# Each takes at least six generations, and evaluates in some but not in the first.
SETTINGS = {
    "hybrid": drift(None, eval_every=300),
    "function": {"objective": "rastrigin,genes=6,noise=2", "population": 40, "eval_every": 100},
    "gan": {"objective": "gan,data=ring,rounds=3,test=0.002,validation=0.002", "population": 2, **ON_DATA},
    "supervised": {"objective": f"supervised,data={FLOWERS},target=kind,steps=2", "population": 3, **ON_DATA},
}


def settings_of(name, out=None, **changes):
    return SETTINGS[name] | {"out": out, "frames": FRAMES, "checkpoint_every": "auto"} | changes


@pytest.fixture(scope="module", params=LOOPS)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def unbroken(name, tmp_path_factory):
    return erl.train(erl.Config(**settings_of(name, tmp_path_factory.mktemp("unbroken"))))


def stop_in(generation):
    def on_generation(row):
        if row["generation"] == generation:
            raise erl.Stop

    return on_generation


def test_rows_fill_the_columns_up_to_exactly_the_limit_and_state_is_all_that_matters(name, tmp_path):
    config = erl.Config(**settings_of(name))
    loop, twin = make_loop(config), make_loop(make_loop(config).config)
    assert subject_of(config.objective) == name and list(loop.columns)[-1] == "progress"
    assert {"seconds", "frames_per_second", "test_return", "test_std"} <= set(loop.columns["progress"])
    with loop.opened(tmp_path, Stopper(None), None), twin.opened(tmp_path, Stopper(None), None):
        assert not list(tmp_path.iterdir())
        loop.generation(), loop.generation()
        storage.save(tmp_path / "state", "test", loop.state())
        twin.restore(storage.load(tmp_path / "state", "test"))
        if loop.replay is not None:
            twin.replay.written = loop.replay.written - len(loop.replay)
            twin.replay.extend(loop.replay.read(twin.replay.written, loop.replay.written))
        while loop.frames < FRAMES:
            rows = loop.generation()
            assert rows == twin.generation() and list(rows) == list(loop.columns)
            for table, columns in loop.columns.items():
                assert all(list(row) == columns for row in rows[table])
            (last,) = rows["progress"]
            assert list(last.items())[:2] == [("generation", loop.generations), ("frames", loop.frames)]
    assert loop.frames == loop.state()["frames"] == FRAMES and last["test_return"] is not None


def test_a_crashed_run_and_an_extended_one_end_as_the_unbroken_one(name, unbroken, tmp_path):
    erl.resume(crashed(settings_of(name, tmp_path / "crashed", checkpoint_every=1), FRAMES // 2))
    assert_same_run(unbroken.folder, tmp_path / "crashed")
    erl.train(erl.Config(**settings_of(name, tmp_path / "short", frames=437)))
    erl.resume(tmp_path / "short", frames=FRAMES)
    assert_same_run(unbroken.folder, tmp_path / "short")


def test_the_folder_is_plotted_scored_and_rerun(unbroken, tmp_path):
    assert main(["plot", str(unbroken.folder), "--to", str(tmp_path / "plot.svg")]) == 0
    assert "test return" in (tmp_path / "plot.svg").read_text()
    assert erl.evaluate(unbroken.folder)["mean"] == unbroken.test_return
    assert main(["--config", str(unbroken.folder / "config.toml"), "--out", str(tmp_path / "again")]) == 0
    assert_same_run(unbroken.folder, tmp_path / "again")


def test_stop_gives_a_scored_run_and_leaves_no_trace_once_it_is_resumed(name, unbroken, tmp_path, caplog):
    whole = unbroken.log()
    assert whole["test_return"].isna()[0]
    run = erl.train(erl.Config(**settings_of(name, tmp_path)), on_generation=stop_in(1))
    assert not run.finished and run.frames == whole["frames"][0]
    assert run.log()["test_return"].tolist() == [run.test_return] == [erl.evaluate(tmp_path)["mean"]]
    for generation in (2, 3, 4, 5):
        run = erl.resume(tmp_path, on_generation=stop_in(generation))
        assert len(run.log()) == generation and run.log()["test_return"].iloc[-1] == run.test_return
    assert erl.resume(tmp_path, on_generation=stop_in(len(whole))).finished
    assert_same_run(unbroken.folder, tmp_path)
    assert not list(tmp_path.glob("*.edited-*")) and "repeated" not in caplog.text


def test_stop_at_ends_a_run_at_the_first_score_that_high_until_it_is_lifted(name, unbroken, tmp_path, capsys):
    first = unbroken.log().dropna(subset="test_return").iloc[0]
    run = erl.train(erl.Config(**settings_of(name, tmp_path, stop_at=first["test_return"])))
    assert run.finished and (run.frames, run.test_return) == (first["frames"], first["test_return"])
    assert main(["resume", str(tmp_path), "--stop-at", "-1e9"]) == 0
    assert f"Reached -1e+09 after {run.frames} frames" in capsys.readouterr().out
    assert log(tmp_path)["frames"].iloc[-1] == run.frames
    assert erl.resume(tmp_path, stop_at=None).frames == FRAMES
    assert_same_run(unbroken.folder, tmp_path)
