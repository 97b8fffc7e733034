"""What newcomers do: environments that bend Gymnasium's API, `~` in paths, and values of the wrong kind."""

import json
import subprocess
import sys

import numpy as np
import pytest

import erl
from erl.cli import main
from tests.envs import Recorder
from tests.runs import UNPROBED, assert_same_run, log, tiny
from trackers.plots import plot_runs


class Bent(Recorder):
    def __init__(self, how=""):
        super().__init__()
        self.how = how

    def reset(self, *, seed=None, options=None):
        result = super().reset(seed=seed)
        return result[0] if self.how == "old reset" else result

    def step(self, action):
        observation, reward, terminated, truncated, _ = super().step(action)
        if self.how == "old step":
            return observation, reward, terminated, {}
        reward = {"array": np.array([reward]), "pair": np.ones(2), "none": None}.get(self.how, reward)
        return observation, reward, terminated, truncated, {"paid": reward, "phase": "early"}


def bent(out, how="", **changes):
    return tiny(out, env=Bent, env_kwargs={"how": how}, frames=200, **changes)


@pytest.mark.parametrize("frame_skip", [1, 2])
def test_a_reward_in_an_array_of_one_counts_as_that_number(tmp_path, frame_skip):
    plain, boxed = (
        erl.train(bent(tmp_path / name, name, frame_skip=frame_skip, track_info="paid"))
        for name in ("plain", "array")
    )
    assert boxed.test_return == plain.test_return
    for column in ("fitness", "info_paid"):
        assert boxed.log("population")[column].equals(plain.log("population")[column])


@pytest.mark.parametrize(
    ("how", "changes", "message"),
    [
        ("old reset", {}, r"reset\(\) must return \(observation, info\).*old Gym API"),
        ("old step", {}, "truncated, info\\), not 4 values.*old Gym API"),
        ("old step", {"frame_skip": 2}, "not 4 values"),
        ("pair", {}, "The reward must be one number, not array"),
        ("none", {}, "The reward must be one number, not None"),
    ],
)
def test_a_broken_api_gets_the_cause_and_no_traceback(tmp_path, how, changes, message):
    with pytest.raises(erl.RunError, match=message) as caught:
        erl.train(bent(tmp_path, how, **UNPROBED, **changes))
    assert "playing member 0" in str(caught.value) and "\n" not in str(caught.value)


def test_a_tracked_entry_that_is_text_is_refused_before_training(tmp_path):
    with pytest.raises(erl.InputError, match=r"info\['phase'\] must be one number, not 'early'") as caught:
        erl.train(bent(tmp_path / "run", "", **UNPROBED, track_info="phase"))
    assert "\n" not in str(caught.value) and not (tmp_path / "run").exists()


def test_a_tracked_key_that_never_appears_gets_one_warning(tmp_path, caplog):
    erl.train(bent(tmp_path, track_info=("paid", "piad"), population=2))
    assert [message.split("'")[1] for message in caplog.messages] == ["piad"]
    assert log(tmp_path).info_piad.isna().all()


def test_a_run_ends_once_its_faulty_test_environment_is_mended(tmp_path):
    code = tmp_path / "exam.py"
    text = (
        "from tests.envs import Recorder\n"
        "class Exam(Recorder):\n"
        "    def step(self, action):\n"
        "        return self.observation, float('{}'), True, False, dict()\n"
    )
    code.write_text(text.format("nan"))
    # One member that never changes, so the first champion reigns to the end.
    still = {"population": 1, "updates_per_frame": 0, "normalize_observations": False, "migrants": 0}
    with pytest.raises(erl.RunError, match=r"no test score.*Fix the environment, then resume"):
        erl.train(tiny(tmp_path / "a", env=Recorder, frames=400, test_env=f"{code}:Exam", **still))
    code.write_text(text.format("7.25"))
    assert erl.resume(tmp_path / "a").test_return == log(tmp_path / "a").test_return.iloc[-1] == 7.25


def test_resume_is_only_advised_for_a_run_and_can_be_pasted(tmp_path):
    (tmp_path / "checkpoints").mkdir()
    with pytest.raises(erl.InputError, match="has checkpoints, which a run would overwrite"):
        erl.train(tiny(tmp_path))
    erl.train(config := tiny(tmp_path / "my run", frames=20))
    with pytest.raises(erl.InputError, match=r"erl resume '.*my run'"):
        erl.train(config)


def test_the_plot_of_one_generation_shows_its_fitness(tmp_path):
    erl.train(tiny(tmp_path, frames=160))
    assert [line.get_marker() for line in plot_runs([tmp_path]).axes[1].lines] == [".", "."]


def test_the_help_of_compare_gives_a_studys_own_defaults(capsys):
    with pytest.raises(SystemExit):
        main(["compare", "--help"])
    assert "(default: growing)" in " ".join(capsys.readouterr().out.split())


def test_a_tilde_means_home_in_every_path(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    run = erl.train(tiny("~/a", frames=100))
    erl.load_policy("~/a").save("~/new/policy.safetensors")
    assert erl.evaluate("~/new/policy.safetensors")["mean"] == run.test_return
    assert erl.train(tiny("~/b", frames=100, init_policy="~/a")).config.init_policy == str(tmp_path / "a")
    assert main(["--config=~/a/config.toml", "--out=~/c"]) == 0
    assert_same_run(tmp_path / "a", tmp_path / "c")
    assert main(["plot", "~/a", "--to=~/a.svg"]) == 0
    assert (tmp_path / "a.svg").is_file() and not (tmp_path / "~").exists()


def test_numpy_values_count_as_plain_ones(tmp_path):
    run = erl.train(tiny(tmp_path, frames=np.int64(100), seed=np.int64(3), hidden=np.array([4, 4])))
    assert (run.config.seed, run.config.hidden) == (3, (4, 4))
    result = erl.evaluate(run.folder, episodes=np.int64(2), seed=np.int64(1))
    assert json.loads(json.dumps(result))["episodes"] == 2


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"population": True}, "population cannot be True: it is not an on/off setting"),
        ({"workers": True}, "not an on/off setting"),
        ({"env": Recorder()}, "not an instance"),
    ],
)
def test_a_value_of_the_wrong_kind_is_refused(settings, message):
    with pytest.raises(erl.InputError, match=message):
        erl.Config(**{"env": "x"} | settings)


def test_studies_need_no_import_of_their_own():
    subprocess.run([sys.executable, "-c", "import erl; erl.studies.compare"], check=True)


@pytest.mark.parametrize("method", ["act", "predict"])
def test_what_is_no_observation_is_named(tmp_path, method):
    decide = getattr(erl.train(tiny(tmp_path, frames=10)).policy, method)
    with pytest.raises(erl.InputError, match=r"env\.reset\(\) returns \(observation, info\)"):
        decide((np.zeros(3), {}))
    for wrong in (None, ["a", "b", "c"], [[1, 2], [3]], {"angle": 1}):
        with pytest.raises(erl.InputError, match=r"must be numbers of the shape \(3,\)"):
            decide(wrong)
    np.testing.assert_array_equal(decide(np.array([1, 0, 0], object))[0], decide([1.0, 0, 0])[0])
