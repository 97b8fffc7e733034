import importlib.util
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import erl
from erl.cli import main
from erl.policies.policy import parts_of
from tests.faulty_envs import Drift, drift
from tests.runs import ROOT, assert_same_run, log
from tests.stopped_runs import Crash, checkpoints, command, contents, crash_after, crashed, flags, linux_only


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return erl.train(erl.Config(**drift(tmp_path_factory.mktemp("unbroken")))).folder


@linux_only
def test_sigkill_at_any_write_changes_nothing(tmp_path, unbroken):
    subprocess.run([sys.executable, "-m", "tests.erl.runs.kill_at", tmp_path, "3"], cwd=ROOT, check=True)
    killed = list(tmp_path.glob("killed-*"))
    begun = [folder for folder in killed if (folder / "config.toml").exists()]
    assert any(not checkpoints(folder) for folder in begun)
    assert any(list(folder.glob("checkpoints/generation-*.partial")) for folder in begun)
    assert any(list(folder.glob("checkpoints/replay-*.partial")) for folder in begun)
    for folder in killed:
        if folder in begun:
            erl.resume(folder)
        else:
            erl.train(erl.Config(**drift(folder)))
        assert_same_run(unbroken, folder)
        assert not [*folder.rglob("*.partial"), *folder.glob("*.edited-*")]


