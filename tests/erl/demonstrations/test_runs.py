"""Whole runs with demonstrations."""

import subprocess
import sys

import numpy as np
import pytest

import erl
from erl.hybrid.build.engine import assemble
from erl.policies.policy import parts_of
from erl.rollout.local import LocalRunner
from erl.studies.digests import file_digests
from tests.envs import Recorder
from tests.runs import TINY, UNPROBED, assert_same_run, log, tiny

# Recorder pays -1 - |action|, so this is the best that there is, and 1 is the worst.
BEST, WORST = 0.0, 1.0
RECORDER = {"env": Recorder, "frames": 400, **UNPROBED}
COUNTING = "steps = 0\n\ndef act(observation):\n    global steps\n    steps += 1\n    return 1e-6 * steps\n"


def save_log(path, action, with_rewards=True):
    rewards = {"rewards": np.full((2, 20), -1 - action)} if with_rewards else {}
    observations = np.tile(np.arange(21.0)[:, None], (2, 1, 1))
    np.savez(path, observations=observations, actions=np.full((2, 20, 1), action), **rewards)
    return path


def after_a_generation(**changes):
    engine = assemble(tiny(None, **RECORDER | changes))
    engine.generation(LocalRunner(engine.tasks))
    return engine


def stop(row):
    raise erl.Stop


def test_a_controllers_frames_count_and_the_user_hears_that_it_is_still_ahead(tmp_path, caplog):
    run = erl.train(tiny(tmp_path, **RECORDER | {"frames": 50}, demonstrations=lambda observation: BEST))
    last = log(tmp_path).iloc[-1]
    assert (last.frames, last.controller_return, last.champion_origin) == (50, -20, "clone")
    assert -21 < run.test_return < -20 and erl.evaluate(tmp_path)["mean"] == run.test_return
    assert "has not passed your controller" in caplog.text


def test_a_file_costs_no_frames_and_reaches_replay_the_learners_and_the_members(tmp_path):
    engine = after_a_generation(demonstrations=save_log(tmp_path / "log.npz", BEST), updates_per_frame=0)
    replay = engine.portfolio.replay
    assert np.count_nonzero(replay.rewards[: len(replay)] == -1) >= 40
    assert len(replay) <= engine.budget.frames + 40
    assert "clone" in {member.ancestor for member in engine.population.members}
    for index in range(engine.learners.count):
        actor = engine.learners.candidate(index).actor
        assert abs(actor.network.outputs_on(actor.weights, actor.scaling(np.float32([[10]])))) < 0.05


class Settling(Recorder):
    """Only the first step costs much, as when a good controller removes an error at once."""

    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, reward if observation[0] == 1 else reward + 0.999999, *rest


def test_a_good_controllers_first_error_is_no_outlier(caplog):
    engine = after_a_generation(env=Settling, demonstrations=lambda observation: BEST)
    assert engine.record.episodes[0].total == pytest.approx(-1, abs=1e-3)
    assert "far larger than all others" not in caplog.text


def test_the_learners_keep_an_initial_policy(tmp_path):
    first = erl.train(tiny(tmp_path / "first", **RECORDER | {"frames": 40}))
    file = save_log(tmp_path / "log.npz", WORST, with_rewards=False)
    engine = after_a_generation(demonstrations=file, init_policy=first.folder, updates_per_frame=0)
    assert np.array_equal(engine.portfolio.genome(0), parts_of(first.policy)[0].weights)
    assert "clone" in {member.ancestor for member in engine.population.members}


def test_a_file_without_rewards_is_only_cloned(tmp_path, caplog):
    engine = after_a_generation(demonstrations=save_log(tmp_path / "log.npz", BEST, False), split="fixed")
    assert len(engine.portfolio.replay) == engine.budget.frames and "only cloned" in caplog.text
    assert engine.evaluator.champions[-1].info["test_return"] > -21


def test_demonstrations_that_are_worse_than_untrained_policies_change_nothing(tmp_path, caplog):
    erl.train(tiny(tmp_path / "alone", **RECORDER))
    erl.train(tiny(tmp_path / "aided", **RECORDER, demonstrations=save_log(tmp_path / "log.npz", WORST)))
    assert_same_run(tmp_path / "alone", tmp_path / "aided")
    assert "does not learn from them" in caplog.text


