"""Scoring, filming and fine-tuning a saved policy, and the TensorBoard mirror."""

import json
import shutil
import sys

import numpy as np
import pytest
from PIL import Image, ImageSequence

import erl
from erl.cli import main
from erl.hybrid.build.engine import assemble
from erl.policies.policy import parts_of
from tests.faulty_envs import Drift, drift
from tests.runs import assert_same_run, log
from tests.stopped_runs import crashed


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return erl.train(erl.Config(**drift(tmp_path_factory.mktemp("run"))))


def test_evaluate_repeats_the_logged_score_and_extends_it(run, capsys):
    assert main(["evaluate", str(run.folder), "--episodes", "5", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert np.mean(result["returns"][:2]) == log(run.folder)["test_return"].iloc[-1]
    assert len(set(result["seeds"])) == 5
    assert erl.evaluate(run.policy, seed=7, episodes=2)["seeds"] == [7, 8]


@pytest.mark.parametrize("suffix", [".gif", ".mp4"])
def test_a_video_shows_each_step_of_the_first_episode(run, tmp_path, suffix):
    path = tmp_path / "new" / f"episode{suffix}"
    read = pytest.importorskip("imageio_ffmpeg").read_frames if suffix == ".mp4" else None
    assert main(["evaluate", str(run.folder), "--seed", "4", "--video", str(path)]) == 0
    if read:
        about, *frames = read(str(path))
        pictures = [
            np.frombuffer(frame, np.uint8).reshape(*about["size"][::-1], 3)[..., 0] for frame in frames
        ]
        assert about["fps"] == 10
    else:
        with Image.open(path) as gif:
            pictures = [np.array(frame.convert("L")) for frame in ImageSequence.Iterator(gif)]
            assert gif.info["duration"] == 100
    (env := Drift()).reset(seed=4)
    assert [(picture[10] > 128).sum() for picture in pictures] == [4 * step for step in range(env.length + 1)]
    assert list(path.parent.iterdir()) == [path]


def test_videos_that_cannot_be_made_name_the_remedy(run, tmp_path, monkeypatch):
    with pytest.raises(erl.InputError, match=r"\.gif or \.mp4"):
        erl.evaluate(run.folder, video=tmp_path / "episode.avi")
    with pytest.raises(erl.InputError, match='must accept render_mode="rgb_array"'):
        erl.evaluate(run.folder, env=lambda: Drift(), video=tmp_path / "episode.gif")
    monkeypatch.setattr(Drift, "render", lambda _: None)
    with pytest.raises(erl.InputError, match="cannot be drawn"):
        erl.evaluate(run.folder, env=Drift, video=tmp_path / "episode.gif")
    monkeypatch.setitem(sys.modules, "imageio_ffmpeg", None)
    with pytest.raises(erl.InputError, match='extra video, run: pip install "imageio-ffmpeg>='):
        erl.evaluate(run.folder, video=tmp_path / "episode.mp4")
    assert not list(tmp_path.iterdir())


def test_every_member_and_learner_starts_as_the_initial_policy(run):
    settings = drift(None, init_policy=run.folder, seed=5)
    del settings["hidden"]
    engine, saved = assemble(erl.Config(**settings)), parts_of(run.policy)[0]
    scaling = engine.normaliser.scaling
    learners = [engine.portfolio.actor(index, scaling).greedy() for index in range(3)]
    states = np.random.default_rng(0).normal(size=(20, 2)).astype(np.float32)
    wanted = saved.network.outputs_on(saved.weights, saved.scaling(states))
    for actor in engine.population.actors(scaling) + learners:
        np.testing.assert_array_equal(actor.network.outputs_on(actor.weights, actor.scaling(states)), wanted)


def test_fine_tuning_resumes_after_the_initial_policy_is_gone(run, tmp_path):
    source = shutil.copy(run.folder / "policy.safetensors", tmp_path)
    whole = erl.train(erl.Config(**drift(tmp_path / "whole", init_policy=source)))
    crashed(drift(tmp_path / "run", init_policy=source))
    (tmp_path / "policy.safetensors").unlink()
    erl.resume(tmp_path / "run")
    assert_same_run(whole.folder, tmp_path / "run")
    np.testing.assert_array_equal(
        parts_of(whole.policy)[0].scaling.shift, parts_of(run.policy)[0].scaling.shift
    )


@pytest.mark.parametrize(
    ("changes", "message"), [({"hidden": (9,)}, "Set --hidden"), ({"env": "Pendulum-v1"}, "does not fit")]
)
def test_an_initial_policy_that_does_not_fit_is_refused(run, tmp_path, changes, message):
    with pytest.raises(erl.InputError, match=message):
        erl.train(erl.Config(**drift(tmp_path / "run", init_policy=run.folder, **changes)))
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("turned_on", ["at the start", "on resuming", "when finished"])
def test_tensorboard_shows_each_logged_point_once(run, tmp_path, turned_on):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    if turned_on == "when finished":
        shutil.copytree(run.folder, tmp_path, dirs_exist_ok=True)
    else:
        crashed(drift(tmp_path, tensorboard=turned_on == "at the start"))
    erl.resume(tmp_path, **({} if turned_on == "at the start" else {"tensorboard": True}))
    board = events.EventAccumulator(
        str(tmp_path / "tensorboard"), {"histograms": 0}, purge_orphaned_data=False
    )
    board.Reload()
    learners = log(tmp_path, "learners")
    for tag, table, column in [
        ("progress/test_return", log(tmp_path), "test_return"),
        ("progress/fitness_best", log(tmp_path), "fitness_best"),
        ("learners/updates/td3-1", learners[learners["learner"] == "td3-1"], "updates"),
    ]:
        wanted = table[["frames", column]].dropna().to_numpy(np.float32)
        np.testing.assert_array_equal([(point.step, point.value) for point in board.Scalars(tag)], wanted)
    best = [each.histogram_value.max for each in board.Histograms("population/fitness")]
    assert best == list(log(tmp_path)["fitness_best"].dropna())


def test_tensorboard_keeps_the_sides_of_the_contest_apart(tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    erl.train(erl.Config(**drift(tmp_path, tensorboard=True, islands="es,linear=true")))
    board, sides = events.EventAccumulator(str(tmp_path / "tensorboard")), log(tmp_path, "islands")
    board.Reload()
    assert sides["side"].nunique() == 3
    for side, rows in sides.groupby("side"):
        shown = [point.value for point in board.Scalars(f"islands/share/{side}")]
        np.testing.assert_array_equal(shown, rows["share"].to_numpy(np.float32))


def test_export_does_not_overwrite_a_log(run, capsys):
    assert main(["export", str(run.folder), "--to", str(run.folder / "progress.csv")]) == 2
    assert "one of a run's logs" in capsys.readouterr().err