@pytest.mark.parametrize(
    "changes",
    [
        {"split": "adaptive", "eval_every": "auto", "frames": 3000, "updates_per_frame": 0.05},
        {"learners": "none", "evolution": "cem"},
        {"population": 0, "overlap": False, "buffer_size": 40},
        {"env": "CartPole-v1", "learners": "auto", "transfer_env": "CartPole-v1,sutton_barto_reward=true"},
        {"env": "FrozenLake-v1", "learners": "sac", "fitness_episodes": 2},
    ],
)
def test_a_run_that_crashes_again_and_again_ends_as_the_unbroken_one(tmp_path, changes):
    whole = erl.train(erl.Config(**drift(tmp_path / "whole", **changes)))
    folder = crashed(drift(tmp_path / "broken", **changes), whole.frames // 4)
    for share in (0.5, 0.7):
        with pytest.raises(Crash):
            erl.resume(folder, on_generation=crash_after(share * whole.frames))
    rows = []
    erl.resume(folder, on_generation=rows.append)
    assert_same_run(whole.folder, folder)
    assert rows[0]["generation"] > 1
    if "transfer_env" in changes:
        assert log(folder, "transfer").equals(log(whole.folder, "transfer"))


@pytest.mark.parametrize("frames", [5, 437, 899])
def test_an_extended_run_equals_the_longer_one(tmp_path, unbroken, frames):
    short = erl.train(erl.Config(**drift(tmp_path / "run", frames=frames, checkpoint_every="auto")))
    last, rows = len(short.log()), []
    assert erl.resume(short.folder, frames=900, on_generation=rows.append).finished
    assert_same_run(unbroken, short.folder)
    assert rows[0]["generation"] == last
    assert erl.resume(short.folder).config.frames == 900


def test_a_moved_folder_resumes_with_workers(tmp_path, unbroken):
    moved = crashed(drift(tmp_path / "here")).rename(tmp_path / "over there")
    assert main(["resume", str(moved), "--workers", "2"]) == 0
    assert_same_run(unbroken, moved)


def test_the_stored_config_reruns_the_run(tmp_path, unbroken):
    assert main(["--config", str(unbroken / "config.toml"), "--out", str(tmp_path)]) == 0
    assert_same_run(unbroken, tmp_path)


def test_resuming_a_finished_run_changes_nothing(unbroken):
    before = contents(unbroken)
    assert erl.resume(unbroken).finished
    with pytest.raises(erl.InputError, match="900 frames already"):
        erl.resume(unbroken, frames=800)
    with pytest.raises(erl.InputError, match="seed cannot change"):
        erl.resume(unbroken, seed=1, frames=1000)
    with pytest.raises(erl.InputError, match="erl resume"):
        erl.train(erl.Config(**drift(unbroken)))
    assert contents(unbroken) == before


def test_a_limit_below_the_checkpoint_is_refused_even_without_the_log(tmp_path):
    folder = crashed(drift(tmp_path))
    (folder / "progress.csv").unlink()
    with pytest.raises(erl.InputError, match="frames already"):
        erl.resume(folder, frames=100)


@pytest.mark.parametrize(
    ("old", "new", "name"),
    [("seed = 0", "seed = 1", "seed"), ("td3,gamma=0.9,", "td3,gamma=0.8,", "learners")],
)
def test_an_edited_config_is_refused_by_name(tmp_path, old, new, name):
    config = crashed(drift(tmp_path)) / "config.toml"
    config.write_text(config.read_text().replace(old, new))
    before = contents(tmp_path)
    with pytest.raises(erl.InputError, match=f"config.toml has {name} = "):
        erl.resume(tmp_path)
    assert contents(tmp_path) == before


def test_a_python_object_must_be_given_again(tmp_path, unbroken):
    crashed(drift(tmp_path, env=lambda: Drift()))
    with pytest.raises(erl.InputError, match=r"erl.resume\(.*env=\.\.\.\)"):
        erl.resume(tmp_path)
    erl.resume(tmp_path, env=lambda: Drift(), workers=1)
    assert log(tmp_path, "population").equals(log(unbroken, "population"))


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The current folder, with a user's environment, operator and data."""
    folder = tmp_path / "my project"
    folder.mkdir()
    (folder / "gain.txt").write_text("0.2")
    (folder / "my_ops.py").write_text(
        "def pick(fitness, count, rng):\n    return rng.integers(2, size=count)\n"
    )
    (folder / "my_env.py").write_text(
        (ROOT / "tests" / "faulty_envs.py").read_text()
        + "\ndef scaled(gain):\n"
        + "    factor = float(Path(gain).read_text())\n"
        + "    return gymnasium.wrappers.TransformReward(Drift(), lambda reward: factor * reward)\n"
        + "if 'Resumed-v0' not in gymnasium.registry:\n    gymnasium.register('Resumed-v0', Drift)\n"
    )
    monkeypatch.chdir(folder)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr("gymnasium.envs.registration.registry", registry := dict(erl.envs.gymnasium.registry))
    monkeypatch.setattr("gymnasium.registry", registry)
    yield folder
    sys.modules.pop("my_env", None)


@pytest.mark.parametrize(
    ("env", "keywords"), [("my_env.py:Resumed-v0", {}), ("my_env:scaled", {"gain": "gain.txt"})]
)
def test_local_code_resumes_with_workers_from_another_folder(tmp_path, project, env, keywords):
    settings = drift(tmp_path / "run", env=env, env_kwargs=keywords, selection="my_ops.py:pick")
    whole = erl.train(erl.Config(**settings | {"out": tmp_path / "whole"}))
    crashed(settings)
    with command("resume", "run", "--workers", 1, cwd=tmp_path) as process:
        assert (process.communicate()[1], process.returncode) == ("", 0)
    assert log(tmp_path / "run", "population").equals(log(whole.folder, "population"))
    assert erl.evaluate(tmp_path / "run")["mean"] == whole.test_return


def test_a_module_is_the_current_folders_and_not_that_of_an_earlier_run(tmp_path, project):
    (earlier := tmp_path / "earlier").mkdir()
    (earlier / "my_env.py").write_text((ROOT / "tests" / "faulty_envs.py").read_text())
    erl.train(erl.Config(**drift(tmp_path / "first", env=f"{earlier}/my_env.py:Drift", frames=20)))
    keywords = {"gain": "gain.txt"}
    run = erl.train(
        erl.Config(**drift(tmp_path / "second", env="my_env:scaled", env_kwargs=keywords, frames=20))
    )
    assert run.finished and Path(sys.modules["my_env"].__file__).parent == project


def test_lost_code_is_replaced_by_the_runs_own_copy(tmp_path, project):
    (project / "ops").mkdir()
    (project / "my_ops.py").rename(project / "ops" / "my_env.py")  # a namesake of the environment's file
    settings = drift(tmp_path / "run", env="my_env.py:Drift", selection="ops/my_env.py:pick")
    whole = erl.train(erl.Config(**settings | {"out": tmp_path / "whole"}))
    crashed(settings)
    shutil.rmtree(project / "ops")
    (project / "my_env.py").unlink()
    run = erl.resume(tmp_path / "run")
    np.testing.assert_array_equal(parts_of(run.policy)[0].weights, parts_of(whole.policy)[0].weights)
    assert erl.evaluate(max(whole.folder.glob("policies/frames-*")))["mean"] == whole.test_return


@pytest.mark.parametrize("workers", [0, 1])
def test_editing_the_environment_does_not_reach_a_run_under_way(tmp_path, project, unbroken, workers):
    config = erl.Config(**drift(tmp_path / "run", env="my_env.py:Drift", workers=workers))
    erl.train(config, on_generation=lambda _: (project / "my_env.py").write_text("half a thought ("))
    assert log(tmp_path / "run", "population").equals(log(unbroken, "population"))


def test_changed_spaces_are_refused(tmp_path, project):
    crashed(drift(tmp_path / "run", env="my_env.py:Drift"))
    file = project / "my_env.py"
    file.write_text(file.read_text().replace("Box(-1, 1, (2,))", "Box(-1, 1, (3,))"))
    with pytest.raises(erl.InputError, match="environment's actions has changed"):
        erl.resume(tmp_path / "run")


@pytest.mark.parametrize(("env", "package"), [("Hopper-v5", "mujoco"), ("BipedalWalker-v3", "Box2D")])
def test_workers_and_resume_give_the_same_bytes_on_simulators(tmp_path, env, package):
    if importlib.util.find_spec(package) is None:
        pytest.skip(f"needs {package}")
    changes = {"env": env, "max_episode_steps": 30, "frames": 1200, "eval_every": 600, "learners": ("sac",)}
    whole = erl.train(erl.Config(**drift(tmp_path / "whole", **changes)))
    crashed(drift(tmp_path / "run", workers=1, **changes))
    erl.resume(tmp_path / "run", workers=2)
    assert_same_run(whole.folder, tmp_path / "run")


def test_the_time_limit_stops_resumably(tmp_path, unbroken, capsys):
    assert main(flags(drift(tmp_path, time_limit=1e-6, checkpoint_every="auto"))) == 0
    assert f"resume {tmp_path}" in capsys.readouterr().out
    rows = []
    erl.resume(tmp_path, on_generation=rows.append)
    assert rows[0]["generation"] == 2
    assert_same_run(unbroken, tmp_path)