@pytest.mark.parametrize("evolution", ["cma", "es,linear=true"])
def test_a_strategy_that_takes_no_migrants_starts_from_the_clone(tmp_path, evolution):
    file = save_log(tmp_path / "log.npz", 0.7)
    engine = assemble(tiny(None, **RECORDER, demonstrations=file, evolution=evolution, learners="none"))
    record = engine.generation(LocalRunner(engine.tasks))
    assert np.mean([each.steps.actions for each in record.episodes]) > 0.4  # without it, about 0


def test_a_controller_in_workers_and_a_resumed_run_give_the_same_bytes(tmp_path):
    (tmp_path / "my.py").write_text(COUNTING)
    settings = {"demonstrations": f"{tmp_path}/my.py:act,episodes=3", "frames": 700, "eval_every": 200}
    settings |= {"env": Recorder, **UNPROBED}
    whole = erl.train(tiny(tmp_path / "whole", **settings))
    erl.train(tiny(tmp_path / "broken", **settings, workers=2), on_generation=stop)
    erl.resume(tmp_path / "broken", workers=0)
    assert_same_run(tmp_path / "whole", tmp_path / "broken")
    assert "clone" in set(log(whole.folder, "population").ancestor)


@pytest.mark.parametrize("has_checkpoint", [True, False])
def test_a_run_resumes_after_its_file_has_changed(tmp_path, has_checkpoint):
    settings = RECORDER | {"demonstrations": save_log(tmp_path / "log.npz", BEST), "frames": 700}
    erl.train(tiny(tmp_path / "whole", **settings))
    erl.train(config := tiny(tmp_path / "broken", **settings), on_generation=stop)
    before = file_digests(config)
    save_log(tmp_path / "log.npz", WORST)
    assert file_digests(config) != before
    for file in [] if has_checkpoint else (tmp_path / "broken").glob("checkpoints/*.safetensors"):
        file.unlink()
    erl.resume(tmp_path / "broken")
    assert_same_run(tmp_path / "whole", tmp_path / "broken")


@pytest.mark.parametrize("stack", [1, 2])
def test_a_saved_policy_scores_as_it_did_and_can_be_the_champion(tmp_path, stack):
    first = erl.train(tiny(tmp_path / "first", frames=100, frame_stack=stack))
    second = erl.train(tiny(tmp_path / "second", frames=30, demonstrations=first.folder, hidden=[1]))
    assert second.policy.info["controller_return"] == pytest.approx(first.test_return)
    engine = assemble(second.config)
    assert [each.origin for each in engine.demonstrations.candidates()] == ["demonstrating policy"] * (
        stack == 1
    )


def test_someone_elses_controller_is_not_run(tmp_path, monkeypatch):
    (tmp_path / "my.py").write_text(COUNTING)
    erl.train(tiny(tmp_path / "run", demonstrations=f"{tmp_path}/my.py:act", frames=40))
    (tmp_path / "my.py").unlink()
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "another user"))
    with pytest.raises(erl.InputError, match="--trust"):
        erl.resume(tmp_path / "run", frames=60)


def test_cloning_into_the_plain_network_needs_no_torch(tmp_path):
    settings = TINY | {"out": str(tmp_path), "frames": 40}
    script = (
        f"import sys, erl; erl.train(erl.Config(**{settings}, demonstrations=lambda observation: 0));"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("missing.csv", "There is no file or folder"),
        (__file__, "Name the controller in test_runs.py too"),
        (f"{__file__}:BEST", "is no function"),
        (f"{__file__}:stop,episodes=0", "from 1 to 100,000 episodes"),
        (f"{__file__}:stop,gain=2", "no option 'gain'"),
    ],
)
def test_mistakes_are_refused_before_there_is_a_folder(tmp_path, source, message):
    with pytest.raises(erl.InputError, match=message):
        erl.train(tiny(tmp_path / "run", demonstrations=source))
    assert not (tmp_path / "run").exists()
